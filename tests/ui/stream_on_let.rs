use graph_runtime::prelude::*;

#[cuda_graph(streams(a))]
fn step(x: &mut Slice<u32>) {
    #[stream(a)]
    let one = 1;
    #[stream(a)]
    fill(&mut x, one);
}

fn main() {}
