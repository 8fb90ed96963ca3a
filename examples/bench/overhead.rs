//! The host's own time in a steady launch: recording, checking and comparing, with no driver.

use crate::harness::{Result, Row, median};
use graph_runtime::prelude::*;
use kernels::workloads::{LAYER_WORDS, layer};
use std::time::Instant;

const NODES: usize = 256;
const LAUNCHES: usize = 200;

/// The flag is never set, so the host executor runs no twin, and what remains is the overhead.
#[cuda_graph]
fn dormant(never: &Slice<u32>, nodes: usize, from: &Slice<u32>, targets: &mut [Buffer<u32>]) {
    let last = targets.len() - 1;
    if on_device!(&never) {
        for n in 0..nodes {
            layer(7, &from, &mut targets[n & last]);
        }
    }
}

pub fn run() -> Result<Vec<Row>> {
    let device = Device::host();
    let (never, from) = (device.zeros(1)?, device.zeros(LAYER_WORDS)?);
    let mut targets = (0..NODES)
        .map(|_| device.zeros(LAYER_WORDS))
        .collect::<std::result::Result<Vec<_>, _>>()?;
    let mut setups =
        [(0, 1), (NODES, 1), (NODES, NODES)].map(|sizes| (sizes, Graph::new(&device), Vec::new()));
    for _ in 0..101 {
        for ((nodes, buffers), graph, times) in &mut setups {
            let start = Instant::now();
            for _ in 0..LAUNCHES {
                graph.launch(dormant(&never, *nodes, &from, &mut targets[..*buffers]))?;
            }
            times.push(start.elapsed().as_secs_f64() * 1e6 / LAUNCHES as f64);
        }
    }
    let correct = setups
        .iter()
        .all(|(_, graph, _)| (graph.stats().builds, graph.stats().patches) == (1, 0));
    let [empty, one_buffer, many_buffers] = setups.map(|(_, _, mut times)| median(&mut times));
    let costs = [
        ("launch", empty),
        ("unchanged_node", (one_buffer - empty) / NODES as f64),
        (
            "distinct_buffer",
            (many_buffers - one_buffer) / (NODES - 1) as f64,
        ),
    ];
    let row = |(variant, microseconds): (&str, f64)| Row {
        case: "overhead",
        variant: variant.to_owned(),
        microseconds,
        correct,
        note: String::new(),
    };
    Ok(costs.map(row).into())
}
