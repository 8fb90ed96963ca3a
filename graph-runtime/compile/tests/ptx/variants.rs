//! What must hold for every rewritten module, checked without the rewriter's own parser.

use graph_compile::ptx::{Rewritten, variant_name};
use std::collections::{BTreeMap, BTreeSet};

/// Takes PTX laid out as NVRTC does it, where a function's opening brace has a line to itself.
pub fn assert_are_safe(original: &str, rewritten: &Rewritten) {
    let (before, after) = (bodies(original), bodies(&rewritten.ptx));
    assert_eq!(after.len(), before.len() + rewritten.eligible.len());
    for (name, body) in &before {
        assert_eq!(after[name], *body, "`{name}` was changed");
    }
    for kernel in &rewritten.eligible {
        let variant = variant_name(kernel);
        // What a variant gains is one line.
        let (early, late) = after[&*variant]
            .split_once("$graph_wait: griddepcontrol.wait;")
            .expect("it waits");
        let (early, detour) = early.rsplit_once("\n\t").expect("it has a detour");
        let (_, late) = late
            .split_once("launch_dependents;")
            .expect("it can trigger");
        assert_eq!(
            early.to_owned() + late,
            before[&**kernel].replace(".nc", "")
        );
        // Each label of the detour is reached without a wait.
        for block in detour.split(':') {
            let before_wait = block.split("griddepcontrol.wait;").next().unwrap_or(block);
            let is_used = |it| before_wait.contains(it);
            assert!(
                !["ld.global", "st.", "ret;"].into_iter().any(is_used),
                "{block}"
            );
        }
        assert_only_computes(early);
        for function in reached_from(&variant, &after) {
            assert!(
                !after[function].contains(".nc") || function.starts_with("__internal_"),
                "`{variant}` reaches a read-only load in `{function}`"
            );
        }
    }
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
