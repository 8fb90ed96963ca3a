//! Taking apart a graph that was captured from a library's calls, to add its nodes to one of ours.
//!
//! The captured graph stays alive and owns the parameters, which go back to the driver whole. No
//! word of them is ever interpreted.

mod compare;
mod splice;

use super::{Edge, Function, Graph, call};
use crate::error::{Result, error};
use cudarc::driver::sys;
use std::collections::HashMap;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use sys::CUgraphNodeType::*;

pub(crate) struct Captured {
    graph: Graph,
    /// What is added for it. A capture that cannot be taken apart is one child graph.
    pub nodes: Vec<CapturedNode>,
    /// Between those nodes, by their indices.
    pub edges: Vec<(usize, usize, Edge)>,
    /// The nodes inside, if it is a child graph.
    nested: Vec<CapturedNode>,
    /// Whether the body of a conditional node can hold every node.
    pub fits_conditional: bool,
    /// Whether a node depends on more than the parameters that we compare, such as host memory.
    pub is_opaque: bool,
    /// Whether all its first nodes are kernels that wait in their own code for what precedes them.
    pub waits: bool,
    /// What a patch leaves as it was, without an error: kinds of nodes and edges, and attributes.
    structure: Vec<u8>,
    /// An address on the host's stack, above the frames of the function that issued the work.
    stack_top: usize,
}

// SAFETY: graph objects may move between threads. Only the `Graph` that made a capture reads it, from
// one thread at a time, and other threads can at most drop the last reference.
unsafe impl Send for Captured {}
// SAFETY: as above.
unsafe impl Sync for Captured {}

pub(crate) struct CapturedNode {
    raw: sys::CUgraphNode,
    work: Work,
    /// Whether it follows, or precedes, no other node of the capture.
    pub is_first: bool,
    pub is_last: bool,
}

impl CapturedNode {
    fn new(raw: sys::CUgraphNode, work: Work) -> Self {
        Self {
            raw,
            work,
            is_first: true,
            is_last: true,
        }
    }
}

/// The pointers in these lead into the captured graph.
enum Work {
    Empty,
    Kernel(sys::CUDA_KERNEL_NODE_PARAMS),
    Copy(Box<sys::CUDA_MEMCPY3D>),
    Memset(sys::CUDA_MEMSET_NODE_PARAMS),
    Child(sys::CUgraph),
    /// A host function, an event or a kind that we do not know.
    Other,
}

/// Reads one of the driver's structs.
///
/// # Safety
/// `get` fills the whole struct if it succeeds.
unsafe fn filled<T>(get: impl FnOnce(*mut T) -> Result<()>) -> Result<T> {
    let mut value = MaybeUninit::zeroed();
    get(value.as_mut_ptr())?;
    // SAFETY: by the caller's promise.
    Ok(unsafe { value.assume_init() })
}

impl Captured {
    /// Reads a graph whose first node is a launch of `marker`, and leaves that node out. This
    /// refuses work that cannot be replayed.
    pub fn read(graph: Graph, marker: &Function, stack_top: usize) -> Result<Self> {
        let raw = graph.raw;
        let mut captured = Self {
            graph,
            nodes: Vec::new(),
            edges: Vec::new(),
            nested: Vec::new(),
            fits_conditional: true,
            is_opaque: false,
            waits: false,
            structure: Vec::new(),
            stack_top,
        };
        // SAFETY: `captured` owns the graph, and so its nodes.
        let (mut nodes, edges) = unsafe { (captured.read_nodes(raw)?, read_edges(raw)?) };
        let is_marker =
            |it: &mut CapturedNode| matches!(it.work, Work::Kernel(it) if it.func == marker.raw);
        let marker = nodes.extract_if(.., is_marker).next().map(|it| it.raw);
        let mut waiting = Vec::new();
        let indices: HashMap<_, _> = nodes.iter().map(|node| node.raw).zip(0..).collect();
        for (from, to, edge) in edges {
            let index_of = |raw| indices.get(&raw).copied();
            match (index_of(from), index_of(to)) {
                (Some(from), Some(to)) => captured.edges.push((from, to, edge)),
                (None, to) if edge == Edge::PROGRAMMATIC => waiting.extend(to),
                _ => {}
            }
        }
        let by_target = |&(from, to, _): &(usize, usize, Edge)| (to, from);
        captured.edges.sort_unstable_by_key(by_target);
        for &(from, to, Edge(edge)) in &captured.edges {
            nodes[from].is_last = false;
            nodes[to].is_first = false;
            captured.structure.extend(from.to_ne_bytes());
            captured.structure.extend(to.to_ne_bytes());
            captured.structure.extend(edge);
        }
        let needs_child = |it: &CapturedNode| matches!(it.work, Work::Child(_) | Work::Other);
        if nodes.iter().any(needs_child) {
            if let Some(marker) = marker {
                // SAFETY: the node is alive, and nothing names it any more.
                unsafe { call!(cuGraphDestroyNode(marker)) }?;
            }
            captured.edges.clear();
            captured.nested.append(&mut nodes);
            let child = Work::Child(captured.graph.raw);
            nodes.push(CapturedNode::new(null_mut(), child));
        } else {
            let waits = |index: usize| !nodes[index].is_first || waiting.contains(&index);
            captured.waits = !nodes.is_empty() && (0..nodes.len()).all(waits);
        }
        captured.nodes = nodes;
        Ok(captured)
    }

