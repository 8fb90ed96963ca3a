//! Order between launches, host access and drops: after what uses a buffer, and after nothing else.

use crate::rig::*;

on_every_executor!(
    forks_are_ordered_by_their_buffers,
    a_buffer_dropped_in_flight_is_not_reused
);
on_every_executor!(gpu:
    host_access_waits_for_its_own_launches_only,
    one_launch_can_be_awaited_or_polled,
    forks_do_not_wait_for_unrelated_work,
    dropping_a_graph_neither_waits_for_its_launches_nor_loses_them,
);

fn forks_are_ordered_by_their_buffers(rig: &Rig) -> Outcome {
    let [mut x, mut seen, mut seen_too] = rig.buffers(1);
    let [mut a, mut b, mut c] = [rig.graph(), rig.fork()?.graph(), rig.fork()?.graph()];
    for value in 1..4 {
        a.launch(slow_set(&mut x, value, SLOW))?;
        b.launch(slow_copy(&mut seen, &x, SLOW))?;
        c.launch(slow_copy(&mut seen_too, &x, 0))?;
        // This write must wait for both readers, and the next round's for this one.
        c.launch(slow_set(&mut x, 0, 0))?;
        assert_eq!(
            (seen.to_vec()?, seen_too.to_vec()?, x.to_vec()?),
            (vec![value], vec![value], vec![0])
        );
    }
    b.launch(slow_copy(&mut seen, &x, SLOW))?;
    x.copy_from_slice(&[9])?;
    assert_eq!(seen.to_vec()?, [0]);
    Ok(())
}

fn a_buffer_dropped_in_flight_is_not_reused(rig: &Rig) -> Outcome {
    let ([mut out], source) = (rig.buffers(1000), rig.device.upload(&[3; 1000])?);
    rig.fork()?
        .graph()
        .launch(slow_copy(&mut out, &source, SLOW))?;
    drop(source);
    let others = (0..20)
        .map(|_| rig.device.upload(&[8u32; 1000]))
        .collect::<Result<Vec<_>, _>>()?;
    assert_eq!(
        (out.to_vec()?, others[0].to_vec()?),
        (vec![3; 1000], vec![8; 1000])
    );
    Ok(())
}

fn host_access_waits_for_its_own_launches_only(rig: &Rig) -> Outcome {
    let ([mut x, mut y], mut pinned) = (rig.buffers(1), rig.device.pinned(1)?);
    let (mut graph, (gate, hold)) = (rig.graph(), Gate::new());
    graph.launch(slow_set(&mut x, 5, SLOW))?;
    graph.launch(copy(&mut pinned, &x))?;
    graph.launch(both(hold, fill(&mut y, 6)))?;
    assert_eq!((x.to_vec()?, pinned.read()?), (vec![5], &[5][..]));
    assert!(pinned.is_ready()? && !y.is_ready()?);
    drop(x);
    gate.open();
    assert_eq!(y.to_vec()?, [6]);
    Ok(())
}

#[cuda_graph]
fn bumps(passes: u32, nodes: u32, x: &mut Slice<u32>) {
    #[relaunch]
    for pass in 0..passes {
        for _ in 0..nodes {
            bump(&mut x, pass + 1);
        }
    }
}

fn dropping_a_graph_neither_waits_for_its_launches_nor_loses_them(rig: &Rig) -> Outcome {
    for (passes, nodes) in [(1, 1), (1, 300), (100, 2)] {
        let ([mut x], mut graph, mut gated) = (rig.buffers(1), rig.graph(), rig.graph());
        graph.launch(bumps(passes, nodes, &mut x))?.wait()?;
        let (gate, hold) = Gate::new();
        let held = gated.launch(hold)?;
        graph.launch(bumps(passes, nodes, &mut x))?;
        drop(graph);
        // This one may get the driver's memory of the other, if that is given up too soon.
        rig.graph().launch(bumps(1, 1, &mut x))?;
        assert!(!held.is_done()?);
        gate.open();
        assert_eq!(x.to_vec()?, [passes * (passes + 1) * nodes + 1]);
    }
    Ok(())
}

fn one_launch_can_be_awaited_or_polled(rig: &Rig) -> Outcome {
    let ([mut x], mut graph, (gate, hold)) = (rig.buffers(1), rig.graph(), Gate::new());
    let first = graph.launch(slow_set(&mut x, 5, SLOW))?;
    let second = graph.launch(both(hold, bump(&mut x, 1)))?;
    first.wait()?;
    assert!(first.is_done()? && !second.is_done()?);
    gate.open();
    second.wait()?;
    assert!(second.is_done()? && x.is_ready()?);
    Ok(())
}

fn forks_do_not_wait_for_unrelated_work(rig: &Rig) -> Outcome {
    let ([mut shared, mut x, mut y], (gate, hold)) = (rig.buffers(1), Gate::new());
    let (mut main, mut fork) = (rig.graph(), rig.fork()?.graph());
    fork.launch(slow_copy(&mut y, &shared, 0))?;
    main.launch(slow_set(&mut shared, 4, SLOW))?;
    main.launch(both(hold, bump(&mut x, 1)))?;
    fork.launch(slow_copy(&mut y, &shared, 0))?;
    assert_eq!(y.to_vec()?, [4]);
    gate.open();
    Ok(())
}
