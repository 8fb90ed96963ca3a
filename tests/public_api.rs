//! Every public item of the release is still there, with the same signature and traits.

use public_api::tokens::Token;
use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

const RELEASE: &str = "504afb0";
const PUBLIC_MODULES: [&str; 4] = ["cublas", "inspect", "nccl", "prelude"];
/// No program depends on a missing trait, on `Drop`, or on a trait that stable Rust cannot name.
const NOT_PROMISED: [&str; 6] = [
    "!core::",
    "::Drop ",
    "::drop(",
    "::Freeze ",
    "::StructuralPartialEq ",
    "::UnsafeUnpin ",
];
/// Changes that break no program, as parts of an item before and after. `tests/release` has a
/// program that relies on each of the old forms.
const WIDENED: [(&str, &str); 2] = [
    // Every `Element` is `Real`, and every `Real` is `Plain`.
    (
        "T: graph_runtime::cublas::Element>",
        "T: graph_runtime::cublas::Real>",
    ),
    (
        "cublas::Element: graph_runtime::Plain",
        "cublas::Element: graph_runtime::cublas::Real<Scalar = f32>",
    ),
];
const TEMPORARY: &str = env!("CARGO_TARGET_TMPDIR");

fn run(command: &mut Command) {
    let output = command.output().expect("the program is installed");
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} failed:\n{log}");
}

/// One line for each public item of the runtime in this workspace.
fn public_items(name: &str, workspace: &Path) -> BTreeSet<String> {
    // In a shared folder, cargo would take one workspace's crates for the other's.
    let target = Path::new(TEMPORARY).join(format!("public-api-{name}"));
    let json = target.join("doc/graph_runtime.json");
    run(Command::new(env!("CARGO"))
        .args(["rustdoc", "--package=graph-runtime", "--all-features"])
        .args(["-Zunstable-options", "--output-format=json", "--target-dir"])
        .arg(&target)
        .env("RUSTC_BOOTSTRAP", "1")
        .current_dir(workspace));
    let api = public_api::Builder::from_rustdoc_json(json)
        .omit_blanket_impls(true)
        .build()
        .expect("`public-api` reads the JSON of this toolchain");
    let all: BTreeSet<_> = api.items().map(|item| describe(item.tokens())).collect();
    // The prelude only repeats the root's items. For its `record!`, rustdoc also lists the private
    // module of that name there.
    let is_reachable = |item: &&String| all.contains(&item.replace("prelude::", ""));
    let is_promised = |item: &&String| !NOT_PROMISED.iter().any(|part| item.contains(part));
    all.iter()
        .filter(is_reachable)
        .filter(is_promised)
        .map(|item| without_seals(item, &all))
        .collect()
}

/// Drops the supertraits that programs cannot name. A seal often has the name of its trait.
fn without_seals(item: &str, all: &BTreeSet<String>) -> String {
    let Some((head, bounds)) = item.split_once(": ").filter(|_| item.contains(" trait ")) else {
        return item.to_owned();
    };
    let is_public = |bound: &str| {
        let name = bound.split_once('<').map_or(bound, |(name, _)| name);
        let declaration = format!(" trait {name}");
        !head.ends_with(&declaration) && all.iter().any(|other| other.contains(&declaration))
    };
    let named = (bounds.split(" + "))
        .filter(|bound| !bound.starts_with("graph_runtime") || is_public(bound));
    format!("{head}: {}", Vec::from_iter(named).join(" + "))
}

/// The item's text without the private modules in its paths, since types may move between those.
fn describe<'a>(tokens: impl Iterator<Item = &'a Token>) -> String {
    let (mut text, mut is_ours) = (String::new(), false);
    let mut tokens = tokens.map(Token::text).peekable();
    while let Some(token) = tokens.next() {
        let is_module = token.starts_with(char::is_lowercase) && tokens.peek() == Some(&"::");
        if is_ours && is_module && !PUBLIC_MODULES.contains(&token) {
            tokens.next();
            continue;
        }
        is_ours = token == "graph_runtime" || (is_ours && (is_module || token == "::"));
        text.push_str(token);
    }
    text
}

#[test]
#[ignore = "needs the git history, and the toolchain of .ci/run"]
fn nothing_of_the_release_is_removed_or_changed() {
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR"));
    let release = Path::new(TEMPORARY).join(RELEASE);
    let archive = release.with_extension("tar");
    std::fs::create_dir_all(&release).unwrap();
    run(Command::new("git")
        .args(["archive", RELEASE, "--output"])
        .arg(&archive)
        .current_dir(checkout));
    run(Command::new("tar")
        .arg("-xf")
        .arg(&archive)
        .current_dir(&release));

    let (released, current) = (
        public_items(RELEASE, &release),
        public_items("current", checkout),
    );
    let widen = |item: String| {
        WIDENED
            .iter()
            .fold(item, |item, (old, new)| item.replace(old, new))
    };
    let released = BTreeSet::from_iter(released.into_iter().map(widen));
    let launch = "pub fn graph_runtime::Graph::launch(";
    assert!(released.iter().any(|item| item.starts_with(launch)));
    let missing = Vec::from_iter(released.difference(&current).cloned());
    let added = Vec::from_iter(current.difference(&released).cloned());
    println!(
        "{} items were released. Added since:\n{}",
        released.len(),
        added.join("\n")
    );
    assert!(
        missing.is_empty(),
        "removed or changed:\n{}",
        missing.join("\n")
    );
}
