use graph_runtime::prelude::*;

#[cuda_graph]
fn step(log: &mut Vec<u32>, flag: &Slice<u32>) {
    while on_device!(&flag) {
        log.push(1);
    }
}

fn main() {}
