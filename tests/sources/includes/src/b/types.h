__device__ int read_b_types;
