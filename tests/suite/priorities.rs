//! Priorities of streams within a graph.

use crate::rig::*;
use std::sync::atomic::AtomicU32;

on_every_executor!(
    a_call_on_a_stream_with_another_priority_is_another_shape,
    every_pass_of_a_loop_has_the_priority_of_its_call,
);
on_every_executor!(gpu: the_stream_with_the_higher_priority_finishes_first);

#[cuda_kernels(code = r#"
    __global__ void queue_up(unsigned* counter, unsigned* last) {
        for (int nap = 0; nap < 10; nap++) __nanosleep(20000);
        if (threadIdx.x == 0) atomicMax(last, atomicAdd(counter, 1));
    }
"#)]
unsafe extern "C" {
    /// Has many times the blocks that fit the GPU. `last` gets the rank of the last to finish.
    #[launch(grid = 4096, block = 1024)]
    safe fn queue_up(counter: &AtomicU32, last: &AtomicU32);
}

const URGENT: i32 = -100;

#[cuda_graph(streams(plain, urgent(priority = URGENT)))]
fn race(first: impl Operation, second: impl Operation, favours_first: bool) {
    if favours_first {
        #[stream(urgent)]
        wrapped(first);
        #[stream(plain)]
        wrapped(second);
    } else {
        #[stream(plain)]
        wrapped(first);
        #[stream(urgent)]
        wrapped(second);
    }
}

#[cuda_graph]
fn wrapped(operation: impl Operation) {
    operation;
}

fn a_call_on_a_stream_with_another_priority_is_another_shape(rig: &Rig) -> Outcome {
    let (mut graph, [mut x, mut y]) = (rig.graph(), rig.buffers(1));
    for favours_first in [true, false, true] {
        graph.launch(race(bump(&mut x, 1), bump(&mut y, 1), favours_first))?;
    }
    assert_eq!(counts(&graph), rig.counts(2, 0, 3));
    assert_eq!(x.to_vec()?, [3]);
    Ok(())
}

fn every_pass_of_a_loop_has_the_priority_of_its_call(rig: &Rig) -> Outcome {
    #[cuda_graph]
    fn passes(x: &mut Slice<u32>) {
        #[relaunch]
        for _ in 0..9 {
            bump(&mut x, 1);
        }
    }
    #[cuda_graph(streams(only(priority = URGENT)))]
    fn urgent_passes(x: &mut Slice<u32>) {
        #[stream(only)]
        passes(&mut x);
    }
    let [mut x] = rig.buffers(1);
    let (mut used, mut fresh) = (rig.graph(), rig.graph());
    used.launch(passes(&mut x))?;
    let before = used.stats().builds;
    used.launch(urgent_passes(&mut x))?;
    fresh.launch(urgent_passes(&mut x))?;
    assert_eq!(used.stats().builds - before, fresh.stats().builds);
    assert_eq!(
        fresh.stats().builds,
        before,
        "the passes share packs as others do"
    );
    assert_eq!(x.to_vec()?, [27]);
    Ok(())
}

fn the_stream_with_the_higher_priority_finishes_first(rig: &Rig) -> Outcome {
    let mut graph = rig.graph();
    // The later launches are patched ones.
    for favours_first in [true, false, true, false] {
        let [counter, x, y] = rig.buffers(1);
        graph.launch(race(
            queue_up(&counter, &x),
            queue_up(&counter, &y),
            favours_first,
        ))?;
        let ranks = [x.to_vec()?[0], y.to_vec()?[0]];
        assert!(ranks[usize::from(!favours_first)] < 6000, "{ranks:?}");
    }
    Ok(())
}
