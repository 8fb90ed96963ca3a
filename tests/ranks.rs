//! NCCL with two ranks: two processes on the first GPU, which talk over the loopback interface.

use graph_runtime::nccl::{Nccl, Reduction, Transfer};
use graph_runtime::prelude::*;
use graph_runtime::{Executor, Options};
use std::process::Command;
use std::time::{Duration, Instant};

#[path = "../examples/heat_ranks/rendezvous.rs"]
mod rendezvous;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const PATIENCE: Duration = Duration::from_secs(60);

/// Starts the current test again for each rank, and runs `body` there. Rank 1 may die on purpose.
fn on_two_ranks(timeout: Duration, body: impl FnOnce(&Device, Nccl) -> Outcome) -> Outcome {
    if let (Ok(rank), Some(file)) = (std::env::var("RANK"), std::env::var_os("ID_FILE")) {
        let (device, rank) = (Device::cuda(0)?, rank.parse()?);
        let join = |id| Nccl::with_timeout(&device, id, rank, 2, timeout);
        return body(&device, rendezvous::join(file.as_ref(), rank, join)?);
    }
    let (folder, thread) = (tempfile::tempdir()?, std::thread::current());
    let test = thread.name().ok_or("tests run on named threads")?;
    let start = |rank| {
        Command::new(std::env::current_exe()?)
            .args([test, "--exact", "--ignored", "--nocapture", "--quiet"])
            // NCCL takes one rank for each GPU of a host, so each rank claims a host of its own.
            .envs([
                ("RANK", rank),
                ("NCCL_HOSTID", rank),
                ("NCCL_SOCKET_IFNAME", "lo"),
            ])
            .envs([
                ("NCCL_NET", "Socket"),
                ("NCCL_IB_DISABLE", "1"),
                ("NCCL_RAS_ENABLE", "0"),
            ])
            .env("ID_FILE", folder.path().join("id"))
            .spawn()
    };
    let (mut ranks, started) = ([start("0")?, start("1")?], Instant::now());
    while started.elapsed() < PATIENCE
        && ranks.iter_mut().any(|it| matches!(it.try_wait(), Ok(None)))
    {
        std::thread::sleep(Duration::from_millis(20));
    }
    let ends = ranks.map(|mut rank| rank.kill().and_then(|()| rank.wait()));
    for (rank, end) in ends.into_iter().enumerate() {
        let end = end?;
        assert!(
            end.success() || (rank, end.code()) == (1, Some(DIED)),
            "rank {rank}: {end}"
        );
    }
    Ok(())
}

#[cuda_graph]
fn everything(nccl: &Nccl, mine: &Slice<u32>, out: &mut [Buffer<u32>; 8]) {
    let [sum, max, scattered, part, gathered, filled, shared, swapped] = out;
    let (half, peer) = (mine.len() / 2, 1 - nccl.rank());
    nccl.all_reduce(&mut sum, &mine, Reduction::Sum);
    for in_place in [&mut *max, &mut *part, &mut *filled, &mut *shared] {
        copy(in_place, &mine);
    }
    nccl.all_reduce_in_place(&mut max, Reduction::Max);
    nccl.reduce_scatter(&mut scattered[..half], &mine, Reduction::Sum);
    nccl.reduce_scatter_in_place(&mut part, Reduction::Product);
    nccl.all_gather(&mut gathered, &mine[..half]);
    nccl.all_gather_in_place(&mut filled);
    nccl.broadcast(&mut shared, 1);
    let (theirs, own) = swapped.split_at_mut(half);
    nccl.group([
        Transfer::send(&mine[..half], peer),
        Transfer::recv(theirs, peer),
        Transfer::send(&mine[half..], nccl.rank()),
        Transfer::recv(own, nccl.rank()),
    ]);
}

#[test]
#[ignore = "needs a GPU and NCCL"]
fn every_collective() -> Outcome {
    on_two_ranks(PATIENCE, |device, nccl| {
        for (executor, half) in [
            (Executor::Graph, 1),
            (Executor::Graph, 70_001),
            (Executor::Streams, 2),
        ] {
            // Every list here is two runs of equal numbers.
            let runs = |values: [u32; 2]| values.map(|value| vec![value; half]).concat();
            let mine = device.upload(&runs([[2, 7], [3, 5]][nccl.rank()]))?;
            let mut out = [(); 8].map(|()| device.zeros(2 * half).expect("a small buffer"));
            let mut graph = Graph::with_options(device, Options::new().executor(executor));
            graph.launch(everything(&nccl, &mine, &mut out))?;
            let expected = match nccl.rank() {
                0 => [
                    [5, 12],
                    [3, 7],
                    [5, 0],
                    [6, 7],
                    [2, 3],
                    [2, 5],
                    [3, 5],
                    [3, 7],
                ],
                _ => [
                    [5, 12],
                    [3, 7],
                    [12, 0],
                    [3, 35],
                    [2, 3],
                    [2, 5],
                    [3, 5],
                    [2, 5],
                ],
            };
            for (index, (out, expected)) in out.iter().zip(expected).enumerate() {
                assert!(
                    out.to_vec()? == runs(expected),
                    "result {index} on {executor:?}"
                );
            }
        }
        Ok(())
    })
}

