//! Runs a pack step by step, with the host deciding each conditional. The host and streams backends
//! differ only in the [`Machine`] that does the steps.

use super::pack::Pack;
use super::submission::Submission;
use crate::check::{Layout, Section, Step};
use crate::error::Result;
use crate::plan::{FirstUse, LibraryWork, PackNode, TaskWork, Work};
use crate::resources::{Resources, Timestamp};
use std::collections::BTreeSet;

/// One of a machine's streams. The device's own is 0.
pub(super) type Lane = usize;

pub(super) trait Machine: Sized {
    /// Has [`Interpreter::step`] run each step, after what `home` holds and before what it gets.
    fn section(
        run: &mut Interpreter<'_, '_, '_, Self>,
        section: &Section,
        home: Lane,
    ) -> Result<()>;

    /// Reads the flag of one of the pack's conditionals, after what `lane` holds.
    fn flag(&self, pack: &Pack<'_>, address: u64, lane: Lane) -> Result<u32>;

    fn task(&self, pack: &Pack<'_>, at: PackNode, work: TaskWork<'_>, lane: Lane) -> Result<()>;

    /// Gives a temporary values that no one expects, where that is cheap.
    fn spoil(&self, _: &Pack<'_>, _: &FirstUse) {}

    fn timestamp(&self, pack: &Pack<'_>, timestamp: &Timestamp, lane: Lane) -> Result<()>;

    fn library(&self, resources: &Resources, work: LibraryWork<'_>, lane: Lane) -> Result<()>;

    fn callback(
        &self,
        pack: &mut Pack<'_>,
        at: PackNode,
        to: &mut Submission<'_>,
        lane: Lane,
    ) -> Result<()>;
}

pub(super) struct Interpreter<'a, 'pack, 'submission, M> {
    pub machine: &'a mut M,
    pub layout: &'a Layout,
    pack: &'a mut Pack<'pack>,
    submission: &'a mut Submission<'submission>,
    pass: usize,
    /// The temporaries that one of several possible first users has reached.
    spoiled: BTreeSet<u32>,
}

pub(super) fn interpret<M: Machine>(
    machine: &mut M,
    pack: &mut Pack<'_>,
    layout: &Layout,
    submission: &mut Submission<'_>,
) -> Result<()> {
    for pass in 0..pack.plans().len() {
        let mut interpreter = Interpreter {
            machine,
            layout,
            pack,
            submission,
            pass,
            spoiled: BTreeSet::new(),
        };
        M::section(&mut interpreter, &layout.root, 0)?;
        submission.issued.set_to_plans(pass + 1);
    }
    Ok(())
}

impl<M: Machine> Interpreter<'_, '_, '_, M> {
    fn spoil_temporaries(&mut self, node: usize) {
        let uses = &self.pack.plans()[self.pass].first_uses;
        let uses = &uses[uses.partition_point(|first| first.node < node)..];
        for first in uses.iter().take_while(|first| first.node == node) {
            if !first.has_rivals || self.spoiled.insert(first.temporary) {
                self.machine.spoil(self.pack, first);
            }
        }
    }

    pub fn step(&mut self, &Step { node, ref arms, .. }: &Step, lane: Lane) -> Result<()> {
        let pass = self.pass;
        let at = PackNode { pass, node };
        self.spoil_temporaries(node);
        let resources = &self.pack.resources()[at.pass];
        let issued = match self.pack.plans()[at.pass].work(node) {
            Work::Join => Ok(()),
            Work::Task(work) => self.machine.task(self.pack, at, work, lane),
            Work::Library(work) => self.machine.library(resources, work, lane),
            Work::Timestamp(it) => {
                let timestamp = &resources.timestamps[it.timestamp];
                self.machine.timestamp(self.pack, timestamp, lane)
            }
            Work::Callback(_) => self.machine.callback(self.pack, at, self.submission, lane),
            Work::While(parameters) => {
                self.submission.issued.count(node);
                for _ in 0..parameters.max_passes {
                    if self.flag(at, parameters.flag, lane)? == 0 {
                        break;
                    }
                    arms.iter()
                        .try_for_each(|body| M::section(self, body, lane))?;
                }
                return Ok(());
            }
            Work::Select(header, cases) => {
                let arm = header.arm_for(cases, self.flag(at, header.flag, lane)?);
                self.submission.issued.count(node);
                let arm = arm.and_then(|arm| arms.get(arm));
                return arm.map_or(Ok(()), |arm| M::section(self, arm, lane));
            }
        };
        issued.map_err(self.pack.locate(at))?;
        self.submission.issued.count(node);
        Ok(())
    }

    fn flag(&self, at: PackNode, address: u64, lane: Lane) -> Result<u32> {
        let flag = self.machine.flag(self.pack, address, lane);
        flag.map_err(self.pack.locate(at))
    }
}
