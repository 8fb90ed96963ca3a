use graph_runtime::prelude::*;

#[cuda_graph]
fn step(x: &mut Slice<u32>) -> usize {
    fill(&mut x, 1);
    x.len()
}

fn main() {}
