//! Sending and receiving between two ranks.

use super::communicator::Communicator;
use super::{Element, Nccl, Outcome, check_rank, invalid};
use crate::{Operation, Plain, Pointer, Slice, checked};
use cudarc::driver::CudaStream;
use std::ffi::c_int;

/// One member of a [`group`](Nccl::group).
#[derive(Debug)]
#[must_use = "a transfer does nothing outside `Nccl::group`"]
pub struct Transfer<'a, T: Plain> {
    memory: Memory<'a, T>,
    peer: usize,
}

#[derive(Debug)]
enum Memory<'a, T: Plain> {
    Sent(&'a Slice<T>),
    Received(&'a mut Slice<T>),
}

impl<'a, T: Element> Transfer<'a, T> {
    /// Sends `data` to rank `peer`, whose matching `recv` has the same length.
    pub fn send(data: &'a Slice<T>, peer: usize) -> Self {
        let memory = Memory::Sent(data);
        Self { memory, peer }
    }

    /// Receives `data` from rank `peer`. Between two ranks, transfers are matched in order.
    pub fn recv(data: &'a mut Slice<T>, peer: usize) -> Self {
        let memory = Memory::Received(data);
        Self { memory, peer }
    }
}

impl Nccl {
    /// Runs transfers side by side, so that two ranks can exchange data without a deadlock.
    ///
    /// ```no_run
    /// # use graph_runtime::{prelude::*, nccl::{Nccl, Transfer}};
    /// #[cuda_graph]
    /// fn pass_round(nccl: &Nccl, mine: &Slice<f32>, theirs: &mut Slice<f32>) {
    ///     let (rank, ranks) = (nccl.rank(), nccl.ranks());
    ///     nccl.group([
    ///         Transfer::send(mine, (rank + 1) % ranks),
    ///         Transfer::recv(theirs, (rank + ranks - 1) % ranks),
    ///     ]);
    /// }
    /// ```
    #[track_caller]
    pub fn group<'a, T: Element>(
        &'a self,
        transfers: impl IntoIterator<Item = Transfer<'a, T>> + 'a,
    ) -> impl Operation + 'a {
        checked("group", move || {
            let mut sends = Vec::new();
            let mut receives = Vec::new();
            for Transfer { memory, peer } in transfers {
                let peer = check_rank(peer, self.ranks)?;
                match memory {
                    Memory::Sent(data) if !data.is_empty() => sends.push((data, peer)),
                    Memory::Received(data) if !data.is_empty() => receives.push((data, peer)),
                    _ => {}
                }
            }
            let own = |len, peer| (peer as usize == self.rank).then_some(len);
            let sent = Vec::from_iter(sends.iter().filter_map(|it| own(it.0.len(), it.1)));
            let received = Vec::from_iter(receives.iter().filter_map(|it| own(it.0.len(), it.1)));
            if sent != received {
                return Err(invalid(format!(
                    "rank {} sends itself {sent:?} elements but receives {received:?}; match them \
                     within the group",
                    self.rank
                )));
            }
            let has_work = !(sends.is_empty() && receives.is_empty());
            // SAFETY: NCCL reads what is sent and writes what is received, each within its length.
            Ok(has_work.then(|| unsafe { self.call("group", (sends, receives), issue::<T>) }))
        })
    }
}

type List<T> = Vec<(Pointer<T>, c_int)>;

fn issue<T: Element>(
    communicator: &mut Communicator,
    (sends, receives): (List<T>, List<T>),
    stream: &CudaStream,
) -> Outcome {
    // SAFETY: the communicator is alive, and `group` has checked the peers.
    communicator.issue("group", stream, |api, raw, stream| unsafe {
        // The end of a group reports the failure of any call within it.
        (api.group_start)();
        for (function, list) in [(api.send, sends), (api.recv, receives)] {
            for (data, peer) in list {
                let start = data.as_ptr().cast();
                function(start, data.len(), T::DATA_TYPE, peer, raw, stream);
            }
        }
        (api.group_end)()
    })
}
