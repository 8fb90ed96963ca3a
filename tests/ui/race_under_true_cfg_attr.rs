use graph_runtime::prelude::*;

#[cuda_graph(streams(a, b))]
fn step(x: &mut Slice<u32>) {
    #[stream(a)]
    fill(&mut x, 1);
    #[cfg_attr(true, stream(b))]
    #[cfg_attr(not(true), stream(a))]
    fill(&mut x, 2);
}

fn main() {}
