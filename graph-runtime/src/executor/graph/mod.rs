//! The graph backend: explicit nodes, instantiated once, patched and relaunched.

mod capture;
mod direct;
mod instance;
mod nodes;
mod prefetch;
mod tuned;
mod tuner;

pub(super) use capture::Captures;

use super::backend::Submission;
use super::executable::HeldParameters;
use super::history::Tuning;
use super::pack::Pack;
use crate::check::Layout;
use crate::context::Gpu;
use crate::driver::Stream;
use crate::error::{Result, error};
use crate::lower::Target;
use crate::options::{Settings, TuningMode};
use crate::plan::PackNode;
use capture::Capturer;
use tuned::{TunedGraph, Update};

pub(super) struct GraphBackend {
    gpu: &'static Gpu,
    stream: Stream,
    settings: Settings,
    capturer: Capturer,
}

/// An instantiated pack. It must outlive its launches, for the sake of its loops' memory.
pub(super) struct GraphExecutable {
    tuned: TunedGraph,
    captures: Captures,
    /// The library calls that issued no work. Their functions run at each launch, as on streams.
    empty_calls: Vec<PackNode>,
}

pub(super) enum Patched {
    Done,
    /// The executable must be rebuilt, for this reason and with these up-to-date captures.
    Refused(String, Captures),
}

impl GraphBackend {
    pub fn new(gpu: &'static Gpu, stream: Stream, settings: Settings) -> Self {
        let capturer = Capturer::default();
        Self {
            gpu,
            stream,
            settings,
            capturer,
        }
    }

    fn target(&self) -> Result<Target> {
        let (gpu, partition) = (
            &self.gpu.properties,
            self.stream.context().partition_size()?,
        );
        Ok(Target {
            multiprocessors: partition.unwrap_or(gpu.multiprocessors),
            threads_per_multiprocessor: gpu.threads_per_multiprocessor,
            shared_bytes_per_block: gpu.shared_bytes_per_block,
            architecture: gpu.architecture,
            driver_version: self.settings.older_driver.unwrap_or(gpu.driver_version),
        })
    }

    /// `captures` has the library calls that are captured already.
    pub fn build(
        &mut self,
        pack: &Pack<'_>,
        layout: &Layout,
        mut captures: Captures,
    ) -> Result<GraphExecutable> {
        let missing = pack.nodes().filter(|at| !captures.contains_key(at));
        captures.append(&mut self.capturer.capture(&self.stream, pack, missing)?);
        let mut tuned = TunedGraph::new(self, pack, layout, &captures)?;
        if let TuningMode::Forced(_) = self.settings.tuning {
            let held = &HeldParameters::of(pack.plans());
            let (captures, changed) = (&captures, &[][..]);
            let forced = tuned.update(
                self,
                Update {
                    pack,
                    layout,
                    captures,
                    changed,
                    held,
                },
            );
            forced.map_err(|reason| error!(Driver, "{reason}"))?;
        }
        Ok(GraphExecutable {
            tuned,
            empty_calls: capture::empty_calls(&captures, pack),
            captures,
        })
    }

    /// Gives the `changed` nodes their new parameters. After an error nothing has changed.
    #[inline]
    pub fn patch(
        &mut self,
        graph: &mut GraphExecutable,
        pack: &Pack<'_>,
        layout: &Layout,
        changed: &[PackNode],
        held: &HeldParameters,
    ) -> Result<Patched> {
        let refused =
            |reason, captures: &mut _| Ok(Patched::Refused(reason, std::mem::take(captures)));
        if !graph.captures.is_empty()
            && let Some(at) = self.recapture(graph, pack, changed)?
        {
            let reason = format!("{} changed its launch attributes", pack.label(at));
            return refused(reason, &mut graph.captures);
        }
        let captures = &graph.captures;
        match graph.tuned.update(
            self,
            Update {
                pack,
                layout,
                captures,
                changed,
                held,
            },
        ) {
            Ok(()) => Ok(Patched::Done),
            Err(reason) => refused(reason, &mut graph.captures),
        }
    }

    /// Captures the changed and the empty library calls again, and returns one that no patch fits.
    fn recapture(
        &mut self,
        graph: &mut GraphExecutable,
        pack: &Pack<'_>,
        changed: &[PackNode],
    ) -> Result<Option<PackNode>> {
        let unchanged = (graph.empty_calls.iter()).filter(|at| changed.binary_search(at).is_err());
        let calls = changed.iter().chain(unchanged).copied();
        let fresh = self.capturer.capture(&self.stream, pack, calls)?;
        let misfit = fresh
            .iter()
            .find(|(at, new)| !new.can_replace(&graph.captures[at]));
        let misfit = misfit.map(|(&at, _)| at);
        graph.captures.extend(fresh);
        Ok(misfit)
    }

    #[inline]
    pub fn launch(
        &mut self,
        graph: &mut GraphExecutable,
        pack: &mut Pack<'_>,
        to: &mut Submission<'_>,
    ) -> Result<()> {
        (graph.tuned).launch(&self.stream, pack, &graph.captures, to)
    }
}

impl GraphExecutable {
    pub fn tuning(&self) -> Option<Tuning> {
        self.tuned.report()
    }
}
