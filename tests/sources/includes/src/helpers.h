__device__ int read_src_helpers;
