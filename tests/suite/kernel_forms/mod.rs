//! Every way to declare and launch a kernel.

mod declarations;
mod hopper;
mod mismatches;
mod parameters;
mod run_time;
mod with_nvcc;

use crate::rig::*;
use declarations::*;
use graph_runtime::cudarc::driver::LaunchConfig;
use graph_runtime::{bf16, f16};

on_every_executor!(
    templates_and_half_precision,
    structs_null_pointers_and_float_atomics,
    symbols_are_slices,
    geometry_reaches_the_kernel,
    shared_memory_above_48_kib,
);
on_every_executor!(gpu:
    options_and_headers,
    ptx_and_cubins,
    clusters_survive_a_patch,
    cooperative_launches_survive_a_patch,
);

fn templates_and_half_precision(rig: &Rig) -> Outcome {
    let (mut x, mut y) = (
        rig.device.upload(&[f16::ONE; 2])?,
        rig.device.upload(&[bf16::ONE; 2])?,
    );
    rig.graph().launch(both(
        double_f16(&mut x, f16::from_f32(0.5)),
        negate_bf16(&mut y, bf16::from_f32(4.0)),
    ))?;
    assert_eq!(
        (x.to_vec()?[1].to_f32(), y.to_vec()?[1].to_f32()),
        (2.5, 3.0)
    );
    Ok(())
}

fn structs_null_pointers_and_float_atomics(rig: &Rig) -> Outcome {
    let (mut x, bias, total) = (
        rig.device.upload(&[1.0, 2.0])?,
        rig.device.upload(&[10.0, 20.0])?,
        rig.device.zeros(1)?,
    );
    let (mut graph, affine) = (
        rig.graph(),
        Affine {
            shift: 1,
            scale: 2.0,
            shifts: [0.0, 1.0],
        },
    );
    graph.launch(transform(affine, false, None, &mut x, None))?;
    // The same struct with other bytes in its padding is no change.
    let mut dirty = std::mem::MaybeUninit::<Affine>::uninit();
    // SAFETY: every field is written before the value is read.
    let dirty = unsafe {
        dirty.as_mut_ptr().write_bytes(0xff, 1);
        (
            (*dirty.as_mut_ptr()).shift,
            (*dirty.as_mut_ptr()).scale,
            (*dirty.as_mut_ptr()).shifts,
        ) = (1, 2.0, [0.0, 1.0]);
        dirty.assume_init()
    };
    graph.launch(transform(dirty, false, None, &mut x, None))?;
    assert_eq!(
        (x.to_vec()?, counts(&graph)),
        (vec![7.0, 11.0], rig.counts(1, 0, 2))
    );
    graph.launch(transform(
        Affine { shift: 0, ..affine },
        true,
        Some(&bias),
        &mut x,
        Some(&total),
    ))?;
    assert_eq!(
        (x.to_vec()?, total.to_vec()?, counts(&graph)),
        (vec![-24.0, -42.0], vec![66.0], rig.counts(1, 1, 3))
    );
    Ok(())
}

#[cuda_graph(streams(a, b))]
fn reweigh(ordered: bool, value: u32, weights: &mut Slice<u32>, x: &mut Slice<u32>) {
    #[stream(a)]
    fill(&mut weights, value);
    if ordered {
        wait!(b, record!(a));
    }
    #[stream(b)]
    {
        count_call();
        weigh(&mut x);
        count_call();
    }
}

fn symbols_are_slices(rig: &Rig) -> Outcome {
    let ([mut x], mut weights, mut graph) = (rig.buffers(1), WEIGHTS.on(&rig.device)?, rig.graph());
    CALLS.on(&rig.device)?.copy_from_slice(&[0])?;
    for value in [3, 5] {
        graph.launch(reweigh(true, value, &mut weights, &mut x))?;
    }
    assert_eq!(
        (x.to_vec()?, CALLS.on(&rig.device.fork()?)?.to_vec()?),
        (vec![20], vec![402])
    );
    refused(
        graph.launch(reweigh(false, 1, &mut weights, &mut x)),
        ErrorKind::Race,
        &["one symbol", "`weigh`"],
    );
    let again = WEIGHTS.on(&rig.device)?;
    refused(
        graph.launch(copy(&mut weights, &again)),
        ErrorKind::Race,
        &["both writes and reads"],
    );
    Ok(())
}

