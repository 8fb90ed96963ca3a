//! 1,024 passes of three small kernels that fork and join, each taking the pass number.

use crate::harness::{Contest, Result, Row, hash_all, seed, tuning_note};
use crate::raw::{self, Call, RawGraph};
use graph_runtime::cudarc::driver::{CudaFunction, CudaStream, LaunchConfig, PushKernelArg};
use graph_runtime::prelude::*;
use kernels::fork_join::{MODULE, first, left, right};

const PASSES: u32 = 1024;
type State = [Buffer<u32>; 3];

#[cuda_graph(streams(s1, s2))]
fn step(i: u32, [a, b, c]: &mut State) {
    #[stream(s1)]
    first(i, &mut a, &b, &c).grid(1).block(512);
    wait!(s2, record!(s1));
    #[stream(s1)]
    left(i, &a, &mut b).grid(1).block(512);
    #[stream(s2)]
    right(i, &a, &mut c).grid(64).block(256);
}

#[cuda_graph]
fn simulate(state: &mut State) {
    #[relaunch]
    for i in 1..=PASSES {
        step(i, &mut state);
    }
}

/// The same graph as [`step`], from what the kernels read and write.
#[cuda_graph(streams(auto))]
fn step_auto(i: u32, [a, b, c]: &mut State) {
    first(i, &mut a, &b, &c).grid(1).block(512);
    left(i, &a, &mut b).grid(1).block(512);
    right(i, &a, &mut c).grid(64).block(256);
}

#[cuda_graph]
fn simulate_auto(state: &mut State) {
    #[relaunch]
    for i in 1..=PASSES {
        step_auto(i, &mut state);
    }
}

pub fn run(device: &Device) -> Result<Vec<Row>> {
    let mut state = [device.zeros(512)?, device.zeros(512)?, device.zeros(16384)?];
    let s1 = raw::stream_of(device)?;
    let (s2, forked, joined) = (
        s1.fork()?,
        s1.context().new_event(None)?,
        s1.context().new_event(None)?,
    );
    let functions = raw::load(&s1, &MODULE, ["first", "left", "right"])?;
    let (a, b, c) = (
        raw::address(device, &state[0])?,
        raw::address(device, &state[1])?,
        raw::address(device, &state[2])?,
    );
    let calls = |i: u32| {
        [
            Call::new(&functions[0], 1, 512, &[i.into(), a, b, c, 512]),
            Call::new(&functions[1], 1, 512, &[i.into(), a, b, 512]),
            Call::new(&functions[2], 64, 256, &[i.into(), a, c, 16384]),
        ]
    };
    let issue = |i| {
        let [first, left, right] = calls(i);
        first.launch(&s1)?;
        raw::order(&forked, &s1, &s2)?;
        left.launch(&s1)?;
        right.launch(&s2)?;
        raw::order(&joined, &s2, &s1)
    };
    let issue_all = || (1..=PASSES).try_for_each(issue);
    let whole_loop = RawGraph::capture(&s1, issue_all)?.instantiate()?;
    let recaptured = RawGraph::capture(&s1, || issue(0))?.instantiate()?;
    let (one_pass, [first, left, right]) = (RawGraph::new()?, calls(0));
    let root = one_pass.add(&first, &[])?;
    let nodes = [
        root,
        one_pass.add(&left, &[root])?,
        one_pass.add(&right, &[root])?,
    ];
    let one_pass = one_pass.instantiate()?;
    let (mut looped, mut stepped) = (Graph::new(device), Graph::new(device));
    let (mut looped_auto, mut stepped_auto) = (Graph::new(device), Graph::new(device));
    // Each launch is 38 packs.
    (0..10).try_for_each(|_| looped.launch(simulate(&mut state))?.wait())?;
    (0..10).try_for_each(|_| looped_auto.launch(simulate_auto(&mut state))?.wait())?;

    let mut contest = Contest {
        case: "fork_join",
        steps: PASSES as usize,
        rounds: 21,
        state,
        reset: |state| seed(state),
        digest: |state| hash_all(state),
        variants: Vec::new(),
    };
    contest.variant("streams", |_| issue_all());
    contest.variant("cudarc", |state| {
        with_cudarc(device, state, [&s1, &s2], &functions)
    });
    contest.variant("capture_once", |_| {
        RawGraph::capture(&s1, issue_all)?
            .instantiate()?
            .launch(&s1)
    });
    contest.variant("recapture", |_| {
        (1..=PASSES).try_for_each(|i| {
            recaptured.update(&RawGraph::capture(&s1, || issue(i))?)?;
            recaptured.launch(&s1)
        })
    });
    contest.variant("set_params", |_| {
        (1..=PASSES).try_for_each(|i| {
            nodes
                .iter()
                .zip(calls(i))
                .try_for_each(|(&node, call)| one_pass.set_params(node, &call))?;
            one_pass.launch(&s1)
        })
    });
    contest.variant("replay", |_| whole_loop.launch(&s1));
    contest.variant("launch", |state| {
        Ok((1..=PASSES).try_for_each(|i| stepped.launch(step(i, state)).map(drop))?)
    });
    contest.variant("relaunch", |state| {
        Ok(looped.launch(simulate(state)).map(drop)?)
    });
    contest.variant("launch_auto", |state| {
        Ok((1..=PASSES).try_for_each(|i| stepped_auto.launch(step_auto(i, state)).map(drop))?)
    });
    contest.variant("relaunch_auto", |state| {
        Ok(looped_auto.launch(simulate_auto(state)).map(drop)?)
    });
    contest.variant("relaunch_cold", |state| {
        Ok(Graph::new(device).launch(simulate(state)).map(drop)?)
    });
    let mut rows = contest.run(device)?;
    for row in rows.iter_mut().filter(|row| row.variant == "relaunch") {
        row.note = tuning_note(&looped);
    }
    Ok(rows)
}

/// cudarc's safe launches, whose event tracking finds the order between the streams.
fn with_cudarc(
    device: &Device,
    [a, b, c]: &mut State,
    [s1, s2]: [&CudaStream; 2],
    [first, left, right]: &[CudaFunction; 3],
) -> Result<()> {
    let config = |grid, block| LaunchConfig {
        grid_dim: (grid, 1, 1),
        block_dim: (block, 1, 1),
        shared_mem_bytes: 0,
    };
    device.lend(|scope| {
        let (mut a, mut b, mut c) = (scope.view_mut(a)?, scope.view_mut(b)?, scope.view_mut(c)?);
        for i in 1..=PASSES {
            // SAFETY: the arguments and geometry are those of the kernels' declarations.
            unsafe {
                s1.launch_builder(first)
                    .arg(&i)
                    .arg(&mut a)
                    .arg(&b.as_view())
                    .arg(&c.as_view())
                    .arg(&512u32)
                    .launch(config(1, 512))?;
                s1.launch_builder(left)
                    .arg(&i)
                    .arg(&a.as_view())
                    .arg(&mut b)
                    .arg(&512u32)
                    .launch(config(1, 512))?;
                s2.launch_builder(right)
                    .arg(&i)
                    .arg(&a.as_view())
                    .arg(&mut c)
                    .arg(&16384u32)
                    .launch(config(64, 256))?;
            }
        }
        Ok(())
    })
}
