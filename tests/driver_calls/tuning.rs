//! What tuning and the choice of triggers ask of the driver. To the stand-in all launches take
//! equally long, and no kernel notes a time.

use crate::programs::*;
use crate::stand_in::{H100, Outcome};
use graph_runtime::__private::dictate_candidate;
use graph_runtime::cudarc::driver::result::memset_d8_async;
use graph_runtime::prelude::*;
use graph_runtime::{Library, Options};

/// For each kernel node that was added or patched, what its variant is told to do.
fn controls(calls: &str) -> Vec<&str> {
    let kernels = calls
        .lines()
        .filter_map(|line| Some(line.split_once(">>>(")?.1.split_once(')')?.0));
    kernels
        .map(|arguments| arguments.split_once("; ").map_or("", |it| it.1))
        .collect()
}

#[test]
fn trials_end_and_have_counts_of_their_own() -> Outcome {
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        let (mut graph, mut buffers) = (Graph::new(&device), buffers(&device));
        let mut launch = |times| (0..times).try_for_each(|_| graph.launch(chain(&[1; 8], 0, &mut buffers))?.wait());
        launch(1)?;
        driver.calls();
        launch(19)?;
        assert_eq!(driver.calls(), "stream 3: launch 0\nstream 3: record an event\n".repeat(19));
        launch(280)?;
        let trials = driver.calls();
        assert!(["; timed", "instantiate 1", "launch 1", "destroy 1\n"].iter().all(|it| trials.contains(it)));
        launch(300)?;
        assert!(!driver.calls().contains("patch"));
        let (stats, tuning) = (graph.stats(), graph.tuning().ok_or("it is not tuned")?);
        assert_eq!((stats.builds, stats.patches, stats.trial_builds), (1, 0, 1));
        assert_eq!(stats.trial_patches, trials.matches("patch").count() as u64);
        assert!((24..150).contains(&stats.trials), "{stats}");
        let table = "cautious, settled\n     100.0 us  cautious\n     100.0 us  plain edges\n     100.0 us  wait only";
        assert_eq!(tuning.to_string(), table);
        Ok(())
    })
}

#[test]
fn a_variant_that_may_be_slower_gets_programmatic_edges_only_after_its_trial() -> Outcome {
    #[cuda_graph]
    fn twice(x: &mut Slice<u32>) {
        reloading(&mut x);
        reloading(&mut x);
    }
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        let mut graph = Graph::new(&device);
        let mut x = device.zeros(2)?;
        (0..300).try_for_each(|_| graph.launch(twice(&mut x))?.wait())?;
        let calls = driver.calls();
        let (before_edge, _) = calls.split_once('~').ok_or("no edge became programmatic")?;
        let (before_trial, _) = before_edge
            .split_once("patch")
            .ok_or("there was no trial")?;
        assert!(!before_trial.contains("variant"), "{before_trial}");
        // The originals' graph with plain edges serves for the trial, and then as a candidate.
        assert_eq!(graph.stats().trial_builds, 2);
        assert!(
            graph
                .tuning()
                .is_some_and(|it| it.is_settled && it.chosen == "cautious")
        );
        Ok(())
    })
}

fn assert_is_not_tuned(variables: &[(&str, &str)], options: Options) -> Outcome {
    H100.run_with(variables, |driver| {
        let device = Device::cuda(0)?;
        let (mut graph, mut buffers) = (Graph::with_options(&device, options), buffers(&device));
        (0..100).try_for_each(|_| graph.launch(chain(&[1; 8], 0, &mut buffers))?.wait())?;
        let calls = driver.calls();
        assert!(calls.contains('~') && !calls.contains("patch") && graph.tuning().is_none());
        Ok(())
    })
}

#[test]
fn an_option_switches_it_off() -> Outcome {
    assert_is_not_tuned(&[], Options::new().tuning(false))
}

#[test]
fn a_variable_switches_it_off() -> Outcome {
    assert_is_not_tuned(&[("GRAPH_RUNTIME_TUNING", "off")], Options::new())
}

