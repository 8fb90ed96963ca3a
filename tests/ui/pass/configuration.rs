//! `#[cfg]` and `#[cfg_attr]` on statements.

use super::setup;
use graph_runtime::inspect::Plan;
use graph_runtime::prelude::*;

#[test]
fn what_is_configured_out_does_not_race() -> Result<(), Error> {
    #[cuda_graph(streams(a, b))]
    fn step(choice: u32, x: &mut Slice<u32>) {
        #[stream(a)]
        fill(&mut x, 1);
        #[cfg(not(test))]
        #[stream(b)]
        fill(&mut x, 2);
        #[stream(b)]
        match choice {
            #[cfg(not(test))]
            0 => fill(&mut x, 3),
            1 => return,
            _ => {}
        }
        #[stream(b)]
        if cfg!(not(test)) {
            fill(&mut x, 4);
        }
    }
    let (mut graph, [mut x]) = setup([&[0]]);
    graph.launch(step(0, &mut x))?;
    assert_eq!(x.to_vec()?, [1]);
    Ok(())
}

#[test]
fn cfg_attr_chooses_annotations() -> Result<(), Error> {
    struct Model;
    impl Model {
        #[cuda_graph(streams(a, b, only_outside_tests))]
        fn step(&self, log: &mut Vec<u32>, x: &mut Slice<u32>, y: &mut Slice<u32>) {
            #[cfg_attr(test, stream(a))]
            #[cfg_attr(not(test), stream(only_outside_tests))]
            {
                fill(&mut x, 1);
                #[cfg_attr(test, allow(unused), cfg_attr(true, host))]
                log.push(1);
                #[cfg_attr(not(test), host)]
                #[cfg_attr(test, stream(b))]
                fill(&mut y, 2);
            }
        }
    }
    let (device, mut log) = (Device::host(), Vec::new());
    let (mut x, mut y) = (device.zeros(1)?, device.zeros(1)?);
    let plan = Plan::of(&device, Model.step(&mut log, &mut x, &mut y))?;
    let streams = plan.nodes().iter().map(|node| node.stream.as_deref());
    assert_eq!(Vec::from_iter(streams), [Some("a"), Some("b")]);
    assert_eq!(log, [1]);
    Ok(())
}

#[test]
fn cfg_attr_chooses_relaunch() -> Result<(), Error> {
    #[cuda_graph]
    fn packed(passes: u32, x: &mut Slice<u32>) {
        #[cfg_attr(test, relaunch)]
        for pass in 0..passes {
            fill(&mut x, pass);
        }
    }
    #[cuda_graph]
    fn unrolled(passes: u32, x: &mut Slice<u32>) {
        #[cfg_attr(not(test), relaunch)]
        for pass in 0..passes {
            fill(&mut x, pass);
        }
    }
    let ((mut one, [mut x]), (mut other, [mut y])) = (setup([&[0]]), setup([&[0]]));
    for passes in 1..=5 {
        one.launch(packed(passes, &mut x))?;
        other.launch(unrolled(passes, &mut y))?;
    }
    assert_eq!((one.stats().builds, other.stats().builds), (1, 5));
    Ok(())
}
