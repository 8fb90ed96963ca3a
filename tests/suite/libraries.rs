//! Library calls as nodes.

use crate::rig::*;
use graph_runtime::Library;
use graph_runtime::cudarc::driver::result::memset_d8_async;
use graph_runtime::nccl::{Nccl, Reduction};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

on_every_executor!(
    a_handle_counts_as_written,
    the_handle_outlives_its_executables
);
on_every_executor!(gpu: collectives_on_one_rank);

/// A handle that counts the calls of its function, and the references to which show its life.
type Counter = Library<Arc<AtomicU32>>;

/// Sets bytes to `value`; 254 fails, and 255 panics.
fn set_bytes<'a>(library: &'a Counter, x: &'a mut Slice<u8>, value: u8) -> impl Operation + 'a {
    // SAFETY: both functions write `x` only, within its length.
    unsafe {
        let call = library.call((x, value), |calls, (x, value), stream| {
            calls.fetch_add(1, Relaxed);
            memset_d8_async(x.as_ptr() as u64, value, x.len(), stream.cu_stream())?;
            assert_ne!(value, 255, "on purpose");
            if value == 254 {
                Err("on purpose".into())
            } else {
                Ok(())
            }
        });
        call.twin(|_, (x, value)| x.as_ptr().write_bytes(value, x.len()))
    }
}

#[cuda_graph(streams(a, b))]
fn two_calls([first, second]: [&Counter; 2], values: [u8; 2], x: &mut Slice<u8>) {
    let (low, high) = x.split_at_mut(1);
    #[stream(a)]
    set_bytes(first, &mut low, values[0]);
    #[stream(b)]
    set_bytes(second, &mut high, values[1]);
}

fn counters(rig: &Rig) -> Outcome<(Arc<AtomicU32>, [Counter; 2])> {
    let calls = Arc::<AtomicU32>::default();
    Ok((
        calls.clone(),
        [
            Library::new(&rig.device, calls.clone())?,
            Library::new(&rig.device, calls)?,
        ],
    ))
}

fn a_handle_counts_as_written(rig: &Rig) -> Outcome {
    let ((_, [library, _]), mut x) = (counters(rig)?, rig.device.zeros(2)?);
    refused(
        rig.graph().launch(two_calls([&library; 2], [1, 2], &mut x)),
        ErrorKind::Race,
        &["`set_bytes`", "one library handle"],
    );
    Ok(())
}

