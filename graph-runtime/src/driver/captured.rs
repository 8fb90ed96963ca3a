//! Looking into a graph that was captured from a library's calls.

use super::{Graph, call};
use crate::error::Result;
use cudarc::driver::sys;
use std::ptr::null_mut;

/// A captured graph, with what decides where it can go and what it can replace.
pub(crate) struct Captured {
    pub graph: Graph,
    /// Whether it holds no work.
    pub is_empty: bool,
    /// Whether the body of a conditional node can hold every node.
    pub fits_conditional: bool,
    /// Whether it has allocation or free nodes.
    pub allocates: bool,
    /// What a patch leaves as it was, without an error: launch attributes and the kinds of edges.
    unpatchable: Vec<u8>,
}

impl Captured {
    pub(super) fn survey(graph: Graph) -> Result<Self> {
        let raw = graph.raw;
        let mut captured = Self {
            graph,
            is_empty: true,
            fits_conditional: true,
            allocates: false,
            unpatchable: Vec::new(),
        };
        // SAFETY: `captured` owns the graph.
        unsafe { captured.note_graph(raw) }?;
        Ok(captured)
    }

    /// Whether a node that holds `old` would run this correctly after a patch.
    pub fn can_replace(&self, old: &Self) -> bool {
        self.is_empty == old.is_empty && self.unpatchable == old.unpatchable
    }

    /// # Safety
    /// `graph` is alive.
    unsafe fn note_graph(&mut self, graph: sys::CUgraph) -> Result<()> {
        use sys::CUgraphNodeType::*;
        let mut count = 0;
        // SAFETY: the graph and so its nodes are alive, and each output has room for its answer.
        unsafe {
            call!(cuGraphGetNodes(graph, null_mut(), &mut count))?;
            let mut nodes = vec![null_mut(); count];
            if count > 0 {
                call!(cuGraphGetNodes(graph, nodes.as_mut_ptr(), &mut count))?;
            }
            if count > 1 {
                self.note_edges(graph)?;
            }
            for node in nodes {
                // An integer, because a newer driver may report a type that the bindings lack.
                let mut kind = 0u32;
                call!(cuGraphNodeGetType(node, (&raw mut kind).cast()))?;
                let is = |wanted: sys::CUgraphNodeType| wanted as u32 == kind;
                if is(CU_GRAPH_NODE_TYPE_GRAPH) {
                    let mut child = null_mut();
                    call!(cuGraphChildGraphNodeGetGraph(node, &mut child))?;
                    self.note_graph(child)?;
                } else if is(CU_GRAPH_NODE_TYPE_KERNEL) {
                    self.is_empty = false;
                    self.note_kernel(node)?;
                } else if !is(CU_GRAPH_NODE_TYPE_EMPTY) {
                    self.is_empty = false;
                    self.allocates |=
                        is(CU_GRAPH_NODE_TYPE_MEM_ALLOC) || is(CU_GRAPH_NODE_TYPE_MEM_FREE);
                    self.fits_conditional &=
                        is(CU_GRAPH_NODE_TYPE_MEMCPY) || is(CU_GRAPH_NODE_TYPE_MEMSET);
                }
            }
        }
        Ok(())
    }

    /// # Safety
    /// `graph` is alive.
    unsafe fn note_edges(&mut self, graph: sys::CUgraph) -> Result<()> {
        let (none, mut count) = (null_mut(), 0);
        // SAFETY: each array has room for the count that is passed, and edge data is eight bytes.
        unsafe {
            call!(cuGraphGetEdges_v2(
                graph,
                none,
                none,
                null_mut(),
                &mut count
            ))?;
            if count > 0 {
                let [mut from, mut to] = [(); 2].map(|()| vec![null_mut(); count]);
                let mut kinds = vec![[0u8; size_of::<sys::CUgraphEdgeData>()]; count];
                let (from, to, data) = (from.as_mut_ptr(), to.as_mut_ptr(), kinds.as_mut_ptr());
                call!(cuGraphGetEdges_v2(graph, from, to, data.cast(), &mut count))?;
                // The driver itself notices any change among plain edges.
                let kinds = kinds.as_flattened();
                if kinds.iter().any(|&byte| byte != 0) {
                    self.unpatchable.extend(kinds);
                }
            }
        }
        Ok(())
    }

    /// Hints that cannot change a result, such as a preferred cluster size, are left out.
    ///
    /// # Safety
    /// `node` is a kernel node that is alive.
    unsafe fn note_kernel(&mut self, node: sys::CUgraphNode) -> Result<()> {
        use sys::CUlaunchAttributeID::*;
        const REQUIRED_CLUSTER: sys::CUfunction_attribute =
            sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH;
        // SAFETY: the outputs are valid, and all their bytes are initialized.
        unsafe {
            for id in [
                CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW,
                CU_LAUNCH_ATTRIBUTE_COOPERATIVE,
                CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE,
                CU_LAUNCH_ATTRIBUTE_PRIORITY,
                CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP,
                CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN,
            ] {
                // An attribute that this GPU lacks stays zero.
                let mut value = sys::CUlaunchAttributeValue { pad: [0; 64] };
                sys::cuGraphKernelNodeGetAttribute(node, id, &mut value);
                self.unpatchable.extend(value.pad.map(|byte| byte as u8));
            }
            // The node's attributes do not show clusters that were compiled into its kernel.
            let (mut params, mut width) = (std::mem::zeroed(), 0);
            call!(cuGraphKernelNodeGetParams_v2(node, &mut params))?;
            let kernel = match params.func.is_null() {
                true => params.kern.cast(),
                false => params.func,
            };
            let asked = sys::cuFuncGetAttribute(&mut width, REQUIRED_CLUSTER, kernel);
            if width != 0 || asked != sys::CUresult::CUDA_SUCCESS {
                self.unpatchable.extend(kernel.addr().to_ne_bytes());
            }
        }
        Ok(())
    }
}
