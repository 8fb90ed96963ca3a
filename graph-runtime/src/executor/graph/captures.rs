//! The captures of a shape's library calls, and when a call's function has to run again.
//!
//! On streams a function runs at every launch. Replaying its capture gives the same only if it would
//! issue the same work again, so it is captured at every launch until two launches with the same
//! arguments have agreed. If two differ, its handle keeps state, and from then on every call of that
//! handle is captured at every launch.
//!
//! Each run of such a function moves its state on, so no capture may be lost. One that was made for
//! a launch which was only prepared, or was refused, is *unspent*, and the next launch takes it.

#![allow(unsafe_code, reason = "it calls library functions")]

use super::backend::GraphBackend;
use crate::driver::{Captured, Stream, code};
use crate::error::{Error, Result, error};
use crate::executor::changes::Changes;
use crate::executor::pack::Pack;
use crate::executor::tasks::builtin_task;
use crate::kernel::builtin::Builtin;
use crate::plan::{Kind, LibraryWork, PackNode, Work};
use crate::resources::LibraryHandle;
use smallvec::SmallVec;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use xxhash_rust::xxh3::Xxh3DefaultBuilder;

/// Captures that no executable holds are dropped when there are this many for each that one does,
/// and [`SPARE_CAPTURES`] more.
const CAPTURES_FOR_EACH_HELD: usize = 4;
const SPARE_CAPTURES: usize = 256;

/// A call with other arguments can move a state that like calls leave alone, as with cuRAND's offset.
/// So a capture is checked again after one, until it has been repeated this often in quick
/// succession. Otherwise one call whose position changes would have all others captured for ever.
const FINAL_REPEATS: u64 = 3;
/// Repeats are in quick succession if they are at most so many packs apart.
const QUICK_SUCCESSION: u64 = 64;

/// A call's priority, handle, function and arguments, and whether it is stateless and in an arm.
type Key = SmallVec<[u64; 32]>;

struct Capture {
    captured: Captured,
    /// Declared after the capture, because a library may wait for its graphs to be destroyed.
    handle: LibraryHandle,
    /// The number of the pack that it was made for, and the pass in that.
    made_for: (u64, usize),
    /// In how many later launches its function has issued the same work.
    repeats: AtomicU64,
    /// The handle's count of new runs, and the number of the pack, at the latest of those.
    new_runs: AtomicU64,
    repeated_in: AtomicU64,
}

impl Capture {
    fn note_repeat(&self, pack_number: u64) {
        let is_quick =
            pack_number - self.repeated_in.swap(pack_number, Relaxed) <= QUICK_SUCCESSION;
        let repeats = self.repeats.load(Relaxed);
        let earlier = if is_quick { repeats } else { 0 };
        self.repeats.store(earlier + 1, Relaxed);
        self.new_runs.store(self.handle.new_runs(), Relaxed);
    }

    /// Whether it can be replayed without running its function.
    #[inline]
    fn is_trusted(&self) -> bool {
        let is_confirmed = || match self.repeats.load(Relaxed) {
            0 => false,
            1..FINAL_REPEATS => self.new_runs.load(Relaxed) == self.handle.new_runs(),
            _ => true,
        };
        self.handle.is_stateless || (is_confirmed() && !self.handle.keeps_state())
    }
}

type Call = (PackNode, Arc<Capture>);

/// The capture of each library call of a pack, in order. Clones share the list.
#[derive(Clone, Default)]
pub(in crate::executor) struct Calls(Option<Arc<[Call]>>);

impl Calls {
    #[inline]
    fn list(&self) -> &[Call] {
        self.0.as_deref().unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Whether one is a clone of the other.
    #[inline]
    pub fn is(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }

    pub fn get(&self, at: PackNode) -> Option<&Captured> {
        let index = self.list().binary_search_by_key(&at, |it| it.0).ok()?;
        Some(&self.list()[index].1.captured)
    }

    /// How many will be captured again at every launch.
    #[inline]
    pub fn count_recaptured(&self) -> usize {
        let is_recaptured = |it: &Capture| {
            !it.handle.is_stateless && (it.captured.is_opaque || it.handle.keeps_state())
        };
        self.list().iter().filter(|it| is_recaptured(&it.1)).count()
    }

    /// The calls whose captures are not those of `held`, each with the new and the held one.
    #[inline]
    pub fn differences_from<'a>(
        &'a self,
        held: &'a Self,
    ) -> impl Iterator<Item = (PackNode, &'a Captured, &'a Captured)> {
        let new = if self.is(held) { &[] } else { self.list() };
        let pairs = new.iter().zip(held.list());
        pairs
            .filter(|((_, new), (_, held))| !Arc::ptr_eq(new, held))
            .map(|((at, new), (_, held))| (*at, &new.captured, &held.captured))
    }
}

#[derive(Default)]
pub(in crate::executor) struct Captures {
    by_arguments: HashMap<Key, Arc<Capture>, Xxh3DefaultBuilder>,
    /// How many there may be before those that no executable holds are dropped.
    limit: usize,
    /// In the order in which their functions ran.
    unspent: VecDeque<(Key, Arc<Capture>)>,
    /// How many of those the current pack has taken.
    taken: usize,
    /// Counts the packs.
    pack_number: u64,
}

