//! The choice, on made-up timings.

use super::{Strategy, Tuner, Turn};
use fastrand::Rng;
use std::collections::VecDeque;

/// In the order of [`Strategy::ALL`].
type Times = [f32; 6];
const SMALL_MODEL: Times = [600.0, 640.0, 610.0, 553.0, 529.0, 472.0];
const LARGE_MODEL: Times = [935.0, 1006.0, 960.0, 917.0, 888.0, 910.0];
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
}

impl Simulation {
    fn new(seed: u64, noise: f32, drift: f32, lag: usize) -> Self {
        Self {
            tuner: Tuner::new(Strategy::Cautious),
            random: Rng::with_seed(seed),
            noise,
            drift,
            lag,
            pending: VecDeque::new(),
            turns: Vec::new(),
        }
    }

    /// Returns the mean time of a launch, without noise and drift.
    fn run(&mut self, launches: usize, times: Times) -> f32 {
        let mut total = 0.0;
        for _ in 0..launches {
            let turn = self.tuner.next_turn();
            let (Turn::Run(strategy) | Turn::Time(strategy)) = turn else {
                self.pending.push_back(Some((turn, 0.0)));
                total += times[0];
                continue;
            };
            let time = times[strategy as usize];
            let hiccup = if self.noise > 0.0 && self.random.u32(..50) == 0 {
                3.0
            } else {
                1.0
            };
            let noise = hiccup + self.noise * (2.0 * self.random.f32() - 1.0);
            let seen = time * noise * (1.0 + self.drift * self.turns.len() as f32);
            self.pending
                .push_back((turn == Turn::Time(strategy)).then_some((turn, seen)));
            self.turns.push(turn);
            total += time;
            while self.pending.len() > self.lag {
                match self.pending.pop_front().flatten() {
                    Some((Turn::Survey, _)) => self.tuner.note_candidates(Strategy::ALL.to_vec()),
                    Some((_, time)) => self.tuner.note_time(time),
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
                super::Phase::Watching { .. } | super::Phase::Checking { .. }
            ));
            assert!(!simulation.tuner.scores.is_empty());
            misses += usize::from(times[simulation.tuner.chosen as usize] > best);
        }
        assert!(misses <= 6, "{misses} misses for {times:?}");
    }
}

#[test]
fn noise_alone_seldom_moves_it_off_the_cautious_rule() {
    let has_moved = |seed: &u64| {
        let mut simulation = Simulation::new(*seed, 0.3, 0.0, 0);
        simulation.run(300, [500.0, 550.0, 550.0, 550.0, 550.0, 550.0]);
        simulation.tuner.chosen != Strategy::Cautious
    };
    let moved = (0..200).filter(has_moved).count();
    assert!(moved <= 20, "{moved}");
}

#[test]
fn trials_of_worse_candidates_cost_little_and_then_stop() {
    let mut simulation = Simulation::new(0, 0.01, 0.0, 4);
    let mean = simulation.run(1000, [100.0, 150.0, 120.0, 110.0, 130.0, 130.0]);
    assert!(mean < 101.5, "{mean}");
    assert!(simulation.timed_since(300) <= 10);
}

#[test]
fn few_or_short_launches_are_never_tried() {
    let mut simulation = Simulation::new(0, 0.0, 0.0, 0);
    simulation.run(20, SMALL_MODEL);
    assert_eq!(simulation.turns, [Turn::Run(Strategy::Cautious); 20]);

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
    assert_eq!(simulation.tuner.chosen, Strategy::Prefetch);
    assert!(simulation.timed_since(300) < 25);
    simulation.run(300, PLAIN_IS_BEST);
    assert_eq!(simulation.tuner.chosen, Strategy::PlainEdges);
}
