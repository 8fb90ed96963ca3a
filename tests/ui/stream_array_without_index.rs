use graph_runtime::prelude::*;

#[cuda_graph(streams(lane[4]))]
fn step(x: &mut Slice<u32>) {
    #[stream(lane)]
    fill(&mut x, 1);
}

fn main() {}
