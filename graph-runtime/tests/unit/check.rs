//! Random plans, held against answers that are worked out pair by pair.

use super::arena::{Arena, Vacancy};
use super::order::Order;
use super::touches::conflict;
use super::{Demand, Inferences, Placements, RaceCheck, Usage};
use crate::memory::{Mode, Region, Slot};
use crate::plan::{Access, Kind, Mark, Mention, Plan};
use fastrand::Rng;
use std::cell::Cell;

/// Each node has one access, and follows the nodes that `after` gives for it.
fn random_plan(len: u32, random: &mut Rng, after: impl Fn(u32, &mut Rng) -> Vec<u32>) -> Plan {
    let mut plan = Plan::default();
    for node in 0..len {
        let region = Region {
            address: random.u64(1..100),
            len: random.usize(..8),
            slot: Slot::at(random.usize(..2)),
        };
        let mode = [Mode::Read, Mode::Write, Mode::Atomic][random.usize(..3)];
        let access = Access::of::<u8>(region, mode);
        plan.add(Kind::Fill, &[], &[access], &after(node, random));
    }
    plan
}

fn some_earlier(node: u32, random: &mut Rng) -> Vec<u32> {
    (0..node).filter(|_| random.u8(..5) == 0).collect()
}

/// Each pair of an earlier and a later node with no path between them.
fn unordered(plan: &Plan) -> Vec<(usize, usize)> {
    let mut ancestors = Vec::<u128>::new();
    for node in 0..plan.len() {
        let after = plan.shape.dependencies_of(node).into_iter();
        ancestors.push(after.fold(0, |all, it| all | 1 << it | ancestors[it as usize]));
    }
    let pairs = (0..plan.len()).flat_map(|b| (0..b).map(move |a| (a, b)));
    pairs.filter(|&(a, b)| ancestors[b] >> a & 1 == 0).collect()
}

/// The modes of the unordered nodes that share a byte.
fn unordered_sharers(plan: &Plan) -> Vec<(Mode, Mode)> {
    let pairs = unordered(plan).into_iter();
    pairs
        .map(|(a, b)| (plan.accesses[a], plan.accesses[b]))
        .filter(|(a, b)| a.slot == b.slot && a.range().any(|at| b.range().contains(&at)))
        .map(|(a, b)| (a.mode, b.mode))
        .collect()
}

#[test]
fn a_race_is_found_exactly_where_unordered_nodes_conflict() {
    let has_race = |&seed: &u64| {
        let plan = random_plan(10, &mut Rng::with_seed(seed), some_earlier);
        let order = Order::of(&plan.shape).unwrap();
        let checked = RaceCheck::default().check(&plan, &order, |_| ("buffer", 1));
        let expected = unordered_sharers(&plan)
            .iter()
            .any(|it| conflict(it.0, it.1));
        assert_eq!(checked.is_err(), expected, "{seed}");
        expected
    };
    assert!((500..1500).contains(&(0..2000).filter(has_race).count()));
}

/// The body of a function with `streams(auto)`, as the recorder leaves it.
fn recorded(random: &mut Rng) -> Plan {
    let join = 100;
    let mut plan = random_plan(join, random, |node, _| Vec::from_iter(node.checked_sub(1)));
    plan.add(Kind::Join, &[], &[Access::ABSENT], &[join - 1]);
    plan.marks.push(Mark::First(0));
    plan.marks.extend((1..join).map(Mark::Next));
    plan.marks.push(Mark::End { start: None, join });
    plan
}

#[test]
fn inferred_edges_leave_only_reads_unordered_on_a_bounded_number_of_streams() {
    for seed in 0..50 {
        let mut plan = recorded(&mut Rng::with_seed(seed));
        Inferences::default().apply(&mut plan, &Usage::default(), true);
        let only_read = |&modes: &(Mode, Mode)| modes == (Mode::Read, Mode::Read);
        assert!(unordered_sharers(&plan).iter().all(only_read), "{seed}");
        assert!((16..=32).contains(&Order::of(&plan.shape).unwrap().chains()));
    }
}

#[test]
fn edges_that_keep_changing_settle_on_one_stream_until_they_stop() {
    let mut inferences = Inferences::default();
    let mut is_inferred = |seed| {
        let mut plan = recorded(&mut Rng::with_seed(seed));
        inferences.apply(&mut plan, &Usage::default(), true);
        Order::of(&plan.shape).unwrap().chains() > 1
    };
    assert_eq!((0..1000).filter(|&seed| is_inferred(seed)).count(), 11);
    assert!((0..600).any(|_| is_inferred(1000)) && is_inferred(1000));
}

#[test]
fn temporaries_share_bytes_only_where_all_their_users_are_ordered() {
    let mut shared = 0;
    for seed in 0..300 {
        let random = &mut Rng::with_seed(seed);
        let plan = random_plan(40, random, some_earlier);
        let mut usage = Usage::default();
        for node in 0..40 {
            let count = usage.demands.len() as u32;
            let temporary = random.u32(count.saturating_sub(2)..=count);
            let bytes = random.u64(1..5);
            let new = Demand { bytes, made_at: 0 };
            usage.demands.extend((temporary == count).then_some(new));
            usage.mentions.push(Mention {
                node,
                access: node,
                temporary,
            });
        }
        let mut placements = Placements::default();
        let placement = placements.of(&plan, &usage).unwrap();
        let bytes_of = |it: usize| (placement.offsets[it]..).take(usage.demands[it].bytes as usize);
        for (a, b) in unordered(&plan) {
            let [a, b] = [a, b].map(|node| usage.mentions[node].temporary as usize);
            assert!(a == b || bytes_of(a).all(|at| bytes_of(b).all(|it| it != at)));
        }
        shared += usage.demands.iter().map(|it| it.bytes).sum::<u64>() - placement.bytes;
    }
    assert!(shared > 1000, "{shared}");
}

#[test]
fn a_stream_finds_its_own_bytes_behind_those_of_many_others_in_bounded_time() {
    let mut arena = Arena::default();
    let looks = Cell::new(0);
    for temporary in 0..1500 {
        let chain = temporary.min(1000);
        let follows = |old: usize| {
            looks.set(looks.get() + 1);
            old.min(1000) == chain
        };
        let start = arena.take(1, chain, follows);
        let vacancy = Vacancy {
            end: start + 1,
            temporary,
            chain,
        };
        arena.vacate(start, vacancy);
        assert!(looks.take() < 300);
    }
    assert_eq!(arena.len, 1001);
}
