#include "factor.cuh"

__global__ void scale(unsigned* x, unsigned n) {
    if (threadIdx.x < n) x[threadIdx.x] *= FACTOR;
}
