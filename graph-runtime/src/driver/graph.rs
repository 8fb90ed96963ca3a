//! Building, patching and launching CUDA graphs.

use super::task::Pointers;
use super::{Context, KernelPatch, Stream, Task, call};
use crate::error::Result;
use cudarc::driver::sys;
use std::marker::PhantomData;
use std::ptr::{null, null_mut};

/// A graph that we own.
pub(crate) struct Graph {
    pub(super) raw: sys::CUgraph,
    pub(super) context: Context,
}

/// A [`Graph`] under construction, or the body of one of its conditional nodes.
#[derive(Clone, Copy)]
pub(crate) struct GraphRef<'a> {
    pub(super) raw: sys::CUgraph,
    pub(super) context: Context,
    owner: PhantomData<&'a mut Graph>,
}

#[derive(Clone, Copy)]
pub(crate) struct Node(pub(super) sys::CUgraphNode);

/// A `CUgraphEdgeData`: the port that it leaves, the port that it enters, and its type.
#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
pub(crate) struct Edge(pub(super) [u8; 8]);

impl Edge {
    pub const PLAIN: Self = Self([0; 8]);
    /// Over this edge the later node may start early, so it must use `griddepcontrol.wait`.
    pub const PROGRAMMATIC: Self = Self([1, 0, 1, 0, 0, 0, 0, 0]);
}

/// What a kernel passes to `cudaGraphSetConditional`.
pub(crate) type Condition = sys::CUgraphConditionalHandle;

/// The values of `CUgraphConditionalNodeType`, whose `SWITCH` older bindings lack.
#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) enum Conditional {
    If = 0,
    While = 1,
    Switch = 2,
}

/// An executable with its source graph, which patches need.
pub(crate) struct Exec {
    pub(super) raw: sys::CUgraphExec,
    pub(super) source: Graph,
}

// SAFETY: graph objects may move between threads. None of the three is `Sync`, as the driver asks.
unsafe impl Send for Graph {}
// SAFETY: as above.
unsafe impl Send for Node {}
// SAFETY: as above.
unsafe impl Send for Exec {}

impl Graph {
    pub fn new(context: Context) -> Result<Self> {
        let mut raw = null_mut();
        // SAFETY: the output is valid.
        unsafe { call!(cuGraphCreate(&mut raw, 0)) }?;
        Ok(Self { raw, context })
    }

    pub fn edit(&mut self) -> GraphRef<'_> {
        GraphRef {
            raw: self.raw,
            context: self.context,
            owner: PhantomData,
        }
    }

    /// Without `has_priorities`, every kernel has the priority of the stream that it is launched on.
    pub fn instantiate(self, has_priorities: bool) -> Result<Exec> {
        const USE_NODE_PRIORITY: u64 = 8;
        let flags = u64::from(has_priorities) * USE_NODE_PRIORITY;
        self.context.enter_partition()?;
        let mut raw = null_mut();
        // SAFETY: the graph is alive, and the output is valid.
        unsafe { call!(cuGraphInstantiateWithFlags(&mut raw, self.raw, flags)) }?;
        Ok(Exec { raw, source: self })
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: we own the graph.
        self.context
            .destroy(|| unsafe { call!(cuGraphDestroy(self.raw)) });
    }
}

