//! Loops of a few small kernels, of which a CUDA graph holds several passes in one body.

use crate::rig::*;

on_every_executor!(
    they_stop_after_any_pass,
    a_pass_runs_to_its_end_after_it_has_cleared_the_flag,
    their_grids_can_grow_and_shrink,
    an_inner_one_starts_afresh_each_time,
);

#[cuda_graph]
fn add_and_count(adds: u32, by: u32, max: u32, [counter, x]: &mut [Buffer<u32>; 2]) {
    while on_device!(&counter, max = max) {
        for _ in 0..adds {
            bump(&mut x, by);
        }
        count_down(&mut counter);
    }
}

fn they_stop_after_any_pass(rig: &Rig) -> Outcome {
    for adds in 0..7 {
        let (mut graph, mut sets) = (rig.graph(), [rig.buffers(1), rig.buffers(1)]);
        for case in 0..100 {
            let (start, max, buffers) = (case / 10, case % 10, &mut sets[case as usize % 2]);
            buffers[0].copy_from_slice(&[start])?;
            buffers[1].copy_from_slice(&[0])?;
            graph.launch(add_and_count(adds, case, max, buffers))?;
            let passes = start.min(max);
            assert_eq!(
                [buffers[0].to_vec()?, buffers[1].to_vec()?],
                [[start - passes], [passes * adds * case]],
                "{adds} adds from {start}, at most {max} times"
            );
        }
        assert_eq!(graph.stats().builds, rig.on_graphs(1));
    }
    Ok(())
}

#[cuda_graph(streams(main, side))]
fn count_first([counter, x, seen]: &mut [Buffer<u32>; 3]) {
    #[stream(main)]
    while on_device!(&counter) {
        count_down(&mut counter);
        wait!(side, record!(main));
        #[stream(side)]
        slow_copy(&mut seen, &counter, 20);
        append(&mut x, 1);
    }
}

fn a_pass_runs_to_its_end_after_it_has_cleared_the_flag(rig: &Rig) -> Outcome {
    let mut graph = rig.graph();
    for (start, digits) in [(1, 1), (2, 11), (3, 111), (4, 1111), (5, 11111)] {
        let mut buffers = rig.buffers(1);
        buffers[0].copy_from_slice(&[start])?;
        graph.launch(count_first(&mut buffers))?;
        assert_eq!(
            [buffers[1].to_vec()?, buffers[2].to_vec()?],
            [[digits], [0]]
        );
    }
    Ok(())
}

#[cuda_graph]
fn add_with_grid(blocks: u32, counter: &mut Slice<u32>, x: &mut Slice<u32>) {
    while on_device!(&counter) {
        add(&mut x, 1).grid(blocks).block(256);
        count_down(&mut counter);
    }
}

fn their_grids_can_grow_and_shrink(rig: &Rig) -> Outcome {
    let mut graph = rig.graph();
    for (blocks, passes) in [(1, 4), (4096, 1), (4096, 5), (2, 2)] {
        let (mut counter, [mut x]) = (rig.device.upload(&[passes])?, rig.buffers(1 << 16));
        graph.launch(add_with_grid(blocks, &mut counter, &mut x))?;
        assert!(x.to_vec()?.iter().all(|&x| x == passes), "{blocks} blocks");
    }
    assert_eq!(graph.stats().builds, rig.on_graphs(1));
    Ok(())
}

#[cuda_graph]
fn nested(start: u32, max: u32, outer: &mut Slice<u32>, inner: &mut [Buffer<u32>; 2]) {
    while on_device!(&outer) {
        fill(&mut inner[0], start);
        add_and_count(1, 1, max, &mut inner);
        count_down(&mut outer);
    }
}

fn an_inner_one_starts_afresh_each_time(rig: &Rig) -> Outcome {
    let mut graph = rig.graph();
    for (start, max) in [(1, 9), (2, 9), (4, 9), (9, 1), (9, 2), (9, 4)] {
        let (mut outer, mut inner) = (rig.device.upload(&[5])?, rig.buffers(1));
        graph.launch(nested(start, max, &mut outer, &mut inner))?;
        assert_eq!(inner[1].to_vec()?, [5 * start.min(max)], "{start}, {max}");
    }
    Ok(())
}
