//! The typed cuBLAS calls.

use crate::rig::*;
use graph_runtime::cublas::{Cublas, Real};
use graph_runtime::cudarc::cublas::sys::cublasOperation_t::{CUBLAS_OP_N as N, CUBLAS_OP_T as T};
use graph_runtime::cudarc::cublas::{GemmConfig, GemvConfig, StridedBatchedConfig};
use graph_runtime::{bf16, f16};

on_every_executor!(
    products_with_sums_in_f32,
    sums_keep_their_precision,
    batches_may_interleave_but_not_overlap,
    vectors_in_every_type,
    scalars_stay_on_the_device
);

fn products_with_sums_in_f32(rig: &Rig) -> Outcome {
    fn check<E: Real<Scalar = f32> + Into<f32>>(rig: &Rig, of: fn(f32) -> E) -> Outcome {
        let (blas, mut graph) = (Cublas::new(&rig.device)?, rig.graph());
        let upload = |values: &[f32]| {
            rig.device
                .upload(&values.iter().map(|&value| of(value)).collect::<Vec<_>>())
        };
        let read = |x: &Slice<E>| {
            x.to_vec()
                .map(|x| x.into_iter().map(E::into).collect::<Vec<f32>>())
        };
        // Column-major [[1, 3, 5], [2, 4, 6]].
        let (a, x, mut c) = (
            upload(&[1., 2., 3., 4., 5., 6.])?,
            upload(&[1., 9., 0., 9., 2.])?,
            upload(&[1.; 4])?,
        );
        let mut config = GemmConfig {
            transa: N,
            transb: T,
            m: 2,
            n: 2,
            k: 3,
            alpha: of(1.),
            lda: 2,
            ldb: 2,
            beta: of(2.),
            ldc: 2,
        };
        graph.launch(blas.gemm(config, &a, &a, &mut c))?;
        assert_eq!(read(&c)?, [37., 46., 46., 58.]);
        (config.k, config.beta) = (1, of(0.));
        graph.launch(blas.gemm(config, &a, &a, &mut c))?;
        assert_eq!(read(&c)?, [1., 2., 2., 4.]);

        let mut config = GemvConfig {
            trans: N,
            m: 2,
            n: 3,
            alpha: of(1.),
            lda: 2,
            incx: 2,
            beta: of(1.),
            incy: 3,
        };
        graph.launch(blas.gemv(config, &a, &x, &mut c))?;
        assert_eq!(read(&c)?, [12., 2., 2., 18.]);
        (config.trans, config.incx, config.incy, config.beta) = (T, 1, 1, of(0.));
        graph.launch(blas.gemv(config, &a, &x, &mut c))?;
        assert_eq!(read(&c)?, [19., 39., 59., 18.]);
        config.n = 4;
        refused(
            graph.launch(blas.gemv(config, &a, &x, &mut c)),
            ErrorKind::InvalidArgument,
            &["`gemv` at", "needs 8 elements"],
        );
        Ok(())
    }
    check(rig, |value| value)?;
    check(rig, bf16::from_f32)?;
    check(rig, f16::from_f32)
}

/// The product of a row and a column of `k` elements.
fn inner_product<E>(k: i32, alpha: E, beta: E) -> GemmConfig<E> {
    GemmConfig {
        transa: N,
        transb: N,
        m: 1,
        n: 1,
        k,
        alpha,
        lda: 1,
        ldb: k,
        beta,
        ldc: 1,
    }
}

fn sums_keep_their_precision(rig: &Rig) -> Outcome {
    let (blas, mut graph) = (Cublas::new(&rig.device)?, rig.graph());
    // A sum in bf16 stops at 256, and 1001 has no bf16.
    let ones = rig.device.upload(&[bf16::ONE; 1001])?;
    let (mut rounded, mut exact) = (rig.device.zeros(1)?, rig.device.upload(&[f32::NAN])?);
    let config = inner_product(1001, bf16::ONE, bf16::ZERO);
    graph.launch(blas.gemm(config, &ones, &ones, &mut rounded))?;
    graph.launch(blas.gemm_mixed(inner_product(1001, 1., 0.), &ones, &ones, &mut exact))?;
    assert_eq!(rounded.to_vec()?, [bf16::from_f32(1000.)]);
    assert_eq!(exact.to_vec()?, [1001.]);

    let (x, mut sum) = (
        rig.device.upload(&[1., 2f64.powi(-20)])?,
        rig.device.zeros(1)?,
    );
    graph.launch(blas.gemm(inner_product(2, 1., 0.), &x, &x, &mut sum))?;
    assert_eq!(sum.to_vec()?, [1. + 2f64.powi(-40)]);
    Ok(())
}

