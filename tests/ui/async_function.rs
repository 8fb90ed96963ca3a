use graph_runtime::prelude::*;

#[cuda_graph]
async fn step(x: &mut Slice<u32>) {
    fill(&mut x, 1);
}

fn main() {}
