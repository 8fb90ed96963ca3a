//! Which candidate each launch of an executable runs with. This sees only numbers, and no GPU.
//!
//! Now and then a launch is timed. If launches are long enough to repay it, and unlike those that
//! were tuned for, a survey times the kernels and the candidates take turns. They go forwards and
//! then backwards, so that work which grows from launch to launch favours none of them.
//!
//! Variants that may be slower than their originals have a round of their own before that. It runs
//! with plain edges, where a patch can exchange one group of kernels at a time for its variant.

use crate::lower::{Candidate, KernelGroup};
use std::collections::VecDeque;

/// A graph that is launched a few times pays nothing.
const FIRST_CHECK: u64 = 24;
/// Trials cost about half a millisecond, which shorter launches do not repay.
const LEAST_MICROSECONDS: f32 = 25.0;
/// Nor are they begun before the graph has run for this long, since it may be near its end.
const LEAST_TOTAL_MICROSECONDS: f32 = 4000.0;
/// Checks are this far apart, and a check costs a few microseconds.
const MICROSECONDS_BETWEEN_CHECKS: f32 = 8000.0;
const LAUNCHES_BETWEEN_CHECKS: u64 = 16;
/// So many checks in a row must find the work to have doubled or halved. Each time that they do, it
/// takes more, so that a device loop of ever different length is not tried for ever.
const SURPRISES: u32 = 3;
/// The timed launches of a turn. One more comes first, since it uploads the patches.
const SAMPLES: usize = 3;
/// Rounds of a turn forwards and one backwards; after the first, only close candidates go on.
const ROUNDS: usize = 3;
const FINALISTS: usize = 3;
/// A candidate must beat the cautious one by this part of its time, besides the noise.
const LEAST_GAIN: f32 = 0.003;
/// Candidates within this part of the best time, besides the noise, go on to the next round.
const CLOSE: f32 = 0.02;
/// The distances of three normal samples from their median add up to so many standard deviations.
const DEVIATIONS_IN_RANGE: f32 = 1.7;
/// A variant passes its trial if it loses less than a programmatic edge gains. On an H200 that
/// was 0.4 to 0.8 us for each node, counted from the variant behind plain edges.
const EDGE_GAIN_MICROSECONDS: f32 = 0.5;
/// It may also lose this part of the launch, since a node in a device loop runs many times.
const TOLERATED_LOSS: f32 = 0.01;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Turn {
    Run(Candidate),
    /// The launch's time is to be reported, in order, with [`Tuner::note_time`].
    Time(Candidate),
    /// The launch runs cautiously and times its kernels; [`Tuner::note_candidates`] follows.
    Survey,
}

pub(super) struct Tuner {
    pub chosen: Candidate,
    /// Each candidate of the latest trials, with its time in microseconds in each round.
    pub scores: Vec<(Candidate, Vec<f32>)>,
    /// The variants that have passed their latest trial.
    pub proven: Vec<KernelGroup>,
    /// Those whose trial is running, each with its number of nodes.
    on_trial: Vec<(KernelGroup, u32)>,
    /// How many checks in a row have found other work than was tuned for.
    surprises: u32,
    surprises_needed: u32,
    launches: u64,
    /// The turns that come next; after them, launches run with `chosen`.
    pub schedule: VecDeque<Turn>,
    phase: Phase,
    /// How long a launch took when the choice was made.
    expected: Option<f32>,
}

enum Phase {
    Watching {
        next_check: u64,
    },
    Checking,
    Surveying,
    /// The graph is frozen.
    Stopped,
    Trying(Round),
}

#[derive(Default)]
struct Round {
    /// The candidates, in the order of their turns.
    order: Vec<Candidate>,
    /// The times that have come in so far.
    times: Vec<f32>,
    /// The noise of each turn of the earlier rounds.
    noise: Vec<f32>,
}

fn median(values: &[f32]) -> f32 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f32::total_cmp);
    sorted[sorted.len() / 2]
}

