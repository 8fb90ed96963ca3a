//! Which nodes are patched, when, and what follows a refusal.

use crate::programs::*;
use crate::stand_in::{A100, H100, Outcome};
use graph_runtime::Library;
use graph_runtime::cudarc::driver::result::memset_d8_async;
use graph_runtime::prelude::*;
use std::sync::Arc;

/// Each call up to its details, with runs of patches counted.
fn outline(calls: &str) -> Vec<String> {
    let calls: Vec<_> = (calls.lines().filter(|line| !line.starts_with(' ')))
        .map(|line| line.split('.').next().unwrap_or(line))
        .map(|line| line.rsplit(": ").next().unwrap_or(line))
        .collect();
    let describe = |run: &[&str]| match run.len() {
        1 => run[0].to_owned(),
        count => format!("{} x {count}", run[0]),
    };
    calls.chunk_by(|a, b| a == b).map(describe).collect()
}

#[test]
fn only_the_changed_node_is_patched() -> Outcome {
    A100.run(|driver| {
        let device = Device::cuda(0)?;
        let (mut graph, mut buffers) = (Graph::new(&device), buffers(&device));
        graph.launch(fork_join(1, &mut buffers))?;
        driver.calls();
        graph.launch(fork_join(1, &mut buffers))?;
        assert_eq!(outline(&driver.calls()), ["launch 0"]);
        graph.launch(fork_join(2, &mut buffers))?;
        assert!(
            driver
                .calls()
                .starts_with("patch 0.0: step<<<1, 512>>>(*, *, 2)\nstream")
        );
        Ok(())
    })
}

#[test]
fn a_patch_of_scalars_is_the_same_as_a_whole_one() -> Outcome {
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        let (mut graph, mut buffers) = (Graph::new(&device), buffers(&device));
        // The second kernel's grid also decides when the first triggers.
        for blocks in [[1, 1], [1, 4096], [2, 1]] {
            let mut fresh = Graph::new(&device);
            fresh.launch(chain(&blocks, 0, &mut buffers))?;
            let mut patches = |graph: &mut Graph, value| -> Result<Vec<String>, Error> {
                driver.calls();
                graph.launch(chain(&blocks, value, &mut buffers))?;
                let calls = driver.calls();
                let patches = calls.lines().filter(|line| line.starts_with("patch"));
                Ok(patches
                    .filter_map(|line| Some(line.split_once(": ")?.1.to_owned()))
                    .collect())
            };
            let whole = patches(&mut fresh, 3)?;
            assert_eq!(whole.len(), 2);
            patches(&mut graph, 1)?;
            patches(&mut graph, 2)?;
            assert_eq!(patches(&mut graph, 3)?, whole);
        }
        Ok(())
    })
}

#[test]
fn a_long_graph_starts_before_its_later_parts_are_patched() -> Outcome {
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        let (mut graph, mut buffers) = (Graph::new(&device), buffers(&device));
        graph.launch(chain(&[1; 128], 1, &mut buffers))?;
        driver.calls();
        graph.launch(chain(&[1; 128], 2, &mut buffers))?;
        let expected = [
            "patch 0 x 16",
            "launch 0",
            "patch 1 x 32",
            "launch 1",
            "patch 2 x 80",
            "launch 2",
        ];
        assert_eq!(outline(&driver.calls()), expected);

        // The driver may refuse a new grid, so that is tried before anything runs.
        graph.launch(chain(&[2; 128], 2, &mut buffers))?;
        assert_eq!(outline(&driver.calls())[2..4], ["patch 2 x 80", "launch 0"]);
        Ok(())
    })
}

#[test]
fn a_refused_patch_is_a_build() -> Outcome {
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        let (mut graph, mut buffers) = (Graph::new(&device), buffers(&device));
        graph.launch(fork_join(1, &mut buffers))?;
        driver.calls();
        driver.refuse_next("cuGraphExecKernelNodeSetParams_v2", 1);
        graph.launch(fork_join(2, &mut buffers))?;
        assert_eq!(
            outline(&driver.calls()),
            [
                "instantiate 1",
                "destroy 0 in flight",
                "record an event",
                "launch 1"
            ]
        );
        let reason = graph.last_build_reason().ok_or("no build")?;
        assert!(
            reason.starts_with("the driver refused a patch of `step`"),
            "{reason}"
        );
        Ok(())
    })
}

