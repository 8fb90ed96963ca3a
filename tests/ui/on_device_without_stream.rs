use graph_runtime::prelude::*;

#[cuda_graph(streams(a))]
fn step(flag: &Slice<u32>, x: &mut Slice<u32>) {
    if on_device!(&flag) {
        #[stream(a)]
        fill(&mut x, 1);
    }
}

fn main() {}
