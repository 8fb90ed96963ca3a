//! A chain of library calls whose launchers ask for overlap themselves.

use crate::fields::{self, noise};
use crate::harness::{Result, Row};
use crate::raw::{self, RawGraph};
use graph_runtime::Library;
use graph_runtime::cudarc::driver::{CudaFunction, CudaStream};
use graph_runtime::prelude::*;
use kernels::habits::MODULE;

const CALLS: usize = 128;
const LEN: usize = 4096;

/// What a library keeps in its handle.
struct Launcher {
    kernel: CudaFunction,
    can_overlap: bool,
}

impl Launcher {
    fn launch(&self, to: u64, from: u64, stream: &CudaStream) -> Result<()> {
        let launch = match self.can_overlap {
            true => raw::launch_programmatic,
            false => raw::launch,
        };
        launch(
            &self.kernel,
            [LEN, 1],
            [256, 1],
            &[&to, &from, &LEN],
            stream,
        )
    }
}

fn smooth<'a>(
    library: &'a Library<Launcher>,
    to: &'a mut Slice<f32>,
    from: &'a Slice<f32>,
) -> impl Operation + 'a {
    // SAFETY: the kernel reads `from` and writes `to`, which have `LEN` elements.
    unsafe {
        library.call((to, from), |launcher, (to, from), stream| {
            let launched = launcher.launch(to.as_ptr() as u64, from.as_ptr() as u64, stream);
            Ok(launched.map_err(|error| error.to_string())?)
        })
    }
}

#[cuda_graph]
fn chain(library: &Library<Launcher>, [x, y]: &mut [Buffer<f32>; 2]) {
    for _ in 0..CALLS / 2 {
        smooth(library, &mut y, &x);
        smooth(library, &mut x, &y);
    }
}

pub fn run(device: &Device) -> Result<Vec<Row>> {
    let stream = raw::stream_of(device)?;
    let [kernel] = raw::load(&stream, &MODULE, ["smooth_eagerly"])?;
    let launcher = Launcher {
        kernel,
        can_overlap: stream.context().compute_capability()?.0 >= 9,
    };
    let start = [noise(LEN, 1.0), vec![0.0; LEN]];
    let (duel, [x, y]) = fields::duel(device, "eager_library", 1, start)?;
    let replay = RawGraph::capture(&stream, || {
        (0..CALLS / 2).try_for_each(|_| {
            launcher.launch(y, x, &stream)?;
            launcher.launch(x, y, &stream)
        })
    })?;
    let library = Library::new(device, launcher)?;
    duel.run(device, replay, |graph, state| {
        graph.launch(chain(&library, &mut state.buffers))
    })
}
