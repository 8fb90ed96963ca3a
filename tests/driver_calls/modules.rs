//! What is loaded for run-time modules, for old cards, and for a driver older than the code.

use crate::stand_in::{H100, Machine, OLD_DRIVER, Outcome, StandIn};
use graph_runtime::RuntimeModule;
use graph_runtime::prelude::*;
use std::process::Command;

const INVALID_PTX: i32 = 218;
/// It has no variants, so each module is loaded in one call.
const OLD_A100: Machine = Machine {
    architecture: 80,
    ..OLD_DRIVER
};
const SOURCE: &str =
    "extern \"C\" __global__ void step(int* x, const int* y, int n) { x[n] = *y; }";
const PTX: &str = include_str!("kernels.ptx");

#[cuda_graph]
fn twice(module: &RuntimeModule, kernel: &str, x: &mut Slice<u32>, y: &Slice<u32>) {
    for value in [1u32, 2] {
        // SAFETY: the stand-in runs nothing.
        unsafe { module.call(kernel, (&mut x, y, value)).grid(1).block(1) };
    }
}

fn has_programmatic_edge(
    driver: &StandIn,
    device: &Device,
    module: &RuntimeModule,
) -> Outcome<bool> {
    let (mut x, y) = (device.zeros(1)?, device.zeros(1)?);
    Graph::new(device).launch(twice(module, "step", &mut x, &y))?;
    Ok(driver.calls().contains('~'))
}

#[test]
fn a_run_time_module_is_unloaded_after_its_last_launch() -> Outcome {
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        let module = RuntimeModule::from_ptx(&device, PTX, &["step"])?;
        let (mut x, y, mut graph) = (device.zeros(1)?, device.zeros(1)?, Graph::new(&device));
        graph.launch(twice(&module, "step", &mut x, &y))?;
        let unnamed = graph.launch(twice(&module, "sampled", &mut x, &y)).err();
        assert!(
            unnamed
                .ok_or("it ran")?
                .to_string()
                .contains("`sampled` is not one of")
        );
        let elsewhere = Graph::new(&Device::host())
            .launch(twice(&module, "step", &mut x, &y))
            .err();
        assert!(
            elsewhere
                .ok_or("it ran")?
                .to_string()
                .contains("another device")
        );
        drop((module, graph));
        assert!(!driver.calls().contains("unload"));
        device.synchronize()?;
        assert!(driver.calls().contains("unload"));
        Ok(())
    })
}

#[test]
fn a_dropped_module_is_unloaded_while_its_graph_lives() -> Outcome {
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        let mut x = device.zeros(1)?;
        let y = device.zeros(1)?;
        let mut graph = Graph::new(&device);
        let kept = RuntimeModule::from_ptx(&device, PTX, &["step"])?;
        for round in 0..5 {
            let module = RuntimeModule::from_ptx(&device, PTX, &["step"])?;
            graph.launch(twice(&module, "step", &mut x, &y))?;
            // SAFETY: the stand-in runs nothing.
            let other_shape = unsafe { kept.call("step", (&mut x, &y, round)) };
            graph.launch(other_shape.grid(1).block(1))?;
        }
        assert_eq!(graph.stats().builds, 5 + 1);
        assert!(!driver.calls().contains("unload"), "launches are in flight");
        device.synchronize()?;
        assert_eq!(driver.calls().matches("unload").count(), 4);
        Ok(())
    })
}

#[test]
fn a_module_that_fails_its_checks_is_unloaded() -> Outcome {
    #[cuda_kernels(module = LACKING, ptx = PTX)]
    unsafe extern "C" {
        #[allow(dead_code, reason = "it is only loaded")]
        static MISSING: u32;
    }
    H100.run(|driver| {
        let error = LACKING.load(&Device::cuda(0)?).unwrap_err();
        assert!(error.to_string().contains("no variable `MISSING`"));
        assert!(driver.calls().contains("unload"));
        Ok(())
    })
}

fn newer_ptx() -> String {
    let header = "// Cuda compilation tools, release 13.1, V13.1.80\n.version 9.1";
    PTX.replace(".version 8.0", header)
}

#[test]
fn ptx_that_is_newer_than_the_driver_keeps_its_edges() -> Outcome {
    OLD_DRIVER.run(|driver| {
        let device = Device::cuda(0)?;
        let module = RuntimeModule::from_ptx(&device, &newer_ptx(), &["step"])?;
        assert!(has_programmatic_edge(driver, &device, &module)?);
        Ok(())
    })
}

