// Two ways to advance a breadth-first search by one level, on an undirected graph in compressed rows.

#include "grid.cuh"

constexpr unsigned UNSEEN = ~0u;

struct Search {
  unsigned depth, frontier_size, next_size, dense_levels;
};

__device__ void enqueue(unsigned vertex, Search* search, unsigned* next, unsigned n) {
  unsigned at = atomicAdd(&search->next_size, 1);
  if (at < n) next[at] = vertex;
}

// Each vertex of the frontier claims its unseen neighbours.
extern "C" __global__ void push(const unsigned* offsets, const unsigned* edges, const unsigned* frontier,
                                unsigned* depths, unsigned* next, Search* search, unsigned count, unsigned n) {
  unsigned t = thread_index();
  if (t >= min(search->frontier_size, n) || frontier[t] >= n) return;
  for (unsigned at = offsets[frontier[t]]; at < min(offsets[frontier[t] + 1], count); at++)
    if (edges[at] < n && atomicCAS(&depths[edges[at]], UNSEEN, search->depth + 1) == UNSEEN)
      enqueue(edges[at], search, next, n);
}

// Each unseen vertex looks for a neighbour in the frontier.
extern "C" __global__ void pull(const unsigned* offsets, const unsigned* edges, volatile unsigned* depths,
                                unsigned* next, Search* search, unsigned count, unsigned n) {
  unsigned vertex = thread_index();
  if (vertex >= n || depths[vertex] != UNSEEN) return;
  for (unsigned at = offsets[vertex]; at < min(offsets[vertex + 1], count); at++)
    if (edges[at] < n && depths[edges[at]] == search->depth) {
      depths[vertex] = search->depth + 1;
      return enqueue(vertex, search, next, n);
    }
}

extern "C" __global__ void finish_level(Search* search, unsigned dense_above, unsigned* size, unsigned* is_dense) {
  *size = search->next_size;
  *is_dense = *size > dense_above;
  *search = {search->depth + 1, *size, 0, search->dense_levels + *is_dense};
}
