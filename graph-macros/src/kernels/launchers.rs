//! Empties the host functions that launch kernels, which most `.cu` files have and NVRTC refuses.
//!
//! Without dynamic parallelism, only host code can hold a `<<<`. The new body is a mark that the
//! runtime looks for in the PTX, where it only appears if device code calls the function after all.

use super::cpp::{self, Token};
use std::collections::BTreeSet;
use std::ops::Range;

const MARK: &str = "{ __graph_launcher;";
const LAUNCHES: [&str; 2] = ["<<<", "<< <"];

pub fn remove(texts: &mut [&mut String]) {
    if !(texts.iter()).any(|text| LAUNCHES.iter().any(|it| text.contains(it))) {
        return;
    }
    // What stands for a launch: `<<<`, and the macros that hold one. Such macros can nest in any order.
    let mut launches = BTreeSet::from(LAUNCHES.map(String::from));
    let mut known = 0;
    while std::mem::replace(&mut known, launches.len()) != launches.len() {
        for text in &mut *texts {
            **text = without_launchers(text, &mut launches);
        }
    }
}

fn without_launchers(text: &str, launches: &mut BTreeSet<String>) -> String {
    let mut edits = Vec::new();
    let mut code = Vec::new();
    // For each open `#if`: where it starts in `code`, and whether its braces are counted already.
    let mut conditions = Vec::<(usize, bool)>::new();
    for mut line in cpp::lines(text) {
        match cpp::texts(&line)[..] {
            ["#", "define", name, ..] => {
                if empty_bodies(&line[3..], launches, &mut edits) {
                    launches.insert(name.to_owned());
                }
            }
            ["#", "if" | "ifdef" | "ifndef", ..] => conditions.push((code.len(), false)),
            ["#", "else" | "elif", ..] => {
                // If one branch opens or closes a block, the other branches do so for the same block.
                if let Some((start, is_counted)) = conditions.last_mut() {
                    *is_counted |= code[*start..].iter().map(nesting).sum::<i32>() != 0;
                }
            }
            ["#", "endif", ..] => drop(conditions.pop()),
            ["#", ..] => {}
            _ => {
                if conditions.iter().any(|&(_, is_counted)| is_counted) {
                    let braces = line.iter_mut().filter(|token| nesting(token) != 0);
                    braces.for_each(|brace| brace.text = "");
                }
                code.extend(line);
            }
        }
    }
    empty_bodies(&code, launches, &mut edits);
    edits.sort_by_key(|(span, _)| span.start);
    let mut edited = String::new();
    let mut copied = 0;
    for (span, replacement) in edits {
        // Lines keep their numbers.
        let line_ends = text[span.clone()].matches('\n');
        edited.extend(
            [&text[copied..span.start], replacement]
                .into_iter()
                .chain(line_ends),
        );
        copied = span.end;
    }
    edited + &text[copied..]
}

/// Adds the edits that empty each host function with a launch. Returns whether a launch is left
/// outside of any function.
fn empty_bodies(
    tokens: &[Token<'_>],
    launches: &BTreeSet<String>,
    edits: &mut Vec<(Range<usize>, &str)>,
) -> bool {
    let is_launch = |token: &Token<'_>| launches.contains(token.text);
    let mut at = 0;
    let mut head = 0;
    let mut is_left = false;
    while let Some(token) = tokens.get(at) {
        if token.text == "{"
            && is_function(&tokens[head..at], tokens[..head].last())
            && let Some(len) = block_len(&tokens[at..])
        {
            let body = &tokens[at + 1..at + len - 1];
            let is_device = |token: &Token<'_>| matches!(token.text, "__global__" | "__device__");
            if body.iter().any(is_launch) && !tokens[head..at].iter().any(is_device) {
                let hosts = tokens[head..at].iter().filter(|it| it.text == "__host__");
                edits.extend(hosts.map(|token| (token.span.clone(), "")));
                edits.push((token.span.clone(), MARK));
                edits.extend(body.iter().map(|token| (token.span.clone(), "")));
            }
            at += len - 1;
        }
        is_left |= is_launch(token);
        at += 1;
        if matches!(token.text, ";" | "{" | "}") {
            head = at;
        }
    }
    is_left
}

/// Whether a block that follows `head` is a function's body.
fn is_function(head: &[Token<'_>], before: Option<&Token<'_>>) -> bool {
    let is_statement = |token: &Token<'_>| matches!(token.text, "if" | "for" | "while" | "switch");
    let ends_list = |last: &Token<'_>| matches!(last.text, ")" | "const" | "noexcept" | "override");
    let has_result = |it: &[Token<'_>]| ends_list(&it[0]) && cpp::texts(&it[1..]) == ["-", ">"];
    let follows_initializer = head.is_empty() && before.is_some_and(|it| it.text == "}");
    (head.last().is_some_and(ends_list) || head.windows(3).any(has_result) || follows_initializer)
        && !head.iter().any(is_statement)
}

fn nesting(token: &Token<'_>) -> i32 {
    i32::from(token.text == "{") - i32::from(token.text == "}")
}

/// The number of tokens up to and with the brace that closes the first.
fn block_len(tokens: &[Token<'_>]) -> Option<usize> {
    let mut depth = 0;
    let closes = |token: &Token<'_>| {
        depth += nesting(token);
        depth == 0
    };
    Some(tokens.iter().position(closes)? + 1)
}
