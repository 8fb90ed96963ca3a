//! A breadth-first search in one launch. The frontier's size stays on the device, which also picks
//! the kernel for each level.

mod common;

use graph_runtime::inspect::Plan;
use graph_runtime::prelude::*;
use kernels::bfs::{Search, UNSEEN, finish_level, pull, push};
use std::collections::VecDeque;

const VERTICES: usize = 200_000;
const EDGES: usize = 500_000;
const DENSE_ABOVE: u32 = VERTICES as u32 / 20;

struct Searcher {
    offsets: Buffer<u32>,
    edges: Buffer<u32>,
    depths: Buffer<u32>,
    frontier: Buffer<u32>,
    next: Buffer<u32>,
    search: Buffer<Search>,
    size: Buffer<u32>,
    is_dense: Buffer<u32>,
}

impl Searcher {
    #[cuda_graph]
    fn search_from(&mut self, source: usize) {
        let Self {
            offsets,
            edges,
            depths,
            frontier,
            next,
            search,
            size,
            is_dense,
        } = self;
        fill(&mut depths, UNSEEN);
        fill(&mut depths[source..=source], 0);
        fill(&mut frontier[..1], source as u32);
        fill(
            &mut search,
            Search {
                frontier_size: 1,
                ..Search::default()
            },
        );
        fill(&mut size, 1);
        fill(&mut is_dense, 0);

        while on_device!(&size) {
            if on_device!(&is_dense) {
                pull(&offsets, &edges, &mut depths, &mut next, &mut search);
            } else {
                push(
                    &offsets,
                    &edges,
                    &frontier,
                    &mut depths,
                    &mut next,
                    &mut search,
                );
            }
            finish_level(&mut search, DENSE_ABOVE, &mut size, &mut is_dense);
            copy(&mut frontier, &next);
        }
    }
}

fn random_graph() -> Vec<Vec<u32>> {
    let (mut random, mut neighbours) = (fastrand::Rng::with_seed(2), vec![Vec::new(); VERTICES]);
    for _ in 0..EDGES {
        let (a, b) = (random.usize(..VERTICES), random.usize(..VERTICES));
        neighbours[a].push(b as u32);
        neighbours[b].push(a as u32);
    }
    neighbours
}

fn reference(neighbours: &[Vec<u32>], source: usize) -> Vec<u32> {
    let (mut depths, mut queue) = (vec![UNSEEN; VERTICES], VecDeque::from([(source, 0)]));
    while let Some((vertex, depth)) = queue.pop_front() {
        if depths[vertex] == UNSEEN {
            depths[vertex] = depth;
            queue.extend(
                neighbours[vertex]
                    .iter()
                    .map(|&next| (next as usize, depth + 1)),
            );
        }
    }
    depths
}

fn main() -> Result<(), Error> {
    let device = common::device()?;
    let neighbours = random_graph();
    let mut offsets = vec![0];
    for list in &neighbours {
        offsets.push(offsets[offsets.len() - 1] + list.len() as u32);
    }
    let mut searcher = Searcher {
        offsets: device.upload(&offsets)?,
        edges: device.upload(&neighbours.concat())?,
        depths: device.zeros(VERTICES)?,
        frontier: device.zeros(VERTICES)?,
        next: device.zeros(VERTICES)?,
        search: device.zeros(1)?,
        size: device.zeros(1)?,
        is_dense: device.zeros(1)?,
    };
    println!("{}", Plan::of(&device, searcher.search_from(0))?);

    let (mut graph, mut is_right) = (Graph::new(&device), true);
    for source in [0, 77_777] {
        graph.launch(searcher.search_from(source))?;
        let Search {
            depth,
            dense_levels,
            ..
        } = searcher.search.to_vec()?[0];
        println!(
            "from {source}: {depth} levels, {dense_levels} of them by `pull`; {}",
            graph.stats()
        );
        is_right &= searcher.depths.to_vec()? == reference(&neighbours, source)
            && (1..depth).contains(&dense_levels);
    }

    common::time_beside_streams(&device, |graph| graph.launch(searcher.search_from(0)))?;
    common::verdict(
        is_right,
        "against a queue in plain Rust, with both kernels used",
    );
    Ok(())
}
