//! What is worked out for a new shape or new accesses: the order of the nodes, and their races.

mod latest;
mod layout;
mod order;
mod pieces;
mod race;

pub(crate) use layout::{Layout, Section, Step};
pub(crate) use race::RaceCheck;
