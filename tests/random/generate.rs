//! Makes cases from seeds: one program, and variations of it for the later launches.

use crate::model::Model;
use crate::program::*;
use fastrand::Rng;

const LAUNCHES: usize = 5;
/// How often a case that changes all of its sizes does so, and between how many.
const RESIZES: usize = 16;
const SIZES: usize = 4;
const MAX_LEN: usize = 12;
/// The kinds of [`Test`].
const TESTS: u32 = 6;
/// A loop on the device runs fewer passes than this, which is enough to go round any body twice.
const PASSES: u32 = 6;

pub fn case(seed: u64) -> Case {
    let mut generator = Generator {
        rng: Rng::with_seed(seed),
        ids: 0,
        has_conditionals: false,
        has_auto_and_temporaries: !seed.is_multiple_of(3),
        has_libraries: seed % 5 < 2,
    };
    let mut program = generator.program();
    keep_state_out_of_arms(&mut program, false);
    generator.mend(&mut program);
    let mut launches = Vec::<Launch>::new();
    for index in 0..LAUNCHES {
        let mut next = match generator.rng.u32(..8) {
            // Comes back to a shape that may still be cached.
            0 if index > 1 => launches[0].program.clone(),
            _ => program.clone(),
        };
        if index > 0 {
            generator.vary(&mut next);
        }
        keep_state_out_of_arms(&mut next, false);
        if generator.rng.u32(..4) == 0 {
            generator.endanger(&mut next);
        } else {
            generator.mend(&mut next);
            program = next.clone();
        }
        let rng = &mut generator.rng;
        launches.push(Launch {
            program: next,
            renews: (rng.u32(..6) == 0).then(|| rng.usize(..PINNED)),
            is_observed: rng.u32(..3) == 0,
        });
    }
    if generator.rng.u32(..16) == 0 {
        launches.extend(generator.sizes_that_come_back(&program));
    }
    Case {
        seed,
        cache_size: generator.pick(&[0, 1, 2, 16, 16, 16]),
        launches,
    }
}

/// A library call that keeps state is refused there.
fn keep_state_out_of_arms(statement: &mut Statement, is_in_arm: bool) {
    match &mut statement.form {
        Form::Work(work) if is_in_arm && work.kind == Kind::Count => work.kind = Kind::Stamp,
        _ => {}
    }
    let is_in_arm = is_in_arm || matches!(statement.form, Form::Conditional { .. });
    for inner in statement.bodies.iter_mut().flatten() {
        keep_state_out_of_arms(inner, is_in_arm);
    }
}

struct Generator {
    rng: Rng,
    ids: u32,
    has_conditionals: bool,
    has_auto_and_temporaries: bool,
    has_libraries: bool,
}

impl Generator {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn statement(&mut self, form: Form, bodies: Vec<Vec<Statement>>) -> Statement {
        self.ids += 1;
        Statement {
            id: self.ids,
            lane: self.rng.usize(..LANES),
            form,
            bodies,
        }
    }

    /// Launches in which every length changes at once, as a server's batch size does.
    fn sizes_that_come_back(&mut self, program: &Statement) -> Vec<Launch> {
        let sized: [_; SIZES] = std::array::from_fn(|size| {
            let mut program = program.clone();
            program.walk(&mut |statement| match &mut statement.form {
                Form::Work(work) => work.len = work.len.div_ceil(1 + size),
                Form::Temporary { spare, .. } => *spare = 100 * size,
                _ => {}
            });
            self.mend(&mut program);
            program
        });
        let launch = |_| Launch {
            program: sized[self.rng.usize(..SIZES)].clone(),
            renews: None,
            is_observed: self.rng.u32(..3) == 0,
        };
        (0..RESIZES).map(launch).collect()
    }

    fn program(&mut self) -> Statement {
        let style = self.rng.u32(..40);
        self.has_conditionals = style > 1 && self.rng.bool();
        let (form, body) = match style {
            // Long enough to be launched in parts.
            0 => {
                let calls = (0..30).map(|_| {
                    let body = self.body(8, 0, true);
                    self.statement(Form::Call { forks: true }, vec![body])
                });
                (Form::Call { forks: false }, calls.collect())
            }
            // Long enough for the largest packs, and for small ones.
            1..=4 => {
                let passes = self.rng.usize(8..20) + if style == 1 { 184 } else { 0 };
                let depth = u32::from(style >= 3);
                let body = self.body(4, depth, true);
                let repeated = self.statement(Form::Relaunch { passes }, vec![body]);
                let body = [self.body(2, 0, true), vec![repeated], self.body(2, 0, true)];
                (Form::Call { forks: true }, body.concat())
            }
            5..=11 => (Form::Call { forks: false }, self.body(5, 3, false)),
            12..=17 => (Form::Call { forks: true }, self.thicket(3)),
            18..=21 => (Form::Auto, self.body(12, 2, false)),
            _ => {
                let len = self.rng.usize(6..20);
                (Form::Call { forks: true }, self.body(len, 2, true))
            }
        };
        self.statement(form, vec![body])
    }

