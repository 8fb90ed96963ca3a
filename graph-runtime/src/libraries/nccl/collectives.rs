//! The calls that every rank takes part in.

use super::communicator::Communicator;
use super::{Element, Nccl, Outcome, Reduction, check_rank, invalid};
use crate::{Error, Operation, Pointer, Slice, checked};
use cudarc::driver::CudaStream;
use std::ffi::c_int;

const ALL_REDUCE: u8 = 0;
const REDUCE_SCATTER: u8 = 1;
const ALL_GATHER: u8 = 2;
const BROADCAST: u8 = 3;
const NAMES: [&str; 4] = ["all_reduce", "reduce_scatter", "all_gather", "broadcast"];

impl Nccl {
    /// Sets every rank's `to` to the reduction of all ranks' `from`, which has the same length.
    #[track_caller]
    pub fn all_reduce<'a, T: Element>(
        &'a self,
        to: &'a mut Slice<T>,
        from: &'a Slice<T>,
        reduction: Reduction,
    ) -> impl Operation + 'a {
        self.apart(ALL_REDUCE, to, from, reduction as c_int)
    }

    /// Replaces every rank's `data` with the reduction of all of them.
    #[track_caller]
    pub fn all_reduce_in_place<'a, T: Element>(
        &'a self,
        data: &'a mut Slice<T>,
        reduction: Reduction,
    ) -> impl Operation + 'a {
        let choice = Ok(reduction as c_int);
        self.in_place("all_reduce_in_place", ALL_REDUCE, data, choice)
    }

    /// Reduces all ranks' `from`, which has a part for each rank, and sets `to` to this rank's part.
    #[track_caller]
    pub fn reduce_scatter<'a, T: Element>(
        &'a self,
        to: &'a mut Slice<T>,
        from: &'a Slice<T>,
        reduction: Reduction,
    ) -> impl Operation + 'a {
        self.apart(REDUCE_SCATTER, to, from, reduction as c_int)
    }

    /// Replaces this rank's part of `data` with the reduction of that part over all ranks.
    #[track_caller]
    pub fn reduce_scatter_in_place<'a, T: Element>(
        &'a self,
        data: &'a mut Slice<T>,
        reduction: Reduction,
    ) -> impl Operation + 'a {
        let choice = Ok(reduction as c_int);
        self.in_place("reduce_scatter_in_place", REDUCE_SCATTER, data, choice)
    }

    /// Sets every rank's `to` to all ranks' `from`, one after another in the order of the ranks.
    #[track_caller]
    pub fn all_gather<'a, T: Element>(
        &'a self,
        to: &'a mut Slice<T>,
        from: &'a Slice<T>,
    ) -> impl Operation + 'a {
        self.apart(ALL_GATHER, to, from, 0)
    }

    /// Fills each rank's part of `data` with what that rank has there.
    #[track_caller]
    pub fn all_gather_in_place<'a, T: Element>(
        &'a self,
        data: &'a mut Slice<T>,
    ) -> impl Operation + 'a {
        self.in_place("all_gather_in_place", ALL_GATHER, data, Ok(0))
    }

    /// Sets every rank's `data` to that of rank `root`.
    #[track_caller]
    pub fn broadcast<'a, T: Element>(
        &'a self,
        data: &'a mut Slice<T>,
        root: usize,
    ) -> impl Operation + 'a {
        self.in_place("broadcast", BROADCAST, data, check_rank(root, self.ranks))
    }

    /// How many parts of one length the destination and the source have.
    fn parts(&self, collective: u8) -> [usize; 2] {
        [ALL_GATHER, REDUCE_SCATTER].map(|it| if it == collective { self.ranks } else { 1 })
    }

    #[track_caller]
    fn apart<'a, T: Element>(
        &'a self,
        collective: u8,
        to: &'a mut Slice<T>,
        from: &'a Slice<T>,
        choice: c_int,
    ) -> impl Operation + 'a {
        let name = NAMES[usize::from(collective)];
        checked(name, move || {
            let [to_parts, from_parts] = self.parts(collective);
            let count = part_of(from.len(), from_parts)?;
            let needed = count.saturating_mul(to_parts);
            if to.len() != needed {
                return Err(invalid(format!(
                    "the destination has {} elements, and a source of {} needs {needed}; slice \
                     one side",
                    to.len(),
                    from.len()
                )));
            }
            let arguments = ((collective, count, choice), to, from);
            // SAFETY: NCCL reads `from` and writes `to`, which hold their parts of `count`.
            let call = || unsafe {
                self.call(name, arguments, |communicator, (what, to, from), stream| {
                    issue(communicator, what, [(to, 0), (from, 0)], stream)
                })
            };
            Ok((count > 0).then(call))
        })
    }

    #[track_caller]
    fn in_place<'a, T: Element>(
        &'a self,
        name: &'static str,
        collective: u8,
        data: &'a mut Slice<T>,
        choice: Result<c_int, Error>,
    ) -> impl Operation + 'a {
        checked(name, move || {
            let parts = self.parts(collective);
            let all = parts[0].max(parts[1]);
            let count = part_of(data.len(), all)?;
            // The side that is a single part is this rank's.
            let starts = parts.map(|parts| if parts < all { self.rank * count } else { 0 });
            let arguments = ((collective, count, choice?), data, starts);
            // SAFETY: both sides lie within `data`, where NCCL expects them for work in place.
            let call = || unsafe {
                self.call(name, arguments, |communicator, (what, data, at), stream| {
                    issue(communicator, what, at.map(|start| (data, start)), stream)
                })
            };
            Ok((count > 0).then(call))
        })
    }
}

fn part_of(len: usize, parts: usize) -> Result<usize, Error> {
    match len.is_multiple_of(parts) {
        true => Ok(len / parts),
        false => Err(invalid(format!(
            "{len} elements cannot be split evenly among {parts} ranks; pad or slice them"
        ))),
    }
}

/// `choice` is a reduction or a root. `sides` are the destination and the source, each with the
/// index that it starts at.
///
/// # Safety
/// Each side holds as many parts of `count` elements as the collective needs.
unsafe fn issue<T: Element>(
    communicator: &mut Communicator,
    (collective, count, choice): (u8, usize, c_int),
    sides: [(Pointer<T>, usize); 2],
    stream: &CudaStream,
) -> Outcome {
    let [to, from] = sides.map(|(slice, start)| slice.as_ptr().wrapping_add(start).cast());
    let name = NAMES[usize::from(collective)];
    // SAFETY: by the caller's promise, and the communicator is alive.
    communicator.issue(name, stream, |api, raw, stream| unsafe {
        let function = match collective {
            ALL_REDUCE => api.all_reduce,
            REDUCE_SCATTER => api.reduce_scatter,
            BROADCAST => api.broadcast,
            _ => return (api.all_gather)(from, to, count, T::DATA_TYPE, raw, stream),
        };
        function(from, to, count, T::DATA_TYPE, choice, raw, stream)
    })
}
