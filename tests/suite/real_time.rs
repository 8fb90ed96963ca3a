//! `Graph::prepare` and `Graph::freeze`.

use crate::rig::*;
use graph_runtime::Library;
use graph_runtime::cudarc::driver::result::memset_d8_async;

on_every_executor!(
    preparing_launches_nothing,
    prepared_launches_are_neither_built_nor_patched,
    a_frozen_graph_runs_what_it_has_never_seen,
    a_prepared_loop_builds_nothing_more,
    preparing_skips_none_of_a_library_s_state,
);

#[cuda_graph]
fn exchange(by: u32, io: &mut Pinned<u32>) {
    let mut x = scratch!(u32, io.len());
    copy(&mut x, &io);
    add(&mut x, by).grid(1).block(32);
    append(&mut x, 7);
    copy(&mut io, &x);
}

fn preparing_launches_nothing(rig: &Rig) -> Outcome {
    let mut io = rig.device.pinned(1)?;
    let mut graph = rig.graph();
    let (ran, has_run) = std::sync::mpsc::channel();
    graph.prepare(both(
        exchange(1, &mut io),
        callback((), move |()| _ = ran.send(())),
    ))?;
    rig.device.synchronize()?;
    assert_eq!((io.read()?, has_run.recv().ok()), (&[0][..], None));
    assert_eq!(counts(&graph), rig.counts(1, 0, 0));
    assert!(graph.scratch_bytes() > 0);
    Ok(())
}

fn prepared_launches_are_neither_built_nor_patched(rig: &Rig) -> Outcome {
    let mut ios = [
        rig.device.pinned(1)?,
        rig.device.pinned(1)?,
        rig.device.pinned(2)?,
    ];
    let mut graph = rig.graph();
    for turn in 0..6 {
        graph.prepare(exchange(1, &mut ios[turn % 3]))?;
    }
    graph.freeze();
    for step in 0..300 {
        let io = &mut ios[step % 3];
        io.write()?[0] = step as u32;
        graph.launch(exchange(1, io))?;
        assert_eq!(io.read()?[0], 10 * step as u32 + 17);
    }
    assert_eq!(counts(&graph), rig.counts(3, 0, 300));
    assert_eq!(graph.stats().trials, 0);
    Ok(())
}

#[cuda_graph]
fn maybe(flag: &Slice<u32>, x: &mut Slice<u32>) {
    if on_device!(&flag) {
        bump(&mut x, 1);
    }
}

fn a_frozen_graph_runs_what_it_has_never_seen(rig: &Rig) -> Outcome {
    let mut ios = [rig.device.pinned(1)?, rig.device.pinned(2)?];
    let [mut x] = rig.buffers(1);
    let mut graph = rig.graph();
    graph.prepare(exchange(1, &mut ios[0]))?;
    graph.freeze();
    graph.launch(exchange(2, &mut ios[1]))?;
    graph.launch(exchange(3, &mut ios[0]))?;
    graph.launch(bump(&mut x, 5))?;
    assert_eq!((ios[0].read()?, ios[1].read()?), (&[37][..], &[27, 27][..]));
    assert!(graph.stats().builds == rig.on_graphs(1) && graph.stats().stream_launches > 0);
    if rig.executor == Executor::Graph {
        let flag = rig.device.upload(&[1])?;
        let parts = ["real_time.rs", "frozen", "`prepare`"];
        refused(
            graph.launch(maybe(&flag, &mut x)),
            ErrorKind::Unsupported,
            &parts,
        );
        refused(
            graph.prepare(maybe(&flag, &mut x)),
            ErrorKind::Unsupported,
            &parts,
        );
    }
    assert_eq!(x.to_vec()?, [5]);
    Ok(())
}

#[cuda_graph]
fn passes(count: u32, flag: &Slice<u32>, x: &mut Slice<u32>) {
    #[relaunch]
    for _ in 0..count {
        maybe(&flag, &mut x);
    }
}

fn a_prepared_loop_builds_nothing_more(rig: &Rig) -> Outcome {
    let flag = rig.device.upload(&[1])?;
    let [mut x] = rig.buffers(1);
    let mut graph = rig.graph();
    graph.prepare(passes(201, &flag, &mut x))?;
    graph.freeze();
    let prepared = graph.stats();
    graph.launch(passes(201, &flag, &mut x))?;
    graph.launch(passes(77, &flag, &mut x))?;
    assert_eq!(
        (prepared.passes, graph.stats().builds),
        (0, prepared.builds)
    );
    assert_eq!(x.to_vec()?, [278]);
    Ok(())
}

fn next<'a>(counter: &'a Library<u8>, x: &'a mut Slice<u8>) -> impl Operation + 'a {
    // SAFETY: both functions write the one element of `x`.
    unsafe {
        let call = counter.call(x, |count, x, stream| {
            *count += 1;
            Ok(memset_d8_async(
                x.as_ptr() as u64,
                *count,
                1,
                stream.cu_stream(),
            )?)
        });
        call.twin(|count, x| {
            *count += 1;
            x.as_ptr().write(*count);
        })
    }
}

fn preparing_skips_none_of_a_library_s_state(rig: &Rig) -> Outcome {
    let counter = Library::new(&rig.device, 0)?;
    let mut x = rig.device.zeros(2)?;
    let mut graph = rig.graph();
    graph.prepare(next(&counter, &mut x[..1]))?;
    graph.prepare(next(&counter, &mut x[1..]))?;
    graph.freeze();
    for step in 0..8 {
        let x = &mut x[usize::from(step % 2)..][..1];
        graph.launch(next(&counter, x))?;
        assert_eq!(x.to_vec()?, [step + 1]);
    }
    Ok(())
}
