use graph_runtime::prelude::*;

fn main() {
    let _ = record!(a);
}
