//! A breadth-first search of an undirected graph in compressed rows.

use graph_runtime::prelude::*;

/// The depth of a vertex that has not been reached.
pub const UNSEEN: u32 = u32::MAX;

/// Where a search stands.
#[derive(Clone, Copy, Debug, Default, Plain)]
#[repr(C)]
pub struct Search {
    /// The depth of the frontier.
    pub depth: u32,
    /// Vertices in the frontier.
    pub frontier_size: u32,
    /// Vertices found for the next frontier so far.
    pub next_size: u32,
    /// How many frontiers were large enough for [`pull`].
    pub dense_levels: u32,
}

#[cuda_kernels(source = "cuda/bfs.cu", module = MODULE)]
unsafe extern "C" {
    /// Finds the next frontier from the frontier's side, which suits a small one.
    #[requires(offsets.len() == depths.len() + 1)]
    #[launch(grid = n.div_ceil(256), block = 256)]
    #[twin(push_twin)]
    pub safe fn push(
        offsets: &[u32],
        edges: &[u32],
        frontier: &[u32],
        depths: &mut [u32],
        next: &mut [u32],
        search: &mut Search,
        #[len(edges)] count: u32,
        #[len(frontier, depths, next)] n: u32,
    );

    /// Finds the next frontier from the side of the unseen vertices, which suits a large one.
    #[requires(offsets.len() == depths.len() + 1)]
    #[launch(grid = n.div_ceil(256), block = 256)]
    #[twin(pull_twin)]
    pub safe fn pull(
        offsets: &[u32],
        edges: &[u32],
        depths: &mut [u32],
        next: &mut [u32],
        search: &mut Search,
        #[len(edges)] count: u32,
        #[len(depths, next)] n: u32,
    );

    /// Moves on to the next level, and writes the flags that steer the search.
    #[launch(grid = 1, block = 1)]
    #[twin(finish_level_twin)]
    pub safe fn finish_level(
        search: &mut Search,
        dense_above: u32,
        size: &mut u32,
        is_dense: &mut u32,
    );
}

fn neighbours<'a>(offsets: &[u32], edges: &'a [u32], vertex: usize) -> &'a [u32] {
    &edges[offsets[vertex] as usize..offsets[vertex + 1] as usize]
}

fn reach(vertex: u32, depths: &mut [u32], next: &mut [u32], search: &mut Search) {
    depths[vertex as usize] = search.depth + 1;
    next[search.next_size as usize] = vertex;
    search.next_size += 1;
}

#[allow(clippy::too_many_arguments, reason = "they are the kernel's")]
fn push_twin(
    offsets: &[u32],
    edges: &[u32],
    frontier: &[u32],
    depths: &mut [u32],
    next: &mut [u32],
    search: &mut Search,
    _: u32,
    _: u32,
) {
    for &vertex in &frontier[..search.frontier_size as usize] {
        for &neighbour in neighbours(offsets, edges, vertex as usize) {
            if depths[neighbour as usize] == UNSEEN {
                reach(neighbour, depths, next, search);
            }
        }
    }
}

fn pull_twin(
    offsets: &[u32],
    edges: &[u32],
    depths: &mut [u32],
    next: &mut [u32],
    search: &mut Search,
    _: u32,
    n: u32,
) {
    for vertex in 0..n {
        let is_in_frontier = |&other: &u32| depths[other as usize] == search.depth;
        if depths[vertex as usize] == UNSEEN
            && neighbours(offsets, edges, vertex as usize)
                .iter()
                .any(is_in_frontier)
        {
            reach(vertex, depths, next, search);
        }
    }
}

fn finish_level_twin(search: &mut Search, dense_above: u32, size: &mut u32, is_dense: &mut u32) {
    let Search {
        depth,
        next_size,
        dense_levels,
        ..
    } = *search;
    (*size, *is_dense) = (next_size, u32::from(next_size > dense_above));
    *search = Search {
        depth: depth + 1,
        frontier_size: next_size,
        next_size: 0,
        dense_levels: dense_levels + *is_dense,
    };
}
