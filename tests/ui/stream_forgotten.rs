use graph_runtime::prelude::*;

#[cuda_graph(streams(a))]
fn step(x: &mut Slice<u32>, y: &mut Slice<u32>) {
    #[stream(a)]
    fill(&mut x, 1);
    copy(&mut y, &x);
}

struct Cache;

impl Cache {
    #[cuda_graph]
    fn insert(&self, x: &mut Slice<u32>) {
        fill(&mut x, 7);
    }
}

#[cuda_graph(streams(a))]
fn remember(x: &mut Slice<u32>) {
    #[stream(a)]
    fill(&mut x, 1);
    Cache.insert(x);
}

fn main() {}
