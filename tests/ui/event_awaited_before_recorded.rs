use graph_runtime::prelude::*;

#[cuda_graph(streams(a, b))]
fn step(x: &mut Slice<u32>, y: &mut Slice<u32>) {
    wait!(b, filled);
    #[stream(b)]
    copy(&mut y, &x);
    #[stream(a)]
    fill(&mut x, 1);
    let filled = record!(a);
}

fn main() {}
