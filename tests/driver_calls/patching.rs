//! Which nodes are patched, when, and what follows a refusal.

use crate::programs::*;
use crate::stand_in::{A100, H100, Outcome};
use graph_runtime::Library;
use graph_runtime::cudarc::driver::result::memset_d8_async;
use graph_runtime::prelude::*;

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
