//! Running a pack by the route that was chosen for it.

use super::cache::Cache;
use super::changes::Changes;
use super::executable::{Contents, Executable};
use super::graph::{Calls, GraphBackend, Refusal};
use super::history::{History, Tuning};
use super::host::HostBackend;
use super::interpreter::interpret;
use super::pack::Pack;
use super::pool::Pool;
use super::route::{self, Policy, Route};
use super::streams::StreamsBackend;
use super::submission::{Issued, Submission};
use crate::context::{BufferReuse, Keep, Launch, Outcome, SubmissionId};
use crate::device::Device;
use crate::error::{Error, Result, error};
use crate::kernel::Kernels;
use crate::options::{Executor, Settings};
use std::sync::Arc;

pub(crate) struct Runner {
    /// `None` on a host device. The backends are declared before the device, whose stream they use.
    pub(super) graphs: Option<GraphBackend>,
    interpreter: Interpreter,
    pub(super) device: Device,
    pub settings: Settings,
    policy: Policy,
    pub(super) cache: Cache,
    pub(super) history: History,
    /// How the latest pack differs from what its executable held.
    changes: Changes,
    /// How much of the latest pack was issued.
    pub(super) issued: Issued,
    /// The current launch's latest submission.
    pub(super) submission: SubmissionId,
    /// The submission that the pending claims are to be settled with.
    pub(super) unsettled: Option<SubmissionId>,
    /// Present once the current launch has submitted a callback.
    outcome: Option<Arc<Outcome>>,
    /// The latest submission of any launch.
    last_submission: SubmissionId,
}

/// What runs a pack that no CUDA graph holds.
enum Interpreter {
    Streams(StreamsBackend),
    Host(HostBackend),
}

/// The current executable of the shape's pool with this index has been built or patched for a pack.
struct Ready {
    pool: usize,
    calls: Calls,
}

impl Runner {
    pub(super) fn new(device: &Device, settings: Settings) -> Self {
        let graphs = GraphBackend::new(device, settings);
        let synchronizes = settings.executor == Executor::SynchronizedStreams;
        let interpreter = match &graphs {
            Some(it) => Interpreter::Streams(StreamsBackend::new(it.gpu, &it.stream, synchronizes)),
            None => Interpreter::Host(HostBackend::new(settings.host_seed)),
        };
        let policy = match settings.executor == Executor::Graph || graphs.is_none() {
            true => Policy::Cheapest,
            false => Policy::OnlyStreams,
        };
        Self {
            graphs,
            interpreter,
            device: device.clone(),
            settings,
            policy,
            cache: Cache::new(settings.cache_size),
            history: History::default(),
            changes: Changes::default(),
            issued: Issued::default(),
            submission: SubmissionId::default(),
            unsettled: None,
            outcome: None,
            last_submission: SubmissionId::default(),
        }
    }

    pub(super) fn begin(&mut self) {
        self.submission = SubmissionId::default();
        self.outcome = None;
        self.history.patched.clear();
    }

    pub(super) fn handle(&self) -> Launch {
        Launch::new(&self.device.queue, self.submission, self.outcome.clone())
    }

    /// Submits a pack. Whatever the result, `issued` then says how much of it.
    #[inline]
    pub(super) fn run(&mut self, pack: &mut Pack<'_>, reuse: BufferReuse) -> Result<()> {
        self.issued.set_to_plans(0);
        let ready = match route::choose(&mut self.cache, pack, self.policy, &mut self.changes) {
            Route::Patch(pool) => self.patch(pack, pool)?,
            Route::BuildFirst(reason) => Some(self.build(pack, None, &reason, false)?),
            Route::BuildAnother(pool) => {
                let reason = "these sizes or buffers of the shape keep coming back";
                Some(self.build(pack, Some(pool), reason, false)?)
            }
            Route::Streams if self.policy == Policy::Frozen && !pack.plans()[0].suits_streams() => {
                return Err(not_prepared(pack, "it has no executable for this launch"));
            }
            Route::Streams => None,
        };
        self.submit(pack, ready, reuse)
    }

