use graph_runtime::prelude::*;

#[cuda_graph(streams(a))]
fn step(parts: &mut [Buffer<u32>]) {
    parts.iter_mut().for_each(|part| {
        #[stream(a)]
        fill(&mut part, 1);
    });
}

fn main() {}
