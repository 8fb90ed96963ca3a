//! A recursive sort whose kernel launches kernels, as an ordinary node.

mod common;

use graph_runtime::inspect::Plan;
use graph_runtime::prelude::*;
use kernels::quicksort::quicksort;

const KEYS: u32 = 1_000_000;
const CHILD_THREADS: u32 = 512;

struct Sorter {
    scratch: Buffer<u32>,
    sorted: Buffer<u32>,
    failure: Buffer<u32>,
    result: Pinned<u32>,
}

impl Sorter {
    #[cuda_graph]
    fn sort(&mut self, keys: &Slice<u32>, child_threads: u32) {
        fill(&mut self.failure, 0);
        copy(&mut self.sorted, &keys);
        quicksort(
            &mut self.sorted,
            &mut self.scratch,
            child_threads,
            &self.failure,
        );
        // This starts when every descendant has finished.
        copy(&mut self.result, &self.sorted);
    }

    /// The sorted keys, or the error code of a launch that failed on the device.
    fn outcome(&self) -> Result<Result<&[u32], u32>, Error> {
        Ok(match self.failure.to_vec()?[0] {
            0 => Ok(self.result.read()?),
            code => Err(code),
        })
    }
}

fn main() -> Result<(), Error> {
    let device = common::device()?;
    device.set_pending_launch_limit(4096)?;
    let len = KEYS as usize;
    let mut sorter = Sorter {
        scratch: device.zeros(len)?,
        sorted: device.zeros(len)?,
        failure: device.zeros(1)?,
        result: device.pinned(len)?,
    };
    let (mut graph, mut keys) = (Graph::new(&device), device.zeros(len)?);
    println!("{}", Plan::of(&device, sorter.sort(&keys, CHILD_THREADS))?);

    let mut random = fastrand::Rng::with_seed(3);
    let inputs: [(&str, Vec<u32>); 4] = [
        ("all equal", vec![42; len]),
        ("sorted", (0..KEYS).collect()),
        ("reversed", (0..KEYS).rev().collect()),
        ("random", (0..KEYS).map(|_| random.u32(..)).collect()),
    ];
    let mut is_right = true;
    for (name, mut expected) in inputs {
        keys.copy_from_slice(&expected)?;
        graph.launch(sorter.sort(&keys, CHILD_THREADS))?;
        expected.sort();
        let matches = sorter.outcome()? == Ok(&expected);
        println!("{name} keys: {}", if matches { "right" } else { "WRONG" });
        is_right &= matches;
    }

    // No block has 2,000 threads, so the first launches from the device fail.
    graph.launch(sorter.sort(&keys, 2000))?;
    match sorter.outcome()? {
        Err(code) => println!(
            "with too large a block, a device launch failed with CUDA error {code}, as \
             it should"
        ),
        Ok(_) => is_right = false,
    }
    println!("{}", graph.stats());

    common::time_beside_streams(&device, |graph| {
        graph.launch(sorter.sort(&keys, CHILD_THREADS))
    })?;
    common::verdict(
        is_right,
        "four orders against the standard sort, and one failed launch",
    );
    Ok(())
}