#[test]
fn ptx_that_needs_a_newer_driver_names_both_versions() -> Outcome {
    OLD_A100.run(|driver| {
        let (device, ptx) = (Device::cuda(0)?, newer_ptx());
        driver.refuse_next("cuModuleLoadDataEx", INVALID_PTX);
        let error = RuntimeModule::from_ptx(&device, &ptx, &[])
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("needs CUDA 13.1, and the driver only supports CUDA 12.4"),
            "{error}"
        );
        Ok(())
    })
}

/// Whether the ptxas of CUDA 12.4 takes the module that was loaded last.
fn old_ptxas_takes(driver: &StandIn, architecture: u32) -> Outcome<bool> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("module.ptx"), driver.last_module())?;
    let mut ptxas = Command::new(std::env::var("CUDA_12_4_PATH")? + "/bin/ptxas");
    ptxas.args(["-c", &format!("-arch=sm_{architecture}"), "module.ptx"]);
    Ok(ptxas.current_dir(&folder).status()?.success())
}

#[test]
#[ignore = "needs NVRTC 13, and CUDA 12.4 in `CUDA_12_4_PATH`"]
fn an_nvrtc_that_is_newer_than_the_driver_works() -> Outcome {
    OLD_DRIVER.run(|driver| {
        let device = Device::cuda(0)?;
        for options in [&[][..], &["-arch=compute_80"]] {
            let module = RuntimeModule::from_source(&device, SOURCE, &["step"], options)?;
            assert!(old_ptxas_takes(driver, 90)?);
            assert!(has_programmatic_edge(driver, &device, &module)?);
        }
        Ok(())
    })
}

#[test]
#[ignore = "needs NVRTC 13"]
fn source_whose_ptx_needs_a_newer_driver_becomes_a_cubin() -> Outcome {
    OLD_A100.run(|driver| {
        let device = Device::cuda(0)?;
        for options in [&[][..], &["-arch=compute_80"]] {
            driver.refuse_next("cuModuleLoadDataEx", INVALID_PTX);
            RuntimeModule::from_source(&device, SOURCE, &[], options)?;
            assert!(driver.last_module().starts_with("\x7fELF"));
        }
        Ok(())
    })
}

#[cuda_kernels(module = PARENT, dynamic_parallelism, code = "
    __global__ void child() {}
    __global__ void parent() { child<<<1, 1>>>(); }")]
unsafe extern "C" {}

#[test]
#[ignore = "needs NVRTC 13, and CUDA 12.4 in `CUDA_12_4_PATH`"]
fn so_does_dynamic_parallelism_or_it_names_both_versions() -> Outcome {
    OLD_DRIVER.run(|driver| {
        let device = Device::cuda(0)?;
        driver.refuse_next("cuLinkComplete", INVALID_PTX);
        let error = PARENT.load(&device).unwrap_err().to_string();
        assert!(
            error.contains("needs CUDA 13.") && error.contains("CUDA 12.4"),
            "{error}"
        );
        PARENT.load(&device)?;
        assert!(old_ptxas_takes(driver, 90)?);
        Ok(())
    })
}

#[test]
#[ignore = "needs CUDA 12.4 in `CUDA_12_4_PATH`"]
fn the_runtimes_own_kernels_assemble_for_the_oldest_card() -> Outcome {
    use graph_runtime::__private::{BASIC, CONDITIONS};
    let maxwell = Machine {
        architecture: 50,
        ..OLD_DRIVER
    };
    maxwell.run(|driver| {
        for module in [&BASIC, &CONDITIONS] {
            module.load(&Device::cuda(0)?)?;
            assert!(old_ptxas_takes(driver, 50)?);
        }
        Ok(())
    })
}

#[test]
fn a_module_is_loaded_once_whatever_its_graphs_ask_for() -> Outcome {
    use crate::programs::{buffers, chain};
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        for on in [false, true] {
            let options = graph_runtime::Options::new().programmatic_edges(on);
            Graph::with_options(&device, options).launch(chain(
                &[1; 2],
                0,
                &mut buffers(&device),
            ))?;
            assert_eq!(driver.calls().contains('~'), on);
            driver.refuse_next("cuModuleLoadDataEx", INVALID_PTX);
        }
        Ok(())
    })
}
