//! Calls that wait for the whole GPU stay apart from captures, collectives and launches.

use crate::stand_in::{H100, Outcome};
use graph_runtime::__private::Hold;
use graph_runtime::Library;
use graph_runtime::prelude::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, ThreadId};
use std::time::Duration;

const LONG: Duration = Duration::from_secs(10);

/// Tells which thread dropped it.
struct Handle(Sender<ThreadId>);

impl Drop for Handle {
    fn drop(&mut self) {
        _ = self.0.send(thread::current().id());
    }
}

fn handle(device: &Device) -> Result<(Library<Handle>, Receiver<ThreadId>), Error> {
    let (sender, dropped) = channel();
    Ok((Library::new(device, Handle(sender))?, dropped))
}

/// Runs `work` on another thread while this one is inside a captured library function.
fn during_a_capture(device: &Device, work: impl FnOnce() + Send) -> Outcome {
    let (begin, begun) = channel();
    let (end, ended) = channel::<()>();
    let library = Library::new(device, (begin, ended))?;
    // SAFETY: it issues no work.
    let call = unsafe {
        library.call((), |(begin, ended), (), _| {
            begin.send(())?;
            _ = ended.recv();
            Ok(())
        })
    };
    thread::scope(|scope| {
        scope.spawn(move || {
            let _end = end;
            begun.recv().expect("the function runs");
            work();
        });
        Graph::new(device).launch(call)
    })?;
    Ok(())
}

#[test]
fn a_handle_is_dropped_at_once_or_after_the_capture() -> Outcome {
    H100.run(|_| {
        let device = Device::cuda(0)?;
        let (library, dropped) = handle(&device)?;
        drop(library);
        assert_eq!(dropped.try_recv()?, thread::current().id());

        let (library, mut dropped) = handle(&device)?;
        let early = &mut dropped;
        during_a_capture(&device, move || {
            drop(library);
            assert!(early.recv_timeout(Duration::from_millis(200)).is_err());
        })?;
        dropped.recv_timeout(LONG)?;
        Ok(())
    })
}

#[test]
fn a_fork_that_a_capture_waits_for_is_refused() -> Outcome {
    H100.run(|_| {
        let device = Device::cuda(0)?;
        let context = graph_runtime::cudarc::driver::CudaContext::new(0)?;
        let untracked = Device::from_stream(&context.default_stream())?;
        during_a_capture(&device, || {
            let error = untracked
                .fork()
                .expect_err("it would synchronize the context");
            assert!(error.to_string().contains("would break a stream capture"));
        })?;
        untracked.fork()?;
        Ok(())
    })
}

#[test]
fn a_handle_is_dropped_after_another_rank_s_collective() -> Outcome {
    H100.run(|_| {
        let (library, dropped) = handle(&Device::cuda(0)?)?;
        let is_finished = Arc::new(AtomicBool::new(false));
        let seen = is_finished.clone();
        let _collective = Hold::for_collective(move || seen.load(SeqCst));
        drop(library);
        assert!(dropped.recv_timeout(Duration::from_millis(200)).is_err());
        is_finished.store(true, SeqCst);
        // The next collective lets the destructor go first.
        let _next = Hold::for_collective(|| false);
        dropped.try_recv()?;
        Ok(())
    })
}

#[test]
fn opening_a_device_loads_the_runtime_s_kernels() -> Outcome {
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        Graph::new(&device).launch(fill(&mut device.zeros(4)?, [1u32, 2, 3]))?;
        assert!(driver.last_module().contains("cudaGraphSetConditional"));
        Ok(())
    })
}
