//! 256 MiB of pinned memory goes up, through a kernel, and down again.

use crate::harness::{Contest, Result, Row, hash};
use crate::raw::{self, Call};
use graph_runtime::prelude::*;
use kernels::workloads::{MODULE, process};

const WORDS: usize = 64 << 20;
const CHUNKS: usize = 64;
const ROUNDS: u32 = 300;
/// Only every so many words are reset and compared, which still covers each chunk many times.
const SAMPLE: usize = 251;

struct State {
    input: Pinned<u32>,
    data: Buffer<u32>,
    output: Pinned<u32>,
}

#[cuda_graph(streams(lane[4]))]
fn pipeline(
    State {
        input,
        data,
        output,
    }: &mut State,
) {
    let size = WORDS / CHUNKS;
    let chunks = input
        .chunks(size)
        .zip(data.chunks_mut(size))
        .zip(output.chunks_mut(size));
    for (k, ((input, data), output)) in chunks.enumerate() {
        #[stream(lane[k % 4])]
        {
            copy(&mut data, &input);
            process(&mut data, ROUNDS);
            copy(&mut output, &data);
        }
    }
}

pub fn run(device: &Device) -> Result<Vec<Row>> {
    let mut state = State {
        input: device.pinned(WORDS)?,
        data: device.zeros(WORDS)?,
        output: device.pinned(WORDS)?,
    };
    (0u32..)
        .zip(state.input.write()?)
        .for_each(|(index, word)| *word = index.wrapping_mul(2_246_822_519) | 1);
    let (input, output) = (
        state.input.read()?.as_ptr() as u64,
        state.output.write()?.as_mut_ptr() as u64,
    );
    let (data, main) = (raw::address(device, &state.data)?, raw::stream_of(device)?);
    let (streams, event) = (
        [main.clone(), main.fork()?, main.fork()?, main.fork()?],
        main.context().new_event(None)?,
    );
    let [function] = raw::load(&main, &MODULE, ["process"])?;
    let issue = |chunks: usize| {
        let (words, sides) = (WORDS / chunks, &streams[1..chunks.min(4)]);
        sides
            .iter()
            .try_for_each(|side| raw::order(&event, &main, side))?;
        for (k, stream) in streams.iter().cycle().take(chunks).enumerate() {
            let at = (k * words * 4) as u64;
            raw::copy(data + at, input + at, words * 4, stream)?;
            Call::new(
                &function,
                words as u32 / 256,
                256,
                &[data + at, ROUNDS.into(), words as u64],
            )
            .launch(stream)?;
            raw::copy(output + at, data + at, words * 4, stream)?;
        }
        sides
            .iter()
            .try_for_each(|side| raw::order(&event, side, &main))
    };
    let mut graph = Graph::new(device);

    let mut contest = Contest {
        case: "pipeline",
        steps: 1,
        rounds: 15,
        state,
        reset: |state| {
            state
                .output
                .write()?
                .iter_mut()
                .step_by(SAMPLE)
                .for_each(|word| *word = 0);
            Ok(())
        },
        digest: |state| {
            Ok(hash(
                &state
                    .output
                    .read()?
                    .iter()
                    .step_by(SAMPLE)
                    .copied()
                    .collect::<Vec<_>>(),
            ))
        },
        variants: Vec::new(),
    };
    contest.variant("serial", |_| issue(1));
    contest.variant("streams", |_| issue(CHUNKS));
    contest.variant("launch", |state| {
        Ok(graph.launch(pipeline(state)).map(drop)?)
    });
    contest.run(device)
}
