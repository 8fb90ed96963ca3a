//! Writes functions as Rust source.

use crate::syntax::*;
use fastrand::Rng;
use std::collections::BTreeSet;
use std::fmt::{self, Display};

/// `rng` chooses between spellings that mean the same.
pub fn function(rng: &mut Rng, index: usize, body: &Body, operations: &[Operation]) -> String {
    let declared = named_streams(body).into_iter().map(|stream| match stream {
        Stream::Named(_) => stream.to_string(),
        _ => format!("lane[{LANES}]"),
    });
    let declared = Vec::from_iter(declared.collect::<BTreeSet<_>>()).join(", ");
    let arguments = match declared.is_empty() {
        true => String::new(),
        false => format!("(streams({declared}))"),
    };
    let buffers = BUFFERS.map(|name| format!("{name}: &mut Buffer<u32>"));
    let body = statements(rng, body, operations);
    let pairs = BUFFERS.iter().flat_map(|a| BUFFERS.map(|b| (a, b)));
    let macros: String = pairs
        .filter(|(a, b)| body.contains(&format!("swap_{a}{b}!")))
        .map(|(a, b)| {
            format!("    macro_rules! swap_{a}{b} {{ () => {{ std::mem::swap({a}, {b}) }} }}\n")
        })
        .collect();
    format!(
        "macro_rules! make_f{index} {{ ($e1:ident) => {{\n\
         #[cuda_graph{arguments}]\n\
         fn f{index}(bits: usize, given: Event, flag: &Slice<u32>, {}, _guard: Guard) {{\n    \
         assert!(Guard::is_held());\n    \
         let (i, mut latest) = (0usize, given);\n{macros}{body}}}\n\
         }} }}\n\
         make_f{index}!(e1);\n",
        buffers.join(", "),
    )
}

/// Indented, one to a line.
fn statements(rng: &mut Rng, body: &Body, operations: &[Operation]) -> String {
    let mut text = String::new();
    for inner in body {
        let on = inner.on.map(|on| annotation(rng, &format!("stream({on})")));
        let whole = on.unwrap_or_default() + &statement(rng, inner, operations);
        text.extend(whole.lines().map(|line| format!("    {line}\n")));
    }
    text
}

/// Now and then under a true `cfg_attr`, beside a false one that would be a mistake.
fn annotation(rng: &mut Rng, text: &str) -> String {
    match rng.u32(..8) {
        0 => format!("#[cfg_attr(all(), {text})]\n#[cfg_attr(any(), host, relaunch)]\n"),
        _ => format!("#[{text}]\n"),
    }
}

fn statement(rng: &mut Rng, statement: &Statement, operations: &[Operation]) -> String {
    let blocks: Vec<_> = (statement.bodies.iter())
        .map(|body| format!("{{\n{}}}", statements(rng, body, operations)))
        .collect();
    let block = blocks.join(" else ");
    let arms = || {
        format!(
            "{{\n0 => {}\n1 => {}\n_ => {}\n}}",
            blocks[0], blocks[1], blocks[2]
        )
    };
    match statement.form {
        Form::Operation(index) => format!("{};", operations[index]),
        Form::Call(callee, event) => {
            let buffers = BUFFERS.map(|name| format!("&mut {name}")).join(", ");
            format!("f{callee}(bits >> i, {event}, &flag, {buffers}, Guard::new());")
        }
        Form::Let(name, event) => format!("let {} = {event};", EVENTS[name]),
        Form::Assign(event) => format!("latest = {event};"),
        Form::Wait(stream, event) => format!("wait!({stream}, {event});"),
        Form::Rebind(a, b) => {
            let (a, b) = (BUFFERS[a], BUFFERS[b]);
            format!("let ({a}, {b}) = (&mut *{b}, &mut *{a});")
        }
        Form::MakeMutable(a, b) => {
            let (a, b) = (BUFFERS[a], BUFFERS[b]);
            format!("let (mut {a}, mut {b}) = (&mut *{a}, &mut *{b});")
        }
        Form::NestedRebind(a, b) => {
            let (a, b) = (BUFFERS[a], BUFFERS[b]);
            format!("read(exchange(&mut {a}, &mut {b}, flag)).grid(1).block(1);")
        }
        Form::Swap(a, b, Swapper::HostCall) => {
            annotation(rng, "host") + &format!("std::mem::swap({}, {});", BUFFERS[a], BUFFERS[b])
        }
        Form::Swap(a, b, Swapper::LocalMacro) => format!("swap_{}{}!();", BUFFERS[a], BUFFERS[b]),
        Form::Block(Wrapper::Plain) => block,
        Form::Block(Wrapper::ConfiguredIn) => format!("#[cfg(all())]\n{block}"),
        Form::Block(Wrapper::ConfiguredOut) => format!("#[cfg(any())]\n{block}"),
        Form::Block(Wrapper::Value) => format!("let _value = {block};"),
        Form::If(bit) => format!("if {bit} % 2 == 1 {block}"),
        Form::IfLet(name, event) => {
            format!("if let Some({}) = Some({event}) {block}", EVENTS[name])
        }
        Form::Match(bit) => format!("match {bit} % 4 {}", arms()),
        Form::For {
            label,
            passes,
            relaunch,
        } => {
            let attribute = match relaunch {
                true => annotation(rng, "relaunch"),
                false => String::new(),
            };
            format!("{attribute}'l{label}: for i in 0..{passes} % 4 {block}")
        }
        Form::Break(label) => format!("break 'l{label};"),
        Form::Continue(label) => format!("continue 'l{label};"),
        Form::Return => "return;".to_owned(),
        Form::OnDevice => match blocks.len() {
            1 => format!("while on_device!(&flag) {block}"),
            2 => format!("if on_device!(&flag) {block}"),
            _ => format!("match on_device!(&flag) {}", arms()),
        },
    }
}

impl Display for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(index) => write!(f, "s{index}"),
            Self::Lane(index) => write!(f, "lane[{index}]"),
            Self::LaneFromI(offset) => write!(f, "lane[(i + {offset}) % {LANES}]"),
        }
    }
}

impl Display for Bit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "(bits >> (i + {}))", self.0)
    }
}

impl Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Record(stream) => write!(f, "record!({stream})"),
            Self::Name(name) => f.write_str(EVENTS[name]),
            Self::Either(bit, a, b) => {
                write!(
                    f,
                    "if {bit} % 2 == 1 {{ {} }} else {{ {} }}",
                    EVENTS[a], EVENTS[b]
                )
            }
        }
    }
}

impl Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Harmless => write!(f, "read(&flag).grid(1).block(1)"),
            Self::Read(name) => write!(f, "read(&{}).grid(1).block(1)", BUFFERS[name]),
            Self::Write(name) => write!(f, "write(&mut {}).grid(1).block(1)", BUFFERS[name]),
            Self::Fill(name) => write!(f, "fill(&mut {}, 1)", BUFFERS[name]),
            Self::Copy(to, from) => write!(f, "copy(&mut {}, &{})", BUFFERS[to], BUFFERS[from]),
        }
    }
}