fn geometry_reaches_the_kernel(rig: &Rig) -> Outcome {
    let ([mut out], mut graph) = (rig.buffers(7), rig.graph());
    graph.launch(
        report_geometry(&mut out)
            .grid((2, 3usize, 4u32))
            .block((5, 6))
            .shared(64),
    )?;
    assert_eq!(out.to_vec()?, [2, 3, 4, 5, 6, 1, 64]);
    let config = LaunchConfig {
        grid_dim: (70_000, 2, 1),
        block_dim: (1, 2, 64),
        shared_mem_bytes: 100_000,
    };
    graph.launch(report_geometry(&mut out).config(config))?;
    assert_eq!(
        (out.to_vec()?, counts(&graph)),
        (vec![70_000, 2, 1, 1, 2, 64, 100_000], rig.counts(1, 1, 2))
    );
    Ok(())
}

#[cuda_graph]
fn reverse_and_bump(x: &mut Slice<u32>) {
    reverse(&mut x);
    bump(&mut x, 1);
}

fn shared_memory_above_48_kib(rig: &Rig) -> Outcome {
    let mut graph = rig.graph();
    for len in [100, 20_000, 50_000] {
        let mut x = rig.device.upload(&(0..len).collect::<Vec<_>>())?;
        graph.launch(reverse_and_bump(&mut x))?;
        assert!((1..=len).rev().eq(x.to_vec()?));
    }
    assert_eq!(graph.stats().builds, rig.on_graphs(1));
    Ok(())
}

fn options_and_headers(rig: &Rig) -> Outcome {
    let [mut x] = rig.buffers(3);
    rig.graph().launch(constants(&mut x))?;
    assert_eq!(x.to_vec()?, [1, 2, 3]);
    Ok(())
}

#[cuda_graph]
fn from_binaries(by: u32, x: &mut Slice<u32>) {
    increment_ptx(&mut x, by);
    increment_ptx(&mut x, 10 * by);
    increment_cubin(&mut x, 100 * by);
}

fn ptx_and_cubins(rig: &Rig) -> Outcome {
    let ([mut x], mut graph) = (rig.buffers(1), rig.graph());
    graph.launch(from_binaries(1, &mut x))?;
    graph.launch(from_binaries(2, &mut x))?;
    assert_eq!(x.to_vec()?, [333]);
    Ok(())
}

fn clusters_survive_a_patch(rig: &Rig) -> Outcome {
    let mut graph = rig.graph();
    for (base, blocks, cluster, builds) in [(10, 4, 2, 1), (20, 8, 2, 1), (30, 8, 4, 2)] {
        let [mut out] = rig.buffers(blocks as usize);
        graph.launch(ask_neighbour(base, &mut out).cluster(cluster))?;
        let expected: Vec<_> = (0..blocks)
            .map(|block| base + block / cluster * cluster + (block + 1) % cluster)
            .collect();
        assert_eq!(
            (out.to_vec()?, graph.stats().builds),
            (expected, rig.on_graphs(builds))
        );
    }
    Ok(())
}

fn cooperative_launches_survive_a_patch(rig: &Rig) -> Outcome {
    let mut graph = rig.graph();
    for (base, blocks) in [(10, 50), (1000, 200)] {
        let [mut x] = rig.buffers(blocks as usize);
        graph.launch(rotate(base, &mut x))?;
        assert!(
            (1..=blocks)
                .map(|next| base + next % blocks)
                .eq(x.to_vec()?)
        );
    }
    assert_eq!(counts(&graph), rig.counts(1, 1, 2));
    refused(
        graph.launch(rotate(0, &mut rig.device.zeros(1 << 20)?)),
        ErrorKind::InvalidArgument,
        &["1048576 blocks at once"],
    );
    Ok(())
}

#[test]
#[ignore = "needs NVRTC"]
fn with_nvrtc_the_suite_s_kernels_compile() -> Outcome {
    assert!(FORMS.ptx(90)?.contains("ask_neighbour") && PROBES.ptx(90)?.contains("slow_set"));
    Ok(())
}
