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

/// A hot disc, and a hot left edge.
pub fn hot_disc(plate: kernels::heat::Plate) -> Vec<f32> {
    let is_hot = |x: i32, y: i32| x == 0 || (x - 150).pow(2) + (y - 75).pow(2) < 35 * 35;
    let row = |y| (0..plate.width as i32).map(move |x| f32::from(is_hot(x, y)));
    (0..plate.height as i32).flat_map(row).collect()
}

/// Writes rows of `width` cells as a PNG, from black at 0 through red and yellow to white at 1.
pub fn write_picture(
    path: &str,
    width: u32,
    cells: &[f32],
) -> Result<(), Box<dyn std::error::Error>> {
    let colour = |heat: &f32| {
        [0.0, 1.0, 2.0].map(|channel| ((3.0 * heat - channel).clamp(0.0, 1.0) * 255.0) as u8)
    };
    let file =
        std::fs::File::create(path).map_err(|error| format!("cannot write {path}: {error}"))?;
    let mut encoder = png::Encoder::new(file, width, cells.len() as u32 / width);
    encoder.set_color(png::ColorType::Rgb);
    encoder
        .write_header()?
        .write_image_data(&cells.iter().flat_map(colour).collect::<Vec<_>>())?;
    println!("wrote {path}");
    Ok(())
}
