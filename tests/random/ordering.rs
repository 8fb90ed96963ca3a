//! Compares an inspected plan with the model: the same nodes, in exactly the same order.

use crate::effects::Touch;
use crate::model::{Action, Model, Use};
use crate::program::{COUNTS, Kind, Test};
use crate::unfold::unfold;
use graph_runtime::inspect::{Access, AccessKind, Plan};

pub fn compare(plan: &Plan, model: &Model) -> Result<(), String> {
    let shown = unfold(plan);
    let names = shown.iter().map(|shown| plan.nodes()[shown.node].name);
    let expected = model.nodes.iter().map(|node| name(&node.action));
    let (names, expected): (Vec<_>, Vec<_>) = (names.collect(), expected.collect());
    if names != expected {
        return Err(format!("the nodes are {names:?}, not {expected:?}"));
    }
    for (later, (ours, node)) in shown.iter().zip(&model.nodes).enumerate() {
        let unordered = &ours.unordered;
        let expected: Vec<_> = node.follows.missing_below(later).collect();
        if *unordered != expected {
            return Err(format!(
                "node {later} is not ordered after {unordered:?}, but on streams that would be \
                 {expected:?}"
            ));
        }
        let accesses = plan.nodes()[ours.node].accesses.iter();
        // The model does not say where in the arena a temporary lies.
        let agree = |(access, touch): (&Access, &Touch)| {
            (access.kind, access.bytes.len()) == (kind(touch.how), touch.bytes().len())
                && (touch.buffer > COUNTS || access.bytes == touch.bytes())
        };
        let mut touches = node.action.touches();
        // A plan shows memory, and no handles.
        touches.retain(|touch| touch.buffer != COUNTS);
        let is_right = accesses.len() == touches.len() && accesses.zip(&touches).all(agree);
        if !ours.is_repeat && !is_right {
            return Err(format!("node {later} has the wrong accesses"));
        }
    }
    Ok(())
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
            Kind::Stamp => "stamp",
            Kind::Count => "count",
        },
    }
}
