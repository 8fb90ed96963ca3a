//! A recursive sort whose kernel launches kernels, as an ordinary node.
//!
//! Its argument is the block size of the launches that the device makes, 512 by default. Give one
//! above 1,024 to see how a failed launch is reported.

mod common;

use graph_runtime::inspect::Plan;
use graph_runtime::prelude::*;
use kernels::quicksort::quicksort;

const KEYS: u32 = 1_000_000;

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
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let child_threads = std::env::args().nth(1).map_or(Ok(512), |text| text.parse());
    let child_threads =
        child_threads.map_err(|error| format!("the argument is a block size: {error}"))?;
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
    println!("{}", Plan::of(&device, sorter.sort(&keys, child_threads))?);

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
        graph.launch(sorter.sort(&keys, child_threads))?;
        expected.sort();
        if let code @ 1.. = sorter.failure.to_vec()?[0] {
            return Err(format!("a launch from the device failed with CUDA error {code}").into());
        }
        let matches = sorter.result.read()? == expected;
        println!("{name} keys: {}", if matches { "right" } else { "WRONG" });
        is_right &= matches;
    }

    println!("{}", graph.stats());

    common::time_beside_streams(&device, |graph| {
        graph.launch(sorter.sort(&keys, child_threads))
    })?;
    common::verdict(is_right, "four orders against the standard sort");
    Ok(())
}
