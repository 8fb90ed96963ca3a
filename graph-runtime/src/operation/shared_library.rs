//! Finding a CUDA library's file and its functions.

#![allow(unsafe_code, reason = "it loads foreign code")]

use crate::error::{Result, error};
use crate::sync::forbid_in_node;
use graph_compile::toolkit;

/// A shared library, which stays loaded for the rest of the process.
///
/// ```no_run
/// # use graph_runtime::{Error, SharedLibrary};
/// // SAFETY: this is NVIDIA's library, and the type is that of `cufft.h`.
/// let version: extern "C" fn(&mut i32) -> i32 =
///     unsafe { SharedLibrary::open(&["libcufft.so.12"])?.function("cufftGetVersion") }?;
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct SharedLibrary(&'static libloading::Library);

impl SharedLibrary {
    /// Opens the first of these files that the loader or a CUDA toolkit has. cudarc then finds it
    /// too, where it would panic over a missing one.
    ///
    /// # Safety
    /// The library's initializers are sound to run, as those of NVIDIA's libraries are.
    pub unsafe fn open(files: &[&str]) -> Result<Self> {
        forbid_in_node()?;
        // SAFETY: by the caller's promise.
        unsafe { toolkit::open(files) }.map(Self).map_err(|cause| {
            error!(
                Unavailable,
                "{} was not found ({cause}); install it, and put its folder in `LD_LIBRARY_PATH` \
                 or set `CUDA_PATH` to its toolkit",
                files.join(" or ")
            )
        })
    }

    /// The function that the library exports as `name`.
    ///
    /// # Safety
    /// `F` is that function's type, such as `unsafe extern "C" fn(i32) -> i32`.
    pub unsafe fn function<F: Copy>(self, name: &str) -> Result<F> {
        // SAFETY: by the caller's promise, and the library is never unloaded.
        let found = unsafe { self.0.get::<F>(name) };
        found.map(|it| *it).map_err(|cause| {
            error!(
                Unavailable,
                "the library has no function `{name}` ({cause}); check the name, or install a \
                 newer version"
            )
        })
    }
}
