//! The one error type of the crate.

use crate::statement::Statement;
use std::any::Any;
use std::fmt;
use std::sync::Arc;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
pub(crate) type BoxedError = Box<dyn std::error::Error + Send + Sync>;

/// What went wrong, for code that reacts to an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The driver, a device or a CUDA library is missing or too old.
    Unavailable,
    /// A kernel does not compile or load, or differs from its declaration.
    Compile,
    /// A length, a geometry, a buffer or a setting is wrong.
    InvalidArgument,
    /// Two unordered nodes touch the same bytes.
    Race,
    /// A body that is still running has recorded a conflicting use of the buffer.
    InUse,
    /// The launch is past one of the stated limits.
    Limit,
    /// CUDA or the chosen device cannot run this operation in this place.
    Unsupported,
    /// An allocation failed.
    OutOfMemory,
    /// The driver or a CUDA library reported a failure.
    Driver,
    /// A graph function returned `Err`; see [`Error::downcast_ref`].
    Body,
    /// A callback, a twin or a library function panicked.
    Panic,
}

/// A refused launch or a failed call. The message names the node, its source line and the fix.
///
/// ```
/// # use graph_runtime::{prelude::*, ErrorKind};
/// let device = Device::host();
/// let (mut short, long) = (device.zeros::<u8>(2)?, device.zeros(3)?);
/// let error = Graph::new(&device).launch(copy(&mut short, &long)).unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::InvalidArgument);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Error(Box<Inner>);

#[derive(Clone)]
struct Inner {
    kind: ErrorKind,
    message: String,
    driver_code: Option<u32>,
    passes_run: u64,
    statements_run: Vec<(Statement, u64)>,
    returned: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// Builds an [`Error`] from the name of a kind and a format string.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::error::Error::new($crate::error::ErrorKind::$kind, format!($($message)+))
    };
}
pub(crate) use error;

impl Error {
    /// An error of your own, for [`checked`](crate::checked) or a library function to return. The
    /// launch puts the node and its source line in front of the message.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Inner {
            kind,
            message: message.into(),
            driver_code: None,
            passes_run: 0,
            statements_run: Vec::new(),
            returned: None,
        }))
    }

    /// Wraps what a user's function returned. Our own errors pass through with their kind.
    pub(crate) fn returned(kind: ErrorKind, error: BoxedError) -> Self {
        match error.downcast::<Self>() {
            Ok(ours) => *ours,
            Err(theirs) => {
                let mut error = Self::new(kind, theirs.to_string());
                error.0.returned = Some(theirs.into());
                error
            }
        }
    }

    pub(crate) fn panicked(what: &str, payload: &(dyn Any + Send)) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied());
        error!(Panic, "{what} panicked: {}", text.unwrap_or("(no message)"))
    }

    /// Puts the place of the failure in front of the message.
    #[cold]
    pub(crate) fn at(mut self, place: impl fmt::Display) -> Self {
        self.0.message = format!("{place}: {}", self.0.message);
        self
    }

    pub(crate) fn reworded(mut self, reword: impl FnOnce(&str) -> String) -> Self {
        self.0.message = reword(&self.0.message);
        self
    }

    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    pub(crate) fn with_driver_code(mut self, code: u32) -> Self {
        self.0.driver_code = Some(code);
        self
    }

    pub(crate) fn after_submitting(
        mut self,
        passes: u64,
        statements: Vec<(Statement, u64)>,
    ) -> Self {
        self.0.passes_run = passes;
        self.0.statements_run = statements;
        self
    }

    /// The category of the error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The `CUresult`, if the driver reported the error.
    pub fn driver_code(&self) -> Option<u32> {
        self.0.driver_code
    }

    /// How many whole passes of `#[relaunch]` loops were submitted before the launch failed. Nested
    /// loops count by their outermost.
    pub fn passes_run(&self) -> u64 {
        self.0.passes_run
    }

    /// What was submitted after the last of those passes, or since the start of the launch if there
    /// are none: each statement, with the number of its nodes. Nothing else was.
    ///
    /// A statement is one node each time that it runs, unless its work is empty. On a GPU these are
    /// the first nodes that the body recorded, so a caller can resume by skipping them.
    pub fn statements_run(&self) -> &[(Statement, u64)] {
        &self.0.statements_run
    }

    /// The value that a graph function or a library function returned in its `Err`.
    pub fn downcast_ref<E: std::error::Error + 'static>(&self) -> Option<&E> {
        self.0.returned.as_deref()?.downcast_ref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        const STATEMENTS_SHOWN: usize = 6;
        let mut submitted = Vec::new();
        if let passes @ 1.. = self.0.passes_run {
            submitted.push(format!("the first {passes} `#[relaunch]` passes"));
        }
        for (statement, count) in self.0.statements_run.iter().take(STATEMENTS_SHOWN) {
            submitted.push(match count {
                1 => statement.to_string(),
                _ => format!("{statement} {count} times"),
            });
        }
        if self.0.statements_run.len() > STATEMENTS_SHOWN {
            submitted.push("and more, which `statements_run` lists".to_owned());
        }
        match submitted.is_empty() {
            true => Ok(()),
            false => write!(f, " (submitted before this: {})", submitted.join(", ")),
        }
    }
}

// `main` and `unwrap` print errors with `Debug`, and compiler logs must stay readable there.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.returned.as_deref()?.source()
    }
}
