//! What is worked out for a new shape or new accesses: inferred edges, the order of the nodes,
//! their races, and the places of temporaries.

mod inference;
mod latest;
mod layout;
mod order;
mod pieces;
mod placement;
mod race;
mod recent;

pub(crate) use inference::Inferences;
pub(crate) use layout::{Layout, Section, Step};
pub(crate) use placement::{Demand, Placements};
pub(crate) use race::RaceCheck;
