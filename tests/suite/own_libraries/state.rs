//! A library that keeps state on the host runs once for each call, as it does on streams.

use crate::rig::*;
use graph_runtime::Library;
use graph_runtime::cudarc::driver::sys::cuMemsetD32Async;

on_every_executor!(
    at_each_launch,
    twice_in_one_launch,
    in_packs_of_passes,
    while_the_graph_tunes_itself,
    across_rebuilds,
    after_a_preparation,
    with_addresses_that_alternate,
    in_two_graphs,
    when_each_launch_is_prepared,
);

/// Hands out the numbers from 1 on.
struct Tickets(Library<u32>);

impl Tickets {
    fn new(rig: &Rig) -> Outcome<Self> {
        Ok(Self(Library::new(&rig.device, 0)?))
    }

    /// Fills `x` with the next number, or else with `fixed`. Either way the call is counted.
    #[track_caller]
    fn write<'a>(&'a self, x: &'a mut Slice<u32>, fixed: Option<u32>) -> impl Operation + 'a {
        // SAFETY: both functions write `x` only, on the given stream.
        unsafe {
            let call = self.0.call((x, fixed), |calls, (x, fixed), stream| {
                *calls += 1;
                let (to, value) = (x.as_ptr() as u64, fixed.unwrap_or(*calls));
                Ok(cuMemsetD32Async(to, value, x.len(), stream.cu_stream()).result()?)
            });
            call.twin(|calls, (x, fixed)| {
                *calls += 1;
                x.as_mut_slice().fill(fixed.unwrap_or(*calls));
            })
        }
    }

    /// The call's own arguments are the same for every place in the log.
    #[cuda_graph]
    fn draw(&self, x: &mut Slice<u32>, log: &mut Slice<u32>, at: usize) {
        self.write(&mut x, None);
        slow_copy(&mut log[at..=at], &x, 0);
    }

    fn calls(&self) -> Outcome<u32> {
        Ok(self.0.query(|calls| Ok(*calls))?)
    }

    /// Asserts that the log has every number in order, and that none was drawn besides.
    #[track_caller]
    fn assert_all_in(&self, log: &Slice<u32>) -> Outcome {
        let count = log.len() as u32;
        assert_eq!(log.to_vec()?, Vec::from_iter(1..=count));
        assert_eq!(self.calls()?, count);
        Ok(())
    }
}

fn at_each_launch(rig: &Rig) -> Outcome {
    let (tickets, mut graph) = (Tickets::new(rig)?, rig.graph());
    let ([mut x], [mut log]) = (rig.buffers(1), rig.buffers(12));
    for at in 0..log.len() {
        graph.launch(tickets.draw(&mut x, &mut log, at))?;
    }
    tickets.assert_all_in(&log)?;
    // Now nothing at all changes from launch to launch.
    for expected in 13..20 {
        graph.launch(tickets.write(&mut x, None))?;
        assert_eq!(x.to_vec()?, [expected]);
    }
    Ok(())
}

fn after_a_preparation(rig: &Rig) -> Outcome {
    let tickets = Tickets::new(rig)?;
    let mut graph = rig.graph();
    let [mut x, mut y] = rig.buffers(1);
    for _ in 0..3 {
        graph.launch(tickets.write(&mut x, None))?;
    }
    graph.prepare(tickets.write(&mut y, None))?;
    graph.launch(tickets.write(&mut y, None))?;
    assert_eq!((y.to_vec()?[0], tickets.calls()?), (4, 4));
    Ok(())
}

fn twice_in_one_launch(rig: &Rig) -> Outcome {
    #[cuda_graph]
    fn pair(tickets: &Tickets, x: &mut Slice<u32>, log: &mut Slice<u32>) {
        tickets.draw(&mut x, &mut log, 0);
        tickets.draw(&mut x, &mut log, 1);
    }
    let (tickets, mut graph) = (Tickets::new(rig)?, rig.graph());
    let ([mut x], [mut log]) = (rig.buffers(1), rig.buffers(12));
    for places in log.chunks_mut(2) {
        graph.launch(pair(&tickets, &mut x, places))?;
    }
    tickets.assert_all_in(&log)
}

fn in_packs_of_passes(rig: &Rig) -> Outcome {
    #[cuda_graph]
    fn draw_all(tickets: &Tickets, x: &mut Slice<u32>, log: &mut Slice<u32>) {
        #[relaunch]
        for at in 0..log.len() {
            tickets.draw(&mut x, &mut log, at);
        }
    }
    let (tickets, mut graph) = (Tickets::new(rig)?, rig.graph());
    let ([mut x], [mut log]) = (rig.buffers(1), rig.buffers(3 * 301));
    for places in log.chunks_mut(301) {
        graph.launch(draw_all(&tickets, &mut x, places))?;
    }
    tickets.assert_all_in(&log)
}

