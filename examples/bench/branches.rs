//! Steps of small kernels with a branch that the GPU decides, and seldom or never takes.

use crate::harness::{Contest, Result, Row, hash_all, hash_floats, seed, tuning_note, warm_up};
use crate::raw::{self, Call, RawBlas, RawExec, RawGraph};
use graph_runtime::bf16;
use graph_runtime::cublas::{Cublas, linear};
use graph_runtime::cudarc::driver::CudaFunction;
use graph_runtime::cudarc::driver::sys::CUgraphConditionalNodeType::CU_GRAPH_COND_TYPE_IF;
use graph_runtime::prelude::*;
use kernels::branches::{MODULE, decide, stir};
use kernels::workloads::advance;

const WORDS: usize = 160 * 128;
/// The arm runs in one step of so many.
const PERIOD: u32 = 20;
const STEPS: usize = 512;
/// How many steps the baseline's graph holds.
const STEPS_IN_A_GRAPH: usize = 32;
/// The side of the square matrices that cuBLAS multiplies.
const SIDE: usize = 128;
/// The passes of the loop that may restart, and the kernels in each.
const PASSES: u32 = 50;
const KERNELS_IN_A_PASS: u32 = 60;

struct State {
    x: Buffer<u32>,
    step: Buffer<u32>,
    flag: Buffer<u32>,
    unfinished: Buffer<u32>,
    matrix: Buffer<bf16>,
    product: Buffer<bf16>,
}

/// What the arm holds: so many small kernels, and perhaps a product.
#[derive(Clone, Copy)]
pub struct Arm {
    kernels: u32,
    has_product: bool,
}

pub const SHORT_ARM: Arm = Arm {
    kernels: 3,
    has_product: false,
};
pub const LONG_ARM: Arm = Arm {
    kernels: 8,
    has_product: true,
};

fn contest<'a>(device: &Device, case: &'static str, steps: usize) -> Result<Contest<'a, State>> {
    let state = State {
        x: device.zeros(WORDS)?,
        step: device.zeros(1)?,
        flag: device.zeros(1)?,
        unfinished: device.zeros(1)?,
        matrix: device.upload(&[bf16::ONE; SIDE * SIDE])?,
        product: device.zeros(SIDE * SIDE)?,
    };
    Ok(Contest {
        case,
        steps,
        rounds: 11,
        state,
        reset: |state| {
            state.step.copy_from_slice(&[0])?;
            state.product.copy_from_slice(&[bf16::ZERO; SIDE * SIDE])?;
            seed(std::slice::from_mut(&mut state.x))
        },
        digest: |state| Ok(hash_all(std::slice::from_ref(&state.x))? ^ hash_floats(&state.product)?),
        variants: Vec::new(),
    })
}

#[cuda_graph]
fn steps(arm: Arm, blas: &Cublas, state: &mut State) {
    #[relaunch]
    for _ in 0..STEPS {
        decide(&mut state.x, &mut state.step, &mut state.flag, PERIOD);
        if on_device!(&state.flag) {
            for kernel in 0..arm.kernels {
                stir(&mut state.x, kernel);
            }
            if arm.has_product {
                blas.gemm(
                    linear([SIDE; 2], SIDE),
                    &state.matrix,
                    &state.matrix,
                    &mut state.product,
                );
            }
        }
        stir(&mut state.x, 100);
        stir(&mut state.x, 101);
    }
}

/// The steps with an if node each, whose condition the step's first kernel sets.
fn with_if_nodes(
    device: &Device,
    arm: Arm,
    [stir, decide]: &[CudaFunction; 2],
    blas: &RawBlas,
    state: &State,
) -> Result<RawExec> {
    let stream = raw::stream_of(device)?;
    let x = raw::address(device, &state.x)?;
    let step = raw::address(device, &state.step)?;
    let matrix = raw::address(device, &state.matrix)?;
    let product = raw::address(device, &state.product)?;
    let blocks = WORDS as u32 / 128;
    let stir = |add: u32| Call::new(stir, blocks, 128, &[x, add.into(), WORDS as u64]);
    let issue_arm = || {
        (0..arm.kernels).try_for_each(|kernel| stir(kernel).launch(&stream))?;
        if arm.has_product {
            blas.gemm(linear([SIDE; 2], SIDE), [matrix, matrix, product])?;
        }
        Ok(())
    };
    let graph = RawGraph::new()?;
    let mut last = None;
    for _ in 0..STEPS_IN_A_GRAPH {
        let condition = graph.new_condition(&stream, None)?;
        let arguments = [x, step, condition, PERIOD.into(), WORDS as u64];
        let decided = graph.add(&Call::new(decide, blocks, 128, &arguments), last.as_slice())?;
        let branched = graph.add_conditional(
            &stream,
            CU_GRAPH_COND_TYPE_IF,
            condition,
            &[decided],
            issue_arm,
        )?;
        let stirred = graph.add(&stir(100), &[branched])?;
        last = Some(graph.add(&stir(101), &[stirred])?);
    }
    graph.instantiate()
}

pub fn rare(device: &Device, case: &'static str, arm: Arm) -> Result<Vec<Row>> {
    let stream = raw::stream_of(device)?;
    let functions = raw::load(&stream, &MODULE, ["stir", "decide_for_node"])?;
    let raw_blas = RawBlas::new(device)?;
    let blas = Cublas::new(device)?;
    let mut graph = Graph::new(device);
    let mut contest = contest(device, case, STEPS)?;
    let if_nodes = with_if_nodes(device, arm, &functions, &raw_blas, &contest.state)?;
    warm_up(|| graph.launch(steps(arm, &blas, &mut contest.state)))?;
    contest.variant("if_node", move |_| {
        (0..STEPS / STEPS_IN_A_GRAPH).try_for_each(|_| if_nodes.launch(&stream))
    });
    contest.variant("relaunch", |state| {
        Ok(graph.launch(steps(arm, &blas, state)).map(drop)?)
    });
    let mut rows = contest.run(device)?;
    rows[1].note = tuning_note(&graph);
    Ok(rows)
}

/// A solver's loop, which starts afresh if it breaks down. Here it never does.
#[cuda_graph]
fn iterate(may_restart: bool, state: &mut State) {
    fill(&mut state.step, 0);
    fill(&mut state.unfinished, 1);
    while on_device!(&state.unfinished) {
        for kernel in 1..KERNELS_IN_A_PASS {
            stir(&mut state.x, kernel);
        }
        if may_restart {
            if on_device!(&state.flag) {
                fill(&mut state.x, 0);
                stir(&mut state.x, 100);
                stir(&mut state.x, 101);
            }
        }
        advance(&mut state.step, &mut state.unfinished, PASSES);
    }
}

pub fn restart(device: &Device) -> Result<Vec<Row>> {
    let mut contest = contest(device, "restart", PASSES as usize)?;
    for (name, may_restart) in [("unbranched", false), ("launch", true)] {
        let mut graph = Graph::new(device);
        let mut launch = move |state: &mut State| graph.launch(iterate(may_restart, state));
        warm_up(|| launch(&mut contest.state))?;
        contest.variant(name, move |state| Ok(launch(state).map(drop)?));
    }
    contest.run(device)
}
