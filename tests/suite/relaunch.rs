//! `#[relaunch]` loops.

use crate::rig::*;
use std::panic::{AssertUnwindSafe, catch_unwind};

on_every_executor!(
    any_count_needs_few_builds,
    passes_may_differ_and_stop,
    an_error_says_how_many_passes_ran,
    a_refusal_in_the_first_pass_submits_nothing,
    beside_other_work_it_is_unrolled,
    loops_nest_and_make_scratch,
);

fn spelled(digits: impl IntoIterator<Item = u32>) -> Vec<u32> {
    vec![
        digits
            .into_iter()
            .fold(0u32, |x, digit| x.wrapping_mul(10).wrapping_add(digit)),
    ]
}

#[cuda_graph]
fn sum_to(count: u32, x: &mut Slice<u32>) {
    #[relaunch]
    for i in 1..=count {
        bump(&mut x, i);
    }
}

fn any_count_needs_few_builds(rig: &Rig) -> Outcome {
    let mut graph = rig.graph();
    for count in [0, 1, 7, 8, 9, 63, 64, 65, 97, 1000, 5003] {
        let [mut x] = rig.buffers(1);
        graph.launch(sum_to(count, &mut x))?;
        assert_eq!(x.to_vec()?, [count * (count + 1) / 2]);
    }
    let stats = graph.stats();
    assert!(
        stats.builds == rig.on_graphs(3)
            && counts(&graph).2 * 20 < stats.passes
            && stats.passes == 6317,
        "{stats:?}"
    );
    Ok(())
}

#[cuda_graph]
fn uneven(x: &mut Slice<u32>) {
    append(&mut x, 1);
    'all: for _ in 0..2 {
        #[relaunch]
        for i in 0.. {
            if i % 3 == 0 {
                continue;
            }
            append(&mut x, i);
            if i == 200 {
                break 'all;
            } else if i % 50 == 0 {
                append(&mut x, 7);
            }
        }
    }
    append(&mut x, 2);
}

fn passes_may_differ_and_stop(rig: &Rig) -> Outcome {
    let [mut x] = rig.buffers(1);
    rig.graph().launch(uneven(&mut x))?;
    let pass = |i| {
        if i == 50 || i == 100 {
            vec![i, 7]
        } else {
            vec![i]
        }
    };
    assert_eq!(
        x.to_vec()?,
        spelled(
            [1].into_iter()
                .chain((0..=200).filter(|i| i % 3 != 0).flat_map(pass))
                .chain([2])
        )
    );
    Ok(())
}

#[cuda_graph]
fn fail_at(
    pass: u32,
    panics: bool,
    x: &mut Slice<u32>,
    before: &mut Slice<u32>,
) -> Result<(), &'static str> {
    bump(&mut before, 1);
    #[relaunch]
    for i in 0..1000 {
        bump(&mut x, 1);
        assert!(!(panics && i == pass), "on purpose");
        if i == pass {
            return Err("on purpose");
        }
    }
    Ok(())
}

fn an_error_says_how_many_passes_ran(rig: &Rig) -> Outcome {
    let ([mut x, mut before], mut graph) = (rig.buffers(1), rig.graph());
    let error = refused(
        graph.launch(fail_at(500, false, &mut x, &mut before)),
        ErrorKind::Body,
        &["`#[relaunch]` passes)"],
    );
    assert!((400..=500).contains(&error.passes_run()), "{error}");
    assert_eq!(u64::from(x.to_vec()?[0]), error.passes_run());

    assert!(
        catch_unwind(AssertUnwindSafe(|| graph.launch(fail_at(
            300,
            true,
            &mut x,
            &mut before
        ))))
        .is_err()
    );
    assert_eq!(u64::from(x.to_vec()?[0]), graph.stats().passes);
    graph.launch(fail_at(1000, false, &mut x, &mut before))?;
    assert_eq!(
        (u64::from(x.to_vec()?[0]), before.to_vec()?[0]),
        (graph.stats().passes, 3)
    );
    Ok(())
}

fn a_refusal_in_the_first_pass_submits_nothing(rig: &Rig) -> Outcome {
    let [mut x, mut before] = rig.buffers(1);
    let error = refused(
        rig.graph().launch(fail_at(0, false, &mut x, &mut before)),
        ErrorKind::Body,
        &[],
    );
    assert_eq!(
        (error.passes_run(), x.to_vec()?, before.to_vec()?),
        (0, vec![0], vec![0])
    );
    Ok(())
}

#[cuda_graph(streams(a, b))]
fn loop_and_other(x: &mut Slice<u32>, y: &mut Slice<u32>) {
    #[stream(a)]
    sum_to(40, &mut x);
    #[stream(b)]
    bump(&mut y, 1);
}

fn beside_other_work_it_is_unrolled(rig: &Rig) -> Outcome {
    let ([mut x, mut y], mut graph) = (rig.buffers(1), rig.graph());
    let plan = graph_runtime::inspect::Plan::of(&rig.device, loop_and_other(&mut x, &mut y))?;
    assert!(plan.is_ordered(0, 39) && !plan.is_ordered(0, 40));
    graph.launch(loop_and_other(&mut x, &mut y))?;
    assert_eq!(
        (x.to_vec()?, counts(&graph)),
        (vec![820], rig.counts(1, 0, 1))
    );
    Ok(())
}

#[cuda_graph]
fn nested(device: &Device, x: &mut Slice<u32>) -> Result<(), Error> {
    #[relaunch]
    for i in 0..30 {
        let mut scratch = device.upload(&[i])?;
        assert_eq!(scratch.to_vec()?, [i], "a new buffer starts unclaimed");
        sum_to(20, &mut scratch);
        tally(&x, &scratch);
    }
    Ok(())
}

fn loops_nest_and_make_scratch(rig: &Rig) -> Outcome {
    let ([mut x], mut graph) = (rig.buffers(1), rig.graph());
    graph.launch(nested(&rig.device, &mut x))?;
    assert_eq!(
        (x.to_vec()?, graph.stats().passes),
        (vec![30 * 210 + 435], 30)
    );
    Ok(())
}
