use graph_runtime::prelude::*;

#[cuda_graph(streams(a))]
fn step(x: &mut Slice<u32>, y: &mut Slice<u32>) {
    #[stream(a)]
    fill(&mut x, 1);
    copy(&mut y, &x);
}

fn main() {}
