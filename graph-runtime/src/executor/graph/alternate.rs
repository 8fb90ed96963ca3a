//! One of the driver's executables for a shape, with the captures of its library calls.

use super::tuned::{TunedGraph, Update};
use super::{Captures, GraphBackend, capture};
use crate::check::Layout;
use crate::error::{Result, error};
use crate::executor::changes::{Changes, HeldParameters};
use crate::executor::pack::Pack;
use crate::options::TuningMode;
use crate::plan::PackNode;

pub(super) struct Alternate {
    pub tuned: TunedGraph,
    pub captures: Captures,
    /// The library calls that issued no work. Their functions run at each launch, as on streams.
    empty_calls: Vec<PackNode>,
    /// What it holds, unless that is what the shape's latest launch had.
    pub parked: Option<HeldParameters>,
}

impl Alternate {
    /// `captures` has the library calls that are captured already.
    pub fn new(
        backend: &mut GraphBackend,
        pack: &Pack<'_>,
        layout: &Layout,
        mut captures: Captures,
    ) -> Result<Self> {
        let missing = pack.nodes().filter(|at| !captures.contains_key(at));
        captures.append(&mut backend.capturer.capture(&backend.stream, pack, missing)?);
        let mut tuned = TunedGraph::new(backend, pack, layout, &captures)?;
        if let TuningMode::Forced(_) = backend.settings.tuning {
            let update = Update {
                pack,
                layout,
                captures: &captures,
                changes: &Changes::default(),
                held: &HeldParameters::of(pack.plans()),
            };
            (tuned.update(backend, update)).map_err(|reason| error!(Driver, "{reason}"))?;
        }
        Ok(Self {
            tuned,
            empty_calls: capture::empty_calls(&captures, pack),
            captures,
            parked: None,
        })
    }

    /// As [`GraphBackend::patch`].
    #[inline]
    pub fn patch(
        &mut self,
        backend: &mut GraphBackend,
        pack: &Pack<'_>,
        layout: &Layout,
        changes: &Changes,
        held: &HeldParameters,
    ) -> Result<Option<String>> {
        let mut missed = Changes::default();
        let (changes, held) = match &self.parked {
            None => (changes, held),
            Some(parked) => {
                parked.find_changes(pack.plans(), &mut missed);
                (&missed, parked)
            }
        };
        if !self.captures.is_empty() {
            let changed = &changes.nodes;
            let unchanged =
                (self.empty_calls.iter()).filter(|at| changed.binary_search(at).is_err());
            let calls = changed.iter().chain(unchanged).copied();
            let fresh = backend.capturer.capture(&backend.stream, pack, calls)?;
            let misfit = (fresh.iter()).find(|(at, new)| !new.can_replace(&self.captures[at]));
            let misfit = misfit.map(|(&at, _)| pack.label(at));
            self.captures.extend(fresh);
            if let Some(label) = misfit {
                return Ok(Some(format!("{label} changed its launch attributes")));
            }
        }
        let update = Update {
            pack,
            layout,
            captures: &self.captures,
            changes,
            held,
        };
        let refusal = self.tuned.update(backend, update).err();
        self.parked = None;
        Ok(refusal)
    }
}
