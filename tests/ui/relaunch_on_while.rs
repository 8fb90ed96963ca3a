use graph_runtime::prelude::*;

#[cuda_graph]
fn step(mut left: u32, x: &mut Slice<u32>) {
    #[relaunch]
    while left > 0 {
        fill(&mut x, left);
        left -= 1;
    }
}

fn main() {}
