//! `while`, `if` and `match` over `on_device!`.
//!
//! The arms are recorded one after another, so the race check sees them as ordered, which is as
//! good as exclusive.

use super::{Hook, Node, Origin, Recorder, Writer};
use crate::error::{Result, error};
use crate::memory::{Plain, Slice, table::flag_mode};
use crate::plan::{Kind, MAX_CASES, ScopeKind, SelectCase, SelectHeader, WhileParameters};
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};

/// The element type of a flag.
#[diagnostic::on_unimplemented(
    message = "`on_device!` tests a `u32` or an `i32`, not `{Self}`",
    note = "have a kernel write the decision to a buffer of one `u32`"
)]
pub trait Flag: Plain + Default + Into<i64> {
    /// Whether it is `i32`.
    const SIGNED: bool;
}

#[diagnostic::do_not_recommend]
impl Flag for u32 {
    const SIGNED: bool = false;
}

#[diagnostic::do_not_recommend]
impl Flag for i32 {
    const SIGNED: bool = true;
}

/// The lowest and highest flag values of a pattern, and its arm.
pub struct Case<F>(SelectCase, PhantomData<F>);

/// Sends the flag values in `range` to `arm`.
pub fn case<F: Flag>(range: impl RangeBounds<F>, arm: u32) -> Case<F> {
    let end = |bound: Bound<&F>, inward, unbounded| match bound {
        Bound::Included(&value) => value.into(),
        Bound::Excluded(&value) => value.into() + inward,
        Bound::Unbounded => unbounded,
    };
    let low = end(range.start_bound(), 1, i64::MIN);
    let high = end(range.end_bound(), -1, i64::MAX);
    let arm = arm as usize;
    Case(SelectCase { low, high, arm }, PhantomData)
}

/// A conditional that is taking its arms.
#[must_use]
pub struct Arms<'r> {
    recorder: &'r mut Recorder,
    origin: Origin,
    last: Node,
    arms: u32,
}

impl<'r> Hook<'r> {
    /// A loop that runs while `flag` is not 0.
    pub fn repeat<F: Flag>(self, flag: &Slice<F>) -> Arms<'r> {
        self.open(flag, |writer, flag| {
            let max_passes = u64::MAX;
            writer.value(&WhileParameters { flag, max_passes });
            Ok(Kind::While { capped: false })
        })
    }

    /// As [`Hook::repeat`], for at most `max` passes.
    pub fn repeat_at_most<F: Flag>(self, flag: &Slice<F>, max: impl TryInto<u64>) -> Arms<'r> {
        let max = max.try_into().ok();
        self.open(flag, |writer, flag| {
            let negative = || error!(InvalidArgument, "`max` is negative; give 0 or more passes");
            let max_passes = max.ok_or_else(negative)?;
            writer.value(&WhileParameters { flag, max_passes });
            Ok(Kind::While { capped: true })
        })
    }

    /// Runs the first arm if `flag` is not 0, and otherwise the second, if there is one.
    pub fn branch<F: Flag>(self, flag: &Slice<F>) -> Arms<'r> {
        let zero = F::default();
        self.select(flag, &[case(zero..=zero, 1), case(.., 0)])
    }

    /// Runs the arm of the first case that holds `flag`, or none.
    pub fn select<F: Flag>(self, flag: &Slice<F>, cases: &[Case<F>]) -> Arms<'r> {
        self.open(flag, |writer, flag| {
            if cases.len() >= MAX_CASES {
                return Err(error!(
                    Limit,
                    "`match on_device!` takes fewer than {MAX_CASES} patterns; use \
                     ranges, or nest it"
                ));
            }
            let is_signed = F::SIGNED.into();
            writer.value(&SelectHeader { flag, is_signed });
            let no_arm = case::<F>(.., i32::MAX as u32);
            for case in cases.iter().chain([&no_arm]) {
                writer.value(&case.0);
            }
            Ok(Kind::Select)
        })
    }

    fn open<F: Flag>(
        self,
        flag: &Slice<F>,
        write: impl FnOnce(&mut Writer, u64) -> Result<Kind>,
    ) -> Arms<'r> {
        let origin = self.origin(self.site.name);
        let write = |writer: &mut Writer, _: &mut _| {
            // The flag's address is the first word of every conditional.
            writer.pointer::<F>(flag.region(), flag_mode(flag.region().slot), 0);
            match flag.len() {
                1 => write(writer, flag.region().address),
                len => Err(error!(
                    InvalidArgument,
                    "a flag is one element, but this slice has {len}; pass `&flags[k..k + 1]`"
                )),
            }
        };
        let last = match self.recorder.failed() {
            true => Node::NONE,
            false => self.recorder.add(origin, self.after, write),
        };
        self.recorder.open_conditionals += 1;
        Arms {
            recorder: self.recorder,
            origin,
            last,
            arms: 0,
        }
    }
}

impl Arms<'_> {
    fn marker(&mut self, kind: Kind) -> Node {
        if self.recorder.failed() {
            return Node::NONE;
        }
        let follows = self.recorder.follow(&[self.last]);
        self.recorder.push(self.origin, kind, follows)
    }

    /// Records the next arm, in which every stream starts afresh.
    pub fn arm(mut self, body: impl FnOnce(&mut Recorder)) -> Self {
        let start = self.marker(Kind::Arm);
        let scope = ScopeKind::Arm(self.arms);
        if self.recorder.enter(scope, self.origin, start, true) {
            body(self.recorder);
            self.last = self.recorder.leave(self.origin.site);
        }
        self.arms += 1;
        self
    }

    /// Returns a node that follows the whole conditional.
    pub fn end(mut self) -> Node {
        let end = self.marker(Kind::End);
        self.recorder.open_conditionals -= 1;
        self.recorder.stamp(self.origin, &[end]).unwrap_or(end)
    }
}
