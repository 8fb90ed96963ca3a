//! Control flow that the GPU decides, and kernels that launch kernels.

use crate::rig::*;
use graph_runtime::Timer;
use kernels::workloads::{RELAX_WORDS, relax_chain};

on_every_executor!(
    a_loop_tests_before_each_pass_and_is_patched,
    a_cap_leaves_the_flag_set,
    branches_and_matches_choose_one_arm,
    they_nest_with_forks_inside_and_beside,
    they_run_inside_packed_passes,
    the_flag_counts_as_read,
    what_a_body_cannot_hold_is_named,
    tail_launches_finish_before_the_launch_does,
    children_finish_wherever_a_long_graph_is_cut,
    a_failed_device_launch_is_reported,
);

#[cuda_graph]
fn repeat(by: u32, max: u32, counter: &mut Slice<u32>, x: &mut Slice<u32>) {
    while on_device!(&counter, max = max) {
        bump(&mut x, by);
        count_down(&mut counter);
    }
}

fn a_loop_tests_before_each_pass_and_is_patched(rig: &Rig) -> Outcome {
    let mut graph = rig.graph();
    for (passes, by) in [(3, 5), (0, 6), (100, 7), (1, 8)] {
        let (mut counter, [mut x]) = (rig.device.upload(&[passes])?, rig.buffers(1));
        graph.launch(repeat(by, 1000, &mut counter, &mut x))?;
        assert_eq!(
            (x.to_vec()?, counter.to_vec()?),
            (vec![passes * by], vec![0])
        );
    }
    assert_eq!(graph.stats().builds, rig.on_graphs(1));
    Ok(())
}

fn a_cap_leaves_the_flag_set(rig: &Rig) -> Outcome {
    let (mut counter, [mut x], mut graph) =
        (rig.device.upload(&[10])?, rig.buffers(1), rig.graph());
    for (max, left) in [(4, 6), (0, 6), (1, 5), (5, 0)] {
        graph.launch(repeat(1, max, &mut counter, &mut x))?;
        assert_eq!(
            (counter.to_vec()?, x.to_vec()?),
            (vec![left], vec![10 - left])
        );
    }
    assert_eq!(graph.stats().builds, rig.on_graphs(1));
    Ok(())
}

const SEVEN: i32 = 7;

#[cuda_graph]
fn classify(flag: &mut Slice<i32>, other: &Slice<u32>, x: &mut Slice<u32>) {
    if on_device!(&flag) {
        append(&mut x, 1);
    } else if on_device!(&other) {
        append(&mut x, 2);
    }
    match on_device!(&flag) {
        0 => {
            append(&mut x, 3);
            // This must not make a later arm run too.
            fill(&mut flag, 1);
        }
        1 | SEVEN => append(&mut x, 4),
        -5..0 => append(&mut x, 5),
        9 => {}
        100.. => append(&mut x, 6),
    }
}

