//! The runtime's modules import in one direction only, as `docs/architecture.md` draws it.

use std::path::{Path, PathBuf};

/// From the bottom up. A module may import those before it.
const LAYERS: &str = "statement error sync trace forms options ptx driver context memory device plan check \
    resources kernel lower executor record operation libraries interop inspect graph private lib";
/// These are plain data, which a test can make without a GPU: they have no device, no boxed closure
/// and no use of the global table. Only `plan` has unsafe code, to read structs from words.
const PLAIN_DATA: [&str; 3] = ["plan", "check", "lower"];

fn rust_files(path: PathBuf) -> Vec<PathBuf> {
    match std::fs::read_dir(&path) {
        Ok(entries) => entries
            .flat_map(|entry| rust_files(entry.unwrap().path()))
            .collect(),
        Err(_) => Vec::from_iter(
            path.extension()
                .is_some_and(|it| it == "rs")
                .then_some(path),
        ),
    }
}

/// What is wrong with the file at `path` below `src`, if it holds `source`.
fn faults(path: &Path, source: &str) -> Vec<String> {
    let rank = |module: &str| LAYERS.split_whitespace().position(|layer| layer == module);
    let module = path
        .iter()
        .next()
        .unwrap()
        .to_str()
        .unwrap()
        .trim_end_matches(".rs");
    let Some(own) = rank(module) else {
        return vec![format!("`{module}` has no place among the layers")];
    };
    let is_plain = PLAIN_DATA.contains(&module);
    // The tests at the end of a file may use anything.
    let code = source.split("#[cfg(test)]").next().unwrap();
    let code: Vec<_> = code
        .lines()
        .map(|line| line.split("//").next().unwrap())
        .collect();
    let depth = path.iter().count() - usize::from(path.ends_with("mod.rs"));
    let to_root = format!("\nuse {}", "super::".repeat(depth));
    let code = format!("\n{}", code.join("\n")).replace(&to_root, "\nuse crate::");
    let mut faults = Vec::new();
    for rest in code.split("crate::").skip(1).filter(|_| module != "lib") {
        let name = rest
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .next()
            .unwrap();
        let is_allowed = match rank(name) {
            Some(_) if is_plain && matches!(name, "driver" | "context" | "device") => false,
            Some(_) if module == "libraries" => false,
            Some(theirs) => theirs <= own,
            // A name from the root is public API, which is what the libraries stand on.
            None => module == "libraries",
        };
        if !is_allowed {
            faults.push(format!("{} imports `crate::{name}`", path.display()));
        }
    }
    let words = code.split(|c: char| !c.is_alphanumeric() && c != '_' && c != ':' && c != '<');
    for word in words.filter(|_| is_plain) {
        let is_barred = word.split("::").any(|it| it == "table") && word.contains("::")
            || word.ends_with("<dyn")
            || word.starts_with("cudarc")
            || (word.starts_with("unsafe") && module != "plan");
        if is_barred {
            faults.push(format!("{} has `{word}`", path.display()));
        }
    }
    faults
}

#[test]
fn modules_import_only_from_below() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("graph-runtime/src");
    let files = rust_files(root.clone());
    assert!(files.len() > 50);
    let check = |file: &PathBuf| {
        faults(
            file.strip_prefix(&root).unwrap(),
            &std::fs::read_to_string(file).unwrap(),
        )
    };
    assert_eq!(files.iter().flat_map(check).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn the_compiler_needs_neither_the_runtime_nor_cudarc() {
    let manifest = include_str!("../graph-runtime/compile/Cargo.toml");
    let (_, dependencies) = manifest.split_once("[dependencies]").unwrap();
    assert!(!dependencies.contains("cudarc") && !dependencies.contains("graph-"));
}

#[test]
fn each_kind_of_fault_is_found() {
    for (path, source) in [
        ("plan/shape.rs", "use crate::executor::Engine;"),
        ("plan/shape.rs", "use crate::Device;"),
        ("plan/shape.rs", "use crate::{executor, plan};"),
        ("plan/mod.rs", "use super::record::Hook;"),
        ("plan/mod.rs", "use crate::device::Device;"),
        ("plan/mod.rs", "struct Job(Box<dyn FnOnce()>);"),
        ("plan/mod.rs", "use cudarc::driver::CudaStream;"),
        ("check/race.rs", "let noun = table::describe(slot);"),
        ("lower/ir.rs", "use crate::driver::Task;"),
        ("lower/ir.rs", "#![allow(unsafe_code)]"),
        ("libraries/nccl/mod.rs", "use crate::driver::Stream;"),
        ("novel.rs", ""),
    ] {
        assert_eq!(faults(Path::new(path), source).len(), 1, "{path}: {source}");
    }
}

/// The modules of `executor/`, from the bottom up, with those of `executor/graph/` in their place.
const EXECUTOR: &str = "pack submission changes history progress callbacks tasks interpreter host \
    streams prefetch backend captures direct nodes instance build update graph tuner trials executable \
    chooser sketch pool cache route runner testing engine mod";

/// The modules of the executor that the module `own` imports, though they are not below it.
fn imports_from_above<'a>(own: &str, source: &'a str) -> Vec<&'a str> {
    let rank = |module: &str| EXECUTOR.split_whitespace().position(|it| it == module);
    let own = rank(own).unwrap_or_else(|| panic!("`{own}` has no place in the executor"));
    let code = source.split("#[cfg(test)]").next().unwrap();
    let paths = code
        .split("super::")
        .skip(1)
        .chain(code.split("executor::").skip(1));
    let names = paths.filter_map(|rest| {
        rest.split(|c: char| !c.is_alphanumeric() && c != '_')
            .next()
    });
    // What is not a module's name comes from a `mod.rs`, which is above all its modules.
    names
        .filter(|name| rank(name).is_none_or(|theirs| theirs >= own))
        .collect()
}

#[test]
fn the_executor_imports_in_one_direction() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("graph-runtime/src/executor");
    for file in rust_files(root)
        .into_iter()
        .filter(|it| !it.ends_with("tests.rs"))
    {
        let own = match file.ends_with("graph/mod.rs") {
            true => "graph",
            false => file.file_stem().unwrap().to_str().unwrap(),
        };
        let source = std::fs::read_to_string(&file).unwrap();
        assert_eq!(
            imports_from_above(own, &source),
            [""; 0],
            "{}",
            file.display()
        );
    }
    let circular = "use super::cache::Cache; use crate::executor::pack::Pack; use super::Engine;";
    assert_eq!(imports_from_above("pool", circular), ["cache", "Engine"]);
}
