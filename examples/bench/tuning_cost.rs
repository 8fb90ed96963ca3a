//! The first thousand launches of a new graph, with tuning and without. The host waits for each, so
//! that the GPU's work hides none of what the trials cost.

use crate::duel::Duel;
use crate::habits::{self, triple_in_turns};
use crate::harness::{Result, Row, median, representative, tuning_note};
use crate::llama_shapes::{self, LLAMA_135M};
use graph_runtime::prelude::*;
use graph_runtime::{Launch, Options};
use std::time::Instant;

const CASE: &str = "tuning_cost";
const LAUNCHES: u32 = 1000;

/// Wide kernels that leave tuning little to gain, and a decode step. The worse stands for the case.
pub fn run(device: &Device) -> Result<Vec<Row>> {
    let (state, _) = habits::buffers(device, 2, 1 << 20)?;
    let loops = first_launches(device, 3, habits::duel(CASE, 1, state), |graph, state| {
        graph.launch(triple_in_turns(528, state))
    })?;
    let weights = LLAMA_135M.weights(device)?;
    let duel = llama_shapes::duel(device, CASE, LLAMA_135M)?;
    let decode = first_launches(device, 1, duel, |graph, state| {
        graph.launch(llama_shapes::step(LLAMA_135M, &weights, state))
    })?;
    Ok(representative(vec![loops, decode], 0))
}

fn first_launches<S>(
    device: &Device,
    rounds: usize,
    mut duel: Duel<S>,
    launch: impl Fn(&mut Graph, &mut S) -> std::result::Result<Launch, Error>,
) -> Result<Vec<Row>> {
    let (mut times, mut digests) = ([Vec::new(), Vec::new()], Vec::new());
    let mut notes = [String::new(), String::new()];
    for is_tuned in [false, true].repeat(rounds) {
        (duel.reset)(&mut duel.state)?;
        let mut graph = Graph::with_options(device, Options::new().tuning(is_tuned));
        // Both variants pay for this launch's build.
        launch(&mut graph, &mut duel.state)?.wait()?;
        let (start, variant) = (Instant::now(), usize::from(is_tuned));
        (0..LAUNCHES).try_for_each(|_| launch(&mut graph, &mut duel.state)?.wait())?;
        times[variant].push(start.elapsed().as_secs_f64() * 1e6 / f64::from(LAUNCHES));
        digests.push((duel.digest)(&duel.state)?);
        notes[variant] = tuning_note(&graph);
    }
    let variants = ["untuned", "launch"].into_iter().zip(times).zip(notes);
    let rows = variants.map(|((variant, mut times), note)| Row {
        case: duel.case,
        variant: variant.to_owned(),
        microseconds: median(&mut times),
        correct: digests.iter().all(|&digest| digest == digests[0]),
        note,
    });
    Ok(rows.collect())
}
