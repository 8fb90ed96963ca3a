use graph_runtime::prelude::*;

#[cuda_graph(streams(upload))]
fn step(x: &mut Slice<u32>) {
    #[stream(uplaod)]
    fill(&mut x, 1);
}

fn main() {}
