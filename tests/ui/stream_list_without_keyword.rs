use graph_runtime::prelude::*;

#[cuda_graph(a, b)]
fn step(x: &mut Slice<u32>) {
    #[stream(a)]
    fill(&mut x, 1);
}

fn main() {}
