//! Chains of 64 kernels in 16 sizes, where nothing changes and a replay is hard to beat. The size
//! that suits the product least stands for the case.

use crate::harness::{Contest, Result, Row, hash_slices, representative, tuning_note, warm_up};
use crate::raw::{self, Call, RawGraph};
use graph_runtime::prelude::*;
use kernels::workloads::{MODULE, blend};

const CHAIN: usize = 64;
/// Blocks, and rounds of arithmetic.
const SIZES: [(u32, u32); 8] = [
    (32, 0),
    (32, 2000),
    (128, 500),
    (512, 0),
    (512, 500),
    (1024, 500),
    (4096, 0),
    (65536, 0),
];

struct State {
    pairs: Vec<[Buffer<u32>; 2]>,
    /// For resetting the pairs.
    graph: Graph,
}

#[cuda_graph(streams(branch[4]))]
fn chains(rounds: u32, pairs: &mut [[Buffer<u32>; 2]]) {
    for (index, [even, odd]) in pairs.iter_mut().enumerate() {
        #[stream(branch[index])]
        for _ in 0..CHAIN / 2 {
            blend(&even, &mut odd, rounds);
            blend(&odd, &mut even, rounds);
        }
    }
}

pub fn run(device: &Device) -> Result<Vec<Row>> {
    let sizes = [1, 4]
        .into_iter()
        .flat_map(|branches| SIZES.map(|size| (branches, size)));
    let results = sizes
        .map(|(branches, size)| run_size(device, branches, size))
        .collect::<Result<Vec<_>>>()?;
    Ok(representative(results, 0))
}

fn run_size(device: &Device, branches: usize, (blocks, rounds): (u32, u32)) -> Result<Vec<Row>> {
    let (stream, words) = (raw::stream_of(device)?, blocks as usize * 256);
    let [function] = raw::load(&stream, &MODULE, ["blend"])?;
    let (replay, mut pairs) = (RawGraph::new()?, Vec::new());
    for _ in 0..branches {
        let pair = [device.zeros(words)?, device.zeros(words)?];
        let (buffers, mut last) = (
            [
                raw::address(device, &pair[0])?,
                raw::address(device, &pair[1])?,
            ],
            None,
        );
        for n in 0..CHAIN {
            let call = Call::new(
                &function,
                blocks,
                256,
                &[
                    buffers[n % 2],
                    buffers[1 - n % 2],
                    rounds.into(),
                    words as u64,
                ],
            );
            last = Some(replay.add(&call, last.as_slice())?);
        }
        pairs.push(pair);
    }
    let (replay, mut graph) = (replay.instantiate()?, Graph::new(device));
    warm_up(|| graph.launch(chains(rounds, &mut pairs)))?;

    let mut contest = Contest {
        case: "large_kernels",
        steps: CHAIN * branches,
        rounds: 21,
        state: State {
            pairs,
            graph: Graph::new(device),
        },
        reset: |State { pairs, graph }| {
            Ok(pairs
                .iter_mut()
                .try_for_each(|[even, _]| graph.launch(fill(even, 7)).map(drop))?)
        },
        // After 64 steps, these words depend on a good part of the rest.
        digest: |state| hash_slices(state.pairs.iter().map(|[even, _]| &even[..8192])),
        variants: Vec::new(),
    };
    contest.variant("replay", |_| replay.launch(&stream));
    contest.variant("launch", |state| {
        Ok(graph.launch(chains(rounds, &mut state.pairs)).map(drop)?)
    });
    let mut rows = contest.run(device)?;
    rows[0].note = format!("{branches} x {blocks} blocks, {rounds} rounds");
    rows[1].note = tuning_note(&graph);
    Ok(rows)
}
