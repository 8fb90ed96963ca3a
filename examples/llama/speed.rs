//! Times a whole generation as a graph, as a graph with plain edges, on plain streams, and as
//! captured graphs.

use crate::batch::{Batch, Request};
use crate::captured::Captured;
use crate::common;
use crate::pretrained::Result;
use graph_runtime::{Device, Executor, Graph, Options};
use std::time::Instant;

/// Enough steps for a graph to have tuned itself.
const WARM_UP_STEPS: usize = 512;
const TIMED_RUNS: usize = 7;

/// One generation, with its times in microseconds by the host's clock.
struct Run {
    tokens: Vec<u32>,
    until_first: f64,
    between_tokens: f64,
}

impl Run {
    async fn of(batch: &mut Batch, graph: &mut Graph, requests: &[Request]) -> Result<Self> {
        let mut tokens = Vec::new();
        let mut times = Vec::new();
        let start = Instant::now();
        let generation = batch.generate(graph, requests, |token| {
            tokens.push(token.id);
            times.push(start.elapsed().as_secs_f64() * 1e6);
            Ok(())
        });
        generation.await?;
        let [first, .., last] = times[..] else {
            return Err("timing needs at least two tokens; raise `--tokens`".into());
        };
        Ok(Self {
            tokens,
            until_first: first,
            between_tokens: (last - first) / (times.len() - 1) as f64,
        })
    }
}

fn warm_median<R>(runs: &[R], time: fn(&R) -> f64) -> f64 {
    let mut times: Vec<_> = runs.iter().rev().take(TIMED_RUNS).map(time).collect();
    times.sort_by(f64::total_cmp);
    times[TIMED_RUNS / 2]
}

/// Lets the variants take turns, and prints their medians.
pub async fn compare(device: &Device, batch: &mut Batch, requests: &[Request]) -> Result<()> {
    if device.is_host() {
        return Err("`--time` needs a GPU".into());
    }
    let mut variants = [
        ("graph", Options::new()),
        (
            "graph with plain edges",
            Options::new().programmatic_edges(false),
        ),
        ("plain streams", Options::new().executor(Executor::Streams)),
    ]
    .map(|(name, options)| (name, Graph::with_options(device, options), Vec::new()));

    let expected = Run::of(batch, &mut variants[0].1, requests).await?.tokens;
    let steps = requests.iter().map(|it| it.limit).max().unwrap_or(1);
    let mut captured = match requests {
        [one] if Captured::suits(&batch.model) => Some(Captured::new(
            device,
            &batch.model,
            one,
            batch.temperature,
            expected.len(),
        )?),
        _ => None,
    };
    let mut replays = Vec::new();
    for _ in 0..WARM_UP_STEPS.div_ceil(steps) + TIMED_RUNS {
        for (_, graph, runs) in &mut variants {
            runs.push(Run::of(batch, graph, requests).await?);
        }
        if let Some(captured) = &mut captured {
            replays.push(captured.run(device, expected[0])?);
        }
    }
    for (name, _, runs) in &variants {
        let each = warm_median(runs, |it| it.between_tokens);
        let first = warm_median(runs, |it| it.until_first);
        println!("{name}: {each:.1} us a token, and {first:.0} us to the first");
    }
    if captured.is_some() {
        let each = warm_median(&replays, |(_, time)| *time);
        println!("captured graphs: {each:.1} us a token");
    }
    let runs = variants.iter().flat_map(|(_, _, runs)| runs);
    let replayed = replays.iter().map(|(tokens, _)| tokens);
    let mut tokens = runs.map(|it| &it.tokens).chain(replayed);
    common::verdict(
        tokens.all(|tokens| *tokens == expected),
        "every run's tokens against the first's",
    );
    Ok(())
}
