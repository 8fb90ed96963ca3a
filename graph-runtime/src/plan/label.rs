//! Saying which node is meant, and where in the source it is.

use super::{Plan, ROOT, Site};
use crate::statement::Statement;
use std::fmt;
use std::panic::Location;

/// One run of a graph function, or one arm of a conditional. Scope 0 is the launch itself.
#[derive(Clone, Copy)]
pub(crate) struct Scope {
    pub parent: u32,
    pub kind: ScopeKind,
    /// The call or the conditional.
    pub site: &'static Site,
    pub lane: Option<u32>,
    /// The innermost enclosing arm, or 0.
    pub arm: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ScopeKind {
    Launch(&'static Location<'static>),
    Function(&'static str),
    Arm(u32),
}

/// The statement that a node or an error comes from.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub name: &'static str,
    pub site: &'static Site,
    /// Which stream of a stream array it is on.
    pub lane: Option<u32>,
}

impl Origin {
    /// For what the recorder adds or refuses itself.
    pub fn at(name: &'static str, site: &'static Site) -> Self {
        let lane = None;
        Self { name, site, lane }
    }
}

/// A node's statement, with the calls that led to it.
pub(crate) struct Label {
    pub statement: Statement,
    /// From the outermost call to the node itself, each with its scope.
    path: Vec<(u32, &'static Site, Option<u32>)>,
}

impl Plan {
    pub fn label(&self, node: usize) -> Label {
        self.label_in(self.details[node].scope, self.details[node].origin)
    }

    #[cold]
    pub fn label_in(&self, mut scope: u32, origin: Origin) -> Label {
        let mut path = vec![(scope, origin.site, origin.lane)];
        while scope != 0 {
            let call = &self.scopes[scope as usize];
            path.push((call.parent, call.site, call.lane));
            scope = call.parent;
        }
        path.retain(|&(_, site, _)| !std::ptr::eq(site, &ROOT));
        path.reverse();
        let statement = self.statement(origin);
        Label { statement, path }
    }

    /// The operation that was passed to `launch` is placed at that call.
    #[inline]
    fn statement(&self, Origin { name, site, .. }: Origin) -> Statement {
        let (file, line) = match self.scopes.first().map(|scope| scope.kind) {
            Some(ScopeKind::Launch(call)) if std::ptr::eq(site, &ROOT) => {
                (call.file(), call.line())
            }
            _ => (site.file, site.line),
        };
        Statement { name, file, line }
    }
}

fn stream_name(&(_, site, lane): &(u32, &'static Site, Option<u32>)) -> Option<String> {
    match lane {
        Some(lane) => Some(format!("{}[{lane}]", site.stream)),
        None => Some(site.stream.to_owned()).filter(|name| !name.is_empty()),
    }
}

impl Label {
    /// The innermost stream that has a name.
    pub fn stream(&self) -> Option<String> {
        self.path.iter().rev().find_map(stream_name)
    }

    /// The streams of the two nodes in the function where their paths part.
    pub fn parting_streams(&self, other: &Self) -> Option<(String, String)> {
        let pairs = std::iter::zip(&self.path, &other.path);
        let (ours, theirs) = pairs.take_while(|(a, b)| a.0 == b.0).last()?;
        Some((stream_name(ours)?, stream_name(theirs)?))
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const CALLERS_SHOWN: usize = 3;
        write!(f, "{}", self.statement)?;
        if let Some(stream) = self.stream() {
            write!(f, " on stream `{stream}`")?;
        }
        for (_, site, _) in self.path.iter().rev().skip(1).take(CALLERS_SHOWN) {
            write!(f, " (in `{}` at {}:{})", site.name, site.file, site.line)?;
        }
        Ok(())
    }
}

impl Statement {
    #[inline]
    pub(crate) fn of(plan: &Plan, node: usize) -> Self {
        plan.statement(plan.details[node].origin)
    }
}
