//! cuRAND's hooks. Its generators give other numbers in a graph, so they run on the stream itself.

use super::{SUCCESS, Status, destroying, held};
use crate::registry::{self, Slot, hold_all, lock};
use std::collections::BTreeSet;
use std::ffi::c_void;
use std::sync::Mutex;

/// `CURAND_STATUS_INITIALIZATION_FAILED` and `CURAND_STATUS_LAUNCH_FAILURE`.
const MISSING: Status = 203;
const REFUSED: Status = 201;

type Generator = *mut c_void;
type Output = *mut c_void;

/// A generator that is not here seeds itself at its next call, and waits for the context then.
static SEEDED: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

/// cuRAND does not tell a generator's stream, so this follows every stream that it could be.
fn generate(name: &'static str, generator: Generator, real: impl FnOnce() -> Status) -> Status {
    let will_seed = lock(&SEEDED).insert(generator.addr());
    let hold = will_seed.then(|| hold_all(name));
    let hold = hold.unwrap_or_else(|| registry::hold(name, Slot::can_submit));
    match held(hold, name, REFUSED, real) {
        SUCCESS => SUCCESS,
        failure => unseeding(generator, failure),
    }
}

/// Passes on the status of a call after which the generator may have to seed itself.
fn unseeding(generator: Generator, status: Status) -> Status {
    lock(&SEEDED).remove(&generator.addr());
    status
}

hooks! {
    real, NAME;

    fn curandGenerate(it: Generator, to: Output, count: usize) { generate(NAME, it, real) }
    fn curandGenerateLongLong(it: Generator, to: Output, count: usize) { generate(NAME, it, real) }
    fn curandGenerateUniform(it: Generator, to: Output, count: usize) { generate(NAME, it, real) }
    fn curandGenerateUniformDouble(it: Generator, to: Output, count: usize) { generate(NAME, it, real) }
    fn curandGenerateNormal(it: Generator, to: Output, count: usize, mean: f32, deviation: f32) { generate(NAME, it, real) }
    fn curandGenerateNormalDouble(it: Generator, to: Output, count: usize, mean: f64, deviation: f64) { generate(NAME, it, real) }
    fn curandGenerateLogNormal(it: Generator, to: Output, count: usize, mean: f32, deviation: f32) { generate(NAME, it, real) }
    fn curandGenerateLogNormalDouble(it: Generator, to: Output, count: usize, mean: f64, deviation: f64) { generate(NAME, it, real) }
    fn curandGeneratePoisson(it: Generator, to: Output, count: usize, lambda: f64) { generate(NAME, it, real) }

    fn curandSetPseudoRandomGeneratorSeed(it: Generator, seed: u64) { unseeding(it, real()) }
    fn curandSetGeneratorOffset(it: Generator, offset: u64) { unseeding(it, real()) }
    fn curandDestroyGenerator(it: Generator) { destroying(NAME, move || unseeding(it, real())) }
}
