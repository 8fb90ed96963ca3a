//! `#[relaunch]` loops: each pass becomes a plan of its own, where nothing can run beside it.

use super::Recorder;
use crate::memory::acquired_bytes;
use crate::plan::Site;
use std::ops::{Deref, DerefMut};

/// A buffer that a pass makes cannot be freed before the pass is submitted. So passes that have
/// made this many bytes of buffers do not wait for their pack to fill.
const MAX_HELD_BYTES: u64 = 64 << 20;

/// The recorder, for the length of one loop.
pub struct Passes<'r> {
    recorder: &'r mut Recorder,
    site: &'static Site,
    in_pass: bool,
    /// The value of [`acquired_bytes`] at the latest submission.
    acquired: u64,
}

/// Settles a submission, also when it fails or unwinds. Otherwise the claims recorded after it would
/// be taken for claims that it had admitted.
struct Submitting<'r>(&'r mut Recorder);

impl Drop for Submitting<'_> {
    fn drop(&mut self) {
        self.0.engine.settle(&mut self.0.writer.claims);
    }
}

impl Recorder {
    /// Starts a loop.
    pub fn relaunch(&mut self, site: &'static Site) -> Passes<'_> {
        self.open_loops += 1;
        Passes {
            recorder: self,
            site,
            in_pass: false,
            acquired: acquired_bytes(),
        }
    }
}

impl Passes<'_> {
    /// Starts a pass after everything before it; `false` if the launch has been refused.
    pub fn next_pass(&mut self) -> bool {
        self.barrier();
        let recorder = &mut *self.recorder;
        // What precedes the first pass waits for it, so that a refusal there submits nothing.
        if std::mem::replace(&mut self.in_pass, true)
            && recorder.frame.is_alone
            && (recorder.engine.has_full_pack()
                || acquired_bytes().wrapping_sub(self.acquired) > MAX_HELD_BYTES)
        {
            self.acquired = acquired_bytes();
            Submitting(recorder).0.flush();
        }
        !recorder.failed()
    }

    fn barrier(&mut self) {
        let recorder = &mut *self.recorder;
        if recorder.frame.is_alone {
            if recorder.frame.has_marks {
                recorder.join_frame(self.site);
            }
            recorder.seal(u64::from(self.in_pass && recorder.open_loops == 1));
        } else if !recorder.failed() {
            recorder.frame.start = recorder.join_frame(self.site);
        }
    }
}

// However the loop is left, what follows comes after it. This only seals: the pass may be ending
// with an error that the recorder has not seen yet.
impl Drop for Passes<'_> {
    fn drop(&mut self) {
        self.barrier();
        self.recorder.open_loops -= 1;
    }
}

impl Deref for Passes<'_> {
    type Target = Recorder;

    fn deref(&self) -> &Recorder {
        self.recorder
    }
}

impl DerefMut for Passes<'_> {
    fn deref_mut(&mut self) -> &mut Recorder {
        self.recorder
    }
}
