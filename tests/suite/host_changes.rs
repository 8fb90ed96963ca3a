//! Under `on_device!` host code runs once, so it may change nothing that outlives its call.

use crate::rig::*;
use graph_runtime::Library;
use graph_runtime::cudarc::driver::result::memset_d8_async;
use std::cell::{Cell, RefCell};
use std::fmt::Write;
use std::mem::{replace, swap};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

on_every_executor!(
    a_swap_of_buffers_is_refused_before_it_happens,
    every_form_of_change_is_refused,
    every_call_that_borrows_state_for_a_value_is_refused,
    a_change_is_found_in_macros_closures_and_wrappers,
    calls_that_change_nothing_are_allowed,
    reads_are_allowed_in_macros_closures_and_wrappers,
    a_checked_assertion_shows_its_own_text,
    a_librarys_closures_are_not_host_code,
    a_function_may_change_its_own_variables,
    an_arm_may_not_change_its_functions_variables,
);

/// Runs `body` as often as `passes` says.
#[cuda_graph]
fn repeat(passes: &mut Slice<u32>, body: impl Operation) {
    while on_device!(&passes) {
        body;
        count_down(&mut passes);
    }
}

const ONCE: &str = "under `on_device!` host code runs once";

fn a_swap_of_buffers_is_refused_before_it_happens(rig: &Rig) -> Outcome {
    const LINE: u32 = line!() + 6;
    #[cuda_graph]
    fn sweep(old: &mut Buffer<u32>, new: &mut Buffer<u32>) {
        copy(&mut new, &old);
        bump(&mut new, 1);
        #[host]
        swap(old, new);
    }
    let mut graph = rig.graph();
    let [mut passes, mut old, mut new] = [3, 10, 20].map(|n| rig.device.upload(&[n]).unwrap());
    let launched = graph.launch(repeat(&mut passes, sweep(&mut old, &mut new)));
    let place = format!("`swap` at {}:{LINE}", file!());
    refused(launched, ErrorKind::Unsupported, &[&place, ONCE]);
    assert_eq!([old.to_vec()?, new.to_vec()?], [[10], [20]]);

    graph.launch(sweep(&mut old, &mut new))?;
    assert_eq!([old.to_vec()?, new.to_vec()?], [[11], [10]]);
    Ok(())
}

#[derive(Debug, Default)]
struct State {
    count: u32,
    list: Vec<u32>,
    text: String,
    cell: Cell<u32>,
    shared: RefCell<Vec<u32>>,
    locked: Mutex<(u32,)>,
}

static CALLS: AtomicU32 = AtomicU32::new(0);

fn note_call() {
    CALLS.fetch_add(1, Ordering::Relaxed);
}

fn increase(count: &mut u32) {
    *count += 1;
}

macro_rules! increase {
    ($count:expr) => {
        $count += 1
    };
}

impl State {
    const FORMS: u32 = 24;

    fn advance(&mut self) -> u32 {
        self.count += 1;
        self.count
    }

