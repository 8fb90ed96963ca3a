//! `streams(auto)`: the edges that reads and writes call for, and no others.

use crate::rig::*;
use graph_runtime::inspect::Plan;
use graph_runtime::{Timer, copy_2d};
use std::collections::BTreeSet;

on_every_executor!(
    edges_follow_the_bytes_of_each_launch,
    loops_and_temporaries_give_the_result_of_one_stream,
    slices_that_keep_moving_give_the_result_of_one_stream_with_few_builds,
);

fn edges(operation: impl Operation) -> Outcome<Vec<(usize, usize)>> {
    let mut edges = Plan::of(&Device::host(), operation)?.edges().to_vec();
    edges.sort_unstable();
    Ok(edges)
}

#[test]
fn a_diamond_is_what_streams_and_waits_would_make() -> Outcome {
    #[cuda_graph(streams(auto))]
    fn diamond([x, y, z]: &mut [Buffer<u32>; 3]) {
        fill(&mut x, 1);
        copy(&mut y, &x);
        copy(&mut z, &x);
        copy(&mut x, &y);
    }
    let edges = edges(diamond(&mut Rig::host().buffers(1)))?;
    assert_eq!(edges, [(0, 1), (0, 2), (1, 3), (2, 3)]);
    Ok(())
}

#[cuda_graph(streams(auto))]
fn two_ranges(x: &mut Slice<u32>, border: usize) {
    slow_set(&mut x[..2], 1, SLOW);
    append(&mut x[border..], 2);
}

fn edges_follow_the_bytes_of_each_launch(rig: &Rig) -> Outcome {
    let (mut graph, [mut x]) = (rig.graph(), rig.buffers(3));
    assert_eq!(edges(two_ranges(&mut x, 2))?, []);
    for (border, expected) in [(2, [1, 1, 2]), (1, [1, 12, 22]), (2, [1, 1, 222])] {
        graph.launch(two_ranges(&mut x, border))?;
        assert_eq!(x.to_vec()?, expected);
    }
    assert_eq!(graph.stats().builds, rig.on_graphs(2));
    Ok(())
}

#[test]
fn a_nested_function_is_one_operation_with_its_own_order() -> Outcome {
    #[cuda_graph(streams(auto))]
    fn inner(x: &mut Slice<u32>, y: &mut Slice<u32>) {
        fill(&mut x, 1);
        fill(&mut y, 1);
    }
    #[cuda_graph(streams(auto))]
    fn outer([x, y, z, w]: &mut [Buffer<u32>; 4]) {
        inner(&mut x, &mut y);
        both(fill(&mut z, 1), fill(&mut w, 1));
        inner(&mut x[..0], &mut w);
        fill(&mut x, 2);
    }
    let edges = edges(outer(&mut Rig::host().buffers(1)))?;
    assert_eq!(edges, [(0, 5), (1, 5), (2, 3), (3, 4)]);
    Ok(())
}

#[test]
fn an_event_orders_two_calls_that_share_nothing() -> Outcome {
    #[cuda_graph(streams(own))]
    fn signal(x: &mut Slice<u32>, event: &mut Option<Event>) {
        if let Some(event) = event {
            wait!(own, event.to_owned());
        }
        #[stream(own)]
        fill(&mut x, 1);
        *event = Some(record!(own));
    }
    #[cuda_graph(streams(auto))]
    fn relay([x, y]: &mut [Buffer<u32>; 2]) {
        let mut event = None;
        signal(&mut x, &mut event);
        signal(&mut y, &mut event);
    }
    assert_eq!(edges(relay(&mut Rig::host().buffers(1)))?, [(0, 1)]);
    Ok(())
}

