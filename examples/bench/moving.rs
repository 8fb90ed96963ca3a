//! Work whose slices move at every step, so that no graph fits twice, against plain launches.

use crate::habits;
use crate::harness::{Result, Row, STEADY, representative};
use crate::raw::{self, Call};
use graph_runtime::prelude::*;
use kernels::workloads::{self, process};

const KERNELS: usize = 200;
const PAGES: usize = 64;
const PAGE_WORDS: usize = 256;
const STEPS: usize = 128;
/// The rectangle and the pitch of its destination, in words.
const WIDTH: usize = 16;
const ROWS: usize = 8;
const PITCH: usize = 1024;

/// Where each kernel of a step finds its page, in words.
fn pages_of(step: usize) -> impl Iterator<Item = usize> {
    let mut random = fastrand::Rng::with_seed(step as u64);
    (0..KERNELS).map(move |_| random.usize(..PAGES) * PAGE_WORDS)
}

/// The inferred edges are new at every step.
#[cuda_graph(streams(auto))]
fn random_pages(step: usize, x: &mut Slice<u32>) {
    for start in pages_of(step) {
        process(&mut x[start..][..PAGE_WORDS], 1);
    }
}

/// The driver cannot patch this copy.
#[cuda_graph]
fn moving_rectangle(step: usize, x: &mut Slice<u32>, from: &Slice<u32, OnHost>) {
    copy_2d(&mut x[step..], PITCH, &from, WIDTH, WIDTH, ROWS);
    for start in pages_of(0) {
        process(&mut x[start..][..PAGE_WORDS], 1);
    }
}

/// The worse of the two bodies stands for the case.
pub fn run(device: &Device) -> Result<Vec<Row>> {
    let stream = raw::stream_of(device)?;
    let [function] = raw::load(&stream, &workloads::MODULE, ["process"])?;
    let mut rectangle = device.pinned::<u32>(WIDTH * ROWS)?;
    rectangle.write()?.fill(3);
    let from = rectangle.read()?.as_ptr();
    let contest = |has_rectangle: bool| {
        let (state, addresses) = habits::buffers(device, 1, PAGES * PAGE_WORDS)?;
        let address_of = |word: usize| addresses[0] + 4 * word as u64;
        let on_stream = |_: &mut _, step| {
            if has_rectangle {
                let to = (address_of(step), 4 * PITCH);
                raw::upload_2d(to, from.cast(), 4 * WIDTH, ROWS, &stream)?;
            }
            pages_of(if has_rectangle { 0 } else { step }).try_for_each(|start| {
                let arguments = [address_of(start), 1, PAGE_WORDS as u64];
                Call::new(&function, 1, 256, &arguments).launch(&stream)
            })
        };
        habits::duel("moving_slices", STEPS, state).run_steps(
            device,
            STEADY,
            0..,
            ("streams", on_stream),
            |graph, state, step| {
                match has_rectangle {
                    true => graph.launch(moving_rectangle(step, &mut state[0], &rectangle))?,
                    false => graph.launch(random_pages(step, &mut state[0]))?,
                };
                Ok(())
            },
        )
    };
    Ok(representative(vec![contest(false)?, contest(true)?], 0))
}
