//! What is built, what is patched, and that no value goes stale.

use crate::rig::*;
use kernels::fork_join::{first, left, right};

on_every_executor!(
    k_changes_make_k_patches,
    every_parameter_can_change,
    shapes_are_cached_and_evicted,
    empty_work_keeps_its_ordering,
    a_long_chain_sees_each_launch_s_values,
    fresh_buffers_are_followed,
);

#[cuda_graph]
fn add_each(amounts: &[u32], x: &mut Slice<u32>) {
    for (&by, part) in amounts.iter().zip(x.chunks_mut(1)) {
        bump(&mut part, by);
    }
}

fn k_changes_make_k_patches(rig: &Rig) -> Outcome {
    let ([mut x], mut graph) = (rig.buffers(12), rig.graph());
    let (mut amounts, mut expected) = ([1; 12], [0; 12]);
    for k in 0..=12 {
        amounts[..k].iter_mut().for_each(|by| *by += 1);
        let before = graph.stats().patches;
        graph.launch(add_each(&amounts, &mut x))?;
        assert_eq!(
            (
                graph.stats().patches - before,
                graph.last_patched().len() as u64
            ),
            (rig.on_graphs(k as u64), rig.on_graphs(k as u64))
        );
        expected
            .iter_mut()
            .zip(amounts)
            .for_each(|(sum, by)| *sum += by);
    }
    assert_eq!(
        (x.to_vec()?, graph.stats().builds),
        (expected.to_vec(), rig.on_graphs(1))
    );
    Ok(())
}