    #[cuda_graph]
    fn change(&mut self, form: u32, mut next: impl FnMut() -> u32, x: &mut Slice<u32>) {
        #[host]
        match form {
            0 => self.count = 7,
            1 => self.list[0] += 1,
            2 => (self.count, self.list[0]) = (self.list[0], self.count),
            3 => self.list.rotate_left(1),
            4 => _ = self.advance(),
            5 => increase(&mut self.count),
            6 => increase!(self.count),
            7 => self.cell.set(1),
            8 => note_call(),
            9 => write!(self.text, "a").unwrap(),
            10 => self.list.iter_mut().for_each(|item| *item += 1),
            11 => {
                for item in &mut self.list {
                    *item += 1;
                }
            }
            12 => {
                let Self { count, .. } = self;
                *count += 1;
            }
            13 => {
                let mut guard = self.locked.lock().unwrap();
                guard.0 += 1;
            }
            14 => {
                let _old = replace(&mut self.count, 7);
            }
            15 => {
                let mut counts = vec![];
                counts.extend([&mut self.count]);
                *counts[0] += 1;
            }
            16 => {
                let mut note = |item| self.list.push(item);
                note(1);
            }
            17 => {
                let _call = CALLS.fetch_add(1, Ordering::Relaxed);
            }
            18 => {
                let mut taken = Vec::new();
                taken.append(&mut self.list);
            }
            22 => {
                let count = Cell::from_mut(&mut self.count);
                count.set(1);
            }
            23 => {
                let count = Cell::as_ptr(&self.cell);
                // SAFETY: nothing else is using the cell.
                unsafe { *count = 1 };
            }
            _ => {}
        }
        match form {
            19 => fill(&mut x, self.list.pop().unwrap()),
            20 => fill(&mut x, self.shared.borrow_mut().pop().unwrap()),
            21 => fill(&mut x, next()),
            _ => bump(&mut x, 1),
        }
    }
}

fn every_form_of_change_is_refused(rig: &Rig) -> Outcome {
    let (mut graph, [mut x]) = (rig.graph(), rig.buffers(1));
    let mut passes = rig.device.upload(&[3])?;
    for form in 0..State::FORMS {
        let mut state = State {
            list: vec![1, 2],
            shared: vec![3].into(),
            ..State::default()
        };
        let before = format!("{state:?}");
        let launched = graph.launch(repeat(&mut passes, state.change(form, || 1, &mut x)));
        assert!(launched.is_err(), "form {form}");
        refused(launched, ErrorKind::Unsupported, &[file!(), ONCE]);
        assert_eq!(format!("{state:?}"), before, "form {form}");
        graph.launch(state.change(form, || 1, &mut x))?;
    }
    // A change that this launch does not come to is no mistake.
    let [mut y] = rig.buffers(1);
    let mut state = State::default();
    graph.launch(repeat(
        &mut passes,
        state.change(State::FORMS, || 1, &mut y),
    ))?;
    assert_eq!(y.to_vec()?, [3]);
    Ok(())
}

#[derive(Debug, Default, PartialEq)]
struct Counter(u32);

impl Counter {
    fn advance(&mut self) -> u32 {
        self.0 += 1;
        self.0
    }

    /// Only later code says what this gives.
    fn draw<T: From<u8>>(&mut self) -> T {
        T::from(self.advance() as u8)
    }

    fn read_batch(&mut self) -> std::io::Result<Vec<u32>> {
        Ok(vec![self.advance()])
    }

    fn named(&mut self, _: &str) -> u32 {
        self.advance()
    }

    fn value(&self) -> u32 {
        self.0
    }

    fn count_as<T: From<u32>>(&self) -> T {
        self.0.into()
    }
}

trait Source {
    fn yields(&mut self) -> u32;
}

impl Source for Counter {
    fn yields(&mut self) -> u32 {
        self.advance()
    }
}

fn advance(counter: &mut Counter) -> u32 {
    counter.advance()
}

fn advance_if(counter: Option<&mut Counter>) -> u32 {
    counter.map_or(0, advance)
}

fn count(counter: &Counter) -> u32 {
    counter.0
}

struct Model {
    counter: Counter,
    boxed: Box<Counter>,
    layers: Vec<Counter>,
    locked: Mutex<Counter>,
    buffers: [Buffer<u32>; 2],
}

impl Model {
    const FORMS: u32 = 21;

    fn new(rig: &Rig) -> Self {
        Self {
            counter: Counter(0),
            boxed: Box::default(),
            layers: vec![Counter(0)],
            locked: Mutex::default(),
            buffers: rig.buffers(1),
        }
    }

    fn total(&self) -> u32 {
        self.counter.0 + self.boxed.0 + self.layers[0].0 + self.locked.lock().unwrap().0
    }

    fn advance(&mut self) -> u32 {
        self.counter.advance()
    }

