//! The work that has been deferred, and its launch through the runtime.
//!
//! Every segment is a chain of kernels, so the runtime could patch any into any other. But a model's
//! layers differ in all their weights. So a segment has an identity, a hash of the calls since the
//! host last waited, and finds the executable that ran the same part of the previous step.

use crate::{Report, Result, transfers};
use graph_runtime::__private::{RawCall, RawStream};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::{BuildHasher, Hash};
use std::mem::take;

/// The GPU works on one segment while the host records the next. It is idle during the first.
const FIRST_LENGTH: usize = 32;
const LENGTH: usize = 80;
/// Fewer kernels are launched as fast one by one.
const LEAST_KERNELS: usize = 6;
/// A build costs as much as three launches without a graph.
const SIGHTINGS_BEFORE_BUILD: u8 = 2;
const MAX_IDENTITIES: usize = 1 << 16;

#[derive(Default)]
pub struct Segment {
    calls: Vec<RawCall>,
    /// In the program's calls, since one of cuBLAS may be more or fewer kernels from step to step.
    length: usize,
    /// How many of those were products with new arguments.
    pub new_products: usize,
    is_first: bool,
    identity: u64,
    sightings: FxHashMap<u64, u8>,
}

impl Segment {
    /// Adds the kernels of one call of the program. `kind` is the same for that call in each step.
    pub fn add(&mut self, kind: impl Hash, calls: impl IntoIterator<Item = RawCall>) {
        self.calls.extend(calls);
        self.length += 1;
        self.identity = FxBuildHasher.hash_one((self.identity, kind, self.length));
    }

    pub fn is_full(&self) -> bool {
        self.length >= if self.is_first { FIRST_LENGTH } else { LENGTH }
    }

    /// What follows may be a new step.
    pub fn restart(&mut self) {
        self.identity = 0;
        self.is_first = true;
    }

    /// Launches the calls and forgets them. One that fails does not keep the others from running.
    ///
    /// # Safety
    /// The calls are sound at this point of the stream, and its context is current.
    pub unsafe fn submit(
        &mut self,
        cause: &'static str,
        stream: &mut RawStream,
        report: &mut Report,
    ) -> Result<()> {
        // With new sizes nearly every node would be patched, which saves nothing.
        let has_new_sizes = take(&mut self.new_products) * 10 > take(&mut self.length);
        if self.calls.is_empty() {
            return Ok(());
        }
        self.is_first = false;
        *report.segment_ends.entry(cause).or_default() += 1;
        report.kernels += self.calls.len() as u64;
        if self.calls.len() >= LEAST_KERNELS && !has_new_sizes && self.has_repeated() {
            // A graph counts as complete too early if its last kernel launches kernels, as any might.
            self.calls.extend(transfers::nothing(stream));
            let before = stream.graph.stats();
            // SAFETY: by the caller's promise.
            let launched = unsafe { stream.launch(self.identity, &self.calls) };
            let after = stream.graph.stats();
            report.launches += after.launches - before.launches;
            report.on_stream += after.stream_launches - before.stream_launches;
            report.builds += after.builds - before.builds;
            report.patches += after.patches - before.patches;
            match launched {
                Ok(outcome) => {
                    self.calls.clear();
                    return outcome;
                }
                Err(refusal) => log::warn!("a traced segment runs without a graph: {refusal}"),
            }
            self.sightings.clear();
        }
        report.on_stream += 1;
        // SAFETY: by the caller's promise, and no graph has run these calls.
        let issue = |call| unsafe { stream.issue(&call) };
        self.calls.drain(..).map(issue).fold(Ok(()), Result::and)
    }

    fn has_repeated(&mut self) -> bool {
        if self.sightings.len() == MAX_IDENTITIES {
            self.sightings.clear();
        }
        // No patch changes a cluster, and cuBLAS chooses those by the sizes.
        let mix = |hash, call: &RawCall| FxBuildHasher.hash_one((hash, call.config.cluster));
        let shape = self.calls.iter().fold(self.identity, mix);
        let sightings = self.sightings.entry(shape).or_default();
        *sightings = sightings.saturating_add(1);
        *sightings > SIGHTINGS_BEFORE_BUILD
    }
}
