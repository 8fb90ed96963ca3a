//! NVIDIA's libraries give in a graph what they give on streams.

use super::launchers::Launcher;
use crate::rig::*;
use std::ffi::{CStr, CString};

const WIDTH: usize = 64;
const MAX_LEN: usize = 1 << 18;
const LOOP_PASSES: u32 = 3;

#[cuda_kernels(code = "
    __global__ void fold(float* to, const float* from, unsigned n) {
        unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
        if (at < n) to[n - 1 - at] = fmodf(rintf(from[at]), 64);
    }")]
unsafe extern "C" {
    /// Reverses the elements, and makes small integers of them, whose sums are exact in any order.
    #[launch(grid = n.div_ceil(256), block = 256)]
    safe fn fold(to: &mut [f32], from: &[f32], #[len(to, from)] n: u32);
}

/// Kernels of our own stand on both sides of the call.
#[cuda_graph]
fn step(launcher: &Launcher, [x, y, z]: &mut [&mut Slice<f32>; 3], bias: Option<&Slice<f32>>) {
    fold(&mut y, &x);
    launcher.apply(&mut z, &y, bias);
    fold(&mut x, &z);
}

#[cuda_graph]
fn in_loop(passes: &mut Slice<u32>, body: impl Operation) {
    fill(&mut passes, LOOP_PASSES);
    while on_device!(&passes) {
        body;
        count_down(&mut passes);
    }
}

/// What one launch gave the library last, and what it got back.
#[derive(PartialEq)]
struct Observed {
    input: Vec<f32>,
    bias: Option<Vec<f32>>,
    output: Vec<f32>,
}

/// Launches with lengths, addresses and biases that stay, change and come back.
fn observe(name: &CStr, executor: Executor, is_looped: bool) -> Outcome<Vec<Observed>> {
    let rig = Rig::gpu(executor);
    let launcher = Launcher::new(&rig.device, name)?;
    let mut graph = rig.graph();
    let mut random = fastrand::Rng::with_seed(1);
    let mut numbers = |len| Vec::from_iter((0..len).map(|_| f32::from(random.u8(..64))));
    let mut buffers = [(); 3].map(|()| rig.device.upload(&numbers(2 * MAX_LEN)).unwrap());
    let biases = rig.device.upload(&numbers(2 * WIDTH))?;
    let [mut passes] = rig.buffers(1);
    let mut seen = Vec::new();
    for _ in 0..40 {
        let len = WIDTH * [1, 5, 64, 67, 1024, 4096][random.usize(..6)];
        let start = [0, WIDTH, MAX_LEN][random.usize(..3)];
        let bias = biases
            .get(WIDTH * random.usize(..3)..)
            .and_then(|rest| rest.get(..WIDTH));
        let mut slices = buffers.each_mut().map(|all| &mut all[start..][..len]);
        for _ in 0..random.usize(1..4) {
            let body = step(&launcher, &mut slices, bias);
            match is_looped {
                true => graph.launch(in_loop(&mut passes, body))?,
                false => graph.launch(body)?,
            };
        }
        seen.push(Observed {
            input: slices[1].to_vec()?,
            bias: bias.map(Slice::to_vec).transpose()?,
            output: slices[2].to_vec()?,
        });
    }
    assert!(executor == Executor::Streams || graph.stats().builds > 0);
    Ok(seen)
}

/// `is_right` shows that the launcher did its work at all.
fn equals_streams(name: &CStr, is_right: fn(&Observed) -> bool) -> Outcome {
    for is_looped in [false, true] {
        let on_streams = observe(name, Executor::Streams, is_looped)?;
        let in_graph = observe(name, Executor::Graph, is_looped)?;
        for (index, (expected, actual)) in on_streams.iter().zip(&in_graph).enumerate() {
            let case = format!(
                "step {index} of {} elements, looped: {is_looped}",
                actual.input.len()
            );
            assert!(is_right(expected), "streams are wrong at {case}");
            assert!(actual == expected, "the graph differs at {case}");
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU and nvcc"]
fn cublaslt_with_a_bias() -> Outcome {
    equals_streams(c"cuBLASLt", |seen| {
        let bias = |at: usize| seen.bias.as_ref().map_or(0.0, |bias| bias[at % WIDTH]);
        (0..seen.input.len()).all(|at| seen.output[at] == seen.input[at ^ (WIDTH - 1)] + bias(at))
    })
}

#[test]
#[ignore = "needs a GPU and nvcc"]
fn cusparse() -> Outcome {
    equals_streams(c"cuSPARSE", |seen| {
        let sums = seen.input.windows(2).map(|pair| pair[0] + pair[1]);
        sums.eq(seen.output[1..].iter().copied())
    })
}

#[test]
#[ignore = "needs a GPU and nvcc"]
fn cufft() -> Outcome {
    // By Parseval's theorem.
    equals_streams(c"cuFFT", |seen| {
        let energy = |values: &[f32]| values.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>();
        let expected = energy(&seen.input) * (seen.input.len() / 2) as f64;
        (energy(&seen.output) / expected - 1.0).abs() < 1e-4
    })
}

#[test]
#[ignore = "needs a GPU and nvcc"]
fn a_cub_sort() -> Outcome {
    equals_streams(c"CUB", |seen| {
        let mut sorted = seen.input.clone();
        sorted.sort_by(f32::total_cmp);
        sorted == seen.output
    })
}

#[test]
#[ignore = "needs a GPU and nvcc"]
fn kernels_that_ask_for_a_programmatic_launch() -> Outcome {
    equals_streams(c"eager", |seen| {
        seen.input
            .iter()
            .zip(&seen.output)
            .all(|(input, output)| input + 2.0 == *output)
    })
}

/// The numbers that a new generator gives in launches of these lengths.
fn draw(
    name: &CStr,
    lengths: &[usize],
    executor: Executor,
    is_uncaptured: bool,
) -> Outcome<Vec<Vec<f32>>> {
    let rig = Rig::gpu(executor);
    let mut generator = Launcher::new(&rig.device, name)?;
    generator.is_uncaptured = is_uncaptured;
    let mut graph = rig.graph();
    let (mut numbers, unused) = (rig.device.zeros(MAX_LEN)?, rig.device.zeros(MAX_LEN)?);
    let launch = |&len: &usize| {
        graph.launch(generator.apply(&mut numbers[..len], &unused[..len], None))?;
        Ok(numbers[..len].to_vec()?)
    };
    lengths.iter().map(launch).collect()
}

/// XORWOW, MRG32k3a, MTGP32, MT19937, Philox and Sobol.
const GENERATORS: [u32; 6] = [101, 121, 141, 142, 161, 201];

#[test]
#[ignore = "needs a GPU and nvcc"]
fn a_seeded_curand_generator_gives_the_numbers_of_streams() -> Outcome {
    // A kernel gets the offset modulo its grid, so calls of a round length can look alike.
    const ROUND: usize = 1 << 16;
    let mixed = [[ROUND; 6], [1000, ROUND, ROUND, 1000, ROUND, ROUND]].concat();
    let mut wrong = Vec::new();
    for kind in GENERATORS {
        let name = CString::new(format!("cuRAND {kind} seeded"))?;
        for lengths in [&[1000; 12], &[ROUND; 12], &mixed[..]] {
            let expected = draw(&name, lengths, Executor::Streams, false)?;
            assert!(expected.windows(2).all(|pair| pair[0] != pair[1]));
            let actual = draw(&name, lengths, Executor::Graph, false);
            if actual.as_ref().ok() != Some(&expected) {
                wrong.push((kind, lengths.to_vec(), actual.err()));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:?}");
    Ok(())
}

/// Its first call seeds it, which for most generators waits for the GPU.
#[test]
#[ignore = "needs a GPU and nvcc"]
fn an_unseeded_curand_generator_does_so_too_or_is_told_what_to_write() -> Outcome {
    for kind in GENERATORS {
        let name = CString::new(format!("cuRAND {kind}"))?;
        let draw = |executor, is_uncaptured| draw(&name, &[1000; 4], executor, is_uncaptured);
        let expected = draw(Executor::Streams, false)?;
        assert!(
            draw(Executor::Graph, true)? == expected,
            "{kind}, uncaptured"
        );
        match draw(Executor::Graph, false) {
            Ok(numbers) => assert!(numbers == expected, "{kind}"),
            Err(error) => assert!(
                error.to_string().contains("`.uncaptured()`"),
                "{kind}: {error}"
            ),
        }
    }
    Ok(())
}
