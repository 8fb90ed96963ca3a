//! Which of a pool's executables a launch takes. This sees only numbers, and no GPU.
//!
//! A launch has a sketch, with a number for each node, and two sketches are as far apart as it
//! costs to patch the nodes in which they differ. The launch patches the nearest executable. The
//! sketches of recent launches are remembered with the time that an executable of their own would
//! have saved, and get one when that would have paid for building it.

const MAX_EXECUTABLES: usize = 32;
const MAX_SKETCHES: usize = 2 * MAX_EXECUTABLES;
/// Larger graphs get fewer executables, though always two.
const MAX_NODES: usize = 1 << 15;
/// A patch that takes longer than this is worth a search, however large the graph.
const MAX_NEAR: u32 = 500;
/// So many launches in a row must be far from every executable before one goes on streams.
const MISSES_BEFORE_STREAMS: u32 = 3;
/// After `n` refusals in a row, `4^n` further misses are expected to be refused too, up to this `n`.
const MAX_REFUSALS: u32 = 5;

/// The host's time for each thing, in tenths of a microsecond.
#[derive(Default)]
pub(super) struct Costs {
    /// For each node.
    pub patches: Vec<u32>,
    pub build: u32,
    /// `None` if the pack must not go on streams.
    pub streams: Option<u32>,
}

#[derive(Default)]
pub(super) struct Chooser {
    costs: Costs,
    /// A launch that is this near to an executable is a hit, and any other a miss.
    near: u32,
    /// The latest first.
    sketches: Vec<Sketch>,
    executables: usize,
    /// In a row.
    misses: u32,
    /// How many of the latest patches after a miss were refused, and whether one is under way.
    refusals: u32,
    is_patching_a_miss: bool,
    /// How many more misses are priced as a rebuild.
    expected_refusals: u32,
}

#[derive(Default)]
struct Sketch {
    nodes: Vec<u32>,
    /// The index of the executable that holds it.
    executable: Option<usize>,
    /// The time lost for want of one.
    debt: u32,
}

/// A remembered sketch by its index, and its distance from a launch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Nearest {
    distance: u32,
    index: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Choice {
    /// The executable with this index.
    Patch(usize),
    /// [`Chooser::note_built`] follows, unless the build fails.
    Build,
    Streams,
}

impl Chooser {
    /// `first` is the sketch of what the first executable holds.
    pub fn new(costs: Costs, first: Vec<u32>) -> Self {
        Self {
            near: (costs.patches.iter().sum::<u32>() / 4).min(MAX_NEAR),
            costs,
            sketches: vec![Sketch {
                nodes: first,
                executable: Some(0),
                debt: 0,
            }],
            executables: 1,
            ..Self::default()
        }
    }

    fn distance(&self, a: &[u32], b: &[u32]) -> u32 {
        let nodes = a.iter().zip(b).zip(&self.costs.patches);
        let costs = nodes.map(|((a, b), &cost)| if a == b { 0 } else { cost });
        costs.sum()
    }

    /// Among the sketches that have an executable, or among those that have none.
    fn nearest(&self, nodes: &[u32], has_executable: bool) -> Option<Nearest> {
        let sketches = self.sketches.iter().enumerate();
        let wanted = sketches.filter(|(_, it)| it.executable.is_some() == has_executable);
        let measure = |(index, sketch): (usize, &Sketch)| Nearest {
            distance: self.distance(&sketch.nodes, nodes),
            index,
        };
        wanted.map(measure).min()
    }

    fn executable_of(&self, nearest: Option<Nearest>) -> Option<usize> {
        self.sketches[nearest?.index].executable
    }

    pub fn nearest_executable(&self, nodes: &[u32]) -> usize {
        self.executable_of(self.nearest(nodes, true)).unwrap_or(0)
    }

    /// The executable that holds exactly this sketch.
    pub fn own_executable(&self, nodes: &[u32]) -> Option<usize> {
        self.executable_of(self.nearest(nodes, true).filter(|it| it.distance == 0))
    }

    #[inline]
    pub fn are_streams_cheaper_than(&self, cost: u32) -> bool {
        self.costs.streams.is_some_and(|streams| streams < cost)
    }

