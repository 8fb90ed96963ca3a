//! How the cost of a node grows with the size of its graph. It should not.

use crate::harness::{Result, Row, median};
use graph_runtime::prelude::*;
use kernels::workloads::process;
use std::time::Instant;

/// Every node has an element of its own, and each stream waits for its neighbour now and then.
#[cuda_graph(streams(lane[8]))]
fn many_nodes(streams: usize, data: &mut Slice<u32>) {
    for (k, element) in data.chunks_mut(1).enumerate() {
        if k % 33 == 0 {
            wait!(lane[k % streams], record!(lane[(k + 1) % streams]));
        }
        #[stream(lane[k % streams])]
        process(&mut element, 2);
    }
}

pub fn run(device: &Device) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for streams in [1, 8] {
        for nodes in [1_000, 10_000, 100_000] {
            for (what, device, rounds) in [("check", &Device::host(), 5), ("build", device, 1)] {
                if what == "build" && device.is_host() {
                    continue;
                }
                let mut expected = device.zeros(nodes)?;
                Graph::new(device).launch(process(&mut expected, 2))?;
                let (mut times, mut correct) = (Vec::new(), true);
                for _ in 0..rounds {
                    let (mut data, mut graph) = (device.zeros(nodes)?, Graph::new(device));
                    let start = Instant::now();
                    graph.launch(many_nodes(streams, &mut data))?;
                    times.push(start.elapsed().as_secs_f64() * 1e6 / nodes as f64);
                    correct &= data.to_vec()? == expected.to_vec()?;
                }
                let (variant, microseconds) =
                    (format!("{what}_{nodes}_on_{streams}"), median(&mut times));
                rows.push(Row {
                    case: "scaling",
                    variant,
                    microseconds,
                    correct,
                    note: String::new(),
                });
            }
        }
    }
    Ok(rows)
}
