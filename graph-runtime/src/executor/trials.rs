//! Timing an executable's launches for its [`Tuner`], with events that a later launch reads.

use super::graph::{Instance, Refusal, Setting};
use super::history::{self, Tuning};
use super::pack::Pack;
use super::tuner::{Tuner, Turn};
use crate::driver::{Event, Stream};
use crate::error::Result;
use crate::lower::Candidate;
use crate::plan::same;
use std::collections::VecDeque;
use std::time::Duration;

pub(super) struct Trials {
    pub tuner: Tuner,
    turn: Turn,
    /// The timed launches that have not been read yet, each between two events.
    pending: VecDeque<(Turn, [Event; 2])>,
    spare_events: Vec<[Event; 2]>,
    /// Cleared when the graph with plain edges could not be built.
    offers_plain_edges: bool,
}

impl Trials {
    pub fn new(first: Candidate) -> Self {
        Self {
            tuner: Tuner::new(first),
            turn: Turn::Run(first),
            pending: VecDeque::new(),
            spare_events: Vec::new(),
            offers_plain_edges: true,
        }
    }

    /// Whether the instance must be built again, for the variants that have passed their trials.
    #[inline]
    pub fn outdates(&self, instance: &Instance) -> bool {
        let tuner = &self.tuner;
        !same(&instance.proven, &tuner.proven) && !instance.is_plain() && !tuner.is_stopped()
    }

    /// Reads the timings that have come in, without waiting, and asks the tuner for the next turn.
    /// `overlapping` is the instance with programmatic edges, unless that has lost and been dropped.
    #[inline]
    pub fn next_setting(
        &mut self,
        overlapping: &mut Instance,
        pack: &Pack<'_>,
    ) -> Result<Setting, Refusal> {
        self.read_times(overlapping, pack)
            .map_err(Refusal::of_timing)?;
        self.turn = self.tuner.next_turn();
        let candidate = match self.turn {
            Turn::Run(candidate) | Turn::Time(candidate) => candidate,
            Turn::Survey => Candidate::Cautious,
        };
        Ok(Setting {
            candidate,
            is_survey: self.turn == Turn::Survey,
        })
    }

    #[inline]
    fn read_times(&mut self, overlapping: &mut Instance, pack: &Pack<'_>) -> Result<()> {
        while let Some((turn, [start, end])) = self.pending.front()
            && end.is_done()?
        {
            if *turn == Turn::Survey {
                let mut candidates = overlapping.candidates(pack)?;
                candidates.retain(|&it| self.offers_plain_edges || it != Candidate::PlainEdges);
                self.tuner.note_candidates(candidates);
            } else {
                // Variants are tried behind plain edges.
                let groups = || match self.offers_plain_edges {
                    true => overlapping.ir.trial_groups(),
                    false => Vec::new(),
                };
                self.tuner
                    .note_time(1e3 * start.milliseconds_until(end)?, groups);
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

    fn restart(&mut self, first: Candidate) {
        self.tuner = Tuner::new(first);
        self.turn = Turn::Run(first);
        self.pending.clear();
    }

    /// Starts again without that candidate, unless the tuning has been stopped for good.
    pub fn withdraw_plain_edges(&mut self) -> bool {
        if self.tuner.is_stopped() {
            return false;
        }
        self.restart(Candidate::Cautious);
        self.offers_plain_edges = false;
        true
    }

    /// Makes every later launch run with `chosen`, untimed.
    pub fn stop_at(&mut self, chosen: Candidate) {
        self.pending.clear();
        self.tuner.stop_at(chosen);
    }

    /// For tests: makes the next launch run with this candidate, or be a survey, as if every variant
    /// of the instance had passed its trial.
    pub fn dictate(&mut self, candidate: Option<Candidate>, instance: &Instance) {
        self.restart(candidate.unwrap_or(Candidate::Cautious));
        let groups = instance.ir.trial_groups().into_iter();
        self.tuner.proven = groups.map(|(group, _)| group).collect();
        let turn = candidate.map_or(Turn::Survey, Turn::Run);
        self.tuner.schedule.push_back(turn);
    }

    pub fn report(&self) -> Tuning {
        let candidate = |(candidate, scores): &(Candidate, Vec<f32>)| {
            let mean = scores.iter().sum::<f32>() / scores.len() as f32;
            Some(history::Candidate {
                name: candidate.name(),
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
