//! 1,024 passes of three small kernels that fork onto a second stream and join.

mod common;

use graph_runtime::inspect::Plan;
use graph_runtime::prelude::*;
use kernels::fork_join::{first, left, right};
use std::num::Wrapping;

const PASSES: u32 = 1024;

#[cuda_graph(streams(s1, s2))]
fn step(i: u32, a: &mut Slice<u32>, b: &mut Slice<u32>, c: &mut Slice<u32>) {
    #[stream(s1)]
    first(i, &mut a, &b, &c).grid(1).block(512);

    let forked = record!(s1);
    wait!(s2, forked);

    #[stream(s1)]
    left(i, &a, &mut b).grid(1).block(512);
    #[stream(s2)]
    right(i, &a, &mut c).grid(64).block(256);
}

#[cuda_graph]
fn simulate(steps: u32, a: &mut Slice<u32>, b: &mut Slice<u32>, c: &mut Slice<u32>) {
    #[relaunch]
    for i in 1..=steps {
        step(i, &mut a, &mut b, &mut c);
    }
}

fn main() -> Result<(), Error> {
    let device = common::device()?;
    let (mut a, mut b, mut c) = (device.zeros(512)?, device.zeros(512)?, device.zeros(16384)?);
    println!("{}", Plan::of(&device, step(1, &mut a, &mut b, &mut c))?);

    let mut graph = Graph::new(&device);
    graph.launch(step(1, &mut a, &mut b, &mut c))?; // builds and instantiates
    graph.launch(step(2, &mut a, &mut b, &mut c))?; // patches `i`, relaunches
    println!("two steps: {}", graph.stats());
    graph.launch(simulate(PASSES, &mut a, &mut b, &mut c))?;
    println!("and {PASSES} passes: {}", graph.stats());
    let result = [a.to_vec()?, b.to_vec()?, c.to_vec()?];

    common::time_beside_streams(&device, |graph| {
        graph.launch(simulate(PASSES, &mut a, &mut b, &mut c))
    })?;
    common::verdict(
        result == reference([1, 2].into_iter().chain(1..=PASSES)),
        "against a plain Rust loop",
    );
    Ok(())
}

fn reference(passes: impl Iterator<Item = u32>) -> [Vec<u32>; 3] {
    let [mut a, mut b, mut c] = [512, 512, 16384].map(|len| vec![Wrapping(0u32); len]);
    for i in passes.map(Wrapping) {
        for t in 0..512 {
            a[t] = a[t] * Wrapping(31) + b[t] + c[t * 32] + i;
            b[t] = b[t] * Wrapping(17) + (a[t] ^ i);
        }
        for (t, c) in c.iter_mut().enumerate() {
            *c = *c * Wrapping(13) + a[t % 512] + i * Wrapping(t as u32);
        }
    }
    [a, b, c].map(|values| values.iter().map(|value| value.0).collect())
}
