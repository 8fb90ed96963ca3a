//! Heat spreading over a plate: ping-pong buffers in a `#[relaunch]` loop, with snapshots.
//!
//! It writes a picture to the path given as its argument, or to `heat.png`.

mod common;

use graph_runtime::inspect::Plan;
use graph_runtime::prelude::*;
use kernels::heat::{Plate, diffuse};
use std::sync::mpsc::{self, Sender};

const PLATE: Plate = Plate {
    width: 250,
    height: 150,
    diffusion: 0.24,
};
const STEPS: u32 = 500;
/// Odd, so that the buffers change roles from one step to the next.
const SUBSTEPS: u32 = 3;
const SNAPSHOT_EVERY: u32 = 100;

struct Simulation {
    current: Buffer<f32>,
    next: Buffer<f32>,
    snapshot: Pinned<f32>,
}

impl Simulation {
    #[cuda_graph]
    fn run(&mut self, steps: u32, snapshots: &Sender<(u32, Vec<f32>)>) {
        #[relaunch]
        for step in 1..=steps {
            for _ in 0..SUBSTEPS {
                diffuse(PLATE, &self.current, &mut self.next);
                #[host]
                std::mem::swap(&mut self.current, &mut self.next);
            }
            if step % SNAPSHOT_EVERY == 0 {
                let snapshots = snapshots.clone();
                copy(&mut self.snapshot, &self.current);
                callback(&self.snapshot, move |cells| {
                    drop(snapshots.send((step, cells.to_vec())))
                });
            }
        }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().nth(1).unwrap_or("heat.png".to_owned());
    let device = common::device()?;
    let cells = PLATE.cells();
    let mut simulation = Simulation {
        current: device.zeros(cells)?,
        next: device.zeros(cells)?,
        snapshot: device.pinned(cells)?,
    };
    let (sender, snapshots) = mpsc::channel();
    println!(
        "{}",
        Plan::of(&device, simulation.run(SNAPSHOT_EVERY, &sender))?
    );

    let mut graph = Graph::new(&device);
    simulation
        .current
        .copy_from_slice(&common::hot_disc(PLATE))?;
    graph.launch(simulation.run(STEPS, &sender))?;
    drop(sender);
    let (mut expected, mut worst, mut count) = (common::hot_disc(PLATE), 0.0f32, 0);
    for (step, cells) in snapshots {
        println!(
            "step {step} of {STEPS}: the centre of the disc is at {:.3}",
            cells[75 * PLATE.width as usize + 150]
        );
        (0..SNAPSHOT_EVERY * SUBSTEPS).for_each(|_| expected = reference_step(&expected));
        (worst, count) = (
            worst.max(common::largest_difference(&cells, &expected)),
            count + 1,
        );
    }
    println!("{}", graph.stats());
    let result = simulation.current.to_vec()?;
    worst = worst.max(common::largest_difference(&result, &expected));
    common::write_picture(&path, PLATE.width, &result)?;

    let (ignored, _) = mpsc::channel();
    common::time_beside_streams(&device, |graph| {
        graph.launch(simulation.run(STEPS, &ignored))
    })?;
    common::verdict(
        worst < 1e-4 && count == STEPS / SNAPSHOT_EVERY,
        "every snapshot against a plain Rust loop",
    );
    Ok(())
}

fn reference_step(cells: &[f32]) -> Vec<f32> {
    let rows: Vec<_> = cells.chunks(PLATE.width as usize).collect();
    let mut next = cells.to_vec();
    for (y, row) in next
        .chunks_mut(PLATE.width as usize)
        .enumerate()
        .take(rows.len() - 1)
        .skip(1)
    {
        for x in 1..row.len() - 1 {
            let neighbours = [
                rows[y][x - 1],
                rows[y][x + 1],
                rows[y - 1][x],
                rows[y + 1][x],
            ];
            row[x] += neighbours
                .iter()
                .map(|other| PLATE.diffusion * (other - rows[y][x]))
                .sum::<f32>();
        }
    }
    next
}
