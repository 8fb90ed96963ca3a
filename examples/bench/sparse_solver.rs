//! Twenty iterations of conjugate gradients on Poisson's equation in a cube, with the matrix in
//! compressed rows and every scalar on the device.

use crate::fields::{self, noise};
use crate::harness::{Result, Row};
use crate::raw::{self, RawGraph};
use graph_runtime::prelude::*;
use kernels::solver::{MODULE, add_multiple, dot, multiply, scale_and_add};

const SIDE: usize = 40;
const UNKNOWNS: usize = SIDE.pow(3);
const ITERATIONS: usize = 20;

struct Matrix {
    offsets: Buffer<u32>,
    columns: Buffer<u32>,
    values: Buffer<f32>,
}

fn laplacian(device: &Device) -> Result<Matrix> {
    let (mut offsets, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
    for row in 0..UNKNOWNS {
        let neighbours = [1, SIDE, SIDE * SIDE].into_iter().flat_map(|stride| {
            let along = row / stride % SIDE;
            [
                (along > 0).then(|| row - stride),
                (along + 1 < SIDE).then(|| row + stride),
            ]
        });
        for column in neighbours.flatten().chain([row]) {
            columns.push(column as u32);
            values.push(if column == row { 6.0 } else { -1.0 });
        }
        offsets.push(columns.len() as u32);
    }
    Ok(Matrix {
        offsets: device.upload(&offsets)?,
        columns: device.upload(&columns)?,
        values: device.upload(&values)?,
    })
}

/// `old` and `new` are squared norms of the residual `r`, and `q` is `a` times the direction `p`.
#[cuda_graph]
fn solve(a: &Matrix, [b, x, r, p, q, curvature, old, new]: &mut [Buffer<f32>; 8]) {
    let (mut old, mut new) = (old, new);
    fill(&mut x, 0.0);
    copy(&mut r, &b);
    copy(&mut p, &b);
    dot(&r, &r, &mut old);
    for _ in 0..ITERATIONS {
        multiply(&a.offsets, &a.columns, &a.values, &p, &mut q);
        dot(&p, &q, &mut curvature);
        add_multiple(&mut x, 1.0, &old, &curvature, &p);
        add_multiple(&mut r, -1.0, &old, &curvature, &q);
        dot(&r, &r, &mut new);
        scale_and_add(&mut p, &new, &old, &r);
        (old, new) = (new, old);
    }
}

pub fn run(device: &Device) -> Result<Vec<Row>> {
    let (stream, a, n) = (raw::stream_of(device)?, laplacian(device)?, UNKNOWNS);
    let names = ["multiply", "dot", "add_multiple", "scale_and_add"];
    let [multiply, dot, add_multiple, scale_and_add] = raw::load(&stream, &MODULE, names)?;
    let start = [n, n, n, n, n, 1, 1, 1].map(|len| noise(len, 1.0));
    let (duel, [b, x, r, p, q, curvature, mut old, mut new]) =
        fields::duel(device, "sparse_solver", ITERATIONS, start)?;
    let offsets = raw::address(device, &a.offsets)?;
    let columns = raw::address(device, &a.columns)?;
    let (values, entries) = (raw::address(device, &a.values)?, a.values.len());
    let each = |function, arguments: &raw::Arguments| {
        raw::launch(function, [n, 1], [256, 1], arguments, &stream)
    };
    let dot = |x: u64, y: u64, to: u64| {
        raw::launch(&dot, [1024, 1], [1024, 1], &[&x, &y, &to, &n], &stream)
    };
    let replay = RawGraph::capture(&stream, || {
        raw::fill(x, 0, n, &stream)?;
        raw::copy(r, b, 4 * n, &stream)?;
        raw::copy(p, b, 4 * n, &stream)?;
        dot(r, r, old)?;
        for _ in 0..ITERATIONS {
            each(
                &multiply,
                &[&offsets, &columns, &values, &p, &q, &entries, &n],
            )?;
            dot(p, q, curvature)?;
            each(&add_multiple, &[&x, &1f32, &old, &curvature, &p, &n])?;
            each(&add_multiple, &[&r, &-1f32, &old, &curvature, &q, &n])?;
            dot(r, r, new)?;
            each(&scale_and_add, &[&p, &new, &old, &r, &n])?;
            (old, new) = (new, old);
        }
        Ok(())
    })?;
    duel.run(device, replay, |graph, state| {
        graph.launch(solve(&a, &mut state.buffers))
    })
}
