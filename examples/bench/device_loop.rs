//! A loop of 1,000 passes whose end only the device knows.

use crate::harness::{Contest, Result, Row, hash_all, representative, seed};
use crate::raw::{self, Call, RawExec, RawGraph};
use graph_runtime::cudarc::driver::sys::CUgraphConditionalNodeType::CU_GRAPH_COND_TYPE_WHILE;
use graph_runtime::cudarc::driver::{CudaFunction, CudaStream};
use graph_runtime::prelude::*;
use kernels::workloads::{MODULE, RELAX_WORDS, WHILE_MODULE, advance, relax, relax_chain};
use std::sync::Arc;

const STEPS: u32 = 1000;
const PLACES: usize = 7;

/// The data, the step, and the flag.
type State = [Buffer<u32>; 3];

#[cuda_graph]
fn until_finished([data, step, unfinished]: &mut State) {
    while on_device!(&unfinished) {
        relax(&mut data, &step);
        advance(&mut step, &mut unfinished, STEPS);
    }
}

/// The baselines, in a context that holds nothing else, like a program of their own. In the
/// product's context the same round trip to the host can take a fifth longer.
struct ByHand {
    stream: Arc<CudaStream>,
    functions: [CudaFunction; 2],
    advance_loop: CudaFunction,
    seen: raw::PinnedWord,
}

impl ByHand {
    fn new(device: &Device) -> Result<Self> {
        let stream = raw::new_context(device)?.new_stream()?;
        let [advance_loop] = raw::load(&stream, &WHILE_MODULE, ["advance_loop"])?;
        Ok(Self {
            functions: raw::load(&stream, &MODULE, ["relax", "advance"])?,
            advance_loop,
            seen: raw::PinnedWord::new(&stream)?,
            stream,
        })
    }

    fn calls(&self, [data, step, flag]: [u64; 3]) -> [Call; 2] {
        [
            Call::new(&self.functions[0], 64, 256, &[data, step]),
            Call::new(&self.functions[1], 1, 1, &[step, flag, STEPS.into()]),
        ]
    }

    /// Switches the thread and the GPU to this context, so that the baselines do not pay for that.
    fn take_over(&self) -> Result<()> {
        self.stream.context().bind_to_thread()?;
        let [_, advance] = self.calls([self.seen.address(); 3]);
        advance.launch(&self.stream)?;
        raw::synchronize(&self.stream)
    }

    fn host_loop(&self, addresses @ [_, _, flag]: [u64; 3]) -> Result<()> {
        let [relax, advance] = self.calls(addresses);
        loop {
            relax.launch(&self.stream)?;
            advance.launch(&self.stream)?;
            if self.seen.fetch(flag)? == 0 {
                return Ok(());
            }
        }
    }

    fn while_node(&self, addresses @ [_, step, _]: [u64; 3]) -> Result<RawExec> {
        let [relax, _] = self.calls(addresses);
        self.stream.context().bind_to_thread()?;
        let graph = RawGraph::new()?;
        let stream = &self.stream;
        let condition = graph.new_condition(stream, Some(1))?;
        let advance = Call::new(&self.advance_loop, 1, 1, &[step, STEPS.into(), condition]);
        graph.add_conditional(stream, CU_GRAPH_COND_TYPE_WHILE, condition, &[], || {
            relax.launch(stream)?;
            advance.launch(stream)
        })?;
        graph.instantiate()
    }

    fn run(&self, graph: &RawExec) -> Result<()> {
        graph.launch(&self.stream)?;
        raw::synchronize(&self.stream)
    }
}

/// Buffers, and graphs over them.
struct Place {
    while_node: RawExec,
    looped: Graph,
    chained: Graph,
    addresses: [u64; 3],
    state: State,
}

/// A pass takes a tenth longer with buffers and graphs at some addresses than at others. So the case
/// runs at several, all alive at once, and the one with the median ratio stands for it.
pub fn run(device: &Device) -> Result<Vec<Row>> {
    let by_hand = ByHand::new(device)?;
    let places = (0..PLACES).map(|_| Place::new(device, &by_hand));
    let mut places = places.collect::<Result<Vec<_>>>()?;
    let results = places.iter_mut().map(|place| place.run(device, &by_hand));
    let results = results.collect::<Result<Vec<_>>>()?;
    Ok(representative(results, PLACES / 2))
}

impl Place {
    fn new(device: &Device, by_hand: &ByHand) -> Result<Self> {
        let state = [
            device.zeros(RELAX_WORDS)?,
            device.zeros(1)?,
            device.zeros(1)?,
        ];
        let [data, step, flag] = state.each_ref().map(|buffer| raw::address(device, buffer));
        let addresses = [data?, step?, flag?];
        Ok(Self {
            while_node: by_hand.while_node(addresses)?,
            looped: Graph::new(device),
            chained: Graph::new(device),
            addresses,
            state,
        })
    }

    fn run(&mut self, device: &Device, by_hand: &ByHand) -> Result<Vec<Row>> {
        let mut contest = Contest {
            case: "device_loop",
            steps: STEPS as usize,
            rounds: 9,
            state: &mut self.state,
            reset: |state| seed(*state).and_then(|()| Ok(state[1].copy_from_slice(&[0])?)),
            digest: |state| hash_all(&state[..2]),
            variants: Vec::new(),
        };
        let take_over = |_: &mut &mut State| by_hand.take_over();
        contest.prepared_variant("host_loop", take_over, |_| {
            by_hand.host_loop(self.addresses)
        });
        contest.prepared_variant("while_node", take_over, |_| by_hand.run(&self.while_node));
        contest.variant("dynamic_parallelism", |[data, step, _]| {
            let chain = relax_chain(data, step, STEPS, true);
            Ok(self.chained.launch(chain).map(drop)?)
        });
        contest.variant("launch", |state| {
            Ok(self.looped.launch(until_finished(state)).map(drop)?)
        });
        contest.run(device)
    }
}