    fn body(&mut self, len: usize, depth: u32, forks: bool) -> Vec<Statement> {
        let mut body = Vec::new();
        while body.len() < len {
            let event = self.rng.usize(..EVENTS);
            let forms = match self.rng.u32(..20) {
                0 if forks => vec![Form::Record { event }],
                1 if forks => vec![Form::Wait { event }],
                2..=4 if forks => vec![Form::Record { event }, Form::Wait { event }],
                roll if depth > 0 && (roll < 2 || (5..9).contains(&roll)) => {
                    body.push(self.compound(depth - 1, forks));
                    continue;
                }
                9 | 10 if depth > 0 && self.has_auto_and_temporaries => {
                    body.push(self.auto_or_temporary(depth - 1));
                    continue;
                }
                _ => vec![Form::Work(self.work())],
            };
            body.extend(forms.into_iter().map(|form| self.statement(form, vec![])));
        }
        body
    }

    /// Conditionals beside and inside each other, with little work between them.
    fn thicket(&mut self, depth: u32) -> Vec<Statement> {
        let statement = |this: &mut Self| match this.rng.u32(..8) {
            0 => {
                let event = this.rng.usize(..EVENTS);
                let form = this.pick(&[Form::Record { event }, Form::Wait { event }]);
                this.statement(form, vec![])
            }
            3.. if depth > 0 => {
                let roll = this.rng.u32(..TESTS);
                this.conditional(roll, |this| {
                    let body = this.thicket(depth - 1);
                    vec![this.statement(Form::Call { forks: true }, vec![body])]
                })
            }
            _ => {
                let work = this.work();
                this.statement(Form::Work(work), vec![])
            }
        };
        let len = self.rng.u32(depth.saturating_sub(1)..=depth + 1);
        (0..len).map(|_| statement(self)).collect()
    }

    fn compound(&mut self, depth: u32, in_fork: bool) -> Statement {
        let (form, forks) = match self
            .rng
            .u32(..if self.has_conditionals { 6 + TESTS } else { 6 })
        {
            0..=3 => (Form::Call { forks: true }, true),
            4 => (Form::Call { forks: false }, false),
            5 => {
                let passes = self.rng.usize(..4);
                (Form::Relaunch { passes }, in_fork)
            }
            roll => return self.conditional(roll - 6, |this| this.short_body(depth, false)),
        };
        let body = self.short_body(depth, forks);
        self.statement(form, vec![body])
    }

    fn auto_or_temporary(&mut self, depth: u32) -> Statement {
        let form = match self.rng.u32(..3) {
            0 => Form::Auto,
            _ => Form::Temporary {
                buffer: self.rng.usize(..FLAGS),
                spare: self.pick(&[0, 0, 7, 300]),
            },
        };
        let len = self.rng.usize(1..6);
        let body = self.body(len, depth, false);
        self.statement(form, vec![body])
    }

    fn short_body(&mut self, depth: u32, forks: bool) -> Vec<Statement> {
        let len = self.rng.usize(..if forks { 7 } else { 4 });
        self.body(len, depth, forks)
    }

    /// `roll` is below `TESTS`.
    fn conditional(&mut self, roll: u32, arm: impl Fn(&mut Self) -> Vec<Statement>) -> Statement {
        let count = self.rng.u32(..PASSES);
        let (test, arms) = match roll {
            0 => (Test::If, 1),
            1 => (Test::IfElse, 2),
            2 => (Test::Match, 3),
            3 => (Test::While { max: count }, 1),
            4 => (Test::WhileOnLanes { max: count }, 1),
            _ => (Test::Countdown { from: count }, 1),
        };
        let flag = self.flag(test);
        let mut bodies: Vec<_> = (0..arms).map(|_| arm(self)).collect();
        if !COUNTERS.contains(&flag) && self.rng.bool() {
            let mut decision = self.work_of(Kind::Decide);
            (decision.to.start, decision.len) = (flag, 1);
            bodies[0].push(self.statement(Form::Work(decision), vec![]));
        }
        self.statement(Form::Conditional { test, flag }, bodies)
    }

    fn flag(&mut self, test: Test) -> usize {
        match test {
            Test::Countdown { .. } => self.rng.usize(COUNTERS),
            _ => self.rng.usize(..COUNTERS.start),
        }
    }

    fn work(&mut self) -> Work {
        use Kind::*;
        let kind = match self.rng.u32(..3) {
            _ if self.has_libraries && self.rng.u32(..5) == 0 => self.pick(&[Stamp, Count]),
            0 => self.pick(&[Copy, Copy, Fill, Fill, Copy2d, Upload, Download, LookUp]),
            _ => self.pick(&[Mix, Mix, Mix, Blend, Blend, Add, Add, Decide]),
        };
        self.work_of(kind)
    }

