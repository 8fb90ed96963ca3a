//! Saying which node is meant, and where in the source it is.

use super::{Plan, ROOT, Site};
pub use crate::statement::Statement;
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

/// A node's name and place, with the calls that led to it.
pub(crate) struct Label {
    pub name: &'static str,
    /// From the outermost call to the node itself, each with its scope.
    path: Vec<(u32, &'static Site, Option<u32>)>,
    pub file: &'static str,
    pub line: u32,
}

impl Plan {
    pub fn label(&self, node: usize) -> Label {
        let details = &self.details[node];
        self.label_in(details.scope, details.name, details.site, details.lane)
    }

    #[cold]
    pub fn label_in(
        &self,
        mut scope: u32,
        name: &'static str,
        site: &'static Site,
        lane: Option<u32>,
    ) -> Label {
        let mut path = vec![(scope, site, lane)];
        while scope != 0 {
            let Scope {
                parent, site, lane, ..
            } = self.scopes[scope as usize];
            path.push((parent, site, lane));
            scope = parent;
        }
        path.retain(|&(_, site, _)| !std::ptr::eq(site, &ROOT));
        path.reverse();
        let (file, line) = self.file_and_line(site);
        Label {
            name,
            path,
            file,
            line,
        }
    }

    /// The operation that was passed to `launch` is placed at that call.
    #[inline]
    pub fn file_and_line(&self, site: &'static Site) -> (&'static str, u32) {
        match self.scopes.first() {
            Some(Scope {
                kind: ScopeKind::Launch(call),
                ..
            }) if std::ptr::eq(site, &ROOT) => (call.file(), call.line()),
            _ => (site.file, site.line),
        }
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
        let shared_scope = self
            .path
            .iter()
            .zip(&other.path)
            .take_while(|(a, b)| a.0 == b.0);
        let (ours, theirs) = shared_scope.last()?;
        Some((stream_name(ours)?, stream_name(theirs)?))
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const CALLERS_SHOWN: usize = 3;
        write!(f, "`{}` at {}:{}", self.name, self.file, self.line)?;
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
        let (file, line) = plan.file_and_line(plan.details[node].site);
        Self {
            name: plan.details[node].name,
            file,
            line,
        }
    }
}
