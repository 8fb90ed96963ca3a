use graph_runtime::{Scratch, prelude::*};

#[cuda_graph]
fn keep<'a>(out: &mut Option<Scratch<'a, f32>>) {
    *out = Some(scratch!(f32, 4));
}

fn main() {}
