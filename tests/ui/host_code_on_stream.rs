use graph_runtime::prelude::*;

#[cuda_graph]
fn step(log: &mut Vec<u32>, x: &mut Slice<u32>) {
    fill(&mut x, 1);
    log.push(1);
}

fn main() {}
