//! A ring of frames in flight: while one uploads, another is processed and a third downloads.

mod common;

use graph_runtime::inspect::Plan;
use graph_runtime::prelude::*;
use graph_runtime::{Executor, Options};
use kernels::workloads::process;

const PIXELS: usize = 1280 * 720;
const FRAMES: u32 = 30;
const RING: usize = 3;
/// Only these pixels change from frame to frame, so that the host keeps up with the GPU.
const STRIDE: usize = 1009;

/// One place in the ring. Each has a stream of its own, so the places overlap.
struct Slot {
    graph: Graph,
    input: Pinned<u32>,
    image: Buffer<u32>,
    output: Pinned<u32>,
}

#[cuda_graph]
fn frame(rounds: u32, input: &Pinned<u32>, image: &mut Buffer<u32>, output: &mut Pinned<u32>) {
    copy(&mut image, &input);
    process(&mut image, rounds);
    copy(&mut output, &image);
}

fn ring(device: &Device, executor: Executor) -> Result<Vec<Slot>, Error> {
    let slot = |_| {
        let graph = Graph::with_options(&device.fork()?, Options::new().executor(executor));
        Ok(Slot {
            graph,
            input: device.pinned(PIXELS)?,
            image: device.zeros(PIXELS)?,
            output: device.pinned(PIXELS)?,
        })
    };
    (0..RING).map(slot).collect()
}

fn pixel(frame: u32, at: usize) -> u32 {
    frame * 7_919 + at as u32
}

fn rounds(frame: u32) -> u32 {
    4 + frame % 5
}

/// Sends every frame through the ring, and shows each result to `consume` in order.
fn play(ring: &mut [Slot], mut consume: impl FnMut(u32, &[u32])) -> Result<(), Error> {
    for number in 0..FRAMES + RING as u32 {
        let Slot {
            graph,
            input,
            image,
            output,
        } = &mut ring[number as usize % RING];
        if let Some(finished) = number.checked_sub(RING as u32) {
            // This waits for the slot's own frame, not for the two after it.
            consume(finished, output.read()?);
        }
        if number < FRAMES {
            let pixels = input.write()?;
            (0..PIXELS)
                .step_by(STRIDE)
                .for_each(|at| pixels[at] = pixel(number, at));
            graph.launch(frame(rounds(number), input, image, output))?;
        }
    }
    Ok(())
}

fn main() -> Result<(), Error> {
    let device = common::device()?;
    let mut slots = ring(&device, Executor::Graph)?;
    let Slot {
        input,
        image,
        output,
        ..
    } = &mut slots[0];
    println!(
        "{}",
        Plan::of(&device, frame(rounds(0), input, image, output))?
    );

    let mut right_frames = 0;
    play(&mut slots, |number, pixels| {
        let source = |at: usize| {
            if at.is_multiple_of(STRIDE) {
                pixel(number, at)
            } else {
                0
            }
        };
        let expected = (0..PIXELS).map(|at| common::scrambled(source(at), rounds(number)));
        right_frames += u32::from(expected.eq(pixels.iter().copied()));
    })?;
    slots
        .iter()
        .for_each(|slot| println!("{}", slot.graph.stats()));
    let built_once = slots.iter().all(|slot| slot.graph.stats().builds == 1);

    if !device.is_host() {
        for (name, mut slots) in [
            ("as graphs", slots),
            ("on plain streams", ring(&device, Executor::Streams)?),
        ] {
            let time = common::microseconds(&device, || play(&mut slots, |_, _| ()))?;
            println!("{name}: {:.0} us a frame", time / f64::from(FRAMES));
        }
    }
    common::verdict(
        right_frames == FRAMES && built_once,
        "every frame against a plain Rust loop, with one build for each slot",
    );
    Ok(())
}
