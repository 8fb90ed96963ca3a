//! cuBLAS, other libraries, NCCL and cudarc. What needs a GPU is only compiled.

use crate::Outcome;
use graph_runtime::cublas::{self, Cublas};
use graph_runtime::cudarc::cublas::sys::cublasOperation_t::CUBLAS_OP_N;
use graph_runtime::cudarc::cublas::{GemmConfig, GemvConfig};
use graph_runtime::cudarc::driver::{CudaFunction, CudaSlice, CudaStream, PinnedHostSlice};
use graph_runtime::nccl::{self, Nccl, Reduction};
use graph_runtime::prelude::*;
use graph_runtime::{
    Arguments, ErrorKind, Library, LibraryCall, Pointer, Rejected, Scope, call_function, f16,
};
use std::sync::Arc;

/// The cube of `value`, from matrices of one element.
fn cube<T: cublas::Element>(value: T, [beta, alpha]: [T; 2]) -> Outcome<f32> {
    let device = Device::host();
    let (mut graph, blas) = (Graph::new(&device), Cublas::new(&device)?);
    let (a, mut square, mut cube) = (device.upload(&[value])?, device.zeros(1)?, device.zeros(1)?);
    let (trans, m, n, lda) = (CUBLAS_OP_N, 1, 1, 1);
    let gemm = GemmConfig {
        transa: trans,
        transb: trans,
        m,
        n,
        k: 1,
        alpha,
        lda,
        ldb: 1,
        beta,
        ldc: 1,
    };
    graph.launch(blas.gemm(gemm, &a, &a, &mut square))?;
    let gemv = GemvConfig {
        trans,
        m,
        n,
        alpha,
        lda,
        incx: 1,
        beta,
        incy: 1,
    };
    graph.launch(blas.gemv::<T>(gemv, &square, &a, &mut cube))?;
    Ok(cube.to_vec()?[0].into())
}

#[test]
fn cublas_in_both_precisions() -> Outcome {
    assert_eq!(cube(3.0, [0.0, 1.0f32])?, 27.0);
    assert_eq!(cube(f16::from_f32(2.0), [f16::ZERO, f16::ONE])?, 8.0);
    Ok(())
}

#[test]
fn a_library_of_one_s_own() -> Outcome {
    fn add_handle(handle: &mut u32, raw: <(&mut Slice<u32>, u32) as Arguments>::Raw) {
        let (x, times): (Pointer<u32>, u32) = raw;
        assert!(!x.is_empty());
        // SAFETY: the call was given these elements to write.
        unsafe { *x.as_ptr().add(x.len() - 1) += *handle * times };
    }
    let device = Device::host();
    let (library, mut x) = (Library::new(&device, 7u32)?, device.zeros::<u32>(2)?);
    let same = library.clone();
    // SAFETY: the function issues nothing.
    let call: LibraryCall<'_, u32, _> = unsafe { same.call((&mut x, 3u32), |_, _, _| Ok(())) };
    Graph::new(&device).launch(call.twin(add_handle).named("add_handle"))?;
    assert_eq!(x.to_vec()?, [0, 21]);
    Ok(())
}

#[test]
fn nccl_needs_a_gpu() {
    let refused = Nccl::new(&Device::host(), [0; 128], 0, 1).err();
    assert_eq!(
        refused.map(|error| error.kind()),
        Some(ErrorKind::Unsupported)
    );
}

#[expect(dead_code, reason = "it needs a GPU")]
fn collectives<T: nccl::Element>(x: &mut Slice<T>, y: &mut Slice<T>) -> Outcome {
    use Reduction::{Average, Max, Min, Product, Sum};
    let device = Device::cuda(0)?;
    let (mut graph, nccl) = (
        Graph::new(&device),
        Nccl::new(&device, Nccl::unique_id()?, 0, 1)?,
    );
    for reduction in [Sum, Product, Max, Min, Average] {
        graph.launch(nccl.all_reduce(x, y, reduction))?;
    }
    graph.launch(nccl.all_gather(y, x))?;
    Ok(graph.launch(nccl.broadcast(x, 0))?.wait()?)
}

#[expect(dead_code, reason = "it needs a GPU")]
fn beside_cudarc(
    stream: &Arc<CudaStream>,
    function: &CudaFunction,
    [mut x, y]: [CudaSlice<f32>; 2],
    [from, mut to]: [PinnedHostSlice<f32>; 2],
) -> Outcome<CudaSlice<f32>> {
    let device = Device::from_stream(stream)?;
    let mut graph = Graph::new(&device);
    let (ours, mut spare) = (device.zeros::<f32>(1)?, device.zeros::<f32>(1)?);
    device.lend(|s: &Scope<'_, '_>| -> Outcome {
        graph.launch(copy(s.write(&mut x), s.read_pinned(&from)))?;
        graph.launch(copy(s.write_pinned(&mut to), s.read(&y)))?;
        Ok(stream.memcpy_dtod(&s.view(&ours)?, &mut s.view_mut(&mut spare)?)?)
    })?;
    // SAFETY: nothing else uses `y` meanwhile.
    device.lend(|s| graph.launch(fill(unsafe { s.write_shared(&y) }, 0.0)))?;
    let mut owned = Buffer::from_cuda_slice(&device, x).map_err(|Rejected { error, .. }| error)?;
    // SAFETY: this never runs.
    let call = unsafe { call_function(function, (&mut owned, &ours, 1u32)) };
    graph.launch(call.grid(1).block(1))?;
    Ok(owned.into_cuda_slice(&device).unwrap_or_else(|rejected| {
        let _kept: Buffer<f32> = rejected.value;
        y
    }))
}