impl GraphRef<'_> {
    /// Adds a node with no edges. Nothing runs until [`Exec::launch`], which carries the contract.
    pub fn add(self, task: &Task<'_>) -> Result<Node> {
        self.context.enter_partition()?;
        let mut node = null_mut();
        let context = self.context.raw();
        macro_rules! add {
            ($function:ident($($argument:expr),*)) => {
                call!($function(&mut node, self.raw, null(), 0, $($argument),*))
            };
        }
        // SAFETY: the graph and the task's handles are alive, and the driver copies the parameters.
        unsafe {
            match *task {
                Task::Empty => add!(cuGraphAddEmptyNode()),
                Task::Kernel(ref kernel) => {
                    let mut pointers = Pointers::new();
                    kernel.point_at_arguments(&mut pointers);
                    add!(cuGraphAddKernelNode_v2(&kernel.node_params(&mut pointers)))?;
                    kernel.attributes().iter().try_for_each(|it| {
                        call!(cuGraphKernelNodeSetAttribute(node, it.id, &it.value))
                    })
                }
                Task::Copy(copy) => add!(cuGraphAddMemcpyNode(&copy.node_params(), context)),
                Task::Memset(set) => add!(cuGraphAddMemsetNode(&set.node_params(), context)),
                Task::Host(function, data) => {
                    add!(cuGraphAddHostNode(&sys::CUDA_HOST_NODE_PARAMS {
                        fn_: Some(function),
                        userData: data,
                    }))
                }
                Task::Record(event) => add!(cuGraphAddEventRecordNode(event.raw)),
            }
        }?;
        Ok(Node(node))
    }

    /// # Safety
    /// Both nodes belong to this graph.
    pub unsafe fn connect(self, from: Node, to: Node, edge: Edge) -> Result<()> {
        let edge = (&raw const edge).cast();
        // SAFETY: by the caller's promise; each array has the one element that is counted.
        unsafe { call!(cuGraphAddDependencies_v2(self.raw, &from.0, &to.0, edge, 1)) }
    }

    /// A condition for one conditional node of this graph. It has no default, so set it first.
    pub fn new_condition(self) -> Result<Condition> {
        let mut new = 0;
        let graph = self.raw;
        let ctx = self.context.raw();
        // SAFETY: the graph is alive, and the output is valid.
        unsafe { call!(cuGraphConditionalHandleCreate(&mut new, graph, ctx, 0, 0)) }?;
        Ok(new)
    }

    /// Adds a conditional node with no edges, and returns it with its empty bodies.
    pub fn add_conditional(
        self,
        kind: Conditional,
        condition: Condition,
        bodies: usize,
    ) -> Result<(Node, Vec<Self>)> {
        let mut storage = std::mem::MaybeUninit::<sys::CUgraphNodeParams>::zeroed();
        let params = storage.as_mut_ptr();
        let mut node = null_mut();
        // SAFETY: the parameters are only reached through raw pointers, so `kind` is never read as
        // the bindings' enum. On success the driver points `phGraph_out` at `size` graphs, which
        // live as long as this one.
        let bodies = unsafe {
            (*params).type_ = sys::CUgraphNodeType::CU_GRAPH_NODE_TYPE_CONDITIONAL;
            let conditional = &raw mut (*params).__bindgen_anon_1.conditional;
            (*conditional).handle = condition;
            let type_field = &raw mut (*conditional).type_;
            type_field.cast::<u32>().write(kind as u32);
            (*conditional).size = bodies as u32;
            (*conditional).ctx = self.context.raw();
            call!(cuGraphAddNode_v2(
                &mut node,
                self.raw,
                null(),
                null(),
                0,
                params
            ))?;
            std::slice::from_raw_parts((*conditional).phGraph_out, bodies)
        };
        let bodies = bodies.iter().map(|&raw| Self { raw, ..self });
        Ok((Node(node), bodies.collect()))
    }
}

impl Exec {
    /// Gives `node` new parameters for later launches. Launches in flight keep the old ones.
    /// A kernel's are left in `kept`.
    ///
    /// # Safety
    /// `node` belongs to this executable's source graph or to one of its bodies.
    pub unsafe fn patch(
        &mut self,
        Node(node): Node,
        task: &Task<'_>,
        kept: &mut KernelPatch,
    ) -> Result<()> {
        self.source.context.enter_partition()?;
        let context = self.source.context.raw();
        macro_rules! set {
            ($function:ident($($argument:expr),*)) => {
                call!($function(self.raw, node, $($argument),*))
            };
        }
        // SAFETY: by the caller's promise; the driver copies the parameters.
        unsafe {
            match *task {
                // A host node's data stays the same for the executable's life.
                Task::Empty | Task::Host(..) => Ok(()),
                Task::Kernel(ref kernel) => {
                    set!(cuGraphExecKernelNodeSetParams_v2(kept.set(kernel)))
                }
                Task::Copy(it) => set!(cuGraphExecMemcpyNodeSetParams(&it.node_params(), context)),
                Task::Memset(it) => {
                    set!(cuGraphExecMemsetNodeSetParams(&it.node_params(), context))
                }
                Task::Record(event) => set!(cuGraphExecEventRecordNodeSetEvent(event.raw)),
            }
        }
    }

    /// Repeats the patch in `kept` with new arguments. It returns `false` if that has none.
    ///
    /// # Safety
    /// As for [`Exec::patch`], and the kernel of the patch is still loaded.
    #[inline]
    pub unsafe fn patch_arguments(
        &mut self,
        Node(node): Node,
        arguments: &[u64],
        kept: &mut KernelPatch,
    ) -> Result<bool> {
        let Some(params) = kept.set_arguments(arguments) else {
            return Ok(false);
        };
        self.source.context.enter_partition()?;
        // SAFETY: by the caller's promise; the driver copies the parameters.
        unsafe { call!(cuGraphExecKernelNodeSetParams_v2(self.raw, node, params)) }.map(|()| true)
    }

    /// # Safety
    /// The contract of [`Stream::issue`] holds for every node, with its latest parameters.
    pub unsafe fn launch(&mut self, stream: &Stream) -> Result<()> {
        // SAFETY: by the caller's promise.
        unsafe { call!(cuGraphLaunch(self.raw, stream.raw())) }
    }
}

impl Drop for Exec {
    fn drop(&mut self) {
        // SAFETY: we own the executable; the driver lets a launch in flight finish.
        let destroy = || unsafe { call!(cuGraphExecDestroy(self.raw)) };
        self.source.context.destroy(destroy);
    }
}
