//! Naming a statement of a graph function to the user.

use std::fmt;

/// The statement behind a node, from [`Graph::last_patched`](crate::Graph::last_patched) or
/// [`Error::statements_run`](crate::Error::statements_run).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statement {
    /// As [`Node::name`](crate::inspect::Node::name).
    pub name: &'static str,
    /// The source file.
    pub file: &'static str,
    /// The line.
    pub line: u32,
}

impl fmt::Display for Statement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` at {}:{}", self.name, self.file, self.line)
    }
}
