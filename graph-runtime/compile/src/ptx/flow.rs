//! Whether a kernel can lose anything when its read-only loads become ordinary ones.
//!
//! ptxas moves `ld.global.nc` ahead of earlier stores and barriers, and cannot do that with an
//! ordinary load. A loop that loads and stores then waits for memory in every pass, and was seen to
//! take five times as long. Where no such load can follow a store, the code stays the same.
//! Elsewhere only a timing tells: a grid-stride loop that goes round once loses nothing.

use std::collections::HashMap;

/// What a statement means for that question. Other statements are left out.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Flow<'a> {
    Label(&'a str),
    /// To a label, or to any label through a table.
    Jump(Option<&'a str>),
    /// The next statement is only reached by a jump.
    Stop,
    /// Something that an ordinary load cannot be moved ahead of.
    Obstacle,
    ReadOnlyLoad,
}

pub(super) fn has_load_behind_obstacle(body: &[Flow<'_>]) -> bool {
    // Blocks of inline assembly can repeat a name.
    let mut labels = HashMap::<Option<&str>, Vec<usize>>::new();
    let mut unvisited = Vec::new();
    for (index, statement) in body.iter().enumerate() {
        match *statement {
            Flow::Label(name) => {
                labels.entry(Some(name)).or_default().push(index);
                labels.entry(None).or_default().push(index);
            }
            Flow::Obstacle => unvisited.push(index),
            Flow::Jump(_) | Flow::Stop | Flow::ReadOnlyLoad => {}
        }
    }
    let mut is_visited = vec![false; body.len()];
    while let Some(index) = unvisited.pop() {
        if index == body.len() || std::mem::replace(&mut is_visited[index], true) {
            continue;
        }
        match body[index] {
            Flow::ReadOnlyLoad => return true,
            Flow::Stop => continue,
            Flow::Jump(target) => unvisited.extend(labels.remove(&target).unwrap_or_default()),
            Flow::Label(_) | Flow::Obstacle => {}
        }
        unvisited.push(index + 1);
    }
    false
}
