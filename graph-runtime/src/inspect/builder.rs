//! Converts the runtime's plans into the public [`Plan`].

use super::{Access, AccessKind, Cluster, Node, Plan, Statement};
use crate::check::{Layout, Section};
use crate::memory::{Mode, Slot, table};
use crate::plan::{self, Kind, ROOT, ScopeKind, Shape};
use std::collections::{BTreeSet, HashMap};

#[derive(Default)]
pub(super) struct PlanBuilder {
    pub plan: Plan,
    /// The nodes that the next plan follows.
    ends: Vec<usize>,
    buffers: HashMap<Slot, usize>,
    /// The shape, cluster and count of the `#[relaunch]` passes that were added last.
    passes: Option<(Shape, usize, u64)>,
    /// The cluster of each scope of the plan being added.
    clusters: Vec<Option<usize>>,
}

impl PlanBuilder {
    /// `passes` is the number of `#[relaunch]` passes that the plan completes.
    pub fn add(&mut self, plan: &plan::Plan, layout: &Layout, passes: u64) {
        let continued = self.passes.take().filter(|run| run.0 == plan.shape);
        let (shape, cluster, count) = match continued {
            Some((shape, cluster, count)) => (shape, Some(cluster), count + 1),
            None => {
                let cluster = (passes > 0).then(|| self.cluster(String::new(), None));
                self.add_scopes(plan, cluster);
                let start = std::mem::take(&mut self.ends);
                self.ends = self.section(plan, &layout.root, &start);
                (plan.shape.clone(), cluster, 1)
            }
        };
        if let Some(cluster) = cluster {
            self.plan.clusters[cluster].name = format!("#[relaunch] x {count}");
            self.passes = Some((shape, cluster, count));
        }
    }

    fn cluster(&mut self, name: String, parent: Option<usize>) -> usize {
        self.plan.clusters.push(Cluster { name, parent });
        self.plan.clusters.len() - 1
    }

    fn add_scopes(&mut self, plan: &plan::Plan, outermost: Option<usize>) {
        self.clusters.clear();
        for scope in &plan.scopes {
            let parent = self.clusters.get(scope.parent as usize);
            let parent = parent.copied().unwrap_or(outermost);
            let cluster = match scope.kind {
                ScopeKind::Function(name) if !std::ptr::eq(scope.site, &ROOT) => {
                    Some(self.cluster(name.to_owned(), parent))
                }
                ScopeKind::Arm(arm) => {
                    let name = match (scope.site.name, arm) {
                        ("while", _) => "while body".to_owned(),
                        ("if", 0) => "then".to_owned(),
                        ("if", _) => "else".to_owned(),
                        _ => format!("arm {arm}"),
                    };
                    Some(self.cluster(name, parent))
                }
                _ => parent,
            };
            self.clusters.push(cluster);
        }
    }

    /// Adds a section after the nodes `start`, and returns the nodes that end it.
    fn section(&mut self, plan: &plan::Plan, section: &Section, start: &[usize]) -> Vec<usize> {
        if section.steps.is_empty() {
            return start.to_vec();
        }
        // For each step, the nodes that end it.
        let mut ends = Vec::<Vec<usize>>::new();
        for step in &section.steps {
            let after = match step.after.is_empty() {
                true => start.to_vec(),
                false => distinct(step.after.iter().flat_map(|&at| ends[at as usize].clone())),
            };
            if plan.kind(step.node) == Kind::Join {
                ends.push(after);
                continue;
            }
            let index = self.node(plan, step.node);
            let edges = after.into_iter().map(|earlier| (earlier, index));
            self.plan.edges.extend(edges);
            let add_arm = |arm| self.section(plan, arm, &[index]);
            let arms = distinct(step.arms.iter().flat_map(add_arm));
            ends.push(if arms.is_empty() { vec![index] } else { arms });
        }
        let last = section.steps.iter().zip(ends).filter(|it| it.0.is_last);
        distinct(last.flat_map(|(_, ends)| ends))
    }

    fn node(&mut self, plan: &plan::Plan, node: usize) -> usize {
        let label = plan.label(node);
        let Statement { name, file, line } = label.statement;
        let accesses = plan.accesses_of(node).iter();
        let node = Node {
            name,
            stream: label.stream(),
            file,
            line,
            geometry: plan.kernel_header(node).map(|header| header.geometry()),
            accesses: accesses.filter_map(|it| self.access(it)).collect(),
            cluster: self.clusters[plan.details[node].scope as usize],
        };
        self.plan.nodes.push(node);
        self.plan.nodes.len() - 1
    }

    /// `None` for absent and empty slices, and for handles.
    fn access(&mut self, access: &plan::Access) -> Option<Access> {
        let base = (access.bytes > 0).then(|| table::describe(access.slot).1);
        let start = (access.address - base.filter(|&base| base != 0)?) as usize;
        let kind = match access.mode {
            Mode::Read => AccessKind::Read,
            Mode::Write => AccessKind::Write,
            Mode::Atomic => AccessKind::Atomic,
            Mode::RawRead | Mode::RawWrite => AccessKind::Unchecked,
        };
        let next = self.buffers.len();
        let buffer = *self.buffers.entry(access.slot).or_insert(next);
        Some(Access {
            buffer,
            bytes: start..start + access.bytes as usize,
            kind,
        })
    }
}

fn distinct(nodes: impl Iterator<Item = usize>) -> Vec<usize> {
    Vec::from_iter(BTreeSet::from_iter(nodes))
}
