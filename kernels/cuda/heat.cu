// One explicit step of the heat equation on a plate whose border keeps its temperature.

struct Plate {
  unsigned width, height;
  float diffusion;
};

extern "C" __global__ void diffuse(Plate plate, const float* __restrict__ from, float* __restrict__ to) {
  unsigned x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= plate.width || y >= plate.height) return;
  size_t at = (size_t)y * plate.width + x;
  float value = from[at];
  if (x > 0 && y > 0 && x + 1 < plate.width && y + 1 < plate.height) {
    float around = from[at - 1] + from[at + 1] + from[at - plate.width] + from[at + plate.width];
    value += plate.diffusion * (around - 4 * value);
  }
  to[at] = value;
}