fn while_the_graph_tunes_itself(rig: &Rig) -> Outcome {
    #[cuda_graph]
    fn between_chains(y: &mut Slice<u32>, middle: impl Operation) {
        for _ in 0..24 {
            bump(&mut y, 1);
        }
        middle;
        for _ in 0..24 {
            bump(&mut y, 1);
        }
    }
    let (tickets, mut graph) = (Tickets::new(rig)?, rig.graph());
    let ([mut x, mut y], [mut log]) = (rig.buffers(1), rig.buffers(400));
    for at in 0..log.len() {
        let draw = tickets.draw(&mut x, &mut log, at);
        graph.launch(between_chains(&mut y, draw))?.wait()?;
    }
    let is_tuned = !rig.device.is_host() && rig.executor == Executor::Graph;
    assert_eq!(graph.tuning().is_some(), is_tuned);
    tickets.assert_all_in(&log)
}

fn across_rebuilds(rig: &Rig) -> Outcome {
    /// A new number of `extra` nodes is a new shape, and the driver refuses to patch in new `rows`.
    #[cuda_graph]
    fn reshaped(first: impl Operation, [y, z]: &mut [Buffer<u32>; 2], extra: usize, rows: usize) {
        first;
        copy_2d(&mut y, 3, &z, 2, 1, rows);
        for _ in 0..extra {
            bump(&mut z, 1);
        }
    }
    for cache_size in [1, 16] {
        let tickets = Tickets::new(rig)?;
        let mut graph = Graph::with_options(&rig.device, rig.options().cache_size(cache_size));
        let ([mut x], [mut log]) = (rig.buffers(1), rig.buffers(60));
        let mut others = rig.buffers(16);
        for at in 0..log.len() {
            let draw = tickets.draw(&mut x, &mut log, at);
            graph.launch(reshaped(draw, &mut others, at / 7 % 3, 2 + at / 3 % 3))?;
        }
        tickets.assert_all_in(&log)?;
    }
    Ok(())
}

fn with_addresses_that_alternate(rig: &Rig) -> Outcome {
    let (tickets, mut graph) = (Tickets::new(rig)?, rig.graph());
    let (mut places, [mut log]) = (rig.buffers::<3>(1), rig.buffers(30));
    for at in 0..log.len() {
        graph.launch(tickets.draw(&mut places[at % 3], &mut log, at))?;
    }
    tickets.assert_all_in(&log)
}

fn in_two_graphs(rig: &Rig) -> Outcome {
    let (tickets, mut graphs) = (Tickets::new(rig)?, [rig.graph(), rig.graph()]);
    let ([mut x], [mut log]) = (rig.buffers(1), rig.buffers(12));
    for at in 0..log.len() {
        graphs[at % 2].launch(tickets.draw(&mut x, &mut log, at))?;
    }
    tickets.assert_all_in(&log)
}

fn when_each_launch_is_prepared(rig: &Rig) -> Outcome {
    let (tickets, mut graph) = (Tickets::new(rig)?, rig.graph());
    let ([mut x], [mut log]) = (rig.buffers(1), rig.buffers(12));
    for at in 0..log.len() {
        graph.prepare(tickets.draw(&mut x, &mut log, at))?;
        graph.launch(tickets.draw(&mut x, &mut log, at))?;
    }
    tickets.assert_all_in(&log)
}

#[test]
#[ignore = "needs a GPU"]
fn a_function_that_repeats_itself_stops_running() -> Outcome {
    let rig = Rig::gpu(Executor::Graph);
    let (tickets, mut graph) = (Tickets::new(&rig)?, rig.graph());
    let mut places = rig.buffers::<2>(1);
    let mut calls = Vec::new();
    for turn in 0..40 {
        let x = &mut places[turn % 2];
        x.copy_from_slice(&[0])?;
        graph.launch(tickets.write(x, Some(7)))?;
        assert_eq!(x.to_vec()?, [7]);
        calls.push(tickets.calls()?);
    }
    assert_eq!(calls[9], calls[39], "{calls:?}");
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn under_on_device_state_is_refused_from_the_first_launch() -> Outcome {
    #[cuda_graph]
    fn thrice(passes: &mut Slice<u32>, body: impl Operation) {
        fill(&mut passes, 3);
        while on_device!(&passes) {
            body;
            count_down(&mut passes);
        }
    }
    let rig = Rig::gpu(Executor::Graph);
    let (tickets, mut graph) = (Tickets::new(&rig)?, rig.graph());
    let [mut passes, mut x] = rig.buffers(1);
    for _ in 0..3 {
        let launched = graph.launch(thrice(&mut passes, tickets.write(&mut x, None)));
        refused(
            launched,
            ErrorKind::Unsupported,
            &[file!(), "state", "`on_device!`"],
        );
        assert_eq!(x.to_vec()?, [0]);
    }
    let steady = Tickets::new(&rig)?;
    graph.launch(thrice(&mut passes, steady.write(&mut x, Some(7))))?;
    assert_eq!(x.to_vec()?, [7]);
    Ok(())
}