fn captured_calls<'a>(pack: &'a Pack<'_>) -> impl Iterator<Item = PackNode> + 'a {
    let is_captured = |at: &PackNode| pack.kind(*at) == Kind::Library { is_captured: true };
    pack.nodes().filter(is_captured)
}

fn handle_of<'a>(pack: &'a Pack<'_>, at: PackNode, work: LibraryWork<'_>) -> &'a LibraryHandle {
    &pack.resources()[at.pass].libraries[work.header.library]
}

fn is_in_arm(pack: &Pack<'_>, at: PackNode) -> bool {
    let plan = &pack.plans()[at.pass];
    plan.scopes[plan.details[at.node].scope as usize].arm != 0
}

fn work_and_key<'a>(pack: &'a Pack<'_>, at: PackNode) -> (LibraryWork<'a>, Key) {
    let plan = &pack.plans()[at.pass];
    let Work::Library(work) = plan.work(at.node) else {
        unreachable!("only library calls are captured")
    };
    let priority = plan.priority_of(at.node);
    let handle = handle_of(pack, at, work);
    let mut key = Key::from_slice(&[
        priority.map_or(u64::MAX, |it| (it as u32).into()),
        handle.id(),
        work.header.function as u64,
        handle.is_stateless.into(),
        is_in_arm(pack, at).into(),
    ]);
    key.extend_from_slice(work.arguments);
    (work, key)
}

impl Captures {
    /// How many of the pack's calls would have to be captured.
    pub fn count_missing(&self, pack: &Pack<'_>) -> usize {
        let is_missing = |at: &PackNode| {
            let known = self.by_arguments.get(&work_and_key(pack, *at).1);
            known.is_none_or(|it| !it.is_trusted())
        };
        captured_calls(pack).filter(is_missing).count()
    }

    /// The captures for a new executable. While preparing, those that are unspent stay so.
    pub fn of_pack(
        &mut self,
        backend: &mut GraphBackend,
        pack: &Pack<'_>,
        is_preparing: bool,
    ) -> Result<Calls> {
        self.pack_number += 1;
        self.taken = if is_preparing { self.unspent.len() } else { 0 };
        let calls = captured_calls(pack).map(|at| Ok((at, self.of_call(backend, pack, at)?)));
        let calls: Vec<_> = calls.collect::<Result<_>>()?;
        Ok(Calls((!calls.is_empty()).then(|| calls.into())))
    }

    /// The captures for a pack that has `changes` from the one that `held` was made for.
    #[inline]
    pub fn update(
        &mut self,
        backend: &mut GraphBackend,
        pack: &Pack<'_>,
        held: &Calls,
        changes: &Changes,
    ) -> Result<Calls> {
        self.pack_number += 1;
        self.taken = 0;
        let mut updated = None;
        for (index, (at, old)) in held.list().iter().enumerate() {
            let is_changed = changes.exceed_scalars && changes.nodes.binary_search(at).is_ok();
            if is_changed || !old.is_trusted() {
                let new = self.of_call(backend, pack, *at)?;
                if !Arc::ptr_eq(&new, old) {
                    updated.get_or_insert_with(|| held.list().to_vec())[index].1 = new;
                }
            }
        }
        Ok(updated.map_or_else(|| held.clone(), |list| Calls(Some(list.into()))))
    }

    /// One that has become trusted meanwhile has moved no state.
    #[inline]
    pub fn has_unspent(&self) -> bool {
        self.unspent.iter().any(|(_, it)| !it.is_trusted())
    }

    /// On streams the functions have run again, and so their state is past every unspent capture.
    #[inline]
    pub fn note_submission(&mut self, is_graph: bool) {
        if !is_graph {
            self.unspent.clear();
        } else if !self.unspent.is_empty() {
            self.unspent.drain(..self.taken);
        }
    }

    fn of_call(
        &mut self,
        backend: &mut GraphBackend,
        pack: &Pack<'_>,
        at: PackNode,
    ) -> Result<Arc<Capture>> {
        let (work, key) = work_and_key(pack, at);
        let known = self.by_arguments.get(&key).cloned();
        if let Some(known) = known.as_ref().filter(|it| it.is_trusted()) {
            return Ok(known.clone());
        }
        if let Some((_, unspent)) = self.unspent.get(self.taken).filter(|it| it.0 == key) {
            self.taken += 1;
            return Ok(unspent.clone());
        }
        let capture = self.run_function(backend, pack, at, work, known);
        let capture = capture.map_err(pack.locate(at))?;
        if !capture.is_trusted() {
            self.unspent.truncate(self.taken);
            self.unspent.push_back((key.clone(), capture.clone()));
            self.taken += 1;
        }
        if self.by_arguments.len() >= self.limit {
            self.by_arguments.retain(|_, it| Arc::strong_count(it) > 1);
            self.limit = CAPTURES_FOR_EACH_HELD * self.by_arguments.len() + SPARE_CAPTURES;
        }
        self.by_arguments.insert(key, capture.clone());
        Ok(capture)
    }

