//! One tracer's state, and what it does with each call that it is offered.
//!
//! The stream is capturing from the first call that is deferred until its segment is submitted, and
//! at no other time. A method that returns `None` has not taken the call, which then goes to the
//! driver after the deferred work.

use crate::allocator::{Allocator, block_size};
use crate::events::Events;
use crate::hooks::{SUCCESS, Status};
use crate::net::{self, Catch};
use crate::registry::{PER_THREAD, in_context};
use crate::segment::Segment;
use crate::{Error, Report, Result};
use graph_runtime::__private::{RawCall, RawStream};
use graph_runtime::cudarc::driver::{CudaEvent, CudaStream, sys};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::hash::Hash;
use std::sync::Arc;

/// When so many of cuBLAS's products are kept, all are forgotten.
const MAX_PRODUCTS: usize = 1 << 14;

/// A product's function, its arguments with the values of its factors, and its handle's settings.
pub type ProductKey = smallvec::SmallVec<[u64; 32]>;

pub struct Session {
    pub stream: sys::CUstream,
    pub context: usize,
    pub is_capturing: bool,
    /// Whether a second thread has used the stream during a run.
    pub is_shared: bool,
    pub allocator: Allocator,
    pub events: Events,
    failure: Option<Error>,
    /// Cleared between runs, and where the rest of a run goes straight to the driver.
    pub is_deferring: bool,
    segment: Segment,
    /// The kernels of each product; `None` if it must run on the stream itself.
    products: FxHashMap<ProductKey, Option<Vec<RawCall>>>,
    /// cuBLAS's, for those kernels.
    workspace: Option<(u64, usize)>,
    /// Memory to give to the driver after the segment.
    pub released: Vec<u64>,
    /// The graphs that this segment's kernels came from, and those of segments that may be running.
    catches: Vec<Catch>,
    running_catches: VecDeque<(CudaEvent, Vec<Catch>)>,
    pub report: Report,
    raw: RawStream,
    cudarc: Arc<CudaStream>,
}

// SAFETY: the driver's handles may be used from any thread, and `registry` sees to it that only its
// own thread submits to a per-thread stream.
unsafe impl Send for Session {}

impl Session {
    pub fn new(stream: &Arc<CudaStream>) -> Result<Self> {
        Ok(Self {
            stream: stream.cu_stream(),
            context: stream.context().cu_ctx().addr(),
            is_capturing: false,
            is_shared: false,
            allocator: Allocator::default(),
            events: Events::default(),
            failure: None,
            is_deferring: false,
            segment: Segment::default(),
            products: FxHashMap::default(),
            workspace: None,
            released: Vec::new(),
            catches: Vec::new(),
            running_catches: VecDeque::new(),
            report: Report::default(),
            // SAFETY: `registry` waits for the context when a session moves to another thread.
            raw: unsafe { RawStream::new(stream) }?,
            cudarc: stream.clone(),
        })
    }

    /// Starts a run. Nothing is deferred if the program is capturing the stream itself.
    pub fn start(&mut self) {
        let none = sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        let mut status = none;
        // SAFETY: the stream is alive, and the output is valid.
        let ask = || unsafe { sys::cuStreamIsCapturing(self.stream, &mut status) };
        self.is_deferring = in_context(self.context, ask).result().is_ok() && status == none;
        self.report.runs += 1;
        self.segment.restart();
        self.events.start_run();
    }

    pub fn finish(&mut self) -> Result<()> {
        self.submit("end of run");
        self.is_deferring = false;
        self.failure.take().map_or(Ok(()), Err)
    }

    /// Gives all memory back. This runs outside the registry, so another tracer sees its calls.
    pub fn close(mut self) -> Result<()> {
        self.released.extend(self.workspace.map(|it| it.0));
        self.release_cache();
        self.finish()
    }

    /// While one thread submits a segment, another's kernels that go round the hooks would overtake it.
    pub fn may_defer(&self) -> bool {
        self.is_deferring && !(self.is_shared && self.report.caught > 0)
    }

