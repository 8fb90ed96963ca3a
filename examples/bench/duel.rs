//! A graph function against a plain captured graph of the same kernels, where nothing changes.

use crate::harness::{Contest, Result, Row, tuning_note, warm_up};
use crate::raw::{self, Call, RawGraph};
use graph_runtime::Launch;
use graph_runtime::prelude::*;

/// How many launches one timing has.
const LAUNCHES: usize = 8;

pub struct Duel<S> {
    pub case: &'static str,
    /// How many steps one launch makes.
    pub steps: usize,
    pub state: S,
    pub reset: fn(&mut S) -> Result<()>,
    pub digest: fn(&S) -> Result<u64>,
}

impl<S> Duel<S> {
    pub fn run(
        mut self,
        device: &Device,
        replay: RawGraph,
        launch: impl Fn(&mut Graph, &mut S) -> std::result::Result<Launch, Error>,
    ) -> Result<Vec<Row>> {
        let (stream, replay) = (raw::stream_of(device)?, replay.instantiate()?);
        let mut graph = Graph::new(device);
        warm_up(|| launch(&mut graph, &mut self.state))?;
        let mut contest = Contest {
            case: self.case,
            steps: self.steps * LAUNCHES,
            rounds: 11,
            state: self.state,
            reset: self.reset,
            digest: self.digest,
            variants: Vec::new(),
        };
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
}

/// Captures calls that follow one another.
pub fn chain(device: &Device, mut calls: impl Iterator<Item = Call>) -> Result<RawGraph> {
    let stream = raw::stream_of(device)?;
    RawGraph::capture(&stream, || calls.try_for_each(|call| call.launch(&stream)))
}