    /// Patches the pool's current executable, or replaces one that refuses. A frozen graph cannot,
    /// and returns `None` to take plain streams.
    #[inline]
    fn patch(&mut self, pack: &Pack<'_>, pool: usize) -> Result<Option<Ready>> {
        let entry = self.cache.entry(pack.shape);
        let executable = entry.pools[pool].current_mut();
        let captures = &mut entry.captures;
        let calls = match &mut self.graphs {
            Some(backend) => captures.update(backend, pack, &executable.calls, &self.changes)?,
            None => Calls::default(),
        };
        let contents = Contents::new(pack, &entry.layout, &calls);
        let stats = &mut self.history.stats;
        match executable.patch(self.graphs.as_ref(), contents, &mut self.changes, stats) {
            Ok(()) => Ok(Some(Ready { pool, calls })),
            Err(refusal) => self.rebuild(pack, Ready { pool, calls }, refusal),
        }
    }

    #[cold]
    fn rebuild(
        &mut self,
        pack: &Pack<'_>,
        ready: Ready,
        refusal: Refusal,
    ) -> Result<Option<Ready>> {
        let entry = self.cache.entry(pack.shape);
        if self.policy == Policy::Frozen {
            // On streams, the functions that were just captured would run a second time.
            return match pack.plans()[0].suits_streams() && !entry.captures.has_unspent() {
                true => Ok(None),
                false => Err(not_prepared(pack, &refusal.reason)),
            };
        }
        let contents = Contents::new(pack, &entry.layout, &ready.calls);
        let built = Executable::build(self.graphs.as_ref(), contents)?;
        let pool = &mut entry.pools[ready.pool];
        std::mem::replace(pool.current_mut(), built).retire(&self.device.queue);
        pool.chooser.note_refusal();
        self.changes.clear();
        self.history.note_build(pack.plans(), refusal.reason);
        Ok(Some(ready))
    }

    /// Builds an executable for the pool with this index, or for a new one.
    #[cold]
    fn build(
        &mut self,
        pack: &Pack<'_>,
        pool: Option<usize>,
        reason: &str,
        is_preparing: bool,
    ) -> Result<Ready> {
        let entry = self.cache.entry(pack.shape);
        let calls = match &mut self.graphs {
            Some(backend) => entry.captures.of_pack(backend, pack, is_preparing)?,
            None => Calls::default(),
        };
        let contents = Contents::new(pack, &entry.layout, &calls);
        let built = Executable::build(self.graphs.as_ref(), contents)?;
        match pool {
            Some(pool) => entry.pools[pool].add(built),
            None => entry.pools.push(Pool::new(pack, built)),
        }
        let pool = pool.unwrap_or(entry.pools.len() - 1);
        self.cache.weigh(pack.shape);
        self.changes.clear();
        self.history.note_build(pack.plans(), reason.to_owned());
        Ok(Ready { pool, calls })
    }

    /// Launches the executable that is `ready`, or else issues the pack node by node.
    #[inline]
    fn submit(
        &mut self,
        pack: &mut Pack<'_>,
        ready: Option<Ready>,
        reuse: BufferReuse,
    ) -> Result<()> {
        let entry = self.cache.entry(pack.shape);
        let queue = &self.device.queue;
        let has_callbacks = !pack.resources()[0].jobs.is_empty();
        let outcome = has_callbacks.then(|| &*self.outcome.get_or_insert_default());
        let (submission, result) = queue.submit(reuse, |keep| {
            let issued = &mut self.issued;
            let to = &mut Submission {
                outcome,
                keep,
                issued,
            };
            let launched = ready.as_ref().and_then(|Ready { pool, calls }| {
                let executable = entry.pools[*pool].current_mut();
                executable.launch(self.graphs.as_ref(), pack, calls, to)
            });
            launched.unwrap_or_else(|| match &mut self.interpreter {
                Interpreter::Streams(streams) => streams.run(pack, &entry.layout, to),
                Interpreter::Host(host) => interpret(host, pack, &entry.layout, to),
            })
        });
        self.submission = submission;
        self.last_submission = submission;
        self.unsettled = Some(submission);
        entry.last_submission = submission;
        if let Some(outcome) = outcome {
            queue.track(submission, outcome.clone());
        }
        entry.captures.note_submission(ready.is_some());
        let Some(Ready { pool, calls }) = ready else {
            self.history.stats.stream_launches += u64::from(result.is_ok());
            return result;
        };
        let executable = entry.pools[pool].current_mut();
        executable.hold(pack, calls, &self.changes, submission, queue);
        self.history.note_patched(pack.plans(), &self.changes.nodes);
        self.history.stats.launches += u64::from(result.is_ok());
        // The executable may be at fault, so it is replaced, unless the graph builds nothing more.
        if result.is_err() && self.policy == Policy::Frozen {
            executable.note_failure();
        } else if result.is_err() && self.graphs.is_some() {
            entry.pools.swap_remove(pool).retire(queue);
            self.cache.weigh(pack.shape);
        }
        result
    }

