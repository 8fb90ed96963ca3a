//! The procedural macros of `graph-runtime`. Depend on that crate, which re-exports them.

#![allow(
    clippy::large_enum_variant,
    reason = "the models hold syntax trees, and are small and short-lived"
)]

mod graph;
mod grouping;
mod kernel_struct;
mod kernels;
mod plain;
mod support;
#[cfg(test)]
mod tests;

use proc_macro::TokenStream;

/// Turns a function into one that returns an `impl Operation`, whose body describes a graph.
///
/// | form | meaning |
/// | --- | --- |
/// | `#[cuda_graph]` | one stream, and the whole body is on it |
/// | `#[cuda_graph(streams(a, b, lane[4]))]` | declares streams and stream arrays |
/// | `#[cuda_graph(streams(a, halo(priority = -1)))]` | gives a stream's kernels a priority |
/// | `#[cuda_graph(streams(auto))]` | each operation follows the earlier ones that it conflicts with |
/// | `#[cuda_graph(boxed)]` | returns a `BoxedOperation`, as a method of a `dyn` trait must |
/// | `scratch!(f32, len)` | a temporary, in memory that the graph keeps |
/// | `#[stream(a)]`, `#[stream(lane[k])]` | calls under it are operations on that stream |
/// | `#[host]` | the statement or block is host code |
/// | `record!(a)`, `wait!(b, event);` | events |
/// | `#[relaunch] for` | packs passes into short graphs, and relaunches those |
/// | `while`, `if` or `match` on `on_device!(&flag)` | the GPU decides |
///
/// The host code runs once for each launch. As in an `async fn`, every parameter lives until the
/// body ends, so an unused guard still guards. The index of `lane[k]` is evaluated once, before its
/// statement. `#[cfg]` works as in Rust, and `#[cfg_attr]` also takes `stream`, `host` and `relaunch`.
///
/// # Errors
///
/// The function returns `()`, `Result<(), E>`, or an alias whose name ends in `Result`. An `E` that
/// is `Error + Send + Sync` comes back from `launch` whole, and any other as its `Debug` text. A
/// call of a nested graph function needs no `?`.
///
/// Once a launch has been refused, no more nodes are recorded. The functions that are still running
/// go on until they end, or reach the next pass of a loop that holds operations.
///
/// # `&mut x` where `x` is a reference
///
/// In an operation's arguments this means `&mut *x`, with two exceptions. If `x` is declared `mut`,
/// then inside a further call, struct, array or closure, as in `fill(&mut y, next(&mut x))`, it
/// borrows the variable itself, as in plain Rust. And inside a macro, write `&mut *x` yourself.
///
/// # Priorities
///
/// A priority is a constant `i32` that names neither `Self` nor a generic parameter; an array takes
/// one as `lane[4](priority = -2)`. As in CUDA, the default is 0, and a number outside the GPU's
/// range stands for its nearest end. It adds no order, and stops no block that is running.
///
/// A function that is called on such a stream has its priority, unless its own stream declares one.
/// Other streams keep that of the device's stream, which `Device::from_stream` chooses. Copies have
/// no priority, and library calls have one only where they are captured.
///
/// # Boxed functions
///
/// All elided lifetimes get one name, `'operation`, so a trait's method or its implementation can
/// also be written by hand, as `fn forward<'a>(&'a self, x: &'a mut Slice<f32>) ->
/// BoxedOperation<'a>`. Write a type's hidden lifetime out, as in `Context<'_>`. A trait's or
/// `impl`'s type parameter `T` that is passed by value needs `where T: 'operation`.
///
/// # Races that do not compile
///
/// The macro looks at `copy`, `fill`, and kernel calls with a `.grid`, `.block` or `.config`, and at
/// their `&x` and `&mut x` arguments that are whole variables or fields. It leaves to the runtime
/// any name that host code mentions or that is bound twice, and any statement under `#[cfg]`.
///
/// # Host code under `on_device!`
///
/// It runs once however often the GPU runs the body, so a function that is called there may change
/// only its own variables. The launch is refused before a statement that changes anything else by
/// an assignment, by a call or macro whose value is unused, by a closure that is bound `mut`, or by
/// one of the standard library's mutators, such as `pop`, `next` or `mem::replace`. Any other call
/// for a value, such as `self.width()`, is made once, and every pass gets that value.
#[proc_macro_attribute]
pub fn cuda_graph(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let [arguments, item] = [arguments, item].map(|it| grouping::keep(it.into()));
    graph::expand(arguments, item, &support::runtime_path()).into()
}

