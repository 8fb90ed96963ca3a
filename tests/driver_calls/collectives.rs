//! NCCL's calls are never captured, and never wait for good.

use crate::programs::*;
use crate::stand_in::{H100, Outcome};
use graph_runtime::nccl::{Nccl, Reduction, Transfer};
use graph_runtime::prelude::*;
use graph_runtime::{ErrorKind, Executor, Library, Options};
use std::time::Duration;

/// The calls that put work on a stream or order it.
fn work(calls: &str) -> Vec<&str> {
    let lines = calls.lines().filter(|line| line.starts_with("stream"));
    lines.filter(|line| !line.contains("record")).collect()
}

#[cuda_graph]
fn train(nccl: &Nccl, passes: u32, extra_nodes: u32, [a, b, _]: &mut Buffers) {
    #[relaunch]
    for pass in 0..passes {
        for _ in 0..extra_nodes {
            step(&mut a, &b, pass).grid(1).block(32);
        }
        nccl.all_reduce(&mut b, &a, Reduction::Sum);
    }
}

/// A rank decides alone when to patch, build, pack or tune, and NCCL must see none of it.
#[test]
fn nothing_local_makes_a_rank_capture_or_repeat_a_collective() -> Outcome {
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        let nccl = Nccl::new(&device, Nccl::unique_id()?, 0, 2)?;
        assert_eq!(driver.nccl_count("open_splits"), 0);
        for executor in [Executor::Graph, Executor::Streams] {
            let options = Options::new().executor(executor);
            let (mut graph, mut memory) = (Graph::with_options(&device, options), buffers(&device));
            let changes = [(1, 0), (200, 1), (9, 1), (1, 130)].into_iter();
            let changes = changes.chain((0..40).map(|nodes| (1, nodes)));
            for (index, (passes, nodes)) in changes.chain([(1, 8); 1000]).enumerate() {
                if index < 50 && index % 3 == 0 {
                    memory = buffers(&device);
                }
                graph.launch(train(&nccl, passes, nodes, &mut memory))?;
                assert_eq!(
                    driver.calls().matches("memset 64 x 101").count(),
                    passes as usize
                );
            }
            graph.profile(train(&nccl, 1, 1, &mut memory))?;
            assert_eq!(driver.calls().matches("memset 64 x 101").count(), 1);
        }
        assert_eq!(driver.nccl_count("captures"), 0);
        drop(nccl);
        assert_eq!(
            ["aborts", "destroys"].map(|it| driver.nccl_count(it)),
            [0, 2]
        );
        Ok(())
    })
}

#[cuda_graph(streams(halo, inner))]
fn overlapped(nccl: &Nccl, [a, b, c]: &mut Buffers) {
    let (sent, received) = a.split_at_mut(60);
    #[stream(halo)]
    sampled(&mut sent);
    #[stream(halo)]
    nccl.group([Transfer::send(sent, 1), Transfer::recv(received, 1)]);
    #[stream(inner)]
    step(&mut b, &c, 1).grid(1).block(32);
    wait!(halo, record!(inner));
    #[stream(halo)]
    step(&mut c, &b, 2).grid(1).block(32);
    #[stream(halo)]
    nccl.all_gather_in_place(&mut c);
    #[stream(halo)]
    sampled(&mut c);
}

#[test]
fn a_collective_runs_between_parts_and_beside_what_does_not_need_it() -> Outcome {
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        let nccl = Nccl::new(&device, Nccl::unique_id()?, 0, 2)?;
        let (mut graph, mut memory) = (Graph::new(&device), buffers(&device));
        driver.calls();
        graph.launch(overlapped(&nccl, &mut memory))?;
        insta::assert_snapshot!(work(&driver.calls()).join("\n"));
        Ok(())
    })
}

#[test]
fn a_call_that_never_finishes_fails_the_waits_and_later_calls() -> Outcome {
    H100.run_with(&[("STAND_IN_STALL", "1")], |driver| {
        let (device, timeout) = (Device::cuda(0)?, Duration::from_millis(300));
        let nccl = Nccl::with_timeout(&device, Nccl::unique_id()?, 0, 2, timeout)?;
        let (mut graph, [mut a, mut b, _]) = (Graph::new(&device), buffers(&device));
        graph.launch(fill(&mut b, 1))?.wait()?;
        let stuck = graph.launch(nccl.broadcast(&mut a, 1))?;
        for _ in (0..1000).take_while(|_| driver.nccl_count("aborts") == 0) {
            std::thread::sleep(timeout / 10);
        }
        b.to_vec()?;
        let later = graph.launch(fill(&mut b, 2))?;
        let refused = graph.launch(nccl.broadcast(&mut a, 1)).map(drop);
        for result in [b.to_vec().map(drop), stuck.wait(), refused] {
            let error = result.expect_err("it was aborted").to_string();
            assert!(
                error.contains("broadcast on rank 0: timed out after 300ms"),
                "{error}"
            );
        }
        later.wait()?;
        drop((graph, nccl));
        assert_eq!(
            ["aborts", "destroys"].map(|it| driver.nccl_count(it)),
            [2, 0]
        );

        let nccl = Nccl::with_timeout(&device, Nccl::unique_id()?, 0, 2, timeout)?;
        let launched = Graph::new(&device).launch(train(&nccl, 1000, 0, &mut buffers(&device)));
        let error = launched
            .expect_err("the host may not run so far ahead")
            .to_string();
        assert!(error.contains("all_reduce on rank 0: timed out"), "{error}");

        let error = Nccl::with_timeout(&device, Nccl::unique_id()?, 1, 2, timeout).unwrap_err();
        assert!(
            error.to_string().contains("joining on rank 1: timed out"),
            "{error}"
        );
        Ok(())
    })
}

