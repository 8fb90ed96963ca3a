#pragma once

// This thread's position in a one-dimensional grid.
__device__ inline unsigned thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }
