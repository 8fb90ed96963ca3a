//! Works out the CUDA nodes and edges for a pack, as plain data.

use super::link::link;
use super::unroll::passes_in_body;
use crate::driver::Conditional;
use crate::executor::At;
use crate::executor::tasks::Overlap;
use crate::gpu::Gpu;
use crate::plan::{Kind, Plan, Section, Step};
use smallvec::{SmallVec, smallvec};

/// Past this many edges between two passes, an empty node joins them.
const MAX_SEAM_EDGES: usize = 16;

type After = SmallVec<[u32; 2]>;

/// One CUDA node. Its dependencies are earlier items of the same list.
pub(super) struct Item {
    pub role: Role,
    pub after: After,
    /// Whether the edges into it are programmatic.
    pub starts_early: bool,
    pub overlap: Overlap,
    /// The condition of the loop whose gate can have it skipped.
    pub guard: Option<usize>,
}

pub(super) enum Role {
    Node(At),
    Empty,
    /// An empty kernel after one that launches kernels. Without it, a graph can be reported
    /// complete while children still run.
    Drain,
    /// An empty kernel that keeps a graph clear of a fault of driver 580.
    Filler,
    /// A kernel that tests a flag for a condition, which is numbered within the executable.
    Test {
        at: At,
        condition: usize,
        test: Test,
    },
    Conditional {
        at: At,
        condition: usize,
        kind: Conditional,
        bodies: Vec<Vec<Item>>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Test {
    /// Before a while node, and at the end of its body.
    Repeat { first: bool },
    /// Between two passes in one body.
    Gate,
    /// For a switch node, or for the if node of one arm.
    Select { only: Option<usize> },
}

pub(super) struct Lowering<'a> {
    gpu: &'static Gpu,
    plans: &'a [Plan],
    has_switch: bool,
    pub conditions: usize,
}

impl<'a> Lowering<'a> {
    pub fn new(gpu: &'static Gpu, plans: &'a [Plan], has_switch: bool) -> Self {
        Self {
            gpu,
            plans,
            has_switch,
            conditions: 0,
        }
    }

    pub fn pack(&mut self, root: &Section) -> Vec<Item> {
        let (mut items, mut last) = (Vec::new(), After::new());
        let roots = root
            .steps
            .iter()
            .filter(|step| step.after.is_empty())
            .count();
        for pass in 0..self.plans.len() {
            if last.len() > 1 && roots > 1 && last.len() * roots > MAX_SEAM_EDGES {
                last = smallvec![push(&mut items, Role::Empty, last)];
            }
            last = self.section(&mut items, root, pass, &last);
        }
        link(self.plans, items)
    }

    /// Appends a section after `start`, and returns its last items.
    fn section(
        &mut self,
        items: &mut Vec<Item>,
        section: &Section,
        pass: usize,
        start: &After,
    ) -> After {
        let mut ends = Vec::<u32>::with_capacity(section.steps.len());
        for step in &section.steps {
            let after = match step.after.is_empty() {
                true => start.clone(),
                false => step
                    .after
                    .iter()
                    .map(|&earlier| ends[earlier as usize])
                    .collect(),
            };
            let at = At {
                pass,
                node: step.node,
            };
            ends.push(self.step(items, step, at, after));
        }
        section
            .steps
            .iter()
            .zip(ends)
            .filter(|(step, _)| step.is_last)
            .map(|(_, end)| end)
            .collect()
    }

