//! Options, plans, counts and timing.

use crate::Outcome;
use graph_runtime::inspect::{Access, AccessKind, Cluster, Node, Plan, Profile, Span, Statement};
use graph_runtime::prelude::*;
use graph_runtime::{ErrorKind, Executor, Options, Stats, Timer};

#[cuda_graph(streams(a, b))]
fn halves(split: usize, value: u32, x: &mut Slice<u32>) {
    #[stream(a)]
    fill(&mut x[..2], value);
    #[stream(b)]
    fill(&mut x[split..], 0);
    wait!(a, record!(b));
    #[stream(a)]
    inner(&mut x);
}

#[cuda_graph]
fn inner(x: &mut Slice<u32>) {
    fill(&mut x[3..], 9);
}

#[test]
fn plans() -> Outcome {
    let device = Device::host();
    let mut x = device.zeros(4)?;
    let plan = Plan::of(&device, halves(2, 1, &mut x))?;
    assert_eq!(plan.edges(), [(0, 2), (1, 2)]);
    assert!(plan.is_ordered(1, 2) && !plan.is_ordered(0, 1));
    let Node {
        name,
        stream,
        file,
        line,
        geometry,
        accesses,
        ..
    } = &plan.nodes()[1];
    assert_eq!(
        (*name, stream.as_deref(), *geometry),
        ("fill", Some("b"), None)
    );
    assert_eq!((*file, *line), (file!(), plan.nodes()[0].line + 2));
    let Access {
        buffer,
        bytes,
        kind,
        ..
    } = accesses[0].clone();
    assert_eq!((buffer, bytes, kind), (0, 8..16, AccessKind::Write));
    let innermost = plan.nodes()[2].cluster.ok_or("it is in `inner`")?;
    let Cluster { name, parent, .. } = &plan.clusters()[innermost];
    assert!(name == "inner" && *parent != Some(innermost));
    for text in [
        plan.to_dot(),
        plan.to_mermaid(),
        format!("{plan}"),
        format!("{plan:#}"),
    ] {
        assert!(text.contains("fill"), "{text}");
    }
    let race = Plan::of(&device, halves(1, 1, &mut x)).err();
    assert_eq!(
        race.map(|error| (error.kind(), error.passes_run())),
        Some((ErrorKind::Race, 0))
    );
    Ok(())
}

#[test]
fn every_executor_counts_builds_and_patches() -> Outcome {
    for executor in [
        Executor::default(),
        Executor::Graph,
        Executor::Streams,
        Executor::SynchronizedStreams,
    ] {
        let options = Options::new().executor(executor).programmatic_edges(false);
        let device = Device::host();
        let mut graph = Graph::with_options(&device, options.cache_size(2).shuffle_host_order(1));
        let mut x = device.zeros(4)?;
        graph.launch(halves(2, 1, &mut x))?;
        assert!(graph.last_build_reason().is_some());
        graph.launch(halves(2, 5, &mut x))?;
        let Stats {
            builds,
            patches,
            launches,
            passes,
            ..
        } = graph.stats();
        assert_eq!([builds, patches, launches, passes], [1, 1, 2, 0]);
        assert!(matches!(
            graph.last_patched(),
            [Statement { name: "fill", .. }]
        ));
        assert_eq!(x.to_vec()?, [5, 5, 0, 9]);
    }
    Ok(())
}

#[test]
fn timers_and_profiles() -> Outcome {
    const NAP: std::time::Duration = std::time::Duration::from_millis(1);
    #[cuda_graph]
    fn timed(timer: &Timer) {
        timer.start();
        callback((), |()| std::thread::sleep(NAP));
        timer.stop();
    }
    let device = Device::host();
    let (mut graph, timer) = (Graph::new(&device), Timer::new(&device)?);
    graph.launch(timed(&timer))?;
    assert!(timer.elapsed()? >= NAP);
    let profile: Profile = graph.profile(inner(&mut device.zeros(4)?))?;
    let Span {
        statement,
        start,
        duration,
        ..
    } = &profile.spans()[0];
    let _times: [&std::time::Duration; 2] = [start, duration];
    assert_eq!(statement.name, "fill");
    assert!(profile.to_trace().contains("fill") && profile.to_string().contains("fill"));
    Ok(())
}

#[test]
fn the_variants_are_distinct() {
    use AccessKind::{Atomic, Read, Unchecked, Write};
    use ErrorKind::*;
    let kinds = [
        Unavailable,
        Compile,
        InvalidArgument,
        Race,
        InUse,
        Limit,
        Unsupported,
        OutOfMemory,
        Driver,
        Body,
        Panic,
    ];
    assert_eq!(std::collections::HashSet::from(kinds).len(), 11);
    assert!(![Read, Write, Atomic].contains(&Unchecked));
}
