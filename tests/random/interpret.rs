//! Real graph functions that do what a program says.

use crate::kernels::{add, blend, count_down, decide, look_up, mix};
use crate::library::{count, stamp};
use crate::program::*;
use graph_runtime::Library;
use graph_runtime::prelude::*;

const BLOCK: u32 = 4;

pub struct Owners {
    pub on_device: Vec<Buffer<u32>>,
    pub pinned: Pinned<u32>,
    pub libraries: Vec<Library<u32>>,
}

impl Owners {
    pub fn borrow(&mut self) -> Buffers<'_> {
        Buffers {
            on_device: self.on_device.iter_mut().map(|it| &mut **it).collect(),
            pinned: &mut self.pinned,
            libraries: &self.libraries,
        }
    }
}

pub struct Buffers<'a> {
    on_device: Vec<&'a mut Slice<u32>>,
    pinned: &'a mut Slice<u32, OnHost>,
    libraries: &'a [Library<u32>],
}

impl Buffers<'_> {
    fn with<'a>(&'a mut self, buffer: usize, stand_in: &'a mut Slice<u32>) -> Buffers<'a> {
        let mut on_device: Vec<_> = self.on_device.iter_mut().map(|it| &mut **it).collect();
        on_device[buffer] = stand_in;
        Buffers {
            on_device,
            pinned: self.pinned,
            libraries: self.libraries,
        }
    }

    fn flag(&mut self, index: usize) -> &mut Slice<u32> {
        &mut self.on_device[FLAGS][index..=index]
    }

    fn destination_and_source(&mut self, work: &Work) -> (&mut Slice<u32>, &Slice<u32>) {
        let ([to, from], indices) = (work.spans(), [work.to.buffer, work.from.buffer]);
        if work.to.buffer != work.from.buffer {
            let [ours, theirs] = self.on_device.get_disjoint_mut(indices).unwrap();
            return (&mut ours[to], &theirs[from]);
        }
        let buffer = &mut self.on_device[work.to.buffer];
        if to.end <= from.start {
            let (low, high) = buffer.split_at_mut(from.start);
            (&mut low[to], &high[..from.len()])
        } else {
            let (low, high) = buffer.split_at_mut(to.start);
            (&mut high[..to.len()], &low[from])
        }
    }
}

/// A statement in a function with one stream.
#[cuda_graph]
pub fn single(statement: &Statement, pass: usize, buffers: &mut Buffers<'_>) {
    let bodies = &statement.bodies;
    match statement.form {
        Form::Record { .. } | Form::Wait { .. } => {}
        Form::Work(work) => perform(work.in_pass(pass), &mut buffers),
        Form::Call { forks: true } => forked(&bodies[0], pass, &mut buffers),
        Form::Call { forks: false } => serial(&bodies[0], pass, &mut buffers),
        Form::Auto => inferred(&bodies[0], pass, &mut buffers),
        Form::Temporary { buffer, spare } => {
            let mut temporary = scratch!(u32, spare + BUFFER_LEN);
            fill(&mut temporary[spare..], statement.id);
            serial(
                &bodies[0],
                pass,
                &mut buffers.with(buffer, &mut temporary[spare..]),
            );
        }
        Form::Relaunch { passes } =>
        {
            #[relaunch]
            for index in 0..passes {
                serial(&bodies[0], pass + index, &mut buffers);
            }
        }
        Form::Conditional { test, flag } => conditional(test, flag, bodies, pass, &mut buffers),
    }
}

#[cuda_graph]
fn serial(body: &[Statement], pass: usize, buffers: &mut Buffers<'_>) {
    for statement in body {
        single(statement, pass, &mut buffers);
    }
}

#[cuda_graph(streams(auto))]
fn inferred(body: &[Statement], pass: usize, buffers: &mut Buffers<'_>) {
    for statement in body {
        single(statement, pass, &mut buffers);
    }
}