/// Binds the kernels of CUDA C++ source, PTX or a cubin to the declarations of an
/// `unsafe extern "C"` block. A slice parameter stands for a device pointer.
///
/// Declaring a `safe fn` promises that the kernel stays in bounds, and touches only what its
/// declaration says, for every argument and geometry that the declaration admits.
///
/// | option | meaning |
/// | --- | --- |
/// | `source`, `ptx` or `cubin = "path"` | the file, from the crate's root or this file's folder |
/// | `ptx` or `cubin = EXPRESSION` | a `&'static str` or a `&'static [u8]` that holds the code |
/// | `code = "..."` | CUDA C++ in place |
/// | `nvcc` | has nvcc compile the source instead of NVRTC, so that it can hold any host code |
/// | `options = ["..."]` | for the compiler |
/// | `include_dirs = ["folder"]`, `headers = ["path"]` | where `#include` looks, as nvcc's `-I` |
/// | `dynamic_parallelism` | the kernels launch kernels |
/// | `module = NAME` | names the block's `Module` |
///
/// | attribute | meaning |
/// | --- | --- |
/// | `#[len(x, y)] n: u32` | filled from the slices, which must agree and fit |
/// | `#[pinned] x: &[T]` | takes pinned host memory, which the kernel uses in place |
/// | `#[same_as(out)] x: &[T]` | filled with the address of the slice `out` |
/// | `#[unchecked] x: &[T]` | only its size is compared with C++ |
/// | `#[requires(expr)]` | checked at each launch |
/// | `#[programmatic]`, `#[programmatic(early(w))]` | it has its own `griddepcontrol.wait`, and reads only `w` before that |
/// | `#[plain_edges]` | it never overlaps its neighbours |
/// | `#[launch(grid = .., block = .., shared = .., cluster = .., cooperative)]` | own geometry |
/// | `#[name = "attend<__half, 64>"]` | its name in C++, or in the binary |
/// | `#[twin(path)]`, `#[twin(path, geometry)]` | a Rust function that stands in on the host |
/// | `#[reads(W)]`, `#[writes(W)]` | the `static`s of the block that it uses |
///
/// # Includes
///
/// They resolve as in nvcc: a name in quotes beside the including file, then any name in
/// `include_dirs` and `headers`, then in the toolkit. The toolkit's headers do not look in your
/// folders. A header whose name the preprocessor pieces together, as in `#include STRING(x.h)`, must
/// be in `headers`. Files can be UTF-8, Latin-1, or UTF-16 with a byte order mark.
///
/// # Compilers
///
/// Under NVRTC, a function with no `__device__` counts as a device function, and the body of a host
/// function that holds a `<<<` launch is left out. nvcc gets `--expt-relaxed-constexpr` and
/// `--extended-lambda`, and runs in a temporary folder. It hands its arguments to a shell, so only
/// the values of `-D`, `-U`, `-I`, `-isystem` and `-include` may hold a shell's special characters.
///
/// An `-arch` in `options` replaces the device's own. Of a source's errors the first is shown, and
/// the compiler's whole log goes to `log` at `debug`. NVRTC's results are not cached if the source
/// can read files other than the embedded ones and the toolkit's, as through `-I` in `options`.
///
/// PTX from a toolkit that is newer than the driver is loaded under the driver's PTX version. NVIDIA
/// does not document that, but its assembler still refuses any instruction that it lacks. If it does,
/// source is compiled to a cubin, with plain edges, and if that fails too the error names both versions.
///
/// # Names
///
/// `#[name = "k(const float*, int)"]` picks an overload where the declaration does not. In compiled
/// code, kernels are found by their C++ names too, also `static` ones. Write template arguments there
/// without typedefs, and enums as numbers: `#[name = "apply<unsigned, __half, 1>"]`.
///
/// # Parameters
///
/// An integer also stands for an enum of its size, and any slice for a `void*`. Inside a buffer or a
/// `Plain` struct, declare a `bool` as `u8`, and a pointer as a `u64` from `Slice::address`; nothing
/// tracks such a pointer, and a temporary has none. A `#[pinned]` slice cannot be atomic, and a
/// `__managed__` variable cannot be declared. In `#[requires]`, use `usize` or `u64` where a product
/// could overflow.
///
/// An array stands for a vector type or a struct of its size that holds only its kind of number, and
/// `[u8; N]` for any. Arrays of arrays are compared as flat ones. A struct with padding must have no
/// further field in C++.
///
/// A table of any length is a `Vec` of slices, such as `buffers.iter().map(|it| &it[..]).collect()`.
/// Its addresses are uploaded when a `Graph` first meets them, which makes the host wait for a small
/// copy. The kernel must not write the table itself.
#[proc_macro_attribute]
pub fn cuda_kernels(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let item = grouping::keep(item.into());
    kernels::expand(arguments.into(), item, &support::runtime_path()).into()
}

/// Implements `Plain` for a `#[repr(C)]` struct whose named fields are all plain.
#[proc_macro_derive(Plain)]
pub fn derive_plain(item: TokenStream) -> TokenStream {
    let expanded = plain::expand(item.into(), &support::runtime_path());
    expanded
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

/// Lets kernels take a struct of values and slices, as C++ takes one of values and pointers.
///
/// A field is a number, a `bool`, plain data or another such struct; a `&Slice<T>` or a
/// `&mut Slice<T>`, alone, in an `Option` or in an array; or a table, `&[&Slice<T>]`. The slices
/// are kept alive and checked for races as parameters are. For twins, a struct `NameTwin` has the
/// same fields with the host's slices.
#[proc_macro_derive(KernelStruct)]
pub fn derive_kernel_struct(item: TokenStream) -> TokenStream {
    let expanded = kernel_struct::expand(item.into(), &support::runtime_path());
    expanded
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}