#[test]
fn columns_run_side_by_side_but_atomics_and_raw_pointers_do_not() -> Outcome {
    #[cuda_graph(streams(auto))]
    fn kinds([total, x, raw]: &mut [Buffer<u32>; 3]) {
        tally(&total[..1], &x);
        tally(&total[..1], &x);
        copy_2d(&mut raw, 2, &x, 1, 1, 2);
        copy_2d(&mut raw[1..], 2, &x, 1, 1, 2);
        // SAFETY: the elements are in bounds.
        unsafe {
            poke(&raw, 0, 1);
            poke(&raw, 1, 1);
        }
        copy(&mut x[3..], &total[..1]);
    }
    let edges = edges(kinds(&mut Rig::host().buffers(4)))?;
    assert_eq!(edges, [(0, 1), (1, 6), (2, 4), (3, 4), (4, 5)]);
    Ok(())
}

#[test]
fn timers_part_the_work_and_callbacks_keep_their_order() -> Outcome {
    #[cuda_graph(streams(auto))]
    fn timed(timer: &mut Timer, [x, y]: &mut [Buffer<u32>; 2]) {
        timer.start();
        fill(&mut x, 1);
        fill(&mut y, 1);
        timer.stop();
        callback((), |()| ());
        callback((), |()| ());
    }
    let rig = Rig::host();
    let edges = edges(timed(&mut Timer::new(&rig.device)?, &mut rig.buffers(1)))?;
    assert_eq!(edges, [(0, 1), (0, 2), (1, 3), (2, 3), (3, 4), (4, 5)]);
    Ok(())
}

fn loops_and_temporaries_give_the_result_of_one_stream(rig: &Rig) -> Outcome {
    #[cuda_graph(streams(auto))]
    fn work([x, y, left]: &mut [Buffer<u32>; 3]) {
        #[relaunch]
        for _ in 0..3 {
            fill(&mut left, 2);
            while on_device!(&left) {
                count_down(&mut left);
                bump(&mut y, 1);
            }
            for digit in 1..3 {
                let mut step = scratch!(u32, 1);
                copy(&mut step, &x);
                append(&mut step, digit);
                copy(&mut x, &step);
            }
        }
        append(&mut y, 0);
    }
    let (mut graph, mut buffers) = (rig.graph(), rig.buffers(1));
    graph.launch(work(&mut buffers))?;
    assert_eq!(buffers[0].to_vec()?, [121_212]);
    assert_eq!(buffers[1].to_vec()?, [60]);
    assert_eq!((graph.scratch_bytes(), graph.stats().passes), (256, 3));
    Ok(())
}

#[test]
fn more_independent_operations_than_streams_are_accepted() -> Outcome {
    #[cuda_graph(streams(auto))]
    fn each(all: &mut [Buffer<u32>]) {
        for x in all {
            fill(&mut x, 1);
        }
    }
    let rig = Rig::host();
    let mut all = rig.buffers::<4200>(1);
    rig.graph().launch(each(&mut all))?;
    assert_eq!(all[4199].to_vec()?, [1]);
    Ok(())
}

#[test]
fn more_independent_chains_than_streams_are_accepted() -> Outcome {
    #[cuda_graph(streams(auto))]
    fn pairs(all: &mut [Buffer<u32>]) {
        for [x, y] in all.as_chunks_mut().0 {
            fill(&mut x, 1);
            copy(&mut y, &x);
        }
    }
    let rig = Rig::host();
    let mut all = rig.buffers::<8400>(1);
    rig.graph().launch(pairs(&mut all))?;
    assert_eq!(all[8399].to_vec()?, [1]);
    Ok(())
}

/// Each reader has a window of `x`, which starts `stride` after the one before.
#[cuda_graph(streams(auto))]
fn writers_then_readers(x: &mut Slice<u32>, window: usize, stride: usize, y: &mut Slice<u32>) {
    for (value, x) in (1..).zip(x.chunks_mut(1)) {
        fill(&mut x, value);
    }
    for (reader, y) in y.chunks_mut(window).enumerate() {
        copy(&mut y, &x[reader * stride..][..window]);
    }
}

#[test]
fn many_readers_of_many_writers_have_few_edges() -> Outcome {
    let device = Device::host();
    let (mut x, mut y) = (device.zeros(100)?, device.zeros(100 * 100)?);
    let edges = edges(writers_then_readers(&mut x, 100, 0, &mut y))?;
    assert!(edges.len() < 1200, "{}", edges.len());
    Ok(())
}