    /// Captures a call, and holds it against the `known` capture with the same arguments.
    fn run_function(
        &self,
        backend: &mut GraphBackend,
        pack: &Pack<'_>,
        at: PackNode,
        work: LibraryWork<'_>,
        known: Option<Arc<Capture>>,
    ) -> Result<Arc<Capture>> {
        let handle = handle_of(pack, at, work);
        let made_for = (self.pack_number, at.pass);
        let is_stateless = handle.is_stateless;
        let captured = capture(backend, pack, at, work)?;
        let is_in_arm = is_in_arm(pack, at);
        if is_in_arm && !captured.fits_conditional {
            return Err(error!(
                Unsupported,
                "the library issued host or event nodes, which CUDA does not allow under \
                 `on_device!`; move the call out, or use a host loop"
            ));
        }
        let mut repeats = match &known {
            _ if handle.keeps_state() || is_stateless => None,
            Some(known) => Some(captured.is_same_work_as(&known.captured)?),
            // The GPU may run an arm many times in its first launch, so this cannot wait for the next.
            None if is_in_arm => {
                Some(captured.is_same_work_as(&capture(backend, pack, at, work)?)?)
            }
            None => None,
        };
        if repeats.take_if(|repeats| !*repeats).is_some() {
            let label = pack.label(at);
            log::debug!("{label} keeps state, and will run at every launch");
            handle.note_state();
        }
        if is_in_arm && !is_stateless && handle.keeps_state() {
            return Err(error!(
                Unsupported,
                "the library keeps state on the host, since it issued different work for the same \
                 arguments, and under `on_device!` its function cannot run at each pass; keep the \
                 state on the device, or use a host loop. If the difference cannot matter, as with \
                 a struct's padding, add `.stateless()` to the call"
            ));
        }
        if let Some(known) = known.filter(|_| repeats.is_some() && !captured.is_opaque) {
            // A function that issued nothing may have given its work to another stream.
            if !captured.nodes.is_empty() && known.made_for != made_for {
                known.note_repeat(self.pack_number);
            }
            return Ok(known);
        }
        handle.note_new_run();
        Ok(Arc::new(Capture {
            captured,
            handle: handle.clone(),
            made_for,
            repeats: AtomicU64::new(0),
            new_runs: AtomicU64::new(0),
            repeated_in: AtomicU64::new(0),
        }))
    }
}

/// Runs a call's function on a capturing stream, behind a marker kernel. The kind of the edge from
/// the marker shows whether the call's first kernel asks for a programmatic launch.
fn capture(
    backend: &mut GraphBackend,
    pack: &Pack<'_>,
    at: PackNode,
    work: LibraryWork<'_>,
) -> Result<Captured> {
    let priority = pack.plans()[at.pass].priority_of(at.node);
    // After a failed capture the stream is dropped, whatever state it was left in.
    let kept = backend.capture_stream.take_if(|_| priority.is_none());
    let stream = match priority {
        Some(priority) => Stream::with_priority(backend.stream.context(), priority)?,
        None => kept.map_or_else(|| backend.stream.sibling(), Ok)?,
    };
    let marker = builtin_task(backend.gpu, Builtin::Nothing, &[], None)?;
    // SAFETY: the stream is capturing, and the marker touches nothing.
    let graph = stream.capture(|| unsafe {
        stream.issue(&marker)?;
        clear_stack();
        handle_of(pack, at, work).run(work, Some(stream.cudarc()))
    });
    let captured = Captured::read(
        graph.map_err(explain)?,
        &Builtin::Nothing.on(backend.gpu)?.plain,
        (&raw const marker).addr(),
    )?;
    if priority.is_none() {
        backend.capture_stream = Some(stream);
    }
    Ok(captured)
}

/// Launchers build their kernels' parameters on the stack, and often leave bytes of them unwritten.
/// What was there before would make two like captures differ.
#[inline(never)]
fn clear_stack() {
    std::hint::black_box(&mut [0u8; 32 << 10]);
}

fn explain(error: Error) -> Error {
    error.clone().at(match error.driver_code() {
        Some(code::STREAM_CAPTURE_ISOLATION) => {
            "the capture was broken by a wait for an event from outside it, which cudarc's event \
             tracking adds for each `CudaSlice`. Pass that memory as an argument, with \
             `Device::lend`, and give its `Pointer` to cudarc's `result` or `sys` functions; or \
             add `.uncaptured()` to the call"
        }
        Some(code::STREAM_CAPTURE_UNJOINED) => {
            "the function gave work to a side stream that it did not join; before it returns, \
             record an event on the side stream and make the given stream wait for that"
        }
        Some(code) if code::STREAM_CAPTURE.contains(&code) => {
            "the function made a driver call that cannot be captured, such as a prefetch, a query, \
             a synchronization or a graph launch; add `.uncaptured()` to the call, which cuRAND's \
             generators need too. Or avoid that driver call: make plans and handles beforehand, \
             and set the library's pointer mode to the device. If instead another thread \
             synchronized the context, launch again"
        }
        _ => return error,
    })
}
