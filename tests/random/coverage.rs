//! Counts what the programs reached, so that a generator gone dull fails the test.

use crate::model::{Action, Model, Node, Use};
use crate::program::{FLAGS, Kind, Test};
use std::collections::BTreeMap;
use std::fmt;

/// Each must turn up in at least this many of 1,000 launches.
const FLOORS: &[(&str, u64)] = &[
    ("accepted", 750),
    ("refused as a race", 50),
    ("with concurrent nodes", 600),
    ("with concurrent reads of one element", 100),
    ("with concurrent atomic updates of one element", 50),
    ("with concurrent conditionals in a body", 30),
    ("with a loop that has no work", 10),
    ("with a loop of a few kernels", 30),
    ("with a short arm", 30),
    ("with a short arm that writes its flag", 20),
    ("with a short arm in another conditional", 10),
    ("with empty work", 50),
    ("with inferred edges", 150),
    ("with temporaries", 150),
    ("with temporaries that share bytes", 20),
    ("with temporaries and cut passes", 10),
    ("with unrolled passes", 30),
    ("with cut passes", 80),
    ("with 96 nodes in one graph", 3),
    ("with Mix", 300),
    ("with Blend", 300),
    ("with LookUp", 100),
    ("with Add", 300),
    ("with Decide", 100),
    ("with Copy", 100),
    ("with Copy2d", 100),
    ("with Upload", 100),
    ("with Download", 100),
    ("with Fill", 100),
    ("with Stamp", 100),
    ("with Count", 100),
    ("with CountDown", 30),
    ("with If", 30),
    ("with IfElse", 30),
    ("with Match", 30),
    ("with While", 30),
    ("with WhileOnLanes", 30),
    ("with Countdown", 30),
];

/// Likewise, of the launches that ran as graphs and were not prepared. Only those build and patch.
const GRAPH_FLOORS: &[(&str, u64)] = &[
    ("with packs", 20),
    ("with packs of 32", 3),
    ("patched", 250),
    ("with the predicted patches", 100),
    ("rebuilt", 100),
];

#[derive(Default)]
pub struct Coverage(BTreeMap<String, u64>);

impl Coverage {
    pub fn add(&mut self, what: &str, count: impl Into<u64>) {
        *self.0.entry(what.to_owned()).or_default() += count.into();
    }

    pub fn merge(&mut self, other: Self) {
        for (what, count) in other.0 {
            self.add(&what, count);
        }
    }

    pub fn note_accepted(&mut self, model: &Model) {
        let shares = |how| !model.sharing(|a, b| a == how && b == how).is_empty();
        let is_concurrent = model.concurrent_pairs().next().is_some();
        let is_long = model.cuts.is_empty() && model.nodes.len() >= 96;
        self.add("accepted", true);
        self.add("nodes", model.nodes.len() as u64);
        self.add("with concurrent nodes", is_concurrent);
        self.add("with concurrent reads of one element", shares(Use::Read));
        self.add(
            "with concurrent atomic updates of one element",
            shares(Use::Atomic),
        );
        let is_nested = |at: usize| {
            let node = &model.nodes[at];
            matches!(node.action, Action::Conditional { .. }) && !node.arms.is_empty()
        };
        self.add(
            "with concurrent conditionals in a body",
            model.concurrent_pairs().any(|(a, b)| {
                is_nested(a) && is_nested(b) && model.nodes[a].arms == model.nodes[b].arms
            }),
        );
        let is_idle_loop = |node: &Node| match &node.action {
            Action::Conditional {
                test: Test::While { .. } | Test::WhileOnLanes { .. },
                arms,
                ..
            } => arms[0].is_empty(),
            _ => false,
        };
        self.add(
            "with a loop that has no work",
            model.nodes.iter().any(is_idle_loop),
        );
        let is_small_kernel = |node: &Node| {
            use Kind::*;
            matches!(&node.action, Action::Work(work)
                if matches!(work.kind, Mix | Blend | Add | Decide | CountDown) && work.extra_blocks < 2)
        };
        let is_short_loop = |node: &Node| match &node.action {
            Action::Conditional {
                test: Test::While { .. } | Test::WhileOnLanes { .. } | Test::Countdown { .. },
                arms,
                ..
            } => {
                (1..=5).contains(&arms[0].len())
                    && model.nodes[arms[0].clone()].iter().all(is_small_kernel)
            }
            _ => false,
        };
        self.add(
            "with a loop of a few kernels",
            model.nodes.iter().any(is_short_loop),
        );
        let short_arms = Vec::from_iter(model.nodes.iter().filter_map(|node| match &node.action {
            Action::Conditional { test: Test::If | Test::IfElse | Test::Match, flag, arms } => {
                let inside = &model.nodes[arms[0].start..arms[arms.len() - 1].end];
                let is_short = (1..=7).contains(&inside.len()) && inside.iter().all(is_small_kernel);
                let writes_flag = |node: &Node| {
                    matches!(&node.action, Action::Work(work) if (work.to.buffer, work.to.start) == (FLAGS, *flag))
                };
                is_short.then(|| (inside.iter().any(writes_flag), !node.arms.is_empty()))
            }
            _ => None,
        }));
        self.add("with a short arm", !short_arms.is_empty());
        self.add(
            "with a short arm that writes its flag",
            short_arms.iter().any(|&(writes, _)| writes),
        );
        self.add(
            "with a short arm in another conditional",
            short_arms.iter().any(|&(_, is_nested)| is_nested),
        );
        self.add("with inferred edges", model.inferred_calls > 0);
        self.add("with temporaries", model.temporaries > 0);
        self.add(
            "with temporaries and cut passes",
            model.temporaries > 0 && model.passes > 0,
        );
        self.add("with empty work", model.empty_work > 0);
        self.add("with unrolled passes", model.unrolled_passes > 0);
        self.add("with cut passes", model.passes > 0);
        self.add("with 96 nodes in one graph", is_long);
        let mut kinds: Vec<_> = (model.nodes.iter())
            .map(|node| match &node.action {
                Action::Work(work) => format!("{:?}", work.kind),
                Action::Conditional { test, .. } => format!("{test:?}"),
            })
            .map(|kind| format!("with {}", kind.split(' ').next().unwrap_or_default()))
            .collect();
        kinds.sort();
        kinds.dedup();
        kinds.iter().for_each(|kind| self.add(kind, true));
    }

    pub fn assert_is_broad(&self) {
        let count = |what: &str| self.0.get(what).copied().unwrap_or(0);
        for (population, floors) in [("launches", FLOORS), ("graph launches", GRAPH_FLOORS)] {
            let all = count(population);
            assert!(all > 0, "there were no {population}");
            for &(what, floor) in floors {
                let some = count(what);
                assert!(
                    some * 1000 >= floor * all,
                    "only {some} of {all} {population} were {what}"
                );
            }
        }
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut counts = self.0.iter();
        counts.try_for_each(|(what, count)| writeln!(f, "{count:>10} {what}"))
    }
}
