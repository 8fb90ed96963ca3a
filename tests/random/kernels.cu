// Kernels that take as long as they are told to, so that a missing edge changes the result.

#include "../../kernels/cuda/grid.cuh"

__constant__ unsigned PRIMES[4] = {3, 5, 7, 11};

__device__ void spin(unsigned cycles) {
  for (long long start = clock64(); clock64() - start < cycles;) {
  }
}

// Reads early, through the read-only cache, and writes late.
extern "C" __global__ void mix(unsigned* __restrict__ to, const unsigned* __restrict__ from,
                               unsigned salt, unsigned cycles, unsigned n) {
  unsigned t = thread_index();
  if (t >= n) return;
  unsigned value = to[t] * 31 + from[n - 1 - t] + salt;
  spin(cycles + (value & 1));
  to[t] = value;
}

// Reads late, and from a constant table.
extern "C" __global__ void blend(unsigned* to, const unsigned* from, unsigned salt,
                                 unsigned cycles, unsigned n) {
  unsigned t = thread_index();
  if (t >= n) return;
  spin(cycles);
  to[t] = to[t] * (PRIMES[0] + 14) + (from[t] ^ salt);
}

// A read-only load after a store keeps this one on plain edges until its variant has had a trial.
extern "C" __global__ void look_up(unsigned* to, const unsigned* from, unsigned salt,
                                   unsigned cycles, unsigned n) {
  unsigned t = thread_index();
  if (t >= n) return;
  spin(cycles);
  unsigned old = atomicExch(&to[t], salt);
  to[t] = old * PRIMES[__ldg(from + t) % 4] + salt;
}

extern "C" __global__ void add(unsigned* to, const unsigned* __restrict__ from, unsigned salt,
                               unsigned cycles, unsigned n) {
  unsigned t = thread_index();
  if (t >= n) return;
  spin(cycles);
  atomicAdd(&to[t], from[t] ^ salt);
}

extern "C" __global__ void decide(unsigned* to, const unsigned* from, unsigned salt,
                                  unsigned cycles, unsigned n) {
  unsigned t = thread_index();
  if (t >= n) return;
  spin(cycles);
  assert(n > 0);
  to[t] = (to[t] + from[t] + salt) % 4;
}

extern "C" __global__ void count_down(unsigned* counter) {
  if (*counter > 0) *counter -= 1;
}
