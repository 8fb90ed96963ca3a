//! The README's excerpts are those of files that are compiled, and the manual reads well as web
//! pages. The programs in both are doctests of the `kernels` crate.

use std::fs;
use std::path::{Path, PathBuf};

const README: &str = include_str!("../README.md");

fn blocks(language: &str) -> Vec<String> {
    let starts = README
        .split("```")
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
    starts.map(squeezed).collect()
}

fn squeezed(text: &str) -> String {
    text.split_whitespace().collect()
}

#[test]
fn the_excerpts_are_real() {
    let [function, expansion] = &blocks("rust,ignore")[..] else {
        panic!("expected two excerpts")
    };
    let snapshot = include_str!(
        "../graph-macros/src/tests/snapshots/graph_macros__tests__expansion__fork_and_join.snap"
    );
    assert!(squeezed(include_str!("../examples/fork_join.rs")).contains(function));
    let whole_body = format!("move|graph|{{{expansion}}}");
    assert!(squeezed(snapshot).contains(&whole_body));
    assert_eq!(
        blocks("text"),
        [squeezed(include_str!("ui/race_write_write.stderr"))]
    );
}

/// The READMEs and the pages under `docs`, each with its text.
fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = fs::read_dir(root.join("docs")).unwrap();
    let folders = ["", "examples", "examples/gpt2", "examples/llama", "tests"];
    docs.map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|it| it == "md"))
        .chain(folders.map(|folder| root.join(folder).join("README.md")))
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

fn has_heading(text: &str, anchor: &str) -> bool {
    let is_kept = |c: &char| c.is_alphanumeric() || "-_ ".contains(*c);
    let headings = text.lines().filter(|line| line.starts_with('#'));
    headings
        .map(|line| line.chars().filter(is_kept).collect::<String>())
        .any(|title| title.trim().to_lowercase().replace(' ', "-") == anchor)
}

#[test]
fn every_link_leads_somewhere() {
    for (page, text) in pages() {
        let links = text.split("](").skip(1);
        let links = links.filter_map(|rest| Some(rest.split_once(')')?.0));
        // `lane[4](priority = -2)` is code.
        for link in links.filter(|link| !link.contains([' ', ':'])) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = match file {
                "" => page.clone(),
                _ => page.with_file_name(file),
            };
            let has_anchor = || has_heading(&fs::read_to_string(&target).unwrap(), anchor);
            assert!(
                target.exists() && (anchor.is_empty() || has_anchor()),
                "{page:?} links to {link}"
            );
        }
    }
}

#[test]
fn the_readme_links_every_page() {
    for (page, _) in pages().iter().filter(|it| !it.0.ends_with("README.md")) {
        let link = format!("](docs/{})", page.file_name().unwrap().display());
        assert!(README.contains(&link), "{page:?}");
    }
}

/// Only rustdoc hides such a line.
#[test]
fn no_program_has_a_hidden_line() {
    for (page, text) in pages() {
        let programs = text.split("```").filter(|it| it.starts_with("rust"));
        let mut lines = programs.flat_map(str::lines);
        let hidden = lines.find(|line| line.trim_start().starts_with("# "));
        assert_eq!(hidden, None, "{page:?}");
    }
}
