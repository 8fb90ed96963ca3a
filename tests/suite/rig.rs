//! Running one test on every executor, and other things that the tests share.

pub use crate::probes::*;
pub use crate::process::{Outcome, in_own_process};
pub use graph_runtime::__private::dictate_candidate;
use graph_runtime::__private::{assume_driver, every_turn};
use graph_runtime::cudarc::driver::{CudaContext, sys};
pub use graph_runtime::prelude::*;
pub use graph_runtime::{ErrorKind, Executor, Options};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

pub struct Rig {
    pub device: Device,
    pub executor: Executor,
    /// Its graphs are built as for a driver of this version.
    pub driver: Option<i32>,
}

impl Rig {
    pub fn host() -> Self {
        Self {
            device: Device::host(),
            executor: Executor::Graph,
            driver: None,
        }
    }

    pub fn gpu(executor: Executor) -> Self {
        let device = Device::cuda(0).expect("this test needs a GPU");
        // Loading a module waits for the GPU, which a test may be holding up on purpose.
        PROBES.load(&device).expect("the probes compile");
        Self {
            device,
            executor,
            driver: None,
        }
    }

    pub fn options(&self) -> Options {
        Options::new().executor(self.executor).shuffle_host_order(7)
    }

    pub fn graph(&self) -> Graph {
        let mut graph = Graph::with_options(&self.device, self.options());
        self.driver
            .inspect(|&version| assume_driver(&mut graph, version));
        graph
    }

    /// A graph's number of builds or patches, or 0 where the executor is plain streams.
    pub fn on_graphs(&self, count: u64) -> u64 {
        count * u64::from(self.executor == Executor::Graph)
    }

    /// What [`counts`] gives here, if it gives these numbers for a graph.
    pub fn counts(&self, builds: u64, patches: u64, launches: u64) -> (u64, u64, u64) {
        (self.on_graphs(builds), self.on_graphs(patches), launches)
    }

    pub fn fork(&self) -> Outcome<Self> {
        Ok(Self {
            device: self.device.fork()?,
            executor: self.executor,
            driver: self.driver,
        })
    }

    /// Buffers of `len` zeros.
    pub fn buffers<const N: usize>(&self, len: usize) -> [Buffer<u32>; N] {
        std::array::from_fn(|_| self.device.zeros(len).expect("a small buffer"))
    }
}

/// A device on the first GPU, in a context of its own.
pub fn device_in_new_context() -> Outcome<Device> {
    let (gpu, mut raw) = (CudaContext::new(0)?.cu_device(), std::ptr::null_mut());
    // SAFETY: the output is valid, and nothing else owns the new context.
    let context = unsafe {
        sys::cuCtxCreate_v4(&mut raw, std::ptr::null_mut(), 0, gpu).result()?;
        CudaContext::from_raw_context(0, gpu, raw)?
    };
    Ok(Device::from_stream(&context.new_stream()?)?)
}

/// Makes tests of functions that take a [`Rig`]. With `gpu:` first, the host is left out.
macro_rules! on_every_executor {
    (gpu: $($test:ident),+ $(,)?) => {$(
        mod $test {
            on_every_executor!(@gpu $test);
        }
    )+};
    (@gpu $test:ident) => {
        #[test]
        #[ignore = "needs a GPU"]
        fn graph() -> crate::rig::Outcome {
            super::$test(&crate::rig::Rig::gpu(graph_runtime::Executor::Graph))
        }

        #[test]
        #[ignore = "needs a GPU"]
        fn streams() -> crate::rig::Outcome {
            super::$test(&crate::rig::Rig::gpu(graph_runtime::Executor::Streams))
        }
    };
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn host() -> crate::rig::Outcome {
                super::$test(&crate::rig::Rig::host())
            }

            on_every_executor!(@gpu $test);
        }
    )+};
}

/// Asserts that `result` is an error of this kind whose message has all the `parts`.
#[track_caller]
pub fn refused<T>(result: Result<T, Error>, kind: ErrorKind, parts: &[&str]) -> Error {
    let Err(error) = result else {
        panic!("expected a refusal with {parts:?}")
    };
    assert_eq!(error.kind(), kind, "{error}");
    for part in parts {
        assert!(
            error.to_string().contains(part),
            "{part:?} is not in: {error}"
        );
    }
    error
}

/// Makes the graph's next launch take one of the candidates of tuning, or its survey, in turn.
pub fn take_turn(graph: &mut Graph, turn: u32) {
    let turns = every_turn();
    dictate_candidate(graph, turns[turn as usize % turns.len()]);
}

/// Builds, patches, and launches on either route.
pub fn counts(graph: &Graph) -> (u64, u64, u64) {
    let stats = graph.stats();
    (
        stats.builds,
        stats.patches,
        stats.launches + stats.stream_launches,
    )
}

/// Holds a stream up until it is opened. Opening fails if the stream gave up waiting, which means
/// that the test was itself waiting for that stream.
pub struct Gate(Sender<()>, Receiver<bool>);

impl Gate {
    pub fn new() -> (Self, impl Operation) {
        let ((open, opened), (report, reported)) = (mpsc::channel(), mpsc::channel());
        let hold = move |()| _ = report.send(opened.recv_timeout(Duration::from_secs(5)).is_ok());
        (Self(open, reported), callback((), hold))
    }

    #[track_caller]
    pub fn open(self) {
        let _ = self.0.send(());
        assert_eq!(
            self.1.recv(),
            Ok(true),
            "something waited for the gated launch"
        );
    }
}

/// Runs two operations in order.
#[cuda_graph]
pub fn both(first: impl Operation, second: impl Operation) {
    first;
    second;
}
