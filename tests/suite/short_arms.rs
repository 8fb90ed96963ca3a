//! Branches of a few small kernels, which a CUDA graph skips with guards and no conditional node.

use crate::rig::*;
use kernels::habits::triple;

on_every_executor!(
    they_follow_a_flag_that_moves,
    an_arm_runs_to_its_end_after_it_has_changed_the_flag,
    a_patch_can_make_an_arm_write_its_flag,
    a_temporary_in_the_arm_can_take_the_place_of_the_flag,
    an_inner_arm_runs_only_with_the_outer_one,
    they_run_in_every_pass_of_a_short_loop,
    their_grids_can_grow_without_bound,
);

#[cuda_graph]
fn either(digit: u32, flag: &Slice<u32>, x: &mut Slice<u32>) {
    if on_device!(&flag) {
        append(&mut x, 1);
        append(&mut x, digit);
    } else {
        append(&mut x, 9);
    }
}

fn they_follow_a_flag_that_moves(rig: &Rig) -> Outcome {
    let flags = rig.device.upload(&[0, 1, u32::MAX, 0])?;
    let [mut x] = rig.buffers(1);
    let mut graph = rig.graph();
    // A scalar and the flag change in turn, so that no patch may bring back the other's old value.
    for (digit, at, digits) in [
        (2, 1, 12),
        (3, 1, 13),
        (3, 0, 9),
        (4, 0, 9),
        (4, 2, 14),
        (5, 2, 15),
    ] {
        x.copy_from_slice(&[0])?;
        graph.launch(either(digit, &flags[at..=at], &mut x))?;
        assert_eq!(x.to_vec()?, [digits], "flag {at}");
    }
    assert_eq!(graph.stats().builds, rig.on_graphs(1));
    Ok(())
}

#[cuda_graph]
fn toggle(written: usize, flags: &mut Slice<u32>, x: &mut Slice<u32>) {
    if on_device!(&flags[1..]) {
        fill(&mut flags[written..=written], 0);
        append(&mut x, 1);
    } else {
        slow_set(&mut flags[written..=written], 1, 5);
        append(&mut x, 2);
    }
}

fn an_arm_runs_to_its_end_after_it_has_changed_the_flag(rig: &Rig) -> Outcome {
    let [mut flags] = rig.buffers(2);
    let [mut x] = rig.buffers(1);
    let mut graph = rig.graph();
    for _ in 0..4 {
        graph.launch(toggle(1, &mut flags, &mut x))?;
    }
    assert_eq!(x.to_vec()?, [2121]);
    Ok(())
}

fn a_patch_can_make_an_arm_write_its_flag(rig: &Rig) -> Outcome {
    let mut flags = rig.device.upload(&[1, 1])?;
    let [mut x] = rig.buffers(1);
    let mut graph = rig.graph();
    for written in [0, 1, 0, 1, 1] {
        graph.launch(toggle(written, &mut flags, &mut x))?;
    }
    assert_eq!(x.to_vec()?, [11221]);
    Ok(())
}

#[cuda_graph]
fn with_temporaries(x: &mut Slice<u32>) {
    let mut flag = scratch!(u32, 1);
    fill(&mut flag, 1);
    if on_device!(&flag) {
        let mut zero = scratch!(u32, 1);
        fill(&mut zero, 0);
        copy(&mut x, &zero);
        append(&mut x, 7);
    }
}

fn a_temporary_in_the_arm_can_take_the_place_of_the_flag(rig: &Rig) -> Outcome {
    let mut x = rig.device.upload(&[5])?;
    rig.graph().launch(with_temporaries(&mut x))?;
    assert_eq!(x.to_vec()?, [7]);
    Ok(())
}

#[cuda_graph]
fn nested(outer: &Slice<u32>, inner: &Slice<i32>, x: &mut Slice<u32>) {
    if on_device!(&outer) {
        match on_device!(&inner) {
            ..0 => append(&mut x, 1),
            0 | 5 => append(&mut x, 2),
            7 => append(&mut x, 3),
        }
        append(&mut x, 4);
    }
}

