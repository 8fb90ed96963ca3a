__device__ int read_first_angled;