#[test]
fn only_a_graph_with_a_callback_or_a_conditional_is_kept_until_it_has_run() -> Outcome {
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        let (mut buffers, mut staging) = (buffers(&device), device.pinned(64)?);
        let destroyed = || {
            let calls = driver.calls();
            let lines = calls.lines().filter(|line| line.starts_with("destroy"));
            lines.collect::<Vec<_>>().join(", ")
        };
        Graph::new(&device).launch(fork_join(1, &mut buffers))?;
        Graph::new(&device).launch(conditionals(&mut buffers))?;
        Graph::new(&device).launch(every_kind(&mut buffers, &mut staging))?;
        assert_eq!(destroyed(), "destroy 0 in flight");
        device.synchronize()?;
        assert_eq!(destroyed(), "destroy 1, destroy 2");
        Ok(())
    })
}

#[test]
fn a_library_call_is_captured_again_only_for_new_arguments() -> Outcome {
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        let (library, mut x) = (Library::new(&device, ())?, device.zeros::<u8>(4)?);
        let mut graph = Graph::new(&device);
        for value in [1u8, 1, 2] {
            // SAFETY: it writes `x`, on the given stream.
            graph.launch(unsafe {
                library.call((&mut x, value), |_, (x, value), stream| {
                    Ok(memset_d8_async(
                        x.as_ptr() as u64,
                        value,
                        x.len(),
                        stream.cu_stream(),
                    )?)
                })
            })?;
        }
        assert_eq!(
            outline(&driver.calls()),
            [
                "instantiate 0",
                "launch 0 x 2",
                "patch 0",
                "launch 0",
                "record an event"
            ]
        );
        Ok(())
    })
}

#[test]
fn a_frozen_graph_remembers_what_refused_patches_left_behind() -> Outcome {
    #[cuda_graph]
    fn three(value: u32, start: usize, blocks: u32, scalar: u32, [a, b, c]: &mut Buffers) {
        fill(&mut a, value);
        copy(&mut b[start..][..4], &a[..4]);
        step(&mut c, &b, scalar).grid(blocks).block(32);
    }
    A100.run(|driver| {
        let device = Device::cuda(0)?;
        let mut graph = Graph::new(&device);
        let mut buffers = buffers(&device);
        graph.launch(three(1, 0, 1, 0, &mut buffers))?;
        graph.freeze();
        // The fill is patched before the copy is refused, and is then refused itself.
        driver.refuse_next("cuGraphExecMemcpyNodeSetParams", 1);
        graph.launch(three(2, 1, 1, 0, &mut buffers))?;
        driver.refuse_next("cuGraphExecMemsetNodeSetParams", 1);
        graph.launch(three(3, 0, 1, 0, &mut buffers))?;
        driver.calls();
        graph.launch(three(1, 0, 1, 0, &mut buffers))?;
        assert!(driver.calls().contains("patch 0.0: memset 64 x 1"));

        driver.refuse_next("cuGraphExecKernelNodeSetParams_v2", 1);
        graph.launch(three(1, 0, 2, 0, &mut buffers))?;
        driver.calls();
        graph.launch(three(1, 0, 1, 7, &mut buffers))?;
        assert!(driver.calls().contains("patch 0.2: step<<<1, 32>>>"));
        assert_eq!(graph.stats().stream_launches, 3);
        Ok(())
    })
}

#[test]
fn a_frozen_graph_goes_on_after_a_launch_that_failed_halfway() -> Outcome {
    #[cuda_graph]
    fn around(middle: impl Operation, value: u32, buffers: &mut Buffers, held: Arc<()>) {
        chain(&[1], value, &mut buffers);
        middle;
        chain(&[2], value, &mut buffers);
        callback((), move |()| drop(held));
    }
    A100.run(|driver| {
        let device = Device::cuda(0)?;
        let library = Library::new(&device, ())?;
        let mut graph = Graph::new(&device);
        let mut buffers = buffers(&device);
        let held = Arc::new(());
        let call = |fails: u8| {
            // SAFETY: it issues nothing.
            let call = unsafe {
                library.call(fails, |_, fails, _| match fails {
                    0 => Ok(()),
                    _ => Err("it failed".into()),
                })
            };
            call.uncaptured()
        };
        graph.prepare(around(call(0), 1, &mut buffers, held.clone()))?;
        graph.freeze();
        let failed = graph.launch(around(call(1), 2, &mut buffers, held.clone()));
        assert!(failed.is_err());
        assert_eq!(Arc::strong_count(&held), 1, "the callback must never run");
        driver.calls();
        graph.launch(around(call(0), 2, &mut buffers, held.clone()))?;
        assert!(driver.calls().contains(": step<<<2, 256>>>(*, *, 2)"));
        Ok(())
    })
}
