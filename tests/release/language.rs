//! Every form of `#[cuda_graph]`.

use crate::{Outcome, on_host};
use graph_runtime::ErrorKind;
use graph_runtime::prelude::*;
use std::num::ParseIntError;

#[cuda_kernels(code = "")]
unsafe extern "C" {
    /// Writes one more decimal digit, so that a result spells the order of its operations.
    #[launch(grid = 1, block = 1)]
    #[twin(|x, digit| *x = *x * 10 + digit)]
    safe fn push(x: &mut u32, digit: u32);

    #[launch(grid = 1, block = 1)]
    #[twin(|x| *x -= 1)]
    safe fn count_down(x: &mut u32);
}

#[cuda_graph(streams(own))]
fn push_after(event: Event, x: &mut Slice<u32>, digit: u32) {
    wait!(own, event);
    #[stream(own)]
    push(&mut x, digit);
}

#[cuda_graph(streams(a, b, lane[2]))]
fn relay(x: &mut Slice<u32>) {
    #[stream(a)]
    push(&mut x, 1);
    let first = record!(a);
    wait!(b, first);
    #[stream(b)]
    {
        push(&mut x, 2);
        push(&mut x, 3)
    }
    let mut events = vec![record!(b)];
    for k in 0..2 {
        wait!(lane[k], events[k]);
        #[stream(lane[k])]
        push(&mut x, 4 + k as u32);
        events.push(record!(lane[k]));
    }
    graph_runtime::wait!(a, graph_runtime::record!(lane[1]));
    #[stream(b)]
    push_after(record!(a), &mut x, 6);
}

#[test]
fn streams_and_events() -> Outcome {
    let (mut graph, [mut x]) = on_host(1);
    graph.launch(relay(&mut x))?.wait()?;
    assert_eq!(x.to_vec()?, [123_456]);
    Ok(())
}

macro_rules! declare {
    ($name:ident = $value:expr) => {
        let mut $name = $value;
    };
}

#[cuda_graph]
fn wander(passes: u32, x: &mut Buffer<u32>, y: &mut Buffer<u32>) {
    #[relaunch]
    'passes: for pass in 0..passes {
        match pass {
            0 => continue,
            3 => break 'passes,
            _ => push(&mut x, pass),
        }
        #[host]
        std::mem::swap(x, y);
    }
    declare!(left = 2);
    while left > 0 {
        left -= 1;
        assert!(left < 2);
        push(&mut x, 7);
    }
    #[cfg(any())]
    push(&mut x, 8);
    loop {
        if let Some(digit) = passes.checked_sub(1) {
            push(&mut y, digit);
            return;
        }
    }
}

#[test]
fn host_control_flow() -> Outcome {
    let (mut graph, [mut x, mut y]) = on_host(1);
    graph.launch(wander(10, &mut x, &mut y))?;
    assert_eq!([x.to_vec()?, y.to_vec()?], [[177], [29]]);
    Ok(())
}

#[cuda_graph]
fn decide(left: &mut Slice<u32>, x: &mut Slice<u32>) {
    const MANY: u32 = 9;
    fill(&mut left, 5);
    while on_device!(&left, max = 2) {
        count_down(&mut left);
    }
    while on_device!(&left) {
        match on_device!(&left) {
            1 | MANY => push(&mut x, 1),
            3..=5 => push(&mut x, 3),
            _ => {}
        }
        count_down(&mut left);
    }
    if on_device!(&left) {
        push(&mut x, 8);
    } else {
        let digit = 9;
        push(&mut x, digit);
    }
}

#[test]
fn device_control_flow() -> Outcome {
    let (mut graph, [mut left, mut x]) = on_host(1);
    graph.launch(decide(&mut left, &mut x))?;
    assert_eq!(x.to_vec()?, [319]);
    Ok(())
}

trait Layer {
    #[cuda_graph]
    fn forward(&self, x: &mut Slice<u32>);

    #[cuda_graph]
    fn twice(&self, x: &mut Slice<u32>) {
        self.forward(&mut x);
        self.forward(&mut x);
    }
}

#[cuda_graph]
fn repeat<const TIMES: usize>(layer: &impl Layer, done: usize, x: &mut Slice<u32>) {
    if done < TIMES {
        layer.twice(&mut x);
        repeat::<TIMES>(layer, done + 1, &mut x);
    }
}

impl Layer for u32 {
    #[cuda_graph]
    fn forward(&self, x: &mut Slice<u32>) {
        push(&mut x, *self)
    }
}

fn helper(x: &mut Slice<u32>) -> impl Operation + '_ {
    push(x, 1)
}

#[cuda_graph]
unsafe fn in_order<O>(first: O, (second, _): (impl Operation, u8))
where
    O: Operation,
{
    first;
    second;
}

#[cuda_graph]
fn compose(x: &mut Slice<u32>, y: &mut Slice<u32>) {
    // SAFETY: it asks for nothing.
    unsafe {
        in_order(helper(&mut x), (repeat::<2>(&4, 0, &mut y), 0));
    }
}

#[test]
fn kinds_of_function() -> Outcome {
    let (mut graph, [mut x, mut y]) = on_host(1);
    graph.launch(compose(&mut x, &mut y))?;
    assert_eq!([x.to_vec()?, y.to_vec()?], [[1], [4444]]);
    Ok(())
}

#[cuda_graph]
fn spell(digits: &[&str], x: &mut Slice<u32>) -> Result<(), ParseIntError> {
    #[relaunch]
    for digit in digits {
        push(&mut x, digit.parse()?);
    }
    Ok(())
}

#[cuda_graph]
fn with_scratch(
    device: &Device,
    digits: &[&str],
    x: &mut Slice<u32>,
) -> Result<(), Box<dyn std::error::Error>> {
    let mut scratch = device.zeros(1)?;
    spell(digits, &mut scratch);
    copy(&mut x, &scratch);
    Ok(())
}

#[test]
fn errors() -> Outcome {
    let device = Device::host();
    let (mut graph, mut x) = (Graph::new(&device), device.zeros(1)?);
    graph.launch(with_scratch(&device, &["4", "2"], &mut x))?;
    let refused = graph.launch(with_scratch(&device, &["x"], &mut x));
    let error = refused.err().ok_or("`x` is no digit")?;
    assert!(error.downcast_ref::<ParseIntError>().is_some());
    assert_eq!((error.kind(), error.driver_code()), (ErrorKind::Body, None));
    assert_eq!(x.to_vec()?, [42]);
    Ok(())
}
