//! Launches that are refused at run time: they name the node, submit nothing, and can be repeated.

use crate::rig::*;

on_every_executor!(
    a_race_on_computed_ranges,
    atomics_race_with_reads_only,
    pitched_copies_race_by_their_rows,
    a_race_through_nested_functions,
    wrong_lengths_and_geometry,
    a_buffer_from_another_device,
    a_stream_index_out_of_range,
);

/// Launches `wrong` twice after an operation that must not run, and checks both refusals.
macro_rules! assert_refused {
    ($rig:expr, $wrong:expr, $kind:ident, $parts:expr) => {{
        let ([mut witness], mut graph) = ($rig.buffers(1), $rig.graph());
        for _ in 0..2 {
            refused(
                graph.launch(both(bump(&mut witness, 1), $wrong)),
                ErrorKind::$kind,
                &$parts,
            );
        }
        graph.launch(bump(&mut witness, 5))?;
        assert_eq!(
            (witness.to_vec()?, counts(&graph)),
            (vec![5], $rig.counts(1, 0, 1))
        );
    }};
}

const RACE_LINE: u32 = line!() + 4;
#[cuda_graph(streams(a, b))]
fn split(end: usize, start: usize, x: &mut Slice<u32>) {
    #[stream(a)]
    fill(&mut x[..end], 1);
    #[stream(b)]
    append(&mut x[start..], 2);
}

fn a_race_on_computed_ranges(rig: &Rig) -> Outcome {
    let ([mut x], mut graph) = (rig.buffers(8), rig.graph());
    let [fill, append] =
        [0, 2].map(|offset| format!("tests/suite/refusals.rs:{}", RACE_LINE + offset));
    let parts = [
        &format!("`fill` at {fill}"),
        &format!("`append` at {append}"),
        "bytes 12..20",
        "`wait!(b, record!(a));`",
    ];
    assert_refused!(rig, split(5, 3, &mut x), Race, parts);
    // One shape passes and fails by its lengths alone.
    graph.launch(split(4, 4, &mut x))?;
    refused(
        graph.launch(split(5, 4, &mut x)),
        ErrorKind::Race,
        &["bytes 16..20"],
    );
    assert_eq!(x.to_vec()?, [1, 1, 1, 1, 2, 2, 2, 2]);
    Ok(())
}

#[cuda_graph(streams(a, b))]
fn side_by_side(first: impl Operation, second: impl Operation) {
    #[stream(a)]
    first;
    #[stream(b)]
    second;
}

fn atomics_race_with_reads_only(rig: &Rig) -> Outcome {
    let ([total, mut seen], x) = (rig.buffers(1), rig.device.upload(&[1; 100])?);
    rig.graph()
        .launch(side_by_side(tally(&total, &x), tally(&total, &x)))?;
    assert_eq!(total.to_vec()?, [200]);
    assert_refused!(
        rig,
        side_by_side(tally(&total, &x), copy(&mut seen, &total)),
        Race,
        ["atomically updates", "reads"]
    );
    assert_refused!(
        rig,
        tally(&total, &total),
        Race,
        ["both atomically updates and reads"]
    );
    Ok(())
}

#[cuda_graph(streams(a, b))]
fn columns(second: usize, matrix: &mut Slice<u32>, from: &Slice<u32>) {
    #[stream(a)]
    copy_2d(&mut matrix, 4, &from, 2, 2, 2);
    #[stream(b)]
    copy_2d(&mut matrix[second..], 4, &from, 2, 2, 2);
}

fn pitched_copies_race_by_their_rows(rig: &Rig) -> Outcome {
    let ([mut matrix], from) = (rig.buffers(8), rig.device.upload(&[1, 2, 3, 4])?);
    rig.graph().launch(columns(2, &mut matrix, &from))?;
    assert_eq!(matrix.to_vec()?, [1, 2, 1, 2, 3, 4, 3, 4]);
    assert_refused!(rig, columns(1, &mut matrix, &from), Race, ["bytes 4..8"]);
    Ok(())
}

#[cuda_graph]
fn inner(x: &mut Slice<u32>) {
    append(&mut x, 1);
}

#[cuda_graph(streams(lane[2]))]
fn outer(lanes: usize, x: &mut Slice<u32>) {
    for k in 0..lanes {
        #[stream(lane[k])]
        inner(&mut x);
    }
}

