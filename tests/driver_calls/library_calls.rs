//! When a library's function runs, and what becomes of its nodes.

use crate::programs::*;
use crate::stand_in::{H100, Outcome};
use graph_runtime::cudarc::driver::result::memset_d8_async;
use graph_runtime::cudarc::driver::sys::cuMemcpyAsync;
use graph_runtime::library::LibraryCall;
use graph_runtime::prelude::*;
use graph_runtime::{ErrorKind, Library};

/// How often its functions have run, and the value that `set` writes.
#[derive(Default)]
struct Handle {
    runs: u32,
    value: u8,
}

/// Writes the handle's value twice, after adding `step` to it.
fn set<'a>(
    library: &'a Library<Handle>,
    x: &'a mut Slice<u32>,
    step: u8,
) -> LibraryCall<'a, Handle, (&'a mut Slice<u32>, u8)> {
    // SAFETY: it writes `x`, on the given stream.
    unsafe {
        library.call((x, step), |handle, (x, step), stream| {
            handle.runs += 1;
            handle.value += step;
            for len in [1, 2] {
                memset_d8_async(x.as_ptr() as u64, handle.value + 1, len, stream.cu_stream())?;
            }
            Ok(())
        })
    }
}

fn runs(library: &Library<Handle>) -> Result<u32, Error> {
    library.query(|handle| Ok(handle.runs))
}

/// The value of the latest memset that the driver was given.
fn latest_value(calls: &str) -> Option<&str> {
    calls
        .rsplit_once("memset 2 x ")?
        .1
        .split_whitespace()
        .next()
}

#[cuda_graph]
fn between_kernels(library: &Library<Handle>, [a, b, _]: &mut Buffers) {
    sampled(&mut a);
    set(library, &mut b, 0);
    sampled(&mut a);
}

#[test]
fn a_call_s_nodes_become_the_graph_s_own() -> Outcome {
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        let library = Library::new(&device, Handle::default())?;
        Graph::new(&device).launch(between_kernels(&library, &mut buffers(&device)))?;
        let calls = driver.calls();
        let nodes = "0: sampled<<<1, 32>>>(*)\n  1: memset 1 x 1 after 0\n  2: memset 2 x 1 after 1\n  3: sampled<<<1, 32>>>(*) after 2\n";
        assert!(calls.contains(nodes), "{calls}");
        Ok(())
    })
}

#[test]
fn a_function_stops_running_once_it_has_repeated_itself() -> Outcome {
    H100.run(|_| {
        let device = Device::cuda(0)?;
        let mut buffers = buffers(&device);
        for (addresses, is_stateless, expected) in
            [(1, false, 2), (1, true, 1), (2, false, 4), (2, true, 2)]
        {
            let library = Library::new(&device, Handle::default())?;
            let mut graph = Graph::new(&device);
            for launch in 0..20 {
                let call = set(&library, &mut buffers[launch % addresses], 0);
                graph.launch(if is_stateless { call.stateless() } else { call })?;
            }
            assert_eq!(
                runs(&library)?,
                expected,
                "{addresses} addresses, {}",
                graph.stats()
            );
        }
        Ok(())
    })
}

#[test]
fn a_function_with_state_runs_at_every_launch() -> Outcome {
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        let library = Library::new(&device, Handle::default())?;
        let [mut x, ..] = buffers(&device);
        let mut graph = Graph::new(&device);
        for launch in 1..=10 {
            graph.launch(set(&library, &mut x, 1))?;
            assert_eq!(
                latest_value(&driver.calls()),
                Some(&*(launch + 1).to_string())
            );
        }
        Ok(())
    })
}

#[test]
fn state_that_another_call_moves_is_noticed() -> Outcome {
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        let library = Library::new(&device, Handle::default())?;
        let [mut x, ..] = buffers(&device);
        let mut graph = Graph::new(&device);
        for _ in 0..10 {
            graph.launch(set(&library, &mut x, 0))?;
        }
        Graph::new(&device).launch(set(&library, &mut x, 5))?;
        driver.calls();
        graph.launch(set(&library, &mut x, 0))?;
        assert_eq!(latest_value(&driver.calls()), Some("6"));
        Ok(())
    })
}

#[cuda_graph]
fn after_an_uncaptured_call(library: &Library<Handle>, x: &mut Slice<u32>) {
    set(library, &mut x, 1).uncaptured();
    set(library, &mut x, 10);
}

#[test]
fn a_handle_s_functions_run_in_the_order_of_the_body() -> Outcome {
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        let library = Library::new(&device, Handle::default())?;
        let [mut x, ..] = buffers(&device);
        Graph::new(&device).launch(after_an_uncaptured_call(&library, &mut x))?;
        let calls = driver.calls();
        assert!(
            calls.contains("memset 2 x 2\n") && calls.contains("memset 2 x 12\n"),
            "{calls}"
        );
        Ok(())
    })
}

#[test]
fn a_copy_of_pageable_memory_is_refused() -> Outcome {
    H100.run(|_| {
        let device = Device::cuda(0)?;
        let library = Library::new(&device, [0u8; 4])?;
        let [mut x, y, _] = buffers(&device);
        let mut graph = Graph::new(&device);
        // SAFETY: each call writes four bytes of `x`.
        unsafe {
            let refused = graph.launch(library.call(&mut x, |table, x, stream| {
                Ok(cuMemcpyAsync(
                    x.as_ptr() as u64,
                    table.as_ptr() as u64,
                    4,
                    stream.cu_stream(),
                )
                .result()?)
            }));
            let error = refused.err().ok_or("it was accepted")?;
            assert!(
                error.kind() == ErrorKind::Unsupported
                    && error.to_string().contains("from pageable"),
                "{error}"
            );
            graph.launch(library.call((&mut x, &y), |_, (x, y), stream| {
                Ok(
                    cuMemcpyAsync(x.as_ptr() as u64, y.as_ptr() as u64, 4, stream.cu_stream())
                        .result()?,
                )
            }))?;
        }
        Ok(())
    })
}

#[test]
fn a_refused_graph_with_library_calls_is_kept_until_it_has_run() -> Outcome {
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        let library = Library::new(&device, Handle::default())?;
        let [mut x, mut y, _] = buffers(&device);
        let mut graph = Graph::new(&device);
        graph.launch(set(&library, &mut x, 0))?;
        driver.refuse_next("cuGraphExecMemsetNodeSetParams", 1);
        graph.launch(set(&library, &mut y, 0))?;
        let calls = driver.calls();
        assert!(
            calls.contains("instantiate 1") && !calls.contains("destroy"),
            "{calls}"
        );
        assert_eq!(runs(&library)?, 2, "the rebuild runs no function again");
        device.synchronize()?;
        assert!(driver.calls().contains("destroy 0\n"));
        Ok(())
    })
}

#[cuda_graph]
fn set_and_pass_on(library: &Library<Handle>, at: usize, [a, b, _]: &mut Buffers) {
    set(library, &mut a, 1);
    step(&mut b[at..], &a, 0).grid(1).block(32);
}

#[test]
fn a_launch_takes_up_the_capture_that_its_preparation_made() -> Outcome {
    H100.run(|_| {
        let device = Device::cuda(0)?;
        let library = Library::new(&device, Handle::default())?;
        let (mut graph, mut buffers) = (Graph::new(&device), buffers(&device));
        for at in 0..12 {
            graph.prepare(set_and_pass_on(&library, at, &mut buffers))?;
            graph.launch(set_and_pass_on(&library, at, &mut buffers))?;
            assert_eq!(runs(&library)?, at as u32 + 1);
        }
        Ok(())
    })
}
