use graph_runtime::prelude::*;

macro_rules! set {
    ($x:expr) => {
        fill($x, 7)
    };
}

macro_rules! maybe_set {
    ($x:expr) => {
        $x.map(|x| fill(x, 7))
    };
}

#[cuda_graph]
fn step(twice: bool, x: &mut Slice<u32>, bias: Option<&mut Slice<u32>>) {
    set!(x);
    maybe_set!(bias);
    match twice {
        true => set!(x),
        false => set!(&mut x[1..]),
    };
}

fn main() {}