    fn work_of(&mut self, kind: Kind) -> Work {
        use Drift::*;
        let mut work = Work {
            cycles: self.pick(&[0, 0, 0, 2_000, 8_000, 30_000]),
            extra_blocks: if self.rng.u32(..12) == 0 { 3_000 } else { 0 },
            drift: self.pick(&[Nothing, Salt, Salt, Salt, Buffers, Buffers, Length]),
            ..Work::on_flag(kind, 0, self.rng.u32(..))
        };
        self.place(&mut work);
        work
    }

    /// Gives the work new slices, which are not empty.
    fn place(&mut self, work: &mut Work) {
        loop {
            work.len = self.rng.usize(1..=MAX_LEN);
            for place in [&mut work.to, &mut work.from] {
                place.buffer = self.rng.usize(..FLAGS);
                place.start = self.rng.usize(..BUFFER_LEN);
            }
            match work.kind {
                Kind::Stamp => work.handle = self.rng.usize(..HANDLES),
                Kind::Count => work.handle = self.rng.usize(..COUNTING_HANDLES),
                Kind::Upload => work.from.buffer = PINNED,
                Kind::Download => work.to.buffer = PINNED,
                // Atomic updates should often meet.
                Kind::Add => (work.to.buffer, work.to.start) = (0, work.to.start % 24),
                Kind::Decide => {
                    (work.to.buffer, work.len) = (FLAGS, work.len.div_ceil(4));
                    work.to.start %= COUNTERS.start - work.len + 1;
                }
                _ => {}
            }
            if work.can_be_borrowed() {
                return;
            }
        }
    }

    fn relocate(&mut self, form: &mut Form) {
        match form {
            Form::Work(work) => self.place(work),
            Form::Conditional { test, flag } => *flag = self.flag(*test),
            _ => {}
        }
    }

    /// Changes some parameters, and now and then the shape.
    fn vary(&mut self, program: &mut Statement) {
        let reshapes = self.rng.u32(..4) == 0;
        let rarity = self.pick(&[8, 16, 60]);
        program.walk(
            &mut |statement| match (self.rng.u32(..rarity), &mut statement.form) {
                (0 | 1, Form::Work(work)) => work.salt = self.rng.u32(..),
                (2, Form::Work(work)) => work.len -= usize::from(work.len > 1),
                (3, Form::Work(work)) => work.extra_blocks = self.pick(&[0, 1, 3_000]),
                (0..=3, Form::Conditional { test, .. }) => match test {
                    Test::While { max } | Test::WhileOnLanes { max } => {
                        *max = self.rng.u32(..PASSES)
                    }
                    Test::Countdown { from } => *from = self.rng.u32(..PASSES),
                    _ => {}
                },
                (0, Form::Temporary { spare, .. }) => *spare = self.rng.usize(..400),
                (4, Form::Work(work)) if work.len == 0 && !reshapes => {}
                (4, form) => self.relocate(form),
                _ if !reshapes => {}
                (0..=3, Form::Relaunch { passes }) => {
                    *passes = *passes / 4 * 4 + self.rng.usize(..4)
                }
                (5, Form::Work(work)) => work.len = 0,
                (6, Form::Work(work)) => *work = self.work(),
                (7, _) => statement.lane = self.rng.usize(..LANES),
                _ => {}
            },
        );
    }

    /// Makes a few small changes, and stops at the first that brings a race.
    fn endanger(&mut self, program: &mut Statement) {
        for _ in 0..6 {
            let id = self.rng.u32(1..=self.ids);
            program.walk(&mut |statement| match &mut statement.form {
                _ if statement.id != id => {}
                Form::Record { .. } | Form::Wait { .. } | Form::Call { .. } => {
                    statement.lane = self.rng.usize(..LANES);
                }
                form => self.relocate(form),
            });
            if !Model::of(program).races().is_empty() {
                return;
            }
        }
    }

    /// Moves one end of each race elsewhere, or in the end makes it empty. It adds no ordering.
    fn mend(&mut self, program: &mut Statement) {
        for round in 0..10 {
            let model = Model::of(program);
            let ends = model.races().into_iter();
            let ends = ends.map(|(earlier, later)| if round % 3 == 2 { earlier } else { later });
            let ids: Vec<_> = ends.map(|node| model.nodes[node].id).collect();
            if ids.is_empty() {
                return;
            }
            program.walk(&mut |statement| match &mut statement.form {
                _ if !ids.contains(&statement.id) => {}
                Form::Work(work) if round >= 7 => work.len = 0,
                form => self.relocate(form),
            });
        }
    }
}
