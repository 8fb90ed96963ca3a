//! Adds to a PTX module the kernel variants that programmatic edges need.
//!
//! Such an edge starts a kernel before its predecessor has ended, so a variant waits before it
//! touches memory. Variants are clones inside the same module, where they share its `__device__`
//! variables. The original code stays as it is.

mod control;
mod flow;
mod lex;
mod outline;
mod prologue;
mod scan;
mod variables;

pub use control::{CONTROL_WORDS, Control, Errand, GuardWord, PREFETCHES, Trigger};
pub use outline::for_driver;

pub(crate) use outline::origin;
pub(crate) use variables::initial_bytes;

use lex::Token;
use scan::Function;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

/// The type that a variant's name gives its further parameter.
const VARIANT_MARK: &str = "__graph_variant";
pub(crate) const NOT_UNDERSTOOD: &str = "its PTX has a form that is not understood";

/// The linker name of the variant of the kernel that has the linker name `symbol`.
pub fn variant_name(symbol: &str) -> String {
    crate::names::of_overload(symbol, VARIANT_MARK)
}

/// PTX that has been split into its functions.
pub(crate) struct Module<'a> {
    text: &'a str,
    tokens: Vec<Token<'a>>,
    functions: Vec<Function<'a>>,
}

/// A module with variants added.
#[derive(Debug)]
pub struct Rewritten {
    /// The whole module.
    pub ptx: String,
    /// The kernels that have variants.
    pub eligible: Vec<String>,
    /// Those of them that may read constant memory, which ptxas can do before the wait.
    pub reading_constants: Vec<String>,
    /// Those of them that may be slower without their read-only loads.
    pub needing_trials: Vec<String>,
    /// The other kernels that were wanted, each with what rules it out.
    pub ruled_out: BTreeMap<String, String>,
}

type Edit<'a> = (Range<usize>, &'a str);

/// Adds a variant of each eligible kernel that `wanted` accepts. The error is what rules out the
/// whole module.
pub fn rewrite(ptx: &str, wanted: impl Fn(&str) -> bool) -> Result<Rewritten, &'static str> {
    Module::parse(ptx).ok_or(NOT_UNDERSTOOD)?.rewrite(wanted)
}

impl<'a> Module<'a> {
    /// `None` if the text is not understood as PTX.
    pub fn parse(text: &'a str) -> Option<Self> {
        let tokens = lex::tokens(text)?;
        tokens.first().filter(|first| first.text == ".version")?;
        Some(Self {
            text,
            functions: scan::functions(&tokens)?,
            tokens,
        })
    }

    /// The kernels.
    pub fn entries(&self) -> impl Iterator<Item = &Function<'a>> {
        self.functions.iter().filter(|function| function.is_entry)
    }

    pub fn entry(&self, symbol: &str) -> Option<&Function<'a>> {
        self.entries().find(|entry| entry.name.text == symbol)
    }

    /// See [`rewrite`].
    pub fn rewrite(&self, wanted: impl Fn(&str) -> bool) -> Result<Rewritten, &'static str> {
        let ptx = self.text;
        let reserved = [VARIANT_MARK, control::NAME, "%graph_", "$graph_"];
        if reserved.iter().any(|name| ptx.contains(name)) {
            return Err("its PTX uses a name that variants need");
        }
        let header = raise_target(&self.tokens)
            .ok_or("its PTX is a debug build, or older than version 6.4 or sm_70")?;
        let by_name = self.functions.iter().map(|it| (it.name.text, it)).collect();
        // A pointer in an initializer could lead an ordinary load into constant memory.
        let has = |text| self.tokens.iter().any(|token| token.text == text);
        let points_to_constants = has(".const") && has("generic");
        let mut rewritten = Rewritten {
            ptx: apply(ptx, 0..ptx.len(), header).ok_or(NOT_UNDERSTOOD)?,
            eligible: Vec::new(),
            reading_constants: Vec::new(),
            needing_trials: Vec::new(),
            ruled_out: BTreeMap::new(),
        };
        for entry in self.entries().filter(|entry| wanted(entry.name.text)) {
            let name = entry.name.text.to_owned();
            match check_eligible(entry, &by_name) {
                Err(reason) => _ = rewritten.ruled_out.insert(name, reason),
                Ok(reads_constants) => {
                    let variant = variant(ptx, entry).ok_or(NOT_UNDERSTOOD)?;
                    rewritten.ptx += &format!("\n.visible {variant}\n");
                    if reads_constants || points_to_constants {
                        rewritten.reading_constants.push(name.clone());
                    }
                    if flow::has_load_behind_obstacle(&entry.flow) {
                        rewritten.needing_trials.push(name.clone());
                    }
                    rewritten.eligible.push(name);
                }
            }
        }
        Ok(rewritten)
    }

    /// The functions that have a `griddepcontrol.wait`, or call one that has.
    pub fn waiting_functions(&self) -> BTreeSet<&'a str> {
        let is_wait =
            |pair: &&[Token<'_>]| pair[0].text == "griddepcontrol" && pair[1].text == ".wait";
        let waits: Vec<_> = self.tokens.windows(2).filter(is_wait).collect();
        let mut waiting = BTreeSet::new();
        while let Some(function) = self.functions.iter().find(|it| {
            !waiting.contains(it.name.text)
                && (waits.iter().any(|wait| it.span.contains(&wait[0].start))
                    || it.callees.iter().any(|callee| waiting.contains(callee)))
        }) {
            waiting.insert(function.name.text);
        }
        waiting
    }
}

