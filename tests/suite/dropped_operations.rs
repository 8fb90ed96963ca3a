//! An operation that a body drops refuses the launch, unless it is discarded.

#![allow(unused_must_use, reason = "dropping operations is the subject")]

use crate::rig::*;
use graph_runtime::cublas::Cublas;
use graph_runtime::{Library, Timer, checked};

on_every_executor!(
    every_kind_of_operation_is_reported_at_its_line,
    wherever_it_is_dropped,
    a_discarded_operation_refuses_nothing,
    an_error_of_the_body_comes_first,
    a_loop_says_how_many_passes_ran,
    launches_do_not_see_each_others_drops,
);

/// Runs `host_code` between two operations.
#[cuda_graph]
fn around(x: &mut Slice<u32>, host_code: impl FnOnce()) {
    bump(&mut x, 1);
    #[host]
    host_code();
    bump(&mut x, 1);
}

#[track_caller]
fn assert_dropped<T>(result: Result<T, Error>, name: &str, line: u32) -> Error {
    let origin = format!("`{name}` at {}:{line} was dropped", file!());
    refused(result, ErrorKind::InvalidArgument, &[&origin, ".discard()"])
}

fn every_kind_of_operation_is_reported_at_its_line(rig: &Rig) -> Outcome {
    let (mut graph, [mut x, mut y, z]) = (rig.graph(), rig.buffers(1));
    let timer = Timer::new(&rig.device)?;
    let library = Library::new(&rig.device, ())?;
    let blas = Cublas::new(&Device::host())?;
    let (mut v, w) = (rig.device.zeros::<f32>(1)?, rig.device.zeros(1)?);
    macro_rules! check {
        ($name:literal, $operation:expr) => {
            let launched = graph.launch(around(&mut x, || drop($operation)));
            assert_dropped(launched, $name, line!());
        };
    }
    check!("fill", fill(&mut y, 1));
    check!("copy", copy(&mut y, &z));
    check!("copy_2d", copy_2d(&mut y, 1, &z, 1, 1, 1));
    check!("add", add(&mut y, 1));
    check!("append", Some(append(&mut y, 1).boxed()));
    check!("callback", callback((), |()| ()));
    check!("start", timer.start());
    check!("around", around(&mut y, || ()));
    check!("wrapper", checked("wrapper", || Ok(fill(&mut y, 1))));
    check!("scal", blas.scal(&w, &mut v));
    // SAFETY: the function does nothing.
    let call = || unsafe { (library.call((), |_, (), _| Ok(())), line!()) };
    let launched = graph.launch(around(&mut x, || drop(call())));
    assert_dropped(launched, "library call", call().1);

    graph.launch(around(&mut x, || ()))?;
    assert_eq!(x.to_vec()?, [2], "the refused launches ran nothing");
    Ok(())
}

fn wherever_it_is_dropped(rig: &Rig) -> Outcome {
    struct Holder<O>(O);
    macro_rules! hide {
        ($operation:expr) => {{
            Some($operation);
        }};
    }
    const FIRST: u32 = line!() + 7;
    #[cuda_graph(streams(a))]
    #[allow(clippy::unnecessary_operation)]
    fn lose(way: u32, x: &mut Slice<u32>) {
        #[stream(a)]
        bump(&mut x, 1);
        match way {
            0 => _ = Holder(fill(x, 7)),
            1 => hide!(fill(x, 7)),
            2 => x.chunks_mut(1).for_each(|part| _ = fill(part, 7)),
            3 => vec![fill(x, 7)].clear(),
            _ => _ = Box::new((1, [fill(x, 7)])),
        }
    }
    let (mut graph, [mut x]) = (rig.graph(), rig.buffers(1));
    for way in 0..5 {
        assert_dropped(graph.launch(lose(way, &mut x)), "fill", FIRST + way);
    }
    assert_eq!(x.to_vec()?, [0]);
    Ok(())
}

fn a_discarded_operation_refuses_nothing(rig: &Rig) -> Outcome {
    #[cuda_graph]
    fn first_only(flag: &Slice<u32>, x: &mut Slice<u32>, y: &mut Slice<u32>) {
        let mut pending = vec![both(bump(y, 1), bump(x, 2)).boxed()];
        pending.pop().discard();
        #[host]
        drop(pending);
        if on_device!(&flag) {
            fill(y, 9).discard();
        }
        bump(&mut x, 1);
    }
    let (mut graph, [flag, mut x, mut y]) = (rig.graph(), rig.buffers(1));
    graph.launch(first_only(&flag, &mut x, &mut y))?;
    assert_eq!([x.to_vec()?, y.to_vec()?], [[1], [0]]);

    // Discarding one operation does not excuse another.
    let (lost, line) = (fill(&mut y, 1), line!());
    let launched = graph.launch(around(&mut x, || {
        drop(lost);
        callback((), |()| ()).discard();
    }));
    assert_dropped(launched, "fill", line);
    Ok(())
}

fn an_error_of_the_body_comes_first(rig: &Rig) -> Outcome {
    #[cuda_graph]
    fn parse_and_add(texts: &[&str], x: &mut Slice<u32>) -> Result<(), std::num::ParseIntError> {
        #[relaunch]
        for text in texts {
            let step = bump(x, 1);
            let _value: u32 = text.parse()?;
            step;
        }
        Ok(())
    }
    let (mut graph, [mut x]) = (rig.graph(), rig.buffers(1));
    let launched = graph.launch(parse_and_add(&["1", "one"], &mut x));
    refused(launched, ErrorKind::Body, &["invalid digit"]);
    graph.launch(parse_and_add(&["1"], &mut x))?;
    Ok(())
}

fn a_loop_says_how_many_passes_ran(rig: &Rig) -> Outcome {
    const LINE: u32 = line!() + 5;
    #[cuda_graph]
    fn count(x: &mut Slice<u32>) {
        #[relaunch]
        for pass in 0..1000 {
            let step = add(x, 1).grid(1).block(1);
            if pass != 100 {
                step;
            }
        }
    }
    let (mut graph, [mut x]) = (rig.graph(), rig.buffers(1));
    let error = assert_dropped(graph.launch(count(&mut x)), "add", LINE);
    assert!(error.passes_run() <= 100, "{error}");
    assert_eq!(x.to_vec()?, [error.passes_run() as u32]);
    Ok(())
}

fn launches_do_not_see_each_others_drops(rig: &Rig) -> Outcome {
    let (mut outer, mut inner) = (rig.graph(), rig.graph());
    let [mut x, mut y, mut z] = rig.buffers(1);
    drop(fill(&mut y, 1));
    outer.launch(around(&mut x, || {
        let launched = inner.launch(around(&mut y, || drop(fill(&mut z, 1))));
        assert_dropped(launched, "fill", line!() - 1);
    }))?;
    let launched = outer.launch(around(&mut x, || {
        drop(fill(&mut z, 1));
        assert!(inner.launch(bump(&mut y, 5)).is_ok());
    }));
    assert_dropped(launched, "fill", line!() - 3);
    assert_eq!([x.to_vec()?, y.to_vec()?], [[2], [5]]);
    Ok(())
}
