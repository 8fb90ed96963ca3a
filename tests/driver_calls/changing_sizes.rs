//! Several executables for one shape, plain streams, and a cache of many shapes.

use crate::programs::*;
use crate::stand_in::{A100, Outcome};
use graph_runtime::cudarc::driver::result::memset_d8_async;
use graph_runtime::prelude::*;
use graph_runtime::{Library, Options};

fn count(calls: &str, call: &str) -> usize {
    calls.lines().filter(|line| line.contains(call)).count()
}

#[cuda_graph]
fn calls_of_length(library: &Library<()>, len: usize, x: &mut Slice<u8>) {
    for _ in 0..20 {
        // SAFETY: it writes `x`, on the given stream.
        unsafe {
            library.call(&mut x[..len], |_, x, stream| {
                let (to, stream) = (x.as_ptr() as u64, stream.cu_stream());
                Ok(memset_d8_async(to, 1, x.len(), stream)?)
            })
        };
    }
}

#[test]
fn sizes_that_come_back_are_neither_patched_nor_built_and_the_counts_say_so() -> Outcome {
    A100.run(|driver| {
        let device = Device::cuda(0)?;
        let (library, mut x) = (Library::new(&device, ())?, device.zeros(64)?);
        let mut graph = Graph::new(&device);
        let mut all_calls = String::new();
        for round in 0..9 {
            for len in 1..=22 {
                graph.launch(calls_of_length(&library, len, &mut x))?;
            }
            let calls = driver.calls();
            all_calls += &calls;
            if round >= 7 {
                let counts = ["instantiate", "patch", "launch"].map(|it| count(&calls, it));
                assert_eq!(counts, [0, 0, 22]);
            }
        }
        let stats = graph.stats();
        assert_eq!(
            [stats.builds, stats.patches, stats.launches],
            ["instantiate", "patch", "launch"].map(|it| count(&all_calls, it) as u64)
        );
        assert_eq!(
            (stats.builds, stats.launches + stats.stream_launches),
            (22, 9 * 22)
        );
        Ok(())
    })
}

#[test]
fn sizes_that_never_come_back_go_on_streams() -> Outcome {
    A100.run(|driver| {
        let device = Device::cuda(0)?;
        let (library, mut x) = (Library::new(&device, ())?, device.zeros(64)?);
        let mut graph = Graph::new(&device);
        for len in 1..64 {
            graph.launch(calls_of_length(&library, len, &mut x))?;
            let calls = driver.calls();
            assert_eq!(count(&calls, "launch"), usize::from(len <= 3), "{calls}");
            assert!(len <= 3 || count(&calls, "memset") == 20, "{calls}");
        }
        Ok(())
    })
}

#[test]
fn kernels_get_a_second_executable_for_their_grids_or_slices_but_not_their_scalars() -> Outcome {
    A100.run(|driver| {
        let device = Device::cuda(0)?;
        for (grids, swaps, expected) in [([1, 1], false, 1), ([1, 2], false, 2), ([1, 1], true, 2)]
        {
            let (mut graph, mut buffers) = (Graph::new(&device), buffers(&device));
            for value in 0..100 {
                graph.launch(chain(&[1; 20], value, &mut buffers))?;
            }
            for (value, grid) in (0..30).zip(grids.into_iter().cycle()) {
                buffers.swap(0, usize::from(swaps));
                graph.launch(chain(&[grid; 20], value, &mut buffers))?;
            }
            assert_eq!(count(&driver.calls(), "instantiate"), expected);
        }
        Ok(())
    })
}

#[test]
fn a_size_that_is_new_only_now_and_then_is_patched() -> Outcome {
    A100.run(|driver| {
        let device = Device::cuda(0)?;
        let (library, mut x) = (Library::new(&device, ())?, device.zeros(64)?);
        let mut graph = Graph::new(&device);
        for len in (1..20).flat_map(|len| [len; 2]) {
            graph.launch(calls_of_length(&library, len, &mut x))?;
        }
        let calls = driver.calls();
        assert_eq!(
            ["instantiate", "launch"].map(|it| count(&calls, it)),
            [1, 38]
        );
        Ok(())
    })
}

