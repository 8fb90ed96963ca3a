//! Host statements that the macro must leave as they are.

use super::setup;
use graph_runtime::prelude::*;
use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::fmt::Write;

#[test]
fn a_value_whose_type_is_inferred_later() -> Result<(), Error> {
    #[cuda_graph(streams(a))]
    fn window(x: &mut Slice<u32>) {
        let mut recent = VecDeque::new();
        for value in 0..4 {
            if value >= 2 {
                recent.pop_front();
            }
            recent.push_back(value);
        }
        #[stream(a)]
        fill(&mut x, recent[0]);
    }
    let (mut graph, [mut x]) = setup([&[0]]);
    graph.launch(window(&mut x))?;
    assert_eq!(x.to_vec()?, [2]);
    Ok(())
}

#[test]
fn a_loop_needs_no_semicolon() -> Result<(), Error> {
    #[cuda_graph]
    fn step(x: &mut Slice<u32>) {
        let (mut total, mut next) = (0, 0);
        loop {
            total += loop {
                next += 1;
                if next % 2 == 0 {
                    break next;
                }
            };
            if total > 3 {
                break;
            }
        }
        fill(&mut x, total);
    }
    let (mut graph, [mut x]) = setup([&[0]]);
    graph.launch(step(&mut x))?;
    assert_eq!(x.to_vec()?, [6]);
    Ok(())
}

#[test]
fn macros_that_declare_things() -> Result<(), Error> {
    struct Note<'a>(&'a RefCell<String>, char);
    impl Drop for Note<'_> {
        fn drop(&mut self) {
            self.0.borrow_mut().push(self.1);
        }
    }
    macro_rules! note_at_end {
        ($log:expr, $letter:expr) => {
            let _note = Note($log, $letter);
        };
    }
    macro_rules! list {
        ($name:ident, $capacity:expr) => {
            let mut $name = Vec::with_capacity($capacity);
        };
    }
    macro_rules! seven {
        ($name:ident) => {
            struct $name;
            impl $name {
                const VALUE: u32 = 7;
            }
        };
    }
    macro_rules! consume {
        ($value:expr) => {
            drop($value)
        };
    }
    #[cuda_graph]
    fn step(log: &RefCell<String>, text: String, x: &mut Slice<u32>) {
        note_at_end!(log, 'z');
        list!(values, text.len());
        seven!(Seven);
        consume!(text);
        #[host]
        values.push(Seven::VALUE);
        #[host]
        log.borrow_mut().push('a');
        fill(&mut x, values[0]);
    }
    let ((mut graph, [mut x]), log) = (setup([&[0]]), RefCell::default());
    graph.launch(step(&log, "text".to_owned(), &mut x))?;
    assert_eq!((x.to_vec()?, log.take()), (vec![7], "az".to_owned()));
    Ok(())
}

#[test]
fn statements_that_never_return() -> Result<(), Error> {
    macro_rules! bail {
        ($text:expr) => {
            return Err($text.to_owned())
        };
    }
    #[cuda_graph(streams(a))]
    fn step(choice: u32, text: &str, x: &mut Slice<u32>) -> Result<(), String> {
        match choice {
            0 => bail!(text),
            1 => std::process::abort(),
            2 => {
                bail!(text);
            }
            3 => unreachable!(),
            _ => (),
        }
        #[stream(a)]
        fill(&mut x, choice);
        Ok(())
    }
    let (mut graph, [mut x]) = setup([&[0]]);
    assert!(graph.launch(step(2, "two", &mut x)).is_err());
    graph.launch(step(4, "four", &mut x))?;
    assert_eq!(x.to_vec()?, [4]);
    Ok(())
}

#[test]
fn a_function_can_allow_its_macros_to_ignore_results() -> Result<(), Error> {
    macro_rules! note {
        ($log:expr) => {
            $log.write_str("noted");
        };
    }
    #[allow(unused_must_use)]
    #[cuda_graph]
    fn step(log: &mut String) {
        note!(log);
    }
    let mut log = String::new();
    setup([]).0.launch(step(&mut log))?;
    assert_eq!(log, "noted");
    Ok(())
}

#[test]
fn operations_that_are_stored_and_then_run() -> Result<(), Error> {
    #[cuda_graph(streams(a))]
    fn step(parts: &mut [Buffer<u32>]) {
        let mut pending = HashMap::new();
        for (key, part) in (1..).zip(parts) {
            pending.insert(key, fill(part, key));
        }
        #[stream(a)]
        for key in 1..=3 {
            pending.remove(&key);
        }
    }
    let (mut graph, mut parts) = setup([&[0], &[0]]);
    graph.launch(step(&mut parts))?;
    assert_eq!([parts[0].to_vec()?, parts[1].to_vec()?], [[1], [2]]);
    Ok(())
}
