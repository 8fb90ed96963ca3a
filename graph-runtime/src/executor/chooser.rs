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
pub(super) struct Costs {
    /// For each node.
    pub patches: Vec<u32>,
    pub build: u32,
    /// `None` if the pack must not go on streams.
    pub streams: Option<u32>,
}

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
            misses: 0,
            refusals: 0,
            is_patching_a_miss: false,
            expected_refusals: 0,
        }
    }

    fn distance(&self, a: &[u32], b: &[u32]) -> u32 {
        let nodes = a.iter().zip(b).zip(&self.costs.patches);
        nodes
            .map(|((a, b), &cost)| if a == b { 0 } else { cost })
            .sum()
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
        let earlier = self
            .nearest(nodes, false)
            .filter(|it| it.distance < held.distance / 2);
        if held.distance <= self.near && earlier.is_none() {
            return self.hit(held.index, nodes);
        }
        let rebuild_cost = if self.expected_refusals > 0 {
            self.costs.build
        } else {
            0
        };
        let cost = held.distance + capture_cost() + rebuild_cost;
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
        self.sketches[to].executable = self.sketches[from].executable.take();
        self.sketches[to]
            .executable
            .map_or(Choice::Build, Choice::Patch)
    }

    fn hit(&mut self, index: usize, nodes: &[u32]) -> Choice {
        self.note_hit();
        self.put_first(index, nodes);
        self.sketches[0]
            .executable
            .map_or(Choice::Build, Choice::Patch)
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
        self.sketches.push(Sketch {
            nodes: Vec::new(),
            executable: None,
            debt: 0,
        });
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
        self.expected_refusals = if self.refusals > 1 {
            4u32.pow(self.refusals)
        } else {
            0
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NODES: usize = 100;

    fn chooser(streams: Option<u32>) -> Chooser {
        let costs = Costs {
            patches: vec![100; NODES],
            build: 25_000,
            streams,
        };
        Chooser::new(costs, vec![0; NODES])
    }

    /// The choices for launches in which every node depends on the size.
    fn choices(streams: Option<u32>, sizes: impl Iterator<Item = u32>) -> Vec<Choice> {
        let mut chooser = chooser(streams);
        let choose = |(step, size)| {
            let mut nodes = [size; NODES];
            nodes[..5].fill(step as u32);
            let choice = chooser.choose(&nodes, || 0);
            if choice == Choice::Build {
                chooser.note_built(&nodes);
            }
            choice
        };
        sizes.enumerate().map(choose).collect()
    }

    fn count<T: Copy + PartialEq>(choices: &[T], wanted: T) -> usize {
        choices.iter().filter(|&&it| it == wanted).count()
    }

    #[test]
    fn sizes_that_come_back_each_get_an_executable() {
        let mut random = fastrand::Rng::with_seed(1);
        let sizes: Vec<_> = (0..1000).map(|_| random.u32(..22)).collect();
        let choices = choices(Some(4000), sizes.iter().copied());
        assert_eq!(count(&choices, Choice::Build), 21);
        let mut of_size = std::collections::HashMap::new();
        for (size, choice) in sizes.iter().zip(&choices).skip(400) {
            assert!(matches!(choice, Choice::Patch(_)));
            assert_eq!(of_size.entry(size).or_insert(choice), &choice);
        }
    }

    #[test]
    fn sizes_that_never_come_back_go_on_streams_if_that_is_cheaper() {
        let on_streams = choices(Some(4000), 1..500);
        assert_eq!(on_streams[..2], [Choice::Patch(0); 2]);
        assert_eq!(on_streams[2..], [Choice::Streams; 497]);
        assert_eq!(choices(Some(20_000), 1..500), [Choice::Patch(0); 499]);
        assert_eq!(choices(None, 1..500), [Choice::Patch(0); 499]);
    }

    #[test]
    fn patches_that_keep_being_refused_give_way_to_streams_until_they_are_taken() {
        let mut chooser = chooser(Some(20_000));
        let mut patches = |sizes: std::ops::Range<u32>, are_refused: bool| {
            let is_patched = |&size: &u32| {
                let is_patch = chooser.choose(&[size; NODES], || 0) == Choice::Patch(0);
                if is_patch && are_refused {
                    chooser.note_refusal();
                }
                is_patch
            };
            sizes.filter(is_patched).count()
        };
        assert_eq!(patches(1..1000, true), 5);
        patches(1000..2000, false);
        assert_eq!(patches(2000..3000, false), 1000);
    }

    #[test]
    fn a_size_that_stays_leaves_the_streams() {
        let choices = choices(Some(4000), (1..50).chain([50; 20]));
        assert_eq!(choices[53..], [Choice::Patch(1); 16]);
    }

    #[test]
    fn new_sizes_take_the_executables_of_old_ones() {
        let old = (0..2000).map(|step| step % 40);
        let choices = choices(None, old.chain((0..40).map(|step| 100 + step % 2)));
        assert_eq!(count(&choices, Choice::Build), MAX_EXECUTABLES - 1);
        let last = &choices[2030..];
        assert_ne!(last[0], last[1]);
        assert_eq!(last, last[..2].repeat(5));
    }
}
