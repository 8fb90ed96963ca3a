//! Replacing the provisional addresses of temporaries.

use super::{Access, Plan, span};
use crate::error::{Error, Result, error};
use crate::memory::Provisional;
use std::ops::Range;

/// A node that may be the first to use a temporary.
#[derive(Clone, Copy)]
pub(crate) struct FirstUse {
    pub node: usize,
    pub temporary: u32,
    /// Whether a node on another stream may come first.
    pub has_rivals: bool,
    pub address: u64,
    pub bytes: usize,
}

/// One access of a temporary.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Mention {
    pub node: u32,
    pub access: u32,
    /// Its number among the temporaries that the plan uses.
    pub temporary: u32,
}

/// A table of slices that holds a temporary, so that it can only be uploaded after the move.
pub(crate) struct WaitingTable {
    /// The word and the access that are to name its memory.
    pub word: usize,
    pub access: usize,
    /// The accesses of its slices, which have no words.
    pub rows: Range<usize>,
}

impl Plan {
    fn is_waiting_row(&self, access: usize) -> bool {
        let tables = &self.waiting_tables;
        let table = tables.get(tables.partition_point(|table| table.rows.end <= access));
        table.is_some_and(|table| table.rows.contains(&access))
    }

    /// Moves each mention to its temporary's home.
    pub fn relocate(&mut self, mentions: &[Mention], homes: &[Access]) -> Result<()> {
        for mention in mentions {
            let node = mention.node as usize;
            let home = &homes[mention.temporary as usize];
            let access = &mut self.accesses[mention.access as usize];
            let offset = Provisional::offset_of(access.address);
            // Casting an empty slice may round its address up, past the end.
            if access.bytes > 0 && offset + access.bytes > home.bytes {
                return Err(self.stale(node));
            }
            access.slot = home.slot;
            access.address = home.address + offset;
            if let Some(word) = access.word() {
                // The fill of a large element points into the element, past the access's address.
                let word = &mut self.words[span(node, |node| self.ends[node][0])][word];
                *word = home.address + Provisional::offset_of(*word);
            } else if !self.is_waiting_row(mention.access as usize) {
                let error = error!(Unsupported, "it cannot take a temporary; pass a `Buffer`");
                return Err(error.at(self.label(node)));
            }
        }
        Ok(())
    }

    /// The macro lets no temporary out of its launch, but its hidden interface is safe to call.
    #[cold]
    pub fn stale(&self, node: usize) -> Error {
        error!(InvalidArgument, "the temporary is from another launch").at(self.label(node))
    }
}
