use graph_runtime::prelude::*;

#[cuda_graph]
struct Step;

fn main() {}
