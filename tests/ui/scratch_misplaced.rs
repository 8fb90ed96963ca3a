use graph_runtime::prelude::*;

fn helper() {
    let _outside = scratch!(f32, 4);
}

#[cuda_graph]
fn untyped() {
    let _no_element = scratch!(4);
}

fn main() {}
