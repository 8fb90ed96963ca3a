use graph_runtime::prelude::*;

#[cuda_graph(streams(auto))]
fn annotated(x: &mut Slice<u32>) {
    #[stream(a)]
    fill(&mut x, 1);
    wait!(b, record!(a));
}

#[cuda_graph(streams(auto, side))]
fn mixed(x: &mut Slice<u32>) {
    #[stream(side)]
    fill(&mut x, 1);
}

fn main() {}
