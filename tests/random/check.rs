//! Launches a case on one executor, and holds each launch against the model.

use crate::coverage::Coverage;
use crate::effects::Memory;
use crate::interpret::{Owners, single};
use crate::model::{Action, Cut, Model, Node};
use crate::ordering;
use crate::program::*;
use graph_runtime::__private::{assume_driver, dictate_candidate};
use graph_runtime::inspect::Plan;
use graph_runtime::prelude::*;
use graph_runtime::{ErrorKind, Library, Options, Stats};
use std::ops::RangeInclusive;

pub type Verdict = Result<(), Box<dyn std::error::Error>>;

macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(format!($($message)*).into());
        }
    };
}

/// One way to run a case.
pub struct Setup {
    pub options: Options,
    /// Its graphs are built as for a driver of this version.
    pub driver: Option<i32>,
    /// If there are any, each launch is prepared and then takes the next of these turns of tuning.
    pub turns: Vec<&'static str>,
}

impl From<Options> for Setup {
    fn from(options: Options) -> Self {
        Self {
            options,
            driver: None,
            turns: Vec::new(),
        }
    }
}

/// A device with its buffers, which serve one case after another.
pub struct Bench {
    device: Device,
    buffers: Owners,
    pub coverage: Coverage,
    /// The stand-in driver runs nothing, so there only the refusals and the counts are compared.
    computes: bool,
    /// In the current case's graph.
    has_several_executables: bool,
    /// Whether the current case prepares its launches, which then need not build or patch.
    prepares: bool,
}

impl Bench {
    pub fn new(device: Device) -> Result<Self, Error> {
        let on_device = (0..PINNED).map(|_| device.zeros(BUFFER_LEN));
        let buffers = Owners {
            on_device: on_device.collect::<Result<_, _>>()?,
            pinned: device.pinned(BUFFER_LEN)?,
            libraries: new_libraries(&device)?,
        };
        Ok(Self {
            computes: device.name() != "stand-in",
            has_several_executables: false,
            prepares: false,
            device,
            buffers,
            coverage: Coverage::default(),
        })
    }

    /// Checks the nodes, the edges and the race check, without running anything.
    pub fn inspect(&mut self, case: &Case) -> Verdict {
        for (index, launch) in case.launches.iter().enumerate() {
            let model = Model::of(&launch.program);
            let plan = Plan::of(
                &self.device,
                single(&launch.program, 0, &mut self.buffers.borrow()),
            );
            let in_launch = |message| format!("launch {index}: {message}");
            agree_on_races(&plan, &model.races()).map_err(in_launch)?;
            if let Ok(plan) = plan {
                ordering::compare(&plan, &model).map_err(|message| in_launch(message.into()))?;
            }
        }
        Ok(())
    }

    pub fn run(&mut self, case: &Case, setup: &Setup) -> Verdict {
        let mut memory: Memory = (0..=PINNED).map(|at| contents(case.seed, at)).collect();
        for (buffer, values) in self.buffers.on_device.iter_mut().zip(&memory) {
            buffer.copy_from_slice(values)?;
        }
        self.buffers.pinned.copy_from_slice(&memory[PINNED])?;
        memory.push(vec![0; BUFFER_LEN]);
        self.buffers.libraries = new_libraries(&self.device)?;
        self.has_several_executables = false;
        self.prepares = !setup.turns.is_empty();
        let options = setup.options.clone().cache_size(case.cache_size);
        let mut graph = Graph::with_options(&self.device, options);
        if let Some(version) = setup.driver {
            assume_driver(&mut graph, version);
        }
        let mut turns = setup.turns.iter().cycle();
        let mut previous = None;
        for (index, launch) in case.launches.iter().enumerate() {
            if let Some(buffer) = launch.renews {
                memory[buffer] = contents(memory[0][0].into(), buffer);
                self.buffers.on_device[buffer] = self.device.upload(&memory[buffer])?;
            }
            if let Some(turn) = turns.next() {
                // The launch below checks the refusals.
                if can_be_prepared(&Model::of(&launch.program)) {
                    let _ = graph.prepare(single(&launch.program, 0, &mut self.buffers.borrow()));
                }
                dictate_candidate(&mut graph, turn);
            }
            let held = previous.take().filter(|_| case.cache_size > 0);
            previous = self
                .launch(&mut graph, launch, held, &mut memory)
                .map_err(|message| format!("launch {index}: {message}"))?;
        }
        self.compare_memory(&memory)
    }

