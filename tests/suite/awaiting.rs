//! A launch as a future, and the wait that sleeps.

use crate::rig::*;
use graph_runtime::Launch;
use std::pin::pin;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

on_every_executor!(every_way_to_wait_finishes_the_launch_and_reports_its_errors);
on_every_executor!(gpu:
    a_task_is_not_held_up_by_a_later_launch_or_a_dropped_future,
    no_thread_spins,
);

struct Signal(Sender<()>);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        _ = self.0.send(());
    }
}

/// The smallest executor. It polls only when it is woken.
fn block_on<R>(future: impl Future<Output = R>) -> R {
    let (signal, woken) = channel();
    let (waker, mut future) = (Waker::from(Arc::new(Signal(signal))), pin!(future));
    loop {
        if let Poll::Ready(result) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return result;
        }
        woken.recv_timeout(Duration::from_secs(4)).expect("a wake");
    }
}

fn on_tokio(launch: Launch) -> Result<(), Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().build();
    let runtime = runtime.expect("a runtime without drivers");
    let task = runtime.spawn(launch);
    runtime.block_on(task).expect("the task does not panic")
}

const WAYS: [fn(Launch) -> Result<(), Error>; 3] =
    [block_on, on_tokio, |launch| launch.wait_sleeping()];

fn every_way_to_wait_finishes_the_launch_and_reports_its_errors(rig: &Rig) -> Outcome {
    let (mut graph, [mut x]) = (rig.graph(), rig.buffers(1));
    for wait in WAYS {
        wait(graph.launch(slow_set(&mut x, 1, SLOW))?)?;
        assert!(x.is_ready()?);
        let fails = callback((), |()| panic!("on purpose"));
        let launch = graph.launch(both(slow_set(&mut x, 1, SLOW), fails))?;
        refused(wait(launch), ErrorKind::Panic, &["on purpose"]);
    }
    Ok(())
}

fn a_task_is_not_held_up_by_a_later_launch_or_a_dropped_future(rig: &Rig) -> Outcome {
    let (mut graph, mut gated, [mut x]) = (rig.graph(), rig.graph(), rig.buffers(1));
    let (gate, hold) = Gate::new();
    let early = graph.launch(slow_set(&mut x, 1, 5 * SLOW))?;
    {
        let late = pin!(gated.launch(hold)?);
        assert!(
            late.poll(&mut Context::from_waker(Waker::noop()))
                .is_pending()
        );
    }
    std::thread::sleep(Duration::from_millis(10));
    block_on(early)?;
    gate.open();
    block_on(graph.launch(slow_set(&mut x, 2, SLOW))?)?;
    assert_eq!(x.to_vec()?, [2]);
    Ok(())
}

/// The processor time of all of this process's threads, in hundredths of a second.
fn processor_ticks() -> Outcome<u64> {
    let status = std::fs::read_to_string("/proc/self/stat")?;
    let fields = status.rsplit(") ").next().unwrap_or_default().split(' ');
    let user_and_system = fields.skip(11).take(2).map(str::parse::<u64>);
    Ok(user_and_system.sum::<Result<_, _>>()?)
}

fn no_thread_spins(rig: &Rig) -> Outcome {
    let (mut graph, [mut x]) = (rig.graph(), rig.buffers(1));
    let mut ticks_of = |wait: fn(Launch) -> Result<(), Error>| -> Outcome<u64> {
        let launch = graph.launch(slow_set(&mut x, 1, 300_000))?;
        let before = processor_ticks()?;
        wait(launch)?;
        Ok(processor_ticks()? - before)
    };
    let spinning = ticks_of(|launch| launch.wait())?;
    for wait in WAYS {
        let ticks = ticks_of(wait)?;
        assert!(3 * ticks < spinning, "{ticks} against {spinning}");
    }
    Ok(())
}
