//! Solves a sparse system to a tolerance in one launch. The GPU decides when to stop.

mod common;

use graph_runtime::inspect::Plan;
use graph_runtime::prelude::*;
use kernels::solver::{add_multiple, dot, judge, multiply, scale_and_add};

const SIDE: usize = 96;
const N: usize = SIDE * SIDE;
const MAX_PASSES: u32 = 1000;

/// The entries of one row of a screened Poisson problem on a square.
fn row(at: usize) -> impl Iterator<Item = (usize, f32)> {
    let (x, y) = (at % SIDE, at / SIDE);
    let neighbours = [
        (y > 0, -(SIDE as isize)),
        (x > 0, -1),
        (x + 1 < SIDE, 1),
        (y + 1 < SIDE, SIDE as isize),
    ];
    let inside = neighbours.into_iter().filter(|(is_inside, _)| *is_inside);
    inside
        .map(move |(_, offset)| (at.wrapping_add_signed(offset), -1.0))
        .chain([(at, 4.05)])
}

struct Solver {
    offsets: Buffer<u32>,
    columns: Buffer<u32>,
    values: Buffer<f32>,
    /// The solution, the residual, the direction, and the matrix times the direction.
    vectors: [Buffer<f32>; 4],
    scalars: [Buffer<f32>; 4],
    unconverged: Buffer<u32>,
    judged: Buffer<u32>,
}

impl Solver {
    fn new(device: &Device) -> Result<Self, Error> {
        let (mut offsets, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
        for at in 0..N {
            columns.extend(row(at).map(|(column, _)| column as u32));
            values.extend(row(at).map(|(_, value)| value));
            offsets.push(columns.len() as u32);
        }
        let four = |len| {
            Ok::<_, Error>([
                device.zeros(len)?,
                device.zeros(len)?,
                device.zeros(len)?,
                device.zeros(len)?,
            ])
        };
        Ok(Self {
            offsets: device.upload(&offsets)?,
            columns: device.upload(&columns)?,
            values: device.upload(&values)?,
            vectors: four(N)?,
            scalars: four(1)?,
            unconverged: device.zeros(1)?,
            judged: device.zeros(1)?,
        })
    }

    #[cuda_graph(streams(main, side))]
    fn solve(&mut self, b: &Slice<f32>, tolerance: f32) {
        let Self {
            offsets,
            columns,
            values,
            vectors: [x, r, p, q],
            scalars: [bb, pq, rr, old_rr],
            unconverged,
            judged,
        } = self;
        #[stream(main)]
        {
            fill(&mut x, 0.0);
            fill(&mut judged, 0);
            copy(&mut r, &b);
            copy(&mut p, &b);
            dot(&b, &b, &mut bb);
            judge(
                &bb,
                &bb,
                tolerance,
                &mut old_rr,
                &mut unconverged,
                &mut judged,
            );

            while on_device!(&unconverged, max = MAX_PASSES) {
                multiply(&offsets, &columns, &values, &p, &mut q);
                dot(&p, &q, &mut pq);

                wait!(side, record!(main));
                #[stream(side)]
                add_multiple(&mut x, 1.0, &old_rr, &pq, &p);
                add_multiple(&mut r, -1.0, &old_rr, &pq, &q);
                dot(&r, &r, &mut rr);
                wait!(main, record!(side));

                scale_and_add(&mut p, &rr, &old_rr, &r);
                judge(
                    &rr,
                    &bb,
                    tolerance,
                    &mut old_rr,
                    &mut unconverged,
                    &mut judged,
                );
            }
        }
    }
}

/// `|b - A x| / |b|`, in f64.
fn relative_residual(x: &[f32], b: &[f32]) -> f64 {
    let product = |at| {
        row(at)
            .map(|(column, value)| f64::from(value) * f64::from(x[column]))
            .sum::<f64>()
    };
    let residual: f64 = (0..N)
        .map(|at| (f64::from(b[at]) - product(at)).powi(2))
        .sum();
    (residual / b.iter().map(|&b| f64::from(b).powi(2)).sum::<f64>()).sqrt()
}

fn main() -> Result<(), Error> {
    let device = common::device()?;
    let (mut solver, mut graph) = (Solver::new(&device)?, Graph::new(&device));
    let mut random = fastrand::Rng::with_seed(1);
    let mut b = device.zeros(N)?;
    println!("{}", Plan::of(&device, solver.solve(&b, 1e-3))?);

    let mut is_right = true;
    for tolerance in [1e-3, 1e-5] {
        let values: Vec<_> = (0..N).map(|_| random.f32() - 0.5).collect();
        b = device.upload(&values)?;
        graph.launch(solver.solve(&b, tolerance))?;
        let residual = relative_residual(&solver.vectors[0].to_vec()?, &values);
        let (passes, hit_cap) = (
            solver.judged.to_vec()?[0] - 1,
            solver.unconverged.to_vec()?[0] != 0,
        );
        println!(
            "tolerance {tolerance:e}: {passes} passes, residual {residual:.2e}; {}",
            graph.stats()
        );
        // The solver's own residual is kept in f32, and drifts a little from the true one.
        is_right &= !hit_cap && residual < 1.2 * f64::from(tolerance);
    }

    common::time_beside_streams(&device, |graph| graph.launch(solver.solve(&b, 1e-5)))?;
    common::verdict(
        is_right && graph.stats().builds == 1,
        "both residuals in f64, with one build",
    );
    Ok(())
}
