//! Makes a failing case small enough to read.

use crate::program::{Case, Form, Statement};

/// Bounds the time that a large case takes.
const MAX_ATTEMPTS: usize = 2_000;

pub fn shrink(mut case: Case, mut fails: impl FnMut(&Case) -> bool) -> Case {
    let (mut attempts, mut has_shrunk) = (0, true);
    while std::mem::take(&mut has_shrunk) {
        let mut attempt = |case: &mut Case, edit: &dyn Fn(&mut Case) -> bool| {
            let mut smaller = case.clone();
            if attempts < MAX_ATTEMPTS && edit(&mut smaller) {
                attempts += 1;
                if fails(&smaller) {
                    (*case, has_shrunk) = (smaller, true);
                }
            }
        };
        for index in (0..case.launches.len()).rev() {
            attempt(&mut case, &|case| {
                case.launches.remove(index);
                true
            });
        }
        let mut ids = std::collections::BTreeSet::new();
        for launch in &mut case.launches {
            launch.program.walk(&mut |statement| {
                ids.insert(statement.id);
            });
        }
        // A statement has a higher id than those in it.
        for &id in ids.iter().rev() {
            for edit in [remove, unwrap, halve_passes] {
                attempt(&mut case, &|case| {
                    let mut is_edited = false;
                    for launch in &mut case.launches {
                        let program = &mut launch.program;
                        program.walk(&mut |statement| is_edited |= edit(statement, id));
                    }
                    is_edited
                });
            }
        }
    }
    case
}

fn remove(parent: &mut Statement, id: u32) -> bool {
    replace(parent, id, |_| Vec::new())
}

fn unwrap(parent: &mut Statement, id: u32) -> bool {
    replace(parent, id, |statement| statement.bodies.concat())
}

fn replace(parent: &mut Statement, id: u32, by: fn(&Statement) -> Vec<Statement>) -> bool {
    parent.bodies.iter_mut().any(|body| {
        let found = body.iter().position(|statement| statement.id == id);
        found.is_some_and(|at| {
            body.splice(at..=at, by(&body[at]));
            true
        })
    })
}

fn halve_passes(statement: &mut Statement, id: u32) -> bool {
    match &mut statement.form {
        Form::Relaunch { passes } if statement.id == id && *passes > 1 => {
            *passes /= 2;
            true
        }
        _ => false,
    }
}
