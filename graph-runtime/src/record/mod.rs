//! The recorder: what the code that `#[cuda_graph]` generates talks to.
//!
//! It never fails towards the body. It stores the first error, ignores what follows, and lets
//! `launch` return the error.

mod append;
mod boxed;
mod changes;
mod conditional;
mod dropped;
mod function;
mod hook;
mod inferred;
mod operation;
mod relaunch;
mod streams;
mod temporaries;
mod writer;

pub use boxed::BoxedOperation;
pub use changes::CallTypes;
pub use conditional::case;
pub use function::{fallible_graph_function, graph_function};
pub use hook::Hook;
pub use operation::Operation;
pub use streams::Event;
pub use writer::Writer;

pub(crate) use changes::IsOperation;
pub(crate) use dropped::Unrecorded;
pub(crate) use operation::operation;

use crate::check::{Inferences, Layout};
use crate::context::Launch;
use crate::device::Device;
use crate::error::{Error, ErrorKind, Result};
use crate::executor::Engine;
use crate::kernel::Kernels;
use crate::options::Settings;
use crate::plan::{Label, Origin, Plan, ROOT, Scope, ScopeKind};
use crate::resources::Timestamp;
use dropped::DropWatch;
use std::panic::Location;
use std::sync::Arc;
use temporaries::Temporaries;

/// A node that later ones can depend on. Numbers grow through a launch, and 0 is no node.
#[derive(Clone, Copy, Debug)]
pub struct Node(u64);

impl Node {
    const NONE: Self = Self(0);
    /// Equal to no handle that a body can hold.
    const NEVER: Self = Self(u64::MAX);
}

/// A running graph function, or arm of a conditional.
#[derive(Clone, Copy)]
struct Frame {
    /// What every node of the frame follows.
    start: Node,
    /// The index of its first node in the current plan.
    first: u32,
    scope: u32,
    /// Whether it has more than one stream.
    forks: bool,
    /// Whether nothing outside can run beside it, so that the plan may be cut inside it.
    is_alone: bool,
    /// Whether it has marked statements whose edges are to be inferred, and has not joined them.
    has_marks: bool,
}

const ROOT_FRAME: Frame = Frame {
    start: Node::NONE,
    first: 0,
    scope: 0,
    forks: false,
    is_alone: true,
    has_marks: false,
};

/// Is shown each plan, with the number of `#[relaunch]` passes that it completes.
pub(crate) type Inspector = Box<dyn FnMut(&Plan, &Layout, u64) + Send>;

/// Turns the operations of one launch into plans, and hands them to the engine.
pub struct Recorder {
    writer: Writer,
    kernels: Kernels,
    pub(crate) engine: Engine,
    pub(crate) temporaries: Temporaries,
    inferences: Inferences,
    /// The number of the current plan's first node. Smaller numbers are in plans that run earlier.
    base: u64,
    frame: Frame,
    outer_frames: Vec<Frame>,
    /// The current plan's last node, or `NEVER`.
    latest: Node,
    /// The nodes before `latest` that have no successor, in order.
    open: Vec<u32>,
    open_loops: u32,
    open_conditionals: u32,
    error: Option<Error>,
    /// Set to look at plans instead of running them.
    inspector: Option<Inspector>,
    /// Set to time every node. It gets a timestamp from before and one from after each.
    pub(crate) stopwatch: Option<Vec<(Arc<Timestamp>, Label)>>,
}

/// Ends a launch, also when its body panics.
struct Running<'r> {
    recorder: &'r mut Recorder,
    /// Whether this launch was made by another's body.
    is_nested: bool,
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        crate::sync::set_in_body(self.is_nested);
        let recorder = &mut *self.recorder;
        let writer = &mut recorder.writer;
        recorder.engine.end(&mut writer.claims, &mut writer.plan);
        writer.resources.clear();
        recorder.error = None;
        recorder.temporaries.end_all();
    }
}

impl Recorder {
    pub(crate) fn new(device: &Device, settings: Settings, inspector: Option<Inspector>) -> Self {
        Self {
            writer: Writer::default(),
            kernels: Kernels::new(device, settings.overlaps(), inspector.is_none()),
            engine: Engine::new(device, settings),
            temporaries: Temporaries::default(),
            inferences: Inferences::default(),
            base: 1,
            frame: ROOT_FRAME,
            outer_frames: Vec::new(),
            latest: Node::NEVER,
            open: Vec::new(),
            open_loops: 0,
            open_conditionals: 0,
            error: None,
            inspector,
            stopwatch: None,
        }
    }

