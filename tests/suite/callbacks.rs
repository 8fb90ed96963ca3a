//! Host callbacks.

use crate::rig::*;
use std::sync::mpsc;

on_every_executor!(
    they_run_in_graph_order_with_each_launch_s_closure,
    a_panic_comes_back_as_an_error,
    the_runtime_is_off_limits_inside,
    their_memory_is_checked_for_races,
);

#[cuda_graph]
fn append_on_host(digit: u32, x: &mut Slice<u32>, down: &mut Pinned<u32>, up: &mut Pinned<u32>) {
    append(&mut x, 1);
    copy(&mut down, &x);
    callback((&down, &mut up), move |(down, up)| {
        up[0] = down[0] * 10 + digit
    });
    copy(&mut x, &up);
}

fn they_run_in_graph_order_with_each_launch_s_closure(rig: &Rig) -> Outcome {
    let ([mut x], mut graph) = (rig.buffers(1), rig.graph());
    let (mut down, mut up) = (rig.device.pinned(1)?, rig.device.pinned(1)?);
    // The launches pile up behind this.
    rig.graph().launch(slow_set(&mut x, 0, SLOW))?;
    for digit in 2..6 {
        graph.launch(append_on_host(digit, &mut x, &mut down, &mut up))?;
    }
    assert_eq!(
        (x.to_vec()?, counts(&graph)),
        (vec![12_131_415], rig.counts(1, 0, 4))
    );
    Ok(())
}

fn a_panic_comes_back_as_an_error(rig: &Rig) -> Outcome {
    let (mut out, mut graph) = (rig.device.pinned::<u32>(1)?, rig.graph());
    let mut launch = |out: &mut Pinned<u32>, value| {
        graph.launch(callback(out, move |out| {
            out[0] = 12u32.checked_div(value).expect("on purpose")
        }))
    };
    let parts = [
        "`callback` at tests/suite/callbacks.rs",
        "panicked: on purpose",
    ];
    refused(launch(&mut out, 0)?.wait(), ErrorKind::Panic, &parts);
    launch(&mut out, 0)?;
    refused(out.read(), ErrorKind::Panic, &parts);
    launch(&mut out, 0)?;
    refused(rig.device.synchronize(), ErrorKind::Panic, &parts);
    launch(&mut out, 4)?.wait()?;
    assert_eq!(out.read()?, [3]);
    Ok(())
}

fn the_runtime_is_off_limits_inside(rig: &Rig) -> Outcome {
    let ([mut x], (sender, receiver)) = (rig.buffers(1), mpsc::channel());
    let (device, mut inner, pinned) =
        (rig.device.fork()?, rig.graph(), rig.device.pinned::<u8>(1)?);
    inner.launch(bump(&mut x, 1))?;
    let misuse = move |()| {
        let errors = [
            x.to_vec().err(),
            inner.launch(bump(&mut x, 1)).err(),
            device.synchronize().err(),
            pinned.read().err(),
        ];
        // Dropping is allowed, and must neither hang nor call CUDA on this thread.
        drop((x, inner, device, pinned));
        sender
            .send(errors.map(|error| error.map(|error| error.kind())))
            .expect("the test is waiting");
    };
    rig.graph().launch(callback((), misuse))?.wait()?;
    assert_eq!(receiver.recv()?, [Some(ErrorKind::Unsupported); 4]);
    Ok(())
}

#[cuda_graph(streams(a, b))]
fn read_too_early(x: &Slice<u32>, down: &mut Pinned<u32>) {
    #[stream(a)]
    copy(&mut down, &x);
    #[stream(b)]
    callback(&down, |_| unreachable!());
}

fn their_memory_is_checked_for_races(rig: &Rig) -> Outcome {
    let ([x], mut down) = (rig.buffers(1), rig.device.pinned(1)?);
    refused(
        rig.graph().launch(read_too_early(&x, &mut down)),
        ErrorKind::Race,
        &["one pinned buffer", "`callback` at"],
    );
    Ok(())
}