fn the_handle_outlives_its_executables(rig: &Rig) -> Outcome {
    let ((calls, libraries), mut x, mut graph) =
        (counters(rig)?, rig.device.zeros(2)?, rig.graph());
    graph.launch(two_calls(libraries.each_ref(), [1, 2], &mut x))?;
    drop(libraries);
    assert_eq!((x.to_vec()?, Arc::strong_count(&calls)), (vec![1, 2], 3));
    drop(graph);
    assert_eq!(Arc::strong_count(&calls), 1);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn only_changed_calls_are_captured_again_and_a_failure_spoils_nothing() -> Outcome {
    let rig = Rig::gpu(Executor::Graph);
    let ((calls, libraries), mut x, mut graph) =
        (counters(&rig)?, rig.device.zeros(2)?, rig.graph());
    for (values, captures) in [
        ([1, 2], 2),
        ([1, 2], 4),
        ([1, 2], 4),
        ([1, 3], 5),
        ([4, 5], 7),
        ([4, 5], 9),
    ] {
        graph.launch(two_calls(libraries.each_ref(), values, &mut x))?;
        assert_eq!(
            (x.to_vec()?, calls.load(Relaxed)),
            (values.to_vec(), captures)
        );
    }
    for (value, kind) in [(254, ErrorKind::Driver), (255, ErrorKind::Panic)] {
        refused(
            graph.launch(two_calls(libraries.each_ref(), [6, value], &mut x)),
            kind,
            &["`set_bytes` at", "on purpose"],
        );
        assert_eq!(x.to_vec()?, [4, 5]);
    }
    // SAFETY: it touches no memory.
    let synchronizes = unsafe { libraries[0].call((), |_, (), stream| Ok(stream.synchronize()?)) };
    refused(
        graph.launch(synchronizes),
        ErrorKind::Driver,
        &["cannot be captured"],
    );
    graph.launch(two_calls(libraries.each_ref(), [4, 7], &mut x))?;
    assert_eq!(
        (x.to_vec()?, graph.stats().builds),
        (vec![4, 7], rig.on_graphs(1))
    );
    Ok(())
}

/// The new capture has other nodes than the old, which the driver cannot patch in.
#[test]
#[ignore = "needs a GPU"]
fn a_call_with_other_nodes_rebuilds() -> Outcome {
    let rig = Rig::gpu(Executor::Graph);
    let ((calls, [one, other]), mut graph) = (counters(&rig)?, rig.graph());
    let (mut x, mut y) = (rig.device.zeros::<u8>(3)?, rig.device.zeros(1)?);
    for len in [1, 3] {
        // SAFETY: it writes the elements of `x`, one by one.
        let bytewise = unsafe {
            one.call(&mut x[..len], |_, x, stream| {
                Ok((0..x.len()).try_for_each(|at| {
                    memset_d8_async(x.as_ptr() as u64 + at as u64, 9, 1, stream.cu_stream())
                })?)
            })
        };
        graph.launch(both(bytewise, set_bytes(&other, &mut y, 1)))?;
    }
    assert_eq!(
        (x.to_vec()?, graph.stats().builds, calls.load(Relaxed)),
        (vec![9; 3], 2, 2)
    );
    assert!(
        graph
            .last_build_reason()
            .is_some_and(|reason| reason.contains("changed its nodes"))
    );
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_call_runs_under_on_device() -> Outcome {
    let rig = Rig::gpu(Executor::Graph);
    let ((_, [library, _]), mut x, mut graph) =
        (counters(&rig)?, rig.device.zeros(1)?, rig.graph());
    for (flag, value, expected) in [(1, 3, 3), (0, 4, 3), (1, 5, 5)] {
        graph.launch(crate::conditionals::when(
            &rig.device.upload(&[flag])?,
            set_bytes(&library, &mut x, value),
        ))?;
        assert_eq!(x.to_vec()?, [expected]);
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_thread_that_allocates_and_waits_breaks_no_capture() -> Outcome {
    let (rig, stop) = (Rig::gpu(Executor::Graph), AtomicBool::new(false));
    let ((_, [library, _]), mut x, mut graph) =
        (counters(&rig)?, rig.device.zeros(1)?, rig.graph());
    let outcomes: Vec<_> = std::thread::scope(|threads| {
        threads.spawn(|| {
            while !stop.load(Relaxed) {
                let _ = (
                    rig.device.zeros::<u8>(1 << 20),
                    rig.device.pinned::<u8>(64),
                    rig.device.synchronize(),
                );
            }
        });
        let launch = |value| {
            let launched = graph.launch(set_bytes(&library, &mut x, value));
            launched.and_then(|_| Ok((value, x.to_vec()?)))
        };
        let outcomes = (0..250).cycle().take(2000).map(launch).collect();
        stop.store(true, Relaxed);
        outcomes
    });
    for outcome in outcomes {
        let (value, read) = outcome?;
        assert_eq!(read, [value]);
    }
    Ok(())
}

/// The thread is joined inside the capture, since driver 580 crashes if it meets the capture's end.
#[test]
#[ignore = "needs a GPU"]
fn a_thread_that_synchronizes_the_context_gives_a_clean_error() -> Outcome {
    let rig = Rig::gpu(Executor::Graph);
    let ((_, [library, _]), mut x, mut graph) =
        (counters(&rig)?, rig.device.zeros(1)?, rig.graph());
    // SAFETY: it issues nothing.
    let interrupted = unsafe {
        library.call(&mut x, |_, _, stream| {
            let context = stream.context().clone();
            let _ = std::thread::spawn(move || context.synchronize()).join();
            Ok(())
        })
    };
    refused(
        graph.launch(interrupted),
        ErrorKind::Driver,
        &["another thread synchronized the context"],
    );
    graph.launch(set_bytes(&library, &mut x, 1))?;
    assert_eq!(x.to_vec()?, [1]);
    Ok(())
}

#[cuda_graph]
fn collectives(nccl: &Nccl, value: u32, [x, y, z]: &mut [Buffer<u32>; 3]) {
    slow_set(&mut x, value, 2000);
    nccl.all_reduce(&mut y, &x, Reduction::Sum);
    nccl.broadcast(&mut y, 0);
    append(&mut y, 1);
    nccl.all_gather(&mut z, &y);
}

fn collectives_on_one_rank(rig: &Rig) -> Outcome {
    let (nccl, mut graph) = (
        Nccl::new(&rig.device, Nccl::unique_id()?, 0, 1)?,
        rig.graph(),
    );
    for value in [2, 3] {
        let mut buffers = rig.buffers(value as usize * 100);
        graph.launch(collectives(&nccl, value, &mut buffers))?;
        assert_eq!(
            buffers[2].to_vec()?,
            vec![value * 10 + 1; value as usize * 100]
        );
    }
    let [mut x, y] = rig.buffers(2);
    refused(
        graph.launch(nccl.all_gather(&mut x[..1], &y)),
        ErrorKind::InvalidArgument,
        &["`all_gather`", "needs 2"],
    );
    refused(
        graph.launch(nccl.broadcast(&mut x, 1)),
        ErrorKind::InvalidArgument,
        &["no rank 1"],
    );
    drop(nccl);
    Ok(())
}