#[test]
fn readers_of_sliding_windows_follow_all_their_writers_and_run_side_by_side() -> Outcome {
    let device = Device::host();
    let (mut x, mut y) = (device.zeros(159)?, device.zeros(100 * 60)?);
    let plan = Plan::of(&device, writers_then_readers(&mut x, 60, 1, &mut y))?;
    for reader in 0..100 {
        assert!((reader..reader + 60).all(|writer| plan.is_ordered(writer, 159 + reader)));
    }
    let beside_the_first = (160..259).filter(|&reader| !plan.is_ordered(159, reader));
    assert!(beside_the_first.count() > 16);
    Ok(())
}

#[test]
fn a_callback_that_names_no_memory_keeps_its_place() -> Outcome {
    #[cuda_graph(streams(auto))]
    fn report([x, y]: &mut [Buffer<u32>; 2], pinned: &Slice<u32, OnHost>) {
        fill(&mut x, 1);
        callback(&pinned, |_| ());
        both(callback((), |()| ()), fill(&mut x[..0], 1));
        fill(&mut y, 1);
    }
    let rig = Rig::host();
    let edges = edges(report(&mut rig.buffers(1), &rig.device.pinned(1)?))?;
    assert_eq!(edges, [(0, 2), (1, 2), (2, 3)]);
    Ok(())
}

#[test]
fn what_runs_on_one_stream_is_not_refused_for_its_streams() -> Outcome {
    #[cuda_graph(streams(lane[1024]))]
    fn wide(x: &mut Slice<u32>) {
        for (k, x) in x.chunks_mut(1).enumerate() {
            #[stream(lane[k])]
            fill(&mut x, 1);
        }
    }
    #[cuda_graph(streams(auto))]
    fn wider(x: &mut Slice<u32>) {
        for x in x.chunks_mut(1024) {
            wide(&mut x);
        }
    }
    let rig = Rig::host();
    let [mut x] = rig.buffers(5 * 1024);
    Graph::new(&rig.device).launch(wider(&mut x))?;
    assert_eq!(x.to_vec()?, [1; 5 * 1024]);
    Ok(())
}

#[test]
fn temporaries_side_by_side_take_a_bounded_amount_of_memory() -> Outcome {
    #[cuda_graph(streams(auto))]
    fn items(out: &mut Slice<u8>, bytes: usize) {
        for item in out.chunks_mut(1) {
            let mut work = scratch!(u8, bytes);
            fill(&mut work[..1], 1);
            copy(item, &work[..1]);
        }
    }
    let device = Device::host();
    let mut out = device.zeros(200)?;
    for (mebibytes, side_by_side) in [(1, 32), (16, 4), (200, 2), (10_000, 1)] {
        let plan = Plan::of(&device, items(&mut out, mebibytes << 20))?;
        let starts = plan.nodes().iter().step_by(2);
        let starts = BTreeSet::from_iter(starts.map(|fill| fill.accesses[0].bytes.start));
        assert_eq!(starts.len(), side_by_side, "of {mebibytes} MiB");
    }
    Ok(())
}

fn slices_that_keep_moving_give_the_result_of_one_stream_with_few_builds(rig: &Rig) -> Outcome {
    #[cuda_graph(streams(auto))]
    fn shuffle(x: &mut Slice<u32>, moves: &[(usize, usize)]) {
        let (left, right) = x.split_at_mut(4);
        for &(to, from) in moves {
            bump(&mut left[from..=from], 1);
            copy(&mut right[to..=to], &left[from..=from]);
        }
    }
    let mut graph = rig.graph();
    let [mut x] = rig.buffers(8);
    let mut expected = [0; 8];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let moves = [(); 12].map(|()| (random.usize(..4), random.usize(..4)));
        graph.launch(shuffle(&mut x, &moves))?;
        for (to, from) in moves {
            expected[from] += 1;
            expected[4 + to] = expected[from];
        }
        assert_eq!(x.to_vec()?, expected);
    }
    assert!(graph.stats().builds < 20, "{}", graph.stats());
    Ok(())
}
