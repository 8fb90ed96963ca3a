//! Writing a kernel call's arguments into the plan.

#![allow(unsafe_code, reason = "a declaration is a promise")]

use super::Kernel;
use crate::error::{Error, Result, error};
use crate::kernel::{Argument, Declaration, Dim, Kernels, Packer, Request, Table};
use crate::memory::{Memory, Mode, Plain, Provisional, Slice};
use crate::plan::{Access, KernelHeader, Kind, WaitingTable, write_value};
use crate::record::{Hook, Node, Writer};

/// The part of [`Bind`] that other crates cannot name, and so cannot implement.
pub trait RecordCall {
    fn record(self, request: Request, hook: Hook<'_>) -> Node;
}

/// The kernel and the arguments of a [`Kernel`].
pub trait Bind: RecordCall {}

impl<T: RecordCall> Bind for T {}

/// A declared kernel whose arguments are `WORDS` words with the header, and `SLICES` slices. With
/// the sizes known, they are gathered on the stack and added to the plan at once.
struct Declared<F, const WORDS: usize, const SLICES: usize, const TABLES: usize>(
    &'static Declaration,
    F,
);

/// Returns `bind`. A closure that is passed here can be `#[inline(always)]`, and is called with no
/// shim between. Out of line, the closure would pass its [`Call`] through memory and double a node's cost.
#[inline(always)]
pub fn binder<C, F: FnOnce(&mut C) -> Result<()>>(bind: F) -> F {
    bind
}

/// # Safety
/// `bind` passes the declared arguments in order, the twin takes them likewise, and launching the
/// kernel with them is sound. The three counts are those of its signature.
#[inline(always)]
#[track_caller]
pub unsafe fn new_kernel<
    Grid,
    Block,
    const WORDS: usize,
    const SLICES: usize,
    const TABLES: usize,
>(
    declaration: &'static Declaration,
    bind: impl FnOnce(&mut Call<WORDS, SLICES, TABLES>) -> Result<()>,
) -> Kernel<impl Bind, Grid, Block> {
    let call = Declared::<_, WORDS, SLICES, TABLES>(declaration, bind);
    Kernel::new(declaration.name, call)
}

/// The length of a slice, or of an optional one.
#[inline(always)]
pub fn len_of<'a, T: Plain, M: Memory>(slice: impl Into<Option<&'a Slice<T, M>>>) -> Option<usize> {
    slice.into().map(Slice::len)
}

impl<F: FnOnce(&mut Call<W, S, T>) -> Result<()>, const W: usize, const S: usize, const T: usize>
    RecordCall for Declared<F, W, S, T>
{
    #[inline(always)]
    fn record(self, request: Request, hook: Hook<'_>) -> Node {
        let Self(declaration, bind) = self;
        let mut call = Call {
            words: [0; W],
            accesses: [Access::ABSENT; S],
            words_used: KernelHeader::WORDS,
            accesses_used: 0,
            tables: std::array::from_fn(|_| Table::default()),
            tables_used: 0,
            request,
        };
        if let Err(error) = bind(&mut call) {
            return hook.refuse(declaration.name, error);
        }
        let simple = hook.simple_call(declaration, &call.request);
        let Some((index, geometry, kind)) = simple.filter(|_| T == 0) else {
            return hook.out_of_line(move |hook| call.record_in_full(declaration, hook));
        };
        let header = KernelHeader::new(index, geometry);
        hook.emit_simple(
            declaration.name,
            kind,
            #[inline(always)]
            |writer| call.add_to_plan(header, writer),
        )
    }
}

/// Takes a kernel's arguments from the function that `#[cuda_kernels]` generates.
pub struct Call<const WORDS: usize, const SLICES: usize, const TABLES: usize = 0> {
    words: [u64; WORDS],
    accesses: [Access; SLICES],
    words_used: usize,
    accesses_used: usize,
    tables: [Table; TABLES],
    tables_used: usize,
    request: Request,
}

impl<const WORDS: usize, const SLICES: usize, const TABLES: usize> Call<WORDS, SLICES, TABLES> {
    /// For a first call, empty work, launch attributes, symbols, tables and bad geometries.
    fn record_in_full(&self, declaration: &'static Declaration, hook: Hook<'_>) -> Node {
        hook.emit(declaration.name, |writer, kernels| {
            let index = kernels.index_of(declaration)?;
            let checked = kernels.check_call(index, &self.request, &mut writer.plan.shape)?;
            let Some((header, kind)) = checked else {
                return Ok(Kind::Join);
            };
            self.add_with_tables(header, writer, kernels)?;
            for &(region, mode) in &kernels.entry(index).variables {
                writer.access::<u8>(region, mode);
            }
            Ok(kind)
        })
    }