    fn next_buffer(&mut self) -> &mut Buffer<u32> {
        &mut self.buffers[self.counter.advance() as usize % 2]
    }

    fn buffer(&mut self, index: usize) -> &mut Buffer<u32> {
        &mut self.buffers[index]
    }

    fn plain_step(&mut self) -> impl Operation + '_ {
        bump(&mut self.buffers[0], 1)
    }

    fn checked_step(&mut self) -> Result<impl Operation + '_, String> {
        Ok(self.plain_step())
    }

    #[cuda_graph]
    fn step(&mut self) {
        bump(&mut self.buffers[0], 1);
    }

    #[cuda_graph]
    fn change(&mut self, form: u32, other: &mut Counter, x: &mut Slice<u32>) {
        match form {
            0 => {
                let n = self.advance();
                fill(&mut x, n);
            }
            1 => fill(&mut x, self.counter.advance()),
            2 => fill(&mut x, self.boxed.advance()),
            3 => fill(&mut x, self.layers[0].yields()),
            4 => fill(&mut x, self.layers.last_mut().unwrap().advance()),
            5 => fill(&mut x, self.locked.lock().unwrap().advance()),
            6 => fill(&mut x, advance(&mut self.counter)),
            7 => fill(&mut x, advance(other)),
            8 => fill(&mut x, advance(&mut other)),
            9 => fill(&mut x, advance_if(Some(&mut self.counter))),
            10 => fill(&mut x, Self::advance(self)),
            11 => fill(&mut x, other.read_batch().unwrap()[0]),
            12 => {
                let n = other.draw();
                fill(&mut x, n);
            }
            13 => fill(&mut x, self.layers.iter_mut().map(|it| it.advance()).sum()),
            14 => {
                let mut draw = || other.advance();
                fill(&mut x, draw());
            }
            15 => fill(&mut x, (0..1).map(|_| self.advance()).sum()),
            16 => fill(&mut x, [self.advance(); 2][0]),
            17 => fill(&mut x, other.named(&format!("layer {form}"))),
            18 => {
                let pair = (other, 0);
                fill(&mut x, advance(pair.0));
            }
            19 => {
                #[expect(unused_mut)]
                let mut layer = self.layers.last_mut().unwrap();
                fill(&mut x, layer.advance());
            }
            _ => fill(self.next_buffer(), 1),
        }
    }

    /// Adds 1 to the first buffer eleven times.
    #[cuda_graph]
    fn read(&mut self, other: &mut Counter, once: &mut Slice<u32>) -> Result<(), String> {
        fn halves(x: &mut Slice<u32>) -> (&mut Slice<u32>, &mut Slice<u32>) {
            x.split_at_mut(x.len() / 2)
        }
        let (first, counter) = (&mut self.buffers[0], &self.counter);
        let one = other.count_as();
        bump(first, one);
        bump(halves(first).1, counter.value() + count(other));
        bump(first.chunks_mut(1).next().unwrap(), 1);
        let layer = &self.layers[0];
        let one = self.total() + layer.value() + 1;
        bump(self.buffer(0), one);
        let mut own = Counter(self.boxed.value());
        bump(&mut self.buffers[0], own.advance());
        let mut own = Vec::from([Counter(other.0 - 1)]);
        bump(&mut self.buffers[0], own[0].advance());
        let own = RefCell::new(Counter(0));
        bump(&mut self.buffers[0], own.borrow_mut().advance());
        for (layer, buffer) in self.layers.iter().zip(&mut self.buffers) {
            bump(buffer, layer.value() + 1);
        }
        let step = self.plain_step();
        step;
        let step = self.checked_step()?;
        step;
        fill(&mut once, 1);
        repeat(&mut once, self.step());
        Ok(())
    }
}

type Change =
    for<'a> fn(&'a mut Model, u32, &'a mut Counter, &'a mut Slice<u32>) -> BoxedOperation<'a>;

