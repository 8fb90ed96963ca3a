use graph_runtime::prelude::*;

#[derive(Clone, Copy, Plain)]
struct Particle {
    mass: f32,
}

fn main() -> Result<(), Error> {
    Device::host().zeros::<Particle>(4).map(drop)
}
