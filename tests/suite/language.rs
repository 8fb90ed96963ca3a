//! The host-side forms of the stream language.

use crate::rig::*;
use graph_runtime::inspect::Plan;
use std::collections::HashMap;

on_every_executor!(
    control_flow_is_unrolled,
    events_live_in_collections,
    early_returns_still_join,
    an_err_submits_nothing_and_comes_back,
    methods_generics_and_recursion,
    ping_pong_swaps_references,
    events_cross_function_boundaries,
    unsafe_functions_take_raw_pointers,
    an_absent_operation_keeps_the_order,
);

#[cuda_graph(streams(a))]
fn spell(x: &mut Slice<u32>) {
    #[stream(a)]
    'outer: for k in 1.. {
        match k {
            2 => continue,
            3 => append(&mut x, 9),
            _ if k > 4 => break 'outer,
            _ => {
                let mut left = 2;
                while left > 0 {
                    append(&mut x, k);
                    left -= 1;
                }
            }
        }
    }
    #[stream(a)]
    if x.is_empty() {
        append(&mut x, 0)
    } else {
        append(&mut x, 7)
    }
    #[cfg(any())]
    #[stream(a)]
    append(&mut x, 8);
}

fn control_flow_is_unrolled(rig: &Rig) -> Outcome {
    let [mut x] = rig.buffers(1);
    rig.graph().launch(spell(&mut x))?;
    assert_eq!(x.to_vec()?, [119_447]);
    Ok(())
}

#[cuda_graph(streams(lane[3], sink))]
fn gather(parts: &mut [Buffer<u32>], all: &mut Slice<u32>) {
    let mut done = HashMap::new();
    for (k, part) in (0u32..).zip(parts.iter_mut()) {
        #[stream(lane[k % 3])]
        slow_set(&mut part, k + 1, 2000);
        done.insert(k as usize, record!(lane[k % 3]));
    }
    for (k, place) in all.chunks_mut(1).enumerate().rev() {
        wait!(sink, done[&k]);
        #[stream(sink)]
        copy(&mut place, &parts[k]);
    }
}

fn events_live_in_collections(rig: &Rig) -> Outcome {
    let (mut parts, [mut all]) = (rig.buffers::<5>(1), rig.buffers(5));
    let plan = Plan::of(&rig.device, gather(&mut parts, &mut all))?;
    assert_eq!(
        plan.edges(),
        [
            (0, 3),
            (1, 4),
            (4, 5),
            (3, 6),
            (5, 6),
            (2, 7),
            (6, 7),
            (7, 8),
            (8, 9)
        ]
    );
    assert_eq!(plan.nodes()[4].stream.as_deref(), Some("lane[1]"));
    rig.graph().launch(gather(&mut parts, &mut all))?;
    assert_eq!(all.to_vec()?, [1, 2, 3, 4, 5]);
    Ok(())
}

#[cuda_graph(streams(a, b))]
fn leave_early(early: bool, x: &mut Slice<u32>, y: &mut Slice<u32>) {
    #[stream(b)]
    slow_set(&mut x, 1, SLOW);
    if early {
        return;
    }
    #[stream(a)]
    append(&mut y, 3);
}

#[cuda_graph]
fn after_leaving(early: bool, x: &mut Slice<u32>, y: &mut Slice<u32>) {
    leave_early(early, &mut x, &mut y);
    append(&mut x, 2);
}

fn early_returns_still_join(rig: &Rig) -> Outcome {
    for early in [true, false] {
        let [mut x, mut y] = rig.buffers(1);
        rig.graph().launch(after_leaving(early, &mut x, &mut y))?;
        assert_eq!(
            (x.to_vec()?[0], y.to_vec()?[0]),
            (12, if early { 0 } else { 3 })
        );
    }
    Ok(())
}

#[cuda_graph]
fn parsed(text: &str, calls: &mut u32, x: &mut Slice<u32>) -> Result<(), std::num::ParseIntError> {
    *calls += 1;
    append(&mut x, 1);
    append(&mut x, text.parse()?);
    Ok(())
}

#[cuda_graph]
fn boxed(text: &str, x: &mut Slice<u32>) -> Result<(), Box<dyn std::error::Error>> {
    let digit = text.strip_prefix('#').ok_or("no hash")?;
    parsed(digit, &mut 0, &mut x);
    Ok(())
}

fn an_err_submits_nothing_and_comes_back(rig: &Rig) -> Outcome {
    let ([mut x], mut graph, mut calls) = (rig.buffers(1), rig.graph(), 0);
    let error = refused(
        graph.launch(parsed("two", &mut calls, &mut x)),
        ErrorKind::Body,
        &["`parsed`", "invalid digit"],
    );
    assert_eq!(error.downcast_ref(), "two".parse::<u32>().as_ref().err());
    refused(
        graph.launch(boxed("2", &mut x)),
        ErrorKind::Body,
        &["no hash"],
    );
    refused(
        graph.launch(boxed("#two", &mut x)),
        ErrorKind::Body,
        &["invalid digit"],
    );
    assert_eq!(
        (calls, x.to_vec()?, counts(&graph)),
        (1, vec![0], rig.counts(0, 0, 0))
    );
    graph.launch(boxed("#2", &mut x))?;
    assert_eq!(x.to_vec()?, [12]);
    Ok(())
}

trait Stage {
    #[cuda_graph]
    fn apply(&self, x: &mut Slice<u32>);
}

struct Digit(u32);

