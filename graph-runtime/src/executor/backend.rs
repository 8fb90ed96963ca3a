//! What runs a graph's packs. It is chosen once, from the device and the options.

use super::graph::{GraphBackend, GraphExecutable};
use super::host::HostBackend;
use super::interpreter::interpret;
use super::pack::Pack;
use super::streams::StreamsBackend;
use crate::check::Layout;
use crate::context::{Keep, Outcome};
use crate::device::Device;
use crate::driver::Stream;
use crate::error::Result;
use crate::options::{Executor, Settings};
use std::sync::Arc;

pub(super) enum Backend {
    Graph(GraphBackend),
    Streams(StreamsBackend),
    Host(HostBackend),
}

/// What a backend adds to the submission that it is issuing.
pub(super) struct Submission<'a> {
    /// Receives the panics of callbacks. It is present if the pack has any.
    pub outcome: Option<&'a Arc<Outcome>>,
    /// Lives until the submission has finished.
    pub keep: &'a mut Vec<Keep>,
}

impl Backend {
    pub fn new(device: &Device, settings: Settings) -> Self {
        let (Some(gpu), Some(stream)) = (device.place.gpu(), device.queue.stream()) else {
            return Self::Host(HostBackend::new(settings.host_seed));
        };
        let stream = Stream::share(stream.context(), stream.cudarc());
        match settings.executor {
            Executor::Graph => Self::Graph(GraphBackend::new(gpu, stream, settings)),
            Executor::Streams => Self::Streams(StreamsBackend::new(gpu, stream, false)),
            Executor::SynchronizedStreams => Self::Streams(StreamsBackend::new(gpu, stream, true)),
        }
    }

    /// `graph` is what the graph backend has built or patched for this pack, if anything.
    pub fn run(
        &mut self,
        pack: &mut Pack<'_>,
        layout: &Layout,
        graph: Option<&mut GraphExecutable>,
        submission: &mut Submission<'_>,
    ) -> Result<()> {
        match (self, graph) {
            (Self::Graph(backend), Some(graph)) => backend.launch(graph, pack, layout, submission),
            (Self::Graph(backend), None) => backend.streams.run(pack, layout, submission),
            (Self::Streams(backend), _) => backend.run(pack, layout, submission),
            (Self::Host(backend), _) => interpret(backend, pack, layout, submission),
        }
    }
}
