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
#[ignore = "needs a GPU"]
fn modules_come_and_go_while_their_graph_lives() -> Outcome {
    let device = Device::cuda(0)?;
    let mut graph = Graph::new(&device);
    let mut x = device.zeros::<u32>(1)?;
    for by in 1..=100 {
        let ptx = format!(
            ".version 7.0 .target sm_70 .address_size 64
            .visible .entry add(.param .u64 x, .param .u32 unused) {{
                .reg .u64 %x; ld.param.u64 %x, [x]; cvta.to.global.u64 %x, %x;
                red.global.add.u32 [%x], {by}; ret;
            }}"
        );
        let modules = [(RuntimeModule::from_ptx(&device, &ptx, &["add"])?, "add")];
        graph.launch(chain(&modules, 0, &mut x))?;
    }
    assert_eq!(x.to_vec()?, [100 * 101 / 2]);
    Ok(())
}

#[test]
fn the_host_has_no_use_for_one() {
    let module = RuntimeModule::from_ptx(&Device::host(), "", &[]);
    refused(module, ErrorKind::Unsupported, &["`Device::cuda`"]);
}
