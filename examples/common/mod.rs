//! What every example does: choose a device, time things, and check the result.
#![allow(dead_code, reason = "each example uses a part")]

use graph_runtime::{Device, Error, ErrorKind};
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

/// Prints `verified`, or exits with a failure that says what was compared.
pub fn verdict(is_right: bool, comparison: &str) {
    if !is_right {
        eprintln!("MISMATCH: {comparison}");
        std::process::exit(1);
    }
    println!("verified: {comparison}");
}