    /// A table's own access is followed by those of its rows.
    fn add_with_tables(
        &self,
        header: KernelHeader,
        writer: &mut Writer,
        kernels: &mut Kernels,
    ) -> Result<()> {
        let mut words = self.words;
        let mut tables = self.tables.iter().peekable();
        write_value(&mut words, &header);
        for (index, &access) in self.accesses.iter().enumerate() {
            let Some(table) = tables.next_if(|table| table.access == index) else {
                writer.accesses([access]);
                continue;
            };
            let is_temporary = |row: &Access| Provisional::of(row.address).is_some();
            let placed = if table.rows.iter().any(is_temporary) {
                let plan = &mut writer.plan;
                let word = plan.words.len() + table.word;
                let access = plan.accesses.len();
                let rows = access + 1..access + 1 + table.rows.len();
                let waiting = WaitingTable { word, access, rows };
                plan.waiting_tables.push(waiting);
                Access::ABSENT
            } else {
                kernels.place_table(&table.rows)?
            };
            words[table.word] = placed.address;
            writer.accesses([placed]);
            table.rows.iter().for_each(|&row| writer.accesses([row]));
        }
        writer.words(words);
        Ok(())
    }

    #[inline(always)]
    fn packer(&mut self) -> Packer<'_> {
        Packer {
            words: &mut self.words,
            accesses: &mut self.accesses,
            accesses_used: &mut self.accesses_used,
            tables: &mut self.tables,
            tables_used: &mut self.tables_used,
        }
    }

    #[inline(always)]
    fn add_to_plan(&self, header: KernelHeader, writer: &mut Writer) {
        let mut words = self.words;
        write_value(&mut words, &header);
        writer.words(words);
        writer.accesses(self.accesses);
    }
}

macro_rules! pointer_arguments {
    ($($name:ident: $mode:ident),+) => {$(
        #[inline(always)]
        pub fn $name<'a, T: Plain, M: Memory>(
            &mut self,
            slice: impl Into<Option<&'a Slice<T, M>>>,
        ) {
            let access = match slice.into() {
                Some(slice) => Access::of::<T>(slice.region(), Mode::$mode),
                None => Access::ABSENT,
            };
            let at = 8 * self.words_used;
            self.packer().slice(access, at);
            self.words_used += 1;
        }
    )+};
}

#[allow(missing_docs, reason = "only the macros use this")]
impl<const WORDS: usize, const SLICES: usize, const TABLES: usize> Call<WORDS, SLICES, TABLES> {
    pointer_arguments!(read: Read, write: Write, atomic: Atomic);
    pointer_arguments!(raw_read: RawRead, raw_write: RawWrite);

    /// Passes a slice that another parameter writes. This access covers no bytes, so the two do not
    /// conflict.
    #[inline(always)]
    pub fn again<'a, T: Plain, M: Memory>(&mut self, slice: impl Into<Option<&'a Slice<T, M>>>) {
        self.write(slice.into().and_then(|slice| slice.get(..0)));
    }

    #[inline(always)]
    pub fn value<T: Argument>(&mut self, value: T) {
        let at = 8 * self.words_used;
        value.pack(&mut self.packer(), at);
        self.words_used += const { T::TYPE.size().div_ceil(8) };
    }

    /// The length that the named slices share; absent ones are passed over.
    #[inline(always)]
    pub fn len<T: TryFrom<usize>, const N: usize>(
        &self,
        parameter: &str,
        slices: &[(&str, Option<usize>); N],
    ) -> Result<T> {
        let mut len = None;
        let mut agree = true;
        for &(_, other) in slices {
            agree &= len.is_none() || other.is_none() || len == other;
            len = len.or(other);
        }
        match T::try_from(len.unwrap_or(0)) {
            Ok(value) if agree => Ok(value),
            _ => {
                // With a copy here, a call that passes need not put the array in memory.
                let slices = *slices;
                let of = std::any::type_name::<T>();
                Err(length_refusal(parameter, of, &slices, agree))
            }
        }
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
        let bytes = bytes.try_into().unwrap_or(usize::MAX);
        self.request.shared_bytes = self.request.shared_bytes.max(bytes);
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

/// The error for a `#[requires]` that does not hold.
#[cold]
pub fn unmet(requirement: &str, values: std::fmt::Arguments<'_>) -> Error {
    error!(
        InvalidArgument,
        "the kernel requires `{requirement}`, which does not hold{values}; correct \
         the arguments"
    )
}

#[cold]
fn length_refusal(
    parameter: &str,
    of: &str,
    slices: &[(&str, Option<usize>)],
    agree: bool,
) -> Error {
    let describe = |&(name, len): &(&str, Option<usize>)| Some(format!("`{name}` has {}", len?));
    let lengths = Vec::from_iter(slices.iter().filter_map(describe)).join(" and ");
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
