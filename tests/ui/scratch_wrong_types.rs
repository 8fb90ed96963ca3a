use graph_runtime::prelude::*;

#[cuda_graph]
fn step(rows: u32) {
    let _names = scratch!(String, 4);
    let _rows = scratch!(f32, rows);
}

fn main() {}
