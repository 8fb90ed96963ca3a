//! Capturing library calls into child graphs.

use crate::driver::{Graph, Stream};
use crate::error::Result;
use crate::executor::{At, Pack};
use crate::gpu::Gpu;
use crate::operation::Shared;
use crate::plan::Kind;
use std::collections::HashMap;

/// The latest capture of each library call, so that a rebuild need not capture them all again.
pub(in crate::executor) type Children = HashMap<At, Graph>;

/// A stream that only ever captures, so the application's streams are never in capture mode.
#[derive(Default)]
pub(in crate::executor) struct Capturer(Option<Stream>);

impl Capturer {
    /// Captures the library calls among `nodes`.
    pub(super) fn capture(
        &mut self,
        gpu: &Gpu,
        pack: &Pack<'_>,
        nodes: impl Iterator<Item = At>,
    ) -> Result<Vec<(At, Graph)>> {
        let mut children = Vec::new();
        for at in
            nodes.filter(|at| matches!(pack.plans[at.pass].kind(at.node), Kind::Library { .. }))
        {
            let plan = &pack.plans[at.pass];
            let Shared::Library(library) = plan.shared_of(at.node) else {
                continue;
            };
            // After a failed capture the stream is dropped, whatever state it was left in.
            let stream = self.0.take().map_or_else(|| Stream::new(gpu.context), Ok)?;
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
        Some(900..=908) => error.at(
            "the capture was broken, by the library function or by another thread \
             synchronizing the context; issue only asynchronous work to the given stream, \
             and launch again",
        ),
        _ => error,
    }
}
