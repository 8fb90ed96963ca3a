//! A graph function against one baseline that does the same work.

use crate::harness::{Contest, Result, Row, tuning_note, warm_up};
use crate::raw::{self, Call, RawGraph};
use graph_runtime::Launch;
use graph_runtime::prelude::*;

/// How many launches one timing has.
const LAUNCHES: usize = 8;

pub struct Duel<S> {
    pub case: &'static str,
    /// How many steps one launch makes, or for `run_steps` one timing.
    pub steps: usize,
    pub state: S,
    pub reset: fn(&mut S) -> Result<()>,
    pub digest: fn(&S) -> Result<u64>,
}

impl<S> Duel<S> {
    /// Against a plain captured graph, where nothing changes.
    pub fn run(
        mut self,
        device: &Device,
        replay: RawGraph,
        launch: impl Fn(&mut Graph, &mut S) -> std::result::Result<Launch, Error>,
    ) -> Result<Vec<Row>> {
        let (stream, replay) = (raw::stream_of(device)?, replay.instantiate()?);
        let mut graph = Graph::new(device);
        warm_up(|| launch(&mut graph, &mut self.state))?;
        let mut contest = self.contest(LAUNCHES);
        contest.variant("replay", |_| {
            (0..LAUNCHES).try_for_each(|_| replay.launch(&stream))
        });
        contest.variant("launch", |state| {
            Ok((0..LAUNCHES).try_for_each(|_| launch(&mut graph, state).map(drop))?)
        });
        let mut rows = contest.run(device)?;
        rows[1].note = tuning_note(&graph);
        Ok(rows)
    }

    /// A launch a step, against a named baseline. Both are given the same `inputs`, one for each
    /// step: first `warm_ups` of them, and then new ones in each timing.
    pub fn run_steps(
        mut self,
        device: &Device,
        warm_ups: usize,
        mut inputs: impl Iterator<Item = usize> + Clone,
        (name, mut baseline): (&'static str, impl FnMut(&mut S, usize) -> Result<()>),
        launch: impl Fn(&mut Graph, &mut S, usize) -> Result<()>,
    ) -> Result<Vec<Row>> {
        let (mut graph, steps) = (Graph::new(device), self.steps);
        for input in inputs.by_ref().take(warm_ups) {
            baseline(&mut self.state, input)?;
            launch(&mut graph, &mut self.state, input)?;
            device.synchronize()?;
        }
        let (warm, mut same_inputs) = (graph.stats(), inputs.clone());
        let next = |input: Option<usize>| input.ok_or("the case has run out of inputs");
        let mut contest = self.contest(1);
        contest.variant(name, |state| {
            (0..steps).try_for_each(|_| baseline(state, next(inputs.next())?))
        });
        contest.variant("launch", |state| {
            (0..steps).try_for_each(|_| launch(&mut graph, state, next(same_inputs.next())?))
        });
        let mut rows = contest.run_rounds(device, false)?;
        let (stats, tuning) = (graph.stats(), tuning_note(&graph));
        rows[1].note = format!("{stats} (before the timings, {warm}) {tuning}");
        Ok(rows)
    }

    fn contest<'a>(self, repeats: usize) -> Contest<'a, S> {
        Contest {
            case: self.case,
            steps: self.steps * repeats,
            rounds: 11,
            state: self.state,
            reset: self.reset,
            digest: self.digest,
            variants: Vec::new(),
        }
    }
}

/// Captures calls that follow one another.
pub fn chain(device: &Device, mut calls: impl Iterator<Item = Call>) -> Result<RawGraph> {
    let stream = raw::stream_of(device)?;
    RawGraph::capture(&stream, || calls.try_for_each(|call| call.launch(&stream)))
}
