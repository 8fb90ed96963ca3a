//! Things going wrong, or away, at the worst moment.

use crate::rig::*;
use graph_runtime::{Library, Timer};
use std::mem::forget;
use std::panic::{AssertUnwindSafe, catch_unwind};

on_every_executor!(
    running_out_of_memory_is_an_error,
    a_panic_in_a_body_submits_nothing,
    everything_may_be_dropped_in_flight,
    everything_may_be_forgotten,
    a_panicking_destructor_leaves_no_work_behind,
);

#[cuda_graph]
fn greedy(device: &Device, len: usize, x: &mut Slice<u32>) -> Result<(), Error> {
    bump(&mut x, 1);
    let _scratch = device.zeros::<[u64; 1 << 12]>(len)?;
    Ok(())
}

fn running_out_of_memory_is_an_error(rig: &Rig) -> Outcome {
    let ([mut x], mut graph) = (rig.buffers(1), rig.graph());
    refused(
        graph.launch(greedy(&rig.device, 1 << 35, &mut x)),
        ErrorKind::OutOfMemory,
        &["`greedy`"],
    );
    refused(
        rig.device.zeros::<[u64; 1 << 24]>(1 << 39),
        ErrorKind::OutOfMemory,
        &["549755813888 elements"],
    );
    graph.launch(greedy(&rig.device, 1, &mut x))?;
    assert_eq!(x.to_vec()?, [1]);
    Ok(())
}

#[cuda_graph]
fn reach(end: usize, flag: &Slice<u32>, x: &mut Slice<u32>) {
    bump(&mut x, 1);
    if on_device!(&flag) {
        bump(&mut x[..end], 10);
    }
}

fn a_panic_in_a_body_submits_nothing(rig: &Rig) -> Outcome {
    let ([mut x], flag, mut graph) = (rig.buffers(1), rig.device.upload(&[1])?, rig.graph());
    assert!(catch_unwind(AssertUnwindSafe(|| graph.launch(reach(2, &flag, &mut x)))).is_err());
    assert_eq!(x.to_vec()?, [0]);
    graph.launch(reach(1, &flag, &mut x))?;
    assert_eq!(x.to_vec()?, [11]);
    Ok(())
}

#[cuda_graph]
fn a_bit_of_everything(
    timer: &Timer,
    [x, flag]: &mut [Buffer<u32>; 2],
    staging: &mut Pinned<u32>,
    out: &mut Pinned<u32>,
) {
    timer.start();
    slow_set(&mut flag, 3, SLOW);
    while on_device!(&flag, max = 10) {
        bump(&mut x, 2);
        count_down(&mut flag);
    }
    copy(&mut staging, &x);
    callback((&staging, &mut out), |(staging, out)| {
        out[0] = staging[0] + 1
    });
    timer.stop();
}

fn everything_may_be_dropped_in_flight(rig: &Rig) -> Outcome {
    let (fork, mut out) = (rig.fork()?, rig.device.pinned(1)?);
    let (mut graph, timer, mut buffers, mut staging) = (
        fork.graph(),
        Timer::new(&fork.device)?,
        fork.buffers(1),
        fork.device.pinned(1)?,
    );
    for _ in 0..2 {
        graph.launch(a_bit_of_everything(
            &timer,
            &mut buffers,
            &mut staging,
            &mut out,
        ))?;
    }
    drop((graph, fork, timer, buffers, staging));
    assert_eq!(out.read()?, [13]);
    Ok(())
}

fn everything_may_be_forgotten(rig: &Rig) -> Outcome {
    in_own_process(&[], || {
        let (fork, mut out) = (rig.fork()?, rig.device.pinned(1)?);
        let (mut graph, timer, mut buffers, mut staging) = (
            fork.graph(),
            Timer::new(&fork.device)?,
            fork.buffers(1),
            fork.device.pinned(1)?,
        );
        forget(a_bit_of_everything(
            &timer,
            &mut buffers,
            &mut staging,
            &mut out,
        ));
        forget(graph.launch(a_bit_of_everything(
            &timer,
            &mut buffers,
            &mut staging,
            &mut out,
        ))?);
        rig.graph().launch(a_bit_of_everything(
            &timer,
            &mut buffers,
            &mut staging,
            &mut out,
        ))?;
        forget((
            graph,
            Library::new(&fork.device, ())?,
            fork,
            timer,
            buffers,
            staging,
        ));
        assert_eq!(out.read()?, [13]);
        Ok(())
    })
}

struct Bomb;

impl Drop for Bomb {
    fn drop(&mut self) {
        panic!("on purpose");
    }
}

