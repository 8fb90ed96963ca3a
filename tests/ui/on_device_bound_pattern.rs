use graph_runtime::prelude::*;

#[cuda_graph]
fn step(flag: &Slice<u32>, x: &mut Slice<u32>) {
    match on_device!(&flag) {
        0 => fill(&mut x, 1),
        other => fill(&mut x, other),
    }
}

fn main() {}
