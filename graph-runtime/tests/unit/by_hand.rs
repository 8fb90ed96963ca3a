//! Making plans for unit tests, with no device and no recorder.

use super::{Access, Details, Kind, Origin, Plan, ROOT, Scope, ScopeKind};
use std::panic::Location;

impl Plan {
    /// Appends a node, and returns its index. The nodes after a [`Kind::Arm`] are in that arm.
    pub fn add(&mut self, kind: Kind, words: &[u64], accesses: &[Access], after: &[u32]) -> u32 {
        let scope_in = |parent, kind, arm| Scope {
            parent,
            kind,
            site: &ROOT,
            lane: None,
            arm,
        };
        if self.scopes.is_empty() {
            let launch = ScopeKind::Launch(Location::caller());
            self.scopes.push(scope_in(0, launch, 0));
        }
        let previous = self.details.last().map(|it| (it.kind, it.scope));
        let scope = match (previous, kind) {
            (None, _) => 0,
            // An arm's markers lie outside it, and nothing lies before a conditional's first arm.
            (Some((Kind::While { .. } | Kind::Select | Kind::Arm, at)), Kind::Arm | Kind::End) => {
                at
            }
            (Some((_, at)), Kind::Arm | Kind::End) => self.scopes[at as usize].parent,
            (Some((Kind::Arm, at)), _) => {
                let arm = self.scopes.len() as u32;
                self.scopes.push(scope_in(at, ScopeKind::Arm(0), arm));
                arm
            }
            (Some((_, at)), _) => at,
        };
        self.shape.dependencies.extend(after);
        self.shape.push(&ROOT, kind, false);
        self.words.extend(words);
        self.accesses.extend(accesses);
        let ends = [self.words.len(), self.accesses.len()];
        self.ends.push(ends.map(|end| end as u32));
        self.details.push(Details {
            origin: Origin::at("node", &ROOT),
            kind,
            scope,
        });
        self.len() as u32 - 1
    }
}