impl Stage for Digit {
    #[cuda_graph]
    fn apply(&self, x: &mut Slice<u32>) {
        append(&mut x, self.0);
    }
}

/// Applies the stage to each element on a stream of its own.
#[cuda_graph(streams(low, high))]
fn divide<S: Stage, const LEAF: usize>(stage: &S, x: &mut Slice<u32>) {
    #[stream(low)]
    if x.len() <= LEAF {
        stage.apply(&mut x);
    } else {
        let (head, tail) = x.split_at_mut(x.len() / 2);
        divide::<S, LEAF>(stage, &mut head);
        #[stream(high)]
        divide::<S, LEAF>(stage, &mut tail);
    }
}

struct Model {
    graph: Graph,
    x: Buffer<u32>,
}

fn methods_generics_and_recursion(rig: &Rig) -> Outcome {
    let mut model = Model {
        graph: rig.graph(),
        x: rig.device.zeros(37)?,
    };
    let plan = Plan::of(&rig.device, divide::<_, 1>(&Digit(0), &mut model.x))?;
    assert_eq!((plan.nodes().len(), plan.edges().len()), (37, 0));
    for digit in [4, 2] {
        model
            .graph
            .launch(divide::<_, 1>(&Digit(digit), &mut model.x))?;
    }
    assert_eq!(model.x.to_vec()?, [42; 37]);
    Ok(())
}

#[cuda_graph]
fn bounce(times: u32, a: &mut Buffer<u32>, b: &mut Buffer<u32>) {
    for digit in 1..=times {
        copy(&mut b, &a);
        append(&mut b, digit);
        #[host]
        std::mem::swap(a, b);
    }
}

fn ping_pong_swaps_references(rig: &Rig) -> Outcome {
    let ([mut a, mut b], mut graph) = (rig.buffers(2), rig.graph());
    graph.launch(bounce(3, &mut a, &mut b))?;
    graph.launch(bounce(3, &mut a, &mut b))?;
    assert_eq!(
        (a.to_vec()?, b.to_vec()?),
        (vec![123_123; 2], vec![12_312; 2])
    );
    Ok(())
}

#[cuda_graph(streams(own))]
fn copy_when(ready: Event, to: &mut Slice<u32>, from: &Slice<u32>) {
    wait!(own, ready);
    #[stream(own)]
    copy(&mut to, &from);
}

#[cuda_graph(streams(a, b))]
fn hand_over(kept: &mut Option<Event>, x: &mut Slice<u32>, y: &mut Slice<u32>) {
    #[stream(a)]
    slow_set(&mut x, 6, SLOW);
    *kept = Some(record!(a));
    #[stream(b)]
    copy_when(record!(a), &mut y, &x);
}

fn events_cross_function_boundaries(rig: &Rig) -> Outcome {
    let ([mut x, mut y], mut graph, mut kept) = (rig.buffers(1), rig.graph(), None);
    graph.launch(hand_over(&mut kept, &mut x, &mut y))?;
    assert_eq!(y.to_vec()?, [6]);
    let stale = copy_when(kept.ok_or("no event")?, &mut y, &x);
    refused(
        graph.launch(stale),
        ErrorKind::InvalidArgument,
        &["`wait!` at tests/suite/language.rs", "another launch"],
    );
    Ok(())
}

/// # Safety
/// `x` has two elements.
#[cuda_graph(streams(a, b))]
unsafe fn poke_both(x: &mut Slice<u32>) {
    #[stream(a)]
    // SAFETY: by the caller's promise, and the other stream has the other element.
    unsafe {
        poke(&mut x, 0, 3);
    }
    #[stream(b)]
    // SAFETY: likewise.
    unsafe {
        poke(&mut x, 1, 4)
    };
}

fn unsafe_functions_take_raw_pointers(rig: &Rig) -> Outcome {
    let [mut x] = rig.buffers(2);
    // SAFETY: `x` has two elements.
    rig.graph().launch(unsafe { poke_both(&mut x) })?;
    assert_eq!(x.to_vec()?, [3, 4]);
    Ok(())
}

#[cuda_graph]
fn with_bias(x: &mut Slice<u32>, bias: Option<&mut Slice<u32>>) {
    slow_set(&mut x, 1, SLOW);
    bias.map(|bias| append(bias, 7));
    append(&mut x, 2);
}

fn an_absent_operation_keeps_the_order(rig: &Rig) -> Outcome {
    let ([mut x, mut bias], mut graph) = (rig.buffers(1), rig.graph());
    for is_biased in [true, false, true] {
        graph.launch(with_bias(&mut x, is_biased.then_some(&mut bias)))?;
        assert_eq!(x.to_vec()?, [12]);
    }
    assert_eq!(bias.to_vec()?, [77]);
    Ok(())
}

#[cuda_graph(streams(lane[1024]))]
fn descend(depth: usize, x: &mut Slice<u32>) {
    #[stream(lane[4 * depth - 1])]
    match depth {
        1 => append(&mut x, 1),
        _ => descend(depth - 1, &mut x),
    }
}

#[test]
fn the_largest_stream_array_recurses_on_an_ordinary_stack() -> Outcome {
    let rig = Rig::host();
    let [mut x] = rig.buffers(1);
    let launch = move || {
        rig.graph()
            .launch(descend(256, &mut x))
            .and_then(|_| x.to_vec())
    };
    let thread = std::thread::Builder::new().stack_size(2 << 20);
    let values = thread.spawn(launch)?.join().expect("it does not panic")?;
    assert_eq!(values, [1]);
    Ok(())
}
