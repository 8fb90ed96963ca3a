use graph_runtime::prelude::*;

#[cuda_graph]
fn step(flag: &Slice<u32>, x: &mut Slice<u32>) {
    while on_device!(&flag) {
        fill(&mut x, 1);
        break;
    }
}

fn main() {}
