//! The initializers of a module's variables.

use super::lex::{self, Token};
use super::outline::element_bytes;

/// The first bytes of a `.global` or `.const` variable; the rest are zeros. `None` if there is no
/// such variable, or its initializer has more than a flat list of numbers.
pub(crate) fn initial_bytes(ptx: &str, symbol: &str) -> Option<Vec<u8>> {
    let tokens = lex::tokens(ptx)?;
    let at = tokens.iter().position(|token| token.text == symbol)?;
    let element = tokens[..at].last()?;
    let size = element_bytes(element).filter(|size| (1..=8).contains(size))?;
    let statement = tokens[at..].split(|token| token.text == ";").next()?;
    let values = match statement.split(|token| token.text == "=").nth(1) {
        None => return Some(Vec::new()),
        Some([open, values @ .., _]) if open.text == "{" => values,
        Some(value) => value,
    };
    let mut bytes = Vec::new();
    for value in values.split(|token| token.text == ",") {
        bytes.extend(&bits(value, element.text)?.to_le_bytes()[..size]);
    }
    Some(bytes)
}

/// The bits of a literal in a variable of type `element`, such as `.f32`.
fn bits(literal: &[Token<'_>], element: &str) -> Option<u64> {
    let text: String = literal.iter().map(|token| token.text).collect();
    let text = text.to_ascii_lowercase();
    let hexadecimal = |digits| u64::from_str_radix(digits, 16).ok();
    let float = match text.split_at_checked(2) {
        Some(("0f", digits)) => f32::from_bits(hexadecimal(digits)? as u32).into(),
        Some(("0d", digits)) => f64::from_bits(hexadecimal(digits)?),
        _ if element.starts_with(".f") => text.parse().ok()?,
        Some(("0x", digits)) => return hexadecimal(digits),
        // A leading zero makes it octal, which no compiler writes.
        _ if text != "0" && text.trim_start_matches('-').starts_with('0') => return None,
        _ => return text.parse::<i128>().ok().map(|integer| integer as u64),
    };
    match element {
        ".f32" | ".b32" => Some((float as f32).to_bits().into()),
        ".f64" | ".b64" => Some(float.to_bits()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    fn bytes(declaration: &str) -> Option<Vec<u8>> {
        super::initial_bytes(&format!(".visible .const .align 8 {declaration};"), "w")
    }

    #[test]
    fn numbers_are_read_and_addresses_are_not() {
        assert_eq!(bytes(".b8 w[8]"), Some(vec![]));
        assert_eq!(bytes(".b8 w[8] = {0, 200}"), Some(vec![0, 200]));
        assert_eq!(bytes(".u16 w[2] = {-2, 0x102}"), Some(vec![254, 255, 2, 1]));
        assert_eq!(
            bytes(".f32 w = 0f40400000"),
            Some(3f32.to_le_bytes().into())
        );
        assert_eq!(bytes(".f64 w = -1.5"), Some((-1.5f64).to_le_bytes().into()));
        for unknown in [".u64 w = generic(v)", ".u8 w[2][2] = {{1}, {2}}", ".u8 v"] {
            assert_eq!(bytes(unknown), None, "{unknown}");
        }
    }
}
