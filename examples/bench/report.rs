//! The results as a table or as JSON, and their comparison with the targets.

use crate::harness::Row;

pub const HEADING: &str = "case              variant                     us a step  output";

/// The case, the product's variant, the baseline, and how many times faster the product should be.
const TARGETS: &[(&str, &str, &str, f64)] = &[
    ("fork_join", "relaunch", "streams", 5.0),
    ("fork_join", "relaunch", "set_params", 1.9),
    ("fork_join", "relaunch", "replay", 1.55),
    ("fork_join", "launch_auto", "launch", 0.97),
    ("fork_join", "relaunch_auto", "relaunch", 0.97),
    ("waiting", "await", "wait", 0.91),
    ("fork_join", "relaunch_cold", "streams", 2.5),
    ("fork_join", "launch", "set_params", 0.95),
    ("decode_32", "launch", "set_params", 1.65),
    ("decode_256", "launch", "set_params", 1.6),
    ("large_kernels", "launch", "replay", 0.98),
    ("pipeline", "launch", "serial", 1.7),
    ("pipeline", "launch", "streams", 0.97),
    ("device_loop", "launch", "host_loop", 2.5),
    ("device_loop", "launch", "while_node", 1.25),
    ("rare_branch", "relaunch", "if_node", 1.4),
    ("library_branch", "relaunch", "if_node", 0.95),
    ("restart", "launch", "unbranched", 0.9),
    ("control_loop", "launch", "replay", 0.9),
    ("restrict_loops", "launch", "replay", 0.97),
    ("restrict_idioms", "launch", "replay", 1.15),
    ("restrict_mixed", "launch", "replay", 1.05),
    ("narrow_then_wide", "launch", "replay", 0.97),
    ("fan_out", "launch", "replay", 0.97),
    ("eager_library", "launch", "replay", 0.95),
    ("cublas_decode", "launch", "replay", 0.97),
    ("batch_changing", "launch", "replay", 0.95),
    ("prefill", "launch", "streams", 0.9),
    ("temporaries", "launch", "kept", 0.97),
    ("shared_weights", "launch", "kept", 0.97),
    ("halo", "launch", "replay", 0.95),
    ("many_shapes", "launch", "replay", 0.95),
    ("moving_slices", "launch", "streams", 0.9),
    ("small_copies", "launch", "replay", 1.3),
    ("checked_kernels", "launch", "replay", 1.3),
    ("llama_135m", "launch", "replay", 1.28),
    ("llama_500m", "launch", "replay", 1.25),
    ("llama_1b", "launch", "replay", 1.10),
    ("llama_8b", "launch", "replay", 1.02),
    ("stencil", "launch", "replay", 0.97),
    ("sparse_solver", "launch", "replay", 0.97),
    ("training_step", "launch", "replay", 0.97),
    ("tuning_cost", "launch", "untuned", 0.97),
];

pub struct Comparison {
    pub label: String,
    pub ratio: f64,
    pub target: f64,
}

pub fn comparisons(rows: &[Row]) -> Vec<Comparison> {
    let time = |case, variant| {
        Some(
            rows.iter()
                .find(|row| row.case == case && row.variant == variant)?
                .microseconds,
        )
    };
    let compare = |&(case, product, baseline, target)| {
        let ratio = time(case, baseline)? / time(case, product)?;
        Some(Comparison {
            label: format!("{case}: {product} against {baseline}"),
            ratio,
            target,
        })
    };
    TARGETS.iter().filter_map(compare).collect()
}

pub fn line(
    Row {
        case,
        variant,
        microseconds,
        correct,
        note,
    }: &Row,
) -> String {
    let verdict = if *correct { "right" } else { "WRONG" };
    format!("{case:<17} {variant:<24} {microseconds:>12.3}  {verdict}  {note}")
        .trim_end()
        .to_owned()
}

pub fn json(row: &Row) -> String {
    let mut object = serde_json::json!({
        "case": row.case,
        "variant": row.variant,
        "us": row.microseconds,
        "correct": row.correct,
    });
    if !row.note.is_empty() {
        object["note"] = row.note.as_str().into();
    }
    object.to_string()
}

pub fn targets(rows: &[Row]) -> String {
    let line = |Comparison {
                    label,
                    ratio,
                    target,
                }| {
        let verdict = if ratio >= target { "met" } else { "MISSED" };
        format!("{label:<46} {ratio:>6.3} times as fast, target {target:<4} {verdict}\n")
    };
    comparisons(rows).into_iter().map(line).collect()
}
