use graph_runtime::prelude::*;

#[cuda_graph(streams(upload, compute))]
fn step(x: &mut Slice<u32>, y: &mut Slice<u32>) {
    #[stream(upload)]
    fill(&mut x, 1);
    #[stream(compute)]
    copy(&mut y, &x);
    #[relaunch]
    #[stream(compute)]
    fill(&mut y, 2);
    #[stream(comptue)]
    fill(&mut y, 3);
}

// The function still exists, so this adds no error.
fn main() -> Result<(), Error> {
    let device = Device::host();
    let (mut x, mut y) = (device.zeros(4)?, device.zeros(4)?);
    Graph::new(&device).launch(step(&mut x, &mut y))?.wait()
}
