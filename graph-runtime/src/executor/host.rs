//! The host executor: twins and plain memory operations, on the calling thread.

use super::{Pack, selected_arm};
use crate::error::{Result, error};
use crate::kernel::{KernelNode, Kernels, TwinArguments};
use crate::operation::{FillNode, Shared, decode_copy};
use crate::plan::{Kind, Plan, Section, Step};
use crate::queue::Outcome;
use crate::sync::run_as_node;
use fastrand::Rng;
use std::sync::Arc;

/// # Safety
/// The facts that [`Pack`] lists hold, for a host device.
pub(super) unsafe fn run(
    pack: &mut Pack<'_>,
    outcome: Option<&Arc<Outcome>>,
    mut shuffle: Option<&mut Rng>,
) -> Result<()> {
    for plan in pack.plans.iter_mut() {
        Host {
            plan,
            kernels: pack.kernels,
            outcome,
            shuffle: shuffle.as_deref_mut(),
        }
        .section(&pack.layout.root)?;
    }
    Ok(())
}

/// Exists only inside [`run`], so its methods can rely on that function's contract: all memory is
/// alive and addressable, and since nodes run one at a time, each has its memory to itself.
struct Host<'a> {
    plan: &'a mut Plan,
    kernels: &'a Kernels,
    outcome: Option<&'a Arc<Outcome>>,
    shuffle: Option<&'a mut Rng>,
}

/// A random order of the steps that respects their edges.
fn shuffled(steps: &[Step], random: &mut Rng) -> Vec<usize> {
    let mut successors = vec![Vec::new(); steps.len()];
    for (index, step) in steps.iter().enumerate() {
        step.after
            .iter()
            .for_each(|&earlier| successors[earlier as usize].push(index));
    }
    let mut waiting: Vec<_> = steps.iter().map(|step| step.after.len()).collect();
    let mut ready: Vec<_> = (0..steps.len())
        .filter(|&index| waiting[index] == 0)
        .collect();
    let mut order = Vec::new();
    while !ready.is_empty() {
        let next = ready.swap_remove(random.usize(..ready.len()));
        order.push(next);
        for &successor in &successors[next] {
            waiting[successor] -= 1;
            if waiting[successor] == 0 {
                ready.push(successor);
            }
        }
    }
    order
}

impl Host<'_> {
    fn section(&mut self, Section { steps }: &Section) -> Result<()> {
        match &mut self.shuffle {
            Some(random) => shuffled(steps, random)
                .into_iter()
                .try_for_each(|index| self.step(&steps[index])),
            None => steps.iter().try_for_each(|step| self.step(step)),
        }
    }

    fn flag(&self, node: usize) -> u32 {
        // SAFETY: a conditional's first word is the address of its flag, which it reads.
        unsafe { (self.plan.words_of(node)[0] as *const u32).read() }
    }

    fn step(&mut self, &Step { node, ref arms, .. }: &Step) -> Result<()> {
        match self.plan.kind(node) {
            Kind::While { .. } => {
                for _ in 0..self.plan.words_of(node)[1] {
                    if self.flag(node) == 0 {
                        break;
                    }
                    arms.iter().try_for_each(|body| self.section(body))?;
                }
                Ok(())
            }
            Kind::Select => {
                let arm = arms.get(selected_arm(self.plan.words_of(node), self.flag(node)));
                arm.map_or(Ok(()), |arm| self.section(arm))
            }
            _ => self
                .leaf(node)
                .map_err(|error| error.at(self.plan.label(node))),
        }
    }

    fn leaf(&mut self, node: usize) -> Result<()> {
        let words = self.plan.words_of(node);
        match self.plan.kind(node) {
            Kind::Kernel(_) => {
                let KernelNode {
                    kernel,
                    geometry,
                    arguments,
                } = KernelNode::decode(words);
                let twin = self
                    .kernels
                    .entry(kernel)
                    .declaration
                    .and_then(|declaration| declaration.twin);
                let twin = twin.ok_or_else(|| error!(Unsupported, "the kernel has no twin"))?;
                let mut arguments = TwinArguments {
                    geometry,
                    words: arguments,
                    accesses: self.plan.accesses_of(node),
                };
                // SAFETY: these are the arguments that the twin's declaration recorded, and the
                // race check has made sure that they do not alias.
                run_as_node("the twin", || unsafe { twin(&mut arguments) })?;
            }
            Kind::Copy { .. } => {
                let copy = decode_copy(words);
                for row in 0..copy.rows {
                    let (to, from) = (
                        copy.to as usize + row * copy.to_pitch,
                        copy.from as usize + row * copy.from_pitch,
                    );
                    // SAFETY: the rows were checked against both slices, which do not overlap.
                    unsafe {
                        (to as *mut u8).copy_from_nonoverlapping(from as *const u8, copy.width)
                    };
                }
            }
            Kind::Memset { .. } | Kind::Fill => {
                let FillNode {
                    to,
                    count,
                    stride,
                    pattern,
                    ..
                } = FillNode::decode(words);
                for to in (to as usize..).step_by(stride).take(count) {
                    // SAFETY: each place lies in one element of the slice.
                    unsafe {
                        (to as *mut u8).copy_from_nonoverlapping(pattern.as_ptr(), pattern.len())
                    };
                }
            }
            Kind::Callback => {
                if let Some((job, outcome)) = self.plan.take_job(node).zip(self.outcome) {
                    // SAFETY: it is this node's turn.
                    unsafe { job.run(&self.plan.label(node), outcome) };
                }
            }
            Kind::Library | Kind::Timestamp => match self.plan.shared_of(node) {
                // SAFETY: these are the node's words, and it is its turn.
                Shared::Library(library) => unsafe { library.run(words, None) }?,
                Shared::Timestamp(timestamp) => timestamp.note_now(),
            },
            Kind::Join | Kind::While { .. } | Kind::Select | Kind::Arm | Kind::End => {}
        }
        Ok(())
    }
}
