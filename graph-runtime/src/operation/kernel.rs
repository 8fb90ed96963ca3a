//! [`Kernel`]: a kernel call as an operation.

use super::Bind;
use crate::kernel::{Dim, Request};
use crate::record::{Hook, IsOperation, Node, Operation, Unrecorded};
use cudarc::driver::LaunchConfig;
use std::marker::PhantomData;

/// A kernel call with its arguments. It is an [`Operation`] once it has a grid and a block, from
/// these methods or from the kernel's `#[launch]`.
///
/// ```
/// # use graph_runtime::prelude::*;
/// #[cuda_kernels(code = "__global__ void set(int* x, int n) { if (n > 0) x[0] = 7; }")]
/// unsafe extern "C" {
///     #[twin(|x, _| x.iter_mut().take(1).for_each(|x| *x = 7))]
///     safe fn set(x: &mut [i32], #[len(x)] n: i32);
/// }
///
/// let device = Device::host();
/// let mut x = device.zeros(2)?;
/// Graph::new(&device).launch(set(&mut x).grid(1).block((8, 4)))?;
/// assert_eq!(x.to_vec()?, [7, 0]);
/// # Ok::<(), Error>(())
/// ```
#[must_use = "a kernel call does nothing until it is on a stream or launched"]
pub struct Kernel<A, Grid = Unset, Block = Unset> {
    arguments: A,
    request: Request,
    unrecorded: Unrecorded,
    state: PhantomData<(Grid, Block)>,
}

/// A [`Kernel`]'s grid or block has not been given yet.
#[derive(Debug)]
pub enum Unset {}

/// A [`Kernel`]'s grid or block has been given.
#[derive(Debug)]
pub enum Set {}

#[diagnostic::on_unimplemented(
    message = "this kernel call has no grid",
    label = "add `.grid(blocks)`",
    note = "or give the kernel its own geometry with `#[launch(grid = .., block = ..)]`"
)]
#[allow(missing_docs, reason = "it exists for its error message")]
pub trait HasGrid {}
impl HasGrid for Set {}

#[diagnostic::on_unimplemented(
    message = "this kernel call has no block size",
    label = "add `.block(threads)`",
    note = "or give the kernel its own geometry with `#[launch(grid = .., block = ..)]`"
)]
#[allow(missing_docs, reason = "it exists for its error message")]
pub trait HasBlock {}
impl HasBlock for Set {}

impl<A, Grid, Block> Kernel<A, Grid, Block> {
    #[inline(always)]
    #[track_caller]
    pub(crate) fn new(name: &'static str, arguments: A) -> Self {
        Self {
            arguments,
            request: Request::UNSET,
            unrecorded: Unrecorded::new(name),
            state: PhantomData,
        }
    }

    #[inline(always)]
    fn with<G, B>(mut self, change: impl FnOnce(&mut Request)) -> Kernel<A, G, B> {
        change(&mut self.request);
        Kernel {
            arguments: self.arguments,
            request: self.request,
            unrecorded: self.unrecorded,
            state: PhantomData,
        }
    }

    /// Gives each block at least this many bytes of dynamic shared memory, also above 48 KiB.
    #[inline]
    pub fn shared(self, bytes: usize) -> Self {
        self.with(|request| request.shared_bytes = request.shared_bytes.max(bytes))
    }

    /// Groups the blocks into clusters of this size: up to 8 blocks, or 16 on a GPU such as an H100.
    #[inline]
    pub fn cluster(self, blocks: impl Into<Dim>) -> Self {
        self.with(|request| request.cluster = Some(blocks.into()))
    }

    /// Runs all blocks at once, so that the kernel may synchronize its whole grid.
    #[inline]
    pub fn cooperative(self) -> Self {
        self.with(|request| request.cooperative = true)
    }
}

impl<A, Block> Kernel<A, Unset, Block> {
    /// Sets the number of blocks. With none, the call does nothing but keeps its ordering.
    #[inline(always)]
    pub fn grid(self, blocks: impl Into<Dim>) -> Kernel<A, Set, Block> {
        self.with(|request| request.grid = blocks.into())
    }
}

impl<A, Grid> Kernel<A, Grid, Unset> {
    /// Sets the number of threads in a block.
    #[inline(always)]
    pub fn block(self, threads: impl Into<Dim>) -> Kernel<A, Grid, Set> {
        self.with(|request| request.block = threads.into())
    }
}

impl<A> Kernel<A, Unset, Unset> {
    /// Sets the grid, block and shared memory from cudarc's configuration.
    #[inline]
    pub fn config(self, config: LaunchConfig) -> Kernel<A, Set, Set> {
        self.grid(config.grid_dim)
            .block(config.block_dim)
            .shared(config.shared_mem_bytes as usize)
    }
}

impl<A, Grid, Block> std::fmt::Debug for Kernel<A, Grid, Block> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Kernel").field(&self.request).finish()
    }
}

impl<A, Block> IsOperation<i32> for Kernel<A, Unset, Block> {}
impl<A> IsOperation<i32> for Kernel<A, Set, Unset> {}

impl<A: Bind, Grid: HasGrid, Block: HasBlock> Operation for Kernel<A, Grid, Block> {
    #[inline(always)]
    fn record(self, hook: Hook<'_>) -> Node {
        self.unrecorded.recorded();
        self.arguments.record(self.request, hook)
    }
}
