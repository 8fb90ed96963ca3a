//! Splits PTX into tokens, without comments.

/// A name, number, directive or modifier (with its dot), a string, or one punctuation character.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Token<'a> {
    pub text: &'a str,
    pub start: usize,
}

impl Token<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$')
}

/// `None` if a comment or string never ends, or there is non-ASCII text outside of them.
pub(super) fn tokens(ptx: &str) -> Option<Vec<Token<'_>>> {
    let mut tokens = Vec::new();
    let mut start = 0;
    while start < ptx.len() {
        let rest = &ptx[start..];
        let (len, keep) = match rest.as_bytes() {
            [b'/', b'/', ..] => (rest.find('\n').unwrap_or(rest.len()), false),
            [b'/', b'*', ..] => (rest[2..].find("*/")? + 4, false),
            [b'"', ..] => (rest[1..].find('"')? + 2, true),
            [byte, ..] if byte.is_ascii_whitespace() => (1, false),
            [byte, ..] if !byte.is_ascii() => return None,
            bytes @ [byte, ..] if is_word(*byte) || matches!(byte, b'.' | b'%') => {
                (word_len(bytes), true)
            }
            _ => (1, true),
        };
        if keep {
            tokens.push(Token {
                text: &rest[..len],
                start,
            });
        }
        start += len;
    }
    Some(tokens)
}

/// A word runs through `::`, as in `.shared::cta`.
fn word_len(bytes: &[u8]) -> usize {
    let mut len = 1;
    loop {
        match bytes[len..] {
            [b':', b':', ..] => len += 2,
            [byte, ..] if is_word(byte) => len += 1,
            _ => return len,
        }
    }
}
