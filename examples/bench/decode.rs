//! A chain of 256 small kernels for each step, as in decoding tokens. The host waits after every
//! step, so the time to patch is not hidden.

use crate::harness::{Contest, Result, Row, hash_all, seed, tuning_note, warm_up};
use crate::raw::{self, Call, RawGraph};
use graph_runtime::prelude::*;
use kernels::workloads::{LAYER_WORDS, MODULE, layer};

pub const LAYERS: usize = 256;
const STEPS: u32 = 64;

/// One kernel in `every` takes the position.
#[cuda_graph]
pub fn decode(position: u32, every: usize, [even, odd]: &mut [Buffer<u32>; 2]) {
    let (mut from, mut to) = (even, odd);
    for n in 0..LAYERS {
        layer(if n % every == 0 { position } else { 0 }, &from, &mut to);
        (from, to) = (to, from);
    }
}

pub fn run(device: &Device, case: &'static str, every: usize) -> Result<Vec<Row>> {
    let mut state = [device.zeros(LAYER_WORDS)?, device.zeros(LAYER_WORDS)?];
    let stream = raw::stream_of(device)?;
    let [function] = raw::load(&stream, &MODULE, ["layer"])?;
    let buffers = [
        raw::address(device, &state[0])?,
        raw::address(device, &state[1])?,
    ];
    let call = |n: usize, position: u32| {
        let position = if n.is_multiple_of(every) { position } else { 0 };
        Call::new(
            &function,
            32,
            256,
            &[position.into(), buffers[n % 2], buffers[1 - n % 2]],
        )
    };
    let issue = |position| (0..LAYERS).try_for_each(|n| call(n, position).launch(&stream));
    let recaptured = RawGraph::capture(&stream, || issue(0))?.instantiate()?;
    let (chain, mut nodes) = (RawGraph::new()?, Vec::new());
    for n in 0..LAYERS {
        nodes.push(chain.add(&call(n, 0), &nodes[n.saturating_sub(1)..])?);
    }
    let chain = chain.instantiate()?;
    let each_step = |step: &dyn Fn(u32) -> Result<()>| {
        (1..=STEPS).try_for_each(|position| step(position).and_then(|()| raw::synchronize(&stream)))
    };
    let (mut graph, mut positions) = (Graph::new(device), 1..);
    warm_up(|| graph.launch(decode(positions.next().unwrap_or(0), every, &mut state)))?;

    let mut contest = Contest {
        case,
        steps: STEPS as usize,
        rounds: 9,
        state,
        reset: |state| seed(state),
        digest: |state| hash_all(state),
        variants: Vec::new(),
    };
    contest.variant("streams", |_| each_step(&issue));
    contest.variant("recapture", |_| {
        each_step(&|position| {
            recaptured.update(&RawGraph::capture(&stream, || issue(position))?)?;
            recaptured.launch(&stream)
        })
    });
    contest.variant("set_params", |_| {
        each_step(&|position| {
            (0..LAYERS)
                .step_by(every)
                .try_for_each(|n| chain.set_params(nodes[n], &call(n, position)))?;
            chain.launch(&stream)
        })
    });
    contest.variant("launch", |state| {
        Ok((1..=STEPS)
            .try_for_each(|position| graph.launch(decode(position, every, state))?.wait())?)
    });
    let mut rows = contest.run(device)?;
    rows[3].note = tuning_note(&graph);
    Ok(rows)
}
