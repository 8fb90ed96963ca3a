//! The graph backend: explicit nodes, instantiated once, patched and relaunched.

mod alternate;
mod capture;
mod chooser;
mod direct;
mod instance;
mod nodes;
mod prefetch;
mod sketch;
mod tuned;
mod tuner;

use super::backend::Submission;
use super::changes::{Changes, HeldParameters};
use super::history::Tuning;
use super::pack::Pack;
use super::streams::StreamsBackend;
use crate::check::Layout;
use crate::context::Gpu;
use crate::driver::Stream;
use crate::error::Result;
use crate::lower::Target;
use crate::options::Settings;
use alternate::Alternate;
use capture::{Capturer, Captures};
use chooser::{Choice, Chooser};

pub(super) struct GraphBackend {
    gpu: &'static Gpu,
    stream: Stream,
    settings: Settings,
    capturer: Capturer,
    /// For work that would not repay a graph.
    pub streams: StreamsBackend,
    sketch: Vec<u32>,
}

/// An instantiated pack. It must outlive its launches, for the sake of its loops' memory.
///
/// Where patches are dear it has several alternates, and to the engine they are one executable.
pub(super) struct GraphExecutable {
    alternates: Vec<Alternate>,
    current: usize,
    /// `None` with timers, whose events only the latest launch keeps alive.
    chooser: Option<Chooser>,
}

impl GraphBackend {
    pub fn new(gpu: &'static Gpu, stream: Stream, settings: Settings) -> Self {
        let shared = Stream::share(stream.context(), stream.cudarc());
        Self {
            gpu,
            stream,
            settings,
            capturer: Capturer::default(),
            streams: StreamsBackend::new(gpu, shared, false),
            sketch: Vec::new(),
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

    /// `refused` is the executable whose patch was refused, and is left with nothing of use.
    pub fn build(
        &mut self,
        pack: &Pack<'_>,
        layout: &Layout,
        mut refused: Option<&mut GraphExecutable>,
    ) -> Result<GraphExecutable> {
        let captures = (refused.as_mut())
            .map(|old| std::mem::take(&mut old.alternates[old.current].captures))
            .unwrap_or_default();
        let built = Alternate::new(self, pack, layout, captures)?;
        if let Some(old) = refused {
            let broken = std::mem::replace(&mut old.alternates[old.current], built);
            let mut chooser = old.chooser.take();
            chooser.iter_mut().for_each(Chooser::note_refusal);
            return Ok(GraphExecutable {
                alternates: std::mem::replace(&mut old.alternates, vec![broken]),
                current: old.current,
                chooser,
            });
        }
        let chooser = pack.resources()[0].timestamps.is_empty().then(|| {
            sketch::sketch(pack, &mut self.sketch);
            Chooser::new(sketch::costs(pack), self.sketch.clone())
        });
        Ok(GraphExecutable {
            alternates: vec![built],
            current: 0,
            chooser,
        })
    }

    /// Readies `graph` for a pack that has `changes` from what is `held`. If it must be
    /// rebuilt instead, this returns why. After an error nothing has changed.
    #[inline]
    pub fn patch(
        &mut self,
        graph: &mut GraphExecutable,
        pack: &Pack<'_>,
        layout: &Layout,
        changes: &Changes,
        held: &HeldParameters,
    ) -> Result<Option<String>> {
        if !graph.is_parked() && !sketch::is_dear(pack, changes) {
            graph.chooser.iter_mut().for_each(Chooser::note_near);
        } else if !self.switch(graph, pack, layout, held) {
            return Ok(None);
        }
        graph.alternates[graph.current].patch(self, pack, layout, changes, held)
    }

    /// Makes the best alternate for the pack current, and says whether that is to be patched.
    fn switch(
        &mut self,
        graph: &mut GraphExecutable,
        pack: &Pack<'_>,
        layout: &Layout,
        held: &HeldParameters,
    ) -> bool {
        let (Some(chooser), alternates) = (&mut graph.chooser, &mut graph.alternates) else {
            return true;
        };
        let mut nodes = std::mem::take(&mut self.sketch);
        sketch::sketch(pack, &mut nodes);
        let choice = chooser.choose(&nodes, || {
            let _range = crate::trace::range("build");
            let built = Alternate::new(self, pack, layout, Captures::new());
            log::debug!(
                "another executable for a shape: {:?}",
                built.as_ref().map(drop)
            );
            built.map(|built| alternates.push(built)).is_ok()
        });
        self.sketch = nodes;
        if choice != Choice::Patch(graph.current) {
            (alternates[graph.current].parked).get_or_insert_with(|| held.clone());
        }
        match choice {
            Choice::Patch(index) => graph.current = index,
            Choice::Built => graph.current = alternates.len() - 1,
            Choice::Streams => {}
        }
        matches!(choice, Choice::Patch(_))
    }

    #[inline]
    pub fn launch(
        &mut self,
        graph: &mut GraphExecutable,
        pack: &mut Pack<'_>,
        layout: &Layout,
        to: &mut Submission<'_>,
    ) -> Result<()> {
        if graph.is_parked() {
            return self.streams.run(pack, layout, to);
        }
        let Alternate {
            tuned, captures, ..
        } = &mut graph.alternates[graph.current];
        tuned.launch(&self.stream, pack, captures, to)
    }
}

impl GraphExecutable {
    /// Whether no alternate holds the latest pack.
    #[inline]
    fn is_parked(&self) -> bool {
        self.alternates[self.current].parked.is_some()
    }

    #[inline]
    pub fn alternates(&self) -> usize {
        self.alternates.len()
    }

    /// Destroys the driver's graphs while their launches may still run. That takes as long as a
    /// hundred launches, and would otherwise lengthen the next wait. No launch may follow.
    pub fn destroy_early(&mut self) {
        // A library's nodes may own things that we do not know of.
        let alternates = self.alternates.iter_mut();
        (alternates.filter(|it| it.captures.is_empty())).for_each(|it| it.tuned.destroy_early());
    }

    pub fn tuning(&self) -> Option<Tuning> {
        self.alternates[self.current].tuned.report()
    }
}
