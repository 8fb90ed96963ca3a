//! The tracer's hooks, segments and allocator, on the stand-in driver.

mod rig;

use cudarc::driver::sys::{self, CUstreamCaptureStatus};
use cudarc::driver::{CudaSlice, DevicePtr};
use graph_trace::{ErrorKind, Tracer};
use rig::*;
use std::panic::{AssertUnwindSafe, catch_unwind};

fn address(rig: &Rig, slice: &CudaSlice<u8>) -> u64 {
    slice.device_ptr(&rig.stream).0
}

#[test]
fn a_step_that_repeats_is_built_once_and_patched_where_it_changes() -> Outcome {
    with_rig(|rig, mut tracer| {
        let mut reports = Vec::new();
        for step in 1000..1006 {
            tracer.run(|| {
                rig.launch(0..300);
                rig.launch(step..step + 1);
            })?;
            assert_eq!(rig.ran(), [steps(0..300), steps(step..step + 1)].concat());
            reports.push(tracer.report());
        }
        let segments = reports[0].on_stream;
        assert!(segments > 1 && reports[0].builds == 0);
        assert_eq!(reports[5].builds, segments);
        assert_eq!(reports[5].launches - reports[4].launches, segments);
        assert_eq!(reports[5].patches - reports[4].patches, 1);
        Ok(())
    })
}

#[test]
fn work_that_never_repeats_builds_nothing() -> Outcome {
    with_rig(|rig, mut tracer| {
        for length in 1..30 {
            tracer.run(|| rig.launch(0..length))?;
            assert_eq!(rig.ran(), steps(0..length));
        }
        assert_eq!(tracer.report().builds, 0);
        Ok(())
    })
}

#[test]
fn a_read_back_ends_a_segment_and_a_loop_inside_one_run_finds_its_graph() -> Outcome {
    with_rig(|rig, mut tracer| {
        tracer.run(|| -> Outcome {
            for step in 0..10 {
                rig.launch(step..step + 20);
                assert!(rig.ran().is_empty());
                rig.stream.clone_dtoh(&rig.memory)?;
                assert_eq!(
                    rig.ran(),
                    [steps(step..step + 20), vec!["download".into()]].concat()
                );
            }
            Ok(())
        })??;
        let report = tracer.report();
        assert_eq!((report.builds, report.launches), (1, 8));
        assert!(
            report
                .to_string()
                .ends_with("segments ended by: cuMemcpyDtoHAsync_v2 10")
        );
        Ok(())
    })
}

#[test]
fn a_small_upload_is_taken_at_once_and_a_large_one_keeps_its_place() -> Outcome {
    with_rig(|rig, mut tracer| {
        tracer.run(|| -> Outcome {
            let mut source = vec![41u64];
            let _small = rig.stream.clone_htod(&source)?;
            source[0] = 0;
            let _large = rig.stream.clone_htod(&vec![0u8; 1 << 20])?;
            rig.launch(0..1);
            Ok(())
        })??;
        let uploads = ["fill<<<1, 256>>>(*, 1, 8, 8, 41)", "upload 1048576 bytes"];
        assert_eq!(
            rig.ran(),
            [uploads.map(String::from).into(), steps(0..1)].concat()
        );
        Ok(())
    })
}

#[test]
fn work_that_goes_round_the_hooks_keeps_its_place() -> Outcome {
    with_rig(|rig, mut tracer| {
        let stream = rig.stream.cu_stream();
        let memory = address(rig, &rig.memory);
        for _ in 0..4 {
            tracer.run(|| {
                rig.launch(0..5);
                // SAFETY: the handles are alive.
                unsafe { stand_in_launch(rig.kernel.cu_function(), memory, 5, stream) };
                rig.launch(6..10);
                assert_eq!(
                    rig.stream.capture_status(),
                    Ok(CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE)
                );
                // SAFETY: as above.
                unsafe { stand_in_call_host(stream) };
                rig.launch(10..12);
            })?;
            assert_eq!(
                rig.ran(),
                [steps(0..10), vec!["host".into()], steps(10..12)].concat()
            );
        }
        let report = tracer.report();
        assert_eq!((report.caught, report.launches), (4, 2));
        Ok(())
    })
}

