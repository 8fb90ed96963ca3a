use graph_runtime::prelude::*;

struct Holder<O> {
    operation: O,
}

#[cuda_graph]
fn step<O: Operation>(holder: Holder<O>, pair: (O, O), boxed: Box<O>, x: &mut Slice<u32>) {
    holder.operation;
    pair.0;
    *boxed;
    (1, fill(x, 1));
    [fill(x, 2)];
    loop {
        break fill(x, 3);
    };
}

fn main() {}
