//! A plan as text, DOT and Mermaid.

use super::Plan;
use super::outline::Line;
use std::fmt::{self, Write};

/// Control characters have no spelling that every viewer shows.
fn printable(text: &str) -> impl Iterator<Item = char> {
    let replace = |c: char| if c.is_control() { '\u{fffd}' } else { c };
    text.chars().map(replace)
}

fn dot_text(text: &str) -> String {
    let escape = |c| match c {
        '"' | '\\' => format!("\\{c}"),
        '&' => "&amp;".to_owned(),
        _ => c.to_string(),
    };
    printable(text).map(escape).collect()
}

/// Mermaid reads HTML, Markdown and its own syntax in labels, so only plain characters stay.
fn mermaid_text(text: &str) -> String {
    let escape = |c: char| match c.is_alphanumeric() || matches!(c, ' ' | ',' | '.' | '/') {
        true => c.to_string(),
        false => format!("#{};", c as u32),
    };
    let text: String = printable(text).map(escape).collect();
    // Its lexer takes any line with `direction LR` for that statement, even inside quotes.
    text.replace("direction ", "direction#32;")
}

/// Writes each line of an outline at its depth.
fn indented(lines: &[Line<'_>], mut depth: usize, render: impl Fn(&Line<'_>) -> String) -> String {
    let mut out = String::new();
    for line in lines {
        depth -= usize::from(matches!(line, Line::Close));
        let text = render(line);
        if !text.is_empty() {
            let _ = writeln!(out, "{:indent$}{text}", "", indent = 2 * depth);
        }
        depth += usize::from(matches!(line, Line::Open(..)));
    }
    out
}

/// The index of a box and its lines of text.
fn label(index: usize, text: &[String], escape: fn(&str) -> String, separator: &str) -> String {
    let lines = Vec::from_iter(text.iter().map(|line| escape(line)));
    format!("{index}{} {}", escape(":"), lines.join(separator))
}

impl Plan {
    /// The plan in Graphviz's language. In a large plan, repeated runs of nodes become one box.
    pub fn to_dot(&self) -> String {
        let outline = self.outline(false);
        let mut dot = "digraph {\n".to_owned();
        dot += "  graph [fontname=\"sans-serif\", labeljust=l, style=rounded, color=gray50];\n";
        dot += "  node [fontname=\"sans-serif\", shape=box];\n";
        dot += &indented(&outline.lines, 1, |line| match line {
            Line::Open(cluster, name) => {
                let name = dot_text(name);
                format!("subgraph cluster_{cluster} {{ label=\"{name}\";")
            }
            Line::Close => "}".to_owned(),
            Line::Box(index, text) => {
                let label = label(*index, text, dot_text, "\\n");
                format!("n{index} [label=\"{label}\"];")
            }
        });
        for (from, to) in outline.edges {
            dot += &format!("  n{from} -> n{to};\n");
        }
        dot + "}\n"
    }

    /// The plan as a Mermaid flowchart, folded like [`to_dot`](Self::to_dot).
    pub fn to_mermaid(&self) -> String {
        let outline = self.outline(false);
        let mut chart = "flowchart TD\n".to_owned();
        chart += &indented(&outline.lines, 1, |line| match line {
            Line::Open(cluster, name) => {
                format!("subgraph c{cluster} [\"{}\"]", mermaid_text(name))
            }
            Line::Close => "end".to_owned(),
            Line::Box(index, text) => {
                let label = label(*index, text, mermaid_text, "<br>");
                format!("n{index}[\"{label}\"]")
            }
        });
        for (from, to) in outline.edges {
            chart += &format!("  n{from} --> n{to}\n");
        }
        chart
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outline = self.outline(f.alternate());
        let mut after = vec![Vec::new(); self.nodes.len()];
        for &(from, to) in &outline.edges {
            after[to].push(from);
        }
        let text = indented(&outline.lines, 0, |line| match line {
            Line::Open(_, name) => format!("{name}:"),
            Line::Close => String::new(),
            Line::Box(index, text) => {
                let label = label(*index, text, |text| printable(text).collect(), ", ");
                match &after[*index][..] {
                    [] => label,
                    earlier => format!("{label}, after {earlier:?}"),
                }
            }
        });
        f.write_str(text.trim_end())
    }
}
