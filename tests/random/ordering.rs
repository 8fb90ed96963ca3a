//! Compares an inspected plan with the model: the same nodes, in exactly the same order.

use crate::model::{Action, Model, Use};
use crate::program::{Kind, Test};
use crate::set::Set;
use graph_runtime::inspect::{AccessKind, Plan};

pub fn compare(plan: &Plan, model: &Model) -> Result<(), String> {
    let shown = unfold(plan);
    let names = shown.iter().map(|shown| plan.nodes()[shown.node].name);
    let expected = model.nodes.iter().map(|node| name(&node.action));
    let (names, expected): (Vec<_>, Vec<_>) = (names.collect(), expected.collect());
    if names != expected {
        return Err(format!("the nodes are {names:?}, not {expected:?}"));
    }
    let follows = closure(plan);
    for (later, (ours, node)) in shown.iter().zip(&model.nodes).enumerate() {
        // A repetition lies as far from its original as the nodes beside it do from theirs.
        let unordered = follows[ours.node].missing_below(ours.node);
        let unordered: Vec<_> = unordered.map(|at| later + at - ours.node).collect();
        let expected: Vec<_> = node.follows.missing_below(later).collect();
        if unordered != expected {
            return Err(format!(
                "node {later} is not ordered after {unordered:?}, but on streams that would be \
                 {expected:?}"
            ));
        }
        let accesses = plan.nodes()[ours.node].accesses.iter();
        let accesses = accesses.map(|access| (access.bytes.clone(), access.kind));
        let touches = node.action.touches().into_iter();
        if !ours.is_repeat && !accesses.eq(touches.map(|touch| (touch.bytes(), kind(touch.how)))) {
            return Err(format!("node {later} has the wrong accesses"));
        }
    }
    Ok(())
}

struct Shown {
    node: usize,
    is_repeat: bool,
}

/// The plan's nodes, with passes that it shows once repeated as often as it says.
fn unfold(plan: &Plan) -> Vec<Shown> {
    let outermost = |&node: &usize| {
        let parent = |&cluster: &usize| plan.clusters()[cluster].parent;
        std::iter::successors(plan.nodes()[node].cluster, parent).last()
    };
    let (nodes, mut shown) = ((0..plan.nodes().len()).collect::<Vec<_>>(), Vec::new());
    for run in nodes.chunk_by(|a, b| outermost(a) == outermost(b)) {
        let name = outermost(&run[0]).map_or("", |cluster| &plan.clusters()[cluster].name);
        let count = name.strip_prefix("#[relaunch] x ");
        for pass in 0..count.map_or(1, |count| count.parse().unwrap()) {
            let is_repeat = pass > 0;
            shown.extend(run.iter().map(|&node| Shown { node, is_repeat }));
        }
    }
    shown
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

fn kind(how: Use) -> AccessKind {
    match how {
        Use::Read => AccessKind::Read,
        Use::Write => AccessKind::Write,
        Use::Atomic => AccessKind::Atomic,
    }
}

fn name(action: &Action) -> &'static str {
    match action {
        Action::Conditional { test, .. } => match test {
            Test::If | Test::IfElse => "if",
            Test::Match => "match",
            _ => "while",
        },
        Action::Work(work) => match work.kind {
            Kind::Mix => "mix",
            Kind::Blend => "blend",
            Kind::LookUp => "look_up",
            Kind::Add => "add",
            Kind::Decide => "decide",
            Kind::Copy | Kind::Upload | Kind::Download => "copy",
            Kind::Copy2d => "copy_2d",
            Kind::Fill => "fill",
            Kind::CountDown => "count_down",
        },
    }
}
