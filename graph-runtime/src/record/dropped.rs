//! Noticing an operation that a body drops instead of recording it.
//!
//! Every operation holds an [`Unrecorded`], which recording forgets, so an operation that is used
//! costs nothing. One that is dropped leaves its name and line in a thread-local, and the recorder looks
//! there before each submission.

use crate::error::{Error, error};
use std::cell::Cell;
use std::panic::Location;

/// The call that made an operation.
#[derive(Clone, Copy)]
struct Maker {
    name: &'static str,
    location: &'static Location<'static>,
}

thread_local! {
    /// The first operation that was dropped since the innermost [`DropWatch`] began.
    static DROPPED: Cell<Option<Maker>> = const { Cell::new(None) };
}

/// The part of an operation that reports its being dropped.
pub(crate) struct Unrecorded(Maker);

impl Unrecorded {
    /// Every function between the user's call and this one must be `#[track_caller]` too.
    #[track_caller]
    #[inline(always)]
    pub fn new(name: &'static str) -> Self {
        let location = Location::caller();
        Self(Maker { name, location })
    }

    #[inline(always)]
    pub fn recorded(self) {
        std::mem::forget(self);
    }
}

impl Drop for Unrecorded {
    // By value, so that a path which may drop an operation does not keep all of it in memory.
    #[inline(always)]
    fn drop(&mut self) {
        note(self.0.name, self.0.location);
    }
}

#[cold]
fn note(name: &'static str, location: &'static Location<'static>) {
    DROPPED.set(DROPPED.get().or(Some(Maker { name, location })));
}

/// Keeps the drops during its life apart from those before and after, as a launch within another
/// launch's body needs.
pub(super) struct DropWatch(Option<Maker>);

impl DropWatch {
    #[inline]
    pub fn begin() -> Self {
        Self(DROPPED.take())
    }

    /// The refusal for the first operation that the innermost watch has seen dropped.
    #[inline]
    pub fn refusal() -> Option<Error> {
        let Maker { name, location } = DROPPED.get()?;
        Some(error!(
            InvalidArgument,
            "`{name}` at {}:{} was dropped, so it would never run; make it a call or variable \
             statement of a graph function, on a stream (`#[stream(..)]` where streams are \
             declared). If it is not meant to run, call `.discard()` on it, or do not make it",
            location.file(),
            location.line()
        ))
    }
}

impl Drop for DropWatch {
    #[inline]
    fn drop(&mut self) {
        DROPPED.set(self.0);
    }
}