impl Tuner {
    /// Launches run with `chosen` until trials find better.
    pub fn new(chosen: Candidate) -> Self {
        Self {
            chosen,
            scores: Vec::new(),
            proven: Vec::new(),
            on_trial: Vec::new(),
            surprises: 0,
            surprises_needed: SURPRISES,
            launches: 0,
            schedule: VecDeque::new(),
            phase: Phase::Watching {
                next_check: FIRST_CHECK,
            },
            expected: None,
        }
    }

    /// Whether it has no trials before it for now.
    pub fn is_settled(&self) -> bool {
        match self.phase {
            Phase::Watching { .. } | Phase::Checking => {
                self.expected.is_some() && self.surprises == 0
            }
            Phase::Surveying | Phase::Trying(_) => false,
            Phase::Stopped => true,
        }
    }

    pub fn is_trying(&self) -> bool {
        matches!(self.phase, Phase::Surveying | Phase::Trying(_))
    }

    pub fn is_stopped(&self) -> bool {
        matches!(self.phase, Phase::Stopped)
    }

    pub fn stop_at(&mut self, chosen: Candidate) {
        self.chosen = chosen;
        self.phase = Phase::Stopped;
        self.schedule.clear();
    }

    #[inline]
    pub fn next_turn(&mut self) -> Turn {
        self.launches += 1;
        match self.phase {
            Phase::Watching { next_check } if self.launches >= next_check => {
                self.phase = Phase::Checking;
                Turn::Time(self.chosen)
            }
            _ => self.schedule.pop_front().unwrap_or(Turn::Run(self.chosen)),
        }
    }

    /// Takes the candidates that differ for this graph. The first is the cautious one.
    pub fn note_candidates(&mut self, candidates: Vec<Candidate>) {
        self.scores = candidates.iter().map(|&it| (it, Vec::new())).collect();
        self.start_round(candidates, Vec::new());
    }

    fn start_round(&mut self, order: Vec<Candidate>, noise: Vec<f32>) {
        for &candidate in order.iter().chain(order.iter().rev()) {
            self.schedule.push_back(Turn::Run(candidate));
            self.schedule.extend([Turn::Time(candidate); SAMPLES]);
        }
        let times = Vec::new();
        self.phase = Phase::Trying(Round {
            order,
            times,
            noise,
        });
    }

    /// If this time starts trials, `groups` is asked for the variants that need one.
    pub fn note_time(
        &mut self,
        microseconds: f32,
        groups: impl FnOnce() -> Vec<(KernelGroup, u32)>,
    ) {
        match &mut self.phase {
            Phase::Checking => {
                if self.are_trials_due(microseconds) {
                    self.start_trials(groups());
                }
            }
            Phase::Trying(round) => {
                round.times.push(microseconds);
                if round.times.len() == 2 * SAMPLES * round.order.len() {
                    let round = std::mem::take(round);
                    self.end_round(round.order, &round.times, round.noise);
                }
            }
            Phase::Watching { .. } | Phase::Surveying | Phase::Stopped => {}
        }
    }

    fn are_trials_due(&mut self, microseconds: f32) -> bool {
        let is_expected = |expected: f32| (0.5..2.0).contains(&(microseconds / expected));
        let is_untuned = self.scores.is_empty();
        let is_surprise = match self.expected {
            _ if is_untuned => microseconds >= LEAST_MICROSECONDS,
            expected => !expected.is_some_and(is_expected),
        };
        let earliest = (LEAST_TOTAL_MICROSECONDS / microseconds) as u64;
        if !is_surprise {
            self.expected.get_or_insert(microseconds);
            self.watch(microseconds);
        } else if self.surprises + 1 < self.surprises_needed {
            let next_check = if is_untuned { earliest } else { 0 };
            self.surprises += 1;
            self.phase = Phase::Watching { next_check };
        } else {
            self.surprises_needed += if is_untuned { 0 } else { SURPRISES };
            return true;
        }
        false
    }