#[cuda_graph(streams(main, side))]
fn sums(nccl: &Nccl, values: &[u32], extra_nodes: u32, [x, totals, other]: &mut [Buffer<u32>; 3]) {
    #[stream(main)]
    fill(&mut x, values[0]);
    for (index, &value) in values.iter().enumerate() {
        #[stream(main)]
        nccl.all_reduce(&mut totals[index..=index], &x[..1], Reduction::Sum);
        for _ in 0..extra_nodes {
            #[stream(side)]
            fill(&mut other, value);
        }
        #[stream(main)]
        fill(&mut x, values[(index + 1) % values.len()]);
    }
}

#[cuda_graph]
fn sums_in_passes(nccl: &Nccl, values: &[u32], [x, totals, _]: &mut [Buffer<u32>; 3]) {
    #[relaunch]
    for (index, &value) in values.iter().enumerate() {
        fill(&mut x, value);
        nccl.all_reduce(&mut totals[index..=index], &x[..1], Reduction::Sum);
    }
}

#[test]
#[ignore = "needs a GPU and NCCL"]
fn ranks_patch_and_rebuild_at_different_times() -> Outcome {
    on_two_ranks(PATIENCE, |device, nccl| {
        let fresh = || [(); 3].map(|()| device.zeros(10).expect("a small buffer"));
        let (mut graph, mut memory, rank) = (Graph::new(device), fresh(), nccl.rank() as u32);
        for round in 0..12 {
            let values: Vec<_> = (0..10)
                .map(|index| (round + index) * (1 + 9 * rank))
                .collect();
            if round % (2 + 3 * rank) == 0 {
                memory = fresh();
            }
            match (rank, round % 4) {
                (1, 3) => graph.launch(sums_in_passes(&nccl, &values, &mut memory))?,
                _ => graph.launch(sums(&nccl, &values, round * (1 - rank), &mut memory))?,
            };
            let expected: Vec<_> = (0..10).map(|index| (round + index) * 11).collect();
            assert_eq!(memory[1].to_vec()?, expected);
        }
        let stats = graph.stats();
        assert!(
            if rank == 0 {
                stats.builds == 12
            } else {
                stats.builds < 5 && stats.patches > 0
            },
            "{stats}"
        );
        Ok(())
    })
}

const DIED: i32 = 77;
const TIMEOUT: Duration = Duration::from_secs(6);

/// After `rounds` good collectives, rank 1 does `fail`, and rank 0 must find out and carry on.
fn survive(rounds: u32, fail: fn()) -> Outcome {
    on_two_ranks(TIMEOUT, |device, nccl| {
        let (mut graph, mut x) = (Graph::new(device), device.upload(&[1u32])?);
        for _ in 0..rounds {
            graph
                .launch(nccl.all_reduce_in_place(&mut x, Reduction::Sum))?
                .wait()?;
        }
        if nccl.rank() == 1 {
            fail();
            std::process::exit(DIED);
        }
        let (started, mut y) = (Instant::now(), device.zeros(1)?);
        let launched = graph.launch(nccl.all_reduce(&mut y, &x, Reduction::Sum));
        let error = launched
            .and_then(|_| y.to_vec())
            .expect_err("the peer took no part");
        println!("after {:?}: {error}", started.elapsed());
        assert!(
            error.to_string().contains("all_reduce on rank 0"),
            "{error}"
        );
        assert!(graph.launch(nccl.broadcast(&mut x, 0)).is_err());
        // If the launch itself gave the error, the first wait still gives it too.
        _ = device.synchronize();
        assert_eq!(x.to_vec()?, [1 << rounds]);
        drop((graph, nccl));
        let alone = Nccl::new(device, Nccl::unique_id()?, 0, 1)?;
        Graph::new(device).launch(alone.all_gather(&mut y, &x))?;
        assert_eq!(y.to_vec()?, [1 << rounds]);
        Ok(())
    })
}

#[test]
#[ignore = "needs a GPU and NCCL"]
fn a_peer_that_dies_is_an_error() -> Outcome {
    survive(2, || std::thread::sleep(Duration::from_millis(200)))
}

