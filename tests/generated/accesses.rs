//! Chooses what the operations touch: as much as they can without a race in any run.

use crate::model::Node;
use crate::syntax::{BUFFERS, Operation};
use fastrand::Rng;
use std::collections::BTreeSet;

/// Another operation that can run beside one, with the buffers behind the names of each.
type Neighbour = (usize, [usize; 4], [usize; 4]);

pub fn choose(rng: &mut Rng, is_configured_out: &[bool], runs: &[Vec<Node>]) -> Vec<Operation> {
    let count = is_configured_out.len();
    // What no run reaches stays harmless, since the macro may rightly find a race there, unless
    // it is configured out.
    let mut neighbours = vec![None::<BTreeSet<Neighbour>>; count];
    for (nodes, later) in runs
        .iter()
        .flat_map(|run| run.iter().map(move |node| (run, node)))
    {
        let Some(ours) = later.operation else {
            continue;
        };
        neighbours[ours].get_or_insert_default();
        for earlier in later.unordered.iter().map(|&earlier| &nodes[earlier]) {
            let mut arms = earlier.arms.iter().zip(&later.arms);
            let is_exclusive = arms.any(|(a, b)| a.0 == b.0 && a.1 != b.1);
            if let Some(theirs) = earlier.operation.filter(|_| !is_exclusive) {
                let mut note =
                    |at: usize, neighbour| neighbours[at].get_or_insert_default().insert(neighbour);
                note(ours, (theirs, later.buffers, earlier.buffers));
                note(theirs, (ours, earlier.buffers, later.buffers));
            }
        }
    }
    let mut operations = vec![Operation::Harmless; count];
    // Callees come last, or they would leave little to their callers.
    for (index, neighbours) in neighbours.iter().enumerate().rev() {
        let Some(neighbours) = neighbours else {
            if is_configured_out[index] {
                operations[index] = candidate(rng);
            }
            continue;
        };
        for _ in 0..8 {
            operations[index] = candidate(rng);
            if !neighbours
                .iter()
                .any(|neighbour| races(&operations, index, neighbour))
            {
                break;
            }
            operations[index] = Operation::Harmless;
        }
    }
    operations
}

fn candidate(rng: &mut Rng) -> Operation {
    let name = rng.usize(..BUFFERS.len());
    match rng.u32(..5) {
        0 => Operation::Read(name),
        1 => Operation::Fill(name),
        2 => Operation::Copy(name, (name + rng.usize(1..BUFFERS.len())) % BUFFERS.len()),
        _ => Operation::Write(name),
    }
}

fn races(operations: &[Operation], index: usize, &(other, ours, theirs): &Neighbour) -> bool {
    let others = operations[other].accesses();
    operations[index].accesses().iter().any(|&(a, a_writes)| {
        (others.iter()).any(|&(b, b_writes)| ours[a] == theirs[b] && (a_writes || b_writes))
    })
}