fn an_inner_arm_runs_only_with_the_outer_one(rig: &Rig) -> Outcome {
    let mut graph = rig.graph();
    for (inner, digits) in [(-3, 14), (0, 24), (5, 24), (6, 4), (7, 34)] {
        // The inner gate's answer from a launch that ran must not outlast that launch.
        for outer in [1, 0] {
            let outer_flag = rig.device.upload(&[outer])?;
            let inner_flag = rig.device.upload(&[inner])?;
            let [mut x] = rig.buffers(1);
            graph.launch(nested(&outer_flag, &inner_flag, &mut x))?;
            assert_eq!(x.to_vec()?, [outer * digits], "{outer}, {inner}");
        }
    }
    Ok(())
}

#[cuda_graph]
fn count_with_branch(max: u32, [counter, x]: &mut [Buffer<u32>; 2]) {
    while on_device!(&counter, max = max) {
        count_down(&mut counter);
        if on_device!(&counter) {
            append(&mut x, 1);
        } else {
            append(&mut x, 2);
        }
    }
}

fn they_run_in_every_pass_of_a_short_loop(rig: &Rig) -> Outcome {
    let mut graph = rig.graph();
    for (start, max, digits) in [(0, 9, 0), (1, 9, 2), (2, 9, 12), (3, 9, 112), (9, 3, 111)] {
        let mut buffers = rig.buffers(1);
        buffers[0].copy_from_slice(&[start])?;
        graph.launch(count_with_branch(max, &mut buffers))?;
        assert_eq!(buffers[1].to_vec()?, [digits], "{start}, {max}");
    }
    Ok(())
}

#[cuda_graph]
fn add_with_grid(blocks: u32, flag: &Slice<u32>, x: &mut Slice<u32>) {
    if on_device!(&flag) {
        add(&mut x, 1).grid(blocks).block(256);
    }
}

fn their_grids_can_grow_without_bound(rig: &Rig) -> Outcome {
    let mut graph = rig.graph();
    for (blocks, flag) in [
        (1, 1),
        (4096, 0),
        (4096, 1),
        (1 << 20, 0),
        (1 << 20, 1),
        (1, 0),
    ] {
        let [mut x] = rig.buffers(1 << 16);
        graph.launch(add_with_grid(blocks, &rig.device.upload(&[flag])?, &mut x))?;
        assert!(x.to_vec()?.iter().all(|&x| x == flag), "{blocks} blocks");
    }
    Ok(())
}

/// `triple` has a variant that needs a trial, so its arm keeps its node until that has been passed.
#[cuda_graph]
fn triple_in_all_but_the_last_pass(counter: &mut Slice<u32>, [x, y]: &mut [Buffer<u32>; 2]) {
    fill(&mut counter, 8);
    while on_device!(&counter) {
        count_down(&mut counter);
        if on_device!(&counter) {
            triple(&mut y, &x).grid(1).block(64);
            triple(&mut x, &y).grid(1).block(64);
        }
        bump(&mut x, 1);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_graph_with_conditionals_is_tuned_and_right_in_every_trial() -> Outcome {
    let rig = Rig::gpu(Executor::Graph);
    let [mut counter] = rig.buffers(1);
    let mut buffers = rig.buffers(64);
    let mut graph = rig.graph();
    let mut expected = 0u32;
    for _ in 0..400 {
        graph.launch(triple_in_all_but_the_last_pass(&mut counter, &mut buffers))?;
        expected = (0..7).fold(expected, |x, _| x.wrapping_mul(9).wrapping_add(5));
        expected = expected.wrapping_add(1);
        assert_eq!(buffers[0].to_vec()?, [expected; 64]);
    }
    let tuning = graph.tuning().ok_or("it is not tuned")?;
    assert!(!tuning.candidates.is_empty(), "{tuning}");
    Ok(())
}
