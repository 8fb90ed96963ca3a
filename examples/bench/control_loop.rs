//! A controller's step: a reading goes up, a command comes down, and the host waits for it.

use crate::harness::{Result, Row, STEADY};
use crate::raw::{self, Call, RawGraph};
use graph_runtime::prelude::*;
use kernels::workloads::{self, blend};
use std::time::Instant;

const WORDS: usize = 256;
const KERNELS: usize = 7;
const STEPS: usize = 100_000;
/// The two sides take turns of so many steps, which is even.
const TURN: usize = 1000;

#[cuda_graph]
fn control(exchange: &mut Pinned<u32>, [a, b]: &mut [Buffer<u32>; 2]) {
    copy(&mut a, &exchange);
    for kernel in 0..KERNELS {
        if kernel % 2 == 0 {
            blend(&a, &mut b, 0);
        } else {
            blend(&b, &mut a, 0);
        }
    }
    copy(&mut exchange, &b);
}

/// The time of each step, and a digest of the commands.
#[derive(Default)]
struct Side {
    microseconds: Vec<f64>,
    digest: u64,
}

impl Side {
    /// `step` takes the step's number as the reading, and returns the command.
    fn take_turn(&mut self, mut step: impl FnMut(usize) -> Result<u32>) -> Result<()> {
        for _ in 0..TURN {
            let start = Instant::now();
            let command = step(self.microseconds.len())?;
            self.microseconds.push(start.elapsed().as_secs_f64() * 1e6);
            self.digest = self.digest.rotate_left(5) ^ u64::from(command);
        }
        Ok(())
    }

    fn row(mut self, variant: &str, correct: bool) -> Row {
        self.microseconds.sort_by(f64::total_cmp);
        let [median, tail, worst] =
            [STEPS / 2, STEPS - STEPS / 1000, STEPS - 1].map(|rank| self.microseconds[rank]);
        Row {
            case: "control_loop",
            variant: variant.to_owned(),
            microseconds: median,
            correct,
            note: format!("99.9th percentile {tail:.1}, worst {worst:.1}"),
        }
    }
}

pub fn run(device: &Device) -> Result<Vec<Row>> {
    let stream = raw::stream_of(device)?;
    let [function] = raw::load(&stream, &workloads::MODULE, ["blend"])?;
    let mut state = [device.zeros(WORDS)?, device.zeros(WORDS)?];
    let at = raw::addresses(device, &state)?;
    let mut exchanges = [device.pinned(WORDS)?, device.pinned(WORDS)?];
    let mut theirs = [device.pinned::<u32>(WORDS)?, device.pinned(WORDS)?];
    let [even, odd] = &mut theirs;
    let pointers = [even.write()?.as_mut_ptr(), odd.write()?.as_mut_ptr()];
    let capture = |exchange: *mut u32| {
        let step = || {
            raw::copy(at[0], exchange as u64, 4 * WORDS, &stream)?;
            for kernel in 0..KERNELS {
                let arguments = [at[kernel % 2], at[1 - kernel % 2], 0, WORDS as u64];
                Call::new(&function, 1, 256, &arguments).launch(&stream)?;
            }
            raw::copy(exchange as u64, at[1], 4 * WORDS, &stream)
        };
        RawGraph::capture(&stream, step)?.instantiate()
    };
    let replays = [capture(pointers[0])?, capture(pointers[1])?];
    let replay = |step: usize| {
        // SAFETY: `theirs` owns the memory, and the GPU uses it only between these two accesses.
        unsafe {
            pointers[step % 2].write(step as u32);
            replays[step % 2].launch(&stream)?;
            raw::synchronize(&stream)?;
            Ok(pointers[step % 2].read())
        }
    };

    let mut graph = Graph::new(device);
    for exchange in &mut exchanges {
        graph.prepare(control(exchange, &mut state))?;
    }
    let mut launch = |graph: &mut Graph, step: usize| -> Result<u32> {
        let exchange = &mut exchanges[step % 2];
        exchange.write()?[0] = step as u32;
        graph.launch(control(exchange, &mut state))?.wait()?;
        Ok(exchange.read()?[0])
    };
    for step in 0..2 * STEADY {
        replay(step)?;
        launch(&mut graph, step)?;
    }
    graph.freeze();

    let [mut baseline, mut ours] = [Side::default(), Side::default()];
    while ours.microseconds.len() < STEPS {
        baseline.take_turn(replay)?;
        ours.take_turn(|step| launch(&mut graph, step))?;
    }
    let correct = ours.digest == baseline.digest;
    let mut rows = vec![baseline.row("replay", true), ours.row("launch", correct)];
    rows[1].note += &format!("; {}", graph.stats());
    Ok(rows)
}
