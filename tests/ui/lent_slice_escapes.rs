use graph_runtime::cudarc::driver::CudaSlice;
use graph_runtime::prelude::*;

fn first(device: &Device, x: &CudaSlice<u32>) -> Result<u32, Error> {
    let lent = device.lend(|scope| scope.read(x));
    Ok(lent.to_vec()?[0])
}

fn main() {}
