//! A plan as text, DOT and Mermaid.

use super::Plan;
use super::outline::Line;
use std::fmt::{self, Write};

/// Control characters have no spelling that every viewer shows.
fn printable(text: &str) -> impl Iterator<Item = char> {
    text.chars().map(|c| {
        if c.is_control() {
            char::REPLACEMENT_CHARACTER
        } else {
            c
        }
    })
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
    let is_plain = |c: char| c.is_alphanumeric() || matches!(c, ' ' | ',' | '.' | '/');
    let text: String = printable(text)
        .map(|c| {
            if is_plain(c) {
                c.to_string()
            } else {
                format!("#{};", c as u32)
            }
        })
        .collect();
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

fn join(index: usize, text: &[String], escape: fn(&str) -> String, separator: &str) -> String {
    format!(
        "{index}{} {}",
        escape(":"),
        text.iter()
            .map(|line| escape(line))
            .collect::<Vec<_>>()
            .join(separator)
    )
}

impl Plan {
    /// The plan in Graphviz's language. In a large plan, repeated runs of nodes become one box.
    pub fn to_dot(&self) -> String {
        let outline = self.outline(false);
        let mut dot = "digraph {\n".to_owned();
        dot += "  graph [fontname=\"sans-serif\", labeljust=l, style=rounded, color=gray50];\n";
        dot += "  node [fontname=\"sans-serif\", shape=box];\n";
        dot += &indented(&outline.lines, 1, |line| match line {
            Line::Open(cluster, name) => format!(
                "subgraph cluster_{cluster} {{ label=\"{}\";",
                dot_text(name)
            ),
            Line::Close => "}".to_owned(),
            Line::Box(index, text) => format!(
                "n{index} [label=\"{}\"];",
                join(*index, text, dot_text, "\\n")
            ),
        });
        dot.extend(
            outline
                .edges
                .iter()
                .map(|(from, to)| format!("  n{from} -> n{to};\n")),
        );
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
                format!("n{index}[\"{}\"]", join(*index, text, mermaid_text, "<br>"))
            }
        });
        chart.extend(
            outline
                .edges
                .iter()
                .map(|(from, to)| format!("  n{from} --> n{to}\n")),
        );
        chart
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outline = self.outline(f.alternate());
        let mut after = vec![Vec::new(); self.nodes.len()];
        outline
            .edges
            .iter()
            .for_each(|&(from, to)| after[to].push(from));
        let text = indented(&outline.lines, 0, |line| match line {
            Line::Open(_, name) => format!("{name}:"),
            Line::Close => String::new(),
            Line::Box(index, text) => {
                let text = join(*index, text, |text| printable(text).collect(), ", ");
                if after[*index].is_empty() {
                    text
                } else {
                    format!("{text}, after {:?}", after[*index])
                }
            }
        });
        f.write_str(text.trim_end())
    }
}
