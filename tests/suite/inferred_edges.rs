//! `streams(auto)`: the edges that reads and writes call for, and no others.

use crate::rig::*;
use graph_runtime::inspect::Plan;
use graph_runtime::{Timer, copy_2d};

on_every_executor!(
    edges_follow_the_bytes_of_each_launch,
    loops_and_temporaries_give_the_result_of_one_stream,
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
    assert_eq!(graph.stats().builds, 2);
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
fn atomics_and_columns_run_side_by_side_but_raw_pointers_do_not() -> Outcome {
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
    assert_eq!(edges, [(0, 6), (1, 6), (2, 4), (3, 4), (4, 5)]);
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
    assert_eq!(edges.len(), 16 * 100 + 84);
    assert!((116..200).all(|reader| edges.contains(&(115, reader))));
    Ok(())
}

#[test]
fn readers_of_sliding_windows_follow_all_their_writers_and_run_side_by_side() -> Outcome {
    let device = Device::host();
    let (mut x, mut y) = (device.zeros(159)?, device.zeros(100 * 60)?);
    let edges = edges(writers_then_readers(&mut x, 60, 1, &mut y))?;
    let before = |node| edges.iter().filter(move |it| it.1 == node).map(|it| it.0);
    for reader in 0..100 {
        let stand_ins: Vec<_> = before(159 + reader).filter(|&it| it >= 159).collect();
        let through: Vec<_> = stand_ins.into_iter().flat_map(before).collect();
        assert!(through.iter().all(|&it| it < 159), "{reader} is too deep");
        let all: Vec<_> = before(159 + reader).chain(through).collect();
        assert!((reader..reader + 60).all(|writer| all.contains(&writer)));
    }
    Ok(())
}
