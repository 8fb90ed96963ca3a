//! Modules that are made while the program runs.

use crate::rig::*;
use graph_runtime::RuntimeModule;

on_every_executor!(gpu: from_source_and_from_ptx);

#[cuda_graph]
fn chain(modules: &[(RuntimeModule, &str)], by: u32, x: &mut Slice<u32>) {
    for (module, kernel) in modules {
        // SAFETY: each kernel takes an `unsigned*` and an `unsigned`, and updates one element.
        unsafe { module.call(kernel, (&mut x, by)).grid(1).block(1) };
    }
}

fn from_source_and_from_ptx(rig: &Rig) -> Outcome {
    let source = "template <int N> __global__ void scale(unsigned* x, unsigned by) {
        __nanosleep(100000);
        *x = *x * N * FACTOR + by;
    }";
    let compiled = RuntimeModule::from_source(&rig.device, source, &["scale<2>"], &["-DFACTOR=5"])?;
    let ptx = include_str!("../cuda/increment.ptx");
    let modules = [
        (compiled, "scale<2>"),
        (
            RuntimeModule::from_ptx(&rig.device, ptx, &["increment"])?,
            "increment",
        ),
    ];
    let ([mut x], mut graph) = (rig.buffers(1), rig.graph());
    graph.launch(chain(&modules, 1, &mut x))?;
    graph.launch(chain(&modules, 3, &mut x))?;
    assert_eq!(counts(&graph), rig.counts(1, 2, 2));
    drop((modules, graph));
    assert_eq!(x.to_vec()?, [26]);
    let missing = RuntimeModule::from_source(&rig.device, source, &["scale"], &["-DFACTOR=5"]);
    refused(missing, ErrorKind::Compile, &["no one kernel `scale`"]);
    Ok(())
}

#[test]
fn the_host_has_no_use_for_one() {
    let module = RuntimeModule::from_ptx(&Device::host(), "", &[]);
    refused(module, ErrorKind::Unsupported, &["`Device::cuda`"]);
}