    /// Appends a step's items, and returns the one that follows all the others.
    fn step(&mut self, items: &mut Vec<Item>, step: &Step, at: At, after: After) -> u32 {
        match self.plans[at.pass].kind(at.node) {
            Kind::Join => push(items, Role::Empty, after),
            Kind::Kernel(kernel) if kernel.launches_kernels() => {
                let parent = push(items, Role::Node(at), after);
                push(items, Role::Drain, smallvec![parent])
            }
            Kind::While { .. } => {
                let condition = self.new_condition();
                let test = Test::Repeat { first: true };
                let tested = push(
                    items,
                    Role::Test {
                        at,
                        condition,
                        test,
                    },
                    after,
                );
                let bodies = step
                    .arms
                    .iter()
                    .map(|arm| self.loop_body(arm, at, condition))
                    .collect();
                push_conditional(
                    items,
                    Role::Conditional {
                        at,
                        condition,
                        kind: Conditional::While,
                        bodies,
                    },
                    smallvec![tested],
                )
            }
            Kind::Select if self.has_switch && step.arms.len() > 1 => {
                let condition = self.new_condition();
                let tested = push(
                    items,
                    Role::Test {
                        at,
                        condition,
                        test: Test::Select { only: None },
                    },
                    after,
                );
                let bodies = step.arms.iter().map(|arm| self.arm(arm, at.pass)).collect();
                push_conditional(
                    items,
                    Role::Conditional {
                        at,
                        condition,
                        kind: Conditional::Switch,
                        bodies,
                    },
                    smallvec![tested],
                )
            }
            Kind::Select => self.chain_of_ifs(items, step, at, after),
            _ => push(items, Role::Node(at), after),
        }
    }

    /// One if node for each arm. All tests come first, because an arm may change the flag.
    fn chain_of_ifs(
        &mut self,
        items: &mut Vec<Item>,
        step: &Step,
        at: At,
        mut after: After,
    ) -> u32 {
        let conditions: Vec<_> = step.arms.iter().map(|_| self.new_condition()).collect();
        for (arm, &condition) in conditions.iter().enumerate() {
            after = smallvec![push(
                items,
                Role::Test {
                    at,
                    condition,
                    test: Test::Select { only: Some(arm) }
                },
                after
            )];
        }
        for (arm, condition) in step.arms.iter().zip(conditions) {
            let bodies = vec![self.arm(arm, at.pass)];
            after = smallvec![push_conditional(
                items,
                Role::Conditional {
                    at,
                    condition,
                    kind: Conditional::If,
                    bodies
                },
                after
            )];
        }
        if step.arms.is_empty() {
            push(items, Role::Empty, after)
        } else {
            after[0]
        }
    }

    fn new_condition(&mut self) -> usize {
        self.conditions += 1;
        self.conditions - 1
    }

    fn arm(&mut self, arm: &Section, pass: usize) -> Vec<Item> {
        let mut items = Vec::new();
        self.section(&mut items, arm, pass, &After::new());
        if items.is_empty() {
            push(&mut items, Role::Empty, After::new());
        }
        link(self.plans, items)
    }

    fn loop_body(&mut self, body: &Section, at: At, condition: usize) -> Vec<Item> {
        let test = |test| Role::Test {
            at,
            condition,
            test,
        };
        let mut items = Vec::new();
        let mut last = self.section(&mut items, body, at.pass, &After::new());
        for _ in 1..passes_in_body(self.gpu, &self.plans[at.pass], body) {
            let gate = push(&mut items, test(Test::Gate), last);
            last = self.section(&mut items, body, at.pass, &smallvec![gate]);
            for item in &mut items[gate as usize + 1..] {
                item.guard = Some(condition);
            }
        }
        // A loop of a single kernel faults, with Xid 13, when other work runs beside it.
        if items.iter().all(|item| self.may_do_nothing(item)) {
            last = smallvec![push(&mut items, Role::Filler, last)];
        }
        push(&mut items, test(Test::Repeat { first: false }), last);
        link(self.plans, items)
    }

    fn may_do_nothing(&self, item: &Item) -> bool {
        match item.role {
            Role::Node(at) => matches!(self.plans[at.pass].kind(at.node), Kind::Library),
            _ => matches!(item.role, Role::Empty),
        }
    }
}

fn push(items: &mut Vec<Item>, role: Role, after: After) -> u32 {
    items.push(Item {
        role,
        after,
        starts_early: false,
        overlap: Overlap::None,
        guard: None,
    });
    items.len() as u32 - 1
}

/// With driver 580, a loop can hang where one node joins two conditionals, and a graph that ends in
/// one can fault with Xid 13 when it is launched again. An empty kernel after each avoids both.
fn push_conditional(items: &mut Vec<Item>, role: Role, after: After) -> u32 {
    let conditional = push(items, role, after);
    push(items, Role::Filler, smallvec![conditional])
}
