//! The CUDA graph executor: explicit nodes, instantiated once, patched and relaunched.

mod build;
mod capture;
mod cut;
mod link;
mod lower;
mod setter;
mod unroll;

pub(super) use capture::{Capturer, Children};

use super::executable::Executable;
use super::mailbox::Mailbox;
use super::tasks::{Overlap, with_task};
use super::{At, Pack};
use crate::driver::{Exec, Node, Stream, Task};
use crate::error::Result;
use crate::gpu::Gpu;
use crate::kernel::KernelNode;
use crate::memory::Buffer;
use crate::plan::Kind;
use crate::queue::{Keep, Outcome};
use setter::Setter;
use std::collections::HashMap;
use std::sync::Arc;

/// An instantiated pack. It must outlive its launches, for the sake of its mailboxes and loops.
pub(super) struct Built {
    gpu: &'static Gpu,
    /// Launched in order.
    parts: Vec<Exec>,
    /// The nodes of one plan.
    nodes: usize,
    /// For each node of each pass that is one CUDA node.
    targets: Vec<Option<Target>>,
    /// For the kernels of a loop whose body holds several passes: their nodes after the first.
    copies: HashMap<At, Vec<Target>>,
    /// For each conditional. A graph that has any is one part.
    setters: HashMap<At, Vec<(Node, Setter)>>,
    mailboxes: Vec<(At, Arc<Mailbox>)>,
    children: Children,
    /// The library calls that issued no work. Their functions run at each launch, as on streams.
    pub empty_calls: Vec<At>,
    /// A counter and a guard for each condition.
    loop_words: Buffer<[u64; 2]>,
    /// Patches left until the parts before theirs have been launched.
    deferred: Vec<At>,
}

#[derive(Clone, Copy)]
struct Target {
    node: Node,
    part: usize,
    overlap: Overlap,
}

pub(super) enum Patched {
    Done,
    /// The executable must be rebuilt, for this reason and with these up-to-date captures.
    Refused(String, Children),
}

impl Built {
    /// Gives the `changed` nodes their new parameters. After an error nothing has changed.
    pub fn patch(
        executable: &mut Executable,
        pack: &Pack<'_>,
        changed: &[At],
        stream: Option<&Stream>,
        capturer: &mut Capturer,
    ) -> Result<Patched> {
        let (Some(built), Some(stream)) = (&mut executable.built, stream) else {
            return Ok(Patched::Done);
        };
        if !pack.plans[0].shared.is_empty() {
            let unchanged = |at: &&At| changed.binary_search(at).is_err();
            let calls = changed
                .iter()
                .chain(built.empty_calls.iter().filter(unchanged));
            let mut misfit = None;
            for (at, child) in capturer.capture(stream, pack, calls.copied())? {
                let old = &built.children[&at];
                if !child.can_replace(old) || child.is_empty != old.is_empty {
                    misfit.get_or_insert(at);
                }
                built.children.insert(at, child);
            }
            if let Some(at) = misfit {
                let label = pack.plans[at.pass].label(at.node);
                let reason = format!("{label} changed its nodes or their launch attributes");
                return Ok(Patched::Refused(
                    reason,
                    std::mem::take(&mut built.children),
                ));
            }
        }
        for &at in changed {
            let is_deferrable = executable.is_deferrable(pack, at);
            let Some(built) = &mut executable.built else {
                break;
            };
            if is_deferrable {
                built.deferred.push(at);
            } else if let Err(error) = built.patch_node(pack, at) {
                let reason = format!(
                    "the driver refused a patch of {}: {error}",
                    pack.plans[at.pass].label(at.node)
                );
                return Ok(Patched::Refused(
                    reason,
                    std::mem::take(&mut built.children),
                ));
            }
        }
        Ok(Patched::Done)
    }

    fn target(&self, at: At) -> Option<Target> {
        self.targets[at.pass * self.nodes + at.node]
    }

    fn patch_node(&mut self, pack: &Pack<'_>, at: At) -> Result<()> {
        let plan = &pack.plans[at.pass];
        let Some(first) = self.target(at) else {
            let exec = &mut self.parts[0];
            return self
                .setters
                .get(&at)
                .into_iter()
                .flatten()
                .try_for_each(|(node, setter)| {
                    // SAFETY: the setter was added to the source of the only part, or to a body in
                    // it.
                    setter.with_task(self.gpu, plan, at.node, |task| unsafe {
                        exec.patch(*node, task)
                    })
                });
        };
        let copies = self.copies.get(&at).map_or(&[][..], Vec::as_slice);
        for target in [&first].into_iter().chain(copies) {
            let exec = &mut self.parts[target.part];
            // SAFETY: the node was added to this part's source, or to a body in it.
            let mut patch = |task: &Task<'_>| unsafe { exec.patch(target.node, task) };
            match plan.kind(at.node) {
                Kind::Library => patch(&Task::Child(&self.children[&at].graph)),
                _ => with_task(self.gpu, pack.kernels, plan, at.node, target.overlap, patch),
            }?;
        }
        Ok(())
    }

    /// # Safety
    /// The facts that [`Pack`] lists hold for work on `stream`, this executable was built or
    /// patched for the pack, and it outlives the launch.
    pub unsafe fn launch(
        &mut self,
        stream: &Stream,
        pack: &mut Pack<'_>,
        outcome: Option<&Arc<Outcome>>,
        keep: &mut Vec<Keep>,
    ) -> Result<()> {
        for (at, mailbox) in &self.mailboxes {
            mailbox.post(&mut pack.plans[at.pass], at.node, outcome);
        }
        if !self.mailboxes.is_empty() {
            // Anything kept gets a fence, and the limit on fences bounds the closures in waiting.
            keep.push(Box::new(()));
        }
        let mut next = 0;
        for part in 0..self.parts.len() {
            while let Some(&at) = self
                .deferred
                .get(next)
                .filter(|&&at| self.target(at).is_some_and(|target| target.part <= part))
            {
                self.patch_node(pack, at)
                    .map_err(|error| error.at(pack.plans[at.pass].label(at.node)))?;
                next += 1;
            }
            // SAFETY: by the caller's promise, and the part's last patches have just been made.
            unsafe { self.parts[part].launch(stream) }?;
        }
        self.deferred.clear();
        Ok(())
    }
}

impl Executable {
    /// Only new arguments for the same kernel and geometry wait until earlier parts are running:
    /// the driver cannot refuse those, so a refused launch still submits nothing.
    fn is_deferrable(&self, pack: &Pack<'_>, at: At) -> bool {
        let plan = &pack.plans[at.pass];
        let target = self.built.as_ref().and_then(|built| built.target(at));
        target.is_some_and(|target| target.part > 0)
            && matches!(plan.kind(at.node), Kind::Kernel(_))
            && self.held_words(at)[..KernelNode::HEADER]
                == plan.words_of(at.node)[..KernelNode::HEADER]
    }
}