/// Each form advances a counter once. In a device loop it must be refused before it does.
fn forms_are_refused(rig: &Rig, forms: u32, change: Change) -> Outcome {
    let (mut graph, [mut x]) = (rig.graph(), rig.buffers(1));
    let mut passes = rig.device.upload(&[3])?;
    for form in 0..forms {
        let (mut model, mut other) = (Model::new(rig), Counter(0));
        let launched = graph.launch(repeat(
            &mut passes,
            change(&mut model, form, &mut other, &mut x),
        ));
        assert!(launched.is_err(), "form {form}");
        refused(launched, ErrorKind::Unsupported, &[file!(), ONCE]);
        assert_eq!(model.total() + other.0, 0, "form {form}");
        graph.launch(change(&mut model, form, &mut other, &mut x))?;
        assert_eq!(model.total() + other.0, 1, "form {form}");
    }
    Ok(())
}

fn every_call_that_borrows_state_for_a_value_is_refused(rig: &Rig) -> Outcome {
    forms_are_refused(rig, Model::FORMS, |model, form, other, x| {
        model.change(form, other, x).boxed()
    })
}

fn calls_that_change_nothing_are_allowed(rig: &Rig) -> Outcome {
    let (mut model, [mut once]) = (Model::new(rig), rig.buffers(1));
    let (mut passes, mut one) = (rig.device.upload(&[3])?, Counter(1));
    (rig.graph()).launch(repeat(&mut passes, model.read(&mut one, &mut once)))?;
    assert_eq!(model.buffers[0].to_vec()?, [3 * 11]);
    Ok(())
}

struct Wrapper<'a> {
    counter: &'a mut Counter,
}

impl Wrapper<'_> {
    fn draw(&mut self) -> u32 {
        self.counter.advance()
    }

    fn value(&self) -> u32 {
        self.counter.0
    }
}

impl<S: Source> Source for &mut S {
    fn yields(&mut self) -> u32 {
        S::yields(self)
    }
}

fn apply(n: u32, function: impl Fn(u32) -> u32) -> u32 {
    function(n)
}

fn draw_from(mut wrapper: Wrapper<'_>) -> u32 {
    wrapper.draw()
}

#[cuda_graph]
fn fill_from(mut source: impl Source, x: &mut Slice<u32>) {
    fill(&mut x, source.yields());
}

#[cuda_graph]
fn fill_through(is_change: bool, mut wrapper: Wrapper<'_>, x: &mut Slice<u32>) {
    match is_change {
        true => fill(&mut x, wrapper.draw()),
        false => bump(&mut x, wrapper.value() + 1),
    }
}

#[cuda_graph]
fn bump_from_own(mut counter: Counter, x: &mut Slice<u32>) {
    bump(&mut x, counter.advance());
}

impl Model {
    const HIDDEN_FORMS: u32 = 20;

    fn with_counter(&mut self, function: impl FnOnce(&mut Counter) -> u32) -> u32 {
        function(&mut self.counter)
    }

    #[cuda_graph(streams(lane[2]))]
    fn hide(&mut self, form: u32, other: &mut Counter, x: &mut Slice<u32>) {
        #[stream(lane[0])]
        match form {
            0 => fill(&mut x, vec![self.advance(); 2].remove(0)),
            1 => fill(&mut x, format!("{n}", n = other.advance()).len() as u32),
            2 => assert!(self.advance() > 0),
            3 => {
                assert_eq!(other.advance(), 1, "form {form}");
            }
            4 => fill(&mut x, matches!(self.advance(), 1 | 2).into()),
            5 => fill(&mut x, self.layers.iter_mut().next().unwrap().advance()),
            6 => fill(&mut scratch!(u32, self.advance() as usize), 0),
            7 => while on_device!(&x[..1], max = self.advance()) {},
            8 => if on_device!(&x[..other.advance() as usize]) {},
            9 =>
            {
                #[stream(lane[self.advance() as usize])]
                fill(&mut x, 0)
            }
            10 => fill(&mut x, self.with_counter(|it| it.advance())),
            11 => fill(&mut x, self.layers.iter_mut().map(Counter::advance).sum()),
            12 => {
                for n in (0..1).map(|_| self.advance()) {
                    fill(&mut x, n);
                }
            }
            13 => fill(&mut x, (0..1).map(|_| self.counter.advance()).rev().sum()),
            14 => fill_from(&mut *other, &mut x),
            15 => fill_through(true, Wrapper { counter: other }, &mut x),
            16 => {
                let mut wrapper = Wrapper { counter: other };
                fill(&mut x, wrapper.draw());
            }
            17 => {
                let counter = &mut self.counter;
                fill(&mut x, draw_from(Wrapper { counter }));
            }
            18 => {
                let mut pair = [&mut self.counter, other];
                #[host]
                pair.reverse();
                fill(&mut x, pair[0].advance());
            }
            _ => assert!({
                self.counter.0 += 1;
                true
            }),
        }
    }

