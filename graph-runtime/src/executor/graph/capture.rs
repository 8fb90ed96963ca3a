//! Capturing library calls into child graphs.

#![allow(unsafe_code, reason = "it calls library functions")]

use crate::driver::{Captured, Stream, code};
use crate::error::{Error, Result, error};
use crate::executor::pack::Pack;
use crate::memory::Mode;
use crate::plan::{PackNode, Plan, Work};
use std::collections::BTreeMap;

/// The latest capture of each library call, so that a rebuild need not capture them all again.
pub(super) type Captures = BTreeMap<PackNode, Captured>;

/// A stream that only ever captures, so the application's streams are never in capture mode.
#[derive(Default)]
pub(super) struct Capturer(Option<Stream>);

impl Capturer {
    /// Captures the library calls among `nodes`, for launches on `main`.
    pub fn capture(
        &mut self,
        main: &Stream,
        pack: &Pack<'_>,
        nodes: impl Iterator<Item = PackNode>,
    ) -> Result<Captures> {
        let mut captures = Captures::new();
        for at in nodes {
            let plan = &pack.plans()[at.pass];
            let (Work::Library(work), false) = (plan.work(at.node), plan.kind(at.node).is_direct())
            else {
                continue;
            };
            let priority = plan.priority_of(at.node);
            // After a failed capture the stream is dropped, whatever state it was left in.
            let stream = match priority {
                Some(priority) => Stream::with_priority(main.context(), priority)?,
                None => self.0.take().map_or_else(|| main.sibling(), Ok)?,
            };
            // SAFETY: the stream is capturing.
            let captured = stream
                .capture(|| unsafe { pack.resources()[at.pass].call(work, Some(stream.cudarc())) });
            captures.insert(
                at,
                captured
                    .map_err(explain)
                    .and_then(admit)
                    .map_err(pack.locate(at))?,
            );
            if priority.is_none() {
                self.0 = Some(stream);
            }
        }
        Ok(captures)
    }
}

/// The calls that issued no work. The user is warned of the first that is suspect.
pub(super) fn empty_calls(captures: &Captures, pack: &Pack<'_>) -> Vec<PackNode> {
    let empty = captures.iter().filter(|(_, captured)| captured.is_empty);
    let calls: Vec<_> = empty.map(|(&at, _)| at).collect();
    if let Some(at) = calls
        .iter()
        .find(|at| writes_memory(&pack.plans()[at.pass], at.node))
    {
        let warning = format!(
            "{}: the library function issued nothing to the stream that it was given. If its \
             work went to another stream, nothing orders that work with the graph; set the \
             library's stream in the function. If it had no work, leave the call out, or put \
             `None` in its place",
            pack.label(*at)
        );
        match log::log_enabled!(log::Level::Warn) {
            true => log::warn!("{warning}"),
            false => eprintln!("warning: {warning}"),
        }
    }
    calls
}

/// Nothing shows whether a function that issued no work had none, or gave it to another stream. But
/// one that was given nothing to write cannot have lost any.
fn writes_memory(plan: &Plan, node: usize) -> bool {
    // The last access is that of the handle.
    let mut slices = plan.accesses_of(node).iter().rev().skip(1);
    slices.any(|slice| slice.mode == Mode::Write && slice.bytes > 0)
}

fn admit(captured: Captured) -> Result<Captured> {
    match captured.allocates {
        false => Ok(captured),
        true => Err(error!(
            Unsupported,
            "the library allocated or freed stream-ordered memory, which CUDA does not allow in a \
             child graph; give it a workspace from `Library::with_workspace`, or add \
             `.uncaptured()` to the call"
        )),
    }
}

fn explain(error: Error) -> Error {
    match error.driver_code() {
        Some(code::STREAM_CAPTURE_ISOLATION) => error.at(
            "the capture was broken by a wait for an event from outside it, which cudarc's event \
             tracking adds for each `CudaSlice`. Pass that memory as an argument, with \
             `Device::lend`, and give its `Pointer` to cudarc's `result` or `sys` functions; or \
             add `.uncaptured()` to the call",
        ),
        Some(code) if code::STREAM_CAPTURE.contains(&code) => error.at(
            "the capture was broken by something that waits for the GPU. If the library returns \
             a value through a host pointer, set its pointer mode to the device. If the function \
             makes a plan or a handle, make that beforehand. If it has to wait, add \
             `.uncaptured()` to the call. If another thread synchronized the context, launch again",
        ),
        _ => error,
    }
}
