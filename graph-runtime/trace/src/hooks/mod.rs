//! The functions of NVIDIA's libraries that this crate stands in front of.
//!
//! The linker prefers a definition in the program to one in a shared library, so cudarc's calls
//! arrive here. Each hook finds the real function with `dlsym`. Some function of each library must
//! stay without a hook, or the linker would drop the library.

use crate::registry::{self, Hold};
use graph_runtime::cudarc::driver::{CudaStream, sys};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A `CUresult`, `cublasStatus_t` or `curandStatus_t`.
pub type Status = u32;
pub const SUCCESS: Status = 0;

/// Defines hooks. In each body `real()` makes the call, and `NAME` is its name. `MISSING` is the
/// status for a function that the library lacks.
///
/// A body runs in an `unsafe` block: it may rely on what the real function asks of its caller.
macro_rules! hooks {
    ($real:ident, $label:ident; $(fn $name:ident($($argument:ident: $type:ty),* $(,)?) $body:block)+) => {$(
        #[cfg_attr(target_os = "linux", unsafe(no_mangle))]
        #[allow(dead_code, non_snake_case, unused_unsafe, reason = "C's names, and any body")]
        unsafe extern "C" fn $name($($argument: $type),*) -> Status {
            type Real = unsafe extern "C" fn($($type),*) -> Status;
            #[allow(dead_code, reason = "not every body names its call")]
            const $label: &str = stringify!($name);
            static REAL: std::sync::LazyLock<Option<Real>> = std::sync::LazyLock::new(|| {
                // SAFETY: the type is that of the library's header.
                unsafe { $crate::hooks::find(concat!(stringify!($name), "\0")) }
            });
            let Some(real) = *REAL else {
                return MISSING;
            };
            // SAFETY: the arguments are the caller's.
            let $real = move || unsafe { real($($argument),*) };
            if $crate::registry::IS_INSIDE.get() {
                return $real();
            }
            // SAFETY: see above.
            unsafe { $body }
        }
    )+};
}

mod cublas;
mod curand;
mod driver;

/// Set by the hook of `cuStreamIsCapturing`.
static WAS_ASKED: AtomicBool = AtomicBool::new(false);

pub fn are_in_effect(stream: &CudaStream) -> bool {
    let mut status = sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
    // SAFETY: the stream is alive, and the output is valid.
    unsafe { sys::cuStreamIsCapturing(stream.cu_stream(), &mut status) };
    WAS_ASKED.load(Relaxed)
}

/// The function of this name, which ends in a NUL, in the libraries behind the program.
///
/// # Safety
/// `F` is its type.
#[cfg(target_os = "linux")]
pub unsafe fn find<F>(name: &str) -> Option<F> {
    // SAFETY: the name is a C string.
    let address = unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast()) };
    // SAFETY: by the caller's promise.
    (!address.is_null()).then(|| unsafe { std::mem::transmute_copy(&address) })
}

/// No hook is in effect here.
#[cfg(not(target_os = "linux"))]
pub unsafe fn find<F>(_: &str) -> Option<F> {
    None
}

/// Makes a call under a hold. If that has timed out, the call would spoil another thread's capture,
/// or crash the driver, so it fails with `refusal`.
fn held(hold: Hold, name: &str, refusal: Status, real: impl FnOnce() -> Status) -> Status {
    if !hold.has_timed_out {
        return real();
    }
    let message = format!(
        "{name} must follow the work of a closure that another thread is tracing, and that closure \
         makes no progress; if it waits for this thread, wrap that wait in `graph_trace::untraced`"
    );
    match log::log_enabled!(log::Level::Error) {
        true => log::error!("{message}"),
        false => eprintln!("error: {message}"),
    }
    refusal
}

/// Destroys something that any deferred work may use. If another thread keeps its work deferred, a
/// new thread waits for that instead of the caller.
///
/// # Safety
/// `destroy` may run on any thread.
unsafe fn destroying(name: &'static str, destroy: impl FnOnce() -> Status + 'static) -> Status {
    struct Sent<F>(F);
    // SAFETY: by the caller's promise.
    unsafe impl<F> Send for Sent<F> {}

    let hold = registry::hold_all(name);
    if !hold.has_timed_out {
        return destroy();
    }
    let context = registry::current_context().addr();
    let destroy = Sent(destroy);
    std::thread::spawn(move || {
        let whole = destroy;
        let mut holds = std::iter::repeat_with(|| registry::hold_all(name));
        let _hold = holds.find(|hold| !hold.has_timed_out);
        registry::in_context(context, whole.0)
    });
    SUCCESS
}
