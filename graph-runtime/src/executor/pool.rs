//! The executables for one shape and one size of pack.

use super::changes::Changes;
use super::chooser::{Choice, Chooser};
use super::executable::Executable;
use super::graph::Captures;
use super::pack::Pack;
use super::sketch;
use crate::context::Queue;

pub(super) struct Pool {
    pub passes: usize,
    /// There is at least one. The chooser knows them by their indices.
    executables: Vec<Executable>,
    /// The one that was built or chosen last.
    current: usize,
    pub chooser: Chooser,
    /// The sketch of the latest pack that needed one.
    sketch: Vec<u32>,
    /// Whether its executables were prepared, each for a launch that must then find it.
    is_prepared: bool,
}

impl Pool {
    pub fn new(pack: &Pack<'_>, first: Executable) -> Self {
        let mut sketch = Vec::new();
        sketch::sketch(pack, &mut sketch);
        Self {
            passes: pack.plans().len(),
            executables: vec![first],
            current: 0,
            chooser: Chooser::new(sketch::costs(pack), sketch.clone()),
            sketch,
            is_prepared: false,
        }
    }

    #[inline]
    pub fn current(&self) -> &Executable {
        &self.executables[self.current]
    }

    #[inline]
    pub fn current_mut(&mut self) -> &mut Executable {
        &mut self.executables[self.current]
    }

    pub fn executables(&mut self) -> impl Iterator<Item = &mut Executable> {
        self.executables.iter_mut()
    }

    /// How many plans' nodes the driver keeps for it.
    pub fn plans_held(&self) -> usize {
        self.passes * self.executables.len()
    }

    /// If the choice is a patch, its executable becomes the current one, and `changes` says how the
    /// pack differs from what that holds.
    #[inline]
    pub fn choose(
        &mut self,
        pack: &Pack<'_>,
        captures: &Captures,
        is_frozen: bool,
        changes: &mut Changes,
    ) -> Choice {
        self.current().find_changes(pack, changes);
        let must_find_its_own = (self.is_prepared || is_frozen) && changes.exceed_scalars;
        if !must_find_its_own && !sketch::is_worth_a_search(pack, changes) {
            self.chooser.note_hit();
            return Choice::Patch(self.current);
        }
        sketch::sketch(pack, &mut self.sketch);
        let capture_cost = || sketch::capture_cost(captures.count_missing(pack));
        let choice = match is_frozen {
            true => Choice::Patch(self.chooser.nearest_executable(&self.sketch)),
            false => self.chooser.choose(&self.sketch, capture_cost),
        };
        if let Choice::Patch(index) = choice
            && index != self.current
        {
            self.current = index;
            self.current().find_changes(pack, changes);
        }
        choice
    }

    /// Makes the pack's own executable the current one, or returns `false` if it has none.
    pub fn find_prepared(&mut self, pack: &Pack<'_>) -> bool {
        sketch::sketch(pack, &mut self.sketch);
        let own = self.chooser.own_executable(&self.sketch);
        self.current = own.unwrap_or(self.current);
        own.is_some()
    }

    pub fn note_prepared(&mut self) {
        self.is_prepared = true;
        self.chooser.tell_all_apart();
    }

    /// Adds an executable for the pack that [`Pool::choose`] or [`Pool::find_prepared`] saw last.
    pub fn add(&mut self, executable: Executable) {
        self.current = self.executables.len();
        self.executables.push(executable);
        self.chooser.note_built(&self.sketch);
    }

    pub fn retire(self, queue: &Queue) {
        self.executables.into_iter().for_each(|it| it.retire(queue));
    }
}
