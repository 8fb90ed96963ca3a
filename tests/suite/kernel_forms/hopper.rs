//! Kernels with the instructions and the numbers of compute capability 9.0.

use crate::rig::*;
use float8::F8E4M3;

#[cuda_kernels(module = HOPPER, code = r#"
    #include <cuda_fp8.h>

    // Multiplies two matrices that hold `*value` everywhere, along an inner dimension of 32.
    __global__ void square(const __nv_fp8_e4m3* value, float* out) {
        __shared__ alignas(128) __nv_fp8_e4m3 tile[64 * 32];
        for (int i = threadIdx.x; i < 64 * 32; i += 128) tile[i] = *value;
        asm volatile("fence.proxy.async;" ::: "memory");
        __syncthreads();
        unsigned long long matrix = __cvta_generic_to_shared(tile) >> 4 | 8ull << 16 | 16ull << 32;
        float d[4] = {};
        asm volatile(
            "wgmma.fence.sync.aligned;"
            "wgmma.mma_async.sync.aligned.m64n8k32.f32.e4m3.e4m3 {%0, %1, %2, %3}, %4, %4, 1, 1, 1;"
            "wgmma.commit_group.sync.aligned;"
            "wgmma.wait_group.sync.aligned 0;"
            : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "l"(matrix) : "memory");
        out[threadIdx.x] += d[0] + d[1] + d[2] + d[3];
    }"#)]
unsafe extern "C" {
    #[requires(out.len() == 128)]
    #[launch(grid = 1, block = 128)]
    safe fn square(value: &F8E4M3, out: &mut [f32]);
}

#[cuda_graph]
fn twice(value: &Slice<F8E4M3>, out: &mut Slice<f32>) {
    square(value, &mut out);
    square(value, &mut out);
}

#[test]
#[ignore = "needs a GPU of compute capability 9.0"]
fn wgmma_multiplies_fp8_with_no_option() -> Outcome {
    let device = Device::cuda(0)?;
    let value = device.upload(&[F8E4M3::from_f32(1.5)])?;
    let mut out = device.zeros(128)?;
    Graph::new(&device).launch(twice(&value, &mut out))?;
    assert_eq!(out.to_vec()?, [2.0 * 4.0 * 32.0 * 1.5 * 1.5; 128]);
    assert!(HOPPER.plain_edges(90)?.is_empty());
    Ok(())
}
