// Soft discs of diameter 1 in a periodic square, with a list of neighbours for each.

#include "grid.cuh"

constexpr unsigned CELL_ROOM = 8, LIST_ROOM = 15;

struct World {
  float side, skin, stiffness, time_step;
  unsigned cells_across;
};

struct Particle {
  float position[2], velocity[2];
};

struct Cell {
  unsigned count, members[CELL_ROOM];
};

struct List {
  float anchor[2];
  unsigned count, neighbours[LIST_ROOM];
};

struct Counts {
  unsigned steps, rebuilds;
};

// The shortest way from `b` to `a`.
__device__ float2 offset(World world, const float* a, const float* b) {
  float x = a[0] - b[0], y = a[1] - b[1];
  return {x - world.side * rintf(x / world.side), y - world.side * rintf(y / world.side)};
}

__device__ float length(float2 v) { return sqrtf(v.x * v.x + v.y * v.y); }

// The cell that lies `right` and `up` of the one that holds `position`; each is 0, 1 or 2, less 1.
__device__ unsigned cell_near(World world, const float* position, unsigned right, unsigned up) {
  unsigned across = world.cells_across;
  unsigned x = position[0] / world.side * across, y = position[1] / world.side * across;
  return (y + across + up - 1) % across * across + (x + across + right - 1) % across;
}

extern "C" __global__ void sort_into_cells(World world, const Particle* particles, Cell* cells, unsigned n) {
  unsigned own = thread_index();
  if (own >= n) return;
  Cell& cell = cells[cell_near(world, particles[own].position, 1, 1)];
  unsigned at = atomicAdd(&cell.count, 1);
  if (at < CELL_ROOM) cell.members[at] = own;
}

extern "C" __global__ void list_neighbours(World world, const Particle* particles, const Cell* cells, List* lists,
                                           unsigned* overflows, unsigned n) {
  unsigned own = thread_index();
  if (own >= n) return;
  const float* position = particles[own].position;
  List list = {{position[0], position[1]}};
  for (unsigned around = 0; around < 9; around++) {
    const Cell& cell = cells[cell_near(world, position, around % 3, around / 3)];
    if (cell.count > CELL_ROOM) atomicAdd(overflows, 1);
    for (unsigned member = 0; member < min(cell.count, CELL_ROOM); member++) {
      unsigned other = cell.members[member];
      if (other == own || other >= n) continue;
      if (length(offset(world, position, particles[other].position)) >= 1 + world.skin) continue;
      if (list.count == LIST_ROOM) {
        atomicAdd(overflows, 1);
        continue;
      }
      // A cell's members come in any order. Sorted lists make every run add its forces alike.
      unsigned at = list.count++;
      for (; at > 0 && list.neighbours[at - 1] > other; at--) list.neighbours[at] = list.neighbours[at - 1];
      list.neighbours[at] = other;
    }
  }
  lists[own] = list;
}

extern "C" __global__ void accelerate(World world, Particle* particles, const List* lists, unsigned n) {
  unsigned own = thread_index();
  if (own >= n) return;
  float2 push = {};
  for (unsigned at = 0; at < min(lists[own].count, LIST_ROOM); at++) {
    unsigned other = min(lists[own].neighbours[at], n - 1);
    float2 away = offset(world, particles[own].position, particles[other].position);
    float distance = length(away);
    if (distance < 1) push.x += away.x * (1 / distance - 1), push.y += away.y * (1 / distance - 1);
  }
  particles[own].velocity[0] += world.stiffness * world.time_step * push.x;
  particles[own].velocity[1] += world.stiffness * world.time_step * push.y;
}

extern "C" __global__ void drift(World world, Particle* particles, const List* lists, unsigned* is_stale, unsigned n) {
  unsigned own = thread_index();
  if (own >= n) return;
  Particle& particle = particles[own];
  for (int axis = 0; axis < 2; axis++) {
    float moved = particle.position[axis] + world.time_step * particle.velocity[axis];
    particle.position[axis] = moved - world.side * floorf(moved / world.side);
  }
  if (length(offset(world, particle.position, lists[own].anchor)) > world.skin / 2) atomicOr(is_stale, 1);
}

extern "C" __global__ void finish_rebuild(Counts* counts, unsigned* is_stale) {
  counts->rebuilds++;
  *is_stale = 0;
}

extern "C" __global__ void finish_step(Counts* counts, volatile unsigned* progress) { *progress = ++counts->steps; }