#[test]
fn a_wait_round_the_hooks_is_an_error_that_loses_no_other_work() -> Outcome {
    with_rig(|rig, mut tracer| {
        // SAFETY: the stream is alive.
        let wait = || unsafe { stand_in_wait(rig.stream.cu_stream()) };
        let failed = tracer.run(|| {
            rig.launch(0..3);
            wait();
            rig.launch(3..6);
        });
        assert!(
            failed
                .unwrap_err()
                .to_string()
                .ends_with("wrap its call in `graph_trace::untraced`")
        );
        assert_eq!(rig.ran(), steps(0..6));
        let status = tracer.run(|| {
            rig.launch(0..3);
            graph_trace::untraced(wait)
        })?;
        assert_eq!((status, rig.ran()), (0, steps(0..3)));
        Ok(())
    })
}

#[test]
fn a_bad_launch_fails_where_it_stands_and_a_refused_build_runs_without_a_graph() -> Outcome {
    with_rig(|rig, mut tracer| {
        // SAFETY: the name is a C string.
        unsafe { stand_in_refuse_next(c"cuGraphInstantiateWithFlags".as_ptr(), 2) };
        for _ in 0..6 {
            let refusal = tracer.run(|| {
                rig.launch(0..10);
                rig.launch_with(&rig.kernel, &rig.memory, 10, 2000)
                    .unwrap_err()
            })?;
            assert_eq!(refusal.0, sys::CUresult::CUDA_ERROR_INVALID_VALUE);
            assert_eq!(rig.ran(), steps(0..10));
        }
        let report = tracer.report();
        assert_eq!((report.on_stream, report.launches), (5, 1));
        Ok(())
    })
}

#[test]
fn a_panic_a_nested_run_and_another_thread_keep_the_order() -> Outcome {
    with_rig(|rig, mut tracer| {
        let mut inner = Tracer::new(&rig.stream)?;
        let step = || {
            rig.launch(0..3);
            inner.run(|| rig.launch(3..6)).unwrap();
            std::thread::scope(|scope| _ = scope.spawn(|| rig.launch(6..9)));
            panic!("in the closure");
        };
        assert!(catch_unwind(AssertUnwindSafe(|| tracer.run(step))).is_err());
        assert_eq!(rig.ran(), steps(0..9));
        assert_eq!((tracer.report().kernels, inner.report().kernels), (9, 0));
        rig.launch(0..1);
        assert_eq!(rig.ran(), steps(0..1));
        Ok(())
    })
}

#[test]
fn another_stream_is_not_deferred_and_its_waits_follow_the_deferred_work() -> Outcome {
    with_rig(|rig, mut tracer| {
        let other = rig.stream.context().new_stream()?;
        tracer.run(|| -> Outcome {
            let mut written = rig.stream.clone_htod(&[7u8])?;
            let _unrelated = other.clone_htod(&[0u8; 3])?;
            assert_eq!(rig.ran(), ["upload 3 bytes"]);
            other.memcpy_htod(&[0], &mut written)?;
            let log = rig.log();
            let place = |start| log.iter().position(|line| line.starts_with(start)).unwrap();
            let places = ["fill", "record", "wait for", "upload 1 bytes"].map(place);
            assert!(places.is_sorted(), "{log:?}");
            Ok(())
        })?
    })
}

#[test]
fn a_module_is_unloaded_after_its_kernels_have_been_submitted() -> Outcome {
    with_rig(|rig, mut tracer| {
        for _ in 0..4 {
            tracer.run(|| -> Outcome {
                let kernel = load_kernel(&rig.stream)?;
                Ok((0..10)
                    .try_for_each(|number| rig.launch_with(&kernel, &rig.memory, number, 1))?)
            })??;
            assert_eq!(rig.ran(), steps(0..10));
        }
        assert_eq!(tracer.report().segment_ends["cuModuleUnload"], 4);
        Ok(())
    })
}

