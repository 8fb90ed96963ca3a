//! Resolves `#include`s as nvcc does.
//!
//! NVRTC finds a header in memory by its exact spelling, whichever file asks. So each file gets one
//! name that nothing else spells, and each `#include` that leads to it is rewritten to that name.
//! The rest are left to the toolkit's folders when the kernel compiles.

use super::cpp;
use super::files::File;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Headers that the toolkit's own include from the host's C library.
const C_HEADERS: &str = "assert.h float.h limits.h math.h stddef.h stdint.h stdio.h stdlib.h \
    string.h";

/// Where an `#include` looks after the folder of its own file.
pub struct SearchPath {
    pub folders: Vec<PathBuf>,
    /// Files that are found by their names.
    pub listed: Vec<PathBuf>,
}

/// A source and all that it can include, as NVRTC is to get them.
pub struct Resolved {
    pub text: String,
    /// Each with its name.
    pub headers: Vec<(String, String)>,
    /// Every header that was read.
    pub paths: Vec<PathBuf>,
}

pub fn resolve(source: &File, search: &SearchPath, options: &[String], root: &Path) -> Resolved {
    let mut resolver = Resolver {
        search,
        root,
        headers: Vec::new(),
        computing: Vec::new(),
        defined: Vec::new(),
    };
    for option in options {
        if let Some(rest) = option
            .strip_prefix("--pre-include")
            .or(option.strip_prefix("-include"))
        {
            let name = rest.trim_start_matches([' ', '=']);
            resolver.computing.push(root.join("option"));
            resolver.defined.push(format!("\"{name}\""));
        } else if let Some((_, value)) = option.split_once('=')
            && value.starts_with(['"', '<'])
        {
            resolver.defined.push(value.to_owned());
        }
    }
    let text = resolver.rewrite(source);
    let aliases = resolver.aliases(options);
    let paths = resolver.headers.iter().map(|it| it.path.clone()).collect();
    let headers = resolver.headers.into_iter().map(|it| (it.name, it.text));
    Resolved {
        text,
        headers: headers.chain(aliases).collect(),
        paths,
    }
}

struct Header {
    path: PathBuf,
    /// What two paths have in common if they are one header.
    identity: PathBuf,
    name: String,
    text: String,
}

struct Resolver<'a> {
    search: &'a SearchPath,
    root: &'a Path,
    headers: Vec<Header>,
    /// The files that have an `#include MACRO`.
    computing: Vec<PathBuf>,
    /// The header names that macros stand for, with their quotes or brackets.
    defined: Vec<String>,
}

/// What stands between a header name's quotes or brackets.
fn inner(spelling: &str) -> Option<&str> {
    spelling.strip_prefix(['"', '<'])?.strip_suffix(['"', '>'])
}

