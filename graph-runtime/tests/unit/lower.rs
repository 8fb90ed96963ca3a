//! The passes, on chains of nodes that are written one letter each:
//!
//! | letter | node |
//! | --- | --- |
//! | `k` | a small kernel; in upper case, this and the next four fill the GPU four times |
//! | `w`, `u` | one that writes the flag, and one that has a raw pointer |
//! | `p`, `r` | one with no variant, and one whose variant needs a trial |
//! | `f` | a small fill |
//! | `c`, `e`, `m` | a library call; one that waits; and one that waits and ends in a copy |
//! | `i`, `s`, `l` | an `if`, an `if` on a signal, and a loop; `(a\|b)` gives their arms |

use super::verify::verify;
use super::*;
use crate::check::Layout;
use crate::memory::{Mode, Region, Slot};
use crate::plan::*;
use crate::ptx::Trigger;

const FLAG: u64 = 4096;
const SMALL: KernelFacts = KernelFacts {
    registers: 16,
    static_shared_bytes: 0,
    variant_needs_trial: false,
};
const H100: Hardware<'_> = Hardware {
    target: Target {
        multiprocessors: 132,
        threads_per_multiprocessor: 2048,
        shared_bytes_per_block: 227 << 10,
        architecture: 90,
        driver_version: 13_000,
    },
    kernels: &[
        SMALL,
        KernelFacts {
            variant_needs_trial: true,
            ..SMALL
        },
    ],
};

fn plan(program: &str) -> Plan {
    let mut plan = Plan::default();
    for letter in program.chars() {
        let mut words = Vec::new();
        let kind = match letter {
            '(' | '|' => Kind::Arm,
            ')' => Kind::End,
            'l' => Kind::While { capped: false },
            'i' | 's' => {
                push_value(
                    &mut words,
                    &[FLAG as i64, 0, 0, 0, 1, i64::MIN, i64::MAX, 0],
                );
                Kind::Select
            }
            'c' | 'e' | 'm' => Kind::Library { is_captured: true },
            'f' => {
                push_value(&mut words, &[0u64, 0, 64, 4, 4, 7]);
                Kind::Memset { on_host: false }
            }
            _ => {
                let geometry = Geometry::linear(if letter.is_uppercase() { 4224 } else { 1 }, 256);
                let kernel = KernelId("rR".contains(letter).into());
                push_value(&mut words, &KernelHeader::new(kernel, geometry));
                let edges = if letter == 'p' {
                    Edges::Plain
                } else {
                    Edges::Variant
                };
                Kind::Kernel(KernelKind::new(edges, false))
            }
        };
        let (address, mode) = match letter {
            'i' | 'l' => (FLAG, Mode::Read),
            's' => (FLAG, Mode::Atomic),
            'w' => (FLAG, Mode::Write),
            'u' => (FLAG + 4, Mode::RawWrite),
            _ => (FLAG + 4, Mode::Write),
        };
        let region = Region {
            address,
            len: 1,
            slot: Slot::at(1),
        };
        let access = Access::of::<u32>(region, mode);
        let previous = (plan.len() as u32).checked_sub(1);
        plan.add(kind, &words, &[access], previous.as_slice());
    }
    plan
}

