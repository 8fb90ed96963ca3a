//! What is worked out for a new shape or new accesses: inferred edges, the order of the nodes,
//! their races, and the places of temporaries.

mod arena;
mod inference;
mod layout;
mod order;
mod pieces;
mod placement;
mod race;
mod recent;
mod touches;

pub(crate) use inference::Inferences;
pub(crate) use layout::{Layout, Section, Step};
pub(crate) use placement::{Demand, Placements, Usage};
pub(crate) use race::RaceCheck;

#[cfg(test)]
#[path = "../../tests/unit/check.rs"]
mod tests;
