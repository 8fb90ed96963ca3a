//! Rust in a graph function means what it means elsewhere.

use super::setup;
use graph_runtime::prelude::*;
use std::cell::RefCell;
use std::pin::pin;
use std::task::{Context, Waker};

#[cuda_graph]
fn both(first: impl Operation, second: impl Operation) {
    first;
    second;
}

#[test]
fn a_nested_host_call_borrows_the_variable_itself() -> Result<(), Error> {
    fn flip<T>(a: &mut T, b: &mut T) -> u32 {
        std::mem::swap(a, b);
        0
    }
    fn take<'a>(rest: &mut &'a mut Slice<u32>, spare: &'a mut Slice<u32>) -> &'a mut Slice<u32> {
        std::mem::replace(rest, spare)
    }
    #[cuda_graph]
    fn step<'a>(x: &mut Slice<u32>, mut a: &'a mut u32, mut b: &'a mut u32) {
        fill(&mut x, flip(&mut a, &mut b));
        *a += 10;
        let (mut rest, spare) = x.split_at_mut(1);
        fill(take(&mut rest, spare), 3);
        fill(&mut rest, 4);
    }
    let ((mut graph, [mut x]), mut a, mut b) = (setup([&[9, 9]]), 1, 2);
    graph.launch(step(&mut x, &mut a, &mut b))?;
    assert_eq!((a, b, x.to_vec()?), (1, 12, vec![3, 4]));
    Ok(())
}

#[test]
fn nested_operations_still_reborrow() -> Result<(), Error> {
    #[cuda_graph]
    fn step(x: &mut Slice<u32>, parts: &mut [Buffer<u32>]) {
        {
            let mut x = &mut x[..1];
            both(fill(&mut x, 1), callback((), |()| ()));
        }
        for part in parts {
            both(copy(&mut part, &x[..1]), callback((), |()| ()));
            both(fill(&mut x, 2), callback((), |()| ()));
        }
    }
    let (mut graph, [mut x, y, z]) = setup([&[0, 0], &[0], &[0]]);
    let mut parts = [y, z];
    graph.launch(step(&mut x, &mut parts))?;
    assert_eq!([parts[0].to_vec()?, parts[1].to_vec()?], [[1], [2]]);
    Ok(())
}

#[test]
fn structs_arrays_closures_and_branches_reborrow() -> Result<(), Error> {
    struct Part<'a> {
        of: &'a mut Slice<u32>,
    }
    fn second<'a>(part: Part<'a>) -> impl Operation + 'a {
        fill(&mut part.of[1..2], 2)
    }
    fn third<'a>([only]: &'a mut [&mut Slice<u32>; 1]) -> impl Operation + 'a {
        fill(&mut only[2..3], 3)
    }
    #[cuda_graph]
    fn step(on: bool, x: &mut Slice<u32>, y: Option<&mut Slice<u32>>, z: &mut Slice<u32>) {
        on.then(|| fill(&mut x, 1));
        second(Part { of: &mut x });
        third(&mut [&mut x]);
        y.map(|y| fill(&mut y, 4));
        fill(if on { &mut z } else { &mut x }, 5);
    }
    let (mut graph, [mut x, mut y, mut z]) = setup([&[0; 3], &[0], &[0]]);
    graph.launch(step(true, &mut x, Some(&mut y), &mut z))?;
    let all = [x.to_vec()?, y.to_vec()?, z.to_vec()?];
    assert_eq!(all.concat(), [1, 2, 3, 4, 5]);
    Ok(())
}

#[test]
fn a_mutable_variable_of_a_closure_is_borrowed_itself() -> Result<(), Error> {
    #[cuda_graph]
    fn step(x: &mut Slice<u32>, a: &mut u32, b: &mut u32) {
        Some((a, b)).map(|(mut a, mut b)| {
            std::mem::swap(&mut a, &mut b);
            fill(&mut x, *a)
        });
    }
    let ((mut graph, [mut x]), mut a, mut b) = (setup([&[0]]), 1, 2);
    graph.launch(step(&mut x, &mut a, &mut b))?;
    assert_eq!((a, b, x.to_vec()?), (1, 2, vec![2]));
    Ok(())
}

