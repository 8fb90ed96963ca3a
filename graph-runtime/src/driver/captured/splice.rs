//! Adding a captured node to one of our graphs, and patching it there.

use super::{CapturedNode, Work};
use crate::driver::{Exec, GraphRef, Node, call};
use crate::error::Result;
use std::ptr::{null, null_mut};

impl GraphRef<'_> {
    /// Adds a copy of a captured node, with its launch attributes and no edges. Its capture must
    /// outlive the launches, since a library may have tied resources to it.
    pub fn add_captured(self, captured: &CapturedNode) -> Result<Node> {
        self.context.enter_partition()?;
        let mut node = null_mut();
        let context = self.context.raw();
        macro_rules! add {
            ($function:ident($($argument:expr),*)) => {
                call!($function(&mut node, self.raw, null(), 0, $($argument),*))
            };
        }
        // SAFETY: both graphs are alive, and the driver copies the parameters.
        unsafe {
            match &captured.work {
                Work::Kernel(kernel) => add!(cuGraphAddKernelNode_v2(kernel))
                    .and_then(|()| call!(cuGraphKernelNodeCopyAttributes(node, captured.raw))),
                Work::Copy(copy) => add!(cuGraphAddMemcpyNode(&**copy, context)),
                Work::Memset(set) => add!(cuGraphAddMemsetNode(set, context)),
                Work::Child(child) => add!(cuGraphAddChildGraphNode(*child)),
                Work::Empty | Work::Other => add!(cuGraphAddEmptyNode()),
            }
        }?;
        Ok(Node(node))
    }
}

impl Exec {
    /// As [`Exec::patch`], for a node that [`GraphRef::add_captured`] made. It keeps its launch
    /// attributes, so see `Captured::can_replace`.
    ///
    /// # Safety
    /// `node` belongs to this executable's source graph or to one of its bodies.
    pub unsafe fn patch_captured(
        &mut self,
        Node(node): Node,
        captured: &CapturedNode,
    ) -> Result<()> {
        self.source.context.enter_partition()?;
        let exec = self.raw;
        let context = self.source.context.raw();
        // SAFETY: by the caller's promise; the capture is alive, and the driver copies from it.
        unsafe {
            match &captured.work {
                Work::Kernel(it) => call!(cuGraphExecKernelNodeSetParams_v2(exec, node, it)),
                Work::Copy(it) => call!(cuGraphExecMemcpyNodeSetParams(exec, node, &**it, context)),
                Work::Memset(it) => {
                    call!(cuGraphExecMemsetNodeSetParams(exec, node, it, context))
                }
                Work::Child(it) => call!(cuGraphExecChildGraphNodeSetParams(exec, node, *it)),
                Work::Empty | Work::Other => Ok(()),
            }
        }
    }
}
