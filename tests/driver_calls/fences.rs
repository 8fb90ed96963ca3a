//! Events are recorded only where something has to wait for a launch.

use crate::programs::*;
use crate::stand_in::{H100, Outcome};
use graph_runtime::prelude::*;

#[test]
fn launches_over_the_same_buffers_have_no_event_between_them() -> Outcome {
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        let (mut graph, mut buffers) = (Graph::new(&device), buffers(&device));
        for _ in 0..10 {
            graph.launch(fork_join(1, &mut buffers))?;
        }
        assert!(!driver.calls().contains("record"));
        assert!(!buffers[0].is_ready()?);
        assert_eq!(driver.calls().matches("record").count(), 1);
        Ok(())
    })
}

#[test]
fn a_wait_covers_its_own_launch_and_no_later_one() -> Outcome {
    H100.run(|_| {
        let device = Device::cuda(0)?;
        let (mut graph, [mut x, mut y, _]) = (Graph::new(&device), buffers(&device));
        graph.launch(fill(&mut x, 1))?;
        let later = graph.launch(fill(&mut y, 1))?;
        x.to_vec()?;
        assert!(x.is_ready()? && !later.is_done()?);
        Ok(())
    })
}

#[test]
fn forks_and_frees_wait_for_the_launches_that_use_a_buffer() -> Outcome {
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        let (mut ours, mut theirs) = (Graph::new(&device), Graph::new(&device.fork()?));
        let [mut x, mut y, _] = buffers(&device);
        ours.launch(fill(&mut x, 1))?;
        theirs.launch(fill(&mut y, 1))?;
        assert!(!driver.calls().contains("wait"));
        theirs.launch(fill(&mut x, 2))?;
        drop(x);
        insta::assert_snapshot!(driver.calls());
        Ok(())
    })
}

#[test]
fn a_wait_does_not_cover_what_later_work_waits_for() -> Outcome {
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        let (mut ours, mut theirs) = (Graph::new(&device), Graph::new(&device.fork()?));
        for goes_to_cudarc in [false, true] {
            let [mut x, mut y, _] = buffers(&device);
            let first = ours.launch(fill(&mut x, 1))?;
            let unrelated = theirs.launch(fill(&mut y, 1))?;
            let _slice = match goes_to_cudarc {
                true => Some(y.into_cuda_slice(&device)?),
                false => ours.launch(fill(&mut y, 2)).map(|_| None)?,
            };
            first.wait()?;
            assert!(!unrelated.is_done()?, "{}", driver.calls());
        }
        Ok(())
    })
}

#[test]
fn a_wait_covers_no_launch_behind_an_empty_one_or_an_inspection() -> Outcome {
    H100.run(|driver| {
        let device = Device::cuda(0)?;
        let (mut graph, mut buffers) = (Graph::new(&device), buffers(&device));
        let first = graph.launch(fork_join(1, &mut buffers))?;
        graph.launch(passes(0, &mut buffers))?;
        graph_runtime::inspect::Plan::of(&device, fork_join(1, &mut buffers))?;
        let later = graph.launch(fork_join(2, &mut buffers))?;
        first.wait()?;
        assert!(!later.is_done()?, "{}", driver.calls());
        Ok(())
    })
}