    /// Adds 1 to `x` eleven times.
    #[cuda_graph(streams(lane[2]))]
    fn peek(&mut self, other: &mut Counter, x: &mut Slice<u32>) {
        assert!(self.total() == 0, "{}", self.counter.value());
        debug_assert_eq!(other.value(), {
            let mut own = Counter(self.total());
            own.advance() - 1
        });
        #[stream(lane[self.total() as usize])]
        {
            bump(&mut x, vec![self.total() + 1; 2].remove(0));
            bump(&mut x, matches!(other.value(), 0).into());
            let mut one = scratch!(u32, self.total() as usize + 1);
            fill(&mut one, 1);
            while on_device!(&one, max = self.total() + 1) {
                bump(&mut x, 1);
            }
            for n in (0..1).map(|_| self.total()) {
                bump(&mut x, n + 1);
            }
            let of_layer = |index: usize| self.layers[index].value();
            bump(&mut x, of_layer(0) + 1);
            for n in (0..1).map(|_| self.counter.value()) {
                bump(&mut x, n + 1);
            }
            bump(
                &mut x,
                self.layers.partition_point(|it| it.value() == 0) as u32,
            );
            bump(&mut x, apply(self.counter.0, |n| n + 1));
            bump(
                &mut x,
                self.layers.iter().map(Counter::value).sum::<u32>() + 1,
            );
            fill_through(false, Wrapper { counter: other }, &mut x);
            bump_from_own(Counter(0), &mut x);
        }
    }
}

fn a_change_is_found_in_macros_closures_and_wrappers(rig: &Rig) -> Outcome {
    forms_are_refused(rig, Model::HIDDEN_FORMS, |model, form, other, x| {
        model.hide(form, other, x).boxed()
    })
}

fn reads_are_allowed_in_macros_closures_and_wrappers(rig: &Rig) -> Outcome {
    let (mut model, [mut x]) = (Model::new(rig), rig.buffers(1));
    let (mut passes, mut other) = (rig.device.upload(&[3])?, Counter(0));
    (rig.graph()).launch(repeat(&mut passes, model.peek(&mut other, &mut x)))?;
    assert_eq!(x.to_vec()?, [3 * 11]);
    Ok(())
}

fn a_checked_assertion_shows_its_own_text(rig: &Rig) -> Outcome {
    #[cuda_graph]
    fn insist(counter: &mut Counter) {
        assert!(counter.value() > 0);
    }
    let launch = || drop(rig.graph().launch(insist(&mut Counter(0))));
    let panic = catch_unwind(AssertUnwindSafe(launch)).unwrap_err();
    let text = panic.downcast_ref::<&str>();
    assert_eq!(text, Some(&"assertion failed: counter.value() > 0"));
    Ok(())
}

