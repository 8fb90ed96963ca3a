//! Working beside cudarc. Kernels are slow, so that a missing wait gives a wrong value.

use crate::rig::*;
use graph_runtime::cudarc::driver::{
    CudaContext, CudaFunction, CudaStream, LaunchArgs, LaunchConfig, PushKernelArg,
};
use graph_runtime::cudarc::nvrtc::Ptx;
use graph_runtime::{Loan, call_function};
use std::sync::Arc;

on_every_executor!(gpu:
    lent_slices_are_ordered_against_other_streams,
    a_lent_slice_may_be_dropped_at_once,
    an_untracked_slice_s_own_stream_is_joined,
    ownership_moves_both_ways_without_a_copy,
    pinned_slices_and_shared_borrows_are_lent,
    our_slices_are_cudarc_arguments,
    existing_functions_are_nodes,
    wrong_loans_are_refused,
    a_lasting_loan_follows_cudarc_and_outlives_its_owner,
    a_program_with_only_the_default_stream_is_ordered_too,
    managed_memory_is_copied,
    other_threads_per_thread_streams_are_ordered,
    a_green_context_is_ordered_with_the_default_stream,
);

/// A cudarc program with two streams besides the default one.
struct Program {
    context: Arc<CudaContext>,
    streams: [Arc<CudaStream>; 2],
    slow_set: CudaFunction,
    slow_copy: CudaFunction,
}

impl Program {
    fn new() -> Outcome<Self> {
        let context = CudaContext::new(0)?;
        let module = context.load_module(Ptx::from_src(PROBES.ptx(90)?))?;
        let streams = [context.new_stream()?, context.new_stream()?];
        Ok(Self {
            context,
            streams,
            slow_set: module.load_function("slow_set")?,
            slow_copy: module.load_function("slow_copy")?,
        })
    }

    /// A device on the default stream, and its graph.
    fn graph(&self, rig: &Rig) -> Outcome<(Device, Graph)> {
        let device = Device::from_stream(&self.context.default_stream())?;
        let graph = Graph::with_options(&device, rig.options());
        Ok((device, graph))
    }

    fn set(&self, stream: usize) -> LaunchArgs<'_> {
        self.streams[stream].launch_builder(&self.slow_set)
    }

    fn copy(&self, stream: usize) -> LaunchArgs<'_> {
        self.streams[stream].launch_builder(&self.slow_copy)
    }
}

/// Launches either kernel for one element, given its first two arguments.
fn slowly(call: &mut LaunchArgs<'_>) -> Outcome {
    // SAFETY: the callers pass slices of one element, in the kernel's order.
    unsafe {
        call.arg(&SLOW)
            .arg(&1u32)
            .launch(LaunchConfig::for_num_elems(1))
    }?;
    Ok(())
}

fn lent_slices_are_ordered_against_other_streams(rig: &Rig) -> Outcome {
    let program = Program::new()?;
    let ((device, mut graph), [a, b]) = (program.graph(rig)?, &program.streams);
    let (mut x, mut y, mut early) = (
        a.alloc_zeros::<u32>(1)?,
        a.alloc_zeros::<u32>(1)?,
        a.alloc_zeros::<u32>(1)?,
    );
    for value in 1..4u32 {
        slowly(program.copy(1).arg(&mut early).arg(&y))?;
        slowly(program.set(1).arg(&mut x).arg(&value))?;
        device.lend(|s| graph.launch(slow_copy(s.write(&mut y), s.read(&x), SLOW)))?;
        b.memset_zeros(&mut x)?;
        assert_eq!(
            (b.clone_dtoh(&y)?, b.clone_dtoh(&early)?),
            (vec![value], vec![value - 1])
        );
    }
    // A launch on a fork counts too.
    let mut forked = Graph::with_options(&device.fork()?, rig.options());
    device.lend(|s| forked.launch(slow_set(s.write(&mut y), 9, SLOW)))?;
    assert_eq!(b.clone_dtoh(&y)?, [9]);
    assert!(program.context.is_event_tracking());
    Ok(())
}

