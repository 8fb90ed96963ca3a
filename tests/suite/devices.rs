//! Two devices in one process: two host devices, or two contexts of one GPU.

use crate::rig::*;

on_every_executor!(
    copies_go_both_ways,
    a_temporary_can_be_either_side,
    only_a_copy_may_use_a_foreign_buffer,
    pinned_memory_serves_every_device
);
on_every_executor!(gpu: a_copy_waits_for_the_other_device_and_is_waited_for);

fn second(rig: &Rig) -> Outcome<Rig> {
    let device = match rig.device.is_host() {
        true => Device::host(),
        false => device_in_new_context()?,
    };
    Ok(Rig {
        device,
        ..rig.fork()?
    })
}

#[cuda_graph]
fn there_and_back(value: u32, here: &mut Slice<u32>, there: &mut Slice<u32>) {
    fill(&mut here, value);
    copy(&mut there[..2], &here[..2]);
    append(&mut here, 1);
    copy_2d(&mut there[2..], 2, &here, 3, 1, 2);
    copy(&mut here, &there);
    append(&mut here, 2);
}

fn copies_go_both_ways(rig: &Rig) -> Outcome {
    let (other, [mut here], mut graph) = (second(rig)?, rig.buffers(5), rig.graph());
    for value in [3, 4] {
        let [mut there] = other.buffers(5);
        graph.launch(there_and_back(value, &mut here, &mut there))?;
        let expected = [value, value, 10 * value + 1, 0, 10 * value + 1];
        assert_eq!(there.to_vec()?, expected);
        assert_eq!(here.to_vec()?, expected.map(|it| 10 * it + 2));
    }
    assert_eq!(graph.stats().builds, rig.on_graphs(1));
    Ok(())
}

fn only_a_copy_may_use_a_foreign_buffer(rig: &Rig) -> Outcome {
    let (other, [mut here, flag], mut graph) = (second(rig)?, rig.buffers(1), rig.graph());
    let ([mut there], wrong) = (other.buffers(1), ErrorKind::InvalidArgument);
    let [mut last] = rig.buffers(1);
    // Now the buffer's only use is by this device's stream, as that of its own buffers is.
    graph.launch(copy(&mut there, &here))?;
    refused(
        graph.launch(append(&mut there, 1)),
        wrong,
        &["`append` at", "or `copy` it"],
    );
    let mixed = both(copy(&mut here, &there), slow_copy(&mut last, &there, 0));
    refused(
        graph.launch(mixed),
        wrong,
        &["`slow_copy` at", "is from another"],
    );
    let mut pinned = rig.device.pinned(1)?;
    refused(
        graph.launch(copy(&mut pinned, &there)),
        wrong,
        &["`copy` at", "is from another"],
    );
    refused(
        graph.launch(crate::conditionals::when(&flag, copy(&mut here, &there))),
        ErrorKind::Unsupported,
        &["a copy between devices under `on_device!`"],
    );
    if !rig.device.is_host() {
        let on_host = Device::host().zeros(1)?;
        refused(
            graph.launch(copy(&mut here, &on_host)),
            wrong,
            &["belongs to host device"],
        );
    }
    Ok(())
}

fn pinned_memory_serves_every_device(rig: &Rig) -> Outcome {
    let (other, [mut here]) = (second(rig)?, rig.buffers(2));
    let ([mut there], mut pinned) = (other.buffers(2), rig.device.pinned(2)?);
    let (mut ours, mut theirs) = (rig.graph(), other.graph());
    for value in [5, 6] {
        ours.launch(slow_set(&mut here, value, 20_000))?;
        ours.launch(copy(&mut pinned, &here))?;
        theirs.launch(callback(&mut pinned, |pinned| pinned[0] += 100))?;
        theirs.launch(copy(&mut there, &pinned))?;
        ours.launch(fill(&mut pinned, 0))?;
        assert_eq!(
            (there.to_vec()?, pinned.read()?),
            (vec![value + 100, value], &[0, 0][..])
        );
    }
    Ok(())
}

fn a_copy_waits_for_the_other_device_and_is_waited_for(rig: &Rig) -> Outcome {
    let (other, [mut here]) = (second(rig)?, rig.buffers(1));
    let ([mut there], mut ours, mut theirs) = (other.buffers(1), rig.graph(), other.graph());
    for value in [5, 6] {
        theirs.launch(slow_set(&mut there, value, 20_000))?;
        ours.launch(slow_set(&mut here, 0, 30_000))?;
        ours.launch(copy(&mut here, &there))?;
        theirs.launch(fill(&mut there, 9))?;
        assert_eq!((here.to_vec()?, there.to_vec()?), (vec![value], vec![9]));

        theirs.launch(slow_set(&mut there, value + 1, 20_000))?;
        ours.launch(copy(&mut here, &there))?;
        assert_eq!(here.to_vec()?, [value + 1]);
    }
    // The source is freed, and its memory taken again, while the copy still waits.
    ours.launch(slow_set(&mut here, 0, 20_000))?;
    ours.launch(copy(&mut here, &there))?;
    drop(there);
    let [_reused] = other.buffers(1);
    assert_eq!(here.to_vec()?, [7]);
    Ok(())
}

#[cuda_graph]
fn through_a_temporary(to: &mut Slice<u32>, from: &Slice<u32>) {
    let mut staged = scratch!(u32, from.len());
    copy(&mut staged, &from);
    append(&mut staged, 1);
    copy(&mut to, &staged);
}

fn a_temporary_can_be_either_side(rig: &Rig) -> Outcome {
    let other = second(rig)?;
    let (from, [mut to]) = (other.device.upload(&[4])?, other.buffers(1));
    rig.graph().launch(through_a_temporary(&mut to, &from))?;
    assert_eq!(to.to_vec()?, [41]);
    Ok(())
}