#[test]
fn a_product_is_kept_by_its_arguments_and_the_values_of_its_factors() -> Outcome {
    #[repr(C)]
    struct Handle(sys::CUstream, sys::CUfunction, i32);
    unsafe extern "C" {
        fn cublasSgemv_v2(
            handle: *mut Handle,
            op: i32,
            m: i32,
            n: i32,
            alpha: &f32,
            a: u64,
            lda: i32,
            x: u64,
            x_step: i32,
            beta: &f32,
            y: u64,
            y_step: i32,
        ) -> u32;
    }
    with_rig(|rig, mut tracer| {
        let mut handle = Handle(rig.stream.cu_stream(), rig.kernel.cu_function(), 0);
        let matrix = address(rig, &rig.memory);
        // SAFETY: the stand-in reads only the handle and `alpha`.
        let mut product = |rows, alpha| unsafe {
            cublasSgemv_v2(&mut handle, 0, rows, 1, &alpha, matrix, 1, 0, 1, &0.0, 0, 1)
        };
        for _ in 0..5 {
            let statuses = tracer.run(|| {
                rig.launch(0..6);
                [product(1, 6.0), product(1, 7.0)]
            })?;
            assert_eq!((statuses, rig.ran()), ([0, 0], steps(0..8)));
        }
        assert_eq!(tracer.report().new_products, 2);
        assert_eq!(tracer.run(|| product(-1, 0.0))?, 7);
        // The refused product was tried in the capture, and then on the stream.
        assert_eq!(handle.2, 2 + 2);
        Ok(())
    })
}

#[test]
fn addresses_repeat_and_memory_crosses_the_run_and_outlives_the_tracer() -> Outcome {
    with_rig(|rig, mut tracer| {
        let before = allocated();
        let mut addresses = Vec::new();
        let mut result = None;
        for _ in 0..4 {
            drop(result.take());
            let made_before = rig.stream.alloc_zeros(100)?;
            // The stand-in aborts if a kernel is submitted after its memory has been freed.
            result = Some(tracer.run(|| -> Outcome<_> {
                rig.launch_with(&rig.kernel, &made_before, 0, 1)?;
                drop(made_before);
                let [temporary, result] =
                    [rig.stream.alloc_zeros(100)?, rig.stream.alloc_zeros(100)?];
                addresses.push([address(rig, &temporary), address(rig, &result)]);
                Ok(result)
            })??);
        }
        assert_eq!(addresses, [addresses[0]; 4]);
        assert_ne!(addresses[0][0], addresses[0][1]);
        drop(tracer);
        rig.launch_with(&rig.kernel, &result.unwrap(), 0, 1)?;
        assert_eq!(allocated(), before);
        Ok(())
    })
}

#[test]
fn a_growing_cache_keeps_memory_bounded() -> Outcome {
    const BYTES_A_TOKEN: usize = 50_000;
    with_rig(|rig, mut tracer| {
        let mut cache = rig.stream.alloc_zeros::<u8>(1)?;
        tracer.run(|| -> Outcome {
            for tokens in 1..=10_000 {
                // SAFETY: nothing reads it.
                cache = unsafe { rig.stream.alloc(tokens * BYTES_A_TOKEN) }?;
                rig.launch_with(&rig.kernel, &cache, 0, 1)?;
                rig.stream.synchronize()?;
                assert!(allocated() < (8 * tokens * BYTES_A_TOKEN + (70 << 20)) as u64);
            }
            Ok(())
        })??;
        drop(cache);
        drop(tracer);
        assert_eq!(allocated(), 64);
        Ok(())
    })
}

#[test]
fn cached_memory_never_makes_an_allocation_fail() -> Outcome {
    with_rig(|rig, mut tracer| {
        // SAFETY: only this thread is running.
        unsafe { stand_in_capacity = 1_000_064 };
        let allocate = |bytes| rig.stream.alloc_zeros::<u8>(bytes).map(drop);
        tracer.run(|| allocate(600_000))??;
        assert!(tracer.report().cached_bytes >= 600_000);
        allocate(1_000_000)?;
        tracer.run(|| allocate(600_000).and_then(|()| allocate(1_000_000)))??;
        assert!(tracer.run(|| allocate(1_000_001))?.is_err());
        Ok(())
    })
}

#[test]
fn the_default_stream_is_refused() -> Outcome {
    with_rig(|rig, _| {
        let error = Tracer::new(&rig.stream.context().default_stream()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
        assert!(error.to_string().contains("context.new_stream()"));
        Ok(())
    })
}
