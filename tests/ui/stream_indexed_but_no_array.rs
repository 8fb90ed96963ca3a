use graph_runtime::prelude::*;

#[cuda_graph(streams(lane))]
fn step(k: usize, x: &mut Slice<u32>) {
    #[stream(lane[k])]
    fill(&mut x, 1);
}

fn main() {}
