//! A shape as executors want it: joins dissolved, implied edges dropped, and arms nested.

use super::order::Order;
use crate::error::{Result, error};
use crate::plan::{Kind, Plan};
use smallvec::SmallVec;

/// A join of more steps than this stays a step, so that edges do not multiply across it.
const WIDE_JOIN: usize = 8;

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
    pub after: SmallVec<[u32; 2]>,
    pub is_last: bool,
    pub arms: Vec<Section>,
}

impl Layout {
    pub fn of(plan: &Plan) -> Result<Self> {
        let shape = &plan.shape;
        let order = Order::of(shape)?;
        // The steps that each node stands for, in the section that it belongs to.
        let mut stands_for = Vec::<SmallVec<[u32; 2]>>::with_capacity(plan.len());
        let (mut section, mut enclosing) = (Section::default(), Vec::<Section>::new());
        for (node, entry) in plan.details.iter().enumerate() {
            if matches!(entry.kind, Kind::Arm | Kind::End) {
                let is_first_arm = matches!(plan.kind(node - 1), Kind::While { .. } | Kind::Select);
                let finished = std::mem::take(&mut section);
                match enclosing
                    .last_mut()
                    .and_then(|parent| parent.steps.last_mut())
                {
                    Some(conditional) if !is_first_arm => conditional.arms.push(finished),
                    _ => enclosing.push(finished),
                }
                if entry.kind == Kind::End {
                    section = enclosing.pop().unwrap_or_default();
                }
                stands_for.push(
                    section
                        .steps
                        .len()
                        .checked_sub(1)
                        .map(|last| last as u32)
                        .into_iter()
                        .collect(),
                );
                continue;
            }
            let dependencies = shape.dependencies_of(node);
            // The macro never lets a node out of its arm, but its hidden interface is safe to call.
            let arm_of = |node: usize| plan.scopes[plan.details[node].scope as usize].arm;
            let is_near = |&at: &u32| match plan.kind(at as usize) {
                Kind::Arm => arm_of(at as usize + 1) == arm_of(node),
                _ => arm_of(at as usize) == arm_of(node),
            };
            if !dependencies.iter().all(is_near) {
                return Err(error!(
                    InvalidArgument,
                    "{} depends on a node across `on_device!`",
                    plan.label(node)
                ));
            }
            let after = section.reduce(
                dependencies
                    .iter()
                    .flat_map(|&at| stands_for[at as usize].clone())
                    .collect(),
                &order,
            );
            if entry.kind == Kind::Join && after.len() <= WIDE_JOIN {
                stands_for.push(after);
                continue;
            }
            after
                .iter()
                .for_each(|&step| section.steps[step as usize].is_last = false);
            stands_for.push(smallvec::smallvec![section.steps.len() as u32]);
            section.steps.push(Step {
                node,
                after,
                is_last: true,
                arms: Vec::new(),
            });
        }
        section.drop_last_joins(plan);
        Ok(Self {
            order,
            root: section,
        })
    }
}

impl Section {
    /// The end of a plan joins all its steps anyway, and a join node there only costs time.
    fn drop_last_joins(&mut self, plan: &Plan) {
        while self
            .steps
            .pop_if(|it| plan.kind(it.node) == Kind::Join)
            .is_some()
        {}
        self.steps.iter_mut().for_each(|step| step.is_last = true);
        for index in 0..self.steps.len() {
            for earlier in self.steps[index].after.clone() {
                self.steps[earlier as usize].is_last = false;
            }
        }
    }

    /// Drops the steps that others in the list already follow.
    fn reduce(&self, mut steps: SmallVec<[u32; 2]>, order: &Order) -> SmallVec<[u32; 2]> {
        steps.sort_unstable();
        steps.dedup();
        let node = |step: u32| self.steps[step as usize].node as u32;
        let mut kept = SmallVec::<[u32; 2]>::new();
        for &step in steps.iter().rev() {
            if !kept
                .iter()
                .any(|&later| order.precedes(node(step), node(later)))
            {
                kept.push(step);
            }
        }
        kept.reverse();
        kept
    }
}