    /// Takes the model of the launch before, and returns this one's, if that was accepted.
    fn launch(
        &mut self,
        graph: &mut Graph,
        launch: &Launch,
        previous: Option<Model>,
        memory: &mut Memory,
    ) -> Result<Option<Model>, Box<dyn std::error::Error>> {
        let model = Model::of(&launch.program);
        let before = graph.stats();
        let races = model.races();
        let result = graph.launch(single(&launch.program, 0, &mut self.buffers.borrow()));
        let counted = difference(graph.stats(), before);
        self.coverage.add("launches", true);
        agree_on_races(&result, &races)?;
        if let Err(error) = result {
            self.coverage.add("refused as a race", true);
            self.refused(&model, races[0].1, error.passes_run(), memory)?;
            return Ok(None);
        }
        model.run(0..model.nodes.len(), memory);
        if launch.is_observed {
            self.compare_memory(memory)?;
        }
        let Stats {
            builds,
            patches,
            launches,
            passes,
            ..
        } = counted;
        ensure!(
            passes == model.passes,
            "{passes} passes were counted, not {}",
            model.passes
        );
        // A shape with several executables is patched from whichever is nearest.
        let has_several = graph
            .last_build_reason()
            .is_some_and(|it| it.contains("coming back"));
        self.has_several_executables |= has_several;
        let is_graph_launch = launches > 0 && !self.prepares;
        let is_predictable = is_graph_launch && !self.has_several_executables;
        let previous = previous.filter(|_| is_predictable);
        if let Some(expected) = previous.and_then(|old| patches_from(&old, &model, launch.renews)) {
            // Only a driver refuses patches, and needs some for the triggers of unchanged nodes.
            let was_refused = builds == 1 && !self.device.is_host();
            let is_enough = patches == expected || (patches > expected && !self.device.is_host());
            ensure!(
                was_refused || (builds == 0 && is_enough),
                "{expected} nodes changed, but the counts are {counted}"
            );
            self.coverage
                .add("with the predicted patches", !was_refused);
            self.coverage.add("with a refused patch", was_refused);
        }
        let is_busy = model.nodes.len() as u64 >= passes;
        self.coverage.note_accepted(&model);
        let shares_bytes = graph.scratch_bytes() < model.temporaries * 4 * BUFFER_LEN;
        self.coverage
            .add("with temporaries that share bytes", shares_bytes);
        if !is_graph_launch {
            return Ok(None);
        }
        self.coverage.add("graph launches", true);
        self.coverage.add("patches", patches);
        self.coverage.add("patched", patches > 0);
        self.coverage
            .add("rebuilt", builds > 0 && before.builds > 0);
        self.coverage
            .add("with packs", is_busy && launches < passes);
        self.coverage
            .add("with packs of 32", is_busy && 8 * launches < passes);
        Ok(is_predictable.then_some(model))
    }

    /// Memory must be as it was, or as the reported passes before the race have left it.
    fn refused(&mut self, model: &Model, race: usize, passes: u64, memory: &mut Memory) -> Verdict {
        let (actual, mut done) = (self.read()?, 0);
        let start = Cut {
            nodes: 0,
            passes: 0,
        };
        let cuts = [&start].into_iter().chain(&model.cuts);
        for cut in cuts.take_while(|cut| cut.nodes <= race) {
            model.run(done..cut.nodes, memory);
            done = cut.nodes;
            if cut.passes == passes && self.known().all(|at| memory[at] == actual[at]) {
                self.coverage.add("refused after some passes", done > 0);
                return Ok(());
            }
        }
        Err(format!("the refused launch did something other than its first {passes} passes").into())
    }

