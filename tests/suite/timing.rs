//! Timers and profiles.

use crate::rig::*;
use graph_runtime::Timer;
use std::time::Duration;

on_every_executor!(
    a_timer_spans_its_two_points,
    a_profile_has_a_span_for_each_node
);

const NAP: Duration = Duration::from_millis(3);

fn nap() -> impl Operation {
    callback((), |()| std::thread::sleep(NAP))
}

#[cuda_graph]
fn timed(inner: &Timer, outer: &Timer) {
    outer.start();
    nap();
    inner.start();
    nap();
    inner.stop();
    outer.stop();
}

/// A sleep has a lower bound but no upper one, so only lower bounds are asserted.
fn a_timer_spans_its_two_points(rig: &Rig) -> Outcome {
    let (mut timers, mut graph) = (
        [Timer::new(&rig.device)?, Timer::new(&rig.device)?],
        rig.graph(),
    );
    refused(
        timers[0].elapsed(),
        ErrorKind::InvalidArgument,
        &["no time yet"],
    );
    for _ in 0..2 {
        graph.launch(timed(&timers[0], &timers[1]))?;
        let (inner, outer) = (timers[0].elapsed()?, timers[1].elapsed()?);
        assert!(
            inner >= NAP && outer >= inner + NAP,
            "{inner:?} within {outer:?}"
        );
        timers.swap(0, 1);
    }
    assert_eq!(counts(&graph), rig.counts(1, 4, 2));
    Ok(())
}

#[cuda_graph(streams(a, b))]
fn mixed([x, y]: &mut [Buffer<u32>; 2]) {
    #[stream(a)]
    {
        nap();
        fill(&mut x, 2);
        while on_device!(&x) {
            count_down(&mut x);
        }
    }
    #[stream(b)]
    append(&mut y, 5);
}

fn a_profile_has_a_span_for_each_node(rig: &Rig) -> Outcome {
    let (mut buffers, mut graph) = (rig.buffers(1), rig.graph());
    let profile = graph.profile(mixed(&mut buffers))?;
    let spans = profile.spans();
    assert_eq!(
        spans
            .iter()
            .map(|span| span.statement.name)
            .collect::<Vec<_>>(),
        ["callback", "fill", "while", "append"]
    );
    assert!(
        spans[0].duration >= NAP && spans[1].start >= NAP,
        "{spans:?}"
    );
    assert_eq!(
        (buffers[1].to_vec()?, counts(&graph)),
        (vec![5], rig.counts(0, 0, 0))
    );
    assert_eq!(profile.to_string().lines().count(), 5);

    let trace: serde_json::Value = serde_json::from_str(&profile.to_trace())?;
    let events = trace["traceEvents"].as_array().ok_or("no events")?;
    let callback = events
        .iter()
        .find(|event| event["name"] == "callback")
        .ok_or("no callback")?;
    assert!(callback["ph"] == "X" && callback["dur"].as_f64() >= Some(3000.0));
    assert_eq!(events.iter().filter(|event| event["ph"] == "X").count(), 4);
    Ok(())
}
