//! The model of memory: what nodes touch, which of them race, and what they compute in sequence.

use crate::model::{Action, Model, Use};
use crate::program::*;
use std::num::Wrapping;
use std::ops::Range;

pub type Memory = Vec<Vec<u32>>;

/// One bit of `elements` stands for each element of the buffer.
#[derive(Clone, Copy)]
pub struct Touch {
    pub buffer: usize,
    pub elements: u128,
    pub how: Use,
}

pub fn conflict(a: Use, b: Use) -> bool {
    a != b || a == Use::Write
}

impl Touch {
    pub fn meets(&self, other: &Self) -> bool {
        self.buffer == other.buffer && self.elements & other.elements != 0
    }

    /// From the first element to the last.
    pub fn bytes(&self) -> Range<usize> {
        4 * self.elements.trailing_zeros() as usize..4 * (self.elements.ilog2() as usize + 1)
    }
}

impl Action {
    /// In the order of the arguments.
    pub fn touches(&self) -> Vec<Touch> {
        let (work, how) = match *self {
            Action::Conditional { flag, .. } => (Work::on_flag(Kind::Fill, flag, 0), Use::Read),
            Action::Work(work) if work.kind == Kind::Add => (work, Use::Atomic),
            Action::Work(work) => (work, Use::Write),
        };
        let touch = |place: Place, pitch: usize, how| Touch {
            buffer: place.buffer,
            elements: (0..work.rows())
                .map(|row| ((1u128 << work.len) - 1) << (place.start + row * pitch))
                .sum(),
            how,
        };
        let [to_pitch, from_pitch] = work.pitches();
        let mut touches = vec![touch(work.to, to_pitch, how)];
        if !matches!(work.kind, Kind::Fill | Kind::CountDown | Kind::Count) {
            touches.push(touch(work.from, from_pitch, Use::Read));
        }
        if work.kind.is_library() {
            touches.push(Touch {
                buffer: COUNTS,
                elements: 1 << work.handle,
                how: Use::Write,
            });
        }
        touches
    }

    /// The values that the node is given, besides its memory.
    pub fn scalars(&self) -> [u32; 3] {
        match *self {
            Action::Conditional { test, .. } => match test {
                Test::While { max } | Test::WhileOnLanes { max } => [max, 0, 0],
                _ => [0; 3],
            },
            Action::Work(work) => match work.kind {
                Kind::Copy | Kind::Copy2d | Kind::Upload | Kind::Download => [0; 3],
                Kind::Fill | Kind::Stamp | Kind::Count => [work.salt, 0, 0],
                _ => [work.salt, work.cycles, work.extra_blocks],
            },
        }
    }
}

impl Model {
    /// The concurrent pairs that touch one element, with uses that `counts` accepts.
    pub fn sharing(&self, counts: impl Fn(Use, Use) -> bool) -> Vec<(usize, usize)> {
        let touches: Vec<_> = self
            .nodes
            .iter()
            .map(|node| node.action.touches())
            .collect();
        let share = |a: &Touch, b: &Touch| a.meets(b) && counts(a.how, b.how);
        self.concurrent_pairs()
            .filter(|&(earlier, later)| {
                let mut ours = touches[earlier].iter();
                ours.any(|a| touches[later].iter().any(|b| share(a, b)))
            })
            .collect()
    }

    /// Sorted by the later node.
    pub fn races(&self) -> Vec<(usize, usize)> {
        self.sharing(conflict)
    }

    /// Runs the nodes one after another.
    pub fn run(&self, nodes: Range<usize>, memory: &mut Memory) {
        let mut next = nodes.start;
        while next < nodes.end {
            next = match &self.nodes[next].action {
                Action::Work(work) => {
                    // Temporaries come after the buffers.
                    memory.resize(memory.len().max(work.to.buffer + 1), vec![0; BUFFER_LEN]);
                    perform(work, memory);
                    next + 1
                }
                Action::Conditional { test, flag, arms } => {
                    for pass in 0.. {
                        let Some(arm) = choose(*test, pass, memory[FLAGS][*flag]) else {
                            break;
                        };
                        self.run(arms[arm].clone(), memory);
                    }
                    arms[arms.len() - 1].end
                }
            };
        }
    }
}

/// The arm that runs next, after `pass` have run.
fn choose(test: Test, pass: u32, flag: u32) -> Option<usize> {
    match test {
        Test::While { max } | Test::WhileOnLanes { max } => (flag != 0 && pass < max).then_some(0),
        Test::Countdown { .. } => (flag != 0).then_some(0),
        _ if pass > 0 => None,
        Test::If => (flag != 0).then_some(0),
        Test::IfElse => Some(usize::from(flag == 0)),
        Test::Match => Some(match flag {
            0 => 0,
            1 | 3 => 1,
            _ => 2,
        }),
    }
}

fn perform(work: &Work, memory: &mut Memory) {
    let ([to_pitch, from_pitch], salt) = (work.pitches(), Wrapping(work.salt));
    memory[COUNTS][work.handle] += u32::from(work.kind == Kind::Count);
    let count = Wrapping(memory[COUNTS][work.handle]);
    for (row, t) in (0..work.rows()).flat_map(|row| (0..work.len).map(move |t| (row, t))) {
        let source = match work.kind {
            Kind::Mix => work.len - 1 - t,
            _ => row * from_pitch + t,
        };
        let from = Wrapping(memory[work.from.buffer][work.from.start + source]);
        let to = &mut memory[work.to.buffer][work.to.start + row * to_pitch + t];
        let old = Wrapping(*to);
        Wrapping(*to) = match work.kind {
            Kind::Mix => old * Wrapping(31) + from + salt,
            Kind::Blend => old * Wrapping(17) + (from ^ salt),
            Kind::LookUp => old * Wrapping([3, 5, 7, 11][from.0 as usize % 4]) + salt,
            Kind::Add => old + (from ^ salt),
            Kind::Decide => (old + from + salt) % Wrapping(4),
            Kind::Copy | Kind::Copy2d | Kind::Upload | Kind::Download => from,
            Kind::Fill => salt,
            Kind::Stamp if t == 0 => salt,
            Kind::Stamp => from,
            Kind::Count => count ^ salt,
            Kind::CountDown => Wrapping(old.0.saturating_sub(1)),
        };
    }
}