fn a_librarys_closures_are_not_host_code(rig: &Rig) -> Outcome {
    #[cuda_graph]
    fn set(library: &Library<u32>, x: &mut Slice<u8>) {
        // SAFETY: both functions write `x` only, within its length.
        unsafe {
            library
                .call(&mut x, |calls, x, stream| {
                    *calls += 1;
                    memset_d8_async(x.as_ptr() as u64, 9, x.len(), stream.cu_stream())?;
                    Ok(())
                })
                .twin(|_, x| {
                    x.as_ptr().write_bytes(9, x.len());
                });
        }
    }
    let (library, mut x) = (Library::new(&rig.device, 0)?, rig.device.zeros(2)?);
    let mut passes = rig.device.upload(&[3])?;
    (rig.graph()).launch(repeat(&mut passes, set(&library, &mut x)))?;
    assert_eq!(x.to_vec()?, [9, 9]);
    Ok(())
}

fn a_function_may_change_its_own_variables(rig: &Rig) -> Outcome {
    fn check_len(len: usize) -> Result<(), String> {
        (len == 2).then_some(()).ok_or(format!("{len} is not 2"))
    }
    #[cuda_graph(streams(s))]
    fn step<'a>(
        state: &mut State,
        mut rounds: u32,
        mut from: &'a mut Slice<u32>,
        mut to: &'a mut Slice<u32>,
    ) -> Result<(), String> {
        check_len(from.len())?;
        log::debug!("{state:?}");
        let mut amounts = state.list.clone();
        amounts.push(state.count);
        amounts[0] += 1;
        amounts.iter_mut().for_each(|amount| *amount *= 2);
        let (mut total, mut events) = (0, Vec::new());
        increase(&mut total);
        increase!(total);
        let mut add_up = |amount| total += amount;
        add_up(amounts.pop().unwrap());
        while rounds > 0 {
            rounds -= 1;
            #[stream(s)]
            copy(&mut to, &from);
            events.push(record!(s));
            swap(&mut from, &mut to);
        }
        (from, to) = (to, from);
        let mut parts = to.chunks_mut(1);
        let mut pair = [parts.next().unwrap(), parts.next().unwrap()];
        pair.swap(0, 1);
        #[stream(s)]
        {
            bump(pair[0], total);
            bump(pair[1], amounts[0]);
            fill(&mut from, 0);
        }
        Ok(())
    }
    let (mut graph, [mut x, mut y]) = (rig.graph(), rig.buffers(2));
    let mut passes = rig.device.upload(&[3])?;
    let mut state = State {
        count: 4,
        list: vec![1],
        ..State::default()
    };
    graph.launch(repeat(&mut passes, step(&mut state, 2, &mut x, &mut y)))?;
    assert_eq!(x.to_vec()?, [3 * 4, 3 * 10]);
    Ok(())
}

fn an_arm_may_not_change_its_functions_variables(rig: &Rig) -> Outcome {
    #[cuda_graph]
    fn count_up(passes: &mut Slice<u32>, x: &mut Slice<u32>) {
        let mut values = 1..;
        while on_device!(&passes) {
            fill(&mut x, values.next().unwrap());
            count_down(&mut passes);
        }
    }
    let [mut passes, mut x] = rig.buffers(1);
    let launched = rig.graph().launch(count_up(&mut passes, &mut x));
    refused(launched, ErrorKind::Unsupported, &["`next` at", ONCE]);

    #[cuda_graph]
    fn draw(is_change: bool, passes: &mut Slice<u32>, x: &mut Slice<u32>) {
        let mut counter = Counter(5);
        if on_device!(&passes) {
            match is_change {
                true => fill(&mut x, counter.advance()),
                false => fill(&mut x, counter.value()),
            }
        }
    }
    passes.copy_from_slice(&[1])?;
    let launched = rig.graph().launch(draw(true, &mut passes, &mut x));
    refused(launched, ErrorKind::Unsupported, &["`advance` at", ONCE]);
    rig.graph().launch(draw(false, &mut passes, &mut x))?;
    assert_eq!(x.to_vec()?, [5]);
    Ok(())
}