fn variant(ptx: &str, entry: &Function<'_>) -> Option<String> {
    let wait = control::wait(entry.first_parameter);
    let name = variant_name(entry.name.text);
    let (control_at, control) = &entry.control;
    let edits = [
        (entry.name.start..entry.name.end(), &*name),
        (*control_at..*control_at, control),
        (entry.wait_at..entry.wait_at, &wait),
    ];
    // ptxas moves `ld.global.nc` above the wait, where it would read stale data.
    let removals = entry.read_only_loads.iter().map(|span| (span.clone(), ""));
    let edits = edits.into_iter();
    apply(ptx, entry.span.clone(), edits.chain(removals).collect())
}

/// Checks that `entry` and all that it calls are on the allow-list. Returns whether they read
/// constant memory.
fn check_eligible(
    entry: &Function<'_>,
    by_name: &HashMap<&str, &Function<'_>>,
) -> Result<bool, String> {
    if !entry
        .sizes
        .as_deref()
        .is_some_and(control::has_room_for_control)
    {
        return Err("its parameters leave no room for that of a variant".into());
    }
    let mut reached = BTreeSet::new();
    let mut unvisited = vec![entry];
    let mut reads_constants = false;
    while let Some(function) = unvisited.pop() {
        let name = function.name.text;
        match function.forbidden {
            Some("griddepcontrol") => {
                return Err("it has its own `griddepcontrol`; declare it `#[programmatic]`".into());
            }
            Some(word) => return Err(format!("it uses `{word}`")),
            // Variants share their callees with the original kernels, so those keep their loads.
            // The math library's only read its own tables.
            None if function.is_entry || name.starts_with("__internal_") => {}
            None if function.read_only_loads.is_empty() => {}
            None => return Err(format!("it calls `{name}`, which has read-only loads")),
        }
        reads_constants |= function.reads_constants;
        for &callee in function.callees.iter().filter(|&&it| reached.insert(it)) {
            match by_name.get(callee) {
                Some(function) => unvisited.push(function),
                None if matches!(callee, scan::ASSERT | "vprintf" | "cudaGraphSetConditional") => {}
                None => return Err(format!("it calls `{callee}`, which is not in its module")),
            }
        }
    }
    Ok(reads_constants)
}

/// A bulk prefetch needs PTX 8.0 and sm_90. Code for targets before sm_70 may count on warps in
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
        (version < (8, 0)).then(|| (major.start..minor.end(), "8.0")),
        (architecture < 90).then(|| (target.start..target.end(), "sm_90")),
    ];
    (architecture >= 70 && version >= (6, 4)).then(|| edits.into_iter().flatten().collect())
}

fn apply(text: &str, span: Range<usize>, mut edits: Vec<Edit<'_>>) -> Option<String> {
    edits.sort_by_key(|(range, _)| range.start);
    let mut edited = String::with_capacity(span.len());
    let mut at = span.start;
    for (range, replacement) in edits {
        edited.push_str(text.get(at..range.start)?);
        edited.push_str(replacement);
        at = range.end;
    }
    Some(edited + text.get(at..span.end)?)
}
