//! Clusters and block sizes, which a patch cannot change and which a kernel can have built in.

use crate::rig::*;
use graph_runtime::cudarc::driver::{CudaFunction, sys};
use graph_runtime::cudarc::nvrtc::Ptx;
use graph_runtime::{Library, call_function};
use std::sync::atomic::AtomicU32;

on_every_executor!(gpu:
    swapped_kernels_bring_their_own_clusters,
    a_library_call_runs_with_the_cluster_that_it_chose,
    a_grid_can_count_clusters,
    clusters_of_sixteen_run,
    a_wrong_block_is_explained,
    a_cubin_for_another_gpu_is_explained,
);

#[cuda_kernels(module = SIZES, code = r#"
    __device__ unsigned cluster_size() {
        unsigned blocks;
        asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(blocks));
        return blocks;
    }
    extern "C" {
    __global__ void unfixed(unsigned* size) { *size = cluster_size(); }
    __global__ void __cluster_dims__(2, 1, 1) pairs(unsigned* size) { *size = cluster_size(); }
    __global__ void __cluster_dims__(4, 1, 1) fours(unsigned* size) { *size = cluster_size(); }
    __global__ void __cluster_dims__(16, 1, 1) sixteens(unsigned* size) { *size = cluster_size(); }
    __global__ void __block_size__((32, 1, 1), (2, 1, 1)) count(unsigned* blocks) {
        if (threadIdx.x == 0) atomicAdd(blocks, 1);
    }
    }
"#)]
unsafe extern "C" {
    safe fn unfixed(size: &mut u32);
    safe fn pairs(size: &mut u32);
    safe fn fours(size: &mut u32);
    safe fn sixteens(size: &mut u32);
    safe fn count(blocks: &AtomicU32);
}

fn through_cudarc<const N: usize>(rig: &Rig, names: [&str; N]) -> Outcome<[CudaFunction; N]> {
    let context = rig.device.cuda_stream().ok_or("no stream")?.context();
    let module = context.load_module(Ptx::from_src(SIZES.ptx(90)?))?;
    Ok(names.map(|name| module.load_function(name).expect("it is in the module")))
}

fn swapped_kernels_bring_their_own_clusters(rig: &Rig) -> Outcome {
    let ([mut size], mut graph) = (rig.buffers(1), rig.graph());
    let functions = through_cudarc(rig, ["unfixed", "pairs", "fours"])?;
    for expected in [2u32, 4, 1, 4, 2] {
        match expected {
            1 => graph.launch(unfixed(&mut size).grid(8).block(1)),
            2 => graph.launch(pairs(&mut size).grid(8).block(1)),
            _ => graph.launch(fours(&mut size).grid(8).block(1)),
        }?;
        assert_eq!(size.to_vec()?, [expected]);
        // SAFETY: each of the kernels writes the one element.
        let call = unsafe { call_function(&functions[expected.ilog2() as usize], &mut size) };
        graph.launch(call.grid(8).block(1))?;
        assert_eq!(size.to_vec()?, [expected]);
    }
    Ok(())
}

fn a_library_call_runs_with_the_cluster_that_it_chose(rig: &Rig) -> Outcome {
    let library = Library::new(
        &rig.device,
        through_cudarc(rig, ["unfixed", "pairs", "fours"])?,
    )?;
    let ([mut size], mut graph) = (rig.buffers(1), rig.graph());
    // The kernel, the cluster given at launch, and the cluster that results.
    for (kernel, given, expected) in [
        (0usize, 2u32, 2),
        (0, 4, 4),
        (0, 0, 1),
        (0, 8, 8),
        (1, 0, 2),
        (2, 0, 4),
        (0, 0, 1),
    ] {
        // SAFETY: the kernel writes the one element, and zero is valid for an attribute.
        let call = unsafe {
            library.call(
                (&mut size, kernel, given),
                |kernels, (size, kernel, given), stream| {
                    let mut attribute: sys::CUlaunchAttribute = std::mem::zeroed();
                    attribute.id = sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
                    let cluster = &mut attribute.value.clusterDim;
                    (cluster.x, cluster.y, cluster.z) = (given, 1, 1);
                    let config = sys::CUlaunchConfig {
                        gridDimX: 8,
                        gridDimY: 1,
                        gridDimZ: 1,
                        blockDimX: 1,
                        blockDimY: 1,
                        blockDimZ: 1,
                        sharedMemBytes: 0,
                        hStream: stream.cu_stream(),
                        attrs: &mut attribute,
                        numAttrs: given.min(1),
                    };
                    let (function, mut pointer) = (kernels[kernel].cu_function(), size.as_ptr());
                    let mut arguments = [(&raw mut pointer).cast()];
                    let extra = std::ptr::null_mut();
                    Ok(
                        sys::cuLaunchKernelEx(&config, function, arguments.as_mut_ptr(), extra)
                            .result()?,
                    )
                },
            )
        };
        graph.launch(call)?;
        assert_eq!(
            size.to_vec()?,
            [expected],
            "kernel {kernel}, cluster {given}"
        );
    }
    Ok(())
}

