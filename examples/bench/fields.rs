//! The state of the simulations: buffers of floats that start each timing with the same values.

use crate::duel::Duel;
use crate::harness::{Result, hash_floats};
use crate::raw;
use graph_runtime::prelude::*;

pub struct Fields<const N: usize> {
    pub buffers: [Buffer<f32>; N],
    start: [Vec<f32>; N],
}

/// A duel over buffers with these contents, and their addresses.
pub fn duel<const N: usize>(
    device: &Device,
    case: &'static str,
    steps: usize,
    start: [Vec<f32>; N],
) -> Result<(Duel<Fields<N>>, [u64; N])> {
    let buffers = start.iter().map(|values| Ok(device.upload(values)?));
    let buffers = buffers.collect::<Result<Vec<_>>>()?;
    let addresses = raw::addresses(device, &buffers)?[..].try_into()?;
    let buffers = buffers.try_into().expect("there is one for each");
    let duel = Duel {
        case,
        steps,
        state: Fields { buffers, start },
        reset: |Fields { buffers, start }| {
            let mut pairs = buffers.iter_mut().zip(start);
            Ok(pairs.try_for_each(|(buffer, values)| buffer.copy_from_slice(values))?)
        },
        digest: |state| {
            (state.buffers.iter()).try_fold(0, |sum: u64, buffer| {
                Ok(sum.rotate_left(7) ^ hash_floats(buffer)?)
            })
        },
    };
    Ok((duel, addresses))
}

/// Values between `-scale` and `scale`, the same in every run.
pub fn noise(len: usize, scale: f32) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(len as u64);
    Vec::from_iter((0..len).map(|_| scale * (2.0 * random.f32() - 1.0)))
}
