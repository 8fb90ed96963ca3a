//! Kernels that Triton and Numba compiled, as nodes of one graph. It needs a GPU.
//!
//! ```sh
//! python examples/python_kernels/from_triton.py > triton.ptx
//! python examples/python_kernels/from_numba.py > numba.ptx
//! cargo run --release --example python_kernels triton.ptx numba.ptx
//! ```

use graph_runtime::RuntimeModule;
use graph_runtime::library::Arguments;
use graph_runtime::prelude::*;

const NULL: u64 = 0;
/// Numba puts a kernel in a namespace that is named after its Python module.
const SCALE: &str = "__main__::scale";

/// The seven parameters that Numba makes of a contiguous array with one dimension: two that kernels
/// do not use, the number of elements, their size, the data, the shape and the stride.
fn numba_array(x: &mut Slice<f32>) -> impl Arguments {
    let len = x.len();
    let size = size_of::<f32>();
    (NULL, NULL, len, size, x, len, size)
}

#[cuda_graph]
fn step(triton: &RuntimeModule, numba: &RuntimeModule, factor: f32, x: &mut Slice<f32>) {
    let n = i32::try_from(x.len()).expect("the length fits Triton's `i32`");
    // Triton drops `constexpr` parameters and adds two scratch pointers. A block has 32 threads for
    // each of its `num_warps`.
    // SAFETY: the types are those in `from_triton.py`, and the kernel masks what lies past `n`.
    unsafe { triton.call("add_one", (&mut x, n, NULL, NULL)) }
        .grid((n as u32).div_ceil(1024))
        .block(4 * 32);
    // SAFETY: the types are those in `from_numba.py`, and the kernel checks its index.
    unsafe { numba.call(SCALE, (numba_array(&mut x), factor)) }
        .grid((n as u32).div_ceil(256))
        .block(256);
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let read = |argument| {
        let path = std::env::args_os().nth(argument);
        let path = path.ok_or("give the files of Triton's PTX and of Numba's")?;
        std::fs::read_to_string(&path).map_err(|error| format!("{path:?}: {error}"))
    };
    let device = Device::cuda(0)?;
    let triton = RuntimeModule::from_ptx(&device, &read(1)?, &["add_one"])?;
    let numba = RuntimeModule::from_ptx(&device, &read(2)?, &[SCALE])?;

    let mut x = device.zeros(5000)?;
    let mut graph = Graph::new(&device);
    for factor in [2.0, 3.0, 4.0] {
        graph.launch(step(&triton, &numba, factor, &mut x))?;
    }
    assert_eq!(x.to_vec()?, [40.0; 5000]);
    println!("verified");
    Ok(())
}
