// The pointwise parts of a pseudo-spectral solver for dφ/dt = ∇²φ + |∇φ|² / 2 on a periodic square.

struct __align__(16) Complex {
  double re, im;
};

extern "C" __global__ void half_square(Complex* field, unsigned n) {
  unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
  if (at >= n) return;
  Complex value = field[at];
  field[at] = {(value.re * value.re + value.im * value.im) / 2, 0};
}

__device__ double wave_number(unsigned index, unsigned side) { return index < side / 2 ? index : (double)index - side; }

extern "C" __global__ void advance(Complex* spectrum, Complex* work, unsigned side, double step, double lag, unsigned commits) {
  size_t at = (size_t)blockIdx.x * blockDim.x + threadIdx.x, cells = (size_t)side * side;
  if (at >= cells) return;
  double kx = wave_number(at % side, side), ky = wave_number(at / side, side), rate = kx * kx + ky * ky;
  double kept = exp(-rate * step), added = step * exp(-rate * lag);
  Complex next = {kept * spectrum[at].re + added * work[at].re, kept * spectrum[at].im + added * work[at].im};
  if (commits) spectrum[at] = next;
  work[at] = {(-ky * next.re - kx * next.im) / cells, (kx * next.re - ky * next.im) / cells};
}

extern "C" __global__ void judge(const Complex* energy, double limit, unsigned* goes_on, unsigned* steps) {
  *goes_on = energy->re > limit;
  *steps += 1;
}
