//! What a variant does before it waits.
//!
//! A kernel that starts early has time to spare, and whatever it leaves until after the wait is on
//! the critical path. So it first does its opening arithmetic, which cannot depend on a predecessor.

use super::lex::Token;
use super::scan::DECLARATIONS;

/// Instructions that only read and write registers.
const ARITHMETIC: &str =
    "add and cvt cvta mad max min mov mul neg not or selp setp shl shr sub xor";
/// Registers whose value depends on when they are read.
const CLOCKS: [&str; 3] = ["%clock", "%globaltimer", "%pm"];

/// The offset just after the last of the body's opening statements that may precede the wait.
pub(super) fn end_of_arithmetic(body: &[Token<'_>]) -> Option<usize> {
    let is_clock = |token: &Token<'_>| CLOCKS.iter().any(|clock| token.text.starts_with(clock));
    let may_precede = |statement: &&[Token<'_>]| match statement {
        [first, ..] if DECLARATIONS.contains(&first.text) => true,
        [first, space, ..] if first.text == "ld" => space.text == ".param",
        [first, modifier, ..] if modifier.text.starts_with('.') => {
            ARITHMETIC.split(' ').any(|name| name == first.text) && !statement.iter().any(is_clock)
        }
        _ => false,
    };
    let statements = body.split_inclusive(|token| token.text == ";");
    Some(statements.take_while(may_precede).last()?.last()?.end())
}

/// The name of the first parameter that can be loaded.
pub(super) fn first_parameter<'a>(header: &[Token<'a>]) -> Option<&'a str> {
    let list = header.split(|token| token.text == ")").next()?;
    let is_opaque = |token: &Token<'_>| token.text.starts_with('.') && token.text.ends_with("ref");
    let is_name = |text: &&str| text.starts_with(|c: char| c.is_alphabetic() || "_$%".contains(c));
    let mut parameters = list.split(|token| token.text == ",");
    let first = parameters.find(|parameter| !parameter.iter().any(is_opaque))?;
    first.iter().map(|token| token.text).find(is_name)
}
