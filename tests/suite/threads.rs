//! Graphs on several threads.

use crate::rig::*;
use graph_runtime::cublas::{Cublas, linear};
use graph_runtime::cudarc::driver::{CudaContext, result};
use graph_runtime::{Library, RuntimeModule};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

on_every_executor!(eight_threads_share_read_only_buffers);
on_every_executor!(gpu:
    asking_and_dropping_do_not_wait_for_another_thread_s_launch,
    the_runtime_s_own_kernels_do_not_make_a_launch_wait_for_the_gpu,
);

#[cuda_graph]
fn consume(weights: &Slice<u32>, total: &Slice<u32>, digit: u32, own: &mut Slice<u32>) {
    copy(&mut own, &weights);
    append(&mut own, digit);
    tally(&total, &weights);
}

fn eight_threads_share_read_only_buffers(rig: &Rig) -> Outcome {
    const ROUNDS: u32 = 200;
    let ([mut weights], [total]) = (rig.buffers(16), rig.buffers(1));
    rig.graph().launch(slow_set(&mut weights, 3, SLOW))?;
    let work = |digit: u32, mut graph: Graph| -> Result<(), Error> {
        for round in 0..ROUNDS {
            let mut own = rig.device.zeros(16)?;
            graph.launch(consume(&weights, &total, digit + round, &mut own))?;
            assert_eq!(
                (own.to_vec()?, weights.to_vec()?),
                (vec![30 + digit + round; 16], vec![3; 16])
            );
        }
        Ok(())
    };
    // Half of the threads share one stream, and the others have their own.
    let graphs = (0..8).map(|thread| {
        Ok(if thread % 2 == 0 {
            rig.graph()
        } else {
            rig.fork()?.graph()
        })
    });
    let graphs = graphs.collect::<Outcome<Vec<_>>>()?;
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..)
            .zip(graphs)
            .map(|(digit, graph)| scope.spawn(move || work(digit, graph)))
            .collect();
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().expect("the thread's assertions hold"))
    })?;
    assert_eq!(total.to_vec()?, [8 * ROUNDS * 48]);
    Ok(())
}

/// The other thread launches behind a gate until the driver's queue is full.
fn asking_and_dropping_do_not_wait_for_another_thread_s_launch(rig: &Rig) -> Outcome {
    for floods_the_same_stream in [true, false] {
        let fork = rig.fork()?;
        let flooded = if floods_the_same_stream { rig } else { &fork };
        let [mut asked, mut dropped, mut flood] = rig.buffers(1);
        let mut graph = rig.graph();
        let mut flooder = flooded.graph();
        let (gate, hold) = Gate::new();
        let finished = graph.launch(both(fill(&mut asked, 1), callback((), |()| ())))?;
        flooder.launch(both(hold, copy(&mut flood, &asked)))?;
        flooder.launch(copy(&mut flood, &dropped))?;
        let mut pending = graph.launch(both(fill(&mut dropped, 2), fill(&mut asked, 2)))?;
        let launched = AtomicU32::new(0);
        std::thread::scope(|scope| -> Outcome {
            let flooding = scope.spawn(|| {
                (0..5000).try_for_each(|_| {
                    launched.fetch_add(1, Relaxed);
                    flooder.launch(bump(&mut flood, 1)).map(drop)
                })
            });
            std::thread::sleep(Duration::from_millis(500));
            assert!(launched.load(Relaxed) < 5000, "the queue never filled");
            assert!(finished.is_done()? && !pending.is_done()? && !asked.is_ready()?);
            let context = &mut std::task::Context::from_waker(std::task::Waker::noop());
            assert!(std::pin::Pin::new(&mut pending).poll(context).is_pending());
            drop(dropped);
            gate.open();
            Ok(flooding.join().expect("it does not panic")?)
        })?;
        assert_eq!((flood.to_vec()?, asked.to_vec()?), (vec![5000], vec![2]));
    }
    Ok(())
}

#[cuda_graph]
fn copy_between_kernels(x: &mut Slice<u32>, y: &mut Slice<u32>) {
    bump(&mut x, 1);
    copy(&mut y, &x);
    bump(&mut y, 1);
}

fn the_runtime_s_own_kernels_do_not_make_a_launch_wait_for_the_gpu(rig: &Rig) -> Outcome {
    let device = device_in_new_context()?;
    PROBES.load(&device)?;
    let mut x = device.zeros(1)?;
    let mut y = device.zeros(1)?;
    let mut wide = device.zeros(1)?;
    let mut graph = Graph::with_options(&device, rig.options());
    let (gate, hold) = Gate::new();
    graph.launch(hold)?;
    graph.launch(copy_between_kernels(&mut x, &mut y))?;
    graph.launch(fill(&mut wide, [1u32, 2, 3]))?;
    gate.open();
    assert_eq!((y.to_vec()?, wide.to_vec()?), (vec![2], vec![[1, 2, 3]]));
    Ok(())
}