fn batches_may_interleave_but_not_overlap(rig: &Rig) -> Outcome {
    let (blas, mut graph) = (Cublas::new(&rig.device)?, rig.graph());
    let values = [1., 2., 3., 4.];
    let (a, halves) = (
        rig.device.upload(&values)?,
        rig.device.upload(&values.map(f16::from_f32))?,
    );
    let mut c = rig.device.zeros::<f32>(8)?;
    // Two columns of `a`, each times the row [1, 2], with the results one above the other.
    let config = StridedBatchedConfig {
        gemm: GemmConfig {
            m: 2,
            n: 2,
            lda: 2,
            ldc: 4,
            ..inner_product(1, 1., 0.)
        },
        batch_size: 2,
        stride_a: 2,
        stride_b: 0,
        stride_c: 2,
    };
    graph.launch(blas.gemm_strided_batched(config, &a, &a, &mut c))?;
    assert_eq!(c.to_vec()?, [1., 2., 3., 4., 2., 4., 6., 8.]);
    graph.launch(blas.gemm_strided_batched_mixed(config, &halves, &halves[2..], &mut c))?;
    assert_eq!(c.to_vec()?, [3., 6., 9., 12., 4., 8., 12., 16.]);

    let mut c = rig.device.zeros(16)?;
    for (batch_size, stride_a, stride_c, part) in [
        (2, 2, 0, "results overlap"),
        (2, 2, 1, "results overlap"),
        (2, 2, 3, "results overlap"),
        (3, 0, 2, "results overlap"),
        (3, 2, 6, "needs 6 elements"),
        (2, 2, i64::MAX, "but the slice has 16"),
        (2, -2, 2, "cannot be negative"),
        (-1, 2, 2, "cannot be negative"),
    ] {
        let config = StridedBatchedConfig {
            batch_size,
            stride_a,
            stride_c,
            ..config
        };
        refused(
            graph.launch(blas.gemm_strided_batched(config, &a, &a, &mut c)),
            ErrorKind::InvalidArgument,
            &["`gemm_strided_batched` at", part],
        );
    }
    Ok(())
}

fn vectors_in_every_type(rig: &Rig) -> Outcome {
    fn check<E: Real>(rig: &Rig, of: fn(f32) -> E, two: E::Scalar) -> Outcome {
        let (blas, mut graph) = (Cublas::new(&rig.device)?, rig.graph());
        let upload = |values: [f32; 2]| rig.device.upload(&values.map(of));
        let read = |x: &Slice<E>| {
            Outcome::Ok(
                x.to_vec()?
                    .into_iter()
                    .map(|x| E::Scalar::from(x).into())
                    .collect::<Vec<f64>>(),
            )
        };
        let (x, mut y, mut out) = (upload([3., 4.])?, upload([1., 2.])?, upload([9.; 2])?);
        let two = rig.device.upload(&[two])?;
        graph.launch(blas.axpy(&two, &x, &mut y))?;
        graph.launch(blas.scal(&two, &mut y))?;
        graph.launch(blas.dot(&x, &y, &mut out[..1]))?;
        graph.launch(blas.nrm2(&x, &mut out[1..]))?;
        assert_eq!([read(&y)?, read(&out)?], [[14., 20.], [122., 5.]]);

        graph.launch(blas.axpy(&two, &x[..0], &mut y[..0]))?;
        graph.launch(blas.dot(&x[..0], &y[..0], &mut out[..1]))?;
        graph.launch(blas.nrm2(&x[..0], &mut out[1..]))?;
        assert_eq!(read(&out)?, [0.; 2]);
        let wrong = ErrorKind::InvalidArgument;
        refused(
            graph.launch(blas.axpy(&two, &x, &mut y[1..])),
            wrong,
            &["`axpy` at", "`y` has 1"],
        );
        refused(
            graph.launch(blas.nrm2(&x, &mut out)),
            wrong,
            &["`nrm2` at", "`result` is one"],
        );
        refused(
            graph.launch(blas.scal(&two[..0], &mut y)),
            wrong,
            &["`scal` at", "`alpha` is one"],
        );
        Ok(())
    }
    check(rig, f16::from_f32, 2.)?;
    check(rig, bf16::from_f32, 2.)?;
    check(rig, f32::from, 2.)?;
    check(rig, f64::from, 2.)
}

#[cuda_graph]
fn feed_back(blas: &Cublas, x: &mut Slice<f64>, y: &mut Slice<f64>, scalar: &mut Slice<f64>) {
    blas.nrm2(&x, &mut scalar);
    blas.axpy(&scalar, &x, &mut y);
    blas.dot(&x, &y, &mut scalar);
    blas.scal(&scalar, &mut x);
}

fn scalars_stay_on_the_device(rig: &Rig) -> Outcome {
    let (blas, mut graph, device) = (Cublas::new(&rig.device)?, rig.graph(), &rig.device);
    // Long enough for reductions in several blocks, with a norm of 256.
    let (mut x, mut y) = (device.upload(&vec![1.; 1 << 16])?, device.zeros(1 << 16)?);
    let mut scalar = device.zeros(1)?;
    for (flag, expected) in [(0, 1.), (1, 2f64.powi(24))] {
        let step = feed_back(&blas, &mut x, &mut y, &mut scalar);
        graph.launch(crate::conditionals::when(&device.upload(&[flag])?, step))?;
        assert!(
            x.to_vec()?
                .iter()
                .all(|x| (x / expected - 1.).abs() < 1e-14)
        );
    }
    Ok(())
}

#[test]
fn the_twins_keep_long_sums_and_read_nothing_for_a_zero_factor() -> Outcome {
    let device = Device::host();
    let (blas, mut graph) = (Cublas::new(&device)?, Graph::new(&device));
    let (x, mut sum) = (device.upload(&vec![0.1f32; 1 << 20])?, device.zeros(1)?);
    graph.launch(blas.dot(&x, &x, &mut sum))?;
    assert!((sum.to_vec()?[0] - 10_485.76).abs() < 0.01);
    graph.launch(blas.dot(&x[..0], &x[..0], &mut sum))?;
    assert_eq!(sum.to_vec()?[0].to_bits(), 0);

    let (nan, mut c) = (device.upload(&[f32::NAN])?, device.upload(&[3.0f32])?);
    let config = GemmConfig {
        alpha: 0.0,
        beta: 2.0,
        ..graph_runtime::cublas::linear([1, 1], 1)
    };
    graph.launch(blas.gemm(config, &nan, &nan, &mut c))?;
    assert_eq!(c.to_vec()?, [6.0]);
    Ok(())
}