fn a_grid_can_count_clusters(rig: &Rig) -> Outcome {
    let mut graph = rig.graph();
    for clusters in [2, 4, 3] {
        let [blocks] = rig.buffers(1);
        graph.launch(count(&blocks).grid(clusters).block(32))?;
        assert_eq!(blocks.to_vec()?, [2 * clusters]);
    }
    let [mut size] = rig.buffers(1);
    let odd = graph.launch(pairs(&mut size).grid(3).block(1));
    refused(odd, ErrorKind::InvalidArgument, &["not a multiple"]);
    Ok(())
}

fn clusters_of_sixteen_run(rig: &Rig) -> Outcome {
    let ([mut size], mut graph) = (rig.buffers(1), rig.graph());
    for (cluster, expected) in [([16, 1, 1], 16), ([1, 16, 1], 16), ([4, 1, 3], 12)] {
        graph.launch(
            unfixed(&mut size)
                .grid((16, 16, 3))
                .block(32)
                .cluster(cluster),
        )?;
        assert_eq!(size.to_vec()?, [expected]);
    }
    graph.launch(sixteens(&mut size).grid(32).block(32))?;
    assert_eq!(size.to_vec()?, [16]);
    Ok(())
}

fn a_wrong_block_is_explained(rig: &Rig) -> Outcome {
    let ([mut blocks], mut graph) = (rig.buffers(1), rig.graph());
    let declared = graph.launch(count(&blocks).grid(2).block(16));
    let parts = ["`count` at", "blocks of [32, 1, 1], not [16, 1, 1]"];
    refused(declared, ErrorKind::InvalidArgument, &parts);
    let [function] = through_cudarc(rig, ["count"])?;
    // SAFETY: the kernel updates the one element.
    let foreign = unsafe { call_function(&function, &mut blocks) };
    let foreign = graph.launch(foreign.grid(2).block(16));
    refused(
        foreign,
        ErrorKind::InvalidArgument,
        &["[16, 1, 1]", "`.reqntid`"],
    );
    assert_eq!(blocks.to_vec()?, [0]);
    Ok(())
}

fn a_cubin_for_another_gpu_is_explained(rig: &Rig) -> Outcome {
    #[cuda_kernels(cubin = "cuda/for_sm_75.cubin")]
    unsafe extern "C" {
        safe fn idle();
    }
    let launched = rig.graph().launch(idle().grid(1).block(1));
    let parts = ["for_sm_75.cubin", "compiled for another architecture"];
    refused(launched, ErrorKind::Compile, &parts);
    Ok(())
}

#[test]
fn distant_library_handles_do_not_share_an_executable() -> Outcome {
    let device = Device::host();
    let mut graph = Graph::with_options(&device, Options::new().cache_size(1));
    let first = Library::new(&device, ())?;
    // Other tests take numbers too, so every handle is tried, and one is 65,536 from the first.
    for others in 1..=1 << 16 {
        for library in [&first, &Library::new(&device, ())?] {
            // SAFETY: neither function does anything.
            graph.launch(unsafe { library.call((), |_, (), _| Ok(())) }.twin(|_, ()| ()))?;
        }
        // The cache keeps the first handle's shape, and turns each other one away.
        assert_eq!(
            (graph.stats().builds, graph.stats().stream_launches),
            (1, others)
        );
    }
    Ok(())
}