fn a_lent_slice_may_be_dropped_at_once(rig: &Rig) -> Outcome {
    let (program, [mut out]) = (Program::new()?, rig.buffers(1000));
    let ((device, mut graph), stream) = (program.graph(rig)?, &program.streams[0]);
    let source = stream.clone_htod(&[3u32; 1000])?;
    device.lend(|s| graph.launch(slow_copy(&mut out, s.read(&source), SLOW)))?;
    drop(source);
    let others = (0..8)
        .map(|_| stream.clone_htod(&[8u32; 1000]))
        .collect::<Result<Vec<_>, _>>()?;
    assert_eq!(
        (out.to_vec()?, stream.clone_dtoh(&others[0])?),
        (vec![3; 1000], vec![8; 1000])
    );
    Ok(())
}

/// A context value that has made no stream records no events.
fn an_untracked_slice_s_own_stream_is_joined(rig: &Rig) -> Outcome {
    let (program, stream) = (Program::new()?, CudaContext::new(0)?.default_stream());
    let (mut x, mut y, mut graph) = (
        stream.alloc_zeros::<u32>(1)?,
        stream.alloc_zeros::<u32>(1)?,
        rig.graph(),
    );
    slowly(
        stream
            .launch_builder(&program.slow_set)
            .arg(&mut x)
            .arg(&6u32),
    )?;
    rig.device
        .lend(|s| graph.launch(slow_copy(s.write(&mut y), s.read(&x), SLOW / 2)))?;
    assert_eq!(stream.clone_dtoh(&y)?, [6]);
    Ok(())
}

fn ownership_moves_both_ways_without_a_copy(rig: &Rig) -> Outcome {
    use graph_runtime::cudarc::driver::DevicePtr;
    let program = Program::new()?;
    let ((device, mut graph), [a, b]) = (program.graph(rig)?, &program.streams);
    let (mut slice, [mut seen]) = (a.alloc_zeros::<u32>(1)?, rig.buffers(1));
    let address = slice.device_ptr(a).0;
    slowly(program.set(1).arg(&mut slice).arg(&4u32))?;
    let mut buffer = Buffer::from_cuda_slice(&device, slice)?;
    rig.graph().launch(copy(&mut seen, &buffer))?;
    graph.launch(slow_set(&mut buffer, 5, SLOW))?;
    let slice = buffer.into_cuda_slice(&device)?;
    assert_eq!(
        (b.clone_dtoh(&slice)?, seen.to_vec()?, slice.device_ptr(a).0),
        (vec![5], vec![4], address)
    );

    let rejected =
        Buffer::from_cuda_slice(&Device::host(), slice).expect_err("the host has no such memory");
    assert_eq!(a.clone_dtoh(&rejected.value)?, [5]);
    let empty = Buffer::from_cuda_slice(&device, a.alloc_zeros::<u32>(0)?)?;
    assert!(empty.to_vec()?.is_empty() && empty.into_cuda_slice(&device)?.is_empty());
    Ok(())
}

#[cuda_graph]
fn relay(
    up: &Slice<u32, OnHost>,
    x: &mut Slice<u32>,
    y: &mut Slice<u32>,
    down: &mut Slice<u32, OnHost>,
) {
    copy(&mut x, &up);
    slow_copy(&mut y, &x, SLOW);
    copy(&mut down, &y);
}

fn pinned_slices_and_shared_borrows_are_lent(rig: &Rig) -> Outcome {
    let (program, [mut x]) = (Program::new()?, rig.buffers(1));
    let ((device, mut graph), stream) = (program.graph(rig)?, &program.streams[0]);
    // SAFETY: both are written before they are read.
    let (mut up, mut down) = unsafe {
        (
            program.context.alloc_pinned::<u32>(1)?,
            program.context.alloc_pinned::<u32>(1)?,
        )
    };
    let output = stream.alloc_zeros::<u32>(3)?;
    up.as_mut_slice()?[0] = 7;
    let middle = output.slice(1..2);
    device.lend(|s| {
        // SAFETY: nothing else uses `output` during the scope.
        let middle = unsafe { s.write_shared(&middle) };
        graph.launch(relay(
            s.read_pinned(&up),
            &mut x,
            middle,
            s.write_pinned(&mut down),
        ))
    })?;
    assert_eq!(
        (stream.clone_dtoh(&output)?, down.as_slice()?),
        (vec![0, 7, 0], &[7][..])
    );
    Ok(())
}

