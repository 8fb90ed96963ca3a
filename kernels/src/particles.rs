//! Soft discs of diameter 1 in a periodic square, with a list of neighbours for each.

use graph_runtime::prelude::*;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The square and its physics.
#[derive(Clone, Copy, Debug, Plain)]
#[repr(C)]
pub struct World {
    /// The length of the square's side.
    pub side: f32,
    /// How far a list reaches beyond the discs that touch.
    pub skin: f32,
    /// The force between two discs, for each unit of their overlap.
    pub stiffness: f32,
    /// The time of one step.
    pub time_step: f32,
    /// The cells along one side. There are at least 3, each at least `1 + skin` wide.
    pub cells_across: u32,
}

/// A disc of mass 1.
#[derive(Clone, Copy, Debug, PartialEq, Plain)]
#[repr(C)]
pub struct Particle {
    /// Its centre.
    pub position: [f32; 2],
    /// Its velocity.
    pub velocity: [f32; 2],
}

/// The particles in one cell of the square.
#[derive(Clone, Copy, Debug, Default, Plain)]
#[repr(C)]
pub struct Cell {
    count: u32,
    members: [u32; 8],
}

/// The particles that were near one particle when that was at `anchor`.
#[derive(Clone, Copy, Debug, Default, Plain)]
#[repr(C)]
pub struct List {
    anchor: [f32; 2],
    count: u32,
    neighbours: [u32; 15],
}

/// What has happened so far.
#[derive(Clone, Copy, Debug, PartialEq, Plain)]
#[repr(C)]
pub struct Counts {
    /// Whole steps.
    pub steps: u32,
    /// How often the lists were made.
    pub rebuilds: u32,
}

#[cuda_kernels(source = "cuda/particles.cu", module = MODULE)]
unsafe extern "C" {
    /// Adds each particle to its cell.
    #[requires(cells.len() == world.cells(), world.cells() > 0)]
    #[launch(grid = n.div_ceil(128), block = 128)]
    #[twin(sort_into_cells_twin)]
    pub safe fn sort_into_cells(
        world: World,
        particles: &[Particle],
        cells: &mut [Cell],
        #[len(particles)] n: u32,
    );

    /// Makes each particle's list, and counts the cells and lists that had too little room.
    #[requires(cells.len() == world.cells(), world.cells() > 0)]
    #[launch(grid = n.div_ceil(128), block = 128)]
    #[twin(list_neighbours_twin)]
    pub safe fn list_neighbours(
        world: World,
        particles: &[Particle],
        cells: &[Cell],
        lists: &mut [List],
        overflows: &AtomicU32,
        #[len(particles, lists)] n: u32,
    );

    /// Changes the velocities by the forces between neighbours.
    #[launch(grid = n.div_ceil(128), block = 128)]
    #[twin(accelerate_twin)]
    pub safe fn accelerate(
        world: World,
        particles: &mut [Particle],
        lists: &[List],
        #[len(particles, lists)] n: u32,
    );

    /// Moves the particles, and sets `is_stale` if one has gone half a skin from its anchor.
    #[launch(grid = n.div_ceil(128), block = 128)]
    #[twin(drift_twin)]
    pub safe fn drift(
        world: World,
        particles: &mut [Particle],
        lists: &[List],
        is_stale: &AtomicU32,
        #[len(particles, lists)] n: u32,
    );

    /// Counts a rebuild of the lists, and clears the flag.
    #[launch(grid = 1, block = 1)]
    #[twin(finish_rebuild_twin)]
    pub safe fn finish_rebuild(counts: &mut Counts, is_stale: &mut u32);

    /// Counts a step, and tells the host.
    #[launch(grid = 1, block = 1)]
    #[twin(finish_step_twin)]
    pub safe fn finish_step(counts: &mut Counts, progress: &AtomicU32);
}

impl World {
    /// The number of cells.
    pub fn cells(&self) -> usize {
        (self.cells_across as usize).pow(2)
    }

    /// The shortest way from `b` to `a`, and its length.
    pub fn offset(&self, a: [f32; 2], b: [f32; 2]) -> ([f32; 2], f32) {
        let [x, y] = [a[0] - b[0], a[1] - b[1]].map(|d| d - self.side * (d / self.side).round());
        ([x, y], (x * x + y * y).sqrt())
    }

    fn cell_near(&self, position: [f32; 2], right: u32, up: u32) -> usize {
        let across = self.cells_across;
        let [x, y] = position.map(|at| (at / self.side * across as f32) as u32);
        ((y + across + up - 1) % across * across + (x + across + right - 1) % across) as usize
    }
}

impl List {
    /// The indices of the neighbours, in order.
    pub fn neighbours(&self) -> &[u32] {
        &self.neighbours[..self.count as usize]
    }
}

fn sort_into_cells_twin(world: World, particles: &[Particle], cells: &mut [Cell], _: u32) {
    for (index, particle) in (0..).zip(particles) {
        let cell = &mut cells[world.cell_near(particle.position, 1, 1)];
        if let Some(member) = cell.members.get_mut(cell.count as usize) {
            *member = index;
        }
        cell.count += 1;
    }
}

fn list_neighbours_twin(
    world: World,
    particles: &[Particle],
    cells: &[Cell],
    lists: &mut [List],
    overflows: &AtomicU32,
    _: u32,
) {
    for (own, list) in (0..).zip(lists) {
        list.anchor = particles[own as usize].position;
        let mut near = Vec::new();
        for around in 0..9 {
            let cell = &cells[world.cell_near(list.anchor, around % 3, around / 3)];
            overflows.fetch_add((cell.count as usize > cell.members.len()).into(), Relaxed);
            near.extend(cell.members.iter().take(cell.count as usize));
        }
        let distance = |other: u32| {
            world
                .offset(list.anchor, particles[other as usize].position)
                .1
        };
        near.retain(|&other| other != own && distance(other) < 1.0 + world.skin);
        near.sort();
        let count = near.len().min(list.neighbours.len());
        overflows.fetch_add((near.len() - count) as u32, Relaxed);
        list.neighbours[..count].copy_from_slice(&near[..count]);
        list.count = count as u32;
    }
}

fn accelerate_twin(world: World, particles: &mut [Particle], lists: &[List], _: u32) {
    for (own, list) in lists.iter().enumerate() {
        for &other in list.neighbours() {
            let other = particles[other as usize].position;
            let (away, distance) = world.offset(particles[own].position, other);
            let scale = world.stiffness * world.time_step * (1.0 / distance - 1.0).max(0.0);
            for (velocity, away) in particles[own].velocity.iter_mut().zip(away) {
                *velocity += scale * away;
            }
        }
    }
}

fn drift_twin(
    world: World,
    particles: &mut [Particle],
    lists: &[List],
    is_stale: &AtomicU32,
    _: u32,
) {
    for (particle, list) in particles.iter_mut().zip(lists) {
        for (position, velocity) in particle.position.iter_mut().zip(particle.velocity) {
            *position = (*position + world.time_step * velocity).rem_euclid(world.side);
        }
        if world.offset(particle.position, list.anchor).1 > world.skin / 2.0 {
            is_stale.store(1, Relaxed);
        }
    }
}

fn finish_rebuild_twin(counts: &mut Counts, is_stale: &mut u32) {
    counts.rebuilds += 1;
    *is_stale = 0;
}

fn finish_step_twin(counts: &mut Counts, progress: &AtomicU32) {
    counts.steps += 1;
    progress.store(counts.steps, Relaxed);
}
