//! Checks the names that `wait!` is given.

use crate::graph::forms::{self, WaitArguments};
use crate::graph::model::{AwaitedEvent, Body, Header, Hole, Step};
use crate::graph::parse::event_name;
use crate::support::{Errors, mentions, name_of};
use proc_macro2::Ident;
use std::collections::BTreeSet;
use syn::visit::{self, Visit};
use syn::{Block, Expr, Macro, Pat, Stmt};

pub fn check(header: &Header, block: &Block, body: &mut Body, errors: &mut Errors) {
    let mut events = EventOrder {
        bound: mentions(&header.signature),
        unbound_waits: Vec::new(),
        early: BTreeSet::new(),
        errors,
    };
    events.visit_block(block);
    let mut reported = events.early;
    for name in events.unbound_waits {
        if header.streams.iter().any(|stream| stream.name == name) {
            let advice = format!("write `record!({name})`");
            errors.at(
                &name,
                format_args!("`{name}` is a stream, not an event; {advice}"),
            );
            reported.insert(name_of(&name));
        }
    }
    drop_waits(body, &reported);
}

/// Finds a `wait!` for a name that only a later `let .. = record!(..)` binds.
struct EventOrder<'a> {
    bound: BTreeSet<String>,
    unbound_waits: Vec<Ident>,
    early: BTreeSet<String>,
    errors: &'a mut Errors,
}

impl Visit<'_> for EventOrder<'_> {
    fn visit_stmt(&mut self, statement: &Stmt) {
        if let Some(name) = event_name(statement) {
            for wait in self.unbound_waits.extract_if(.., |wait| *wait == name) {
                self.errors.at(
                    &wait,
                    format_args!(
                        "`{name}` is awaited before it is recorded, which in CUDA would wait \
                         for nothing; move this `wait!` below the `record!`"
                    ),
                );
                self.errors
                    .at(&name, format_args!("`{name}` is recorded here"));
                self.early.insert(name_of(&name));
            }
        }
        visit::visit_stmt(self, statement);
    }

    fn visit_pat(&mut self, pattern: &Pat) {
        self.bound.extend(mentions(pattern));
    }

    fn visit_macro(&mut self, call: &Macro) {
        match call
            .parse_body::<WaitArguments>()
            .ok()
            .filter(|_| forms::is_macro(call, "wait"))
        {
            Some(WaitArguments(_, Expr::Path(path))) => {
                self.unbound_waits.extend(
                    path.path
                        .get_ident()
                        .filter(|name| !self.bound.contains(&name_of(name)))
                        .cloned(),
                );
            }
            Some(_) => {}
            None if forms::is_macro(call, "record") => {}
            None => self.bound.extend(mentions(&call.tokens)),
        }
    }
}

/// Makes the reported waits harmless, so that rustc does not report their unknown names again.
fn drop_waits(body: &mut Body, names: &BTreeSet<String>) {
    for statement in &mut body.0 {
        match &mut statement.step {
            Step::Wait {
                event: event @ AwaitedEvent::Variable(_),
                ..
            } => {
                if matches!(event, AwaitedEvent::Variable(name) if names.contains(&name_of(name))) {
                    *event = AwaitedEvent::Reported;
                }
            }
            Step::Conditional(conditional) => conditional
                .arms
                .iter_mut()
                .for_each(|arm| drop_waits(arm, names)),
            step => {
                for (_, hole) in step.code_mut().into_iter().flat_map(|code| &mut code.holes) {
                    if let Hole::Block { body, .. } = hole {
                        drop_waits(body, names);
                    }
                }
            }
        }
    }
}