    /// # Safety
    /// `graph` is the captured graph, or a child in it.
    unsafe fn read_nodes(&mut self, graph: sys::CUgraph) -> Result<Vec<CapturedNode>> {
        let mut count = 0;
        // SAFETY: the graph is alive, and the list has room for the count that is passed.
        let nodes = unsafe {
            call!(cuGraphGetNodes(graph, null_mut(), &mut count))?;
            let mut nodes = vec![null_mut(); count];
            if count > 0 {
                call!(cuGraphGetNodes(graph, nodes.as_mut_ptr(), &mut count))?;
            }
            nodes
        };
        // SAFETY: the node belongs to the graph.
        let read = |raw| Ok(CapturedNode::new(raw, unsafe { self.read_node(raw) }?));
        nodes.into_iter().map(read).collect()
    }

    /// # Safety
    /// `node` belongs to the captured graph, or to a child in it.
    unsafe fn read_node(&mut self, node: sys::CUgraphNode) -> Result<Work> {
        // SAFETY: the node is alive, and each getter is the one for its type. The type is read as an
        // integer, because a newer driver may report one that the bindings lack.
        unsafe {
            let kind: u32 = filled(|it: *mut u32| call!(cuGraphNodeGetType(node, it.cast())))?;
            self.structure.extend(kind.to_ne_bytes());
            let is = |wanted: sys::CUgraphNodeType| wanted as u32 == kind;
            Ok(if is(CU_GRAPH_NODE_TYPE_KERNEL) {
                let kernel = filled(|it| call!(cuGraphKernelNodeGetParams_v2(node, it)))?;
                self.note_attributes(node, &kernel);
                Work::Kernel(kernel)
            } else if is(CU_GRAPH_NODE_TYPE_MEMCPY) {
                let copy = filled(|it| call!(cuGraphMemcpyNodeGetParams(node, it)))?;
                self.is_opaque |=
                    is_pinned(copy.srcMemoryType, copy.srcHost, copy.srcDevice, "from")?;
                is_pinned(copy.dstMemoryType, copy.dstHost, copy.dstDevice, "to")?;
                Work::Copy(Box::new(copy))
            } else if is(CU_GRAPH_NODE_TYPE_MEMSET) {
                Work::Memset(filled(|it| call!(cuGraphMemsetNodeGetParams(node, it)))?)
            } else if is(CU_GRAPH_NODE_TYPE_EMPTY) {
                Work::Empty
            } else if is(CU_GRAPH_NODE_TYPE_GRAPH) {
                let child = filled(|it| call!(cuGraphChildGraphNodeGetGraph(node, it)))?;
                let mut nested = self.read_nodes(child)?;
                self.nested.append(&mut nested);
                self.structure
                    .extend(read_edges(child)?.iter().flat_map(|it| it.2.0));
                Work::Child(child)
            } else if is(CU_GRAPH_NODE_TYPE_MEM_ALLOC) || is(CU_GRAPH_NODE_TYPE_MEM_FREE) {
                return Err(error!(
                    Unsupported,
                    "the library allocated or freed stream-ordered memory, which cannot be part of \
                     another graph; give it a workspace from `Library::with_workspace`, or add \
                     `.uncaptured()` to the call"
                ));
            } else {
                self.fits_conditional = false;
                self.is_opaque = true;
                Work::Other
            })
        }
    }

