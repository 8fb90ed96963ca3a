__device__ int read_first_layered;
#include_next <layered.h>
