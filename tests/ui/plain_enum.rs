use graph_runtime::prelude::*;

#[derive(Clone, Copy, Plain)]
#[repr(C)]
enum Particle {
    Electron,
}

fn main() -> Result<(), Error> {
    Device::host().zeros::<Particle>(4).map(drop)
}
