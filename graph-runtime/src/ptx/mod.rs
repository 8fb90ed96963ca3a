//! Adds to a PTX module the kernel variants that programmatic edges need.
//!
//! Such an edge starts a kernel before its predecessor has ended, so a variant waits before it
//! touches memory. Variants are clones inside the same module, where they share its `__device__`
//! variables.

mod flow;
mod guard;
mod lex;
mod prologue;
mod scan;

pub(crate) use guard::{guard_argument, has_room_for_guard};

use lex::Token;
use scan::Function;
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

/// The suffix of each variant's name, and the instructions it gains. The second lets dependents
/// start as soon as the kernel itself may run, instead of when it ends. The third has a guard.
pub(crate) const VARIANTS: [(&str, &str); 3] = [
    ("__graph_wait", "\n\tgriddepcontrol.wait;"),
    (
        "__graph_trigger",
        "\n\tgriddepcontrol.wait;\n\tgriddepcontrol.launch_dependents;",
    ),
    (guard::NAME, guard::ENTER),
];

/// A module with variants added.
#[derive(Debug)]
pub struct Rewritten {
    /// The whole module.
    pub ptx: String,
    /// The kernels that have variants.
    pub eligible: Vec<String>,
}

type Edit<'a> = (Range<usize>, &'a str);

/// Adds variants of each eligible kernel that `wanted` accepts; `None` if there are none.
pub fn rewrite(ptx: &str, wanted: impl Fn(&str) -> bool) -> Option<Rewritten> {
    let tokens = lex::tokens(ptx)?;
    let has = |text| tokens.iter().any(|token| token.text == text);
    // A pointer in an initializer could lead an ordinary load into constant memory.
    if VARIANTS.iter().any(|(suffix, _)| ptx.contains(suffix)) || (has(".const") && has("generic"))
    {
        return None;
    }
    let edits = raise_target(&tokens)?;
    let functions = scan::functions(&tokens)?;
    let by_name = functions
        .iter()
        .enumerate()
        .map(|(index, function)| (function.name.text, index))
        .collect();
    let (mut clones, mut eligible) = (String::new(), Vec::new());
    for entry in functions
        .iter()
        .filter(|function| function.is_entry && wanted(function.name.text))
    {
        if !is_eligible(entry, &functions, &by_name) {
            continue;
        }
        eligible.push(entry.name.text.to_owned());
        let prefetch = entry
            .outer_parameters
            .map(prologue::prefetch)
            .unwrap_or_default();
        let (guard_at, ref guard) = entry.guard;
        // The first variant is for large grids, where every block would pay for the prefetch.
        let additions = [("", ""), ("", &*prefetch), (&**guard, &*prefetch)];
        for ((suffix, wait), (parameter, prefetch)) in VARIANTS.into_iter().zip(additions) {
            let name_end = entry.name.end();
            let mut edits = vec![
                (name_end..name_end, suffix),
                (guard_at..guard_at, parameter),
                (entry.body_start..entry.body_start, prefetch),
                (entry.wait_at..entry.wait_at, wait),
            ];
            edits.extend(plain_loads(entry));
            clones.push_str("\n.visible ");
            clones.push_str(&apply(ptx, entry.span.clone(), edits)?);
            clones.push('\n');
        }
    }
    let ptx = apply(ptx, 0..ptx.len(), edits)? + &clones;
    (!eligible.is_empty()).then_some(Rewritten { ptx, eligible })
}

/// ptxas moves `ld.global.nc` above the wait, where it would read stale data.
fn plain_loads<'a>(function: &Function<'_>) -> impl Iterator<Item = Edit<'a>> {
    function
        .read_only_loads
        .iter()
        .map(|span| (span.clone(), ""))
}

/// Whether `entry` and all that it calls are on the allow-list, and a variant would be as fast.
fn is_eligible(
    entry: &Function<'_>,
    functions: &[Function<'_>],
    by_name: &HashMap<&str, usize>,
) -> bool {
    let (mut reached, mut unvisited) = (BTreeSet::new(), vec![entry]);
    while let Some(function) = unvisited.pop() {
        // Variants share their callees with the original kernels, so those keep their loads. The
        // math library's only read its own tables.
        let keeps_loads = !function.is_entry && !function.name.text.starts_with("__internal_");
        if !function.allowed || (keeps_loads && !function.read_only_loads.is_empty()) {
            return false;
        }
        for &callee in &function.callees {
            match by_name.get(callee) {
                Some(&index) if reached.insert(index) => unvisited.push(&functions[index]),
                Some(_) => {}
                None => return false,
            }
        }
    }
    !flow::has_load_behind_obstacle(&entry.flow)
}

/// The block size of each kernel that was compiled for only one.
pub(crate) fn required_blocks(ptx: &str) -> HashMap<String, [u32; 3]> {
    let tokens = ptx.contains(".reqntid").then(|| lex::tokens(ptx)).flatten();
    let functions = tokens.and_then(|tokens| scan::functions(&tokens));
    (functions.iter().flatten())
        .filter_map(|function| Some((function.name.text.to_owned(), function.required_block?)))
        .collect()
}

/// `griddepcontrol` needs PTX 7.8 and sm_90. Code for targets before sm_70 may count on warps in
/// lockstep, PTX 6.4 removed `shfl` and `vote` without `.sync`, and debug sections name the
/// original functions, so all three are left alone.
fn raise_target(tokens: &[Token<'_>]) -> Option<Vec<Edit<'static>>> {
    let [version, major, minor, directive, target, next, ..] = tokens else {
        return None;
    };
    if (version.text, directive.text) != (".version", ".target") || next.text == "," {
        return None;
    }
    // A later `.target` would lower it again.
    if tokens[5..].iter().any(|token| token.text == ".target") {
        return None;
    }
    let number = |text: &str| text.parse::<u32>().ok();
    let version = (number(major.text)?, number(minor.text.strip_prefix('.')?)?);
    let architecture = number(
        target
            .text
            .strip_prefix("sm_")?
            .trim_end_matches(['a', 'f']),
    )?;
    let edits = [
        (version < (7, 8)).then(|| (major.start..minor.end(), "7.8")),
        (architecture < 90).then(|| (target.start..target.end(), "sm_90")),
    ];
    (architecture >= 70 && version >= (6, 4)).then(|| edits.into_iter().flatten().collect())
}

fn apply(text: &str, span: Range<usize>, mut edits: Vec<Edit<'_>>) -> Option<String> {
    edits.sort_by_key(|(range, _)| range.start);
    let (mut edited, mut at) = (String::with_capacity(span.len()), span.start);
    for (range, replacement) in edits {
        edited.push_str(text.get(at..range.start)?);
        edited.push_str(replacement);
        at = range.end;
    }
    Some(edited + text.get(at..span.end)?)
}
