//! Which of a shape's alternates a launch takes. This sees only numbers, and no GPU.
//!
//! A launch has a sketch, with a number for each node, and two sketches are as far apart as it
//! costs to patch the nodes in which they differ. The launch patches the nearest alternate. The
//! sketches of recent launches are remembered with the time that an alternate of their own would
//! have saved, and get one when that would have paid for building it.

const MAX_ALTERNATES: usize = 32;
const MAX_SKETCHES: usize = 2 * MAX_ALTERNATES;
/// Larger graphs get fewer alternates, though always two.
const MAX_NODES: usize = 1 << 15;
/// A patch that takes longer than this is worth a search, however large the graph.
const MAX_NEAR: u32 = 500;
/// So many launches in a row must be far from every alternate before one goes on streams.
const MISSES_BEFORE_STREAMS: u32 = 3;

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
    /// A launch that is this near to the one before it is not worth a search.
    near: u32,
    /// The latest first.
    sketches: Vec<Sketch>,
    alternates: usize,
    misses: u32,
}

struct Sketch {
    nodes: Vec<u32>,
    /// The index of the alternate that holds it.
    alternate: Option<usize>,
    /// The time lost for want of one.
    debt: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Choice {
    Patch(usize),
    /// The next alternate has been built for it.
    Built,
    Streams,
}

impl Chooser {
    /// `first` is the sketch of what the first alternate holds.
    pub fn new(costs: Costs, first: Vec<u32>) -> Self {
        Self {
            near: (costs.patches.iter().sum::<u32>() / 4).min(MAX_NEAR),
            costs,
            sketches: vec![Sketch {
                nodes: first,
                alternate: Some(0),
                debt: 0,
            }],
            alternates: 1,
            misses: 0,
        }
    }

    fn distance(&self, a: &[u32], b: &[u32]) -> u32 {
        let nodes = a.iter().zip(b).zip(&self.costs.patches);
        (nodes.map(|((a, b), &cost)| if a == b { 0 } else { cost })).sum()
    }

    /// `build` builds the next alternate for this launch, and says whether it could.
    pub fn choose(&mut self, nodes: &[u32], build: impl FnOnce() -> bool) -> Choice {
        let latest = &self.sketches[0];
        if let Some(alternate) = latest.alternate
            && self.distance(&latest.nodes, nodes) <= self.near
        {
            return self.hit(0, alternate, nodes);
        }
        // The nearest sketch with an alternate, and the nearest without, each after its distance.
        let (mut held, mut unheld) = ((u32::MAX, 0), (u32::MAX, 0));
        for (index, sketch) in self.sketches.iter().enumerate() {
            let nearest = sketch.alternate.map_or(&mut unheld, |_| &mut held);
            *nearest = (*nearest).min((self.distance(&sketch.nodes, nodes), index));
        }
        let ((cost, mut giver), recurs) = (held, unheld.0 < held.0 / 2);
        if let Some(alternate) = self.sketches[giver].alternate
            && cost <= self.near
            && !recurs
        {
            return self.hit(giver, alternate, nodes);
        }
        let taker = match recurs {
            true => unheld.1,
            false => self.spare_sketch(),
        };
        let sketch = &mut self.sketches[taker];
        if recurs {
            sketch.debt = sketch.debt.saturating_add(cost - unheld.0);
        }
        self.misses = self.misses.saturating_add(1);
        if sketch.debt >= self.costs.build {
            sketch.debt = 0;
            let room = (MAX_NODES / nodes.len()).clamp(2, MAX_ALTERNATES);
            if self.alternates < room && build() {
                self.sketches[taker].alternate = Some(self.alternates);
                self.alternates += 1;
                self.put_first(taker, nodes);
                return Choice::Built;
            }
            let has_alternate = |sketch: &Sketch| sketch.alternate.is_some();
            giver = (self.sketches.iter().rposition(has_alternate)).unwrap_or(giver);
        } else if self.misses >= MISSES_BEFORE_STREAMS
            && self.costs.streams.is_some_and(|streams| streams < cost)
        {
            self.put_first(taker, nodes);
            return Choice::Streams;
        }
        let alternate = self.sketches[giver].alternate.take();
        self.sketches[taker].alternate = alternate;
        self.put_first(taker, nodes);
        alternate.map_or(Choice::Streams, Choice::Patch)
    }

    /// A launch was patched without a search.
    #[inline]
    pub fn note_near(&mut self) {
        self.misses = 0;
    }

    fn hit(&mut self, index: usize, alternate: usize, nodes: &[u32]) -> Choice {
        self.misses = 0;
        self.put_first(index, nodes);
        Choice::Patch(alternate)
    }

    fn put_first(&mut self, index: usize, nodes: &[u32]) {
        nodes.clone_into(&mut self.sketches[index].nodes);
        self.sketches[..=index].rotate_right(1);
    }

    /// A new sketch, or the oldest that has no alternate.
    fn spare_sketch(&mut self) -> usize {
        let oldest = self.sketches.iter().rposition(|it| it.alternate.is_none());
        if let Some(oldest) = oldest.filter(|_| self.sketches.len() == MAX_SKETCHES) {
            self.sketches[oldest].debt = 0;
            return oldest;
        }
        self.sketches.push(Sketch {
            nodes: Vec::new(),
            alternate: None,
            debt: 0,
        });
        self.sketches.len() - 1
    }

    /// The latest patch took a rebuild. So may any other, however few nodes it has.
    pub fn note_refusal(&mut self) {
        self.near = 0;
        for sketch in self.sketches.iter_mut().take(2) {
            sketch.debt = self.costs.build;
        }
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
            chooser.choose(&nodes, || true)
        };
        sizes.enumerate().map(choose).collect()
    }

    fn count<T: Copy + PartialEq>(choices: &[T], wanted: T) -> usize {
        choices.iter().filter(|&&it| it == wanted).count()
    }

    #[test]
    fn sizes_that_come_back_each_get_an_alternate() {
        let mut random = fastrand::Rng::with_seed(1);
        let sizes: Vec<_> = (0..1000).map(|_| random.u32(..22)).collect();
        let choices = choices(Some(4000), sizes.iter().copied());
        assert_eq!(count(&choices, Choice::Built), 21);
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
    fn a_size_that_stays_leaves_the_streams() {
        let choices = choices(Some(4000), (1..50).chain([50; 20]));
        assert_eq!(choices[53..], [Choice::Patch(1); 16]);
    }

    #[test]
    fn new_sizes_take_the_alternates_of_old_ones() {
        let old = (0..2000).map(|step| step % 40);
        let choices = choices(None, old.chain((0..40).map(|step| 100 + step % 2)));
        assert_eq!(count(&choices, Choice::Built), MAX_ALTERNATES - 1);
        let last = &choices[2030..];
        assert_ne!(last[0], last[1]);
        assert_eq!(last, last[..2].repeat(5));
    }
}
