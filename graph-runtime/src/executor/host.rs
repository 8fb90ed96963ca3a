//! The host backend: twins and plain memory operations, on the calling thread.
//!
//! A host device's memory is addressable, and a [`Pack`] shows that it is alive. Nodes run one at a
//! time, so each has its memory to itself. Every `unsafe` block here relies on that.

#![allow(unsafe_code, reason = "it runs nodes on raw memory")]

use super::interpreter::{Interpreter, Lane, Machine};
use super::pack::Pack;
use super::submission::Submission;
use crate::check::{Section, Step};
use crate::error::{Result, error};
use crate::kernel::TwinArguments;
use crate::plan::{CopyParameters, CopySide, FirstUse, LibraryWork, PackNode, TaskWork};
use crate::resources::{Resources, Timestamp};
use crate::sync::run_as_node;
use fastrand::Rng;

pub(super) struct HostBackend {
    shuffle: Option<Rng>,
}

impl HostBackend {
    pub fn new(seed: Option<u64>) -> Self {
        let shuffle = seed.map(Rng::with_seed);
        Self { shuffle }
    }
}

/// A random order of the steps that respects their edges.
fn shuffled(steps: &[Step], random: &mut Rng) -> Vec<usize> {
    let mut successors = vec![Vec::new(); steps.len()];
    for (index, step) in steps.iter().enumerate() {
        for &earlier in &step.after {
            successors[earlier as usize].push(index);
        }
    }
    let mut waiting: Vec<_> = steps.iter().map(|step| step.after.len()).collect();
    let mut ready: Vec<_> = (0..steps.len()).filter(|&at| waiting[at] == 0).collect();
    let mut order = Vec::new();
    while !ready.is_empty() {
        let next = ready.swap_remove(random.usize(..ready.len()));
        order.push(next);
        for &successor in &successors[next] {
            waiting[successor] -= 1;
            if waiting[successor] == 0 {
                ready.push(successor);
            }
        }
    }
    order
}

impl Machine for HostBackend {
    fn section(run: &mut Interpreter<'_, '_, '_, Self>, section: &Section, _: Lane) -> Result<()> {
        let steps = &section.steps;
        match &mut run.machine.shuffle {
            Some(random) => shuffled(steps, random)
                .into_iter()
                .try_for_each(|index| run.step(&steps[index], 0)),
            None => steps.iter().try_for_each(|step| run.step(step, 0)),
        }
    }

    fn flag(&self, _: &Pack<'_>, address: u64, _: Lane) -> Result<u32> {
        // SAFETY: the conditional has claimed its flag. If that is a signal, others use it atomically.
        let flag = unsafe { std::sync::atomic::AtomicU32::from_ptr(address as *mut u32) };
        Ok(flag.load(std::sync::atomic::Ordering::Acquire))
    }

    fn task(&self, pack: &Pack<'_>, at: PackNode, work: TaskWork<'_>, _: Lane) -> Result<()> {
        match work {
            TaskWork::Kernel(_, header, words) => {
                let declaration = pack.kernels.entry(header.kernel()).declaration;
                let twin = declaration.and_then(|declaration| declaration.twin);
                let twin = twin.ok_or_else(|| error!(Unsupported, "the kernel has no twin"))?;
                let mut arguments = TwinArguments {
                    geometry: header.geometry(),
                    words,
                    accesses: pack.plans()[at.pass].accesses_of(at.node),
                };
                // SAFETY: these are the arguments that the twin's declaration recorded, and the
                // race check has made sure that they do not alias.
                run_as_node("the twin", || unsafe { twin(&mut arguments) })?;
            }
            TaskWork::Copy(copy @ CopyParameters { width, rows, .. }) => {
                for index in 0..copy.planes * rows {
                    let row_of = |height| index / rows * height + index % rows;
                    let start = |it: CopySide| it.address as usize + row_of(it.height) * it.pitch;
                    let [to, from] = [copy.to, copy.from].map(start);
                    // SAFETY: the rows were checked against both slices, which do not overlap.
                    unsafe { (to as *mut u8).copy_from_nonoverlapping(from as *const u8, width) };
                }
            }
            TaskWork::Memset(fill, pattern) | TaskWork::Fill(fill, pattern) => {
                for to in (fill.to as usize..).step_by(fill.stride).take(fill.count) {
                    // SAFETY: each place lies in one element of the slice.
                    unsafe { (to as *mut u8).copy_from(pattern.as_ptr(), fill.width) };
                }
            }
        }
        Ok(())
    }

    fn spoil(&self, _: &Pack<'_>, first: &FirstUse) {
        // Every float of these bytes is a NaN, and every index is far out of bounds.
        // SAFETY: the bytes are the temporary's, and their earlier users have run.
        unsafe { (first.address as *mut u8).write_bytes(0xff, first.bytes) };
    }

    fn timestamp(&self, _: &Pack<'_>, timestamp: &Timestamp, _: Lane) -> Result<()> {
        timestamp.note_now();
        Ok(())
    }

    fn library(&self, resources: &Resources, work: LibraryWork<'_>, _: Lane) -> Result<()> {
        // SAFETY: it is the node's turn.
        unsafe { resources.call(work, None) }
    }

    fn callback(
        &self,
        pack: &mut Pack<'_>,
        at: PackNode,
        to: &mut Submission<'_>,
        _: Lane,
    ) -> Result<()> {
        if let Some((job, outcome)) = pack.take_job(at).zip(to.outcome) {
            // SAFETY: it is the node's turn.
            unsafe { job.run(&pack.label(at), outcome) };
        }
        Ok(())
    }
}
