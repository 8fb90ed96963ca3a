// One kernel for each way in which C++ passes memory. Each runs as one thread.

#include <cuComplex.h>
#include <cuda/std/complex>

template <class T> struct Strided {
  const T* data;
  unsigned char stride;
};

struct Job {
  bool negate;
  Strided<int> from;
  const int* __restrict__ bias;
  int* to[2];
  short len;
};

__global__ void run_job(Job job, int last) {
  for (int at = 0; at < job.len; at++) {
    int value = job.from.data[at * job.from.stride] + (job.bias ? job.bias[at] : 0);
    job.to[at % 2][at / 2] = (job.negate ? -value : value) + last;
  }
}

__device__ unsigned SCALE;

__global__ void sum_rows(const unsigned* const* rows, unsigned** sums, unsigned n, unsigned* count) {
  unsigned sum = 0;
  for (unsigned row = 0; row < n; row++) *sums[row] = sum += *rows[row] * SCALE;
  *count = n;
}

struct Batch {
  unsigned n;
  const unsigned** rows;
};

__global__ void total(Batch batch, unsigned* out) {
  *out = 0;
  for (unsigned row = 0; row < batch.n; row++) *out += *batch.rows[row];
}

__global__ void choose(const bool* mask, float* values, float* out, unsigned n) {
  for (unsigned at = 0; at < n; at++) out[at] = mask[at] ? values[at] : 0;
}

__global__ void add_ends(const unsigned* x, unsigned* sum, unsigned n) { *sum += x[0] + x[n - 1]; }

__global__ void add(const float* a, const float* b, float* out, unsigned n) {
  for (unsigned at = 0; at < n; at++) out[at] = a[at] + b[at];
}

__global__ void turn(const cuComplex* from, cuda::std::complex<double> by, cuDoubleComplex* to) {
  auto product = by * cuda::std::complex<double>(from->x, from->y);
  *to = make_cuDoubleComplex(product.real(), product.imag());
}
