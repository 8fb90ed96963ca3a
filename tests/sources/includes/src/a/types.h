__device__ int read_a_types;
