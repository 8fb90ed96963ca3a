//! Each kind of node that can start early, behind a slow writer and under every strategy.

use crate::rig::*;
use std::sync::atomic::AtomicU32;

const DELAY: u32 = 100;

#[cuda_kernels(code = r#"
    __constant__ unsigned FIXED[2] = {0, 1};
    __global__ void careful(unsigned* __restrict__ to, const unsigned* __restrict__ from) {
        assert(blockDim.x == 1);
        if (*from == 12345678) printf("never\n");
        *to = *from * FIXED[gridDim.x];
    }
    __global__ void await_flag(unsigned* flag, unsigned* seen) {
        for (long long start = clock64(); !(*seen = atomicAdd(flag, 0)) && clock64() - start < 400000000;) {}
    }
    __global__ void set_flag(unsigned* flag) { atomicAdd(flag, 1); }
"#)]
unsafe extern "C" {
    #[launch(grid = 1, block = 1)]
    safe fn careful(to: &mut u32, from: &u32);
    #[launch(grid = 1, block = 1)]
    safe fn await_flag(flag: &AtomicU32, seen: &mut u32);
    #[launch(grid = 1, block = 1)]
    safe fn set_flag(flag: &AtomicU32);
}

#[cuda_kernels(code = r#"
    __constant__ unsigned SETTING[1];
    __global__ void read_setting(unsigned* to) { *to = SETTING[0]; }
"#)]
unsafe extern "C" {
    static SETTING: [u32; 1];
    #[launch(grid = 1, block = 1)]
    #[reads(SETTING)]
    safe fn read_setting(to: &mut u32);
}

