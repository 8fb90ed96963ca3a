//! Unchanged models.

use crate::{compare, stream_of, tracer_for};
use anyhow::Result;
use candle_core::cuda::cudarc::driver::sys;
use candle_core::{DType, Device, Tensor};
use candle_example::random::{self, Shapes, TINY};
use candle_example::workloads::{self, Step};
use candle_transformers::models::resnet;
use graph_trace::Report;

fn assert_mostly_relaunched(report: &Report) {
    assert!(report.launches > 10 * report.builds, "{report}");
}

#[test]
#[ignore = "needs a GPU"]
fn llama_and_qwen2_decode_alone_and_in_batches() -> Result<()> {
    for device in [Device::new_cuda(0)?, Device::new_cuda_with_stream(0)?] {
        for (model_type, batch) in [("llama", 1), ("qwen2", 1), ("llama", 5), ("qwen2", 5)] {
            let decoder = TINY.decoder(model_type, &device)?;
            let report = compare(&device, 100, || {
                Ok(workloads::decode(&decoder, batch, &device))
            })?;
            assert_mostly_relaunched(&report);
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn each_prompt_has_a_new_length() -> Result<()> {
    let device = Device::new_cuda(0)?;
    for model_type in ["llama", "qwen2"] {
        let decoder = TINY.decoder(model_type, &device)?;
        let report = compare(&device, 60, || Ok(workloads::prefill(&decoder, &device)))?;
        assert!(report.builds * 10 < report.on_stream, "{report}");
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn quantized_kernels_are_caught_in_order() -> Result<()> {
    let device = Device::new_cuda(0)?;
    let decoder = TINY.quantized(&device)?;
    let report = compare(&device, 60, || Ok(workloads::decode(&decoder, 1, &device)))?;
    assert_mostly_relaunched(&report);
    assert!(report.caught > 60 * TINY.layers as u64, "{report}");
    compare(&device, 20, || Ok(workloads::prefill(&decoder, &device))).map(drop)
}

#[test]
#[ignore = "needs a GPU"]
fn bert_embeds_batches_of_changing_sizes() -> Result<()> {
    let device = Device::new_cuda(0)?;
    let report = compare(&device, 200, || workloads::embed(&device))?;
    assert!(report.launches > report.builds, "{report}");
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_convnet_classifies() -> Result<()> {
    let device = Device::new_cuda(0)?;
    assert_mostly_relaunched(&compare(&device, 30, || workloads::classify(&device))?);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_hundred_steps_of_adamw() -> Result<()> {
    let device = Device::new_cuda(0)?;
    assert_mostly_relaunched(&compare(&device, 100, || workloads::train(&device))?);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn resnet_classifies() -> Result<()> {
    let device = Device::new_cuda(0)?;
    let make = || -> candle_core::Result<Step> {
        let model = resnet::resnet18(10, random::weights(DType::F32, &device))?;
        let images = Tensor::randn(0f32, 1.0, (20, 3, 64, 64), &device)?;
        Ok(Box::new(move |step| {
            images.narrow(0, step, 1)?.apply(&model)
        }))
    };
    assert_mostly_relaunched(&compare(&device, 20, make)?);
    Ok(())
}

/// cuBLAS splits the long products, and its choice depends on the workspace.
#[test]
#[ignore = "needs a GPU"]
fn products_get_the_kernels_that_they_get_untraced() -> Result<()> {
    let device = Device::new_cuda(0)?;
    let sides = [1, 7, 64, 520, 2048];
    let depths = [3, 576, 8192, 40_000];
    for dtype in [DType::BF16, DType::F16, DType::F32, DType::F64] {
        let make = || -> candle_core::Result<Step> {
            let pool = Tensor::randn(0f32, 0.1, 2048 * 40_001, &device)?.to_dtype(dtype)?;
            Ok(Box::new(move |step| {
                let [m, n, k] = [sides[step % 5], sides[step / 5 % 5], depths[step / 25]];
                let a = pool.narrow(0, 0, m * k)?.reshape((m, k))?;
                let b = pool.narrow(0, 8 * (step % 3), n * k)?.reshape((n, k))?;
                a.matmul(&b.t()?)?.narrow(0, m / 2, 1)
            }))
        };
        assert_eq!(compare(&device, 100, make)?.new_products, 100);
    }
    Ok(())
}

/// What the device's pool has handed out.
fn allocated(device: &Device) -> Result<u64> {
    device.synchronize()?;
    let mut pool = std::ptr::null_mut();
    let mut bytes = 0u64;
    let used = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_USED_MEM_CURRENT;
    // SAFETY: the outputs have the types that these calls write.
    unsafe {
        sys::cuDeviceGetMemPool(&mut pool, stream_of(device)?.context().cu_device()).result()?;
        sys::cuMemPoolGetAttribute(pool, used, (&raw mut bytes).cast()).result()?;
    }
    Ok(bytes)
}

#[test]
#[ignore = "needs a GPU"]
fn memory_stays_bounded_over_ten_thousand_tokens_and_is_given_back() -> Result<()> {
    let device = Device::new_cuda(0)?;
    let decoder = Shapes { layers: 2, ..TINY }.decoder("llama", &device)?;
    let before = allocated(&device)?;
    let mut tracer = tracer_for(&device)?;
    let mut step = workloads::decode(&decoder, 1, &device);
    let mut most = 0;
    for index in 0..10_000 {
        tracer.run(|| step(index))??;
        if index % 50 == 0 {
            most = most.max(allocated(&device)? - before);
        }
    }
    let report = tracer.report();
    println!("at most {most} bytes\n{report}");
    // The last step uses about 50 MiB at once, and keeping every size would take 100 GiB.
    assert!(most < 200 << 20, "{most}");
    assert!(report.builds < 100, "{report}");
    drop(tracer);
    drop(step);
    assert_eq!(allocated(&device)?, before);
    Ok(())
}