#[cuda_graph]
fn passes(mut bomb: Option<Bomb>, x: &mut Slice<u32>) -> Result<(), &'static str> {
    let fails = bomb.is_some();
    #[relaunch]
    for _ in 0..3 {
        let bomb = bomb.take();
        callback((), move |()| drop(bomb));
        bump(&mut x, 1);
    }
    if fails { Err("refused") } else { Ok(()) }
}

fn a_panicking_destructor_leaves_no_work_behind(rig: &Rig) -> Outcome {
    let ([mut x, mut y], mut graph) = (rig.buffers(1), rig.graph());
    assert!(catch_unwind(AssertUnwindSafe(|| graph.launch(passes(Some(Bomb), &mut x)))).is_err());
    graph.launch(passes(None, &mut y))?;
    assert_eq!((y.to_vec()?, x.to_vec()?), (vec![3], vec![0]));
    Ok(())
}

#[test]
fn a_twin_s_panic_names_its_node() {
    #[cuda_kernels(code = "__global__ void explode() {}")]
    unsafe extern "C" {
        #[twin(|| panic!("on purpose"))]
        safe fn explode();
    }
    let launched = Rig::host().graph().launch(explode().grid(1).block(1));
    refused(
        launched,
        ErrorKind::Panic,
        &["`explode` at tests/suite/faults.rs", "on purpose"],
    );
}

#[cuda_graph]
fn stray(x: &mut Slice<u32>, out: &mut Pinned<u32>) {
    bump(&mut x, 1);
    // SAFETY: none; the write goes to an address that is not mapped, so that the GPU faults.
    unsafe {
        poke(&x, 1 << 50, 1);
    }
    callback(&mut out, |out| out[0] = 1);
}

/// A fault spoils the whole process, so each of these tests has its own.
fn fault(variables: &[(&str, &str)], expected: &str) -> Outcome {
    in_own_process(variables, || {
        let rig = Rig::gpu(Executor::Graph);
        let ([mut x], mut out, mut graph) = (rig.buffers(1), rig.device.pinned(1)?, rig.graph());
        let finished = graph
            .launch(stray(&mut x, &mut out))
            .and_then(|launch| launch.wait());
        let error = refused(finished, ErrorKind::Driver, &[expected]);
        assert!(
            error
                .driver_code()
                .is_some_and(|code| (700..720).contains(&code))
        );
        assert!(x.to_vec().is_err() && graph.launch(bump(&mut x, 1)).is_err());
        Ok(())
    })
}

#[test]
#[ignore = "needs a GPU"]
fn an_illegal_access_says_how_to_find_its_node() -> Outcome {
    fault(&[], "GRAPH_RUNTIME_EXECUTOR=streams-sync")
}

#[test]
#[ignore = "needs a GPU"]
fn synchronized_streams_name_the_node_of_an_illegal_access() -> Outcome {
    fault(
        &[("GRAPH_RUNTIME_EXECUTOR", "streams-sync")],
        "`poke` at tests/suite/faults.rs",
    )
}

/// Panics over the second build, so between two packs of one submission.
struct PanickingLogger(std::sync::atomic::AtomicU32);

impl log::Log for PanickingLogger {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, _: &log::Record<'_>) {
        let earlier = self.0.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        assert_ne!(earlier, 1, "on purpose");
    }

    fn flush(&self) {}
}

#[cuda_graph]
fn two_shapes(x: &mut Slice<u32>) {
    fill(&mut x, 0);
    #[relaunch]
    for _ in 0..100 {
        bump(&mut x, 1);
    }
}

/// The macro lets no body go on after a submission has unwound, but its hidden interface does.
#[test]
fn a_foreign_buffer_stays_refused_after_an_unwound_submission() -> Outcome {
    use graph_runtime::__private::{Site, graph_function};
    static SITE: Site = Site::new("node", "", file!(), line!());
    static LOGGER: PanickingLogger = PanickingLogger(std::sync::atomic::AtomicU32::new(0));
    in_own_process(&[], || {
        log::set_logger(&LOGGER).expect("it is the first");
        log::set_max_level(log::LevelFilter::Debug);
        let (rig, mut foreign) = (Rig::host(), Device::host().zeros(1)?);
        let ([mut x], mut graph) = (rig.buffers(1), rig.graph());
        let body = graph_function("body", 1, |recorder| {
            let unwinding = || recorder.node(&SITE, &[]).update(two_shapes(&mut x));
            assert!(catch_unwind(AssertUnwindSafe(unwinding)).is_err());
            recorder.node(&SITE, &[]).update(bump(&mut foreign, 1));
        });
        let parts = ["another device"];
        refused(graph.launch(body), ErrorKind::InvalidArgument, &parts);
        refused(
            graph.launch(bump(&mut foreign, 1)),
            ErrorKind::InvalidArgument,
            &parts,
        );
        Ok(())
    })
}
