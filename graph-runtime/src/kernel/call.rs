//! [`Kernel`]: a kernel call as an operation.

use super::geometry::Request;
use super::{Declaration, Dim, Geometry};
use crate::error::{Error, Result, error};
use crate::memory::{Mode, Plain, Slice, Value};
use crate::plan::Kind;
use crate::record::{Hook, Node, Writer};
use crate::{Operation, sealed};
use cudarc::driver::{CudaFunction, LaunchConfig};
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
#[must_use = "a kernel call does nothing until it is launched"]
pub struct Kernel<A, Grid = Unset, Block = Unset> {
    arguments: A,
    request: Request,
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

#[derive(Clone, Copy)]
pub enum Target<'a> {
    Declared(&'static Declaration),
    Foreign(&'a CudaFunction),
}

/// The kernel and the arguments of a [`Kernel`].
pub trait Bind: sealed::Bind {}

struct Declared<F>(&'static Declaration, F);

impl<F: FnOnce(&mut Call<'_>) -> Result<()>> Bind for Declared<F> {}

impl<F: FnOnce(&mut Call<'_>) -> Result<()>> sealed::Bind for Declared<F> {
    #[inline(always)]
    fn target(&self) -> Target<'_> {
        Target::Declared(self.0)
    }

    #[inline(always)]
    fn bind(self, call: &mut Call<'_>, _sizes: &[usize]) -> Result<()> {
        self.1(call)
    }
}

/// # Safety
/// `bind` passes the declared arguments in order, the twin takes them likewise, and launching the
/// kernel with them is sound.
#[inline(always)]
pub unsafe fn new_kernel<Grid, Block>(
    declaration: &'static Declaration,
    bind: impl FnOnce(&mut Call<'_>) -> Result<()>,
) -> Kernel<impl Bind, Grid, Block> {
    Kernel::new(Declared(declaration, bind))
}

impl<A, Grid, Block> Kernel<A, Grid, Block> {
    #[inline(always)]
    pub(crate) fn new(arguments: A) -> Self {
        Self {
            arguments,
            request: Request::UNSET,
            state: PhantomData,
        }
    }

    #[inline(always)]
    fn with<G, B>(mut self, change: impl FnOnce(&mut Request)) -> Kernel<A, G, B> {
        change(&mut self.request);
        Kernel {
            arguments: self.arguments,
            request: self.request,
            state: PhantomData,
        }
    }

    /// Gives each block at least this many bytes of dynamic shared memory, also above 48 KiB.
    #[inline]
    pub fn shared(self, bytes: usize) -> Self {
        self.with(|request| request.shared_bytes = request.shared_bytes.max(bytes))
    }

    /// Groups the blocks into clusters of this size, at most 8 blocks.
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

impl<A, Grid, Block> sealed::Operation for Kernel<A, Grid, Block> {}

impl<A: Bind, Grid: HasGrid, Block: HasBlock> Operation for Kernel<A, Grid, Block> {
    #[inline]
    fn record(self, hook: Hook<'_>) -> Node {
        let name = match self.arguments.target() {
            Target::Declared(declaration) => declaration.name,
            Target::Foreign(_) => hook.name_or("call_function"),
        };
        hook.emit(name, |writer, kernels| {
            let index = kernels.index_of(self.arguments.target())?;
            let entry = kernels.entry(index);
            let header = writer.plan.words.len();
            writer
                .plan
                .words
                .extend_from_slice(&[0; KernelNode::HEADER]);
            let mut call = Call {
                writer,
                request: self.request,
            };
            self.arguments.bind(
                &mut call,
                entry
                    .function
                    .as_ref()
                    .map_or(&[], |function| &function.sizes),
            )?;
            let request = call.request;
            if request.grid.0.contains(&0) {
                return Ok(Kind::Join);
            }
            let geometry = request.check(&entry.limits)?;
            if geometry.block_threads() == 0 {
                return Ok(Kind::Join);
            }
            for &(region, mode) in &entry.variables {
                writer.access::<u8>(region, mode);
            }
            writer.plan.words[header..][..KernelNode::HEADER]
                .copy_from_slice(&KernelNode::header(index, geometry));
            kernels
                .kind_of(entry, &request, &geometry)
                .map(Kind::Kernel)
        })
    }
}

/// The words of a kernel node, decoded.
pub(crate) struct KernelNode<'a> {
    /// The index in the graph's `Kernels`.
    pub kernel: u32,
    pub geometry: Geometry,
    pub arguments: &'a [u64],
}

impl<'a> KernelNode<'a> {
    /// The number of words before the arguments.
    pub const HEADER: usize = 3;

    #[inline(always)]
    fn header(
        kernel: u32,
        Geometry {
            grid,
            block,
            shared_bytes,
        }: Geometry,
    ) -> [u64; KernelNode::HEADER] {
        let pack = |[x, y, z]: [u32; 3]| u64::from(x) | u64::from(y) << 32 | u64::from(z) << 48;
        [
            u64::from(kernel) | u64::from(shared_bytes) << 32,
            pack(grid),
            pack(block),
        ]
    }

    #[inline]
    pub fn decode(words: &'a [u64]) -> Self {
        let unpack = |word: u64| {
            [
                word as u32,
                (word >> 32) as u32 & 0xffff,
                (word >> 48) as u32,
            ]
        };
        let geometry = Geometry {
            grid: unpack(words[1]),
            block: unpack(words[2]),
            shared_bytes: (words[0] >> 32) as u32,
        };
        Self {
            kernel: words[0] as u32,
            geometry,
            arguments: &words[Self::HEADER..],
        }
    }
}

/// Takes a kernel's arguments from the function that `#[cuda_kernels]` generates.
pub struct Call<'a> {
    pub(crate) writer: &'a mut Writer,
    request: Request,
}

macro_rules! pointer_arguments {
    ($($name:ident: $mode:ident),+) => {$(
        #[inline(always)]
        pub fn $name<T: Plain>(&mut self, slice: Option<&Slice<T>>) {
            match slice {
                Some(slice) => self.writer.pointer::<T>(slice.region(), Mode::$mode),
                None => self.writer.null(),
            }
        }
    )+};
}

#[allow(missing_docs, reason = "only the macros use this")]
impl Call<'_> {
    pointer_arguments!(read: Read, write: Write, atomic: Atomic, raw_read: RawRead, raw_write: RawWrite);

    #[inline(always)]
    pub fn value<T: Value>(&mut self, value: T) {
        self.writer.value(&value);
    }

    /// The length that the named slices share; absent ones are passed over.
    #[inline(always)]
    pub fn len<T: TryFrom<usize>>(
        &self,
        parameter: &str,
        slices: &[(&str, Option<usize>)],
    ) -> Result<T> {
        let mut lengths = slices.iter().filter_map(|slice| slice.1);
        let len = lengths.next().unwrap_or(0);
        let agree = lengths.all(|other| other == len);
        let value = T::try_from(len).ok().filter(|_| agree);
        value.ok_or_else(|| length_refusal(parameter, std::any::type_name::<T>(), slices, agree))
    }

    #[cold]
    pub fn unmet(&self, requirement: &str, values: std::fmt::Arguments<'_>) -> Error {
        error!(
            InvalidArgument,
            "the kernel requires `{requirement}`, which does not hold{values}; correct \
             the arguments"
        )
    }

    #[inline(always)]
    pub fn grid(&mut self, blocks: impl Into<Dim>) {
        self.request.grid = blocks.into();
    }

    #[inline(always)]
    pub fn block(&mut self, threads: impl Into<Dim>) {
        self.request.block = threads.into();
    }

    #[inline(always)]
    pub fn shared(&mut self, bytes: impl TryInto<usize>) {
        self.request.shared_bytes = self
            .request
            .shared_bytes
            .max(bytes.try_into().unwrap_or(usize::MAX));
    }

    #[inline(always)]
    pub fn cluster(&mut self, blocks: impl Into<Dim>) {
        self.request.cluster = Some(blocks.into());
    }

    #[inline(always)]
    pub fn cooperative(&mut self, cooperative: bool) {
        self.request.cooperative |= cooperative;
    }
}

#[cold]
fn length_refusal(
    parameter: &str,
    of: &str,
    slices: &[(&str, Option<usize>)],
    agree: bool,
) -> Error {
    let describe = |&(name, len): &(&str, Option<usize>)| Some(format!("`{name}` has {}", len?));
    let lengths = slices
        .iter()
        .filter_map(describe)
        .collect::<Vec<_>>()
        .join(" and ");
    match agree {
        true => error!(
            InvalidArgument,
            "{lengths} elements, which does not fit `{parameter}: {of}`; widen the \
             parameter or launch in chunks"
        ),
        false => error!(
            InvalidArgument,
            "{lengths} elements, but `{parameter}` is the length of each; slice them to \
             one length"
        ),
    }
}
