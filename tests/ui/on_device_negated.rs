use graph_runtime::prelude::*;

#[cuda_graph]
fn step(flag: &Slice<u32>, x: &mut Slice<u32>) {
    if !on_device!(&flag) {
        fill(&mut x, 1);
    }
}

fn main() {}
