//! A gas of soft discs, simulated in one launch. The GPU decides when the lists of neighbours need
//! rebuilding. One signal tells the host how far it is, and another lets Ctrl-C stop it.
//!
//! Its argument is the number of steps; try 10000000 on a GPU.

mod common;

use graph_runtime::prelude::*;
use graph_runtime::{Executor, Options, Signal};
use indicatif::ProgressBar;
use kernels::particles::{
    Cell, Counts, List, Particle, World, accelerate, drift, finish_rebuild, finish_step,
    list_neighbours, sort_into_cells,
};
use std::sync::Arc;
use std::time::{Duration, Instant};

const ROWS: usize = 64;
const SPACING: f32 = 1.15;
const WORLD: World = World {
    side: ROWS as f32 * SPACING,
    skin: 0.3,
    stiffness: 100.0,
    time_step: 0.002,
    cells_across: 56,
};

struct Gas {
    particles: Buffer<Particle>,
    cells: Buffer<Cell>,
    lists: Buffer<List>,
    is_stale: Buffer<u32>,
    overflows: Buffer<u32>,
    counts: Buffer<Counts>,
}

impl Gas {
    fn new(device: &Device, start: &[Particle]) -> Result<Self, Error> {
        Ok(Self {
            particles: device.upload(start)?,
            cells: device.zeros(WORLD.cells())?,
            lists: device.zeros(start.len())?,
            is_stale: device.zeros(1)?,
            overflows: device.zeros(1)?,
            counts: device.zeros(1)?,
        })
    }

    #[cuda_graph]
    fn rebuild_lists(&mut self) {
        fill(&mut self.cells, Cell::default());
        sort_into_cells(WORLD, &self.particles, &mut self.cells);
        list_neighbours(
            WORLD,
            &self.particles,
            &self.cells,
            &mut self.lists,
            &self.overflows,
        );
        finish_rebuild(&mut self.counts, &mut self.is_stale);
    }

    /// The loop tests `go` between steps, so it always stops in a valid state.
    #[cuda_graph]
    fn run(&mut self, steps: u32, go: &Signal<u32>, progress: &Signal<u32>) {
        self.rebuild_lists();
        while on_device!(go, max = steps) {
            accelerate(WORLD, &mut self.particles, &self.lists);
            drift(WORLD, &mut self.particles, &self.lists, &self.is_stale);
            if on_device!(&self.is_stale) {
                self.rebuild_lists();
            }
            finish_step(&mut self.counts, progress);
        }
    }
}

/// Runs the gas from `start` under a progress bar, and prints the time of a step.
fn simulate(
    device: &Device,
    executor: Executor,
    start: &[Particle],
    steps: u32,
    go: &Signal<u32>,
) -> Result<Gas, Error> {
    let mut graph = Graph::with_options(device, Options::new().executor(executor));
    let progress = device.signal()?;
    // A launch of no steps compiles and builds.
    let mut gas = Gas::new(device, start)?;
    graph.launch(gas.run(0, go, &progress))?.wait()?;

    let bar = ProgressBar::new(steps.into());
    // On the host and on plain streams `launch` runs the loop itself, so it gets a thread.
    let time = std::thread::scope(|scope| {
        let running = scope.spawn(|| {
            let started = Instant::now();
            graph
                .launch(gas.run(steps, go, &progress))?
                .wait_sleeping()?;
            Ok::<_, Error>(started.elapsed())
        });
        while !running.is_finished() {
            bar.set_position(progress.load().into());
            std::thread::sleep(Duration::from_millis(20));
        }
        running.join().expect("the launch does not panic")
    })?;
    bar.finish_and_clear();

    let Counts { steps, rebuilds } = gas.counts.to_vec()?[0];
    let how = match executor {
        _ if device.is_host() => "on the host",
        Executor::Graph => "as a graph",
        _ => "on plain streams",
    };
    let each = time / steps.max(1);
    println!("{how}: {steps} steps of {each:.1?}, with {rebuilds} rebuilds of the lists");
    Ok(gas)
}

/// A square lattice, with random velocities.
fn lattice() -> Vec<Particle> {
    let mut random = fastrand::Rng::with_seed(1);
    let particle = |index: usize| Particle {
        position: [index % ROWS, index / ROWS].map(|at| (at as f32 + 0.5) * SPACING),
        velocity: [(); 2].map(|()| 2.0 * random.f32() - 1.0),
    };
    (0..ROWS * ROWS).map(particle).collect()
}

/// The pairs that overlap, with the depth, found without any list.
fn contacts(particles: &[Particle]) -> Vec<(usize, usize, f32)> {
    let mut contacts = Vec::new();
    for (first, a) in particles.iter().enumerate() {
        for (second, b) in particles[..first].iter().enumerate() {
            let (_, distance) = WORLD.offset(a.position, b.position);
            if distance < 1.0 {
                contacts.push((first, second, 1.0 - distance));
            }
        }
    }
    contacts
}

fn kinetic_energy(particles: &[Particle]) -> f32 {
    let speeds = particles.iter().flat_map(|particle| particle.velocity);
    speeds.map(|speed| speed * speed / 2.0).sum()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let device = common::device()?;
    let steps = match std::env::args().nth(1) {
        Some(given) => given
            .parse()
            .map_err(|_| format!("`{given}` is no number of steps"))?,
        None if device.is_host() => 1_000,
        None => 20_000,
    };
    let go = Arc::new(device.signal::<u32>()?);
    go.store(1);
    let handler_go = go.clone();
    ctrlc::set_handler(move || handler_go.store(0))?;

    let start = lattice();
    let gas = simulate(&device, Executor::Graph, &start, steps, &go)?;
    let particles = gas.particles.to_vec()?;
    let lists = gas.lists.to_vec()?;
    let contacts = contacts(&particles);
    let is_listed = |own: usize, other: usize| lists[own].neighbours().contains(&(other as u32));
    let springs = contacts
        .iter()
        .map(|(.., depth)| WORLD.stiffness * depth * depth / 2.0);
    let energy = (kinetic_energy(&particles) + springs.sum::<f32>()) / kinetic_energy(&start);
    println!(
        "{} contacts, and {energy:.4} of the first energy",
        contacts.len()
    );
    let mut is_right = (energy - 1.0).abs() < 0.02
        && gas.overflows.to_vec()? == [0]
        && contacts
            .iter()
            .all(|&(a, b, _)| is_listed(a, b) && is_listed(b, a));
    let mut comparison = "energy is kept, and the lists hold every contact".to_owned();

    if !device.is_host() && go.load() != 0 {
        let plain = simulate(&device, Executor::Streams, &start, steps, &go)?;
        if go.load() != 0 {
            is_right &= plain.particles.to_vec()? == particles;
            comparison += "; plain streams give the same bits";
        }
    }
    if go.load() == 0 {
        println!("stopped by Ctrl-C");
    }
    common::verdict(is_right, &comparison);
    Ok(())
}