#[cuda_graph]
fn halo(to: &mut Slice<u32>, from: &Slice<u32>) {
    copy_2d(&mut to, 8, &from, 8, 2, 8);
    step(&mut to, &from, 1).grid(1).block(32);
}

#[test]
fn swapped_buffers_that_the_driver_will_not_patch_get_an_executable_each() -> Outcome {
    A100.run(|driver| {
        let device = Device::cuda(0)?;
        let (mut graph, [mut a, mut b, _]) = (Graph::new(&device), buffers(&device));
        for _ in 0..50 {
            driver.refuse_next("cuGraphExecMemcpyNodeSetParams", 1);
            graph.launch(halo(&mut a, &b))?;
            std::mem::swap(&mut a, &mut b);
        }
        assert_eq!(count(&driver.calls(), "instantiate"), 3);
        Ok(())
    })
}

/// How many executables each of three rounds of a cycle builds.
fn builds_of_rounds(options: Options, shapes: usize) -> Result<[u64; 3], Error> {
    let device = Device::cuda(0)?;
    let (mut graph, mut buffers) = (Graph::with_options(&device, options), buffers(&device));
    let mut builds = [0; 3];
    for round in &mut builds {
        let before = graph.stats().builds;
        for shape in 0..shapes {
            graph.launch(marked(shape, &mut buffers))?;
        }
        *round = graph.stats().builds - before;
    }
    Ok(builds)
}

/// Ten nodes, in a shape for each `number` below 1,024.
#[cuda_graph]
fn marked(number: usize, [a, b, _]: &mut Buffers) {
    for bit in 0..10 {
        if number >> bit & 1 == 0 {
            step(&mut a, &b, 0).grid(1).block(32);
        } else {
            step(&mut b, &a, 0).grid(1).block(32);
        }
    }
}

#[test]
fn a_cycle_of_shapes_is_built_once_even_if_it_does_not_fit() -> Outcome {
    A100.run(|_| {
        assert_eq!(builds_of_rounds(Options::new(), 64)?, [64, 0, 0]);
        assert_eq!(builds_of_rounds(Options::new(), 600)?, [512, 0, 0]);
        assert_eq!(
            builds_of_rounds(Options::new().cache_size(16), 17)?,
            [16, 0, 0]
        );
        Ok(())
    })
}

#[test]
fn a_full_cache_takes_a_shape_that_comes_back_soon() -> Outcome {
    A100.run(|driver| {
        let device = Device::cuda(0)?;
        let (mut graph, mut buffers) = (Graph::new(&device), buffers(&device));
        for shape in (0..512).chain([600, 601]) {
            graph.launch(marked(shape, &mut buffers))?;
        }
        device.synchronize()?;
        driver.calls();
        graph.launch(marked(600, &mut buffers))?;
        device.synchronize()?;
        let calls = driver.calls();
        assert_eq!(
            ["instantiate", "destroy"].map(|it| count(&calls, it)),
            [1, 1]
        );
        Ok(())
    })
}

#[test]
fn a_handle_for_each_launch_keeps_few_handles_alive() -> Outcome {
    A100.run(|_| {
        let (device, alive) = (Device::cuda(0)?, std::sync::Arc::new(()));
        let (mut graph, x) = (Graph::new(&device), device.zeros::<u8>(1)?);
        for _ in 0..100 {
            let library = Library::new(&device, alive.clone())?;
            // SAFETY: it does nothing.
            graph.launch(unsafe { library.call(&x, |_, _, _| Ok(())) })?;
        }
        device.synchronize()?;
        assert_eq!(std::sync::Arc::strong_count(&alive), 1 + 16);
        Ok(())
    })
}
