//! `scratch!`: what shares bytes, what must not, and the arena's life.

use crate::rig::*;
use graph_runtime::inspect::Plan;

on_every_executor!(
    temporaries_that_follow_each_other_share_their_bytes,
    unordered_temporaries_keep_apart_and_add_no_edge,
    a_wait_lets_another_stream_have_the_bytes,
    a_steady_launch_patches_nothing_and_a_larger_one_grows_the_arena,
    temporaries_pass_through_relaunch_loops,
    a_temporary_from_before_a_device_loop_lasts_through_it,
    a_temporary_is_for_its_own_launch_only,
    a_race_on_a_temporary_is_refused,
    large_elements_are_filled,
    a_value_that_equals_a_temporarys_placeholder_is_only_a_value,
    a_buffer_made_in_a_body_is_cleared_each_time_and_may_leave_it,
);
on_every_executor!(gpu: sixteen_gibibytes_fit_in_one_and_a_terabyte_is_refused);

/// Adds `by` to `x`, by way of a temporary of `len` elements.
#[cuda_graph]
fn detour(x: &mut Slice<u32>, by: u32, len: usize) {
    let mut all = scratch!(u32, len);
    let end = &mut all[len - x.len()..];
    copy(&mut end, &x);
    bump(&mut end, by);
    copy(&mut x, &end);
}

#[cuda_graph]
fn sixteen_detours(x: &mut Slice<u32>, len: usize) {
    for by in 1..=16 {
        detour(&mut x, by, len);
    }
}

fn temporaries_that_follow_each_other_share_their_bytes(rig: &Rig) -> Outcome {
    let (mut graph, [mut x]) = (rig.graph(), rig.buffers(2));
    assert_eq!(graph.scratch_bytes(), 0);
    graph.launch(sixteen_detours(&mut x, 1024))?;
    assert_eq!(graph.scratch_bytes(), 4096);
    graph.release_scratch();
    assert_eq!(graph.scratch_bytes(), 0);
    graph.launch(sixteen_detours(&mut x, 1024))?;
    assert_eq!(x.to_vec()?, [272; 2]);
    Ok(())
}

fn sixteen_gibibytes_fit_in_one_and_a_terabyte_is_refused(rig: &Rig) -> Outcome {
    #[cuda_graph(streams(lane[16]))]
    fn side_by_side(x: &mut Slice<u32>, len: usize) {
        for (k, x) in x.chunks_mut(1).enumerate() {
            #[stream(lane[k])]
            detour(&mut x, 1, len);
        }
    }
    let (mut graph, [mut x]) = (rig.graph(), rig.buffers(16));
    graph.launch(sixteen_detours(&mut x, 1 << 28))?;
    assert_eq!(graph.scratch_bytes(), 1 << 30);
    let parts = ["`scratch!` at tests/suite/temporaries.rs:24", "no room"];
    let launched = graph.launch(side_by_side(&mut x, 1 << 34));
    refused(launched, ErrorKind::OutOfMemory, &parts);
    graph.launch(side_by_side(&mut x, 1))?;
    assert_eq!(x.to_vec()?, [137; 16]);
    Ok(())
}

#[cuda_graph(streams(a, b))]
fn two_streams(x: &mut Slice<u32>, y: &mut Slice<u32>, waits: bool) {
    #[stream(a)]
    {
        let mut first = scratch!(u32, 1);
        slow_set(&mut first, 1, 0);
        slow_copy(&mut x, &first, SLOW);
    }
    if waits {
        wait!(b, record!(a));
    }
    let mut second = scratch!(u32, 1);
    #[stream(b)]
    {
        fill(&mut second, 2);
        copy(&mut y, &second);
    }
}

fn unordered_temporaries_keep_apart_and_add_no_edge(rig: &Rig) -> Outcome {
    let (mut graph, [mut x, mut y]) = (rig.graph(), rig.buffers(1));
    let plan = Plan::of(&rig.device, two_streams(&mut x, &mut y, false))?;
    assert_eq!(plan.edges(), [(0, 1), (2, 3)]);
    graph.launch(two_streams(&mut x, &mut y, false))?;
    assert_eq!((x.to_vec()?[0], y.to_vec()?[0]), (1, 2));
    assert_eq!(graph.scratch_bytes(), 512);
    Ok(())
}

fn a_wait_lets_another_stream_have_the_bytes(rig: &Rig) -> Outcome {
    let (mut graph, [mut x, mut y]) = (rig.graph(), rig.buffers(1));
    graph.launch(two_streams(&mut x, &mut y, true))?;
    assert_eq!((x.to_vec()?[0], y.to_vec()?[0]), (1, 2));
    assert_eq!(graph.scratch_bytes(), 256);
    Ok(())
}

