//! Products of matrices. Each is a strided batch, most often of one.

use super::real::{sealed::Scalar, wide};
use super::{Cublas, Handle, Outcome, Real, check, invalid, ready};
use crate::{Error, Operation, Plain, Pointer, Slice, checked};
use cudarc::cublas::sys::cublasOperation_t::{CUBLAS_OP_CONJG, CUBLAS_OP_N, CUBLAS_OP_T};
use cudarc::cublas::sys::cublasPointerMode_t::CUBLAS_POINTER_MODE_HOST;
use cudarc::cublas::{GemmConfig, GemvConfig, StridedBatchedConfig, sys};
use cudarc::driver::CudaStream;

/// How the matrices of one operand lie in its slice. Rows and columns are counted as stored.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
struct Matrices {
    rows: i32,
    columns: i32,
    leading: i32,
    is_transposed: i32,
    batch_stride: i64,
}

/// The operands `a`, `b` and `c`, the size of the batch, `alpha` and `beta`, and the slices.
type Product<T, C> = (
    [Matrices; 3],
    i32,
    [<T as Real>::Scalar; 2],
    (Pointer<T>, Pointer<T>, Pointer<C>),
);

/// The configuration of a linear layer, in which every matrix is row-major. The operands are in the
/// order of these arguments: `a` is the weights, of `[outputs, inputs]` as in PyTorch, and each of
/// the `rows` of `b` gives one of `c`.
///
/// ```
/// # use graph_runtime::{cublas::{Cublas, linear}, prelude::*};
/// let device = Device::host();
/// let weights = device.upload(&[1.0f32, 0.0, 0.0, 1.0, 1.0, 1.0])?;
/// let (x, mut y) = (device.upload(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0])?, device.zeros(4)?);
/// Graph::new(&device).launch(Cublas::new(&device)?.gemm(linear([2, 3], 2), &weights, &x, &mut y))?;
/// assert_eq!(y.to_vec()?, [1.0, 6.0, 4.0, 15.0]);
/// # Ok::<(), Error>(())
/// ```
pub fn linear<T: From<u8>>([outputs, inputs]: [usize; 2], rows: usize) -> GemmConfig<T> {
    // A size beyond cuBLAS's range becomes one that the product refuses.
    let [n, k, m] = [rows, inputs, outputs].map(|size| i32::try_from(size).unwrap_or(-1));
    GemmConfig {
        transa: CUBLAS_OP_T,
        transb: CUBLAS_OP_N,
        m,
        n,
        k,
        alpha: 1.into(),
        lda: k.max(1),
        ldb: k.max(1),
        beta: 0.into(),
        ldc: m.max(1),
    }
}