#[test]
fn parameters_drop_as_in_an_async_function() -> Result<(), Error> {
    struct Guard<'a>(&'a RefCell<String>, char);
    impl Drop for Guard<'_> {
        fn drop(&mut self) {
            self.0.borrow_mut().push(self.1);
        }
    }
    macro_rules! function {
        ($(#[$attribute:meta])? [$($head:tt)+]) => {
            $(#[$attribute])?
            $($head)+(
                self,
                _unused: Guard<'_>,
                _: Guard<'_>,
                (_, _half): (Guard<'_>, Guard<'_>),
                #[cfg(not(test))] _absent: Guard<'_>,
                partly: (Guard<'_>, &RefCell<String>),
                mut changed: Option<Guard<'_>>,
            ) {
                let _local = changed.take();
                let () = partly.1.borrow_mut().push('!');
            }
        };
    }
    impl Guard<'_> {
        function!(#[cuda_graph] [fn graph]);
        function!([async fn future]);
    }
    let log = RefCell::default();
    macro_rules! call {
        ($name:ident) => {{
            let [a, b, c, d, e, f, g] =
                ['a', 'b', 'c', 'd', 'e', 'f', 'g'].map(|it| Guard(&log, it));
            a.$name(b, c, (d, e), (f, &log), Some(g))
        }};
    }
    let mut context = Context::from_waker(Waker::noop());
    assert!(pin!(call!(future)).poll(&mut context).is_ready());
    let expected = log.take();
    setup([]).0.launch(call!(graph))?;
    assert_eq!(expected, "!gfedcba");
    assert_eq!(log.take(), expected);
    Ok(())
}

#[test]
fn events_of_one_spelling() -> Result<(), Error> {
    macro_rules! make_step {
        ($event:ident) => {
            #[cuda_graph(streams(a, b, c))]
            fn step(x: &mut Slice<u32>, y: &mut Slice<u32>, z: &mut Slice<u32>) {
                #[stream(a)]
                fill(&mut x, 1);
                let $event = record!(a);
                #[stream(b)]
                fill(&mut y, 2);
                let e = record!(b);
                wait!(c, $event);
                #[stream(c)]
                copy(&mut z, &x);
                wait!(a, e);
            }
        };
    }
    make_step!(e);
    let (mut graph, [mut x, mut y, mut z]) = setup([&[0], &[0], &[0]]);
    graph.launch(step(&mut x, &mut y, &mut z))?;
    assert_eq!(z.to_vec()?, [1]);
    Ok(())
}

#[test]
fn an_event_that_only_a_format_string_uses() -> Result<(), Error> {
    #[cuda_graph(streams(a, b))]
    fn step(log: &mut String) {
        let forked = record!(a);
        wait!(b, forked);
        *log = format!("{forked:?}");
    }
    let ((mut graph, []), mut log) = (setup([]), String::new());
    graph.launch(step(&mut log))?;
    assert!(log.starts_with("Event"));
    Ok(())
}

#[test]
fn an_expression_of_a_macro_stays_in_one_piece() -> Result<(), Error> {
    macro_rules! define {
        ($sum:expr, $negative:expr, $either:expr) => {
            #[cuda_kernels(code = "__global__ void put(unsigned*, unsigned) {}")]
            unsafe extern "C" {
                #[launch(grid = 1, block = 1)]
                #[requires(value == $sum * 2)]
                #[twin(|x, value| x[0] = value * $sum)]
                safe fn put(x: &mut [u32], value: u32);
            }

            #[cuda_graph]
            fn step(x: &mut Slice<u32>) {
                assert_eq!([$sum * 2, $negative.unsigned_abs()], [6, 5]);
                put(&mut x[..1], 2 * $sum);
                if !$either {
                    fill(&mut x, 0);
                }
                let sum = $sum;
                fill(&mut x[1..], sum);
            }
        };
    }
    define!(1 + 2, -5i32, u8::MAX.is_ascii() || b'a'.is_ascii());
    let (mut graph, [mut x]) = setup([&[0, 0]]);
    graph.launch(step(&mut x))?;
    assert_eq!(x.to_vec()?, [18, 3]);
    Ok(())
}

#[test]
#[deny(warnings)]
fn host_code_with_no_operation_is_left_alone() -> Result<(), Error> {
    macro_rules! note {
        ($log:ident) => {
            $log.push(1)
        };
    }
    #[cuda_graph]
    #[allow(unused_must_use, redundant_semicolons, clippy::option_map_unit_fn)]
    fn step(problem: Option<&str>, log: &mut Vec<u8>, x: &mut Slice<u32>) {
        #[host]
        problem.map(|problem| panic!("{problem}"));
        note!(log);
        #[host]
        "x".parse::<u8>();
        if x.is_empty() {
            #[host]
            std::process::exit(1);
        }
        fill(&mut x, 1);
    }
    #[cuda_graph]
    #[allow(redundant_semicolons)]
    #[rustfmt::skip]
    fn stray(log: &mut Vec<u8>) {
        fn _helper() {};
        note!(log);
    }
    let ((mut graph, [mut x]), mut log) = (setup([&[0]]), Vec::new());
    graph.launch(both(step(None, &mut log, &mut x), stray(&mut Vec::new())))?;
    assert_eq!((log, x.to_vec()?), (vec![1], vec![1]));
    Ok(())
}

#[test]
fn a_boxed_function_takes_borrowing_objects_and_outer_parameters() -> Result<(), Error> {
    struct Filler<T>(std::marker::PhantomData<T>);
    impl<T: Into<u32>> Filler<T> {
        #[cuda_graph(boxed)]
        fn run(value: T, more: Box<dyn Fn() -> u32 + '_>, x: &mut Slice<u32>)
        where
            T: 'operation,
        {
            fill(&mut x, value.into() + more());
        }
    }
    let ((mut graph, [mut x]), more) = (setup([&[0]]), 2);
    graph.launch(Filler::run(1u8, Box::new(|| more), &mut x))?;
    assert_eq!(x.to_vec()?, [3]);
    Ok(())
}