#[test]
#[ignore = "needs a GPU and NCCL"]
fn a_peer_that_dies_before_the_first_call_is_an_error() -> Outcome {
    survive(0, || std::thread::sleep(Duration::from_millis(200)))
}

#[test]
#[ignore = "needs a GPU and NCCL"]
fn a_peer_that_falls_silent_times_out() -> Outcome {
    survive(2, || std::thread::sleep(TIMEOUT + Duration::from_secs(2)))
}

/// Launches collectives with `fills` other launches after each, until the host is held up.
fn run_ahead_of_a_silent_peer(fills: u32) -> Outcome {
    on_two_ranks(TIMEOUT, |device, nccl| {
        let (mut graph, mut x) = (Graph::new(device), device.upload(&[1u32])?);
        graph
            .launch(nccl.all_reduce_in_place(&mut x, Reduction::Max))?
            .wait()?;
        if nccl.rank() == 1 {
            std::thread::sleep(TIMEOUT + Duration::from_secs(2));
            std::process::exit(DIED);
        }
        let started = Instant::now();
        let error = loop {
            if let Err(error) = graph.launch(nccl.all_reduce_in_place(&mut x, Reduction::Max)) {
                break error.to_string();
            }
            for _ in 0..fills {
                graph.launch(fill(&mut x, 1))?;
            }
        };
        assert!(error.contains("timed out"), "{error}");
        let refused = started.elapsed();
        assert!(device.synchronize().is_err());
        println!(
            "refused after {refused:?}, and drained after {:?}",
            started.elapsed()
        );
        Ok(device.synchronize()?)
    })
}

#[test]
#[ignore = "needs a GPU and NCCL"]
fn a_rank_that_is_far_ahead_times_out() -> Outcome {
    run_ahead_of_a_silent_peer(0)
}

#[test]
#[ignore = "needs a GPU and NCCL"]
fn a_rank_that_is_stuck_in_the_driver_times_out() -> Outcome {
    run_ahead_of_a_silent_peer(5000)
}

#[test]
#[ignore = "needs a GPU and NCCL"]
fn a_drop_ends_though_the_peer_is_gone() -> Outcome {
    on_two_ranks(TIMEOUT, |device, nccl| {
        let (mut graph, mut x) = (Graph::new(device), device.upload(&[1u32])?);
        graph
            .launch(nccl.all_reduce_in_place(&mut x, Reduction::Sum))?
            .wait()?;
        std::thread::sleep(Duration::from_millis(200));
        if nccl.rank() == 1 {
            std::process::exit(DIED);
        }
        let launched = graph.launch(nccl.all_reduce_in_place(&mut x, Reduction::Sum));
        drop((graph, nccl));
        assert!(launched.and_then(|launch| launch.wait()).is_err());
        Ok(())
    })
}

#[test]
#[ignore = "needs a GPU and NCCL"]
fn a_peer_that_never_joins_times_out() -> Outcome {
    on_two_ranks(PATIENCE, |device, nccl| {
        if nccl.rank() == 0 {
            let alone =
                Nccl::with_timeout(device, Nccl::unique_id()?, 0, 2, Duration::from_secs(1));
            let error = alone.expect_err("no one else joined").to_string();
            assert!(error.contains("joining on rank 0: timed out"), "{error}");
        }
        Graph::new(device)
            .launch(nccl.broadcast(&mut device.zeros::<u8>(1)?, 0))?
            .wait()?;
        Ok(())
    })
}

#[cuda_graph(streams(a, b))]
fn side_by_side([first, second]: &[Nccl; 2], x: &mut Slice<u32>, y: &mut Slice<u32>) {
    #[stream(a)]
    first.all_reduce_in_place(&mut x, Reduction::Sum);
    #[stream(b)]
    second.all_reduce_in_place(&mut y, Reduction::Max);
}

#[test]
#[ignore = "needs a GPU and NCCL"]
fn two_communicators_need_no_order_of_the_user_s() -> Outcome {
    on_two_ranks(PATIENCE, |device, nccl| {
        let rank = nccl.rank();
        let mut graph = Graph::new(device);
        let mut id = device.upload(&Nccl::unique_id()?)?;
        graph.launch(nccl.broadcast(&mut id, 0))?;
        let both = [
            nccl,
            Nccl::new(device, id.to_vec()?[..].try_into()?, rank, 2)?,
        ];
        let mut x = device.upload(&vec![1; 1 << 16])?;
        let mut y = device.upload(&vec![rank as u32; 1 << 16])?;
        for _ in 0..10 {
            graph.launch(side_by_side(&both, &mut x, &mut y))?;
        }
        assert!(x.to_vec()? == [1 << 10; 1 << 16] && y.to_vec()? == [1; 1 << 16]);
        Ok(())
    })
}
