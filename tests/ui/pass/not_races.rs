//! Programs whose text looks like a race.

use super::setup;
use graph_runtime::prelude::*;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

#[cuda_kernels(code = "__global__ void count(unsigned *n, unsigned by) { atomicAdd(n, by); }")]
unsafe extern "C" {
    #[twin(|n, by| _ = n[0].fetch_add(by, Relaxed))]
    safe fn count(n: &[AtomicU32], by: u32);
}

#[test]
fn disjoint_halves() -> Result<(), Error> {
    #[cuda_graph(streams(a, b))]
    fn halves(x: &mut Slice<u32>) {
        #[stream(a)]
        fill(&mut x[..1], 1);
        #[stream(b)]
        fill(&mut x[1..], 2);
    }
    let (mut graph, [mut x]) = setup([&[0; 3]]);
    graph.launch(halves(&mut x))?;
    assert_eq!(x.to_vec()?, [1, 2, 2]);
    Ok(())
}

#[test]
fn ping_pong() -> Result<(), Error> {
    #[cuda_graph(streams(a, b))]
    fn swapped(x: &mut Buffer<u32>, y: &mut Buffer<u32>) {
        #[stream(a)]
        fill(&mut x, 1);
        std::mem::swap(x, y);
        #[stream(b)]
        fill(&mut x, 2);
    }
    let (mut graph, [mut x, mut y]) = setup([&[0], &[0]]);
    graph.launch(swapped(&mut x, &mut y))?;
    assert_eq!([x.to_vec()?, y.to_vec()?], [[2], [1]]);
    Ok(())
}

#[test]
fn a_swap_by_a_local_macro() -> Result<(), Error> {
    #[cuda_graph(streams(a, b))]
    fn swapped(x: &mut Buffer<u32>, y: &mut Buffer<u32>) {
        macro_rules! flip {
            () => {
                std::mem::swap(x, y)
            };
        }
        #[stream(a)]
        fill(&mut x, 1);
        flip!();
        #[stream(b)]
        fill(&mut x, 2);
    }
    let (mut graph, [mut x, mut y]) = setup([&[0], &[0]]);
    graph.launch(swapped(&mut x, &mut y))?;
    assert_eq!([x.to_vec()?, y.to_vec()?], [[2], [1]]);
    Ok(())
}

#[test]
fn atomics() -> Result<(), Error> {
    #[cuda_graph(streams(a, b))]
    fn tally(n: &Slice<u32>) {
        #[stream(a)]
        count(&n, 1).grid(1).block(1);
        #[stream(b)]
        count(&n, 2).grid(1).block(1);
    }
    let (mut graph, [n]) = setup([&[0]]);
    graph.launch(tally(&n))?;
    assert_eq!(n.to_vec()?, [3]);
    Ok(())
}

#[test]
fn rebinding() -> Result<(), Error> {
    #[cuda_graph(streams(a, b))]
    fn rebound(x: &mut Slice<u32>, y: &mut Slice<u32>) {
        #[stream(a)]
        fill(&mut x, 1);
        let x = y;
        #[stream(b)]
        fill(&mut x, 2);
    }
    let (mut graph, [mut x, mut y]) = setup([&[0], &[0]]);
    graph.launch(rebound(&mut x, &mut y))?;
    assert_eq!([x.to_vec()?, y.to_vec()?], [[1], [2]]);
    Ok(())
}

#[test]
fn branches_that_exclude_each_other() -> Result<(), Error> {
    #[cuda_graph(streams(a, b))]
    fn either(first: bool, x: &mut Slice<u32>) {
        if first {
            #[stream(a)]
            fill(&mut x, 1);
        }
        if !first {
            #[stream(b)]
            fill(&mut x, 2);
        }
    }
    let (mut graph, [mut x]) = setup([&[0]]);
    for (first, expected) in [(true, 1), (false, 2)] {
        graph.launch(either(first, &mut x))?;
        assert_eq!(x.to_vec()?, [expected]);
    }
    Ok(())
}

#[test]
fn helpers_that_use_a_part() -> Result<(), Error> {
    fn set(x: &mut Slice<u32>, at: usize, value: u32) -> impl Operation {
        fill(&mut x[at..=at], value)
    }
    #[cuda_graph(streams(a, b))]
    fn parts(x: &mut Slice<u32>) {
        #[stream(a)]
        set(&mut x, 0, 1);
        #[stream(b)]
        set(&mut x, 1, 2);
    }
    let (mut graph, [mut x]) = setup([&[0; 2]]);
    graph.launch(parts(&mut x))?;
    assert_eq!(x.to_vec()?, [1, 2]);
    Ok(())
}

#[test]
fn order_through_a_third_stream() -> Result<(), Error> {
    #[cuda_graph(streams(a, b, c))]
    fn relay(x: &mut Slice<u32>, y: &mut Slice<u32>) {
        #[stream(a)]
        fill(&mut x, 1);
        wait!(b, record!(a));
        wait!(c, record!(b));
        #[stream(c)]
        copy(&mut y, &x);
    }
    let (mut graph, [mut x, mut y]) = setup([&[0], &[0]]);
    graph.launch(relay(&mut x, &mut y))?;
    assert_eq!(y.to_vec()?, [1]);
    Ok(())
}
