use graph_runtime::prelude::*;

#[cuda_graph(streams(a, b))]
fn step(x: &mut Slice<u32>, y: &mut Slice<u32>) {
    #[stream(a)]
    copy(&mut y, &x);
    #[stream(b)]
    fill(&mut x, 1);
}

fn main() {}
