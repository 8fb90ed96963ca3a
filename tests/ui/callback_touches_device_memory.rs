use graph_runtime::prelude::*;

#[cuda_graph]
fn step(x: &mut Slice<u32>) {
    callback(&mut x, |_| ());
}

fn main() {}
