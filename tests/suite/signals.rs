//! Words that the host and running kernels share.

use crate::rig::*;
use graph_runtime::Signal;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

on_every_executor!(
    the_host_watches_a_loop_and_stops_it,
    an_arm_runs_whole_or_not_at_all,
    only_atomic_uses_are_taken,
);
on_every_executor!(gpu: a_signal_orders_no_launches);

#[cuda_kernels(code = r#"
    __global__ void report(unsigned* count, volatile unsigned* progress) { *progress = ++*count; }
"#, module = REPORT)]
unsafe extern "C" {
    #[launch(grid = 1, block = 1)]
    #[twin(|count, progress| { *count += 1; progress.store(*count, Relaxed) })]
    safe fn report(count: &mut u32, progress: &AtomicU32);
}

/// Launches on another thread, and calls `steer` until that has finished.
fn steered(
    launch: impl FnOnce() -> Result<graph_runtime::Launch, Error> + Send,
    mut steer: impl FnMut(),
) -> Outcome {
    std::thread::scope(|scope| {
        let running = scope.spawn(|| launch()?.wait());
        while !running.is_finished() {
            steer();
        }
        Ok(running.join().expect("it does not panic")?)
    })
}

#[cuda_graph]
fn count_until_stopped(go: &Signal<i32>, count: &mut Slice<u32>, progress: &Signal<u32>) {
    while on_device!(go) {
        report(&mut count, progress);
    }
}

fn the_host_watches_a_loop_and_stops_it(rig: &Rig) -> Outcome {
    let go = rig.device.signal()?;
    let progress = rig.device.signal()?;
    let [mut count] = rig.buffers(1);
    let mut graph = rig.graph();
    graph.launch(count_until_stopped(&go, &mut count, &progress))?;
    assert_eq!((count.to_vec()?, progress.load()), (vec![0], 0));

    go.store(-1);
    let start = Instant::now();
    let is_late = || start.elapsed() > Duration::from_secs(10);
    steered(
        || graph.launch(count_until_stopped(&go, &mut count, &progress)),
        || go.store((progress.load() < 1000 && !is_late()).into()),
    )?;
    assert!(progress.load() >= 1000 && !is_late());
    assert_eq!(count.to_vec()?, [progress.load()]);
    Ok(())
}

#[cuda_graph]
fn sometimes(always: &Slice<u32>, flicker: &Signal<u32>, [x, y]: &mut [Buffer<u32>; 2]) {
    while on_device!(always, max = 2000) {
        if on_device!(flicker) {
            add(&mut x, 1).grid(16).block(64);
            add(&mut y, 1).grid(16).block(64);
        }
    }
}

fn an_arm_runs_whole_or_not_at_all(rig: &Rig) -> Outcome {
    let always = rig.device.upload(&[1])?;
    let flicker = rig.device.signal()?;
    let mut counts = rig.buffers(1024);
    let mut graph = rig.graph();
    steered(
        || graph.launch(sometimes(&always, &flicker, &mut counts)),
        || flicker.store(fastrand::u32(..2)),
    )?;
    let counts = [counts[0].to_vec()?, counts[1].to_vec()?].concat();
    assert_eq!(counts, [counts[0]; 2048]);
    Ok(())
}

fn only_atomic_uses_are_taken(rig: &Rig) -> Outcome {
    let signal = rig.device.signal::<u32>()?;
    let mut x = rig.device.upload(&[5])?;
    let mut graph = rig.graph();
    graph.launch(tally(&signal, &x))?.wait()?;
    for result in [
        graph.launch(copy(&mut x, &signal)).map(drop),
        graph.launch(slow_copy(&mut x, &signal, 0)).map(drop),
        signal.to_vec().map(drop),
    ] {
        refused(
            result,
            ErrorKind::InvalidArgument,
            &["signal", "`&AtomicU32`"],
        );
    }
    assert_eq!(signal.load(), 5);
    Ok(())
}

fn a_signal_orders_no_launches(rig: &Rig) -> Outcome {
    REPORT.load(&rig.device)?;
    let progress = rig.device.signal()?;
    let [mut held, mut free] = rig.buffers(1);
    let mut graphs = [rig.graph(), rig.fork()?.graph()];
    let (gate, hold) = Gate::new();
    graphs[0].launch(both(hold, report(&mut held, &progress)))?;
    graphs[1].launch(report(&mut free, &progress))?.wait()?;
    assert_eq!(progress.load(), 1);
    gate.open();
    Ok(())
}
