//! Giving the temporaries of a plan their offsets in the arena.
//!
//! A temporary takes over another's bytes only if the plan's own edges put every user of the old one
//! before every user of the new one. So sharing needs no edge and makes no race.

use super::arena::{Arena, Vacancy};
use super::order::Order;
use super::recent::{Recent, room_for};
use crate::error::Result;
use crate::plan::{Kind, Mention, Plan, Shape};
use smallvec::SmallVec;

/// The temporaries that a plan uses, numbered in the order of their first mentions.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Usage {
    pub demands: Vec<Demand>,
    /// In the order of the nodes.
    pub mentions: Vec<Mention>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Demand {
    /// 0 for a temporary that lies outside the arena.
    pub bytes: u64,
    /// How many nodes were recorded before the temporary was made.
    pub made_at: u32,
}

#[derive(Default)]
pub(crate) struct Placement {
    pub offsets: Vec<u64>,
    pub bytes: u64,
    /// In the order of the nodes: a node, a temporary of which it may be the first user, and whether
    /// another node may be.
    pub first_uses: Vec<(u32, u32, bool)>,
}

#[derive(Default)]
pub(crate) struct Placements(Recent<(Shape, Usage, Placement)>);

impl Placements {
    pub fn of(&mut self, plan: &Plan, usage: &Usage) -> Result<&Placement> {
        let Self(recent) = self;
        if !recent.recall(|known| known.1 == *usage && known.0 == plan.shape) {
            let placement = place(plan, &Order::of(&plan.shape)?, usage);
            *recent.add(room_for(plan)) = (plan.shape.clone(), usage.clone(), placement);
        }
        Ok(&recent.0[0].2)
    }
}

/// The first and the last user of a temporary on each chain that uses it, in the order of the chains.
#[derive(Clone, Default)]
struct Users(SmallVec<[[u32; 2]; 2]>);

impl Users {
    fn add(&mut self, [first, last]: [u32; 2], order: &Order) {
        let chain_of = |&[first, _]: &[u32; 2]| order.chain_of(first);
        let chain = order.chain_of(first);
        match self.0.binary_search_by_key(&chain, chain_of) {
            Ok(at) => self.0[at] = [self.0[at][0].min(first), self.0[at][1].max(last)],
            Err(at) => self.0.insert(at, [first, last]),
        }
    }

    fn first(&self) -> u32 {
        self.0.iter().map(|&[first, _]| first).min().unwrap_or(0)
    }

    fn last(&self) -> u32 {
        self.0.iter().map(|&[_, last]| last).max().unwrap_or(0)
    }

    fn precede(&self, later: &Self, order: &Order) -> bool {
        let mut lasts = self.0.iter().map(|&[_, last]| last);
        lasts.all(|last| later.0.iter().all(|it| order.precedes(last, it[0])))
    }
}

/// The first and last node of each loop that the GPU runs, in the order of their starts.
fn device_loops(plan: &Plan) -> Vec<[u32; 2]> {
    let mut loops = Vec::new();
    let mut open = Vec::new();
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

fn find_users(plan: &Plan, order: &Order, usage: &Usage) -> Vec<Users> {
    let mut users = vec![Users::default(); usage.demands.len()];
    let mut later_loops = device_loops(plan).into_iter().peekable();
    // The loops around the current node, the outermost first.
    let mut around = Vec::new();
    for mention in &usage.mentions {
        let node = mention.node;
        while let Some(started) = later_loops.next_if(|&[head, _]| head <= node) {
            around.push(started);
        }
        around.retain(|&[_, end]| node <= end);
        // What was made before a loop keeps its values from pass to pass, so all of the loop uses it.
        let made_at = usage.demands[mention.temporary as usize].made_at;
        let whole_loop = around.iter().find(|&&[head, _]| made_at <= head);
        users[mention.temporary as usize].add(*whole_loop.unwrap_or(&[node, node]), order);
    }
    users
}

/// The plan gives the kinds of the nodes, and `order` their edges.
pub(super) fn place(plan: &Plan, order: &Order, usage: &Usage) -> Placement {
    let users = find_users(plan, order, usage);
    let chain_of = |temporary: usize| order.chain_of(users[temporary].first());
    let in_arena = (0..users.len()).filter(|&temporary| usage.demands[temporary].bytes > 0);
    let mut by_last_use = Vec::from_iter(in_arena.clone().map(|it| (users[it].last(), it)));
    by_last_use.sort_unstable();
    let mut by_last_use = by_last_use.into_iter().peekable();
    let mut arena = Arena::default();
    let mut offsets = vec![0; users.len()];
    for new in in_arena {
        // One that ends before this one begins was mentioned earlier, and so has its offset.
        let first = users[new].first();
        while let Some((_, temporary)) = by_last_use.next_if(|&(last, _)| last < first) {
            let vacancy = Vacancy {
                end: offsets[temporary] + usage.demands[temporary].bytes,
                temporary,
                chain: chain_of(temporary),
            };
            arena.vacate(offsets[temporary], vacancy);
        }
        let follows = |old: usize| users[old].precede(&users[new], order);
        offsets[new] = arena.take(usage.demands[new].bytes, chain_of(new), follows);
    }
    Placement {
        offsets,
        bytes: arena.len,
        first_uses: first_uses(&users, &usage.mentions),
    }
}

fn first_uses(users: &[Users], mentions: &[Mention]) -> Vec<(u32, u32, bool)> {
    let on_one_chain = (0..).zip(users).filter(|(_, users)| users.0.len() == 1);
    let certain = on_one_chain.map(|(temporary, users)| (users.first(), temporary, false));
    // The first user on a chain may be in an arm that is not taken, so any of these may come first.
    let has_rivals = |it: &&Mention| users[it.temporary as usize].0.len() > 1;
    let rivals = mentions.iter().filter(has_rivals);
    let mut all = Vec::from_iter(certain.chain(rivals.map(|it| (it.node, it.temporary, true))));
    all.sort_unstable();
    all
}