impl Cublas {
    /// `c = alpha * op(a) * op(b) + beta * c`.
    #[track_caller]
    pub fn gemm<'a, T: Real>(
        &'a self,
        config: GemmConfig<T>,
        a: &'a Slice<T>,
        b: &'a Slice<T>,
        c: &'a mut Slice<T>,
    ) -> impl Operation + 'a {
        self.product("gemm", ABC, batch_of_one(config), (a, b, c))
    }

    /// As [`gemm`](Self::gemm), but the `f32` sums are stored without being rounded to `T`.
    #[track_caller]
    pub fn gemm_mixed<'a, T: Real<Scalar = f32>>(
        &'a self,
        config: GemmConfig<f32>,
        a: &'a Slice<T>,
        b: &'a Slice<T>,
        c: &'a mut Slice<f32>,
    ) -> impl Operation + 'a {
        self.product("gemm_mixed", ABC, batch_of_one(config), (a, b, c))
    }

    /// A [`gemm`](Self::gemm) for each of a batch. A stride of 0 shares `a` or `b` among them.
    #[track_caller]
    pub fn gemm_strided_batched<'a, T: Real>(
        &'a self,
        config: StridedBatchedConfig<T>,
        a: &'a Slice<T>,
        b: &'a Slice<T>,
        c: &'a mut Slice<T>,
    ) -> impl Operation + 'a {
        self.product("gemm_strided_batched", ABC, config, (a, b, c))
    }

    /// A [`gemm_mixed`](Self::gemm_mixed) for each of a batch.
    #[track_caller]
    pub fn gemm_strided_batched_mixed<'a, T: Real<Scalar = f32>>(
        &'a self,
        config: StridedBatchedConfig<f32>,
        a: &'a Slice<T>,
        b: &'a Slice<T>,
        c: &'a mut Slice<f32>,
    ) -> impl Operation + 'a {
        self.product("gemm_strided_batched_mixed", ABC, config, (a, b, c))
    }

    /// `y = alpha * op(a) * x + beta * y`, with positive increments.
    #[track_caller]
    pub fn gemv<'a, T: Real>(
        &'a self,
        config: GemvConfig<T>,
        a: &'a Slice<T>,
        x: &'a Slice<T>,
        y: &'a mut Slice<T>,
    ) -> impl Operation + 'a {
        // cuBLAS has no `gemv` for f16. As one-row matrices, vectors have their increments for
        // leading dimensions, and y = x * op(a)^T.
        let (transb, n, k) = match config.trans {
            CUBLAS_OP_N | CUBLAS_OP_CONJG => (CUBLAS_OP_T, config.m, config.n),
            _ => (CUBLAS_OP_N, config.n, config.m),
        };
        let config = GemmConfig {
            transa: CUBLAS_OP_N,
            transb,
            m: 1,
            n,
            k,
            alpha: config.alpha,
            lda: config.incx,
            ldb: config.lda,
            beta: config.beta,
            ldc: config.incy,
        };
        self.product("gemv", ["x", "a", "y"], batch_of_one(config), (x, a, y))
    }

    #[inline]
    #[track_caller]
    fn product<'a, T: Real, C: Real<Scalar = T::Scalar>>(
        &'a self,
        name: &'static str,
        names: [&'static str; 3],
        config: StridedBatchedConfig<C>,
        (a, b, c): (&'a Slice<T>, &'a Slice<T>, &'a mut Slice<C>),
    ) -> impl Operation + 'a {
        checked(
            name,
            #[inline(always)]
            move || {
                let gemm = config.gemm;
                let batch = config.batch_size;
                let operands = [
                    Matrices::new(gemm.transa, [gemm.m, gemm.k], gemm.lda, config.stride_a),
                    Matrices::new(gemm.transb, [gemm.k, gemm.n], gemm.ldb, config.stride_b),
                    Matrices::new(CUBLAS_OP_N, [gemm.m, gemm.n], gemm.ldc, config.stride_c),
                ];
                operands[0].check(names[0], batch, a.len())?;
                operands[1].check(names[1], batch, b.len())?;
                operands[2].check(names[2], batch, c.len())?;
                let factors = [wide(&gemm.alpha), wide(&gemm.beta)];
                let adds_nothing = gemm.k == 0 || factors[0] == Scalar::nearest(0.0);
                let keeps_c = adds_nothing && factors[1] == Scalar::nearest(1.0);
                if gemm.m == 0 || gemm.n == 0 || batch == 0 || keeps_c {
                    return Ok(None);
                }
                if batch > 1 {
                    operands[2].check_apart(batch)?;
                }
                let arguments = (operands, batch, factors, (a, b, c));
                // SAFETY: all matrices lie within their slices, only `c` and the workspace are
                // written, and the work goes to the given stream.
                let call = unsafe { self.0.call(arguments, issue::<T, C>) };
                Ok(Some(call.stateless().twin(multiply::<T, C>).named(name)))
            },
        )
    }
}

const ABC: [&str; 3] = ["a", "b", "c"];

fn batch_of_one<T>(gemm: GemmConfig<T>) -> StridedBatchedConfig<T> {
    StridedBatchedConfig {
        gemm,
        batch_size: 1,
        stride_a: 0,
        stride_b: 0,
        stride_c: 0,
    }
}

impl Matrices {
    /// `size` is that of `op` applied to one matrix.
    #[inline]
    fn new(op: sys::cublasOperation_t, size: [i32; 2], leading: i32, batch_stride: i64) -> Self {
        let is_transposed = !matches!(op, CUBLAS_OP_N | CUBLAS_OP_CONJG);
        Self {
            rows: size[usize::from(is_transposed)],
            columns: size[usize::from(!is_transposed)],
            leading,
            is_transposed: is_transposed.into(),
            batch_stride,
        }
    }

    fn op(&self) -> sys::cublasOperation_t {
        [CUBLAS_OP_N, CUBLAS_OP_T][self.is_transposed as usize]
    }

    /// The rows and columns after `op`.
    fn size(&self) -> [i32; 2] {
        match self.is_transposed {
            0 => [self.rows, self.columns],
            _ => [self.columns, self.rows],
        }
    }

    /// Where an element of `op` applied to one of the matrices lies.
    fn index(&self, matrix: i32, row: i32, column: i32) -> usize {
        let (row, column) = match self.is_transposed {
            0 => (row as usize, column as usize),
            _ => (column as usize, row as usize),
        };
        matrix as usize * self.batch_stride as usize + column * self.leading as usize + row
    }

    /// How many elements lie from the first of `batch` matrices to the end of the last.
    #[inline]
    fn extent(&self, batch: i32) -> i128 {
        let before_last = |count: i32, stride: i64| (i128::from(count) - 1) * i128::from(stride);
        let one_matrix = before_last(self.columns, self.leading.into()) + i128::from(self.rows);
        match self.rows.min(self.columns).min(batch) {
            0 => 0,
            _ => before_last(batch, self.batch_stride) + one_matrix,
        }
    }