#[test]
fn a_graph_that_was_left_behind_catches_up() -> Outcome {
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        let (mut graph, mut buffers) = (Graph::new(&device), buffers(&device));
        graph.prepare(fork_join(1, &mut buffers))?;
        for (value, candidate) in [
            (1, "plain edges"),
            (2, "cautious"),
            (3, "cautious"),
            (3, "plain edges"),
        ] {
            dictate_candidate(&mut graph, candidate);
            driver.calls();
            graph.launch(fork_join(value, &mut buffers))?;
        }
        assert_eq!(
            driver.calls(),
            "patch 1.0: step<<<1, 512>>>(*, *, 3)\nstream 3: launch 1\n"
        );
        Ok(())
    })
}

#[test]
fn a_kernel_stops_triggering_when_its_dependent_grows_wide() -> Outcome {
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        let (mut graph, mut buffers) = (Graph::new(&device), buffers(&device));
        graph.launch(chain(&[1, 8], 0, &mut buffers))?;
        assert_eq!(controls(&driver.calls()), ["triggers after", ""]);
        graph.launch(chain(&[1, 4096], 0, &mut buffers))?;
        assert_eq!(controls(&driver.calls()), ["", ""]);
        assert_eq!((graph.stats().builds, graph.stats().patches), (1, 2));
        Ok(())
    })
}

#[cuda_graph]
fn twice(x: &mut Slice<u32>, weights: &Slice<u32>) {
    step(&mut x, &weights, 0).grid(1).block(32);
    step(&mut x, &weights, 0).grid(4096).block(256);
    step(&mut x, &weights[..1], 0).grid(1).block(32);
}

#[test]
fn a_prefetch_follows_a_length_that_no_parameter_holds() -> Outcome {
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        let mut graph = Graph::new(&device);
        let (mut x, weights) = (device.zeros(1)?, device.zeros(2 << 20)?);
        graph.prepare(twice(&mut x, &weights))?;
        dictate_candidate(&mut graph, "prefetch");
        graph.launch(twice(&mut x, &weights))?;
        assert_eq!(
            controls(&driver.calls())[3..],
            ["triggers before", "triggers after; fetches 4194304"]
        );
        graph.launch(twice(&mut x, &weights[..1 << 15]))?;
        assert_eq!(
            controls(&driver.calls()),
            ["triggers after; fetches 131072"]
        );
        Ok(())
    })
}

#[cuda_graph(streams(lane[64]))]
fn fan_out(width: usize, root: &mut Slice<u32>, leaves: &mut Slice<u32>) {
    #[stream(lane[0])]
    step(&mut root, &leaves[..0], 0).grid(1).block(32);
    let ready = record!(lane[0]);
    for (index, leaf) in leaves[..width].chunks_mut(1).enumerate() {
        wait!(lane[index], ready);
        #[stream(lane[index])]
        step(leaf, &root, 0).grid(1).block(32);
    }
}

#[test]
fn a_wide_fan_out_keeps_plain_edges() -> Outcome {
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        let [mut root, mut leaves, _] = buffers(&device);
        for (width, programmatic_edges) in [(8, 8), (9, 0)] {
            Graph::new(&device).launch(fan_out(width, &mut root, &mut leaves))?;
            assert_eq!(driver.calls().matches('~').count(), programmatic_edges);
        }
        Ok(())
    })
}

#[test]
fn kernels_of_several_waves_start_with_plain_edges() -> Outcome {
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        let mut buffers = buffers(&device);
        for (blocks, chosen) in [([1, 4096, 4096], "plain edges"), ([1, 1, 4096], "cautious")] {
            let mut graph = Graph::new(&device);
            for _ in 0..2 {
                graph.launch(chain(&blocks, 0, &mut buffers))?;
            }
            let calls = driver.calls();
            assert_eq!(calls.matches("instantiate").count(), 1);
            assert_eq!(calls.contains('~'), chosen == "cautious");
            assert_eq!(graph.tuning().ok_or("it is not tuned")?.chosen, chosen);
        }
        Ok(())
    })
}

