//! Getting each launch's closure to a host node whose parameters never change.

use crate::driver::Task;
use crate::operation::Job;
use crate::plan::{Label, Plan};
use crate::queue::Outcome;
use crate::sync::lock;
use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::{Arc, Mutex};

/// The closures that one host node has yet to run. Its launches are ordered, so each takes the
/// first. It must outlive them; closures that a fault kept from running are dropped with it.
#[derive(Default)]
pub(super) struct Mailbox(Mutex<VecDeque<(Job, Label, Arc<Outcome>)>>);

impl Mailbox {
    pub fn post(&self, plan: &mut Plan, node: usize, outcome: Option<&Arc<Outcome>>) {
        if let Some((job, outcome)) = plan.take_job(node).zip(outcome) {
            lock(&self.0).push_back((job, plan.label(node), outcome.clone()));
        }
    }

    pub fn task(self: &Arc<Self>) -> Task<'_> {
        Task::Host(deliver, Arc::as_ptr(self).cast_mut().cast())
    }
}

unsafe extern "C" fn deliver(mailbox: *mut c_void) {
    // SAFETY: whoever launched the node keeps its mailbox until the launch has finished.
    let next = lock(&unsafe { &*mailbox.cast::<Mailbox>() }.0).pop_front();
    if let Some((job, label, outcome)) = next {
        // SAFETY: the driver calls this when it is the node's turn.
        unsafe { job.run(&label, &outcome) };
    }
}
