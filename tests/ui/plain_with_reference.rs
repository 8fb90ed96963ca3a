use graph_runtime::prelude::*;

#[derive(Clone, Copy, Plain)]
#[repr(C)]
struct Particle {
    name: &'static str,
}

fn main() -> Result<(), Error> {
    Device::host().zeros::<Particle>(4).map(drop)
}