#[cuda_kernels(source = "cuda/probes.cu")]
unsafe extern "C" {
    #[name = "append"]
    #[twin(|x, digit, _| x.iter_mut().for_each(|x| *x = *x * 10 + digit))]
    safe fn append_anyhow(x: &mut [u32], digit: u32, #[len(x)] n: u32);
}

fn every_parameter_can_change(rig: &Rig) -> Outcome {
    let ([mut x, mut y], mut graph) = (rig.buffers(4), rig.graph());
    graph.launch(add(&mut x, 1).grid(1).block(32))?;
    graph.launch(add(&mut x, 2).grid(1).block(32))?;
    graph.launch(add(&mut x[..2], 2).grid(1).block(32))?;
    graph.launch(add(&mut y[..2], 2).grid(1).block(32))?;
    graph.launch(add(&mut y[..2], 2).grid(4000).block(1))?;
    graph.launch(append_anyhow(&mut y, 7).grid(1).block(32))?;
    assert_eq!(
        (x.to_vec()?, y.to_vec()?),
        (vec![5, 5, 3, 3], vec![47, 47, 7, 7])
    );
    assert_eq!(counts(&graph), rig.counts(1, 5, 6));
    Ok(())
}

fn shapes_are_cached_and_evicted(rig: &Rig) -> Outcome {
    let ([mut x], mut graph) = (
        rig.buffers(3),
        Graph::with_options(&rig.device, rig.options().cache_size(2)),
    );
    assert_eq!(graph.last_build_reason(), None);
    // In a full cache, a shape is built once it comes back sooner than the one that it evicts.
    for (nodes, builds) in [
        (1, 1),
        (2, 2),
        (1, 2),
        (3, 2),
        (3, 3),
        (1, 3),
        (2, 3),
        (2, 4),
    ] {
        graph.launch(add_each(&[1; 3][..nodes], &mut x))?;
        assert_eq!(graph.stats().builds, rig.on_graphs(builds));
    }
    assert_eq!(x.to_vec()?, [8, 5, 2]);
    let reason = graph.last_build_reason().unwrap_or_default();
    assert!(
        rig.executor != Executor::Graph
            || (reason.contains("`add` at tests/suite/patches.rs") && reason.contains("is new")),
        "{reason}"
    );
    Ok(())
}

#[cuda_graph(streams(a, b, c))]
fn through_nothing(x: &mut Slice<u32>, y: &mut Slice<u32>, spare: &mut Slice<u32>) {
    #[stream(a)]
    slow_set(&mut x, 5, SLOW);
    wait!(b, record!(a));
    #[stream(b)]
    {
        add(&mut spare, 1).grid(0).block(32);
        fill(&mut spare[..0], 1);
        copy(&mut spare[..0], &x[..0]);
        append(&mut spare[..0], 1);
    }
    wait!(c, record!(b));
    #[stream(c)]
    copy(&mut y, &x);
}

fn empty_work_keeps_its_ordering(rig: &Rig) -> Outcome {
    let [mut x, mut y, mut spare] = rig.buffers(1);
    rig.graph()
        .launch(through_nothing(&mut x, &mut y, &mut spare))?;
    assert_eq!((y.to_vec()?, spare.to_vec()?), (vec![5], vec![0]));
    rig.graph()
        .launch(fill(&mut rig.device.zeros::<u8>(0)?, 1))?
        .wait()?;
    Ok(())
}

#[cuda_graph]
fn long_chain(digit: u32, x: &mut Slice<u32>) {
    for k in 0..300 {
        append(&mut x, digit + k);
    }
}

/// It is long enough to be cut into parts, whose patches wait for earlier parts to start.
fn a_long_chain_sees_each_launch_s_values(rig: &Rig) -> Outcome {
    let (mut buffers, mut graph) = (rig.buffers::<4>(100), rig.graph());
    for (digit, x) in (0..).zip(&mut buffers) {
        graph.launch(both(
            long_chain(digit, &mut x[..99]),
            fill(&mut rig.device.zeros(1)?, 0u8),
        ))?;
    }
    for (digit, x) in (0..).zip(&buffers) {
        let expected =
            (digit..digit + 300).fold(0u32, |x, digit| x.wrapping_mul(10).wrapping_add(digit));
        assert_eq!(x[..99].to_vec()?, [expected; 99]);
    }
    assert_eq!(counts(&graph), rig.counts(1, 3 * 301, 4));
    Ok(())
}

fn fresh_buffers_are_followed(rig: &Rig) -> Outcome {
    let mut graph = rig.graph();
    for round in 1..=20 {
        let len = 1 + round as usize % 3 * 1000;
        let (from, mut to) = (
            rig.device.upload(&vec![round; len])?,
            rig.device.pinned(len)?,
        );
        graph.launch(copy(&mut to, &from))?;
        drop(from);
        assert_eq!(to.read()?, vec![round; len]);
    }
    Ok(())
}

#[cuda_graph(streams(s1, s2))]
fn fork_join([a, b, c]: &mut [Buffer<u32>; 3]) {
    #[relaunch]
    for i in 1..=300 {
        #[stream(s1)]
        first(i, &mut a, &b, &c).grid(1).block(512);
        wait!(s2, record!(s1));
        #[stream(s1)]
        left(i, &a, &mut b).grid(1).block(512);
        #[stream(s2)]
        right(i, &a, &mut c).grid(64).block(256);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn all_executors_agree_bit_for_bit() -> Outcome {
    let run = |rig: Rig, programmatic| -> Outcome<_> {
        let mut state = [
            rig.device.zeros(512)?,
            rig.device.zeros(512)?,
            rig.device.zeros(16384)?,
        ];
        Graph::with_options(&rig.device, rig.options().programmatic_edges(programmatic))
            .launch(fork_join(&mut state))?;
        Ok([state[0].to_vec()?, state[1].to_vec()?, state[2].to_vec()?])
    };
    let expected = run(Rig::host(), true)?;
    for executor in [
        Executor::Graph,
        Executor::Streams,
        Executor::SynchronizedStreams,
    ] {
        assert!(run(Rig::gpu(executor), true)? == expected, "{executor:?}");
    }
    assert!(run(Rig::gpu(Executor::Graph), false)? == expected);
    Ok(())
}
