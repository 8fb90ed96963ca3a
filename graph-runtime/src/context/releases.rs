//! Freeing dropped buffers after their last uses, without blocking the host.
//!
//! A free waits on a stream of its own. While the host runs ahead, the driver's pool reuses nothing
//! from a stream that keeps getting frees. So two take turns, and the allocating stream is ordered
//! after the one that has drained.

#![allow(unsafe_code, reason = "it frees device memory")]

use crate::driver::{Context, DeviceBlock, Event, Stream};
use crate::error::Result;
use crate::sync::lock;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

pub(crate) struct Releases {
    streams: [Stream; 2],
    state: Mutex<State>,
}

struct State {
    /// The stream that gets new frees.
    active: usize,
    /// Follows the frees of the other one.
    drained: Event,
    /// For each stream, the launches that it may still be waiting for.
    awaited: [VecDeque<Arc<Event>>; 2],
    /// Whether the pool may hold freed memory that the driver could have back.
    has_freed: bool,
}

/// Drops the events at the front that are done, and says whether that was all of them.
fn all_done(events: &mut VecDeque<Arc<Event>>) -> Result<bool> {
    while let Some(event) = events.front() {
        if !event.is_done()? {
            return Ok(false);
        }
        events.pop_front();
    }
    Ok(true)
}

impl Releases {
    pub fn new(context: Context) -> Result<Self> {
        Ok(Self {
            streams: [Stream::internal(context)?, Stream::internal(context)?],
            state: Mutex::new(State {
                active: 0,
                drained: Event::new(context)?,
                awaited: Default::default(),
                has_freed: false,
            }),
        })
    }

    /// Frees `block` after `uses`. An idle block is freed on `allocations`, where it does not queue
    /// behind blocks that are in use.
    ///
    /// # Safety
    /// The caller owns the block, and every use of it precedes one of the events or has finished.
    pub unsafe fn free(
        &self,
        block: DeviceBlock,
        uses: Vec<Arc<Event>>,
        allocations: &Stream,
    ) -> Result<()> {
        let mut state = lock(&self.state);
        let active = state.active;
        let stream = match uses.is_empty() {
            true => allocations,
            false => &self.streams[active],
        };
        uses.iter().try_for_each(|event| stream.wait(event))?;
        all_done(&mut state.awaited[active])?;
        state.awaited[active].extend(uses);
        drop(state);
        // SAFETY: the stream now waits for every use.
        unsafe { block.free(stream) }?;
        lock(&self.state).has_freed = true;
        Ok(())
    }

    /// Lets `allocations` reuse what has been freed. It only waits for an event that is done, so
    /// that stream is not held up.
    pub fn hand_back(&self, allocations: &Stream) -> Result<()> {
        let mut state = lock(&self.state);
        if state.drained.is_done()? {
            allocations.wait(&state.drained)?;
            self.streams[state.active].record(&state.drained)?;
            state.active = 1 - state.active;
        }
        Ok(())
    }

    /// The pool gives memory back when the stream that freed it is synchronized. This does so for
    /// each stream that waits for no launch.
    pub fn return_to_driver(&self, allocations: &Stream) -> Result<()> {
        let mut state = lock(&self.state);
        if !std::mem::take(&mut state.has_freed) {
            return Ok(());
        }
        for (index, stream) in self.streams.iter().enumerate() {
            match all_done(&mut state.awaited[index])? {
                true => stream.synchronize()?,
                false => state.has_freed = true,
            }
        }
        drop(state);
        allocations.synchronize()
    }

    pub fn synchronize(&self) -> Result<()> {
        self.streams.iter().try_for_each(Stream::synchronize)
    }
}
