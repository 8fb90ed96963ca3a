//! What must hold for every rewritten module, checked without the rewriter's own parser.

use graph_runtime::__private::Rewritten;
use std::collections::{BTreeMap, BTreeSet};

const WAIT: &str = "griddepcontrol.wait;";
const TRIGGER: &str = "griddepcontrol.launch_dependents;";
/// What follows the wait of a guarded variant, in this order.
const GUARD: [&str; 4] = ["[__graph_guard]", TRIGGER, "ld.global.u32", "ret;"];

/// Takes PTX laid out as NVRTC does it, where a function's opening brace has a line to itself.
pub fn assert_are_safe(original: &str, rewritten: &Rewritten) {
    let (before, after) = (bodies(original), bodies(&rewritten.ptx));
    assert_eq!(after.len(), before.len() + 3 * rewritten.eligible.len());
    for kernel in &rewritten.eligible {
        assert_eq!(
            after[&**kernel], before[&**kernel],
            "`{kernel}` was changed"
        );
        for (suffix, prologue) in [
            ("wait", &[WAIT][..]),
            ("trigger", &[WAIT, TRIGGER]),
            ("guard", &[WAIT]),
        ] {
            let variant = format!("{kernel}__graph_{suffix}");
            let (early, late) = after[&*variant]
                .split_once(&format!("\n\t{}", prologue.join("\n\t")))
                .expect("it waits");
            let late = if suffix == "guard" {
                after_guard(late)
            } else {
                late
            };
            let early: Vec<_> = early
                .split('\n')
                .filter(|line| !line.contains("%graph_p"))
                .collect();
            let early = early.join("\n");
            assert_eq!(early.clone() + late, before[&**kernel].replace(".nc", ""));
            assert_only_computes(&early);
            for function in reached_from(&variant, &after) {
                assert!(
                    !after[function].contains(".nc") || function.starts_with("__internal_"),
                    "`{variant}` reaches a read-only load in `{function}`"
                );
            }
        }
    }
}

fn after_guard(code: &str) -> &str {
    let (guard, rest) = code.split_once('}').expect("it has a guard");
    let places = GUARD.map(|part| guard.find(part));
    assert!(places[0].is_some() && places.is_sorted(), "{guard}");
    rest
}

/// Nothing before the wait may touch memory, branch, be branched to, or read a clock.
fn assert_only_computes(code: &str) {
    let lines = code.lines().filter_map(|line| line.split("//").next());
    let code = lines.collect::<String>().replace("ld.param", "mov");
    let forbidden = "ld ldu st atom red cp bra brx call ret exit bar barrier clock clock64 \
        globaltimer";
    let found = words(&code).find(|word| forbidden.split(' ').any(|name| name == *word));
    assert!(
        found.is_none() && !code.contains(['@', ':']),
        "before the wait: {code}"
    );
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && !"_$".contains(c))
}

/// Each function's name, and the text from its opening brace to the one that closes it.
fn bodies(ptx: &str) -> BTreeMap<&str, &str> {
    let (mut bodies, mut name, mut start, mut depth, mut at) = (BTreeMap::new(), None, 0, 0, 0);
    for line in ptx.split_inclusive('\n') {
        let code = line
            .split("//")
            .next()
            .unwrap_or_default()
            .replace("/* } */", "");
        if let Some((_, rest)) = line.split_once(".entry ").or(line.split_once(".func ")) {
            let after_result = rest
                .trim_start()
                .strip_prefix('(')
                .and_then(|rest| rest.split_once(')'));
            let rest = after_result.map_or(rest, |(_, rest)| rest);
            name = words(rest).find(|word| !word.is_empty());
        }
        if depth == 0 && code.trim() == "{" && name.is_some() {
            (start, depth) = (at + 1, 1);
        } else if depth > 0 {
            depth = depth + code.matches('{').count() - code.matches('}').count();
            if depth == 0 {
                bodies.insert(name.take().unwrap(), &ptx[start..at]);
            }
        }
        at += line.len();
    }
    bodies
}

fn reached_from<'a>(kernel: &'a str, bodies: &BTreeMap<&str, &'a str>) -> BTreeSet<&'a str> {
    let (mut reached, mut unread) = (BTreeSet::new(), vec![kernel]);
    while let Some(name) = unread.pop() {
        if bodies.contains_key(name) && reached.insert(name) {
            unread.extend(words(bodies[name]));
        }
    }
    reached
}
