//! Giving the temporaries of a plan their offsets in the arena.
//!
//! A temporary takes over another's bytes only if the plan's own edges put every user of the old one
//! before every user of the new one. So sharing needs no edge and makes no race.

use super::order::Order;
use super::recent::Recent;
use crate::error::Result;
use crate::memory::Slot;
use crate::plan::{Kind, Mention, Plan, Shape};
use smallvec::SmallVec;
use std::ops::Range;

/// The bytes that a temporary needs in the arena, and how many nodes were recorded before it.
pub(crate) type Demand = [u64; 2];

pub(crate) struct Placement {
    shape: Shape,
    ends: Vec<[u32; 2]>,
    demands: Vec<Demand>,
    pub mentions: Vec<Mention>,
    pub offsets: Vec<u64>,
    pub bytes: u64,
    /// In the order of the nodes: a node, a temporary of which it may be the first user, and whether
    /// another node may be.
    pub first_uses: Vec<(u32, u32, bool)>,
}

#[derive(Default)]
pub(crate) struct Placements(Recent<Placement>);

impl Placements {
    /// The temporaries have their provisional addresses in `slot`.
    pub fn of(&mut self, plan: &Plan, slot: Slot, demands: &[Demand]) -> Result<&Placement> {
        let fits = |known: &Placement| {
            known.demands == demands
                && known.ends == plan.ends
                && known.shape == plan.shape
                && plan.has_mentions(slot, &known.mentions)
        };
        (self.0).find_or_add(plan.len(), fits, || {
            place(plan, plan.mentions(slot)?, demands)
        })
    }
}

/// The first and the last user of a temporary on each chain that uses it.
#[derive(Clone, Default)]
struct Users(SmallVec<[[u32; 2]; 2]>);

impl Users {
    fn add(&mut self, [first, last]: [u32; 2], order: &Order) {
        let chain = order.chain_of(first);
        match (self.0.iter_mut()).find(|known| order.chain_of(known[0]) == chain) {
            Some(known) => *known = [known[0].min(first), known[1].max(last)],
            None => self.0.push([first, last]),
        }
    }

    fn precede(&self, later: &Self, order: &Order) -> bool {
        let precedes_all = |last| (later.0.iter()).all(|&[first, _]| order.precedes(last, first));
        self.0.iter().all(|&[_, last]| precedes_all(last))
    }
}

/// The first and last node of each loop that the GPU runs, in the order of their starts.
fn device_loops(plan: &Plan) -> Vec<[u32; 2]> {
    let (mut loops, mut open) = (Vec::new(), Vec::new());
    for node in 0..plan.len() {
        let kind = plan.kind(node);
        if matches!(kind, Kind::While { .. } | Kind::Select) {
            open.push(node);
        } else if kind == Kind::End
            && let Some(head) = open.pop()
            && plan.kind(head) != Kind::Select
        {
            loops.push([head as u32, node as u32]);
        }
    }
    loops.sort_unstable();
    loops
}

fn place(plan: &Plan, mentions: Vec<Mention>, demands: &[Demand]) -> Result<Placement> {
    let order = Order::of(&plan.shape)?;
    let loops = device_loops(plan);
    let mut users = vec![Users::default(); demands.len()];
    let mut by_first_use = Vec::new();
    for mention @ &Mention {
        node, temporary, ..
    } in &mentions
    {
        let users = users
            .get_mut(temporary as usize)
            .ok_or_else(|| plan.stale(mention))?;
        if users.0.is_empty() {
            by_first_use.push(temporary);
        }
        // What was made before a loop keeps its values from pass to pass, so all of the loop uses it.
        let [_, made_at] = demands[temporary as usize];
        let later_loops = &loops[loops.partition_point(|&[head, _]| u64::from(head) < made_at)..];
        let mut started = later_loops.iter().take_while(|&&[head, _]| head <= node);
        let whole_loop = started.find(|&&[_, end]| node <= end);
        users.add(*whole_loop.unwrap_or(&[node, node]), &order);
    }
    let mut arena = Arena::default();
    let mut offsets = vec![0; users.len()];
    let mut first_uses = Vec::new();
    for temporary in by_first_use {
        let (index, own) = (temporary as usize, &users[temporary as usize]);
        let is_over = |tenant: usize| users[tenant].precede(own, &order);
        offsets[index] = arena.take(demands[index][0], index, is_over);
        if let [[first, _]] = own.0[..] {
            first_uses.push((first, temporary, false));
        }
    }
    // The first user on a chain may be in an arm that is not taken, so any of these may come first.
    let has_rivals = |it: &&Mention| users[it.temporary as usize].0.len() > 1;
    first_uses.extend((mentions.iter().filter(has_rivals)).map(|it| (it.node, it.temporary, true)));
    first_uses.sort_unstable();
    Ok(Placement {
        shape: plan.shape.clone(),
        ends: plan.ends.clone(),
        demands: demands.to_vec(),
        mentions,
        offsets,
        bytes: arena.len(),
        first_uses,
    })
}

/// Adjacent ranges from offset 0 on, each with the latest temporary that had it. That one follows
/// all that had it before, so no other matters.
#[derive(Default)]
struct Arena(Vec<(Range<u64>, usize)>);

impl Arena {
    fn len(&self) -> u64 {
        self.0.last().map_or(0, |(range, _)| range.end)
    }

    /// Gives `tenant` the lowest `bytes` bytes whose tenants are over, and returns their offset.
    fn take(&mut self, bytes: u64, tenant: usize, is_over: impl Fn(usize) -> bool) -> u64 {
        if bytes == 0 {
            return 0;
        }
        let (mut start, mut parts) = (0, 0..0);
        for (index, (range, old)) in self.0.iter().enumerate() {
            parts.end = index + 1;
            if !is_over(*old) {
                (start, parts.start) = (range.end, parts.end);
            } else if range.end - start >= bytes {
                break;
            }
        }
        let end = start + bytes;
        let last = self.0[parts.clone()].last();
        let rest = last.map(|(range, old)| (end..range.end, *old));
        let rest = rest.filter(|(range, _)| !range.is_empty());
        (self.0).splice(parts, [(start..end, tenant)].into_iter().chain(rest));
        start
    }
}
