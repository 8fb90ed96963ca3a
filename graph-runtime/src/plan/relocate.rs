//! Replacing the provisional addresses of temporaries.

use super::{Access, Plan, span};
use crate::error::{Error, Result, error};
use crate::memory::{Provisional, Slot};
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

/// One access of a temporary, and the word among the node's parameters that points there.
#[derive(Clone, Copy)]
pub(crate) struct Mention {
    pub node: u32,
    pub temporary: u32,
    access: u32,
    /// `None` for a row of a table.
    word: Option<u32>,
    address: u64,
    /// What the word holds: the address, or for a fill of large elements a place in the first.
    value: u64,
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

    /// Finds the accesses to `slot`, whose addresses are provisional, in the order of the nodes.
    pub fn mentions(&self, slot: Slot) -> Result<Vec<Mention>> {
        let mut mentions = Vec::<Mention>::new();
        for node in 0..self.len() {
            let accesses = self.access_span(node);
            for index in accesses.clone() {
                let access = &self.accesses[index];
                let Some(place) = Provisional::of(access.address).filter(|_| access.slot == slot)
                else {
                    continue;
                };
                let row = Mention {
                    node: node as u32,
                    temporary: place.index as u32,
                    access: index as u32,
                    word: None,
                    address: access.address,
                    value: access.address,
                };
                if self.is_waiting_row(index) {
                    mentions.push(row);
                    continue;
                }
                let words = span(node, |node| self.ends[node][0]);
                let Some(word) = access.word().map(|word| words.start + word) else {
                    let error = error!(Unsupported, "it cannot take a temporary; pass a `Buffer`");
                    return Err(error.at(self.label(node)));
                };
                mentions.push(Mention {
                    word: Some(word as u32),
                    value: self.words[word],
                    ..row
                });
            }
        }
        Ok(mentions)
    }

    /// Whether `mentions`, from a plan with the same `ends`, are this one's too.
    pub fn has_mentions(&self, slot: Slot, mentions: &[Mention]) -> bool {
        let holds = |it: &Mention| {
            let access = &self.accesses[it.access as usize];
            (access.slot, access.address) == (slot, it.address)
                && match it.word {
                    Some(word) => self.words[word as usize] == it.value,
                    None => self.is_waiting_row(it.access as usize),
                }
        };
        let all = (self.accesses.iter()).filter(|it| it.slot == slot && it.address != 0);
        mentions.iter().all(holds) && all.count() == mentions.len()
    }

    /// Moves each mention to its temporary's home.
    pub fn relocate(&mut self, mentions: &[Mention], homes: &[Access]) -> Result<()> {
        for mention in mentions {
            let home = &homes[mention.temporary as usize];
            let start = Provisional::start_of(mention.temporary as usize);
            let (access, offset) = (
                &mut self.accesses[mention.access as usize],
                mention.address - start,
            );
            // Casting an empty slice may round its address up, past the end.
            if access.bytes > 0 && offset + access.bytes > home.bytes {
                return Err(self.stale(mention));
            }
            (access.slot, access.address) = (home.slot, home.address + offset);
            if let Some(word) = mention.word {
                self.words[word as usize] = home.address + (mention.value - start);
            }
        }
        Ok(())
    }

    /// The macro lets no temporary out of its launch, but its hidden interface is safe to call.
    #[cold]
    pub fn stale(&self, mention: &Mention) -> Error {
        let error = error!(InvalidArgument, "the temporary is from another launch");
        error.at(self.label(mention.node as usize))
    }
}
