//! Programs as plain data.

use std::fmt;
use std::ops::Range;

pub const LANES: usize = 4;
pub const EVENTS: usize = 3;

/// The buffers before this one hold data.
pub const FLAGS: usize = 4;
/// The buffer after the device's is pinned.
pub const PINNED: usize = 5;
/// In the model, the buffer after the pinned one has the count of each library handle.
pub const COUNTS: usize = 6;
pub const HANDLES: usize = 6;
/// The first so many handles keep state. Their other calls are declared stateless, as an arm needs.
pub const COUNTING_HANDLES: usize = 3;
pub const BUFFER_LEN: usize = 80;
/// The elements of `FLAGS` that only countdowns use, so that those end.
pub const COUNTERS: Range<usize> = 16..32;
/// The rows of a pitched copy.
pub const ROWS: usize = 3;

/// Launches that share one `Graph` and its buffers.
#[derive(Clone, Default)]
pub struct Case {
    pub seed: u64,
    pub cache_size: usize,
    pub launches: Vec<Launch>,
}

#[derive(Clone)]
pub struct Launch {
    pub program: Statement,
    /// A buffer that is replaced by a new one first.
    pub renews: Option<usize>,
    /// Whether memory is read afterwards. If not, the next launch patches one that is in flight.
    pub is_observed: bool,
}

#[derive(Clone)]
pub struct Statement {
    /// The same in every launch of a case.
    pub id: u32,
    /// Only a function that forks has lanes and events. Elsewhere they are ignored.
    pub lane: usize,
    pub form: Form,
    /// One for a call or a loop, and one for each arm of a conditional.
    pub bodies: Vec<Vec<Statement>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Work(Work),
    Record {
        event: usize,
    },
    Wait {
        event: usize,
    },
    Call {
        forks: bool,
    },
    /// A call of a function with `streams(auto)`.
    Auto,
    /// In its body a new, filled temporary stands in for `buffer`. It has `spare` further elements.
    Temporary {
        buffer: usize,
        spare: usize,
    },
    Relaunch {
        passes: usize,
    },
    Conditional {
        test: Test,
        flag: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Test {
    If,
    IfElse,
    /// The arms are `0`, `1 | 3` and `_`.
    Match,
    While {
        max: u32,
    },
    /// As `While`, with a body that names the lanes of the function around it.
    WhileOnLanes {
        max: u32,
    },
    /// Fills the flag, and then loops without a cap while a kernel counts it down.
    Countdown {
        from: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Mix,
    Blend,
    LookUp,
    Add,
    Decide,
    Copy,
    Copy2d,
    Upload,
    Download,
    Fill,
    CountDown,
    /// A library call that repeats itself.
    Stamp,
    /// A library call that keeps state, and so is never under a conditional.
    Count,
}

impl Kind {
    pub fn is_library(self) -> bool {
        matches!(self, Self::Stamp | Self::Count)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Place {
    pub buffer: usize,
    pub start: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Work {
    pub kind: Kind,
    pub to: Place,
    pub from: Place,
    pub len: usize,
    pub salt: u32,
    pub cycles: u32,
    /// Idle blocks, since large grids get another kind of programmatic edge.
    pub extra_blocks: u32,
    pub drift: Drift,
    /// For a library call.
    pub handle: usize,
}

/// What changes from one pass of a `#[relaunch]` loop to the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Drift {
    Nothing,
    Salt,
    Buffers,
    Length,
}

impl Work {
    pub fn on_flag(kind: Kind, start: usize, salt: u32) -> Self {
        let to = Place {
            buffer: FLAGS,
            start,
        };
        Self {
            kind,
            to,
            from: to,
            len: 1,
            salt,
            cycles: 0,
            extra_blocks: 0,
            drift: Drift::Nothing,
            handle: 0,
        }
    }

    /// What gives a temporary its first values.
    pub fn filling(buffer: usize, salt: u32) -> Self {
        Self {
            to: Place { buffer, start: 0 },
            len: BUFFER_LEN,
            ..Self::on_flag(Kind::Fill, 0, salt)
        }
    }

    /// `pass` is the sum of the indices of the loops around it.
    pub fn in_pass(mut self, pass: usize) -> Self {
        match self.drift {
            Drift::Nothing => {}
            Drift::Salt => self.salt = self.salt.wrapping_add(pass as u32),
            Drift::Length => self.len = self.len.saturating_sub(pass % 3),
            Drift::Buffers => {
                for place in [&mut self.to, &mut self.from] {
                    place.buffer ^= usize::from(place.buffer < FLAGS) & pass;
                }
            }
        }
        Self {
            drift: Drift::Nothing,
            ..self
        }
    }

    /// The pitches of the destination and the source.
    pub fn pitches(&self) -> [usize; 2] {
        [2 * self.len + 1, self.len + 2]
    }

    pub fn rows(&self) -> usize {
        if self.kind == Kind::Copy2d { ROWS } else { 1 }
    }

    /// The destination and the source, each from its first element to its last.
    pub fn spans(&self) -> [Range<usize>; 2] {
        let [to, from] = self.pitches();
        [(self.to, to), (self.from, from)]
            .map(|(place, pitch)| place.start..place.start + (self.rows() - 1) * pitch + self.len)
    }

    /// Whether safe Rust can borrow its slices.
    pub fn can_be_borrowed(&self) -> bool {
        let [to, from] = self.spans();
        let is_disjoint = to.end <= from.start || from.end <= to.start;
        to.end.max(from.end) <= BUFFER_LEN && (is_disjoint || self.to.buffer != self.from.buffer)
    }
}

impl Statement {
    /// Visits this statement, and then those in it.
    pub fn walk(&mut self, visit: &mut impl FnMut(&mut Statement)) {
        visit(self);
        for statement in self.bodies.iter_mut().flatten() {
            statement.walk(visit);
        }
    }

    fn print(&self, f: &mut fmt::Formatter<'_>, indent: usize) -> fmt::Result {
        writeln!(f, "{:indent$}lane {}: {:?}", "", self.lane, self.form)?;
        for (index, body) in self.bodies.iter().enumerate() {
            if self.bodies.len() > 1 {
                writeln!(f, "{:indent$}  arm {index}", "")?;
            }
            body.iter()
                .try_for_each(|inner| inner.print(f, indent + 4))?;
        }
        Ok(())
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "seed {}, cache size {}", self.seed, self.cache_size)?;
        for (index, launch) in self.launches.iter().enumerate() {
            let (renews, observed) = (launch.renews, launch.is_observed);
            writeln!(f, "launch {index}, renews {renews:?}, observed {observed}")?;
            launch.program.print(f, 4)?;
        }
        Ok(())
    }
}

/// What a buffer holds at first, or after it has been replaced.
pub fn contents(seed: u64, buffer: usize) -> Vec<u32> {
    let mut rng = fastrand::Rng::with_seed(seed.wrapping_mul(8).wrapping_add(buffer as u64));
    let highest = if buffer == FLAGS { 3 } else { u32::MAX };
    (0..BUFFER_LEN).map(|_| rng.u32(..=highest)).collect()
}
