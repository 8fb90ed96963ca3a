use graph_runtime::prelude::*;

#[cuda_graph]
fn step(x: &mut Slice<u32>) {
    fill(&mut x, 1);
}

fn main() -> Result<(), Error> {
    let device = Device::host();
    let mut x = device.zeros(4)?;
    let operation = step(&mut x);
    drop(x);
    Graph::new(&device).launch(operation)?;
    Ok(())
}
