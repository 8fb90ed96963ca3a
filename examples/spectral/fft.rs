//! cuFFT as a node: all that a library needs, outside the runtime.

use graph_runtime::cudarc::driver::sys::CUstream;
use graph_runtime::prelude::*;
use graph_runtime::{ErrorKind, Library, SharedLibrary, checked};
use kernels::spectral::Complex;

/// The sign of the exponent. Neither direction scales its result.
pub const FORWARD: i32 = -1;
pub const INVERSE: i32 = 1;

/// Transforms of a square of complex `f64`, whose side is a power of two.
pub struct Fft {
    library: Library<Option<Plan>>,
    side: usize,
}

struct Plan {
    raw: i32,
    set_stream: unsafe extern "C" fn(i32, CUstream) -> i32,
    execute: unsafe extern "C" fn(i32, *mut Complex, *mut Complex, i32) -> i32,
    destroy: unsafe extern "C" fn(i32) -> i32,
}

impl Drop for Plan {
    fn drop(&mut self) {
        // SAFETY: we own the plan, and `Library` has waited for its launches.
        unsafe { (self.destroy)(self.raw) };
    }
}

fn check(status: i32) -> Result<(), String> {
    (status == 0)
        .then_some(())
        .ok_or_else(|| format!("cuFFT failed with status {status}"))
}

impl Fft {
    pub fn new(device: &Device, side: u16) -> Result<Self, Error> {
        assert!(side.is_power_of_two());
        // A plan allocates its own work area, here and not in a call.
        // SAFETY: this is NVIDIA's library, and the types are those of `cufft.h`.
        let library = Library::with_workspace(device, 0, |_| unsafe {
            if device.is_host() {
                return Ok(None);
            }
            const Z2Z: i32 = 0x69;
            let cufft = SharedLibrary::open(&["libcufft.so.12", "libcufft.so.11"])?;
            let make: unsafe extern "C" fn(*mut i32, i32, i32, i32) -> i32 =
                cufft.function("cufftPlan2d")?;
            let mut raw = 0;
            check(make(&mut raw, side.into(), side.into(), Z2Z))?;
            Ok(Some(Plan {
                raw,
                set_stream: cufft.function("cufftSetStream")?,
                execute: cufft.function("cufftExecZ2Z")?,
                destroy: cufft.function("cufftDestroy")?,
            }))
        })?;
        Ok(Self {
            library,
            side: side.into(),
        })
    }

    pub fn transform<'a>(&'a self, data: &'a mut Slice<Complex>, sign: i32) -> impl Operation + 'a {
        checked("transform", move || {
            let (len, side) = (data.len(), self.side);
            if len != side * side {
                let message =
                    format!("the plan is {side} by {side}, but the slice has {len} elements");
                return Err(Error::new(ErrorKind::InvalidArgument, message));
            }
            // SAFETY: both functions touch only `data`, which has the plan's size, and the plan.
            Ok(unsafe {
                let call = self
                    .library
                    .call((data, sign), |plan, (data, sign), stream| {
                        let plan = plan.as_ref().ok_or("the plan was made for the host")?;
                        check((plan.set_stream)(plan.raw, stream.cu_stream()))?;
                        Ok(check((plan.execute)(
                            plan.raw,
                            data.as_ptr(),
                            data.as_ptr(),
                            sign,
                        ))?)
                    });
                call.twin(|_, (data, sign)| transform_twin(data.as_mut_slice(), sign))
            })
        })
    }
}

/// Twice over, transforms the rows and writes them as columns.
fn transform_twin(data: &mut [Complex], sign: i32) {
    let side = data.len().isqrt();
    let angle = f64::from(sign) * std::f64::consts::TAU / side as f64;
    let root = |k| Complex {
        re: (angle * k as f64).cos(),
        im: (angle * k as f64).sin(),
    };
    let roots: Vec<_> = (0..side / 2).map(root).collect();
    for _ in 0..2 {
        for (y, row) in data.to_vec().chunks_mut(side).enumerate() {
            // Decimation in frequency, which leaves the result in bit-reversed order.
            for half in (0..side.ilog2()).rev().map(|level| 1 << level) {
                for at in (0..side).filter(|at| at & half == 0) {
                    let (a, b, root) = (
                        row[at],
                        row[at + half],
                        roots[at % half * (side / 2 / half)],
                    );
                    (row[at], row[at + half]) = (a + b, (a + b * -1.0) * root);
                }
            }
            for (x, value) in row.iter().enumerate() {
                let column = x.reverse_bits().unbounded_shr(usize::BITS - side.ilog2());
                data[column * side + y] = *value;
            }
        }
    }
}