fn a_steady_launch_patches_nothing_and_a_larger_one_grows_the_arena(rig: &Rig) -> Outcome {
    let (mut graph, [mut x]) = (rig.graph(), rig.buffers(2));
    for _ in 0..3 {
        graph.launch(sixteen_detours(&mut x, 64))?;
    }
    assert_eq!(counts(&graph), rig.counts(1, 0, 3));
    for len in [1 << 20, 2, 1 << 21] {
        graph.launch(sixteen_detours(&mut x, len))?;
    }
    assert_eq!(graph.scratch_bytes(), 8 << 20);
    assert_eq!(x.to_vec()?, [6 * 136; 2]);
    Ok(())
}

fn temporaries_pass_through_relaunch_loops(rig: &Rig) -> Outcome {
    #[cuda_graph]
    fn passes(x: &mut Slice<u32>, y: &mut Slice<u32>) {
        let (mut kept, mut previous) = (scratch!(u32, 1), scratch!(u32, 1));
        fill(&mut kept, 5);
        fill(&mut previous, 0);
        #[relaunch]
        for pass in 0..200 {
            // Each pass needs a larger arena than the passes in flight.
            detour(&mut kept, 1, 1 + pass * pass / 64);
            let mut next = scratch!(u32, 1);
            copy(&mut next, &previous);
            bump(&mut next, 2);
            previous = next;
        }
        copy(&mut x, &kept);
        copy(&mut y, &previous);
    }
    let (mut graph, [mut x, mut y]) = (rig.graph(), rig.buffers(1));
    for _ in 0..2 {
        graph.launch(passes(&mut x, &mut y))?;
        assert_eq!((x.to_vec()?[0], y.to_vec()?[0]), (205, 400));
        assert!(graph.scratch_bytes() < 5000, "{}", graph.scratch_bytes());
    }
    Ok(())
}

fn a_temporary_from_before_a_device_loop_lasts_through_it(rig: &Rig) -> Outcome {
    #[cuda_graph]
    fn count(x: &mut Slice<u32>, y: &mut Slice<u32>) {
        let [mut left, mut total] = [scratch!(u32, 1), scratch!(u32, 1)];
        fill(&mut left, 4);
        fill(&mut total, 0);
        while on_device!(&left) {
            count_down(&mut left);
            bump(&mut total, 10);
            copy(&mut x, &total);
            let mut late = scratch!(u32, 1);
            fill(&mut late, 7);
            copy(&mut y, &late);
        }
    }
    let [mut x, mut y] = rig.buffers(1);
    rig.graph().launch(count(&mut x, &mut y))?;
    assert_eq!((x.to_vec()?[0], y.to_vec()?[0]), (40, 7));
    Ok(())
}