    /// Hints that cannot change a result, such as a preferred cluster size, are left out.
    ///
    /// # Safety
    /// `node` is a kernel node that is alive, and `kernel` has its parameters.
    unsafe fn note_attributes(
        &mut self,
        node: sys::CUgraphNode,
        kernel: &sys::CUDA_KERNEL_NODE_PARAMS,
    ) {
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
                self.structure.extend(value.pad.map(|byte| byte as u8));
            }
            // The node's attributes do not show clusters that were compiled into its kernel.
            let mut width = 0;
            let function = function_of(kernel);
            let asked = sys::cuFuncGetAttribute(&mut width, REQUIRED_CLUSTER, function);
            if width != 0 || asked != sys::CUresult::CUDA_SUCCESS {
                self.structure.extend(function.addr().to_ne_bytes());
            }
        }
    }

    pub fn ends_in_kernels(&self) -> bool {
        let mut last = self.nodes.iter().filter(|node| node.is_last);
        !self.nodes.is_empty() && last.all(|node| matches!(node.work, Work::Kernel(_)))
    }

    /// Whether the nodes that hold `old` would run this correctly after a patch.
    pub fn can_replace(&self, old: &Self) -> bool {
        self.structure == old.structure && self.waits == old.waits
    }
}

fn function_of(kernel: &sys::CUDA_KERNEL_NODE_PARAMS) -> sys::CUfunction {
    match kernel.func.is_null() {
        true => kernel.kern.cast(),
        false => kernel.func,
    }
}

/// # Safety
/// `graph` is alive.
unsafe fn read_edges(
    graph: sys::CUgraph,
) -> Result<Vec<(sys::CUgraphNode, sys::CUgraphNode, Edge)>> {
    let get = |from, to, edges: *mut Edge, count: &mut usize| {
        // SAFETY: each list below is null, or has room for the count that is passed. An `Edge` is a
        // `CUgraphEdgeData`.
        unsafe { call!(cuGraphGetEdges_v2(graph, from, to, edges.cast(), count)) }
    };
    let mut count = 0;
    get(null_mut(), null_mut(), null_mut(), &mut count)?;
    let mut from = vec![null_mut(); count];
    let mut to = vec![null_mut(); count];
    let mut edges = vec![Edge::PLAIN; count];
    if count > 0 {
        let data = edges.as_mut_ptr();
        get(from.as_mut_ptr(), to.as_mut_ptr(), data, &mut count)?;
    }
    Ok((0..count).map(|at| (from[at], to[at], edges[at])).collect())
}

/// Whether a side of a copy is pinned host memory. Pageable memory is refused: a stream reads or
/// writes it during the call, and a graph would do so later, when it may be gone.
fn is_pinned(
    kind: sys::CUmemorytype,
    host: *const c_void,
    device: u64,
    direction: &str,
) -> Result<bool> {
    use sys::CUmemorytype::*;
    let address = match kind {
        CU_MEMORYTYPE_HOST => host.addr() as u64,
        CU_MEMORYTYPE_UNIFIED => device,
        CU_MEMORYTYPE_DEVICE | CU_MEMORYTYPE_ARRAY => return Ok(false),
    };
    let mut query = sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    let mut found = 0u32;
    let mut output = (&raw mut found).cast();
    // SAFETY: the one output is valid. Memory that the driver does not know gives 0.
    unsafe { call!(cuPointerGetAttributes(1, &mut query, &mut output, address)) }?;
    if found == 0 {
        return Err(error!(
            Unsupported,
            "the library copied {direction} pageable host memory, which cannot be replayed; use \
             pinned memory that the handle owns, pass the data in a buffer, or add `.uncaptured()` \
             to the call"
        ));
    }
    Ok(found == CU_MEMORYTYPE_HOST as u32)
}
