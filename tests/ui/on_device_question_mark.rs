use graph_runtime::prelude::*;

#[cuda_graph]
fn step(text: &str, flag: &Slice<u32>, x: &mut Slice<u32>) -> Result<(), std::num::ParseIntError> {
    while on_device!(&flag) {
        fill(&mut x, 1);
        fill(&mut x, text.parse()?);
    }
    Ok(())
}

fn main() {}