#[test]
fn a_fault_between_two_calls_releases_a_host_that_is_far_ahead() -> Outcome {
    H100.run_with(&[("STAND_IN_STALL", "2")], |driver| {
        let device = Device::cuda(0)?;
        let nccl = Nccl::new(&device, Nccl::unique_id()?, 0, 2)?;
        driver.refuse_next("cuStreamQuery", 700);
        let launched = Graph::new(&device).launch(train(&nccl, 1000, 0, &mut buffers(&device)));
        let error = launched.expect_err("the GPU has stopped").to_string();
        assert!(error.contains("ILLEGAL_ADDRESS"), "{error}");
        Ok(())
    })
}

#[test]
fn an_alarm_fails_the_launch_that_is_being_issued() -> Outcome {
    H100.run(|_| {
        let device = Device::cuda(0)?;
        let (mut graph, watched) = (Graph::new(&device), Library::new(&device, ())?);
        // SAFETY: the function does nothing.
        let earlier = graph.launch(unsafe { watched.call((), |_, (), _| Ok(())) }.uncaptured())?;
        let watchdog = Library::new(&device, watched.alarm())?;
        // SAFETY: the function touches no memory.
        let raise = unsafe {
            watchdog.call((), |alarm, (), _| {
                alarm.raise(Error::new(ErrorKind::Driver, "a peer is gone"));
                Ok(())
            })
        };
        let launch = graph.launch(raise.uncaptured())?;
        for result in [device.synchronize(), earlier.wait(), launch.wait()] {
            assert_eq!(result.unwrap_err().to_string(), "a peer is gone");
        }
        Ok(())
    })
}

#[cuda_graph]
fn conditional(nccl: &Nccl, [flag, a, _]: &mut Buffers) {
    if on_device!(&flag[..1]) {
        nccl.broadcast(&mut a, 0);
    }
}

#[test]
fn mistakes_are_refused_before_anything_is_issued() -> Outcome {
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        let one = Nccl::new(&device, Nccl::unique_id()?, 0, 1)?;
        let two = Nccl::new(&device, Nccl::unique_id()?, 0, 2)?;
        let (mut graph, mut memory) = (Graph::new(&device), buffers(&device));
        driver.calls();
        let error = graph.launch(conditional(&one, &mut memory)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert!(
            error.to_string().contains("NCCL's, under `on_device!`"),
            "{error}"
        );
        let [a, b, _] = &mut memory;
        for (launched, part) in [
            (
                graph.launch(two.reduce_scatter(a, b, Reduction::Max)),
                "of 64 needs 32",
            ),
            (graph.launch(two.all_gather(a, b)), "of 64 needs 128"),
            (
                graph.launch(two.all_gather_in_place(&mut a[1..])),
                "63 elements cannot be split",
            ),
            (
                graph.launch(two.group([Transfer::send(a, 2)])),
                "no rank 2 among 2",
            ),
            (
                graph.launch(one.group([Transfer::send(a, 0)])),
                "sends itself [64]",
            ),
        ] {
            let error = launched.unwrap_err().to_string();
            assert!(
                error.contains(part) && error.contains("collectives.rs:"),
                "{error}"
            );
        }
        graph.launch(two.all_reduce_in_place(&mut a[..0], Reduction::Sum))?;
        assert!(!driver.calls().contains("memset"));
        Ok(())
    })
}

#[test]
fn two_communicators_of_one_gpu_take_turns() -> Outcome {
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        let join = || Nccl::new(&device, Nccl::unique_id()?, 0, 2);
        let [mut a, mut b, _] = buffers(&device);
        let communicators = [join()?, join()?];
        let mut graphs = [Graph::new(&device), Graph::new(&device.fork()?)];
        graphs[0].launch(communicators[0].broadcast(&mut a, 0))?;
        assert!(!driver.calls().contains("wait"));
        graphs[1].launch(communicators[1].broadcast(&mut b, 0))?;
        let calls = driver.calls();
        assert!(work(&calls)[0].contains("wait for stream"), "{calls}");
        Ok(())
    })
}
