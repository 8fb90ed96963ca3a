use graph_runtime::prelude::*;

trait Layer {
    #[cuda_graph(boxed)]
    fn forward(&self, x: &mut Slice<u32>);
}

impl Layer for u32 {
    #[cuda_graph]
    fn forward(&self, x: &mut Slice<u32>) {
        fill(&mut x, *self);
    }
}

#[cuda_graph(boxed, boxed)]
fn twice() {}

fn main() {}
