//! Long runs, in which host and device memory must stay flat.

use crate::harness::{Result, Row};
use graph_runtime::cublas::Cublas;
use graph_runtime::prelude::*;
use kernels::workloads::{advance, process};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Instant;

/// Allocators round up by this much. A leak of 16 bytes a launch, or of one buffer or executable in
/// ten, is more.
const SLACK_MIB: f64 = 12.0;
/// The scratch of the 1,024 launches that can be in flight, as much again that is freed but not yet
/// reused, and one step of the driver's pool. With no reuse, a run would take 1,125 MiB.
const BACKLOG_MIB: f64 = 128.0 + 128.0 + 32.0;
/// How many sizes or shapes a run meets, and how often it launches each: enough to earn a graph.
const NOVELTIES: u32 = 10_000;
const REPEATS: u32 = 8;

#[cuda_graph]
fn count(i: u32, [step, flag]: &mut [Buffer<u32>; 2]) {
    advance(&mut step, &mut flag, i);
}

#[cuda_graph]
fn count_many(passes: u32, counter: &mut [Buffer<u32>; 2]) {
    #[relaunch]
    for i in 0..passes {
        count(i, &mut counter);
    }
}

#[cuda_graph]
fn count_with_scratch(
    device: &Device,
    i: u32,
    rounds: u32,
    counter: &mut [Buffer<u32>; 2],
) -> std::result::Result<(), Error> {
    let (mut first, mut second) = (device.zeros(1 << 14)?, device.zeros(1 << 14)?);
    fill(&mut first, i);
    copy(&mut second, &first);
    process(&mut second[..1], rounds);
    count(i, &mut counter);
    Ok(())
}

/// The closure owns 16 KiB, so a backlog of them shows.
#[cuda_graph]
fn count_with_callback(calls: &Arc<AtomicU32>, i: u32, counter: &mut [Buffer<u32>; 2]) {
    let (calls, load) = (calls.clone(), vec![1u8; 1 << 14]);
    count(i, &mut counter);
    callback((), move |()| {
        std::thread::sleep(std::time::Duration::from_micros(10));
        calls.fetch_add(load[0].into(), Relaxed);
    });
}

/// A library call is captured anew for each size.
#[cuda_graph]
fn count_with_size(blas: &Cublas, i: u32, counter: &mut [Buffer<u32>; 2]) {
    let len = 1 + (i / REPEATS) as usize;
    let (mut x, mut y) = (scratch!(f32, len), scratch!(f32, len));
    fill(&mut x, 1.0);
    copy(&mut y, &x);
    blas.axpy(&x[..1], &x, &mut y);
    count(i, &mut counter);
}

/// The bits of the shape's number choose the kinds of its nodes.
#[cuda_graph]
fn count_with_shape(i: u32, counter: &mut [Buffer<u32>; 2]) {
    for bit in 0..=NOVELTIES.ilog2() {
        if ((i / REPEATS) >> bit) & 1 == 0 {
            fill(&mut counter[1], bit);
        } else {
            process(&mut counter[1], 1);
        }
    }
    count(i, &mut counter);
}

pub fn run(device: &Device) -> Result<Vec<Row>> {
    let (mut graph, calls) = (Graph::new(device), Arc::new(AtomicU32::new(0)));
    let (blas, launches) = (Cublas::new(device)?, NOVELTIES * REPEATS);
    let mut rows = vec![
        soak(device, "launches", 1_000_000, 0.0, |i, counter| {
            graph.launch(count(i, counter)).map(|_| 1)
        })?,
        soak(device, "relaunch_passes", 1_000_000, 0.0, |i, counter| {
            // A short loop first and then one long one, whose memory must not grow with its count.
            let passes = if i == 0 { 100_000 } else { 900_000 };
            graph.launch(count_many(passes, counter)).map(|_| passes)
        })?,
        // The device takes longer over these rounds than the host does, so the host gets ahead.
        soak(
            device,
            "fresh_buffers",
            10_000,
            BACKLOG_MIB,
            |i, counter| {
                graph
                    .launch(count_with_scratch(device, i, 10_000, counter))
                    .map(|_| 1)
            },
        )?,
        soak(device, "build_and_drop", 10_000, 0.0, |i, counter| {
            Graph::new(device)
                .launch(count_with_scratch(device, i, 1, counter))
                .map(|_| 1)
        })?,
        soak(device, "callbacks_ahead", 20_000, 0.0, |i, counter| {
            graph
                .launch(count_with_callback(&calls, i, counter))
                .map(|_| 1)
        })?,
        soak(device, "new_sizes", launches, 0.0, |i, counter| {
            graph.launch(count_with_size(&blas, i, counter)).map(|_| 1)
        })?,
        soak(device, "new_shapes", launches, 0.0, |i, counter| {
            graph.launch(count_with_shape(i, counter)).map(|_| 1)
        })?,
    ];
    rows[4].correct &= calls.load(Relaxed) == 20_000;
    Ok(rows)
}

/// Calls `advance` until it has made `steps` steps. Memory is compared between a tenth of the way
/// and the end: with the host still ahead, and for the device also once it has caught up.
fn soak(
    device: &Device,
    variant: &str,
    steps: u32,
    backlog_mib: f64,
    mut advance: impl FnMut(u32, &mut [Buffer<u32>; 2]) -> std::result::Result<u32, Error>,
) -> Result<Row> {
    let mut counter = [device.zeros(1)?, device.zeros(1)?];
    let (start, mut done, mut marks) = (Instant::now(), 0, Vec::new());
    for goal in [steps / 10, steps] {
        while done < goal {
            done += advance(done, &mut counter)?;
        }
        let [host, ahead] = mebibytes_in_use(device)?;
        if let Some(stream) = device.cuda_stream() {
            stream.context().synchronize()?;
        }
        marks.push([host, ahead, mebibytes_in_use(device)?[1]]);
    }
    let counted = counter[0].to_vec()?[0];
    let [host, ahead, idle] = [0, 1, 2].map(|side| marks[1][side] - marks[0][side]);
    Ok(Row {
        case: "soak",
        variant: variant.to_owned(),
        microseconds: start.elapsed().as_secs_f64() * 1e6 / f64::from(steps),
        correct: counted == steps
            && host < SLACK_MIB
            && idle < SLACK_MIB
            && ahead < SLACK_MIB + backlog_mib,
        note: format!(
            "{steps} steps; host {host:+.1} MiB, device {idle:+.1} MiB idle and {ahead:+.1} busy"
        ),
    })
}

/// This process's resident memory, and the device's used memory.
fn mebibytes_in_use(device: &Device) -> Result<[f64; 2]> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let resident = status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:"))
        .ok_or("no VmRSS in /proc/self/status")?;
    let kibibytes: f64 = resident.trim_end_matches("kB").trim().parse()?;
    let (free, total) = device
        .cuda_stream()
        .map_or(Ok((0, 0)), |stream| stream.context().mem_get_info())?;
    Ok([
        kibibytes / 1024.0,
        (total - free) as f64 / f64::from(1 << 20),
    ])
}
