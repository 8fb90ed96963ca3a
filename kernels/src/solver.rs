//! The steps of a conjugate-gradient solver. A scalar is a slice of one element.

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
    #[requires(result.len() == 1)]
    #[launch(grid = 1, block = 1024)]
    #[twin(|x, y, result, _| result[0] = x.iter().zip(y).map(|(x, y)| x * y).sum())]
    pub safe fn dot(x: &[f32], y: &[f32], result: &mut [f32], #[len(x, y)] n: u32);

    /// `y += sign * above / below * x`.
    #[requires(above.len() == 1, below.len() == 1)]
    #[launch(grid = n.div_ceil(256), block = 256)]
    #[twin(add_multiple_twin)]
    pub safe fn add_multiple(
        y: &mut [f32],
        sign: f32,
        above: &[f32],
        below: &[f32],
        x: &[f32],
        #[len(x, y)] n: u32,
    );

    /// `y = x + above / below * y`.
    #[requires(above.len() == 1, below.len() == 1)]
    #[launch(grid = n.div_ceil(256), block = 256)]
    #[twin(scale_and_add_twin)]
    pub safe fn scale_and_add(
        y: &mut [f32],
        above: &[f32],
        below: &[f32],
        x: &[f32],
        #[len(x, y)] n: u32,
    );

    /// Compares squared norms with a relative tolerance, keeps the residual's, and counts the call.
    #[requires(residual.len() == 1, initial.len() == 1, previous.len() == 1)]
    #[requires(unconverged.len() == 1, judged.len() == 1)]
    #[launch(grid = 1, block = 1)]
    #[twin(judge_twin)]
    pub safe fn judge(
        residual: &[f32],
        initial: &[f32],
        tolerance: f32,
        previous: &mut [f32],
        unconverged: &mut [u32],
        judged: &mut [u32],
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

fn add_multiple_twin(y: &mut [f32], sign: f32, above: &[f32], below: &[f32], x: &[f32], _: u32) {
    y.iter_mut()
        .zip(x)
        .for_each(|(y, x)| *y += sign * (above[0] / below[0]) * x);
}

fn scale_and_add_twin(y: &mut [f32], above: &[f32], below: &[f32], x: &[f32], _: u32) {
    y.iter_mut()
        .zip(x)
        .for_each(|(y, x)| *y = x + above[0] / below[0] * *y);
}

fn judge_twin(
    residual: &[f32],
    initial: &[f32],
    tolerance: f32,
    previous: &mut [f32],
    unconverged: &mut [u32],
    judged: &mut [u32],
) {
    previous[0] = residual[0];
    unconverged[0] = u32::from(residual[0] > tolerance * tolerance * initial[0]);
    judged[0] += 1;
}
