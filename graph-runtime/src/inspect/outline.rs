//! What the three renderings show: boxes in nested clusters, with long repetitions folded.

use super::{AccessKind, Node, Plan};
use std::collections::BTreeSet;
use std::ops::Range;

/// Smaller plans are shown in full.
const FOLD_ABOVE: usize = 24;
/// The longest run of statements that is recognized when it repeats.
const MAX_PERIOD: usize = 256;

pub(super) enum Line<'a> {
    Open(usize, &'a str),
    Close,
    /// A node's index and its lines of text. A fold has the index of its first node.
    Box(usize, Vec<String>),
}

pub(super) struct Outline<'a> {
    pub lines: Vec<Line<'a>>,
    pub edges: BTreeSet<(usize, usize)>,
}

impl Plan {
    pub(super) fn outline(&self, with_accesses: bool) -> Outline<'_> {
        let mut lines = Vec::new();
        // The clusters around the latest box, and for each node so far the index of its box.
        let mut open = Vec::new();
        let mut shown_as = Vec::new();
        let mut folds = self.folds().into_iter().peekable();
        while let Some(node) = self.nodes.get(shown_as.len()) {
            let index = shown_as.len();
            let (end, text) = match folds.next_if(|(range, _)| range.start == index) {
                Some((range, period)) => {
                    let first = index - period;
                    let times = range.len() / period;
                    let again = format!("nodes {first}..{index}, {times} more times");
                    (range.end, vec![again])
                }
                None => (index + 1, describe(node, with_accesses)),
            };
            let mut path = self.path_to(node);
            path.truncate(common_len(&path, &self.path_to(&self.nodes[end - 1])));
            let kept = common_len(&open, &path);
            lines.extend(open.drain(kept..).map(|_| Line::Close));
            for &cluster in &path[kept..] {
                lines.push(Line::Open(cluster, &self.clusters[cluster].name));
            }
            lines.push(Line::Box(index, text));
            open = path;
            shown_as.resize(end, index);
        }
        lines.extend(open.iter().map(|_| Line::Close));
        let edges = self.edges.iter().map(|&(a, b)| (shown_as[a], shown_as[b]));
        let edges = edges.filter(|(from, to)| from != to).collect();
        Outline { lines, edges }
    }

    /// The clusters around a node, outermost first.
    fn path_to(&self, node: &Node) -> Vec<usize> {
        let mut path: Vec<_> =
            std::iter::successors(node.cluster, |&cluster| self.clusters[cluster].parent).collect();
        path.reverse();
        path
    }

    /// Each range of nodes that repeats the `period` nodes before it at least twice.
    fn folds(&self) -> Vec<(Range<usize>, usize)> {
        let same = |a: usize, b: usize| {
            let [a, b] = [a, b].map(|node| &self.nodes[node]);
            (a.line, a.name, a.file, &a.stream) == (b.line, b.name, b.file, &b.stream)
        };
        let len = self.nodes.len();
        let mut folds = Vec::new();
        let mut start = 0;
        while len > FOLD_ABOVE && start < len {
            let repeated = |period: usize| {
                let matching = (start + period..len).take_while(|&node| same(node - period, node));
                let times = matching.count() / period;
                (times >= 2).then_some((times * period, period))
            };
            let candidates = (1..=MAX_PERIOD).filter_map(repeated);
            match candidates.max_by_key(|&(nodes, period)| (nodes, std::cmp::Reverse(period))) {
                Some((nodes, period)) => {
                    folds.push((start + period..start + period + nodes, period));
                    start += period + nodes;
                }
                None => start += 1,
            }
        }
        folds
    }
}

fn common_len(a: &[usize], b: &[usize]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

fn describe(node: &Node, with_accesses: bool) -> Vec<String> {
    let dim = |[x, y, z]: [u32; 3]| match (y, z) {
        (1, 1) => format!("{x}"),
        (_, 1) => format!("({x}, {y})"),
        _ => format!("({x}, {y}, {z})"),
    };
    let mut title = node.name.to_owned();
    if let Some(geometry) = node.geometry {
        title += &format!(" <<<{}, {}>>>", dim(geometry.grid), dim(geometry.block));
    }
    if let Some(stream) = &node.stream {
        title += &format!(" on {stream}");
    }
    let mut text = vec![title, format!("{}:{}", node.file, node.line)];
    for access in node.accesses.iter().filter(|_| with_accesses) {
        let verb = match access.kind {
            AccessKind::Read => "reads",
            AccessKind::Write => "writes",
            AccessKind::Atomic => "updates",
            AccessKind::Unchecked => "uses",
        };
        text.push(format!("{verb} b{}[{:?}]", access.buffer, access.bytes));
    }
    text
}
