__device__ int read_second_layered;
