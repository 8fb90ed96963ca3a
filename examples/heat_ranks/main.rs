//! The plate of `heat`, split by rows over NCCL's ranks, which exchange halos after each step.
//!
//! ```text
//! mpirun -n 4 heat_ranks /shared/job-17.id
//! srun -n 4 heat_ranks /shared/job-$SLURM_JOB_ID.id
//! ```
//!
//! The argument names a new file that all ranks can see. Run alone, it is one rank.

#[path = "../common/mod.rs"]
mod common;
mod rendezvous;

use graph_runtime::cudarc::driver::CudaContext;
use graph_runtime::nccl::{Nccl, Reduction, Transfer};
use graph_runtime::prelude::*;
use kernels::heat::{Plate, diffuse};
use std::ops::Range;

const PLATE: Plate = Plate {
    width: 250,
    height: 150,
    diffusion: 0.24,
};
const WIDTH: usize = PLATE.width as usize;
const STEPS: u32 = 300;

/// Some rows of the plate. The first and the last are its border, or copies of a neighbour's rows.
struct Strip {
    plate: Plate,
    current: Buffer<f32>,
    next: Buffer<f32>,
}

impl Strip {
    fn new(device: &Device, cells: &[f32]) -> Result<Self, Error> {
        let height = (cells.len() / WIDTH) as u32;
        Ok(Self {
            plate: Plate { height, ..PLATE },
            current: device.upload(cells)?,
            next: device.zeros(cells.len())?,
        })
    }

    #[cuda_graph]
    fn run(&mut self, nccl: Option<&Nccl>) {
        #[relaunch]
        for _ in 0..STEPS {
            diffuse(self.plate, &self.current, &mut self.next);
            if let Some(nccl) = nccl {
                exchange_halos(nccl, &mut self.next);
            }
            #[host]
            std::mem::swap(&mut self.current, &mut self.next);
        }
    }
}

fn exchange_halos<'a>(nccl: &'a Nccl, cells: &'a mut Slice<f32>) -> impl Operation + 'a {
    let (top, rest) = cells.split_at_mut(WIDTH);
    let (own, bottom) = rest.split_at_mut(rest.len() - WIDTH);
    let (rank, mut transfers) = (nccl.rank(), Vec::new());
    if rank > 0 {
        transfers.push(Transfer::send(&own[..WIDTH], rank - 1));
        transfers.push(Transfer::recv(top, rank - 1));
    }
    if rank + 1 < nccl.ranks() {
        transfers.push(Transfer::send(&own[own.len() - WIDTH..], rank + 1));
        transfers.push(Transfer::recv(bottom, rank + 1));
    }
    nccl.group(transfers)
}

/// The cells of a rank's share of the inner rows, and of one more row on each side.
fn cells_of(rank: usize, ranks: usize) -> Range<usize> {
    let first_row = |rank| rank * (PLATE.height as usize - 2) / ranks;
    first_row(rank) * WIDTH..(first_row(rank + 1) + 2) * WIDTH
}

/// This process's rank and the number of ranks, from Open MPI, MPICH or Slurm.
fn launcher() -> Option<[usize; 2]> {
    let number = |name| std::env::var(name).ok()?.parse().ok();
    [
        ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"],
        ["PMI_RANK", "PMI_SIZE"],
        ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS"],
    ]
    .into_iter()
    .find_map(|[rank, ranks]| Some([number(rank)?, number(ranks)?]))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [rank, ranks] = launcher().unwrap_or([0, 1]);
    if ranks + 2 > PLATE.height as usize {
        return Err(format!("the plate has too few rows for {ranks} ranks").into());
    }
    let (mut device, mut nccl) = (common::device()?, None);
    if ranks > 1 {
        let file = std::env::args_os()
            .nth(1)
            .ok_or("usage: heat_ranks ID_FILE")?;
        if !device.is_host() {
            // Launchers give the ranks of one machine consecutive numbers.
            device = Device::cuda(rank % CudaContext::device_count()? as usize)?;
        }
        let join = |id| Nccl::new(&device, id, rank, ranks);
        nccl = Some(rendezvous::join(file.as_ref(), rank, join)?);
    }

    let (start, cells) = (common::hot_disc(PLATE), cells_of(rank, ranks));
    let mut whole = Strip::new(&device, &start)?;
    let mut strip = Strip::new(&device, &start[cells.clone()])?;
    let mut graph = Graph::new(&device);
    graph.launch(whole.run(None))?;
    graph.launch(strip.run(nccl.as_ref()))?;
    let (expected, found) = (whole.current.to_vec()?, strip.current.to_vec()?);
    let difference = common::largest_difference(&found, &expected[cells.clone()]);
    let mut worst = device.upload(&[difference])?;
    if let Some(nccl) = &nccl {
        graph.launch(nccl.all_reduce_in_place(&mut worst, Reduction::Max))?;
    }
    let rows = cells.start / WIDTH..cells.end / WIDTH;
    println!("rank {rank} of {ranks} has rows {rows:?}");
    common::verdict(
        worst.to_vec()? == [0.0] && expected != start,
        &format!("the strips of {ranks} rank(s) equal the undivided plate, bit for bit"),
    );
    Ok(())
}
