__device__ int NAME;
