//! A shape as executors want it: joins dissolved, implied edges dropped, and arms nested.

use super::order::Order;
use crate::error::{Result, error};
use crate::plan::{Kind, Plan};
use smallvec::{SmallVec, smallvec};

/// A join of more steps than this stays a step, so that edges do not multiply across it.
const WIDE_JOIN: usize = 8;

type Steps = SmallVec<[u32; 2]>;

pub(crate) struct Layout {
    pub order: Order,
    pub root: Section,
}

/// The whole plan, or one arm of a conditional.
#[derive(Default)]
pub(crate) struct Section {
    /// In an order that respects the edges.
    pub steps: Vec<Step>,
}

pub(crate) struct Step {
    pub node: usize,
    /// Earlier steps of the same section.
    pub after: Steps,
    /// Whether no step of the section follows it.
    pub is_last: bool,
    pub arms: Vec<Section>,
}

impl Layout {
    pub fn of(plan: &Plan) -> Result<Self> {
        let order = Order::of(&plan.shape)?;
        // The steps that each node stands for, in the section that it belongs to.
        let mut stands_for = Vec::<Steps>::with_capacity(plan.len());
        let mut section = Section::default();
        let mut enclosing = Vec::<Section>::new();
        for node in 0..plan.len() {
            let kind = plan.kind(node);
            if matches!(kind, Kind::Arm | Kind::End) {
                let is_first_arm = matches!(plan.kind(node - 1), Kind::While { .. } | Kind::Select);
                let finished = std::mem::take(&mut section);
                match enclosing.last_mut().and_then(|it| it.steps.last_mut()) {
                    Some(conditional) if !is_first_arm => {
                        conditional.arms.push(finished.with_last_steps_marked())
                    }
                    _ => enclosing.push(finished),
                }
                if kind == Kind::End {
                    section = enclosing.pop().unwrap_or_default();
                }
                // An end stands for its conditional, and the start of an arm for nothing.
                let conditional = (section.steps.len() as u32).checked_sub(1);
                stands_for.push(Steps::from_iter(conditional));
                continue;
            }
            let mut after = Steps::new();
            for dependency in plan.shape.dependencies_of(node) {
                check_same_arm(plan, dependency as usize, node)?;
                after.extend_from_slice(&stands_for[dependency as usize]);
            }
            section.drop_implied(&mut after, &order);
            if kind == Kind::Join && after.len() <= WIDE_JOIN {
                stands_for.push(after);
                continue;
            }
            stands_for.push(smallvec![section.steps.len() as u32]);
            section.steps.push(Step {
                node,
                after,
                is_last: true,
                arms: Vec::new(),
            });
        }
        // The end of a plan joins all its steps anyway, and a join node there only costs time.
        let is_join = |step: &mut Step| plan.kind(step.node) == Kind::Join;
        while section.steps.pop_if(is_join).is_some() {}
        let root = section.with_last_steps_marked();
        Ok(Self { order, root })
    }
}

/// The macro never lets a node out of its arm, but its hidden interface is safe to call.
fn check_same_arm(plan: &Plan, dependency: usize, node: usize) -> Result<()> {
    let arm_of = |node: usize| plan.scopes[plan.details[node].scope as usize].arm;
    // The marker of an arm lies outside it, just before its first node.
    let inside = dependency + usize::from(plan.kind(dependency) == Kind::Arm);
    if arm_of(inside) == arm_of(node) {
        return Ok(());
    }
    let label = plan.label(node);
    Err(error!(
        InvalidArgument,
        "{label} depends on a node across `on_device!`"
    ))
}

impl Section {
    fn with_last_steps_marked(mut self) -> Self {
        for index in 0..self.steps.len() {
            for earlier in self.steps[index].after.clone() {
                self.steps[earlier as usize].is_last = false;
            }
        }
        self
    }

    /// Drops the steps that others in the list already follow, and sorts the rest.
    fn drop_implied(&self, steps: &mut Steps, order: &Order) {
        let len = order.sift(steps, |step| self.steps[step as usize].node as u32);
        steps.truncate(len);
        steps.reverse();
    }
}
