//! Capturing library calls into child graphs.

use crate::driver::{Captured, Stream, code};
use crate::error::Result;
use crate::executor::{At, Pack};
use crate::memory::Mode;
use crate::operation::Shared;
use crate::plan::{Kind, Plan};
use std::collections::HashMap;

/// The latest capture of each library call, so that a rebuild need not capture them all again.
pub(in crate::executor) type Children = HashMap<At, Captured>;

/// A stream that only ever captures, so the application's streams are never in capture mode.
#[derive(Default)]
pub(in crate::executor) struct Capturer(Option<Stream>);

impl Capturer {
    /// Captures the library calls among `nodes`.
    pub(super) fn capture(
        &mut self,
        main: &Stream,
        pack: &Pack<'_>,
        nodes: impl Iterator<Item = At>,
    ) -> Result<Vec<(At, Captured)>> {
        let mut children = Vec::new();
        for at in nodes.filter(|at| matches!(pack.plans[at.pass].kind(at.node), Kind::Library)) {
            let plan = &pack.plans[at.pass];
            let Shared::Library(library) = plan.shared_of(at.node) else {
                continue;
            };
            // After a failed capture the stream is dropped, whatever state it was left in.
            let stream = self.0.take().map_or_else(|| main.sibling(), Ok)?;
            // SAFETY: these are the node's words, and the stream is capturing.
            let captured = stream
                .capture(|| unsafe { library.run(plan.words_of(at.node), Some(stream.cudarc())) });
            children.push((
                at,
                captured.map_err(|error| explain(error).at(plan.label(at.node)))?,
            ));
            self.0 = Some(stream);
        }
        Ok(children)
    }
}

fn explain(error: crate::Error) -> crate::Error {
    match error.driver_code() {
        Some(code) if code::STREAM_CAPTURE.contains(&code) => error.at(
            "the capture was broken, by the library function or by another thread \
             synchronizing the context; issue only asynchronous work to the given stream, \
             and launch again",
        ),
        _ => error,
    }
}

/// Nothing shows whether a function that issued no work had none, or gave it to another stream. One
/// that was given memory to write is suspect, so the user is told, even with no logger.
pub(super) fn warn_of_empty_call(plan: &Plan, node: usize) {
    // The last access is that of the handle.
    let slices = plan
        .accesses_of(node)
        .split_last()
        .map_or(&[][..], |split| split.1);
    if !slices
        .iter()
        .any(|slice| slice.mode == Mode::Write && slice.bytes > 0)
    {
        return;
    }
    let warning = format!(
        "{}: the library function issued nothing to the stream that it was given. If its work \
         went to another stream, nothing orders that work with the graph; set the library's \
         stream in the function. If it had no work, leave the call out",
        plan.label(node)
    );
    match log::log_enabled!(log::Level::Warn) {
        true => log::warn!("{warning}"),
        false => eprintln!("warning: {warning}"),
    }
}
