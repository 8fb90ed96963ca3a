use graph_runtime::prelude::*;

macro_rules! clear {
    ($($x:expr),+) => {
        $(fill($x, 0);)+
    };
}

#[cuda_graph]
fn step(x: &mut Slice<u32>) {
    clear!(x);
}

fn main() {}
