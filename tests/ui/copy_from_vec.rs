use graph_runtime::prelude::*;

#[cuda_graph]
fn step(x: &mut Slice<u32>) {
    let values = vec![1, 2, 3];
    copy(&mut x, &values);
}

fn main() {}