fn our_slices_are_cudarc_arguments(rig: &Rig) -> Outcome {
    let (program, [mut x, mut y]) = (Program::new()?, rig.buffers(2));
    let (device, mut graph) = (program.graph(rig)?.0, rig.graph());
    graph.launch(slow_set(&mut x, 8, 2 * SLOW))?;
    device.lend(|s| {
        slowly(
            program
                .copy(0)
                .arg(&mut s.view_mut(&mut y[1..])?)
                .arg(&s.view(&x[..1])?),
        )
    })?;
    graph.launch(slow_set(&mut x, 0, 0))?;
    assert_eq!(y.to_vec()?, [0, 8]);
    Ok(())
}

fn existing_functions_are_nodes(rig: &Rig) -> Outcome {
    let ([mut x], mut graph, function) = (rig.buffers(1), rig.graph(), Program::new()?.slow_set);
    for value in [3u32, 4] {
        // SAFETY: these are the kernel's arguments, and the length is that of `x`.
        let call = unsafe { call_function(&function, (&mut x, value, SLOW, 1u32)) };
        graph.launch(call.grid(1).block(1))?;
    }
    // SAFETY: the call is refused for its sizes.
    let wrong = unsafe { call_function(&function, (&mut x, 1u64)) }
        .grid(1)
        .block(1);
    refused(
        graph.launch(wrong),
        ErrorKind::InvalidArgument,
        &["[8, 8]", "[8, 4, 4, 4]"],
    );
    assert_eq!(counts(&graph), rig.counts(1, 1, 2));
    drop((function, graph));
    assert_eq!(x.to_vec()?, [4]);
    Ok(())
}

fn wrong_loans_are_refused(rig: &Rig) -> Outcome {
    let (program, [ones], host) = (Program::new()?, rig.buffers(1), Rig::host());
    let mut x = program.streams[0].alloc_zeros::<u32>(1)?;
    refused(
        rig.device
            .lend(|s| rig.graph().launch(tally(s.read(&x), &ones))),
        ErrorKind::InvalidArgument,
        &["lend it with `write`"],
    );
    refused(
        host.device
            .lend(|s| host.graph().launch(bump(s.write(&mut x), 1))),
        ErrorKind::InvalidArgument,
        &["host device"],
    );
    refused(
        Device::from_stream(&program.context.per_thread_stream()),
        ErrorKind::InvalidArgument,
        &["per-thread"],
    );
    Ok(())
}

/// cudarc records no events at all for such a program.
fn a_program_with_only_the_default_stream_is_ordered_too(rig: &Rig) -> Outcome {
    let (program, context, [mut x, mut y]) =
        (Program::new()?, CudaContext::new(0)?, rig.buffers(1));
    let stream = context.default_stream();
    let device = Device::from_stream(&stream)?;
    let mut graph = Graph::with_options(&device, rig.options());
    // SAFETY: it is written before it is read.
    let mut pinned = unsafe { context.alloc_pinned::<u32>(1) }?;
    graph.launch(slow_set(&mut x, 4, SLOW))?;
    device.lend(|s| graph.launch(copy(s.write_pinned(&mut pinned), &x)))?;
    assert_eq!(pinned.as_slice()?, [4]);

    rig.graph().launch(slow_set(&mut x, 5, 2 * SLOW))?;
    rig.device.lend(|s| {
        let (mut to, from) = (s.view_mut(&mut y)?, s.view(&x)?);
        slowly(
            stream
                .launch_builder(&program.slow_copy)
                .arg(&mut to)
                .arg(&from),
        )
    })?;
    assert_eq!(y.to_vec()?, [5]);
    Ok(())
}