    /// Out of line, so that `prepare` and `launch` share one copy of the body. Each copy could give
    /// a library's function another address, and calls are told apart by that.
    #[inline(never)]
    pub(crate) fn launch(
        &mut self,
        operation: impl Operation,
        location: &'static Location<'static>,
    ) -> Result<Launch> {
        let _watch = DropWatch::begin();
        // Bound again so that an early refusal drops it under this launch's watch.
        let operation = std::convert::identity(operation);
        crate::sync::forbid_in_node()?;
        // Loading a module or allocating would already spoil a capture of the caller's.
        if let (Some(stream), None) = (self.engine.device().queue.stream(), &self.inspector) {
            let locate = |error: Error| error.at(format_args!("`launch` at {location}"));
            stream.bind().map_err(locate)?;
        }
        let _range = crate::trace::range("launch");
        self.begin(location);
        let running = Running {
            recorder: self,
            is_nested: crate::sync::set_in_body(true),
        };
        running.recorder.node(&ROOT, &[]).update(operation);
        // A value that is being returned would leak if a user's destructor panicked in this drop.
        let launched = running.recorder.finish();
        drop(running);
        launched
    }

    fn begin(&mut self, location: &'static Location<'static>) {
        self.writer.plan.clear();
        self.writer.resources.clear();
        self.writer.uncaptured_handles.clear();
        self.writer.claims.begin();
        self.engine.begin();
        if self.kernels.may_have_abandoned() {
            self.engine.runner.release_abandoned(&mut self.kernels);
        }
        self.base = 1;
        self.frame = ROOT_FRAME;
        self.open_loops = 0;
        self.open_conditionals = 0;
        self.outer_frames.clear();
        self.forget_nodes();
        self.writer.plan.scopes.push(Scope {
            parent: 0,
            kind: ScopeKind::Launch(location),
            site: &ROOT,
            lane: None,
            arm: 0,
        });
    }

    fn finish(&mut self) -> Result<Launch> {
        if self.engine.has_sealed() || self.inspector.is_some() || self.writer.plan.len() == 0 {
            self.seal(0);
            self.flush();
        } else if self.complete() && self.may_submit() {
            let Writer {
                plan,
                resources,
                claims,
                ..
            } = &mut self.writer;
            let submitted = self
                .engine
                .submit_last(plan, resources, claims, &self.kernels);
            self.error = submitted.err();
        }
        self.engine.conclude(self.error.take())
    }

    /// Releases what launches in flight may still use, once they have finished.
    pub(crate) fn retire(&mut self) {
        let functions = Box::new(self.kernels.functions());
        self.engine.runner.retire(functions);
    }

    /// Whether the launch has been refused, so that loops can stop.
    #[inline]
    pub fn failed(&self) -> bool {
        self.error.is_some()
    }

    #[cold]
    fn fail(&mut self, error: Error) {
        self.error.get_or_insert(error);
    }

    /// Returns what stands in for the statement's node.
    #[cold]
    fn fail_at(&mut self, origin: Origin, error: Error) -> Node {
        self.fail(error.at(self.label(origin)));
        Node::NONE
    }

    fn label(&self, origin: Origin) -> Label {
        self.writer.plan.label_in(self.frame.scope, origin)
    }

    /// Completes the current plan; `false` if the launch has been refused.
    #[inline]
    fn complete(&mut self) -> bool {
        if self.open_conditionals > 0 {
            let cause = "an `on_device!` statement was left unfinished";
            self.fail(Error::new(ErrorKind::Unsupported, cause));
        }
        if !self.failed()
            && let Err(error) = self.complete_plan()
        {
            self.fail(error);
        }
        !self.failed()
    }

    /// Ends the current plan, which completes `passes` passes, and checks it.
    fn seal(&mut self, passes: u64) {
        if !self.complete() {
            return;
        }
        let nodes = self.writer.plan.len();
        self.base += nodes as u64;
        self.forget_nodes();
        let frames = self.outer_frames.iter_mut().chain([&mut self.frame]);
        // The next plan starts with the scopes of the frames that are still running.
        let plan = &mut self.writer.plan;
        let resources = &mut self.writer.resources;
        let sealed = self.engine.seal(plan, resources, passes, |old, new| {
            for (depth, frame) in (0u32..).zip(frames) {
                new.push(Scope {
                    parent: depth.saturating_sub(1),
                    ..old[frame.scope as usize]
                });
                frame.scope = depth;
                frame.first = 0;
            }
        });
        if let Err(error) = sealed {
            self.fail(error);
        } else if nodes > 0 {
            // The next plan's nodes have the priorities of the calls that are still running.
            for scope in 0..self.writer.plan.scopes.len() {
                self.pin_priority(self.writer.plan.scopes[scope].site);
            }
        }
    }

    #[inline]
    fn may_submit(&mut self) -> bool {
        // Not sooner: a body's `?` drops operations on its way out, and its error comes first.
        if let Some(dropped) = DropWatch::refusal() {
            self.fail(dropped);
        }
        !self.failed()
    }

    /// Submits the sealed plans.
    fn flush(&mut self) {
        if !self.may_submit() {
            return;
        }
        if let Some(inspector) = &mut self.inspector {
            self.engine.show_sealed(inspector);
        } else if let Err(error) = self.engine.submit(&self.writer.claims, &self.kernels) {
            self.fail(error);
        }
    }
}