/// A user's handle whose destructor synchronizes the context, as many libraries' do.
struct Synchronizing(Arc<AtomicU32>);

impl Drop for Synchronizing {
    fn drop(&mut self) {
        if result::ctx::synchronize().is_ok() {
            self.0.fetch_sub(1, Relaxed);
        }
    }
}

const STORE_PTX: &str = ".version 7.0\n.target sm_70\n.address_size 64
    .visible .entry store(.param .u64 to) {
        .reg .u64 %to; ld.param.u64 %to, [to]; st.global.u32 [%to], 7; ret;
    }";

/// Makes one thing that waits for the whole GPU as it comes or goes, uses it, and drops it.
fn churn(choice: u32, shared: &Device, live_handles: &Arc<AtomicU32>) -> Result<(), Error> {
    let device = match choice % 4 {
        0 => Device::cuda(0)?,
        // A new value for the context synchronizes it at each fork.
        1 => Device::from_stream(&CudaContext::new(0)?.default_stream())?.fork()?,
        2 => shared.fork()?,
        _ => shared.clone(),
    };
    let mut graph = Graph::new(&device);
    let mut x = device.zeros::<u32>(1)?;
    match choice / 4 % 5 {
        0 => {
            let module = RuntimeModule::from_ptx(&device, STORE_PTX, &["store"])?;
            // SAFETY: the kernel writes the one element.
            graph.launch(unsafe { module.call("store", &mut x) }.grid(1).block(1))?;
        }
        1 => {
            let mut pinned = device.pinned(1)?;
            pinned.write()?[0] = 7;
            graph.launch(copy(&mut x, &pinned))?;
        }
        2 => {
            live_handles.fetch_add(1, Relaxed);
            let library = Library::new(&device, Synchronizing(live_handles.clone()))?;
            // SAFETY: the function writes the first byte of `x`.
            graph.launch(unsafe {
                library.call(&mut x, |_, x, stream| {
                    Ok(result::memset_d8_async(
                        x.as_ptr() as u64,
                        7,
                        1,
                        stream.cu_stream(),
                    )?)
                })
            })?;
        }
        3 => {
            multiply(&Cublas::new(&device)?, &mut graph, &device, 3)?;
            graph.launch(fill(&mut x, 7))?;
        }
        _ => {
            device.set_pending_launch_limit(2048 + choice as usize % 2)?;
            graph.launch(fill(&mut x, 7))?;
        }
    }
    assert_eq!(x.to_vec()?, [7]);
    Ok(())
}

/// New sizes make the call a new capture.
fn multiply(blas: &Cublas, graph: &mut Graph, device: &Device, rows: usize) -> Result<(), Error> {
    let ones = device.upload(&vec![1.0f32; 64 * rows.max(64)])?;
    let mut sums = device.zeros(64 * rows)?;
    graph.launch(blas.gemm(linear([64, 64], rows), &ones, &ones, &mut sums))?;
    assert!(sums.to_vec()?.iter().all(|&sum| sum == 64.0));
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn eight_threads_make_and_drop_everything_while_they_capture() -> Outcome {
    let shared = Device::cuda(0)?;
    let live_handles = Arc::default();
    let start = Instant::now();
    let work = |seed| -> Result<u32, Error> {
        let mut random = fastrand::Rng::with_seed(seed);
        let device = shared.fork()?;
        let blas = Cublas::new(&device)?;
        let mut rounds = 0;
        while start.elapsed() < Duration::from_secs(30) {
            // A new graph captures, where an old one might take plain streams.
            let mut graph = Graph::new(&device);
            for _ in 0..4 {
                multiply(&blas, &mut graph, &device, random.usize(1..500))?;
            }
            churn(random.u32(..), &shared, &live_handles)?;
            rounds += 1;
        }
        Ok(rounds)
    };
    let rounds = std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..8).map(|seed| scope.spawn(move || work(seed))));
        let joined = threads
            .into_iter()
            .map(|it| it.join().expect("its assertions hold"));
        joined.collect::<Result<Vec<_>, _>>()
    })?;
    println!("rounds of each thread: {rounds:?}");
    assert!(rounds.iter().all(|&rounds| rounds > 0));
    std::thread::sleep(Duration::from_millis(500));
    assert_eq!(live_handles.load(Relaxed), 0);
    Ok(())
}