fn a_lasting_loan_follows_cudarc_and_outlives_its_owner(rig: &Rig) -> Outcome {
    let program = Program::new()?;
    let (mut graph, [mut x]) = (rig.graph(), rig.buffers(1));
    let mut weights = program.streams[0].alloc_zeros::<u32>(1)?;
    slowly(program.set(1).arg(&mut weights).arg(&7u32))?;
    let weights = Arc::new(weights);
    let watcher = Arc::downgrade(&weights);
    let loan = Loan::new(&rig.device, weights)?;
    graph.launch(slow_copy(&mut x, &loan, SLOW))?;
    let written = graph.launch(tally(&loan, &x));
    refused(written, ErrorKind::InvalidArgument, &["can only be read"]);
    graph.launch(slow_copy(&mut x, &loan, SLOW))?;
    drop(loan);
    assert_eq!(watcher.strong_count(), 1);
    assert_eq!(x.to_vec()?, [7]);
    assert_eq!(watcher.strong_count(), 0);
    Ok(())
}

/// One thread writes a slice slowly before it is lent, and reads it afterwards.
fn other_threads_per_thread_streams_are_ordered(rig: &Rig) -> Outcome {
    let program = Program::new()?;
    let stream = CudaContext::new(0)?.per_thread_stream();
    let (give, given) = std::sync::mpsc::channel();
    let (give_back, given_back) = std::sync::mpsc::channel();
    let other = move || -> Outcome<Vec<u32>> {
        let mut x = stream.alloc_zeros::<u32>(1)?;
        let mut set = stream.launch_builder(&program.slow_set);
        slowly(set.arg(&mut x).arg(&3u32))?;
        give.send(x)?;
        Ok(stream.clone_dtoh(&given_back.recv()?)?)
    };
    let mut graph = rig.graph();
    let [mut seen] = rig.buffers(1);
    let other = std::thread::spawn(move || other().expect("the other thread's calls succeed"));
    let mut x = given.recv()?;
    rig.device.lend(|s| {
        let x = s.write(&mut x);
        graph.launch(copy(&mut seen, x))?;
        graph.launch(slow_set(x, 4, SLOW))
    })?;
    give_back.send(x)?;
    assert_eq!(other.join().expect("it does not panic"), [4]);
    assert_eq!(seen.to_vec()?, [3]);
    Ok(())
}

fn a_green_context_is_ordered_with_the_default_stream(rig: &Rig) -> Outcome {
    let program = Program::new()?;
    let green = crate::callers_streams::green_stream()?;
    let stream = green.context().default_stream();
    let device = Device::from_stream(&green)?;
    let mut graph = Graph::with_options(&device, rig.options());
    let mut seen = device.zeros(1)?;
    let mut x = stream.alloc_zeros::<u32>(1)?;
    let mut set = stream.launch_builder(&program.slow_set);
    slowly(set.arg(&mut x).arg(&3u32))?;
    device.lend(|s| {
        let x = s.write(&mut x);
        graph.launch(copy(&mut seen, x))?;
        graph.launch(slow_set(x, 4, SLOW))
    })?;
    assert_eq!((stream.clone_dtoh(&x)?, seen.to_vec()?), (vec![4], vec![3]));

    graph.launch(slow_set(&mut seen, 5, SLOW))?;
    assert_eq!(stream.clone_dtoh(&seen.into_cuda_slice(&device)?)?, [5]);
    Ok(())
}

/// It is long enough to be a copy node.
fn managed_memory_is_copied(rig: &Rig) -> Outcome {
    const LEN: usize = 1 << 22;
    let context = CudaContext::new(0)?;
    // SAFETY: it is written before it is read.
    let mut managed = unsafe { context.alloc_unified::<u32>(LEN, true) }?;
    let (values, mut graph) = (rig.device.upload(&vec![6; LEN])?, rig.graph());
    let mut pinned = rig.device.pinned(LEN)?;
    rig.device.lend(|s| {
        let managed = s.write(&mut managed);
        graph.launch(copy(managed, &values))?;
        graph.launch(copy(&mut pinned, managed))
    })?;
    assert!(pinned.read()?.iter().all(|&value| value == 6));
    Ok(())
}
