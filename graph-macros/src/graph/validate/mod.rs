//! Finds the mistakes that take more than one statement to see.

mod device_bodies;
mod events;

use super::model::{Header, ParsedBody};
use crate::support::{Errors, name_of};
use std::collections::BTreeSet;
use syn::Block;

/// Returns whether the body can be expanded without rustc reporting the same mistakes again.
pub fn check(
    header: &Header,
    block: &Block,
    inactive_names: &BTreeSet<String>,
    parsed: &mut ParsedBody,
    errors: &mut Errors,
) -> bool {
    for (index, stream) in header.streams.iter().enumerate() {
        let name = &stream.name;
        if header.streams[..index]
            .iter()
            .any(|earlier| earlier.name == *name)
        {
            errors.at(
                name,
                format_args!("stream `{name}` is declared twice; remove or rename one"),
            );
        } else if name == "auto" {
            errors.at(
                name,
                "`auto` infers all of a function's edges, so it stands alone; write \
                 `streams(auto)`, and declare streams in a function that it calls",
            );
        } else if !parsed.named_streams.contains(&index) && !inactive_names.contains(&name_of(name))
        {
            errors.at(
                name,
                format_args!(
                    "stream `{name}` is never used; put `#[stream({name})]` on an operation, \
                     or remove it"
                ),
            );
        }
    }
    events::check(header, block, &mut parsed.body, errors);
    device_bodies::check(block, errors)
}
