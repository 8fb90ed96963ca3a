//! The choice, on made-up timings.

use super::{Candidate, KernelGroup, Tuner, Turn};
use crate::plan::KernelId;
use fastrand::Rng;
use std::collections::VecDeque;

/// In the order of [`Candidate::ALL`].
type Times = [f32; 6];
const SMALL_MODEL: Times = [600.0, 640.0, 610.0, 560.0, 529.0, 472.0];
const LARGE_MODEL: Times = [935.0, 1006.0, 960.0, 920.0, 888.0, 910.0];
const PLAIN_IS_BEST: Times = [110.0, 100.0, 108.0, 120.0, 125.0, 125.0];

struct Simulation {
    tuner: Tuner,
    random: Rng,
    /// Each launch is off by up to this part of its time, and one in fifty by far more.
    noise: f32,
    /// The part by which the work grows with each launch.
    drift: f32,
    /// How many launches the host is ahead of the GPU.
    lag: usize,
    pending: VecDeque<Option<(Turn, f32)>>,
    turns: Vec<Turn>,
    groups: Vec<(KernelGroup, u32)>,
}

/// The variant of a group with a share of `n` is `n` microseconds slower than the original.
fn time_of(candidate: Candidate, times: Times) -> f32 {
    match candidate {
        Candidate::VariantTrial(group) => times[1] + group.share as f32,
        _ => {
            times[Candidate::ALL
                .iter()
                .position(|&it| it == candidate)
                .unwrap()]
        }
    }
}

impl Simulation {
    fn new(seed: u64, noise: f32, drift: f32, lag: usize) -> Self {
        Self {
            tuner: Tuner::new(Candidate::Cautious),
            random: Rng::with_seed(seed),
            noise,
            drift,
            lag,
            pending: VecDeque::new(),
            turns: Vec::new(),
            groups: Vec::new(),
        }
    }

    /// Returns the mean time of a launch, without noise and drift.
    fn run(&mut self, launches: usize, times: Times) -> f32 {
        let mut total = 0.0;
        for _ in 0..launches {
            let turn = self.tuner.next_turn();
            let (Turn::Run(candidate) | Turn::Time(candidate)) = turn else {
                self.pending.push_back(Some((turn, 0.0)));
                total += times[0];
                continue;
            };
            let time = time_of(candidate, times);
            let hiccup = if self.noise > 0.0 && self.random.u32(..50) == 0 {
                3.0
            } else {
                1.0
            };
            let noise = hiccup + self.noise * (2.0 * self.random.f32() - 1.0);
            let seen = time * noise * (1.0 + self.drift * self.turns.len() as f32);
            self.pending
                .push_back((turn == Turn::Time(candidate)).then_some((turn, seen)));
            self.turns.push(turn);
            total += time;
            while self.pending.len() > self.lag {
                match self.pending.pop_front().flatten() {
                    Some((Turn::Survey, _)) => self.tuner.note_candidates(Candidate::ALL.to_vec()),
                    Some((_, time)) => self.tuner.note_time(time, || self.groups.clone()),
                    None => {}
                }
            }
        }
        total / launches as f32
    }

    fn timed_since(&self, start: usize) -> usize {
        self.turns[start..]
            .iter()
            .filter(|turn| matches!(turn, Turn::Time(_)))
            .count()
    }
}

#[test]
fn it_finds_the_best_within_300_launches_through_noise_and_drift() {
    for times in [SMALL_MODEL, LARGE_MODEL, PLAIN_IS_BEST] {
        let best = times.into_iter().fold(f32::MAX, f32::min);
        let mut misses = 0;
        for seed in 0..200 {
            let mut simulation = Simulation::new(seed, 0.02, 0.002, seed as usize % 16);
            simulation.run(300, times);
            assert!(matches!(
                simulation.tuner.phase,
                super::Phase::Watching { .. } | super::Phase::Checking
            ));
            assert!(!simulation.tuner.scores.is_empty());
            misses += usize::from(time_of(simulation.tuner.chosen, times) > best);
        }
        assert!(misses <= 6, "{misses} misses for {times:?}");
    }
}

#[test]
fn noise_alone_seldom_moves_it_off_the_cautious_rule() {
    let has_moved = |seed: &u64| {
        let mut simulation = Simulation::new(*seed, 0.3, 0.0, 0);
        simulation.run(300, [500.0, 550.0, 550.0, 550.0, 550.0, 550.0]);
        simulation.tuner.chosen != Candidate::Cautious
    };
    let moved = (0..200).filter(has_moved).count();
    assert!(moved <= 20, "{moved}");
}

#[test]
fn trials_of_worse_candidates_cost_little_and_then_stop() {
    let mut simulation = Simulation::new(0, 0.01, 0.0, 4);
    let mean = simulation.run(1000, [100.0, 150.0, 110.0, 130.0, 130.0, 130.0]);
    assert!(mean < 101.5, "{mean}");
    assert!(simulation.timed_since(300) <= 10);
}

#[test]
fn few_or_short_launches_are_never_tried() {
    let mut simulation = Simulation::new(0, 0.0, 0.0, 0);
    simulation.run(20, SMALL_MODEL);
    assert_eq!(simulation.turns, [Turn::Run(Candidate::Cautious); 20]);

    let mut simulation = Simulation::new(0, 0.0, 0.0, 0);
    simulation.run(79, [50.0; 6]);
    assert!(!simulation.tuner.is_settled() && simulation.timed_since(0) == 1);
    simulation.run(5, [50.0; 6]);
    assert!(!simulation.tuner.scores.is_empty());

    let mut simulation = Simulation::new(0, 0.1, 0.0, 0);
    simulation.run(10_000, [10.0; 6]);
    assert!(simulation.tuner.is_settled() && simulation.tuner.scores.is_empty());
    assert!(simulation.timed_since(0) < 20);
}

#[test]
fn it_tries_again_when_the_work_has_changed_a_lot() {
    let mut simulation = Simulation::new(0, 0.01, 0.0, 2);
    simulation.run(300, SMALL_MODEL);
    simulation.run(300, SMALL_MODEL.map(|time| time * 1.4));
    assert_eq!(simulation.tuner.chosen, Candidate::Prefetch);
    assert!(simulation.timed_since(300) < 25);
    simulation.run(300, PLAIN_IS_BEST);
    assert_eq!(simulation.tuner.chosen, Candidate::PlainEdges);
}

#[test]
fn only_variants_that_lose_less_than_their_edges_gain_pass_their_trial() {
    let group = |share| KernelGroup {
        kernel: KernelId(0),
        share,
    };
    let mut simulation = Simulation::new(0, 0.002, 0.0, 4);
    simulation.groups = vec![(group(0), 1), (group(30), 8), (group(20), 200)];
    simulation.run(300, SMALL_MODEL);
    assert_eq!(simulation.tuner.proven, [group(0), group(20)]);
    assert_eq!(simulation.tuner.chosen, Candidate::Prefetch);
}

#[test]
fn launches_of_ever_different_length_are_seldom_tried() {
    let mut simulation = Simulation::new(0, 0.0, 0.0, 0);
    for _ in 0..20_000 {
        let passes = 2f32.powi(simulation.random.i32(0..8));
        simulation.run(1, SMALL_MODEL.map(|time| time * passes));
    }
    assert!(simulation.timed_since(10_000) < 3_000);
}