#[cuda_graph(streams(lane[LANES]))]
fn forked(body: &[Statement], pass: usize, buffers: &mut Buffers<'_>) {
    let mut events = [None::<Event>; EVENTS];
    for statement in body {
        match statement.form {
            Form::Record { event } => events[event] = Some(record!(lane[statement.lane])),
            Form::Wait { event } => {
                if let Some(event) = events[event] {
                    wait!(lane[statement.lane], event);
                }
            }
            Form::Relaunch { passes } =>
            {
                #[relaunch]
                for index in 0..passes {
                    for inner in &statement.bodies[0] {
                        match inner.form {
                            Form::Record { event } => {
                                events[event] = Some(record!(lane[inner.lane]));
                            }
                            Form::Wait { event } => {
                                if let Some(event) = events[event] {
                                    wait!(lane[inner.lane], event);
                                }
                            }
                            _ => {
                                #[stream(lane[inner.lane])]
                                single(inner, pass + index, &mut buffers);
                            }
                        }
                    }
                }
            }
            Form::Conditional {
                test: Test::WhileOnLanes { max },
                flag,
            } =>
            {
                #[stream(lane[statement.lane])]
                while on_device!(buffers.flag(flag), max = max) {
                    for inner in &statement.bodies[0] {
                        #[stream(lane[inner.lane])]
                        single(inner, pass, &mut buffers);
                    }
                }
            }
            _ => {
                #[stream(lane[statement.lane])]
                single(statement, pass, &mut buffers);
            }
        }
    }
}

#[cuda_graph]
fn conditional(
    test: Test,
    flag: usize,
    arms: &[Vec<Statement>],
    pass: usize,
    all: &mut Buffers<'_>,
) {
    match test {
        Test::If => {
            if on_device!(all.flag(flag)) {
                serial(&arms[0], pass, &mut all);
            }
        }
        Test::IfElse => {
            if on_device!(all.flag(flag)) {
                serial(&arms[0], pass, &mut all);
            } else {
                serial(&arms[1], pass, &mut all);
            }
        }
        Test::Match => match on_device!(all.flag(flag)) {
            0 => serial(&arms[0], pass, &mut all),
            1 | 3 => serial(&arms[1], pass, &mut all),
            _ => serial(&arms[2], pass, &mut all),
        },
        Test::While { max } | Test::WhileOnLanes { max } => {
            while on_device!(all.flag(flag), max = max) {
                serial(&arms[0], pass, &mut all);
            }
        }
        Test::Countdown { from } => {
            fill(all.flag(flag), from);
            while on_device!(all.flag(flag)) {
                serial(&arms[0], pass, &mut all);
                count_down(all.flag(flag));
            }
        }
    }
}

#[cuda_graph]
fn perform(work: Work, buffers: &mut Buffers<'_>) {
    let [to, from] = work.spans();
    let library = &buffers.libraries[work.handle];
    let Buffers {
        on_device, pinned, ..
    } = &mut *buffers;
    match work.kind {
        Kind::Upload => copy(&mut on_device[work.to.buffer][to], &pinned[from]),
        Kind::Download => copy(&mut pinned[to], &on_device[work.from.buffer][from]),
        Kind::Fill => fill(&mut on_device[work.to.buffer][to], work.salt),
        Kind::Count => count(library, &mut on_device[work.to.buffer][to], work.salt),
        Kind::Stamp => {
            let (to, from) = buffers.destination_and_source(&work);
            stamp(library, to, from, work.salt, work.handle < COUNTING_HANDLES);
        }
        _ => {
            let (to, from) = buffers.destination_and_source(&work);
            between_slices(work, to, from);
        }
    }
}

#[cuda_graph]
fn between_slices(work: Work, to: &mut Slice<u32>, from: &Slice<u32>) {
    let (salt, cycles, [to_pitch, from_pitch]) = (work.salt, work.cycles, work.pitches());
    let grid = match work.len as u32 {
        0 => 0,
        len => len.div_ceil(BLOCK) + work.extra_blocks,
    };
    match work.kind {
        Kind::Mix => mix(&mut to, &from, salt, cycles).grid(grid).block(BLOCK),
        Kind::Blend => blend(&mut to, &from, salt, cycles).grid(grid).block(BLOCK),
        Kind::LookUp => look_up(&mut to, &from, salt, cycles)
            .grid(grid)
            .block(BLOCK),
        Kind::Add => add(&to, &from, salt, cycles).grid(grid).block(BLOCK),
        Kind::Decide => decide(&mut to, &from, salt, cycles).grid(grid).block(BLOCK),
        Kind::Copy => copy(&mut to, &from),
        Kind::Copy2d => copy_2d(&mut to, to_pitch, &from, from_pitch, work.len, ROWS),
        other => unreachable!("{other:?} does not go between two slices on the device"),
    }
}
