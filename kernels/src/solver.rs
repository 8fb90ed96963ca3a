//! The steps of a conjugate-gradient solver.

use graph_runtime::prelude::*;

#[cuda_kernels(source = "cuda/solver.cu", module = MODULE)]
unsafe extern "C" {
    /// `y = A x`, for a square matrix in compressed rows.
    #[requires(offsets.len() == y.len() + 1)]
    #[launch(grid = n.div_ceil(256), block = 256)]
    #[twin(multiply_twin)]
    pub safe fn multiply(
        offsets: &[u32],
        columns: &[u32],
        values: &[f32],
        x: &[f32],
        y: &mut [f32],
        #[len(columns, values)] entries: u32,
        #[len(x, y)] n: u32,
    );

    /// The inner product of `x` and `y`.
    #[launch(grid = 1, block = 1024)]
    #[twin(|x, y, result, _| *result = x.iter().zip(y).map(|(x, y)| x * y).sum())]
    pub safe fn dot(x: &[f32], y: &[f32], result: &mut f32, #[len(x, y)] n: u32);

    /// `y += sign * above / below * x`.
    #[launch(grid = n.div_ceil(256), block = 256)]
    #[twin(add_multiple_twin)]
    pub safe fn add_multiple(
        y: &mut [f32],
        sign: f32,
        above: &f32,
        below: &f32,
        x: &[f32],
        #[len(x, y)] n: u32,
    );

    /// `y = x + above / below * y`.
    #[launch(grid = n.div_ceil(256), block = 256)]
    #[twin(scale_and_add_twin)]
    pub safe fn scale_and_add(
        y: &mut [f32],
        above: &f32,
        below: &f32,
        x: &[f32],
        #[len(x, y)] n: u32,
    );

    /// Compares squared norms with a relative tolerance, keeps the residual's, and counts the call.
    #[launch(grid = 1, block = 1)]
    #[twin(judge_twin)]
    pub safe fn judge(
        residual: &f32,
        initial: &f32,
        tolerance: f32,
        previous: &mut f32,
        unconverged: &mut u32,
        judged: &mut u32,
    );
}

fn multiply_twin(
    offsets: &[u32],
    columns: &[u32],
    values: &[f32],
    x: &[f32],
    y: &mut [f32],
    entries: u32,
    _: u32,
) {
    for (y, row) in y.iter_mut().zip(offsets.windows(2)) {
        let term = |at: u32| Some(values[at as usize] * x.get(columns[at as usize] as usize)?);
        *y = (row[0]..row[1].min(entries)).filter_map(term).sum();
    }
}

fn add_multiple_twin(y: &mut [f32], sign: f32, above: &f32, below: &f32, x: &[f32], _: u32) {
    y.iter_mut()
        .zip(x)
        .for_each(|(y, x)| *y += sign * (*above / *below) * x);
}

fn scale_and_add_twin(y: &mut [f32], above: &f32, below: &f32, x: &[f32], _: u32) {
    y.iter_mut()
        .zip(x)
        .for_each(|(y, x)| *y = x + *above / *below * *y);
}

fn judge_twin(
    residual: &f32,
    initial: &f32,
    tolerance: f32,
    previous: &mut f32,
    unconverged: &mut u32,
    judged: &mut u32,
) {
    *previous = *residual;
    *unconverged = u32::from(*residual > tolerance * tolerance * *initial);
    *judged += 1;
}
