__constant__ float SCALE[3] = {3.0f, -1.0f / 2};

namespace limits {
__device__ short LEAST = -7;
}

__device__ double RATIO = 0.1;

struct Setting {
  float gain = 2;
};
__device__ Setting SETTING;

__device__ unsigned COUNT;
__device__ double* ADDRESS = &RATIO;