    /// Builds what launching the pack would need. A launch's first pack gets an executable of its
    /// own, and the further ones of a `#[relaunch]` loop share theirs.
    #[cold]
    pub(super) fn prepare(&mut self, pack: &Pack<'_>, is_first: bool) -> Result<()> {
        if self.policy == Policy::OnlyStreams {
            return Ok(());
        }
        let pools = &mut self.cache.entry(pack.shape).pools;
        let found = pools.iter().position(|it| it.passes == pack.plans().len());
        let pool = match found {
            Some(pool) if !is_first || pools[pool].find_prepared(pack) => pool,
            _ if self.policy == Policy::Frozen => {
                return Err(not_prepared(pack, "it builds nothing more"));
            }
            _ => self.build(pack, found, "it was prepared", true)?.pool,
        };
        let entry = self.cache.entry(pack.shape);
        entry.is_prepared = true;
        entry.pools[pool].note_prepared();
        entry.pools[pool].current_mut().reserve(pack);
        let nodes = pack.plans().len() * pack.plans()[0].len();
        self.changes.nodes.reserve(nodes);
        self.history.patched.reserve(2 * nodes);
        // A buffer's first use on a queue allocates, so the claims are settled with an empty one.
        self.unsettled = Some(self.device.queue.mark()?);
        self.device.queue.reserve()
    }

    pub fn freeze(&mut self) {
        if self.policy == Policy::Cheapest {
            self.policy = Policy::Frozen;
        }
        let executables = self.cache.pools().flat_map(Pool::executables);
        executables.for_each(Executable::freeze);
    }

    pub fn tuning(&self) -> Option<Tuning> {
        // After a `#[relaunch]` loop its largest pack says more than its last.
        let pools = self.cache.latest()?.pools.iter();
        pools.max_by_key(|it| it.passes)?.current().tuning()
    }

    /// Lets go of the kernels of dropped modules. A patch would not do: the driver's graph goes on
    /// naming the kernels that it was built with. A frozen graph could not build again.
    #[cold]
    pub fn release_abandoned(&mut self, kernels: &mut Kernels) {
        if self.policy != Policy::Frozen {
            let queue = &self.device.queue;
            for (kernel, function) in kernels.remove_abandoned() {
                self.cache.evict_users_of(kernel, queue);
                queue.keep_until(self.last_submission, Box::new(function));
            }
        }
    }

    /// Lets go of every executable, and of `also`, once their launches have finished.
    pub fn retire(&mut self, also: Keep) {
        let queue = &self.device.queue;
        // A handle's table entry holds the queue, so a queue that kept it might never be dropped.
        if self.cache.has_had_libraries {
            let _ = queue.wait(self.last_submission);
        }
        self.cache.clear(queue);
        queue.keep_until(self.last_submission, also);
    }
}

#[cold]
fn not_prepared(pack: &Pack<'_>, reason: &str) -> Error {
    error!(
        Unsupported,
        "the launch that begins with {}: the graph is frozen, {reason}, and this work cannot go on \
         plain streams; pass it to `prepare` before `freeze`",
        pack.plans()[0].label(0)
    )
}
