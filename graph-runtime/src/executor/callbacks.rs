//! Getting each launch's closure to a host node whose parameters never change.

#![allow(unsafe_code, reason = "the driver calls into it")]

use super::pack::Pack;
use super::submission::Submission;
use crate::context::Outcome;
use crate::driver::Task;
use crate::plan::{Label, PackNode};
use crate::resources::Job;
use crate::sync::lock;
use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::{Arc, Mutex};

/// The closures that one host node has yet to run. Its launches are ordered, so each takes the
/// first. It must outlive them; closures that a fault kept from running are dropped with it.
#[derive(Default)]
pub(super) struct CallbackQueue(Mutex<VecDeque<(Job, Label, Arc<Outcome>)>>);

impl CallbackQueue {
    /// Adds the node's closure, and has the submission keep this queue. Whatever is kept gets a
    /// fence, so the limit on fences also bounds the closures in waiting.
    pub fn post(self: &Arc<Self>, pack: &mut Pack<'_>, at: PackNode, to: &mut Submission<'_>) {
        if let Some((job, outcome)) = pack.take_job(at).zip(to.outcome) {
            lock(&self.0).push_back((job, pack.label(at), outcome.clone()));
            to.keep.push(Box::new(self.clone()));
        }
    }

    /// Takes back the latest closure, whose node was not launched after all.
    pub fn withdraw(&self) {
        let closure = lock(&self.0).pop_back();
        // Its destructors are the user's, and so run outside the lock.
        drop(closure);
    }

    pub fn task(self: &Arc<Self>) -> Task<'_> {
        Task::Host(run_next, Arc::as_ptr(self).cast_mut().cast())
    }
}

unsafe extern "C" fn run_next(queue: *mut c_void) {
    // SAFETY: the submission that launched the node keeps its queue until it has finished.
    let next = lock(&unsafe { &*queue.cast::<CallbackQueue>() }.0).pop_front();
    if let Some((job, label, outcome)) = next {
        // SAFETY: the driver calls this when it is the node's turn.
        unsafe { job.run(&label, &outcome) };
    }
}
