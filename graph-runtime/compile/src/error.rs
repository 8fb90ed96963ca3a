//! The one error type of the crate.

use std::fmt;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Whose fault an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// A part of the CUDA toolkit is missing or too old.
    Unavailable,
    /// The code does not compile, or differs from its declarations.
    Compile,
}

/// Why there is no image.
#[derive(Clone, Debug)]
pub struct Error {
    /// The category.
    pub kind: ErrorKind,
    /// What is wrong, where, and the fix.
    pub message: String,
}

/// Builds an [`Error`] from the name of a kind and a format string.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::error::Error {
            kind: $crate::error::ErrorKind::$kind,
            message: format!($($message)+),
        }
    };
}
pub(crate) use error;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