    /// `capture_cost` gives what the launch pays on any executable, and not on streams.
    pub fn choose(&mut self, nodes: &[u32], capture_cost: impl FnOnce() -> u32) -> Choice {
        if std::mem::take(&mut self.is_patching_a_miss) {
            self.refusals = 0;
        }
        let latest = &self.sketches[0];
        if latest.executable.is_some() && self.distance(&latest.nodes, nodes) <= self.near {
            return self.hit(0, nodes);
        }
        let Some(held) = self.nearest(nodes, true) else {
            return Choice::Build;
        };
        // The launch has come back if it is much nearer to an earlier one than to any executable.
        let is_much_nearer = |it: &Nearest| it.distance < held.distance / 2;
        let earlier = self.nearest(nodes, false).filter(is_much_nearer);
        if held.distance <= self.near && earlier.is_none() {
            return self.hit(held.index, nodes);
        }
        let mut cost = held.distance + capture_cost();
        if self.expected_refusals > 0 {
            cost += self.costs.build;
        }
        self.expected_refusals = self.expected_refusals.saturating_sub(1);
        self.misses = self.misses.saturating_add(1);
        let index = earlier.map_or_else(|| self.spare_sketch(), |it| it.index);
        let debt = &mut self.sketches[index].debt;
        *debt = debt.saturating_add(earlier.map_or(0, |it| cost - it.distance));
        let choice = if *debt >= self.costs.build {
            *debt = 0;
            self.give_an_executable(index)
        } else if self.misses >= MISSES_BEFORE_STREAMS && self.are_streams_cheaper_than(cost) {
            Choice::Streams
        } else {
            self.move_executable(held.index, index)
        };
        self.put_first(index, nodes);
        choice
    }

    /// A new one if there is room, and otherwise the one that was used longest ago.
    fn give_an_executable(&mut self, to: usize) -> Choice {
        let room = (MAX_NODES / self.costs.patches.len()).clamp(2, MAX_EXECUTABLES);
        let oldest = self.sketches.iter().rposition(|it| it.executable.is_some());
        match oldest.filter(|_| self.executables >= room) {
            Some(oldest) => self.move_executable(oldest, to),
            None => Choice::Build,
        }
    }

    fn move_executable(&mut self, from: usize, to: usize) -> Choice {
        self.is_patching_a_miss = true;
        let executable = self.sketches[from].executable.take();
        self.sketches[to].executable = executable;
        executable.map_or(Choice::Build, Choice::Patch)
    }

    fn hit(&mut self, index: usize, nodes: &[u32]) -> Choice {
        self.note_hit();
        self.put_first(index, nodes);
        let executable = self.sketches[0].executable;
        executable.map_or(Choice::Build, Choice::Patch)
    }

    #[inline]
    pub fn note_hit(&mut self) {
        self.misses = 0;
    }

    fn put_first(&mut self, index: usize, nodes: &[u32]) {
        nodes.clone_into(&mut self.sketches[index].nodes);
        self.sketches[..=index].rotate_right(1);
    }

    /// A new sketch, or the oldest that has no executable.
    fn spare_sketch(&mut self) -> usize {
        let oldest = self.sketches.iter().rposition(|it| it.executable.is_none());
        if let Some(oldest) = oldest.filter(|_| self.sketches.len() >= MAX_SKETCHES) {
            self.sketches[oldest].debt = 0;
            return oldest;
        }
        self.sketches.push(Sketch::default());
        self.sketches.len() - 1
    }

    /// The next executable has been built for this sketch.
    pub fn note_built(&mut self, nodes: &[u32]) {
        let remembered = self.nearest(nodes, false).filter(|it| it.distance == 0);
        let index = remembered.map_or_else(|| self.spare_sketch(), |it| it.index);
        self.sketches[index].executable = Some(self.executables);
        self.executables += 1;
        self.put_first(index, nodes);
    }

    /// From now on only an equal sketch is a hit.
    pub fn tell_all_apart(&mut self) {
        self.near = 0;
    }

    /// The latest patch took a rebuild. So may any other, however few nodes it has: the two sketches
    /// between which it failed get an executable each as soon as they come back.
    pub fn note_refusal(&mut self) {
        self.tell_all_apart();
        for sketch in self.sketches.iter_mut().take(2) {
            sketch.debt = self.costs.build;
        }
        self.is_patching_a_miss = false;
        self.refusals = MAX_REFUSALS.min(self.refusals + 1);
        self.expected_refusals = match self.refusals {
            1 => 0,
            refusals => 4u32.pow(refusals),
        };
    }
}

#[cfg(test)]
#[path = "../../tests/unit/chooser.rs"]
mod tests;
