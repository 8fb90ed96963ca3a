//! Timing an executable's launches for its [`Tuner`], with events that a later launch reads.

use super::graph::{GraphBackend, Instance, Refusal, Setting};
use super::history::{Candidate, Tuning};
use super::pack::Pack;
use super::tuner::{Tuner, Turn};
use crate::context::Place;
use crate::driver::{Event, Stream};
use crate::error::Result;
use crate::lower::Strategy;
use crate::memory::Buffer;
use std::collections::VecDeque;
use std::time::Duration;

pub(super) struct Trials {
    tuner: Tuner,
    turn: Turn,
    /// The timed launches that have not been read yet, each between two events.
    pending: VecDeque<(Turn, [Event; 2])>,
    spare_events: Vec<[Event; 2]>,
    /// A word for each node, in which a survey notes the time. The first survey allocates it.
    start_times: Option<Buffer<u64>>,
    /// Cleared when the graph with plain edges could not be built.
    offers_plain_edges: bool,
}

impl Trials {
    pub fn new(first: Strategy) -> Self {
        Self {
            tuner: Tuner::new(first),
            turn: Turn::Run(first),
            pending: VecDeque::new(),
            spare_events: Vec::new(),
            start_times: None,
            offers_plain_edges: true,
        }
    }

    pub fn chosen(&self) -> Strategy {
        self.tuner.chosen
    }

    #[inline]
    pub fn is_trying(&self) -> bool {
        self.tuner.is_trying()
    }

    #[inline]
    pub fn is_settled(&self) -> bool {
        self.tuner.is_settled()
    }

    /// Reads the timings that have come in, without waiting, and asks the tuner for the next turn.
    /// `overlapping` is the instance with programmatic edges, unless that has lost and been dropped.
    #[inline]
    pub fn next_setting(
        &mut self,
        backend: &GraphBackend,
        overlapping: &mut Instance,
        pack: &Pack<'_>,
    ) -> Result<Setting, Refusal> {
        let refusal = |error| Refusal::new(format!("a timing failed: {error}"));
        self.read_times(overlapping, pack).map_err(refusal)?;
        self.turn = self.tuner.next_turn();
        let (Turn::Run(strategy) | Turn::Time(strategy)) = self.turn else {
            // Both instances have the same nodes.
            let times = match self.start_times.take() {
                Some(times) => times,
                None => {
                    Buffer::zeros(Place::Gpu(backend.gpu), overlapping.nodes()).map_err(refusal)?
                }
            };
            return Ok(Setting {
                survey: Some(self.start_times.insert(times).region().address),
                ..Setting::CAUTIOUS
            });
        };
        Ok(Setting {
            strategy,
            survey: None,
        })
    }

    #[inline]
    fn read_times(&mut self, overlapping: &mut Instance, pack: &Pack<'_>) -> Result<()> {
        while let Some((turn, [start, end])) = self.pending.front()
            && end.is_done()?
        {
            match (turn, &self.start_times) {
                (Turn::Survey, Some(times)) => {
                    let mut candidates = overlapping.candidates(&times.to_vec()?, pack);
                    candidates.retain(|&it| self.offers_plain_edges || it != Strategy::PlainEdges);
                    self.tuner.note_candidates(candidates);
                }
                _ => self.tuner.note_time(1e3 * start.milliseconds_until(end)?),
            }
            let read = self.pending.pop_front();
            self.spare_events.extend(read.map(|(_, events)| events));
        }
        Ok(())
    }

    /// Calls `launch`, between two events if this turn is a timed one.
    #[inline]
    pub fn time_if_due(
        &mut self,
        stream: &Stream,
        launch: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if matches!(self.turn, Turn::Run(_)) {
            return launch();
        }
        let new_event = || Event::with_timing(stream.context());
        let events = match self.spare_events.pop() {
            Some(events) => events,
            None => [new_event()?, new_event()?],
        };
        stream.record(&events[0])?;
        launch()?;
        stream.record(&events[1])?;
        self.pending.push_back((self.turn, events));
        Ok(())
    }

    fn restart(&mut self, first: Strategy) {
        self.tuner = Tuner::new(first);
        self.turn = Turn::Run(first);
        self.pending.clear();
    }

    /// Starts again without that candidate, unless the tuning has been stopped for good.
    pub fn withdraw_plain_edges(&mut self) -> bool {
        if self.tuner.is_stopped() {
            return false;
        }
        self.restart(Strategy::Cautious);
        self.offers_plain_edges = false;
        true
    }

    /// Makes every later launch run with `chosen`, untimed.
    pub fn stop_at(&mut self, chosen: Strategy) {
        self.pending.clear();
        self.tuner.stop_at(chosen);
    }

    /// For tests: makes the next launch run with this candidate, or be a survey.
    pub fn dictate(&mut self, candidate: Option<Strategy>) {
        self.restart(candidate.unwrap_or(Strategy::Cautious));
        self.tuner
            .schedule
            .push_back(candidate.map_or(Turn::Survey, Turn::Run));
    }

    pub fn report(&self) -> Tuning {
        let candidate = |(strategy, scores): &(Strategy, Vec<f32>)| {
            let mean = scores.iter().sum::<f32>() / scores.len() as f32;
            Some(Candidate {
                name: strategy.name(),
                time: Duration::try_from_secs_f32(mean / 1e6).ok()?,
            })
        };
        Tuning {
            chosen: self.tuner.chosen.name(),
            is_settled: self.tuner.is_settled(),
            candidates: self.tuner.scores.iter().filter_map(candidate).collect(),
        }
    }
}