#[test]
fn no_executable_is_patched_before_its_first_launch() -> Outcome {
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        let mut buffers = buffers(&device);
        // The first starts with plain edges, and the second with programmatic ones.
        for blocks in [4096, 1] {
            let mut graph = Graph::new(&device);
            for value in 0..200 {
                let blocks = [blocks; 3];
                graph.launch(chain(&blocks, value, &mut buffers))?.wait()?;
            }
            let calls = driver.calls();
            let built: Vec<_> = calls.split("instantiate ").skip(1).collect();
            assert_eq!(built.len(), 2);
            for since in built {
                let (before_launch, _) = since.split_once("launch").ok_or("it never ran")?;
                assert!(!before_launch.contains("patch"), "{before_launch}");
            }
        }
        Ok(())
    })
}

#[test]
fn a_failed_timing_frees_the_surveys_memory_after_its_launch() -> Outcome {
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        let (mut graph, mut buffers) = (Graph::new(&device), buffers(&device));
        graph.prepare(chain(&[1; 3], 0, &mut buffers))?;
        dictate_candidate(&mut graph, "survey");
        graph.launch(chain(&[1; 3], 0, &mut buffers))?;
        driver.refuse_next("cuEventQuery", 900);
        graph.launch(chain(&[1; 3], 0, &mut buffers))?;
        assert!(
            graph
                .last_build_reason()
                .is_some_and(|it| it.starts_with("a timing failed"))
        );
        assert_eq!(driver.frees(), 0);
        device.synchronize()?;
        assert_eq!(driver.frees(), 1);
        Ok(())
    })
}

#[test]
fn a_kernel_that_grows_before_its_time_is_read_does_not_count_as_short() -> Outcome {
    H100.run_with(&[("STAND_IN_TIMES", "1")], |driver| {
        let device = Device::cuda(0)?;
        for (blocks, is_short) in [(1, true), (50_000, false)] {
            let (mut graph, mut buffers) = (Graph::new(&device), buffers(&device));
            while !driver.calls().contains("; timed") {
                device.synchronize()?;
                graph.launch(chain(&[1; 3], 0, &mut buffers))?;
            }
            for _ in 0..100 {
                graph.launch(chain(&[blocks; 3], 0, &mut buffers))?.wait()?;
            }
            let calls = driver.calls();
            let wanted = if is_short {
                "triggers before"
            } else {
                "triggers"
            };
            assert_eq!(calls.contains(wanted), is_short, "{calls}");
        }
        Ok(())
    })
}

#[cuda_graph]
fn layers(library: &Library<()>, kernels: usize, buffers: &mut Buffers) {
    for _ in 0..100 {
        // SAFETY: it writes `x`, on the given stream.
        unsafe {
            library.call(&mut buffers[2], |_, x, stream| {
                let (to, stream) = (x.as_ptr() as u64, stream.cu_stream());
                Ok(memset_d8_async(to, 1, x.len(), stream)?)
            })
        };
        chain(&[1; 3][..kernels], 0, buffers);
    }
}

#[test]
fn a_graph_of_library_calls_starts_with_plain_edges_and_has_fewer_parts() -> Outcome {
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        let (library, mut buffers) = (Library::new(&device, ())?, buffers(&device));
        for (kernels, chosen, parts) in [(2, "plain edges", 3), (3, "cautious", 4)] {
            let mut graph = Graph::new(&device);
            graph.launch(layers(&library, kernels, &mut buffers))?;
            let calls = driver.calls();
            assert_eq!(calls.matches("instantiate").count(), parts);
            assert_eq!(calls.contains('~'), chosen == "cautious");
            assert_eq!(graph.tuning().ok_or("it is not tuned")?.chosen, chosen);
        }
        Ok(())
    })
}
