//! What every example does: choose a device, time things, and check the result.
#![allow(dead_code, reason = "each example uses a part")]

use graph_runtime::{Device, Error, ErrorKind, Executor, Graph, Options};
use std::time::Instant;

/// The first GPU, or the host if there is none.
pub fn device() -> Result<Device, Error> {
    match Device::cuda(0) {
        Ok(device) => {
            println!("using {}", device.name());
            Ok(device)
        }
        Err(error) if error.kind() == ErrorKind::Unavailable => {
            println!("using the host executor, because {error}");
            Ok(Device::host())
        }
        Err(error) => Err(error),
    }
}

/// The microseconds until `work` and everything on the device have finished.
pub fn microseconds<T, E: From<Error>>(
    device: &Device,
    work: impl FnOnce() -> Result<T, E>,
) -> Result<f64, E> {
    device.synchronize()?;
    let start = Instant::now();
    work()?;
    device.synchronize()?;
    Ok(start.elapsed().as_secs_f64() * 1e6)
}

/// On a GPU, prints the time of `work`, once warm, as a graph and on plain streams.
pub fn time_beside_streams<T>(
    device: &Device,
    mut work: impl FnMut(&mut Graph) -> Result<T, Error>,
) -> Result<(), Error> {
    if device.is_host() {
        return Ok(());
    }
    for (name, executor) in [
        ("as a graph", Executor::Graph),
        ("on plain streams", Executor::Streams),
    ] {
        let mut graph = Graph::with_options(device, Options::new().executor(executor));
        work(&mut graph)?;
        println!(
            "{name}: {:.0} us",
            microseconds(device, || work(&mut graph))?
        );
    }
    Ok(())
}

/// The largest difference between two lists of one length. It is infinite if either holds a NaN.
pub fn largest_difference(a: &[f32], b: &[f32]) -> f32 {
    assert_eq!(a.len(), b.len());
    let difference = |(a, b): (&f32, &f32)| {
        if (a - b).is_nan() {
            f32::INFINITY
        } else {
            (a - b).abs()
        }
    };
    a.iter().zip(b).map(difference).fold(0.0, f32::max)
}

/// What `kernels::workloads::process` does to a word, written out for comparison.
pub fn scrambled(mut x: u32, rounds: u32) -> u32 {
    for round in 0..rounds {
        x ^= x >> 13;
        x = x.wrapping_mul(2_654_435_761).wrapping_add(round);
    }
    x
}

/// Prints `verified`, or exits with a failure that says what was compared.
pub fn verdict(is_right: bool, comparison: &str) {
    if !is_right {
        eprintln!("MISMATCH: {comparison}");
        std::process::exit(1);
    }
    println!("verified: {comparison}");
}