    fn start_trials(&mut self, groups: Vec<(KernelGroup, u32)>) {
        if groups.is_empty() {
            return self.start_survey();
        }
        let variants = groups.iter().map(|it| Candidate::VariantTrial(it.0));
        let order = [Candidate::PlainEdges].into_iter().chain(variants);
        self.start_round(order.collect(), Vec::new());
        self.on_trial = groups;
    }

    /// `score` gives the time with plain edges at 0, and those of the variants after that.
    fn judge_variants(&mut self, score: impl Fn(usize) -> f32, doubt: f32) {
        self.proven.clear();
        for (at, (group, nodes)) in (1..).zip(self.on_trial.drain(..)) {
            let gain = nodes as f32 * EDGE_GAIN_MICROSECONDS;
            if score(at) <= score(0) * (1.0 + TOLERATED_LOSS - doubt / 2.0) + gain {
                self.proven.push(group);
            }
        }
        self.start_survey();
    }

    fn start_survey(&mut self) {
        self.chosen = Candidate::Cautious;
        self.phase = Phase::Surveying;
        // The survey's executable may be new, and one that is patched before its first launch stays
        // up to a tenth slower.
        let turns = [Turn::Run(Candidate::Cautious), Turn::Survey];
        self.schedule.extend(turns);
    }

    fn watch(&mut self, microseconds: f32) {
        let pause = (MICROSECONDS_BETWEEN_CHECKS / microseconds.max(1.0)) as u64;
        let next_check = self.launches + pause.max(LAUNCHES_BETWEEN_CHECKS);
        self.surprises = 0;
        self.phase = Phase::Watching { next_check };
    }

    fn end_round(&mut self, mut order: Vec<Candidate>, times: &[f32], mut noise: Vec<f32>) {
        let turns: Vec<_> = times.chunks(SAMPLES).map(median).collect();
        for (turn, middle) in times.chunks(SAMPLES).zip(&turns) {
            let range: f32 = turn.iter().map(|time| (time / middle - 1.0).abs()).sum();
            noise.push(range / DEVIATIONS_IN_RANGE);
        }
        let score = |at: usize| (turns[at] + turns[turns.len() - 1 - at]) / 2.0;
        // About twice the standard error of the ratio of two scores.
        let doubt = std::f32::consts::SQRT_2 * median(&noise);
        if !self.on_trial.is_empty() {
            return self.judge_variants(score, doubt);
        }
        for (candidate, scores) in &mut self.scores {
            scores.extend(order.iter().position(|it| it == candidate).map(score));
        }
        let rounds = self.scores_of(order[0]).len();
        let mean = |candidate| self.scores_of(candidate).iter().sum::<f32>() / rounds as f32;
        let doubt = doubt / (rounds as f32).sqrt();
        let has_cautious = order.contains(&Candidate::Cautious);
        order.sort_by(|&a, &b| mean(a).total_cmp(&mean(b)));
        let leader = order[0];
        let best = mean(leader);
        let beats_cautious_by =
            |margin: f32| !has_cautious || mean(Candidate::Cautious) > best * (1.0 + margin);
        let is_gain = beats_cautious_by(LEAST_GAIN + doubt);
        let chosen = if is_gain { leader } else { Candidate::Cautious };
        let expected = mean(chosen);
        let keeps_cautious = !beats_cautious_by(CLOSE + 2.0 * doubt);
        order.retain(|&it| it != Candidate::Cautious && mean(it) <= best * (1.0 + CLOSE + doubt));
        order.truncate(FINALISTS);
        order.extend(keeps_cautious.then_some(Candidate::Cautious));
        self.chosen = chosen;
        if rounds < ROUNDS && order.len() > 1 {
            return self.start_round(order, noise);
        }
        self.expected = Some(expected);
        self.watch(expected);
    }

    fn scores_of(&self, candidate: Candidate) -> &[f32] {
        let found = self.scores.iter().find(|(it, _)| *it == candidate);
        found.map_or(&[], |(_, scores)| scores)
    }
}

#[cfg(test)]
#[path = "../../tests/unit/tuner.rs"]
mod tests;
