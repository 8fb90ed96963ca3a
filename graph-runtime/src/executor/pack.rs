//! Plans between recording and running: sealed one by one, admitted together, and run in packs.
//!
//! A launch costs the GPU about as much as three small kernels, so the passes of a `#[relaunch]`
//! loop are launched in packs. Instantiating costs far more for each node than patching, so the
//! packs are short and few.

use crate::context::BufferReuse;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::kernel::Kernels;
use crate::memory::{Claims, Slot, table};
use crate::plan::{Kind, Label, PackNode, Plan, Scope, Work};
use crate::resources::{Job, Resources};

const SIZES: [usize; 3] = [32, 8, 1];
/// A launch's first plans go in small packs, so that the GPU starts soon.
const WARM_UP_PLANS: u64 = 64;
const MAX_PACK_NODES: usize = 512;
/// The most plans that wait for a pack to fill, however their shapes alternate.
const MAX_WAITING: usize = 2 * SIZES[0];

/// The size of the next pack, given `available` plans of `nodes` nodes and `done` before them.
fn pack_size(available: usize, nodes: usize, done: u64) -> usize {
    let sizes = &SIZES[usize::from(done < WARM_UP_PLANS)..];
    let fits = |size: &usize| *size <= available && size * nodes <= MAX_PACK_NODES;
    sizes.iter().copied().find(fits).unwrap_or(1)
}

/// A shape's place in the cache, which holds until the cache is trimmed.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct ShapeId(pub usize);

/// Plans of one shape that run one after another as one executable.
///
/// Only [`Batch::admit`] makes one, so unsafe code may rely on these facts while it lives:
/// every buffer that the plans name is claimed and within its node's reach, the device's stream
/// has been ordered after the buffers' other users, and no two unordered nodes conflict.
pub(super) struct Pack<'a> {
    plans: &'a [Plan],
    resources: &'a mut [Resources],
    pub kernels: &'a Kernels,
    pub claims: &'a Claims,
    pub shape: ShapeId,
    seals: &'a [Seal],
}

impl Pack<'_> {
    #[inline]
    pub fn plans(&self) -> &[Plan] {
        self.plans
    }

    /// The resources of each plan.
    pub fn resources(&self) -> &[Resources] {
        self.resources
    }

    pub fn nodes(&self) -> impl Iterator<Item = PackNode> + use<> {
        let len = self.plans[0].len();
        (0..self.plans.len())
            .flat_map(move |pass| (0..len).map(move |node| PackNode { pass, node }))
    }

    #[inline]
    pub fn kind(&self, at: PackNode) -> Kind {
        self.plans[at.pass].kind(at.node)
    }

    /// How many passes of an outermost loop end in its first so many plans.
    #[inline]
    pub fn passes_in_first(&self, plans: usize) -> u64 {
        self.seals[..plans].iter().map(|seal| seal.passes).sum()
    }

    pub fn label(&self, at: PackNode) -> Label {
        self.plans[at.pass].label(at.node)
    }

    /// Puts the node's name and place in front of an error.
    pub fn locate(&self, at: PackNode) -> impl FnOnce(Error) -> Error {
        move |error| error.at(self.label(at))
    }

    pub fn take_job(&mut self, at: PackNode) -> Option<Job> {
        let Work::Callback(callback) = self.plans[at.pass].work(at.node) else {
            return None;
        };
        self.resources[at.pass].jobs[callback.job].take()
    }
}

/// The plans that have passed the race check and wait to be submitted.
#[derive(Default)]
pub(super) struct SealedPlans {
    /// One for each seal, and then empty ones that are kept for their capacity.
    plans: Vec<Plan>,
    resources: Vec<Resources>,
    seals: Vec<Seal>,
}

#[derive(Clone, Copy)]
pub(super) struct Seal {
    pub shape: ShapeId,
    /// How many passes of an outermost loop end in the plan.
    pub passes: u64,
}

impl SealedPlans {
    /// Takes a plan that has passed the race check, and leaves an empty one whose scopes `carry`
    /// fills from the old.
    pub fn push(
        &mut self,
        shape: ShapeId,
        plan: &mut Plan,
        resources: &mut Resources,
        carry: impl FnOnce(&[Scope], &mut Vec<Scope>),
    ) {
        if self.plans.len() == self.seals.len() {
            self.plans.push(Plan::default());
            self.resources.push(Resources::default());
        }
        // These are empty already, unless a destructor panicked while the last launch was cleared.
        self.resources[self.seals.len()].clear();
        if !resources.is_empty() {
            std::mem::swap(&mut self.resources[self.seals.len()], resources);
        }
        let taken = &mut self.plans[self.seals.len()];
        std::mem::swap(taken, plan);
        carry(&taken.scopes, &mut plan.scopes);
        self.seals.push(Seal { shape, passes: 0 });
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.seals.is_empty()
    }