fn a_race_through_nested_functions(rig: &Rig) -> Outcome {
    let [mut x] = rig.buffers(1);
    assert_refused!(
        rig,
        outer(2, &mut x),
        Race,
        ["(in `inner` at", "`wait!(lane[1], record!(lane[0]));`"]
    );
    Ok(())
}

fn a_stream_index_out_of_range(rig: &Rig) -> Outcome {
    let [mut x] = rig.buffers(1);
    assert_refused!(
        rig,
        outer(3, &mut x),
        InvalidArgument,
        ["refusals.rs", "no stream `lane[2]`"]
    );
    Ok(())
}

fn wrong_lengths_and_geometry(rig: &Rig) -> Outcome {
    let [mut x, y] = rig.buffers(8);
    assert_refused!(
        rig,
        copy(&mut x[..3], &y),
        InvalidArgument,
        ["`copy` at", "3 elements", "has 8"]
    );
    assert_refused!(
        rig,
        slow_copy(&mut x[..3], &y, 0),
        InvalidArgument,
        ["`to` has 3 and `from` has 8"]
    );
    assert_refused!(
        rig,
        count_down(&mut x),
        InvalidArgument,
        ["`counter.len() == 1`", "counter.len() = 8"]
    );
    assert_refused!(
        rig,
        copy_2d(&mut x, 4, &y, 2, 2, 3),
        InvalidArgument,
        ["need 10 elements"]
    );
    assert_refused!(
        rig,
        copy_2d(&mut x, 1, &y, 2, 2, 2),
        InvalidArgument,
        ["pitch of 1"]
    );
    assert_refused!(
        rig,
        add(&mut x, 1).grid(1).block((64, 32)),
        InvalidArgument,
        ["`add` at", "[64, 32, 1]", "1024"]
    );
    assert_refused!(
        rig,
        add(&mut x, 1).grid((1, 70_000)).block(1),
        InvalidArgument,
        ["70000", "65535"]
    );
    assert_refused!(
        rig,
        add(&mut x, 1).grid(-1).block(1),
        InvalidArgument,
        ["[-1, 1, 1]"]
    );
    assert_refused!(
        rig,
        add(&mut x, 1).grid(1).block(1).shared(1 << 20),
        InvalidArgument,
        ["1048576 bytes"]
    );
    assert_refused!(
        rig,
        add(&mut x, 1).grid(3).block(1).cluster(2),
        InvalidArgument,
        ["not a multiple"]
    );
    assert_refused!(
        rig,
        add(&mut x, 1).grid(64).block(1).cluster(64),
        InvalidArgument,
        ["1 to 16 blocks"]
    );
    Ok(())
}

fn a_buffer_from_another_device(rig: &Rig) -> Outcome {
    let other = Device::host();
    let (fresh, mut used) = (other.zeros(1)?, other.zeros(1)?);
    Graph::new(&other).launch(append(&mut used, 1))?;
    for mut foreign in [fresh, used] {
        assert_refused!(
            rig,
            append(&mut foreign, 1),
            InvalidArgument,
            ["`append` at", "another device", "host device"]
        );
    }
    Ok(())
}

#[test]
fn a_kernel_without_a_twin_does_not_run_on_the_host() -> Outcome {
    let rig = Rig::host();
    let ([table], [key, mut found]) = (rig.buffers(16), rig.buffers(1));
    assert_refused!(
        rig,
        look_up(&table, &key, &mut found, 1),
        Unsupported,
        ["`look_up`", "#[twin(path)]"]
    );
    Ok(())
}

#[test]
fn a_wrong_environment_variable_names_the_accepted_values() -> Outcome {
    in_own_process(&[("GRAPH_RUNTIME_EXECUTOR", "eager")], || {
        let (rig, parts) = (
            Rig::host(),
            [
                "GRAPH_RUNTIME_EXECUTOR",
                "\"eager\"",
                "`graph`, `streams`, `streams-sync`",
            ],
        );
        refused(
            rig.graph().launch(fill(&mut rig.device.zeros(1)?, 1u8)),
            ErrorKind::InvalidArgument,
            &parts,
        );
        Ok(())
    })
}
