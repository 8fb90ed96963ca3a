//! Splits CUDA C++ into the preprocessor's tokens, without comments.

use std::ops::Range;

pub struct Token<'a> {
    pub text: &'a str,
    pub span: Range<usize>,
}

/// The tokens of each logical line that has any. `<a/b.h>` is one token where it names a header.
pub fn lines(text: &str) -> Vec<Vec<Token<'_>>> {
    let mut lines = Vec::new();
    let mut line = Vec::new();
    let mut start = 0;
    while let Some(first) = text[start..].chars().next() {
        let rest = &text[start..];
        if let Some(len) = blank(rest) {
            start += len;
            continue;
        }
        let len = match first {
            '\n' => {
                lines.push(std::mem::take(&mut line));
                start += 1;
                continue;
            }
            '<' | '"' if expects_header(&line) => header_name(rest).unwrap_or(1),
            '"' | '\'' => quoted(rest, first),
            _ if is_word(first) => word(rest),
            // `operator<<<T>` launches nothing.
            '<' if line.last().is_some_and(|last| last.text == "operator") => 1,
            _ if rest.starts_with("<<<") => 3,
            // As Visual Studio formats a launch.
            _ if rest.starts_with("<< <") => 4,
            _ => first.len_utf8(),
        };
        line.push(Token {
            text: &rest[..len],
            span: start..start + len,
        });
        start += len;
    }
    lines.push(line);
    lines.retain(|line| !line.is_empty());
    lines
}

pub fn texts<'a>(line: &[Token<'a>]) -> Vec<&'a str> {
    line.iter().map(|token| token.text).collect()
}

fn expects_header(line: &[Token<'_>]) -> bool {
    line.first().is_some_and(|first| first.text == "#")
        && matches!(
            texts(line)[..],
            ["#", "include" | "include_next"]
                | ["#", "define", _]
                | ["#", "if" | "elif", .., "("]
                | ["#", .., "__has_include" | "__has_include_next", "("]
        )
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '$')
}

/// The length of the space, comment or line continuation that `rest` starts with.
fn blank(rest: &str) -> Option<usize> {
    match rest.as_bytes() {
        [b'\\', b'\n', ..] => Some(2),
        [b'/', b'*', ..] => Some(rest[2..].find("*/").map_or(rest.len(), |end| end + 4)),
        [b'/', b'/', ..] => {
            let mut ends = rest.match_indices('\n').map(|(end, _)| end);
            let end = ends.find(|&end| !rest[..end].ends_with('\\'));
            Some(end.unwrap_or(rest.len()))
        }
        [b' ' | b'\t' | 0x0b | 0x0c, ..] => Some(1),
        _ => None,
    }
}

fn header_name(rest: &str) -> Option<usize> {
    let close = if rest.starts_with('<') { '>' } else { '"' };
    Some(rest.lines().next()?[1..].find(close)? + 2)
}

/// A literal that is not closed, such as the apostrophe of an `#error`, ends with its line.
fn quoted(rest: &str, quote: char) -> usize {
    let mut characters = rest.char_indices().skip(1);
    while let Some((at, c)) = characters.next() {
        match c {
            '\\' => drop(characters.next()),
            '\n' => return at,
            _ if c == quote => return at + 1,
            _ => {}
        }
    }
    rest.len()
}

/// A name, a number with its `'` separators, or a whole raw string.
fn word(rest: &str) -> usize {
    let is_number = rest.starts_with(|c: char| c.is_ascii_digit());
    let end = rest.find(|c| !(is_word(c) || is_number && c == '\''));
    let (word, after) = rest.split_at(end.unwrap_or(rest.len()));
    let raw_string = || {
        let (delimiter, _) = after.strip_prefix('"')?.split_once('(')?;
        let close = format!("){delimiter}\"");
        Some(after.find(&close)? + close.len())
    };
    match word {
        "R" | "LR" | "uR" | "UR" | "u8R" => word.len() + raw_string().unwrap_or(0),
        _ => word.len(),
    }
}
