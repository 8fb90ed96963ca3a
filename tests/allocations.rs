//! A steady launch allocates nothing.

use graph_runtime::prelude::*;
use kernels::workloads::process;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every request goes to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: by the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: by the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[cuda_graph(streams(auto))]
fn by_way_of_a_temporary(to: &mut Slice<u32>, from: &Slice<u32>) {
    let mut between = scratch!(u32, from.len());
    copy(&mut between, &from);
    copy(&mut to, &between);
}

#[cuda_graph(streams(lane[2]))]
fn work(value: u32, pairs: &mut [[Buffer<u32>; 2]]) {
    for (k, [x, y]) in pairs.iter_mut().enumerate() {
        #[stream(lane[k % 2])]
        {
            fill(&mut x, value);
            process(&mut x, value);
            by_way_of_a_temporary(&mut y, &x);
        }
    }
}

#[test]
fn a_steady_launch_with_patches_allocates_nothing() -> Result<(), Error> {
    let device = Device::host();
    let pair = |_| Ok([device.zeros(1)?, device.zeros(1)?]);
    let mut pairs = (0..100).map(pair).collect::<Result<Vec<_>, Error>>()?;
    let (mut graph, mut counts) = (Graph::new(&device), [0; 5]);
    for (value, count) in (0..).zip(&mut counts) {
        let before = ALLOCATIONS.get();
        graph.launch(work(value, &mut pairs))?;
        *count = ALLOCATIONS.get() - before;
    }
    assert!(counts[0] > 0 && counts[3..] == [0, 0], "{counts:?}");
    assert_eq!(graph.stats().patches, 4 * 200);
    Ok(())
}

#[cfg(target_os = "linux")]
#[path = "support/stand_in/mod.rs"]
mod stand_in;

#[cuda_kernels(ptx = "tests/driver_calls/kernels.ptx")]
unsafe extern "C" {
    #[launch(grid = 1, block = 32)]
    safe fn step(to: &mut [u32], from: &[u32], value: u32);
}

#[cuda_graph]
fn control(time: u32, io: &mut Pinned<u32>, x: &mut Slice<u32>) {
    let mut reading = scratch!(u32, 1);
    copy(&mut reading, &io);
    step(&mut x, &reading, time);
    if on_device!(&x) {
        step(&mut reading, &x, time);
    }
    copy(&mut io, &reading);
}

#[cfg(target_os = "linux")]
#[test]
fn the_prepared_launches_of_a_frozen_graph_allocate_nothing() -> stand_in::Outcome {
    stand_in::H100.run(|_| {
        let device = Device::cuda(0)?;
        // cudarc allocates when the process first calls a function of the driver.
        let (mut other, mut io, mut y) = (Graph::new(&device), device.pinned(1)?, device.zeros(1)?);
        for time in 0..2 {
            other.launch(control(time, &mut io, &mut y))?.wait()?;
        }
        let device = device.fork()?;
        let mut ios = [device.pinned(1)?, device.pinned(1)?];
        let (mut graph, mut x) = (Graph::new(&device), device.zeros(1)?);
        for io in &mut ios {
            graph.prepare(control(0, io, &mut x))?;
        }
        graph.freeze();
        let mut counts = [0; 100];
        for (time, count) in (0..).zip(&mut counts) {
            let before = ALLOCATIONS.get();
            graph
                .launch(control(time, &mut ios[time as usize % 2], &mut x))?
                .wait()?;
            *count = ALLOCATIONS.get() - before;
        }
        assert_eq!(counts, [0; 100]);
        assert!(graph.stats().patches >= 2 * 99, "{}", graph.stats());
        Ok(())
    })
}