    #[inline(always)]
    fn check(self, name: &str, batch: i32, len: usize) -> Result<(), Error> {
        let problem = if self.rows < 0 || self.columns < 0 || self.leading < self.rows.max(1) {
            "; sizes are from 0 to `i32::MAX`, and the stride is at least the rows and at least 1"
        } else if batch < 0 || self.batch_stride < 0 {
            "; a batch's size and strides cannot be negative"
        } else if self.extent(batch) > len as i128 {
            return Err(self.shortage(name, batch, len));
        } else {
            return Ok(());
        };
        Err(self.refusal(name, batch, problem))
    }

    #[cold]
    fn shortage(self, name: &str, batch: i32, len: usize) -> Error {
        let needed = self.extent(batch);
        let problem =
            format!(", which needs {needed} elements, but the slice has {len}; correct the sizes");
        self.refusal(name, batch, &problem)
    }

    #[cold]
    fn refusal(self, name: &str, batch: i32, problem: &str) -> Error {
        let [rows, columns, leading] = [self.rows, self.columns, self.leading];
        let stride = self.batch_stride;
        let batch = match (batch, stride) {
            (1, 0) => String::new(),
            _ => format!(", in a batch of {batch} that lie {stride} apart"),
        };
        invalid(format!(
            "`{name}` is {rows} by {columns} with a stride of {leading}{batch}{problem}"
        ))
    }

    /// Results may interleave, as attention's heads do, but two may not share an element.
    fn check_apart(self, batch: i32) -> Result<(), Error> {
        let [rows, columns, leading] = [self.rows, self.columns, self.leading].map(i128::from);
        let offsets = (1..batch).map(|apart| i128::from(apart) * i128::from(self.batch_stride));
        for offset in offsets.take_while(|&offset| offset < self.extent(1)) {
            let column = offset / leading;
            let row = offset % leading;
            if row < rows || (leading - row < rows && column + 1 < columns) {
                return Err(invalid(format!(
                    "the batch's results overlap, since each is {rows} by {columns} with a \
                     stride of {leading} and they lie {} apart; raise `stride_c`",
                    self.batch_stride
                )));
            }
        }
        Ok(())
    }
}

fn issue<T: Real, C: Real>(
    handle: &mut Option<Handle>,
    ([of_a, of_b, of_c], batch, [alpha, beta], (a, b, c)): Product<T, C>,
    stream: &CudaStream,
) -> Outcome {
    let raw = ready(handle, stream, CUBLAS_POINTER_MODE_HOST)?;
    let [m, k] = of_a.size();
    let n = of_c.columns;
    let [alpha, beta] = [&raw const alpha, &raw const beta].map(|it| it.cast());
    let (a, b, c) = (a.as_ptr().cast(), b.as_ptr().cast(), c.as_ptr().cast());
    let [lda, ldb, ldc] = [of_a, of_b, of_c].map(|it| it.leading);
    let [stride_a, stride_b, stride_c] = [of_a, of_b, of_c].map(|it| it.batch_stride);
    let [transa, transb] = [of_a.op(), of_b.op()];
    let [input, output] = [T::DATA_TYPE, C::DATA_TYPE];
    let sums = T::Scalar::COMPUTE_TYPE;
    let algorithm = sys::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT;
    // SAFETY: the handle is ready, and `product` has checked the matrices.
    check(unsafe {
        match batch {
            1 => sys::cublasGemmEx(
                raw, transa, transb, m, n, k, alpha, a, input, lda, b, input, ldb, beta, c, output,
                ldc, sums, algorithm,
            ),
            _ => sys::cublasGemmStridedBatchedEx(
                raw, transa, transb, m, n, k, alpha, a, input, lda, stride_a, b, input, ldb,
                stride_b, beta, c, output, ldc, stride_c, batch, sums, algorithm,
            ),
        }
    })
}

fn multiply<T: Real, C: Real<Scalar = T::Scalar>>(
    _: &mut Option<Handle>,
    ([of_a, of_b, of_c], batch, [alpha, beta], (a, b, c)): Product<T, C>,
) {
    // SAFETY: this is a twin, and `c` was passed as `&mut`.
    let (a, b, c) = unsafe { (a.as_slice(), b.as_slice(), c.as_mut_slice()) };
    let [m, k] = of_a.size();
    for matrix in 0..batch {
        for (column, row) in (0..of_c.columns).flat_map(|it| (0..m).map(move |row| (it, row))) {
            let term =
                |i| wide(&a[of_a.index(matrix, row, i)]) * wide(&b[of_b.index(matrix, i, column)]);
            // As in BLAS, an `alpha` of 0 does not read `a` or `b`.
            let terms = if alpha == Default::default() { 0 } else { k };
            let sum = (0..terms).fold(0.0, |sum, i| sum + term(i).into());
            let new = alpha * Scalar::nearest(sum);
            let to = &mut c[of_c.index(matrix, row, column)];
            // As in cuBLAS, a `beta` of 0 does not read `c`, which may hold NaN.
            *to = C::narrow(match beta == Default::default() {
                true => new,
                false => new + beta * wide(to),
            });
        }
    }
}
