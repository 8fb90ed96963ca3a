//! The nodes that no graph holds, which are issued to a stream at each launch.

#![allow(unsafe_code, reason = "it issues work to the driver")]

use crate::context::Gpu;
use crate::driver::Stream;
use crate::error::Result;
use crate::executor::pack::Pack;
use crate::executor::tasks::with_task;
use crate::lower::{Ir, NodeId, Op};
use crate::plan::{PackNode, Work};
use std::ops::Range;

/// A direct node, at the start of a part.
pub(super) struct Direct {
    at: PackNode,
    rest: Rest,
}

/// The other nodes of its part.
#[derive(PartialEq)]
enum Rest {
    Nothing,
    Follows,
    RunsBeside,
}

impl Direct {
    /// Takes the first node off a part, if it is direct.
    pub fn take_from(part: &mut Range<usize>, ir: &Ir, pack: &Pack<'_>) -> Option<Self> {
        let (first, rest) = ir.bodies[0].nodes[part.clone()].split_first()?;
        let at = match first.op {
            Op::Work(at) if pack.kind(at).is_direct() => at,
            _ => return None,
        };
        let rest = match rest {
            [] => Rest::Nothing,
            _ if rest.iter().any(|it| it.after.contains(&NodeId(part.start))) => Rest::Follows,
            _ => Rest::RunsBeside,
        };
        part.start += 1;
        Some(Self { at, rest })
    }

    /// Issues the node, and has `launch` launch the rest of its part on `main`. `side` is made when
    /// it is first needed.
    ///
    /// # Safety
    /// `main` is the device's stream, and the earlier parts of the pack have been launched on it.
    pub unsafe fn issue(
        &self,
        gpu: &'static Gpu,
        pack: &Pack<'_>,
        (main, side): (&Stream, &mut Option<Stream>),
        launch: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let stream = match side {
            _ if self.rest != Rest::RunsBeside => main,
            Some(side) => side,
            None => side.insert(main.sibling()?),
        };
        stream.join(main)?;
        // SAFETY: the stream now follows everything that the node does, so it is the node's turn.
        let issued = unsafe {
            match pack.plans()[self.at.pass].work(self.at.node) {
                Work::Library(work) => {
                    pack.resources()[self.at.pass].call(work, Some(stream.cudarc()))
                }
                Work::Task(work) => with_task(gpu, pack.kernels, work, None, |it| stream.issue(it)),
                // No other node is direct.
                _ => Ok(()),
            }
        };
        let issued = issued.map_err(pack.locate(self.at));
        let mut done = main.context().bind().and(issued);
        if self.rest != Rest::Nothing {
            done = done.and_then(|()| launch());
        }
        // After an error too, the submission must cover whatever was issued.
        done.and(main.join(stream))
    }
}