    fn read(&self) -> Result<Memory, Error> {
        let on_device = self.buffers.on_device.iter().map(|buffer| buffer.to_vec());
        let mut memory = on_device.collect::<Result<Memory, _>>()?;
        memory.push(self.buffers.pinned.to_vec()?);
        let mut counts = vec![0; BUFFER_LEN];
        for (count, library) in counts.iter_mut().zip(&self.buffers.libraries) {
            *count = library.query(|count| Ok(*count))?;
        }
        memory.push(counts);
        Ok(memory)
    }

    /// The buffers that can be compared with the model's.
    fn known(&self) -> RangeInclusive<usize> {
        (if self.computes { 0 } else { COUNTS })..=COUNTS
    }

    fn compare_memory(&self, expected: &Memory) -> Verdict {
        for (buffer, (actual, expected)) in self.read()?.iter().zip(expected).enumerate() {
            let wrong = (0..BUFFER_LEN).filter(|&at| actual[at] != expected[at]);
            let wrong: Vec<_> = wrong.collect();
            ensure!(
                wrong.is_empty() || !self.known().contains(&buffer),
                "buffer {buffer} is wrong at {wrong:?}"
            );
        }
        Ok(())
    }
}

/// Preparing runs the functions of only some `#[relaunch]` passes, which moves their state on.
fn can_be_prepared(model: &Model) -> bool {
    let keeps_state =
        |node: &Node| matches!(node.action, Action::Work(work) if work.kind == Kind::Count);
    model.cuts.is_empty() || !model.nodes.iter().any(keeps_state)
}

fn new_libraries(device: &Device) -> Result<Vec<Library<u32>>, Error> {
    (0..HANDLES).map(|_| Library::new(device, 0)).collect()
}

fn agree_on_races<T>(result: &Result<T, Error>, races: &[(usize, usize)]) -> Verdict {
    match (result, races.first()) {
        (Ok(_), None) => Ok(()),
        (Ok(_), Some(nodes)) => Err(format!("the race of nodes {nodes:?} was missed").into()),
        (Err(error), Some(_)) if error.kind() == ErrorKind::Race => Ok(()),
        (Err(error), _) => Err(format!("it was refused for no reason: {error}").into()),
    }
}

fn difference(mut stats: Stats, before: Stats) -> Stats {
    stats.builds -= before.builds;
    stats.patches -= before.patches;
    stats.launches -= before.launches;
    stats.passes -= before.passes;
    stats
}

/// How many nodes have new parameters, if both programs are one graph of the same shape.
fn patches_from(old: &Model, new: &Model, renewed: Option<usize>) -> Option<u64> {
    let differ = |old: &Action, new: &Action| {
        let mut touches = old.touches().into_iter().zip(new.touches());
        old.scalars() != new.scalars()
            || touches.any(|(old, new)| {
                (old.buffer, old.elements) != (new.buffer, new.elements)
                    || Some(new.buffer) == renewed
            })
    };
    // A library call is as many nodes as its function issues, and may change by itself.
    let is_library =
        |node: &Node| matches!(node.action, Action::Work(work) if work.kind.is_library());
    if new.nodes.iter().any(is_library) {
        return None;
    }
    let pairs = old.nodes.iter().zip(&new.nodes);
    (old.cuts.is_empty() && new.cuts.is_empty() && old.outline == new.outline)
        .then(|| pairs.filter(|(old, new)| differ(&old.action, &new.action)))
        .map(|changed| changed.count() as u64)
        // A change to one node can move temporaries and inferred edges anywhere.
        .filter(|&changed| changed == 0 || new.temporaries + new.inferred_calls == 0)
}
