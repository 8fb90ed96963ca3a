//! Upload, process and download in chunks, which overlap on an array of streams.

mod common;

use graph_runtime::inspect::Plan;
use graph_runtime::prelude::*;
use kernels::workloads::process;

const CHUNK: usize = 1 << 19;
/// The last chunk is short.
const WORDS: usize = 9 * CHUNK + 12_345;
const ROUNDS: u32 = 20;

#[cuda_graph(streams(lane[4]))]
fn pipeline(input: &Slice<u32, OnHost>, data: &mut Slice<u32>, output: &mut Slice<u32, OnHost>) {
    let chunks = input
        .chunks(CHUNK)
        .zip(data.chunks_mut(CHUNK))
        .zip(output.chunks_mut(CHUNK));
    for (k, ((input, data), output)) in chunks.enumerate() {
        #[stream(lane[k % 4])]
        {
            copy(&mut data, &input);
            process(&mut data, ROUNDS);
            copy(&mut output, &data);
        }
    }
}

fn main() -> Result<(), Error> {
    let device = common::device()?;
    let (mut input, mut data, mut output) = (
        device.pinned(WORDS)?,
        device.zeros(WORDS)?,
        device.pinned(WORDS)?,
    );
    input.write()?.fill_with(|| fastrand::u32(..));
    println!(
        "{}",
        Plan::of(&device, pipeline(&input, &mut data, &mut output))?
    );

    let mut graph = Graph::new(&device);
    graph.launch(pipeline(&input, &mut data, &mut output))?;
    println!("{}", graph.stats());
    let result = output.to_vec()?;

    common::time_beside_streams(&device, |graph| {
        graph.launch(pipeline(&input, &mut data, &mut output))
    })?;
    let expected = input
        .read()?
        .iter()
        .map(|&word| common::scrambled(word, ROUNDS));
    common::verdict(expected.eq(result), "against a plain Rust loop");
    Ok(())
}
