//! The macro's own edge analysis and race check, on random source that is really compiled.
//!
//! `RANDOM_SEED` chooses other functions.

mod accesses;
mod compile;
mod generate;
mod model;
mod print;
#[path = "../random/set.rs"]
mod set;
mod syntax;
#[path = "../support/user_crate.rs"]
mod user_crate;

use syntax::Operation;

const FUNCTIONS: usize = 200;
const INPUTS: usize = 12;

/// Each of these must be in the source several times.
const FORMS: [&str; 29] = [
    "#[cuda_graph]",
    "let e1 = record!(s",
    "let e1 = e",
    "latest = record!",
    "wait!(s1, e",
    "wait!(s1, record!(s0))",
    "wait!(s0, given)",
    "wait!(lane[",
    "#[stream(lane[(i + ",
    "(bits >> i, ",
    "(&mut *x, ",
    "std::mem::swap",
    "#[cfg(any())]",
    "let $e1 = record!(s",
    "read(exchange(",
    "swap_wx!();",
    "cfg_attr(all(), stream(s",
    "cfg_attr(all(), stream(lane",
    "cfg_attr(all(), host",
    "cfg_attr(all(), relaunch",
    "if let Some(e",
    "match (bits",
    "#[relaunch]",
    "break 'l",
    "continue 'l",
    "return;",
    "while on_device!",
    "if on_device!",
    "match on_device!",
];

#[test]
fn functions_without_races_compile_and_have_the_order_of_streams() {
    let seed = std::env::var("RANDOM_SEED").map_or(0, |seed| seed.parse().expect("a number"));
    let mut rng = fastrand::Rng::with_seed(seed);
    let (functions, is_configured_out) = generate::functions(&mut rng, FUNCTIONS);
    let inputs: [usize; INPUTS] = std::array::from_fn(|_| rng.u32(..) as usize);
    let cases = || (0..FUNCTIONS).flat_map(|index| inputs.map(|bits| (index, bits)));
    let runs: Vec<_> = cases()
        .map(|(index, bits)| model::run(&functions, index, bits))
        .collect();
    let operations = accesses::choose(&mut rng, &is_configured_out, &runs);

    let texts: Vec<_> = (functions.iter().enumerate())
        .map(|(index, body)| print::function(&mut rng, index, body, &operations))
        .collect();
    let names: String = (0..FUNCTIONS).map(|index| format!(" f{index}")).collect();
    let source = format!(
        "#![allow(warnings)]\n{}\n{}\nprint_orders!({inputs:?},{names});\n",
        include_str!("harness.rs.in"),
        texts.join("\n")
    );
    let printed = compile::run(&source);
    assert_eq!(printed.lines().count(), runs.len());
    let wrong = (cases().zip(&runs).zip(printed.lines())).filter_map(|((case, run), actual)| {
        let expected = format!(
            "{:?}",
            Vec::from_iter(run.iter().map(|node| &node.unordered))
        );
        (actual != expected).then_some((case, expected, actual))
    });
    let shortest = wrong.min_by_key(|((index, _), ..)| texts[*index].len());
    if let Some(((index, bits), expected, actual)) = shortest {
        panic!(
            "{}with bits = {bits:#b}, the nodes that each node does not follow are\n{actual}\n\
             but on streams they would be\n{expected}",
            texts[index]
        );
    }

    let is_concurrent = |run: &&Vec<model::Node>| run.iter().any(|node| !node.unordered.is_empty());
    let concurrent = runs.iter().filter(is_concurrent).count();
    let touching = operations
        .iter()
        .filter(|&&it| it != Operation::Harmless)
        .count();
    println!(
        "{FUNCTIONS} functions in {} lines; {touching} of {} operations touch a named buffer; \
         {concurrent} of {} runs are concurrent",
        source.lines().count(),
        operations.len(),
        runs.len()
    );
    assert!(2 * concurrent > runs.len() && 2 * touching > operations.len());
    for form in FORMS {
        assert!(source.matches(form).count() >= 3, "`{form}` is too rare");
    }
}
