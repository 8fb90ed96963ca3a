//! Programs with habits that programmatic edges can make slower, or that break their chains.

use crate::duel::{Duel, chain};
use crate::harness::{Contest, Result, Row, hash_all, representative, seed, warm_up};
use crate::raw::{self, Call, RawGraph};
use graph_runtime::prelude::*;
use kernels::habits::{MODULE, checked, linger, triple};
use kernels::workloads::{self, blend};

const PAIRS: usize = 32;
/// 16 KiB.
const SMALL: usize = 4096;

pub fn duel(case: &'static str, steps: usize, state: Vec<Buffer<u32>>) -> Duel<Vec<Buffer<u32>>> {
    Duel {
        case,
        steps,
        state,
        reset: |state| seed(state),
        digest: |state| hash_all(state),
    }
}

/// So many buffers of one length, and their addresses.
pub fn buffers(device: &Device, count: usize, len: usize) -> Result<(Vec<Buffer<u32>>, Vec<u64>)> {
    let buffer = |_| {
        let buffer = device.zeros(len)?;
        Ok((raw::address(device, &buffer)?, buffer))
    };
    let (addresses, buffers) = (0..count).map(buffer).collect::<Result<_>>()?;
    Ok((buffers, addresses))
}

#[cuda_graph]
pub fn triple_in_turns(blocks: u32, state: &mut [Buffer<u32>]) {
    let [a, b] = state else { return };
    for _ in 0..PAIRS {
        triple(&mut b, &a).grid(blocks).block(256);
        triple(&mut a, &b).grid(blocks).block(256);
    }
}

pub fn restrict_loops(device: &Device) -> Result<Vec<Row>> {
    let [function] = raw::load(&*raw::stream_of(device)?, &MODULE, ["triple"])?;
    let size = |(blocks, words): (u32, usize)| {
        let (state, at) = buffers(device, 2, words)?;
        let call = |n: usize| {
            Call::new(
                &function,
                blocks,
                256,
                &[at[1 - n % 2], at[n % 2], words as u64],
            )
        };
        let replay = chain(device, (0..2 * PAIRS).map(call))?;
        duel("restrict_loops", 2 * PAIRS, state).run(device, replay, |graph, state| {
            graph.launch(triple_in_turns(blocks, state))
        })
    };
    let sizes = [(1, 1 << 14), (32, 1 << 13), (32, 1 << 18), (528, 1 << 20)];
    Ok(representative(
        sizes.into_iter().map(size).collect::<Result<_>>()?,
        0,
    ))
}

/// A kernel's blocks, threads and cycles.
type Lingering = (u32, u32, u32);

const NARROW_THEN_WIDE: [Lingering; 2] = [(1, 32, 1_000_000), (4096, 256, 2000)];
const BUSY: [Lingering; 11] = {
    let mut kernels = [(4096, 256, 20_000); 11];
    kernels[0] = (1, 32, 20_000);
    kernels
};

#[cuda_graph]
fn linger_through(kernels: &[Lingering], count: &mut Slice<u32>) {
    for &(blocks, threads, cycles) in kernels {
        linger(&mut count, cycles).grid(blocks).block(threads);
    }
}

#[cuda_graph(streams(a, b))]
fn side_by_side(state: &mut [Buffer<u32>]) {
    let [ours, theirs] = state else { return };
    #[stream(a)]
    linger_through(&NARROW_THEN_WIDE, &mut ours);
    #[stream(b)]
    linger_through(&BUSY, &mut theirs);
}

/// The busy stream is a branch of the same graph, and then another graph's stream.
pub fn narrow_then_wide(device: &Device) -> Result<Vec<Row>> {
    let [function] = raw::load(&*raw::stream_of(device)?, &MODULE, ["linger"])?;
    let branches = |of: &[(&[Lingering], u64)]| {
        let graph = RawGraph::new()?;
        for &(kernels, count) in of {
            let mut last = None;
            for &(blocks, threads, cycles) in kernels {
                let call = Call::new(&function, blocks, threads, &[count, cycles.into()]);
                last = Some(graph.add(&call, last.as_slice())?);
            }
        }
        Result::Ok(graph)
    };
    let (state, at) = buffers(device, 2, 1)?;
    let replay = branches(&[(&NARROW_THEN_WIDE, at[0]), (&BUSY, at[1])])?;
    let one_graph = duel("narrow_then_wide", 1, state).run(device, replay, |graph, state| {
        graph.launch(side_by_side(state))
    })?;

    let (fork, (mut state, at)) = (device.fork()?, buffers(device, 2, 1)?);
    let (main, side) = (raw::stream_of(device)?, raw::stream_of(&fork)?);
    let ours = branches(&[(&NARROW_THEN_WIDE, at[0])])?.instantiate()?;
    let busy = branches(&[(&BUSY, at[1])])?.instantiate()?;
    let mut graph = Graph::new(device);
    warm_up(|| graph.launch(linger_through(&NARROW_THEN_WIDE, &mut state[0])))?;
    let mut contest = Contest {
        case: "narrow_then_wide",
        steps: 1,
        rounds: 21,
        state,
        reset: |state| seed(state),
        digest: |state| hash_all(state),
        variants: Vec::new(),
    };
    let run_busy = || busy.launch(&side).and_then(|()| raw::synchronize(&side));
    contest.variant("replay", |_| ours.launch(&main).and_then(|()| run_busy()));
    contest.variant("launch", |state| {
        graph.launch(linger_through(&NARROW_THEN_WIDE, &mut state[0]))?;
        run_busy()
    });
    Ok(representative(vec![one_graph, contest.run(device)?], 0))
}

