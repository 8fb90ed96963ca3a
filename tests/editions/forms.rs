//! Every form of the macros, as a library that is linted and never run.

#![warn(missing_docs, rust_2018_idioms, unsafe_op_in_unsafe_fn)]
#![warn(clippy::undocumented_unsafe_blocks)]

use graph_runtime::prelude::*;
use graph_runtime::{Geometry, f16};
use std::num::ParseIntError;
use std::sync::atomic::AtomicU32;

/// A struct that is passed by value.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Affine<T> {
    scale: T,
    shifts: [f32; 2],
}

#[cuda_kernels(source = "forms.cu", options = ["-DFAST"], module = FORMS)]
unsafe extern "C" {
    /// Takes its geometry from the caller.
    #[twin(add_twin)]
    pub safe fn add(to: &mut [u32], from: &[u32], #[len(to, from)] n: u32);

    #[requires(!x.is_empty(), by < 10)]
    #[launch(grid = n.div_ceil(256), block = 256, shared = 4 * x.len())]
    #[twin(|x, by, _| x[0] += by)]
    safe fn bump(x: &mut [u32], by: u32, #[len(x)] n: u32);

    #[name = "ops::transform<__half, 2>"]
    #[launch(grid = (2, 2), block = 32, cluster = 2)]
    #[twin(|_, _, _, _, _, _| ())]
    safe fn transform(
        affine: Affine<f32>,
        negate: bool,
        bias: Option<&[f16]>,
        out: Option<&mut [f16]>,
        total: &[AtomicU32],
        #[len(bias, out)] n: usize,
    );

    static WEIGHTS: [u32; 3];
    static CALLS: u32;

    #[reads(WEIGHTS)]
    #[writes(CALLS)]
    #[launch(grid = 1, block = 1, cooperative)]
    #[twin(weigh_twin, geometry)]
    safe fn weigh();

    /// Is unsafe to call.
    ///
    /// # Safety
    /// Every index is in bounds.
    #[twin(|_, _| ())]
    pub fn scatter(to: *mut u32, indices: *const u32);
}

#[cuda_kernels(code = "__global__ void wideKernel(int, int, int, int, int, int, int, int) {}")]
unsafe extern "C" {
    /// Has a C++ name and many parameters.
    pub safe fn wideKernel(a: i32, b: i32, c: i32, d: i32, e: i32, f: i32, g: i32, N: i32);
}

fn add_twin(to: &mut [u32], from: &[u32], _: u32) {
    to.iter_mut().zip(from).for_each(|(to, from)| *to += from);
}

fn weigh_twin(geometry: Geometry, weights: &[u32], calls: &mut [u32]) {
    calls[0] += weights[0] * geometry.grid[0];
}

fn clear(x: &mut Slice<u32>) -> impl Operation + '_ {
    fill(x, 0)
}

/// Has no nodes.
#[cuda_graph]
pub fn empty() {}

/// Ends with nodes that nothing follows.
#[cuda_graph(streams(a, b))]
pub fn fork(x: &mut Slice<u32>, y: &mut Slice<u32>, z: &Slice<u32>, half: &mut Slice<f16>) {
    #[stream(a)]
    clear(&mut x);
    let cleared = record!(a);
    wait!(b, cleared);
    #[stream(b)]
    add(&mut y, &x).grid(1).block(32);
    #[stream(a)]
    {
        let affine = Affine {
            scale: 2.0,
            shifts: [0.0; 2],
        };
        transform(affine, true, None, Some(&mut half), &z);
        weigh();
    }
    wait!(a, record!(b));
}

/// Has blocks with and without host code.
#[cuda_graph(streams(main, side))]
pub fn blocks(x: &mut Slice<u32>, y: &mut Slice<u32>) {
    #[stream(main)]
    {
        clear(&mut x);
        bump(&mut x, 1);
    }
    let ready = record!(main);
    #[stream(side)]
    {
        let by = 2;
        wait!(side, ready);
        copy(&mut y, &x);
        bump(&mut y, by);
    }
    wait!(main, record!(side));
    #[stream(main)]
    copy(&mut x, &y);
}

macro_rules! count {
    ($counter:expr) => {
        *$counter += 1
    };
}

/// Has host statements of every kind, and parameters that must outlive them.
#[cuda_graph(streams(a))]
pub fn hosted(
    #[expect(unused_variables)] guard: std::sync::MutexGuard<'_, ()>,
    (_, mut log): (String, Vec<u32>),
    n: &mut u32,
) {
    count!(n);
    log.push(*n);
    match log.pop() {
        Some(0) => std::process::abort(),
        Some(1) => count!(n),
        _ => log.clear(),
    }
    #[cfg_attr(debug_assertions, stream(a))]
    #[cfg_attr(not(debug_assertions), stream(a))]
    callback((), move |()| drop(log));
}

/// Chooses streams at run time.
#[cuda_graph(streams(lane[4], sink))]
pub fn lanes(parts: &mut [Buffer<u32>], out: &mut Pinned<u32>) {
    let mut done = Vec::new();
    for (k, part) in parts.iter_mut().enumerate() {
        #[stream(lane[k % 4])]
        bump(&mut part, 1);
        done.push(record!(lane[k % 4]));
    }
    for event in done {
        wait!(sink, event);
    }
    #[stream(sink)]
    if let Some(last) = parts.last() {
        copy(&mut out, &last);
        callback(&mut out, |out| out.reverse());
    }
}

/// Uses host control flow.
#[cuda_graph]
pub fn control(steps: u32, x: &mut Buffer<u32>, y: &mut Buffer<u32>) {
    if steps == 0 {
        return;
    }
    #[relaunch]
    for i in 0..steps {
        match i % 3 {
            0 => continue,
            1 => bump(&mut x, i),
            _ => copy(&mut y, &x),
        }
        #[host]
        std::mem::swap(x, y);
    }
    let mut left = steps;
    while left > 0 {
        bump(&mut x, left);
        left /= 2;
    }
    loop {
        left += 1;
        if left > 3 {
            break;
        }
        clear(&mut y);
    }
}

/// Can fail.
#[cuda_graph(streams(a))]
pub fn fallible(device: &Device, text: &str) -> Result<(), Box<dyn std::error::Error>> {
    let mut scratch = device.zeros(4)?;
    #[stream(a)]
    parsed(text, &mut scratch);
    device.synchronize()?;
    Ok(())
}

#[cuda_graph]
fn parsed(text: &str, x: &mut Slice<u32>) -> Result<(), ParseIntError> {
    bump(&mut x, text.parse()?);
    Ok(())
}

/// Lets the GPU decide.
#[cuda_graph(streams(a, b))]
pub fn conditionals(flag: &mut Slice<u32>, x: &mut Slice<u32>) {
    #[stream(a)]
    while on_device!(&flag, max = 10) {
        #[stream(b)]
        bump(&mut x, 1);
        clear(&mut flag);
    }
    #[stream(a)]
    if on_device!(&flag) {
        bump(&mut x, 2);
    } else {
        match on_device!(&x[..1]) {
            0 => {}
            1 | 3..=5 => bump(&mut x, 3),
            _ => clear(&mut x),
        }
    }
}

/// Is unsafe to call.
///
/// # Safety
/// Every index is in bounds.
#[cuda_graph]
pub unsafe fn unchecked(to: &mut Slice<u32>, indices: &Slice<u32>) {
    // SAFETY: the caller checked the indices.
    unsafe {
        scatter(&to, &indices).grid(1).block(32);
    }
}

/// A trait of graph functions.
pub trait Stage {
    /// Is required.
    #[cuda_graph]
    fn apply(&self, x: &mut Slice<u32>);

    /// Is provided.
    #[cuda_graph]
    fn twice(&self, x: &mut Slice<u32>) {
        self.apply(&mut x);
        self.apply(&mut x);
    }
}

/// Holds its buffers.
pub struct Model {
    state: Buffer<u32>,
    bias: Buffer<u32>,
}

impl Model {
    /// Is a method.
    #[cuda_graph]
    pub fn advance(&mut self) {
        add(&mut self.state, &self.bias).grid(1).block(32);
    }
}

#[repr(C, packed)]
struct Header(u8, u32);

/// Has calls whose types say whether they change anything.
pub struct Schedule<F> {
    steps: Vec<u32>,
    text: String,
    rule: F,
    unit: &'static u32,
    header: Header,
    library: graph_runtime::Library<Vec<u32>>,
}

impl<F: FnMut() -> u32> Schedule<F> {
    fn advance(&mut self) -> u32 {
        self.steps.pop().unwrap_or_else(|| self.give_up())
    }

    fn give_up(&self) -> ! {
        panic!("{}", self.text)
    }

    fn choose<T>(&self, first: T, second: T) -> T {
        if self.steps.is_empty() { first } else { second }
    }

    fn product<T: std::ops::Mul>(&self, a: T, b: T) -> T::Output {
        a * b
    }

    fn boxed_step(&self) -> Box<u32> {
        Box::new(self.header.0.into())
    }

    /// Has closures that borrow less than the variables which they name.
    #[cuda_graph]
    pub fn capture(&mut self, x: &mut Slice<u32>) {
        let powers = (0..3).map(|power| self.unit.pow(power));
        for power in powers {
            bump(&mut x, power + self.advance());
        }
        let steps = self.steps.iter_mut();
        bump(&mut x, steps.flat_map(|it| (0..2).map(|k| it.pow(k))).sum());
    }

    /// Has calls in macros, in a struct, and in a closure that captures one field of a holder.
    #[cuda_graph]
    pub fn report(&mut self, mut pair: (Vec<Buffer<u32>>, u32)) {
        assert! { self.choose(true, false) }
        #[cfg(any())]
        println!("{}", self.absent());
        match self.header.0 {
            0 => println!("{step}", step = self.product(2, 3)),
            _ => debug_assert_eq!(self.text.trim(), format!("{}", self.boxed_step())),
        }
        let (scale, shifts) = (2.0, [0.0; 2]);
        let _affine = self.choose(Affine { scale, shifts }, Affine { scale, shifts });
        for buffer in &mut pair.0 {
            bump(buffer, (0..2).map(|k| pair.1.rotate_left(k)).sum());
        }
    }

    /// Calls a method for its value.
    #[deny(unused)]
    #[cuda_graph]
    pub fn follow(&mut self, x: &mut Slice<u32>) {
        let step = self.advance();
        bump(&mut x, step);
    }

    /// Leaves much to inference and coercion.
    #[cuda_graph]
    pub fn infer(&mut self, x: &mut Slice<u32>) -> Result<(), ParseIntError> {
        let parsed = self.text.parse()?;
        let bytes: &[u8] = &self.text.to_uppercase().into_bytes();
        let Some(&step) = self.steps.get(bytes.len()) else {
            self.give_up()
        };
        let shown: Box<dyn std::fmt::Debug> = Box::new(&mut self.steps);
        assert!(!format!("{shown:?}").is_empty());
        #[host]
        drop(shown);
        let (text, boxed): (&str, &u32) = (self.choose(&self.text, "a"), &self.boxed_step());
        bump(&mut x, parsed);
        bump(&mut x, boxed + text.len() as u32);
        bump(&mut x, self.product(2.0, 3.0) as u32);
        bump(&mut x, self.header.1.next_power_of_two());
        bump(&mut x, step + (self.rule)());
        while self.steps.contains(&1) && self.advance() > 0 {
            bump(&mut x, if step > 1 { self.advance() } else { self.give_up() });
        }
        // SAFETY: the function issues nothing.
        unsafe {
            self.library.call(&mut x, |steps, _, _| {
                let last = steps.last_mut().unwrap();
                Ok(u8::try_from(last.pow(2)).map(drop)?)
            });
        }
        Ok(())
    }
}

impl Stage for Model {
    #[cuda_graph]
    fn apply(&self, x: &mut Slice<u32>) {
        add(&mut x, &self.bias).grid(1).block(32)
    }
}

/// Is generic and recursive.
#[cuda_graph(streams(low, high))]
pub fn divide<S, const LEAF: usize>(stage: &S, x: &mut Slice<u32>)
where
    S: Stage,
{
    #[stream(low)]
    if x.len() <= LEAF {
        stage.apply(&mut x);
    } else {
        let (head, tail) = x.split_at_mut(x.len() / 2);
        divide::<S, LEAF>(stage, &mut head);
        #[stream(high)]
        divide::<S, LEAF>(stage, &mut tail);
    }
}

/// Takes operations.
#[cuda_graph]
pub fn both(first: impl Operation, second: impl Operation) {
    first;
    second;
}
