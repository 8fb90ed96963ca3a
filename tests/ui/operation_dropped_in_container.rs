use graph_runtime::prelude::*;

fn checked(x: &mut Slice<u32>) -> Result<impl Operation, Error> {
    Ok(fill(x, 1))
}

#[cuda_graph(streams(a))]
fn step(x: &mut Slice<u32>, bias: Option<&mut Slice<u32>>, parts: &mut [Buffer<u32>]) {
    #[stream(a)]
    fill(&mut x, 7);
    bias.map(|bias| fill(bias, 7));
    Box::new(fill(x, 7));
    checked(x);
    parts.iter_mut().map(|part| fill(part, 7));
    parts.iter_mut().for_each(|part| {
        fill(part, 7);
    });
}

fn main() {}
