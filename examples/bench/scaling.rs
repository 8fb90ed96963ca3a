//! How the cost of a node grows with the size of its graph. It should not.

use crate::harness::{Result, Row, median};
use graph_runtime::inspect::Plan;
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

/// One stream writes each element, and another reads all that has been written so far.
#[cuda_graph(streams(writer, reader))]
fn growing_prefix(data: &mut Slice<u32>, out: &mut Slice<u32>) {
    let mut written = Vec::new();
    for element in data.chunks_mut(1) {
        #[stream(writer)]
        fill(element, 1);
        written.push(record!(writer));
    }
    for (n, event) in written.into_iter().enumerate() {
        wait!(reader, event);
        #[stream(reader)]
        copy(&mut out[..=n], &data[..=n]);
    }
}

/// Two streams write alternate elements.
#[cuda_graph(streams(even, odd))]
fn two_columns(data: &mut Slice<u32>, column: &Slice<u32>) {
    #[stream(even)]
    copy_2d(&mut data[..], 2, &column, 1, 1, column.len());
    #[stream(odd)]
    copy_2d(&mut data[1..], 2, &column, 1, 1, column.len());
}

/// The race check alone, where ranges overlap or interleave.
fn ranges() -> Result<Vec<Row>> {
    let (device, mut rows) = (Device::host(), Vec::new());
    let mut time = |variant, steps: usize, plan: &mut dyn FnMut() -> bool| {
        let start = Instant::now();
        let correct = plan();
        rows.push(Row {
            case: "scaling",
            variant,
            microseconds: start.elapsed().as_secs_f64() * 1e6 / steps as f64,
            correct,
            note: String::new(),
        });
    };
    for nodes in [1_000, 10_000, 100_000] {
        let (mut data, mut out) = (device.zeros(nodes / 2)?, device.zeros(nodes / 2)?);
        time(format!("prefixes_{nodes}"), nodes, &mut || {
            Plan::of(&device, growing_prefix(&mut data, &mut out)).is_ok()
        });
    }
    let (mut data, column) = (device.zeros(2_000_000)?, device.zeros(1_000_000)?);
    time("columns_of_1000000".into(), 2, &mut || {
        Plan::of(&device, two_columns(&mut data, &column)).is_ok()
    });
    Ok(rows)
}

pub fn run(device: &Device) -> Result<Vec<Row>> {
    let mut rows = ranges()?;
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
