//! Kernels that start early must still see what their predecessors wrote.

use crate::rig::*;
use graph_compile::ptx::{rewrite, variant_name};
use graph_runtime::cudarc::driver::{DevicePtr, sys};
use graph_runtime::cudarc::nvrtc::Ptx;
use std::ptr::null_mut;

const RUNS: u32 = 100;
const DELAY: u32 = 150;
const WAIT: &str = "griddepcontrol.wait;";
const TRIGGER: &str = "griddepcontrol.launch_dependents;";

#[cuda_graph]
fn write_then_look_up(
    value: u32,
    table: &Slice<u32>,
    key: &mut Slice<u32>,
    found: &mut Slice<u32>,
) {
    slow_set(&mut key, value, DELAY);
    look_up(&table, &key, &mut found, 1);
}

#[test]
#[ignore = "needs a GPU"]
fn read_only_loads_behind_a_slow_writer_are_fresh() -> Outcome {
    let rig = Rig::gpu(Executor::Graph);
    let ([table], [mut key, mut found], mut graph) = (rig.buffers(16), rig.buffers(1), rig.graph());
    for value in 1..=RUNS {
        graph.launch(write_then_look_up(value, &table, &mut key, &mut found))?;
        assert_eq!(found.to_vec()?, [value]);
    }
    Ok(())
}

/// Shows that the test above can fail, and that it is the removal of `.nc` that protects it.
#[test]
#[ignore = "needs a GPU"]
fn without_the_guard_and_with_the_trigger_first_they_are_stale() -> Outcome {
    let original = PROBES.ptx(90)?;
    assert!(original.contains("ld.global.nc"));
    let unguarded = original.replace(")\n{\n", &format!(")\n{{\n{TRIGGER}\n{WAIT}\n"));
    assert!(stale_runs(&unguarded, str::to_owned)? > RUNS / 2);

    let rewritten = rewrite(&original, |_| true)?.ptx;
    assert_eq!(stale_runs(&rewritten, variant_name)?, 0);
    Ok(())
}

/// Runs `slow_set` and `look_up` from `ptx` over a programmatic edge.
fn stale_runs(ptx: &str, symbol: fn(&str) -> String) -> Outcome<u32> {
    let rig = Rig::gpu(Executor::Graph);
    let stream = rig.device.cuda_stream().ok_or("no stream")?;
    let module = stream.context().load_module(Ptx::from_src(ptx))?;
    let mut memory = stream.alloc_zeros::<u32>(128)?;
    let table = memory.device_ptr(stream).0;
    let (key, found) = (table + 256, table + 384);
    let calls = [
        ("slow_set", [key, 5, DELAY.into(), 1]),
        ("look_up", [table, key, found, 1]),
    ];
    // A variant's further argument, which has it trigger before its wait.
    let mut control = [1u64 << 8, 0, 0, 0, 0, 0];
    let (mut graph, mut exec, mut nodes, mut stale) = (null_mut(), null_mut(), [null_mut(); 2], 0);
    // SAFETY: the arguments suit the kernels and lie inside `memory`, which outlives the launches,
    // and zero is valid for every field of the parameters.
    unsafe {
        sys::cuGraphCreate(&mut graph, 0).result()?;
        for (node, (name, mut arguments)) in nodes.iter_mut().zip(calls) {
            let mut pointers = arguments
                .each_mut()
                .map(|argument| std::ptr::from_mut(argument).cast())
                .to_vec();
            pointers.push(control.as_mut_ptr().cast());
            let params = sys::CUDA_KERNEL_NODE_PARAMS {
                func: module.load_function(&symbol(name))?.cu_function(),
                gridDimX: 1,
                gridDimY: 1,
                gridDimZ: 1,
                blockDimX: 1,
                blockDimY: 1,
                blockDimZ: 1,
                kernelParams: pointers.as_mut_ptr(),
                ..std::mem::zeroed()
            };
            sys::cuGraphAddKernelNode_v2(node, graph, null_mut(), 0, &params).result()?;
        }
        let edge = sys::CUgraphEdgeData {
            from_port: 1,
            to_port: 0,
            type_: 1,
            reserved: [0; 5],
        };
        sys::cuGraphAddDependencies_v2(graph, &nodes[0], &nodes[1], &edge, 1).result()?;
        sys::cuGraphInstantiateWithFlags(&mut exec, graph, 0).result()?;
        for _ in 0..RUNS {
            stream.memset_zeros(&mut memory)?;
            sys::cuGraphLaunch(exec, stream.cu_stream()).result()?;
            stale += u32::from(stream.clone_dtoh(&memory)?[96] != 5);
        }
        sys::cuGraphExecDestroy(exec).result()?;
        sys::cuGraphDestroy(graph).result()?;
    }
    println!(
        "{stale} of {RUNS} runs were stale with `{}`",
        symbol("look_up")
    );
    Ok(stale)
}