/// Lowers the program, and gives `inspect` the result with what it was made from.
fn lowered<T>(
    program: &str,
    proven: &[KernelGroup],
    inspect: impl FnOnce(Ir, &Input<'_>) -> T,
) -> T {
    let plans = [plan(program)];
    let calls = program
        .match_indices(['c', 'e', 'm'])
        .map(|(node, letter)| CallFacts {
            at: PackNode { pass: 0, node },
            waits: letter != "c",
            ends_in_kernels: letter != "m",
        });
    let input = Input {
        plans: &plans,
        steps: &Layout::of(&plans[0]).unwrap().root,
        hardware: H100,
        overlaps: true,
        held_back: &[],
        proven,
        calls: &Vec::from_iter(calls),
    };
    inspect(lower(&input).unwrap(), &input)
}

/// Each node as its letter or its role, with `~` for programmatic edges into it, and for a guard `?`
/// (the flag is set), `!` (it is clear), an arm's number, or `*` (the loop goes on).
fn outline(program: &str, ir: &Ir, body: BodyId) -> String {
    let describe = |node: &Node| {
        let name = match &node.op {
            Op::Work(at) => program[at.node..=at.node].to_owned(),
            Op::Empty => "empty".into(),
            Op::Spacer => "spacer".into(),
            Op::FlagTest(_, _, FlagTest::Gate) => "gate".into(),
            Op::FlagTest(..) => "test".into(),
            Op::Conditional(.., bodies) => {
                let bodies = bodies.iter().map(|&body| outline(program, ir, body));
                format!("({})", Vec::from_iter(bodies).join(" | "))
            }
        };
        let guard = node.guard.map_or(String::new(), |guard| match guard {
            Guard::Flag { is_else, .. } => if is_else { "!" } else { "?" }.into(),
            Guard::Arm(_, arm) => arm.to_string(),
            Guard::Pass(_) => "*".into(),
        });
        format!("{}{name}{guard}", if node.starts_early { "~" } else { "" })
    };
    Vec::from_iter(ir.bodies[body.0].nodes.iter().map(describe)).join(" ")
}

#[test]
fn each_program_gets_its_nodes_edges_and_guards() {
    for (program, expected) in [
        ("kfkpk", "k ~f ~k p k"),
        ("krk", "k r k"),
        ("kckceepe", "k c k c ~e ~e p ~e"),
        ("kekfemk", "k ~e ~k ~f e ~m k"),
        // Short arms read a steady flag themselves, and any other through a gate.
        ("wi(kf|k)w", "w ~k? ~f? ~k! ~w"),
        ("ki(wk|k)", "k ~gate ~w0 ~k0 ~k1"),
        ("ki(u)", "k ~gate ~u0"),
        ("ks(k)", "k ~gate ~k0"),
        ("ki()k", "k ~gate ~k"),
        ("i(i(k|k)k)", "gate? ~k0 ~k1 ~k?"),
        // An arm that is slow to skip, or cannot be skipped, keeps its node and the edges around it.
        ("kki(K)kk", "k ~k ~test (K) k ~k"),
        ("i(K)i(K)f", "test (K) spacer ~test (K) spacer ~f"),
        ("i(kkkkkkkk)", "test (k ~k ~k ~k ~k ~k ~k ~k) spacer"),
        ("ki(p|)", "k ~test (p | empty) spacer"),
        ("ki(r)", "k ~test (r) spacer"),
        ("pi(f)", "p test (f) spacer"),
        // A short loop holds several passes, and its last test follows a spacer.
        (
            "l(kw)",
            "test (k ~w ~gate ~k* ~w* ~gate* ~k* ~w* ~gate* ~k* ~w* spacer test*) spacer",
        ),
        (
            "l(i(k)w)",
            "test (k? ~w ~gate ~gate* ~k0 ~w* ~gate* ~gate* ~k0 ~w* spacer test*) spacer",
        ),
        ("l(ki(K)w)", "test (k ~test (K) w spacer test) spacer"),
        ("l()", "test (spacer spacer test) spacer"),
    ] {
        let actual = lowered(program, &[], |ir, _| outline(program, &ir, BodyId(0)));
        assert_eq!(actual, expected, "{program}");
    }
}

#[test]
fn only_the_variants_that_have_passed_their_trial_are_used() {
    let groups = lowered("kRrrk", &[], |ir, _| ir.trial_groups());
    let [(small, 2), (_, 1)] = groups[..] else {
        panic!("the groups are {groups:?}");
    };
    let actual = lowered("kRrrk", &[small], |ir, _| outline("kRrrk", &ir, BodyId(0)));
    assert_eq!(actual, "k R r ~r ~k");
}

#[test]
fn a_patch_that_breaks_an_assumption_is_refused() {
    for (patched, reason) in [
        ("i(k)", None),
        ("i(K)", None),
        ("i(w)", Some("can now change")),
        ("s(k)", Some("can now change")),
        ("i(r)", Some("has not been timed")),
    ] {
        let plans = [plan(patched)];
        let refusal = lowered("i(k)", &[], |mut ir, _| {
            let followed = ir.bodies[0].nodes[0].follow_patch(&plans, H100);
            followed.and(ir.check_flags(&plans)).err()
        });
        assert_eq!(refusal.is_some(), reason.is_some(), "{patched}");
        assert!(refusal.unwrap_or_default().contains(reason.unwrap_or("")));
    }
}

#[test]
fn large_dependents_start_early_only_behind_kernels_that_were_timed_as_short() {
    use Trigger::*;
    lowered("kkKkK", &[], |mut ir, input| {
        let triggers = |ir: &Ir, candidate| ir.triggers(input.plans, candidate);
        let cautious = [AfterWait, AtEnd, AtEnd, AtEnd, AtEnd];
        assert_eq!(triggers(&ir, Candidate::Cautious), cautious);
        assert_eq!(triggers(&ir, Candidate::BeforeWait), cautious);
        ir.begin_survey();
        ir.end_survey(&[1_000, 2_000, 3_000, 9_000, 1_000_000]);
        let expected = [BeforeWait, BeforeWait, AfterWait, AtEnd, AtEnd];
        assert_eq!(triggers(&ir, Candidate::BeforeWait), expected);
        let expected = [AfterWait, AfterWait, AfterWait, AtEnd, AtEnd];
        assert_eq!(triggers(&ir, Candidate::AfterWait), expected);
    });
}

#[test]
fn a_kernel_before_a_library_call_never_triggers() {
    lowered("kkek", &[], |mut ir, input| {
        ir.begin_survey();
        ir.end_survey(&[1; 4]);
        let triggers = ir.triggers(input.plans, Candidate::BeforeWait);
        assert_eq!(triggers[..2], [Trigger::BeforeWait, Trigger::AtEnd]);
    });
}

#[test]
fn a_long_chain_is_cut_into_parts_that_grow() {
    let starts = lowered(&"k".repeat(200), &[], |ir, _| ir.part_starts);
    assert_eq!(starts, [0, 16, 48, 96].map(NodeId));
    let program = format!("{}i(kkk){}", "k".repeat(15), "k".repeat(90));
    assert_eq!(
        lowered(&program, &[], |ir, _| ir.part_starts[1]),
        NodeId(18)
    );
}

#[test]
fn the_verifier_finds_each_kind_of_fault() {
    type Spoil = fn(&mut [Node]);
    let faults: [(Spoil, &str); 4] = [
        (
            |nodes| nodes[1].after.clear(),
            "an edge differs from the plan",
        ),
        (|nodes| nodes[1].guard = None, "a guard is wrong"),
        (
            |nodes| nodes[1].is_variant = false,
            "a node would ignore its guard",
        ),
        (
            |nodes| nodes[2].starts_early = true,
            "an edge may not be programmatic",
        ),
    ];
    for (spoil, fault) in faults {
        lowered("ki(k)p", &[], |mut ir, input| {
            spoil(&mut ir.bodies[0].nodes);
            assert_eq!(verify(&ir, input), Err(fault));
        });
    }
}
