//! A step of about a millisecond that the host waits for, in each of the three ways.

use crate::harness::{Contest, Result, Row, hash_all, seed};
use graph_runtime::prelude::*;
use kernels::workloads::process;

const STEPS: usize = 50;
const ROUNDS: u32 = 125_000;

pub fn run(device: &Device) -> Result<Vec<Row>> {
    let [mut spinning, mut sleeping, mut awaiting] = [(); 3].map(|()| Graph::new(device));
    let tokio = tokio::runtime::Builder::new_current_thread().build()?;
    let mut contest = Contest {
        case: "waiting",
        steps: STEPS,
        rounds: 7,
        state: [device.zeros(256)?],
        reset: |state| seed(state),
        digest: |state| hash_all(state),
        variants: Vec::new(),
    };
    contest.variant("wait", |[x]| {
        Ok((0..STEPS).try_for_each(|_| spinning.launch(process(x, ROUNDS))?.wait())?)
    });
    contest.variant("wait_sleeping", |[x]| {
        Ok((0..STEPS).try_for_each(|_| sleeping.launch(process(x, ROUNDS))?.wait_sleeping())?)
    });
    contest.variant("await", |[x]| {
        tokio.block_on(async {
            for _ in 0..STEPS {
                awaiting.launch(process(x, ROUNDS))?.await?;
            }
            Ok(())
        })
    });
    contest.run(device)
}
