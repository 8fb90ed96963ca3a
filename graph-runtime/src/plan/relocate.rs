//! Replacing the provisional addresses of temporaries.

use super::{Access, FillHeader, Kind, Plan, span};
use crate::error::{Error, Result, error};
use crate::memory::Provisional;
use std::mem::offset_of;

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
    word: u32,
    address: u64,
    /// What the word holds: the address, or for a fill of large elements a place in the first.
    value: u64,
}

impl Plan {
    /// Finds the accesses to `slot`, whose addresses are provisional, in the order of the nodes.
    ///
    /// An access's word is found by its value, so that a kernel call need not record where it is. If
    /// a plain value happens to equal such an address, the launch is refused.
    pub fn mentions(&self, slot: u32) -> Result<Vec<Mention>> {
        let mut mentions = Vec::<Mention>::new();
        for node in 0..self.len() {
            let accesses = self.accesses_of(node);
            for (nth, access) in accesses.iter().enumerate() {
                let Some(place) = Provisional::of(access.address).filter(|_| access.slot == slot)
                else {
                    continue;
                };
                // Arguments with one address have their words in the order of their accesses.
                let twins = |within: &[Access]| {
                    (within.iter().filter(|it| it.address == access.address)).count()
                };
                let words = span(node, |node| self.ends[node][0]);
                let mut equal = words.clone().filter(|&at| self.words[at] == access.address);
                let word = match self.kind(node) {
                    Kind::Fill => Some(words.start + offset_of!(FillHeader, to) / 8),
                    _ if equal.clone().count() != twins(accesses) => None,
                    _ => equal.nth(twins(&accesses[..nth])),
                };
                let Some(word) = word else {
                    let error = error!(
                        Unsupported,
                        "a temporary's address cannot be told from the other arguments; pass a \
                         `Buffer`"
                    );
                    return Err(error.at(self.label(node)));
                };
                mentions.push(Mention {
                    node: node as u32,
                    temporary: place.index as u32,
                    access: (self.access_span(node).start + nth) as u32,
                    word: word as u32,
                    address: access.address,
                    value: self.words[word],
                });
            }
        }
        Ok(mentions)
    }

    /// Whether `mentions`, from a plan with the same `ends`, are this one's too.
    pub fn has_mentions(&self, slot: u32, mentions: &[Mention]) -> bool {
        let holds = |it: &Mention| {
            let access = &self.accesses[it.access as usize];
            (access.slot, access.address) == (slot, it.address)
                && self.words[it.word as usize] == it.value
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
            if offset + access.bytes > home.bytes {
                return Err(self.stale(mention));
            }
            (access.slot, access.address) = (home.slot, home.address + offset);
            self.words[mention.word as usize] = home.address + (mention.value - start);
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
