//! The memory of temporaries and of loans.

use crate::stand_in::{H100, Outcome};
use graph_runtime::cudarc::driver::CudaContext;
use graph_runtime::prelude::*;
use graph_runtime::{ErrorKind, Loan};
use std::sync::Arc;

#[test]
fn a_failed_allocation_leaves_the_graph_usable() -> Outcome {
    #[cuda_graph]
    fn through(x: &mut Slice<u32>, len: usize) {
        let mut temporary = scratch!(u32, len);
        fill(&mut temporary, 1);
        copy(&mut x, &temporary[..1]);
    }
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        let (mut graph, mut x) = (Graph::new(&device), device.zeros(1)?);
        graph.launch(through(&mut x, 1))?;
        driver.refuse_next("cuMemAllocAsync", 201);
        let error = graph.launch(through(&mut x, 1024)).unwrap_err();
        let message = error.to_string();
        assert!(
            message.starts_with("`scratch!` at tests/driver_calls/memory.rs:13: no room"),
            "{message}"
        );
        assert_eq!(error.kind(), ErrorKind::Driver);
        graph.launch(through(&mut x, 1024))?;
        assert_eq!(graph.scratch_bytes(), 4096);
        Ok(())
    })
}

#[test]
fn a_loan_costs_no_event_and_keeps_its_owner_until_its_launches_end() -> Outcome {
    H100.run(|driver| {
        let stream = CudaContext::new(0)?.new_stream()?;
        let shared = Arc::new(stream.clone_htod(&[1u32])?);
        let device = Device::cuda(0)?;
        let (loan, mut x) = (Loan::new(&device, shared.clone())?, device.zeros(1)?);
        let mut graph = Graph::new(&device);
        graph.launch(copy(&mut x, &loan))?;
        driver.calls();
        graph.launch(copy(&mut x, &loan))?;
        assert_eq!(driver.calls().lines().count(), 1);
        drop(loan);
        assert_eq!(Arc::strong_count(&shared), 2);
        device.synchronize()?;
        assert_eq!(Arc::strong_count(&shared), 1);
        Ok(())
    })
}

#[test]
fn buffers_made_in_a_body_wait_for_nothing_and_come_back() -> Outcome {
    #[cuda_graph]
    fn through(device: &Device, x: &mut Slice<u32>) -> Result<(), Error> {
        let (first, mut second) = (device.zeros(1)?, device.zeros(1)?);
        copy(&mut second, &first);
        copy(&mut x, &second);
        Ok(())
    }
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        let (mut graph, mut x) = (Graph::new(&device), device.zeros(1)?);
        driver.refuse_next("cuStreamSynchronize", 201);
        for _ in 0..3 {
            graph.launch(through(&device, &mut x))?;
        }
        assert_eq!((graph.stats().builds, graph.stats().patches), (1, 0));
        assert!(!driver.calls().contains("free"));
        drop((graph, device));
        assert_eq!(driver.calls().matches("free 4 bytes").count(), 2);
        Ok(())
    })
}

#[test]
fn a_workspace_made_in_a_body_is_no_buffer_that_a_launch_still_uses() -> Outcome {
    #[cuda_graph]
    fn through(device: &Device, at: &mut Option<u64>) -> Result<(), Error> {
        let mut passing = device.zeros::<u8>(64)?;
        *at = passing.address();
        fill(&mut passing, 1);
        Ok(())
    }
    #[cuda_graph]
    fn set_up(device: &Device, at: &mut Option<u64>) -> Result<(), Error> {
        let _library = graph_runtime::Library::with_workspace(device, 64, |workspace| {
            *at = Some(workspace.as_ptr() as u64);
            Ok(())
        })?;
        Ok(())
    }
    H100.run(|_| {
        let device = Device::cuda(0)?;
        let (mut graph, mut passing, mut workspace) = (Graph::new(&device), None, None);
        graph.launch(through(&device, &mut passing))?;
        graph.launch(set_up(&device, &mut workspace))?;
        assert_ne!(passing, workspace);
        Ok(())
    })
}

#[test]
fn an_empty_cast_at_the_end_of_a_temporary_is_taken() -> Outcome {
    #[cuda_graph]
    fn past_the_end(x: &mut Slice<u32>) -> Result<(), Error> {
        let mut bytes = scratch!(u8, 3);
        fill(&mut bytes, 1);
        let nothing = bytes[3..].cast::<u32>()?;
        crate::programs::step(&mut x, nothing, 0).grid(1).block(1);
        Ok(())
    }
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        Graph::new(&device).launch(past_the_end(&mut device.zeros(1)?))?;
        assert!(driver.calls().contains("step"));
        Ok(())
    })
}

#[test]
fn a_temporary_that_grows_from_pass_to_pass_leaves_few_blocks_behind() -> Outcome {
    #[cuda_graph]
    fn grow(before_pass: &mut dyn FnMut(usize)) {
        let mut state = scratch!(u8, 1 << 30);
        fill(&mut state, 1);
        #[relaunch]
        for pass in 1..200 {
            #[host]
            before_pass(pass);
            let mut next = scratch!(u8, state.len() + 256);
            copy(&mut next[..state.len()], &state);
            state = next;
        }
    }
    H100.run(|driver| {
        // Each pass allocates one block.
        let mut check = |blocks| assert!(blocks - driver.frees() as usize <= 4, "at {blocks}");
        Graph::new(&Device::cuda(0)?).launch(grow(&mut check))?;
        Ok(())
    })
}

#[test]
fn a_buffer_forgets_the_finished_views_of_forks() -> Outcome {
    H100.run(|_| {
        let device = Device::cuda(0)?;
        let (x, mut streams) = (device.zeros::<u32>(1)?, Vec::new());
        for _ in 0..200 {
            let fork = device.fork()?;
            streams.extend(fork.cuda_stream().map(Arc::downgrade));
            fork.lend(|scope| scope.view(&x).map(drop))?;
            fork.synchronize()?;
        }
        streams.retain(|stream| stream.strong_count() > 0);
        assert_eq!(streams.len(), 1);
        Ok(())
    })
}

#[test]
fn inferred_edges_give_way_to_one_stream_where_memory_runs_out() -> Outcome {
    #[cuda_graph(streams(auto))]
    fn items(out: &mut Slice<u32>) {
        for item in out.chunks_mut(1) {
            let mut work = scratch!(u32, 1);
            fill(&mut work, 1);
            copy(item, &work);
        }
    }
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        let mut graph = Graph::new(&device);
        let mut out = device.zeros(8)?;
        // An allocation that finds no memory is tried twice.
        driver.refuse_next("cuMemAllocAsync", 2);
        driver.refuse_next("cuMemAllocAsync", 2);
        for _ in 0..2 {
            graph.launch(items(&mut out))?;
            assert_eq!((graph.scratch_bytes(), graph.stats().builds), (256, 1));
        }
        Ok(())
    })
}
