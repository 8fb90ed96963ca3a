//! An inspected plan, with the passes that it shows once repeated as often as it says.

use crate::set::Set;
use graph_runtime::inspect::Plan;

pub struct Unfolded {
    /// The index in the plan.
    pub node: usize,
    pub is_repeat: bool,
    /// The earlier unfolded nodes from which no path leads here.
    pub unordered: Vec<usize>,
}

pub fn unfold(plan: &Plan) -> Vec<Unfolded> {
    let outermost = |&node: &usize| {
        let parent = |&cluster: &usize| plan.clusters()[cluster].parent;
        std::iter::successors(plan.nodes()[node].cluster, parent).last()
    };
    let (follows, mut unfolded) = (closure(plan), Vec::new());
    let nodes: Vec<_> = (0..plan.nodes().len()).collect();
    for run in nodes.chunk_by(|a, b| outermost(a) == outermost(b)) {
        let name = outermost(&run[0]).map_or("", |cluster| &plan.clusters()[cluster].name);
        let count = name.strip_prefix("#[relaunch] x ");
        for pass in 0..count.map_or(1, |count| count.parse().unwrap()) {
            let shift = unfolded.len() - run[0];
            unfolded.extend(run.iter().map(|&node| Unfolded {
                node,
                is_repeat: pass > 0,
                unordered: (follows[node].missing_below(node).map(|at| at + shift)).collect(),
            }));
        }
    }
    unfolded
}

fn closure(plan: &Plan) -> Vec<Set> {
    let mut edges = plan.edges().to_vec();
    edges.sort_by_key(|&(_, later)| later);
    let mut follows = vec![Set::default(); plan.nodes().len()];
    for (earlier, later) in edges {
        let (before, after) = follows.split_at_mut(later);
        after[0].extend(&before[earlier]);
        after[0].insert(earlier);
    }
    follows
}