fn branches_and_matches_choose_one_arm(rig: &Rig) -> Outcome {
    let (other, mut graph) = (rig.device.upload(&[1])?, rig.graph());
    for (value, digits) in [
        (0, 23),
        (1, 14),
        (7, 14),
        (-5, 15),
        (-6, 1),
        (9, 1),
        (50, 1),
        (i32::MAX, 16),
    ] {
        let (mut flag, [mut x]) = (rig.device.upload(&[value])?, rig.buffers(1));
        graph.launch(classify(&mut flag, &other, &mut x))?;
        assert_eq!(x.to_vec()?, [digits], "for {value}");
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_driver_without_switch_nodes_gets_an_equivalent_graph() -> Outcome {
    let mut rig = Rig::gpu(Executor::Graph);
    rig.driver = Some(12_040);
    branches_and_matches_choose_one_arm(&rig)
}

#[cuda_graph(streams(main, side, other))]
fn nest([outer, inner, x, y, z]: &mut [Buffer<u32>; 5]) {
    #[stream(other)]
    slow_set(&mut z, 1, 2000);
    #[stream(side)]
    slow_set(&mut y, 100, 2000);
    #[stream(main)]
    {
        fill(&mut outer, 3);
        while on_device!(&outer) {
            #[stream(side)]
            bump(&mut y, 1);
            copy(&mut inner, &outer);
            repeat(1, 100, &mut inner, &mut x);
            count_down(&mut outer);
        }
    }
    #[stream(side)]
    append(&mut x, 9);
}

fn they_nest_with_forks_inside_and_beside(rig: &Rig) -> Outcome {
    let (mut buffers, mut graph) = (rig.buffers(1), rig.graph());
    for x in [69, 759] {
        graph.launch(nest(&mut buffers))?;
        assert_eq!(
            [
                buffers[2].to_vec()?,
                buffers[3].to_vec()?,
                buffers[4].to_vec()?
            ],
            [[x], [103], [1]]
        );
    }
    Ok(())
}

#[cuda_graph]
fn triangle(counter: &mut Slice<u32>, x: &mut Slice<u32>) {
    #[relaunch]
    for i in 0..100 {
        fill(&mut counter, i % 4);
        repeat(i, 2, &mut counter, &mut x);
    }
}

fn they_run_inside_packed_passes(rig: &Rig) -> Outcome {
    let [mut counter, mut x] = rig.buffers(1);
    rig.graph().launch(triangle(&mut counter, &mut x))?;
    assert_eq!(
        x.to_vec()?,
        [(0..100u32).map(|i| i * (i % 4).min(2)).sum::<u32>()]
    );
    Ok(())
}

#[cuda_graph(streams(a, b))]
fn test_unordered(flag: &mut Slice<u32>) {
    #[stream(a)]
    fill(&mut flag, 0);
    #[stream(b)]
    if on_device!(&flag) {}
}

fn the_flag_counts_as_read(rig: &Rig) -> Outcome {
    let [mut flags] = rig.buffers(2);
    refused(
        rig.graph().launch(test_unordered(&mut flags[..1])),
        ErrorKind::Race,
        &["`if` at tests/suite/conditionals.rs"],
    );
    refused(
        rig.graph().launch(test_unordered(&mut flags)),
        ErrorKind::InvalidArgument,
        &["has 2"],
    );
    Ok(())
}

#[cuda_graph]
pub fn when(flag: &Slice<u32>, operation: impl Operation) {
    if on_device!(&flag) {
        operation;
    }
}

#[cuda_graph(streams(a))]
fn wait_inside(flag: &Slice<u32>) {
    let outside = record!(a);
    #[stream(a)]
    if on_device!(&flag) {
        wait!(a, outside);
    }
}

fn what_a_body_cannot_hold_is_named(rig: &Rig) -> Outcome {
    let ([flag, mut step], [mut data], mut graph) =
        (rig.buffers(1), rig.buffers(RELAX_WORDS), rig.graph());
    let (timer, place) = (Timer::new(&rig.device)?, "tests/suite/conditionals.rs");
    refused(
        graph.launch(when(&flag, callback((), |()| ()))),
        ErrorKind::Unsupported,
        &[place, "host callback"],
    );
    refused(
        graph.launch(when(&flag, timer.start())),
        ErrorKind::Unsupported,
        &[place, "timer"],
    );
    let parent = relax_chain(&mut data, &mut step, 1, true);
    refused(
        graph.launch(when(&flag, parent)),
        ErrorKind::Unsupported,
        &["`relax_chain`", "dynamic_parallelism"],
    );
    refused(
        graph.launch(wait_inside(&flag)),
        ErrorKind::InvalidArgument,
        &[place, "cannot enter or leave"],
    );
    Ok(())
}

fn tail_launches_finish_before_the_launch_does(rig: &Rig) -> Outcome {
    let ([mut step, mut seen], [mut data], mut graph) =
        (rig.buffers(1), rig.buffers(RELAX_WORDS), rig.graph());
    for steps in [1000, 1100] {
        graph.launch(relax_chain(&mut data, &mut step, steps, true))?;
        assert_eq!(step.to_vec()?, [steps]);
    }
    assert_eq!(counts(&graph), rig.counts(1, 1, 2));
    #[cuda_graph]
    fn then_copy(data: &mut Slice<u32>, step: &mut Slice<u32>, seen: &mut Slice<u32>) {
        relax_chain(&mut data, &mut step, 1300, true);
        copy(&mut seen, &step);
    }
    graph.launch(then_copy(&mut data, &mut step, &mut seen))?;
    assert_eq!(seen.to_vec()?, [1300]);
    Ok(())
}

#[cuda_graph]
fn parent_at(position: u32, data: &mut Slice<u32>, [step, seen]: &mut [Buffer<u32>; 2]) {
    for node in 0..120u32 {
        match node.cmp(&position) {
            std::cmp::Ordering::Less => fill(&mut step, 0),
            std::cmp::Ordering::Equal => relax_chain(&mut data, &mut step, 50, true),
            std::cmp::Ordering::Greater => tally(&seen, &step),
        }
    }
}

fn children_finish_wherever_a_long_graph_is_cut(rig: &Rig) -> Outcome {
    let ([mut data], mut graph) = (rig.buffers(RELAX_WORDS), rig.graph());
    for position in 13..18 {
        let mut counters = rig.buffers(1);
        graph.launch(parent_at(position, &mut data, &mut counters))?;
        assert_eq!(counters[1].to_vec()?, [50 * (119 - position)]);
    }
    Ok(())
}

fn a_failed_device_launch_is_reported(rig: &Rig) -> Outcome {
    const INVALID_CONFIGURATION: u32 = 9;
    let ([mut scratch], [failure], mut graph) = (rig.buffers(10_000), rig.buffers(1), rig.graph());
    for (child_threads, expected) in [(256, 0), (2000, INVALID_CONFIGURATION)] {
        let mut keys = rig.device.upload(&(0..10_000).rev().collect::<Vec<_>>())?;
        graph.launch(kernels::quicksort::quicksort(
            &mut keys,
            &mut scratch,
            child_threads,
            &failure,
        ))?;
        assert_eq!(failure.to_vec()?, [expected]);
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_missing_device_runtime_says_what_to_install() -> Outcome {
    in_own_process(&[("CUDA_PATH", "/nonexistent")], || {
        let loaded = kernels::workloads::CHAIN_MODULE.load(&Device::cuda(0)?);
        refused(
            loaded,
            ErrorKind::Unavailable,
            &["libcudadevrt.a", "CUDA_PATH"],
        );
        Ok(())
    })
}
