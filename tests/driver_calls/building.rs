//! The graphs that are built, for each GPU and driver.

use crate::programs::*;
use crate::stand_in::{A100, H100, Machine, OLD_DRIVER, Outcome};
use graph_runtime::prelude::*;
use graph_runtime::{Executor, Options};

fn snapshot(
    name: &str,
    machine: Machine,
    executor: Executor,
    launch: impl FnOnce(&Device, &mut Graph, &mut Buffers) -> Outcome,
) -> Outcome {
    machine.run(|driver| {
        let device = Device::cuda(0)?;
        let mut graph = Graph::with_options(&device, Options::new().executor(executor));
        let mut buffers = buffers(&device);
        launch(&device, &mut graph, &mut buffers)?;
        insta::assert_snapshot!(name, driver.calls());
        Ok(())
    })
}

macro_rules! snapshots {
    ($($name:ident: $machine:ident, $executor:ident, $launch:expr;)+) => {$(
        #[test]
        fn $name() -> Outcome {
            snapshot(stringify!($name), $machine, Executor::$executor, $launch)
        }
    )+};
}

fn launch_fork_join(_: &Device, graph: &mut Graph, buffers: &mut Buffers) -> Outcome {
    Ok(graph.launch(fork_join(1, buffers)).map(drop)?)
}

fn launch_conditionals(_: &Device, graph: &mut Graph, buffers: &mut Buffers) -> Outcome {
    Ok(graph.launch(conditionals(buffers)).map(drop)?)
}

snapshots! {
    fork_join_on_an_h100: H100, Graph, launch_fork_join;
    fork_join_on_an_a100: A100, Graph, launch_fork_join;
    fork_join_on_streams: H100, Streams, launch_fork_join;
    conditionals_on_an_h100: H100, Graph, launch_conditionals;
    conditionals_on_an_a100: A100, Graph, launch_conditionals;
    conditionals_with_an_old_driver: OLD_DRIVER, Graph, launch_conditionals;
    a_pack_of_passes: H100, Graph, |_, graph, buffers| Ok(graph.launch(passes(9, buffers)).map(drop)?);
    grids_of_many_sizes: H100, Graph, |_, graph, buffers| {
        Ok(graph.launch(chain(&[1, 32, 128, 512, 4096, 1, 4096, 1], 0, buffers)).map(drop)?)
    };
    every_kind_of_node: H100, Graph, |device, graph, buffers| {
        Ok(graph.launch(every_kind(buffers, &mut device.pinned(64)?)).map(drop)?)
    };
}

#[test]
fn a_failed_instantiation_names_a_node_and_leaves_the_graph_usable() -> Outcome {
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        let (mut graph, mut buffers) = (Graph::new(&device), buffers(&device));
        driver.refuse_next("cuGraphInstantiateWithFlags", 2);
        let error = graph.launch(fork_join(1, &mut buffers)).unwrap_err();
        assert!(
            error
                .to_string()
                .contains("`step` at tests/driver_calls/programs.rs"),
            "{error}"
        );
        assert_eq!(driver.calls(), "");
        graph.launch(fork_join(1, &mut buffers))?;
        assert!(driver.calls().ends_with("launch 0\n"));
        Ok(())
    })
}

#[test]
fn inferred_edges_build_the_graph_that_streams_do() -> Outcome {
    #[cuda_graph(streams(auto))]
    fn inferred([a, b, c]: &mut Buffers) {
        step(&mut a, &b, 1).grid(1).block(512);
        step(&mut b, &a, 0).grid(1).block(512);
        step(&mut c, &a, 0).grid(64).block(256);
    }
    snapshot(
        "fork_join_on_an_h100",
        H100,
        Executor::Graph,
        |_, graph, buffers| Ok(graph.launch(inferred(buffers)).map(drop)?),
    )
}

#[cuda_graph(streams(lane[32]))]
fn side_by_side(width: usize, to: &mut Slice<u32>, from: &Slice<u32>) {
    for (index, part) in to.chunks_mut(1).take(width).enumerate() {
        #[stream(lane[index])]
        step(&mut part, &from, 0).grid(1).block(1);
    }
}

#[test]
fn a_wide_graph_ends_in_one_kernel_and_no_empty_node() -> Outcome {
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        let [mut a, b, _] = buffers(&device);
        for (width, spacers) in [(16, 0), (17, 1)] {
            Graph::new(&device).launch(side_by_side(width, &mut a, &b))?;
            let calls = driver.calls();
            assert_eq!(calls.matches("nothing<<<").count(), spacers, "{calls}");
            assert!(!calls.contains("empty"), "{calls}");
        }
        Ok(())
    })
}
