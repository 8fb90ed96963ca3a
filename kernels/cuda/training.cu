// Training a perceptron of several layers. Matrices are row-major, with a row for each sample.

#include "grid.cuh"

constexpr unsigned TILE = 16;

// out = op(a) op(b), which is `rows` by `columns`. Tiles go through shared memory.
extern "C" __global__ void matrix_product(float* __restrict__ out, const float* __restrict__ a, bool transpose_a,
                                          const float* __restrict__ b, bool transpose_b, unsigned rows,
                                          unsigned columns, unsigned depth) {
  __shared__ float of_a[TILE][TILE + 1], of_b[TILE][TILE + 1];
  unsigned x = threadIdx.x, y = threadIdx.y;
  size_t top = blockIdx.y * TILE, left = blockIdx.x * TILE;
  float sum = 0;
  for (size_t k = 0; k < depth; k += TILE) {
    if (transpose_a) of_a[x][y] = top + x < rows && k + y < depth ? a[(k + y) * rows + top + x] : 0;
    else of_a[y][x] = top + y < rows && k + x < depth ? a[(top + y) * depth + k + x] : 0;
    if (transpose_b) of_b[x][y] = left + y < columns && k + x < depth ? b[(left + y) * depth + k + x] : 0;
    else of_b[y][x] = left + x < columns && k + y < depth ? b[(k + y) * columns + left + x] : 0;
    __syncthreads();
    for (unsigned i = 0; i < TILE; i++) sum += of_a[y][i] * of_b[i][x];
    __syncthreads();
  }
  if (top + y < rows && left + x < columns) out[(top + y) * columns + left + x] = sum;
}

extern "C" __global__ void add_bias(float* __restrict__ values, const float* __restrict__ bias, bool rectify,
                                    unsigned columns, unsigned n) {
  unsigned t = thread_index();
  if (t >= n) return;
  float value = values[t] + bias[t % columns];
  values[t] = rectify ? fmaxf(value, 0) : value;
}

extern "C" __global__ void loss_gradient(float* __restrict__ gradient, const float* __restrict__ logits,
                                         const unsigned* __restrict__ labels, unsigned classes, unsigned rows) {
  size_t row = thread_index(), first = row * classes;
  if (row >= rows) return;
  float largest = logits[first], sum = 0;
  for (unsigned c = 1; c < classes; c++) largest = fmaxf(largest, logits[first + c]);
  for (unsigned c = 0; c < classes; c++) sum += expf(logits[first + c] - largest);
  for (unsigned c = 0; c < classes; c++)
    gradient[first + c] = (expf(logits[first + c] - largest) / sum - (c == labels[row])) / rows;
}

extern "C" __global__ void rectifier_gradient(float* __restrict__ gradient, const float* __restrict__ output,
                                              unsigned n) {
  unsigned t = thread_index();
  if (t < n && output[t] <= 0) gradient[t] = 0;
}

extern "C" __global__ void column_sums(float* __restrict__ sums, const float* __restrict__ matrix, unsigned rows,
                                       unsigned columns) {
  unsigned column = thread_index();
  if (column >= columns) return;
  float sum = 0;
  for (size_t row = 0; row < rows; row++) sum += matrix[row * columns + column];
  sums[column] = sum;
}

extern "C" __global__ void count_step(float* step) { ++*step; }

extern "C" __global__ void adam(float* __restrict__ parameters, float* __restrict__ means, float* __restrict__ squares,
                                const float* __restrict__ gradients, const float* __restrict__ step, unsigned n) {
  unsigned t = thread_index();
  if (t >= n) return;
  float mean = means[t] = 0.9f * means[t] + 0.1f * gradients[t];
  float square = squares[t] = 0.999f * squares[t] + 0.001f * gradients[t] * gradients[t];
  parameters[t] -= 1e-3f * mean / (1 - powf(0.9f, *step)) / (sqrtf(square / (1 - powf(0.999f, *step))) + 1e-8f);
}
