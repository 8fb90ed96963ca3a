use graph_runtime::prelude::*;

#[cuda_graph]
fn step(out: &mut Pinned<u32>) {
    let value = 7;
    callback(&mut out, |out| out[0] = value);
}

fn main() {}
