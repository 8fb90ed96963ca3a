use graph_runtime::prelude::*;

#[cuda_graph(streams(halo(urgent)))]
fn unnamed(x: &mut Slice<u32>) {
    #[stream(halo)]
    fill(&mut x, 1);
}

#[cuda_graph(streams(halo(priority = level)))]
fn not_constant(level: i32, x: &mut Slice<u32>) {
    #[stream(halo)]
    fill(&mut x, level as u32);
}

fn main() {}