    /// The count of the passes that end with the latest plan, if there is one.
    pub fn latest_passes(&mut self) -> Option<&mut u64> {
        self.seals.last_mut().map(|seal| &mut seal.passes)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Plan, ShapeId, u64)> + Clone {
        let sealed = self.plans.iter().zip(&self.seals);
        sealed.map(|(plan, seal)| (plan, seal.shape, seal.passes))
    }

    pub fn has_full_pack(&self, done: u64) -> bool {
        let Some(last) = self.seals.last() else {
            return false;
        };
        let len = self.seals.len();
        let full = pack_size(usize::MAX, self.plans[len - 1].len(), done);
        let is_like_last = |seal: &Seal| seal.shape == last.shape;
        len >= MAX_WAITING || (len >= full && self.seals[len - full..].iter().all(is_like_last))
    }

    pub fn batch(&mut self) -> Batch<'_> {
        Batch {
            plans: &mut self.plans[..self.seals.len()],
            resources: &mut self.resources[..self.seals.len()],
            seals: &self.seals,
        }
    }

    /// Empties the plans, and returns the one that was written last.
    pub fn release(&mut self) -> Option<&mut Plan> {
        let sealed = &mut self.plans[..self.seals.len()];
        self.seals.clear();
        sealed.iter_mut().for_each(Plan::clear);
        let resources = &mut self.resources[..sealed.len()];
        resources.iter_mut().for_each(Resources::clear);
        sealed.last_mut()
    }
}

/// Plans that have passed the race check, and are admitted together.
pub(super) struct Batch<'a> {
    plans: &'a mut [Plan],
    resources: &'a mut [Resources],
    seals: &'a [Seal],
}

impl<'a> Batch<'a> {
    /// `plan` has passed the race check as the seal's shape.
    #[inline]
    pub fn of_one(seal: &'a Seal, plan: &'a mut Plan, resources: &'a mut Resources) -> Self {
        Self {
            plans: std::slice::from_mut(plan),
            resources: std::slice::from_mut(resources),
            seals: std::slice::from_ref(seal),
        }
    }

    /// Each plan, with the number of passes that end in it.
    pub fn iter(&self) -> impl Iterator<Item = (&Plan, u64)> + Clone {
        let passes = self.seals.iter().map(|seal| seal.passes);
        self.plans.iter().zip(passes)
    }

    /// Admits the plans' claims, and returns them in packs. `done` plans have run before them.
    #[inline]
    pub fn admit<'b>(
        &'b mut self,
        claims: &'b Claims,
        device: &Device,
        kernels: &'b Kernels,
        done: u64,
    ) -> Result<(BufferReuse, impl Iterator<Item = Pack<'b>> + use<'b>)> {
        let plans = &mut *self.plans;
        let admitted = claims.admit(device.place, &device.queue, |id_of| {
            for plan in plans.iter_mut() {
                for &at in &plan.allocation_words {
                    plan.words[at] = id_of(Slot::at(plan.words[at] as usize));
                }
            }
        });
        let admission = admitted.map_err(|(slot, error)| {
            let user = |plan: &Plan| Some(plan.label(plan.user_of(slot)?));
            match plans.iter().find_map(user) {
                Some(label) => error.at(label),
                None => error,
            }
        })?;
        if !admission.foreign.is_empty() {
            let refuse = |plan| refuse_foreign(plan, &admission.foreign, device);
            plans.iter().try_for_each(refuse)?;
        }
        if let Some(stream) = device.queue.stream() {
            stream.bind()?;
            if !admission.after.is_empty() {
                device.queue.fence_before_waiting()?;
            }
            for (queue, submission) in &admission.after {
                queue.order_before(*submission, stream)?;
            }
        }
        let mut plans = &*plans;
        let mut resources = &mut self.resources[..];
        let mut seals = self.seals;
        let next_pack = move || {
            let shape = seals.first()?.shape;
            let available = seals.iter().take_while(|seal| seal.shape == shape).count();
            let size = pack_size(available, plans[0].len(), done);
            Some(Pack {
                plans: plans.split_off(..size)?,
                resources: resources.split_off_mut(..size)?,
                kernels,
                claims,
                shape,
                seals: seals.split_off(..size)?,
            })
        };
        Ok((admission.reuse, std::iter::from_fn(next_pack)))
    }
}

/// Only a copy between devices may use the memory in the `foreign` slots.
fn refuse_foreign(plan: &Plan, foreign: &[Slot], device: &Device) -> Result<()> {
    let may = |kind| matches!(kind, Kind::Copy { between_devices, .. } if between_devices);
    for node in (0..plan.len()).filter(|&node| !may(plan.kind(node))) {
        let mut accesses = plan.accesses_of(node).iter();
        if let Some(access) = accesses.find(|it| it.address != 0 && foreign.contains(&it.slot)) {
            return Err(table::foreign(access.slot, device.place).at(plan.label(node)));
        }
    }
    Ok(())
}