/// Runs `check` ten times under each strategy, with a new value each time.
fn under_every_strategy(mut check: impl FnMut(&Rig, &mut Graph, u32) -> Outcome) -> Outcome {
    let rig = Rig::gpu(Executor::Graph);
    let mut graph = rig.graph();
    for value in 1..=70 {
        take_turn(&mut graph, value);
        check(&rig, &mut graph, value)?;
    }
    assert!(graph.tuning().is_some(), "there was no programmatic edge");
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_kernel_with_assert_printf_and_a_table_sees_the_write() -> Outcome {
    under_every_strategy(|rig, graph, value| {
        let [mut x, mut y] = rig.buffers(1);
        graph.launch(write_then_careful(value, &mut x, &mut y))?;
        assert_eq!(y.to_vec()?, [value]);
        Ok(())
    })
}

#[cuda_graph]
fn write_then_careful(value: u32, x: &mut Slice<u32>, y: &mut Slice<u32>) {
    slow_set(&mut x, value, DELAY);
    careful(&mut y, &x);
}

#[cuda_graph]
fn set_then_read(value: u32, target: &mut Slice<u32>, seen: &mut Slice<u32>) {
    slow_set(&mut target, value, DELAY);
    read_setting(&mut seen);
}

#[test]
#[ignore = "needs a GPU"]
fn a_constant_that_the_launch_writes_is_read_after_the_write() -> Outcome {
    let rig = Rig::gpu(Executor::Graph);
    let (mut setting, [mut other, mut seen]) = (SETTING.on(&rig.device)?, rig.buffers(1));
    let mut graph = rig.graph();
    graph.launch(set_then_read(1, &mut other, &mut seen))?;
    assert!(graph.tuning().is_some(), "there was no programmatic edge");
    for value in 1..50 {
        dictate_candidate(&mut graph, "trigger before the wait");
        graph.launch(set_then_read(value, &mut setting, &mut seen))?;
        assert_eq!(seen.to_vec()?, [value]);
    }
    assert_eq!(graph.stats().builds, 2);
    Ok(())
}

#[cuda_graph]
fn through_transfers(value: u32, skip: usize, [a, b, c, d]: &mut [Buffer<u32>; 4]) {
    slow_set(&mut a, value, DELAY);
    copy(&mut b[skip..], &a[skip..]);
    slow_copy(&mut c, &b, DELAY);
    fill(&mut b[skip..], 0);
    copy_2d(&mut d[skip..], 8, &c[4..], 4, 4 - skip, 8);
}

#[test]
#[ignore = "needs a GPU"]
fn small_copies_and_fills_wait_for_their_turn() -> Outcome {
    under_every_strategy(|rig, graph, value| {
        let (mut buffers, skip) = (rig.buffers(64), value as usize / 7 % 2);
        graph.launch(through_transfers(value, skip, &mut buffers))?;
        let expected = (0..64).map(|at| value * u32::from((skip..4).contains(&(at % 8))));
        assert_eq!(buffers[3].to_vec()?, Vec::from_iter(expected));
        assert_eq!(buffers[1].to_vec()?, [0; 64]);
        Ok(())
    })
}

#[cuda_graph]
fn set_and_move<T: Plain>(
    value: T,
    at: std::ops::Range<usize>,
    [a, b]: &mut [Buffer<T>; 2],
    x: &mut Slice<u32>,
) {
    bump(&mut x, 1);
    fill(&mut a[at.clone()], value);
    copy(&mut b[1..][at.clone()], &a[at]);
}

#[test]
#[ignore = "needs a GPU"]
fn kernels_that_copy_and_fill_take_any_size_and_alignment() -> Outcome {
    fn check<T: Plain + PartialEq + std::fmt::Debug + Default>(rig: &Rig, value: T) -> Outcome {
        let ([mut x], mut graph) = (rig.buffers(1), rig.graph());
        for at in [0..1, 0..16, 1..4, 15..47, 2..4099, 0..100_000, 0..9_000_000] {
            let mut pair = [rig.device.zeros(at.end + 9)?, rig.device.zeros(at.end + 9)?];
            graph.launch(set_and_move(value, at.clone(), &mut pair, &mut x))?;
            let mut expected = vec![T::default(); at.end + 9];
            expected[1..][at.clone()].fill(value);
            assert!(pair[1].to_vec()? == expected, "{value:?} at {at:?}");
        }
        assert!(
            graph
                .last_build_reason()
                .is_some_and(|it| it.ends_with("is no longer small"))
        );
        Ok(())
    }
    let rig = Rig::gpu(Executor::Graph);
    check(&rig, 0x81u8)?;
    check(&rig, 0x8182u16)?;
    check(&rig, 0x8182_8384u32)?;
    check(&rig, [1u8, 2, 3])
}

#[cuda_graph(streams(a, b))]
fn handshake([flag, seen, x, y]: &mut [Buffer<u32>; 4]) {
    #[stream(a)]
    {
        await_flag(&flag, &mut seen);
        add(&mut x, 1).grid(4096).block(256);
    }
    #[stream(b)]
    {
        slow_set(&mut y, 1, DELAY);
        add(&mut y, 1).grid(1).block(1024);
        set_flag(&flag);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn blocks_do_not_fill_the_gpu_behind_a_kernel_that_polls() -> Outcome {
    under_every_strategy(|rig, graph, _| {
        let mut buffers = rig.buffers(1);
        graph.launch(handshake(&mut buffers))?;
        assert_eq!(buffers[1].to_vec()?, [1]);
        Ok(())
    })
}

#[cuda_graph]
fn forty_steps(step: u32, [x, y]: &mut [Buffer<u32>; 2]) {
    for _ in 0..20 {
        add(&mut x, step).grid(64).block(256);
        copy(&mut y, &x);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn tuning_settles_and_leaves_results_and_counts_alone() -> Outcome {
    let rig = Rig::gpu(Executor::Graph);
    let (mut buffers, mut graph) = (rig.buffers(1 << 16), rig.graph());
    for step in 1..=300 {
        graph.launch(forty_steps(step, &mut buffers))?.wait()?;
    }
    assert_eq!(buffers[1].to_vec()?, vec![20 * 150 * 301; 1 << 16]);
    let stats = graph.stats();
    assert_eq!((stats.builds, stats.launches), (1, 300));
    assert!(
        stats.trials > 0 && stats.patches + stats.trial_patches >= 20 * 298,
        "{stats:?}"
    );
    let tuning = graph.tuning().ok_or("it is not tuned")?;
    assert!(
        tuning.candidates.len() >= 3 && stats.trial_builds == 1,
        "{tuning:?}"
    );
    Ok(())
}

#[cuda_kernels(module = OWN_WAITS, code = r#"
    __device__ __noinline__ void wait_for_turn() {
    #if __CUDA_ARCH__ >= 900
        asm volatile("griddepcontrol.wait;" ::: "memory");
    #endif
    }
    __global__ void weigh(unsigned* to, const unsigned* from, const volatile unsigned* weight) {
        unsigned early = *weight;
        wait_for_turn();
        *to = *from * early;
    }
    __global__ void forgetful(unsigned* to, const unsigned* from) { *to = *from; }
    __global__ void apart(unsigned* to) { *to = 1; }
    __global__ void ordinary(unsigned* to) { *to = 1; }
    __global__ void undeclared() { wait_for_turn(); }
"#)]
#[allow(dead_code)]
unsafe extern "C" {
    #[launch(grid = 1, block = 1)]
    #[programmatic(early(weight))]
    safe fn weigh(to: &mut u32, from: &u32, #[unchecked] weight: &u32);
    #[launch(grid = 1, block = 1)]
    #[programmatic]
    safe fn forgetful(to: &mut u32, from: &u32);
    #[launch(grid = 1, block = 1)]
    #[plain_edges]
    safe fn apart(to: &mut u32);
    safe fn ordinary(to: &mut u32);
    safe fn undeclared();
}

#[test]
#[ignore = "needs NVRTC"]
fn with_nvrtc_a_module_says_which_kernels_keep_plain_edges() -> Outcome {
    let listed = OWN_WAITS.plain_edges(90)?;
    let expected = [
        ("forgetful", "has no `griddepcontrol.wait`"),
        ("apart", "`#[plain_edges]`"),
        ("undeclared", "declare it `#[programmatic]`"),
    ];
    assert_eq!(listed.len(), expected.len(), "{listed:?}");
    for (it, expected) in listed.iter().zip(expected) {
        assert!(
            it.kernel == expected.0 && it.reason.ends_with(expected.1),
            "{listed:?}"
        );
    }
    assert_eq!(OWN_WAITS.plain_edges(80)?.len(), 5);
    Ok(())
}

#[cuda_graph]
fn write_then_weigh(value: u32, writes_weight: bool, [x, weight, y]: &mut [Buffer<u32>; 3]) {
    let target = if writes_weight { &mut *weight } else { &mut *x };
    slow_set(&mut target, value, DELAY);
    weigh(&mut y, &x, &weight);
}

#[test]
#[ignore = "needs a GPU"]
fn a_kernel_with_its_own_wait_sees_writes_to_what_it_reads_late_and_early() -> Outcome {
    let rig = Rig::gpu(Executor::Graph);
    let mut buffers = rig.buffers(1);
    buffers[1].copy_from_slice(&[3])?;
    let mut graph = rig.graph();
    for value in 1..=70 {
        take_turn(&mut graph, value);
        graph.launch(write_then_weigh(value, false, &mut buffers))?;
        assert_eq!(buffers[2].to_vec()?, [3 * value]);
    }
    assert!(graph.tuning().is_some(), "there was no programmatic edge");
    for value in 1..=70 {
        take_turn(&mut graph, value);
        graph.launch(write_then_weigh(value, true, &mut buffers))?;
        assert_eq!(buffers[2].to_vec()?, [70 * value]);
    }
    assert!(graph.tuning().is_none(), "the edge is still programmatic");
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn kernels_that_opt_out_or_lack_their_wait_keep_plain_edges() -> Outcome {
    let rig = Rig::gpu(Executor::Graph);
    let ([mut x, mut y, mut z], mut graph) = (rig.buffers(1), rig.graph());
    graph.launch(both(slow_set(&mut x, 7, DELAY), apart(&mut z)))?;
    assert!(graph.tuning().is_none());
    graph.launch(both(slow_set(&mut z, 7, DELAY), forgetful(&mut y, &x)))?;
    assert!(graph.tuning().is_none());
    assert_eq!(y.to_vec()?, [7]);
    Ok(())
}