#[cuda_graph(streams(lane[1024]))]
fn spread(state: &mut [Buffer<u32>]) {
    let [before, root, leaves @ ..] = state else {
        return;
    };
    #[stream(lane[0])]
    blend(&before, &mut root, 0);
    let ready = record!(lane[0]);
    for (index, leaf) in leaves.iter_mut().enumerate() {
        wait!(lane[index], ready);
        #[stream(lane[index])]
        blend(&root, &mut leaf, 0);
    }
}

pub fn fan_out(device: &Device) -> Result<Vec<Row>> {
    let [function] = raw::load(&*raw::stream_of(device)?, &workloads::MODULE, ["blend"])?;
    let width = |width: usize| {
        let ((state, at), replay) = (buffers(device, 2 + width, 256)?, RawGraph::new()?);
        let call = |from, to| Call::new(&function, 1, 256, &[from, to, 0, 256]);
        let root = replay.add(&call(at[0], at[1]), &[])?;
        (at[2..].iter()).try_for_each(|&leaf| replay.add(&call(at[1], leaf), &[root]).map(drop))?;
        duel("fan_out", 1, state).run(device, replay, |graph, state| graph.launch(spread(state)))
    };
    Ok(representative(vec![width(128)?, width(1024)?], 0))
}

#[cuda_graph]
fn with_copies(state: &mut [Buffer<u32>]) {
    let [a, b, c] = state else { return };
    for pass in 0..PAIRS as u32 / 2 {
        blend(&a, &mut b, 0);
        copy(&mut c, &b);
        blend(&c, &mut a, 0);
        fill(&mut b, pass);
    }
}

pub fn small_copies(device: &Device) -> Result<Vec<Row>> {
    let (stream, (state, at)) = (raw::stream_of(device)?, buffers(device, 3, SMALL)?);
    let [function] = raw::load(&stream, &workloads::MODULE, ["blend"])?;
    let blend = |from, to| {
        Call::new(
            &function,
            SMALL as u32 / 256,
            256,
            &[from, to, 0, SMALL as u64],
        )
        .launch(&stream)
    };
    let pass = |pass| {
        blend(at[0], at[1])?;
        raw::copy(at[2], at[1], 4 * SMALL, &stream)?;
        blend(at[2], at[0])?;
        raw::fill(at[1], pass, SMALL, &stream)
    };
    let replay = RawGraph::capture(&stream, || (0..PAIRS as u32 / 2).try_for_each(pass))?;
    duel("small_copies", 2 * PAIRS, state).run(device, replay, |graph, state| {
        graph.launch(with_copies(state))
    })
}

#[cuda_graph]
fn checked_in_turns(state: &mut [Buffer<u32>]) {
    let [a, b] = state else { return };
    for _ in 0..PAIRS {
        checked(&mut b, &a);
        checked(&mut a, &b);
    }
}

pub fn checked_kernels(device: &Device) -> Result<Vec<Row>> {
    let [function] = raw::load(&*raw::stream_of(device)?, &MODULE, ["checked"])?;
    let (state, at) = buffers(device, 2, SMALL)?;
    let call = |n: usize| {
        Call::new(
            &function,
            SMALL as u32 / 256,
            256,
            &[at[1 - n % 2], at[n % 2], SMALL as u64],
        )
    };
    let replay = chain(device, (0..2 * PAIRS).map(call))?;
    duel("checked_kernels", 2 * PAIRS, state).run(device, replay, |graph, state| {
        graph.launch(checked_in_turns(state))
    })
}