    fn note(&mut self, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.failure.get_or_insert(error);
            self.is_deferring = false;
        }
    }

    pub fn submit(&mut self, cause: &'static str) {
        if self.is_capturing || !self.released.is_empty() {
            in_context(self.context, || {
                self.end_capture();
                self.launch_segment(cause);
                self.follow_segment();
            });
        }
        // The host has waited, so a closure with a loop of its own may be at the start of a step.
        if cause.ends_with("Synchronize") || cause.starts_with("cuMemcpyDtoH") {
            self.segment.restart();
        }
    }

    fn launch_segment(&mut self, cause: &'static str) {
        // SAFETY: the program issued these calls in this order, and nothing that they use has been
        // freed or unloaded since.
        let submitted = unsafe { self.segment.submit(cause, &mut self.raw, &mut self.report) };
        self.note(submitted);
    }

    /// Does what was waiting for the segment's launch.
    fn follow_segment(&mut self) {
        let recorded = self.events.record_pending(self.stream);
        self.note(recorded);
        while let Some(address) = self.released.pop() {
            // SAFETY: the program or the allocator has given the memory up, and its uses are issued.
            let freed = unsafe { sys::cuMemFreeAsync(address, self.stream) }.result();
            self.note(freed.map_err(Error::from));
        }
        let running = &mut self.running_catches;
        while running.front().is_some_and(|(end, _)| end.is_complete()) {
            running.pop_front();
        }
        if !self.catches.is_empty() {
            let end = self.cudarc.record_event(None).map_err(Error::from);
            let kept = end.map(|end| running.push_back((end, std::mem::take(&mut self.catches))));
            self.note(kept);
        }
    }

    /// Ends the capture, and puts what the net has caught behind the deferred work.
    fn end_capture(&mut self) {
        if std::mem::take(&mut self.is_capturing) {
            let added = net::end(self.stream).and_then(|catch| self.add_catch(catch));
            self.note(added);
        }
    }

    fn add_catch(&mut self, catch: Catch) -> Result<()> {
        let Some(calls) = catch.calls(&mut self.raw)? else {
            // Instantiating a graph for each such call would be slower than no tracer.
            self.is_deferring = false;
            self.launch_segment("work that is no chain of kernels");
            // SAFETY: the program issued this work after the segment's.
            return unsafe { catch.launch(self.stream) };
        };
        if !calls.is_empty() {
            self.report.caught += calls.len() as u64;
            self.segment.add("caught", calls);
            self.catches.push(catch);
        }
        Ok(())
    }

    /// Makes the stream capture, with nothing in the net and room in the segment.
    fn make_ready(&mut self) -> Option<()> {
        if self.segment.is_full() {
            self.submit("full");
        } else if self.is_capturing && !net::is_empty(self.stream) {
            self.end_capture();
        }
        self.resume()
    }

    fn resume(&mut self) -> Option<()> {
        self.is_capturing =
            self.is_capturing || self.may_defer() && net::begin(self.stream).is_ok();
        if !self.is_capturing {
            self.is_deferring = false;
            self.launch_segment("end of tracing");
            self.follow_segment();
        }
        self.is_capturing.then_some(())
    }

    /// Issues a call ahead of the deferred work, which must not depend on that.
    pub fn ahead<T>(&mut self, call: impl FnOnce() -> T) -> T {
        self.end_capture();
        let value = call();
        self.resume();
        value
    }

    /// Defers a call of the program's as the kernels that `kernels` gives for it.
    pub fn add<C: IntoIterator<Item = RawCall>>(
        &mut self,
        kind: impl Hash,
        kernels: impl FnOnce(&mut RawStream) -> Option<C>,
    ) -> Option<Status> {
        let calls = kernels(&mut self.raw)?;
        self.make_ready()?;
        self.segment.add(kind, calls);
        Some(SUCCESS)
    }

    /// Defers a product of cuBLAS. If it is new, `issue` runs it at once into the capture, with the
    /// workspace that it is given. So the program's own handle chooses the kernels, as it does untraced.
    pub fn product(
        &mut self,
        key: ProductKey,
        issue: impl FnOnce(u64, usize) -> Status,
    ) -> Option<Status> {
        let (workspace, bytes) = self.workspace()?;
        self.make_ready()?;
        if let Some(calls) = self.products.get(&key) {
            self.segment.add("product", calls.as_ref()?.iter().cloned());
            return Some(SUCCESS);
        }
        self.report.new_products += 1;
        self.segment.new_products += 1;
        let status = issue(workspace, bytes);
        self.is_capturing = false;
        let catch = net::end(self.stream).ok().filter(|_| status == SUCCESS);
        let calls = catch.and_then(|catch| catch.calls(&mut self.raw).ok()?);
        if self.products.len() == MAX_PRODUCTS {
            self.products.clear();
        }
        self.products.insert(key, calls.clone());
        self.resume()?;
        self.segment.add("product", calls?);
        Some(SUCCESS)
    }

    /// Without one, cuBLAS allocates in the capture. It has the size that cuBLAS gives a handle on
    /// this GPU, since the size takes part in the choice of kernels.
    fn workspace(&mut self) -> Option<(u64, usize)> {
        if self.workspace.is_none() {
            let (major, _) = self.cudarc.context().compute_capability().ok()?;
            let bytes = if major >= 9 { 32 << 20 } else { 4 << 20 };
            self.workspace = Some((self.allocate_from_driver(bytes)?, bytes));
        }
        self.workspace
    }

    fn allocate_from_driver(&mut self, bytes: usize) -> Option<u64> {
        let stream = self.stream;
        let mut address = 0;
        // SAFETY: the stream is alive, and the output is valid.
        let allocated = self.ahead(|| unsafe { sys::cuMemAllocAsync(&mut address, bytes, stream) });
        allocated.result().ok().map(|()| address)
    }

    pub fn allocate(&mut self, bytes: usize) -> Option<u64> {
        let size = block_size(bytes.max(1))?;
        self.allocator.take(size).or_else(|| {
            let address = self.allocate_from_driver(size)?;
            self.allocator.add(address, size, &mut self.released);
            Some(address)
        })
    }

    /// Gives the cached memory back, and waits, since only then does the driver's pool let go of it.
    pub fn release_cache(&mut self) {
        self.allocator.release(&mut self.released);
        self.submit("out of memory");
        let waited = in_context(self.context, || self.cudarc.synchronize());
        self.note(waited.map_err(Error::from));
    }

    /// No other thread could submit a per-thread stream's segment when it needs the event.
    pub fn record_later(&mut self, event: sys::CUevent) -> Option<Status> {
        (self.stream.addr() != PER_THREAD).then(|| self.resume())??;
        self.events.record_later(event);
        Some(SUCCESS)
    }

    pub fn forget_kernels(&mut self) {
        self.raw.forget_kernels();
        self.products.clear();
        self.segment = Segment::default();
    }
}