impl Resolver<'_> {
    /// The files that `spelling` can mean in `includer`, from the first choice on.
    fn candidates(&self, spelling: &str, includer: &Path) -> Vec<PathBuf> {
        let Some(name) = inner(spelling) else {
            return Vec::new();
        };
        let beside = includer.parent().filter(|_| spelling.starts_with('"'));
        let folders = self.search.folders.iter().map(PathBuf::as_path);
        let listed = self.search.listed.iter();
        let listed = listed.filter(|path| path.file_name() == Some(name.as_ref()));
        beside
            .into_iter()
            .chain(folders)
            .map(|folder| folder.join(name))
            .chain(listed.cloned())
            .filter_map(|path| File::locate(&path))
            .collect()
    }

    fn rewrite(&mut self, file: &File) -> String {
        let mut rewritten = String::new();
        let mut copied = 0;
        let mut replace = |token: &cpp::Token<'_>, text: &str| {
            rewritten.extend([&file.text[copied..token.span.start], text]);
            copied = token.span.end;
        };
        for line in cpp::lines(&file.text) {
            let texts = cpp::texts(&line);
            for (index, token) in line.iter().enumerate() {
                let mut candidates = match texts[..index] {
                    ["#", "include" | "include_next"]
                    | ["#", "if" | "elif", .., "__has_include", "("]
                        if inner(token.text).is_none() =>
                    {
                        self.computing.push(file.path.clone());
                        continue;
                    }
                    ["#", "define", _] if inner(token.text).is_some() => {
                        self.defined.push(token.text.to_owned());
                        continue;
                    }
                    // In a condition, a header's name may go to a macro around `__has_include`.
                    ["#", "include" | "include_next"]
                    | ["#", "if" | "elif", .., "("]
                    | ["#", .., "__has_include" | "__has_include_next", "("] => {
                        self.candidates(token.text, &file.path)
                    }
                    _ => continue,
                };
                let keyword = &line[index - 1 - usize::from(texts[index - 1] == "(")];
                if let "include_next" | "__has_include_next" = keyword.text {
                    let is_beside = |path: &PathBuf| path.parent() == file.path.parent();
                    let own = candidates.iter().rposition(is_beside);
                    candidates.drain(..own.map_or(0, |own| own + 1));
                    replace(keyword, keyword.text.trim_end_matches("_next"));
                }
                if let Some(name) = candidates.first().and_then(|path| self.embed(path)) {
                    replace(token, &format!("\"{name}\""));
                }
            }
        }
        rewritten + &file.text[copied..]
    }

    /// Adds a header with all that it includes, and returns its name.
    fn embed(&mut self, path: &Path) -> Option<String> {
        if let Some(known) = self.headers.iter().find(|known| known.path == path) {
            return Some(known.name.clone());
        }
        let file = File::read(path)?;
        // A link includes from its own folder, but `#pragma once` sees through it.
        let is_once = |line: &Vec<_>| cpp::texts(line) == ["#", "pragma", "once"];
        let identity = match cpp::lines(&file.text).iter().any(is_once) {
            true => path.canonicalize().ok()?,
            false => path.to_owned(),
        };
        if let Some(known) = self.headers.iter().find(|it| it.identity == identity) {
            return Some(known.name.clone());
        }
        let index = self.headers.len();
        // With no folder in its name, NVRTC would search the working directory for its includes.
        // For nvcc the header becomes a file of this name.
        let name = format!("__graph_headers/__graph_{index}");
        self.headers.push(Header {
            path: path.to_owned(),
            identity,
            name: name.clone(),
            text: String::new(),
        });
        let shown = path.strip_prefix(self.root).unwrap_or(path);
        let shown = shown.to_string_lossy().replace('\\', "/");
        let shown = shown.replace('"', "\\\"").replace('\n', "\\n");
        self.headers[index].text = format!("#line 1 \"{shown}\"\n{}", self.rewrite(&file));
        Some(name)
    }

    /// Headers under their own spellings, for the includes that cannot be rewritten. There are as
    /// few as can be, because one would also hide a header of the toolkit with that spelling.
    fn aliases(&mut self, options: &[String]) -> BTreeMap<String, String> {
        let mut aliases = BTreeMap::new();
        let mut tried = None;
        // A header that is found here can bring more macros, and more includes of them.
        while tried.replace(self.headers.len()) != Some(self.headers.len()) {
            for includer in self.computing.clone() {
                for spelling in self.defined.clone() {
                    let found = self.candidates(&spelling, &includer);
                    let found = found.first().and_then(|path| self.embed(path));
                    let (Some(spelling), Some(name)) = (inner(&spelling), found) else {
                        continue;
                    };
                    let text = format!("#include \"{name}\"\n");
                    let known = aliases.entry(spelling.to_owned()).or_insert(text.clone());
                    if *known != text {
                        *known = "#error a macro names this header, and it means different files \
                            in different folders; include it without the macro\n"
                            .to_owned();
                    }
                }
            }
            for path in &self.search.listed {
                let spelling = path.file_name().unwrap_or_default().to_string_lossy();
                let is_needed = !self.computing.is_empty()
                    || !spelling.contains('.')
                    || C_HEADERS.split(' ').any(|name| name == spelling)
                    || options.iter().any(|option| option.contains(&*spelling));
                if is_needed && let Some(name) = self.embed(path) {
                    let text = format!("#include \"{name}\"\n");
                    aliases.entry(spelling.into_owned()).or_insert(text);
                }
            }
        }
        aliases
    }
}
