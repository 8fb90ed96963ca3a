// A matrix times one vector, which is bound by how fast memory gives the weights.
//
// No kernel writes the weights, so a block loads its first rows into registers while its
// predecessors still run. Memory then stays busy through attention and between the kernels.
#pragma once
#include "vectors.cuh"

// When the next kernel may start: as soon as this one has, or once this one has its input.
enum class Trigger { AtStart, AfterWait };

__device__ inline void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

__device__ inline void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// An RMS norm of the vector, taken on the way.
struct Norm {
    const bf16* gain;
    float epsilon;
};

// Leaves lane `l` with the warp's total of `sums[l % ROWS]`. Each exchange halves what a lane holds.
template <int ROWS> __device__ inline float sum_each(float (&sums)[ROWS]) {
#pragma unroll
    for (int half = ROWS / 2; half > 0; half /= 2) {
        bool is_upper = threadIdx.x & half;
#pragma unroll
        for (int r = 0; r < ROWS / 2; r++) {
            if (r >= half) continue;
            float kept = is_upper ? sums[r + half] : sums[r];
            sums[r] = kept + across(is_upper ? sums[r] : sums[r + half], half);
        }
    }
    return warp_sum(sums[0], ROWS);
}

// A thread owns eight columns, and the blocks take turns at tiles of ROWS rows.
//
// `output(row)` returns a function that is given the row's sum and that of row `row ^ 1`. It is made
// before the tile is summed, so that whatever it loads arrives meanwhile.
template <int ROWS, Trigger TRIGGER, bool IS_NORMED, class X, class Output>
__device__ inline void product(
    const bf16* weights, const X* x, Norm norm, unsigned width, unsigned rows, Output output) {
    __shared__ float parts[2][32 * ROWS], squares[32];
    if (TRIGGER == Trigger::AtStart) let_next_kernel_start();
    unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32, warps = blockDim.x / 32;
    unsigned chunks = width / 8, chunk = min(threadIdx.x, chunks - 1);
    unsigned first = blockIdx.x * ROWS, stride = gridDim.x * ROWS;

    uint4 gain, held[ROWS];
    auto fetch = [&](unsigned first) {
        const uint4* all = reinterpret_cast<const uint4*>(weights);
#pragma unroll
        for (int r = 0; r < ROWS; r++) held[r] = __ldcs(all + ((first + r) * chunks + chunk));
    };
    if (IS_NORMED) gain = reinterpret_cast<const uint4*>(norm.gain)[chunk];
    fetch(first);
    wait_for_earlier_kernels();
    if (TRIGGER == Trigger::AfterWait) let_next_kernel_start();

    Eight input = threadIdx.x < chunks ? load(x, chunk) : Eight{};
    auto store = output(first + lane % ROWS);
    if (IS_NORMED) {
        float square = warp_sum(dot(input, input));
        if (lane == 0) squares[warp] = square;
        Eight gains = widen(gain);
#pragma unroll
        for (int i = 0; i < 8; i++) input.at[i] *= gains.at[i];
    }

    // The tiles alternate between two sets of `parts`, which saves a second barrier.
#pragma unroll 1
    for (unsigned turn = 0;; turn ^= 1) {
        float sums[ROWS];
#pragma unroll
        for (int r = 0; r < ROWS; r++) sums[r] = dot(widen(held[r]), input);
        first += stride;
        if (first < rows) fetch(first);

        float part = sum_each(sums);
        if (lane < ROWS) parts[turn][warp * ROWS + lane] = part;
        __syncthreads();
        if (warp == 0) {
            float sum = 0;
#pragma unroll 1
            for (unsigned i = lane; i < warps * ROWS; i += 32) sum += parts[turn][i];
            sum = warp_sum(sum, ROWS);
            if (IS_NORMED) {
                sum *= rsqrtf(warp_sum(lane < warps ? squares[lane] : 0) / width + norm.epsilon);
            }
            float partner = across(sum, 1);
            if (lane < ROWS) store(sum, partner);
        }
        if (first >= rows) return;
        store = output(first + lane % ROWS);
    }
}