fn a_temporary_is_for_its_own_launch_only(rig: &Rig) -> Outcome {
    #[cuda_graph]
    fn misuse(
        len: usize,
        try_out: impl FnOnce(&mut Slice<u32>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut temporary = scratch!(u32, len);
        fill(&mut temporary, 1);
        try_out(&mut temporary)
    }
    let (mut graph, mut other, [mut x]) = (rig.graph(), rig.graph(), rig.buffers(1));
    let (kind, advice) = (ErrorKind::InvalidArgument, ["its own launch"]);
    let read = |it: &mut Slice<u32>| it.to_vec().map(drop);
    refused(graph.launch(misuse(1, read)), kind, &advice);
    let launch = |it: &mut Slice<u32>| other.launch(detour(it, 1, 1)).map(drop);
    refused(graph.launch(misuse(1, launch)), kind, &advice);
    let parts = ["`scratch!` at tests/suite/temporaries.rs:", "256 GiB"];
    let huge = graph.launch(misuse(1 << 37, |_| Ok(())));
    refused(huge, ErrorKind::OutOfMemory, &parts);
    graph.launch(detour(&mut x, 3, 1))?;
    assert_eq!(x.to_vec()?, [3]);
    Ok(())
}

fn a_race_on_a_temporary_is_refused(rig: &Rig) -> Outcome {
    #[cuda_graph(streams(a, b))]
    fn racy() {
        let mut shared = scratch!(u32, 4);
        #[stream(a)]
        fill(&mut shared[..3], 1);
        #[stream(b)]
        fill(&mut shared[2..], 2);
    }
    let parts = ["bytes 8..12 of one arena of temporaries"];
    refused(rig.graph().launch(racy()), ErrorKind::Race, &parts);
    Ok(())
}

fn large_elements_are_filled(rig: &Rig) -> Outcome {
    #[cuda_graph]
    fn spread(x: &mut Slice<[u64; 100]>, value: [u64; 100]) {
        let mut rows = scratch!([u64; 100], 2);
        fill(&mut rows, value);
        copy(&mut x, &rows[1..]);
    }
    let (mut x, value) = (rig.device.zeros(1)?, std::array::from_fn(|at| at as u64));
    rig.graph().launch(spread(&mut x, value))?;
    assert_eq!(x.to_vec()?, [value]);
    Ok(())
}

fn a_value_that_equals_a_temporarys_placeholder_is_only_a_value(rig: &Rig) -> Outcome {
    #[cuda_kernels(code = "using u64 = unsigned long long;
        __global__ void put(u64 first, u64* x, u64 second) { x[0] = first; x[1] = second; }")]
    unsafe extern "C" {
        #[launch(grid = 1, block = 1)]
        #[twin(|first, x, second| *x = [first, second])]
        safe fn put(first: u64, #[unchecked] x: &mut [u64; 2], second: u64);
    }
    #[cuda_graph]
    fn store(value: u64, out: &mut Slice<[u64; 2]>) {
        let mut pair = scratch!([u64; 2], 1);
        put(value, &mut pair, value);
        copy(&mut out, &pair);
    }
    // The address that a launch's first temporary has until it is placed.
    let placeholder = 0xb400 << 48;
    let mut out = rig.device.zeros(1)?;
    rig.graph().launch(store(placeholder, &mut out))?;
    assert_eq!(out.to_vec()?, [[placeholder; 2]]);
    Ok(())
}

fn a_buffer_made_in_a_body_is_cleared_each_time_and_may_leave_it(rig: &Rig) -> Outcome {
    #[cuda_graph]
    fn sum(device: &Device, x: &mut Slice<u32>, out: &mut Vec<Buffer<u32>>) -> Result<(), Error> {
        let (mut dropped, mut copied) = (device.zeros(1)?, device.zeros(1)?);
        bump(&mut dropped, 3);
        slow_copy(&mut copied, &dropped, SLOW);
        tally(&x, &copied);
        #[host]
        out.push(device.zeros(1)?);
        Ok(())
    }
    let (mut graph, [mut x], mut out) = (rig.graph(), rig.buffers(1), Vec::new());
    for _ in 0..3 {
        graph.launch(sum(&rig.device, &mut x, &mut out))?;
    }
    assert_eq!(x.to_vec()?, [9]);
    assert_eq!(out[2].to_vec()?, [0]);
    assert!(rig.device.is_host() || graph.stats().patches == 0);
    Ok(())
}

#[test]
fn on_the_host_an_early_read_shows() -> Outcome {
    #[cuda_graph]
    fn reads_too_early(x: &mut Slice<u32>) {
        detour(&mut x, 1, 1);
        copy(&mut x, &scratch!(u32, 1));
    }
    let rig = Rig::host();
    let [mut x] = rig.buffers(1);
    rig.graph().launch(reads_too_early(&mut x))?;
    assert_eq!(x.to_vec()?, [u32::MAX]);
    Ok(())
}

#[test]
fn many_kept_temporaries_leave_the_blocks_of_a_carried_one_to_be_reused() -> Outcome {
    #[cuda_graph]
    fn keep_all(x: &mut Slice<u32>) {
        let mut kept = Vec::new();
        let mut carried = scratch!(u32, 1);
        fill(&mut carried, 0);
        #[relaunch]
        for _ in 0..500 {
            let mut small = scratch!(u32, 1);
            let mut large = scratch!(u32, 1 << 14);
            copy(&mut small, &carried[..1]);
            bump(&mut small, 1);
            copy(&mut large[..1], &small);
            carried = large;
            #[host]
            kept.push(small);
        }
        for small in &kept {
            tally(&x, &small);
        }
    }
    let rig = Rig::host();
    let mut graph = rig.graph();
    let [mut x] = rig.buffers(1);
    graph.launch(keep_all(&mut x))?;
    assert_eq!(x.to_vec()?, [500 * 501 / 2]);
    assert!(graph.scratch_bytes() < 502 * 256 + (4 << 16));
    Ok(())
}

#[test]
fn temporaries_can_be_collected() -> Outcome {
    #[cuda_graph]
    fn reverse(x: &mut Slice<u32>) {
        let mut parts: Vec<_> = (1..x.len()).map(|_| scratch!(u32, 1)).collect();
        #[host]
        parts.extend(vec![scratch!(u32, 1)]);
        for (part, x) in parts.iter_mut().zip(x.chunks(1)) {
            copy(&mut part, &x);
        }
        for (part, x) in parts.iter().rev().zip(x.chunks_mut(1)) {
            copy(&mut x, &part);
        }
    }
    let rig = Rig::host();
    let mut x = rig.device.upload(&[1, 2, 3])?;
    rig.graph().launch(reverse(&mut x))?;
    assert_eq!(x.to_vec()?, [3, 2, 1]);
    Ok(())
}

#[test]
fn a_temporary_that_a_later_arm_writes_first_keeps_its_values() -> Outcome {
    #[cuda_graph(streams(auto))]
    fn pick(flag: &Slice<u32>, x: &mut Slice<u32>, y: &mut Slice<u32>) {
        let mut chosen = scratch!(u32, 1);
        if on_device!(&flag) {
            fill(&mut chosen, 1);
        } else {
            fill(&mut chosen, 2);
        }
        copy(&mut x, &chosen);
        copy(&mut y, &chosen);
    }
    let rig = Rig::host();
    let [flag, mut x, mut y] = rig.buffers(1);
    rig.graph().launch(pick(&flag, &mut x, &mut y))?;
    assert_eq!([x.to_vec()?, y.to_vec()?], [[2], [2]]);
    Ok(())
}
