//! Random programs, launched through real graph functions and held against a sequential model.
//!
//! `RANDOM_PROGRAMS` sets how many, and `RANDOM_SEED` the seed of the first.

mod check;
mod coverage;
mod effects;
mod generate;
mod interpret;
mod kernels;
mod library;
mod model;
mod ordering;
mod program;
mod set;
mod shrink;
#[cfg(target_os = "linux")]
#[path = "../support/stand_in/mod.rs"]
mod stand_in;
mod unfold;

use check::{Bench, Setup, Verdict};
use coverage::Coverage;
use graph_compile::ptx::rewrite;
use graph_runtime::__private::every_turn;
use graph_runtime::{Device, Executor, Options};
use program::Case;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const HOST_PROGRAMS: u64 = 400;
const GPU_PROGRAMS: u64 = 10_000;
const GPU_THREADS: usize = 6;
/// Fewer programs than this say nothing about the generator.
const FAIR_SAMPLE: u64 = 400;

type Check = (&'static str, fn(&mut Bench, &Case) -> Verdict);

#[test]
fn plans_have_the_order_and_the_races_of_streams() {
    let checks: [Check; 1] = [("the inspected plan", Bench::inspect)];
    check_all(&Device::host(), seeds(HOST_PROGRAMS), 1, &checks);
}

#[test]
fn the_host_matches_the_model_in_any_legal_order() {
    let checks: [Check; 1] = [("the host in a random order", |bench, case| {
        bench.run(case, &Options::new().shuffle_host_order(case.seed).into())
    })];
    let seeds = seeds(HOST_PROGRAMS);
    report(
        &seeds,
        &check_all(&Device::host(), seeds.clone(), 1, &checks),
    );
}

#[test]
#[ignore = "needs a GPU"]
fn every_gpu_executor_matches_the_model() {
    let checks: [Check; 5] = [
        ("plain streams", |bench, case| {
            bench.run(case, &Options::new().executor(Executor::Streams).into())
        }),
        ("the graph with plain edges", |bench, case| {
            bench.run(
                case,
                &Setup {
                    options: Options::new().programmatic_edges(false),
                    ..graph_setup(case)
                },
            )
        }),
        ("the graph with programmatic edges", |bench, case| {
            bench.run(case, &graph_setup(case))
        }),
        ("one of the candidates of tuning", |bench, case| {
            let turns = every_turn();
            let turns = vec![turns[case.seed as usize / 4 % turns.len()]];
            bench.run(
                case,
                &Setup {
                    turns,
                    ..graph_setup(case)
                },
            )
        }),
        ("another candidate at each launch", |bench, case| {
            bench.run(case, &switching(case))
        }),
    ];
    let (device, seeds) = (Device::cuda(0).unwrap(), seeds(GPU_PROGRAMS));
    let coverage = check_all(&device, seeds.clone(), GPU_THREADS, &checks);
    println!("on {}, counting each of five ways to run:", device.name());
    report(&seeds, &coverage);
}

#[test]
#[ignore = "needs NVRTC and ptxas"]
fn with_nvrtc_the_kernels_cover_both_kinds_of_edge() {
    let ptx = kernels::MODULE.ptx(90).unwrap();
    assert!(ptx.contains("ld.global.nc"));
    let rewritten = rewrite(&ptx, |_| true).unwrap();
    assert_eq!(rewritten.needing_trials, ["look_up"]);
    assert_eq!(
        rewritten.eligible,
        ["mix", "blend", "look_up", "add", "decide", "count_down"]
    );
}

/// Every build is verified by the runtime, and every call is checked by the stand-in.
#[cfg(target_os = "linux")]
mod with_nvrtc_the_graphs_are_built_and_patched {
    use super::stand_in::{A100, H100, Machine, OLD_DRIVER, Outcome};
    use super::*;

    fn on(machine: Machine, has_early_starts: bool, has_switches: bool) -> Outcome {
        machine.run(|driver| {
            let checks: [Check; 2] = [
                ("the stand-in", |bench, case| {
                    bench.run(case, &Options::new().into())
                }),
                ("the stand-in, switching", |bench, case| {
                    bench.run(case, &switching(case))
                }),
            ];
            let seeds = seeds(HOST_PROGRAMS);
            report(
                &seeds,
                &check_all(&Device::cuda(0)?, seeds.clone(), 1, &checks),
            );
            let calls = driver.calls();
            assert_eq!(calls.contains('~'), has_early_starts);
            assert_eq!(calls.contains("guarded"), has_early_starts);
            assert_eq!(calls.contains("switch"), has_switches);
            Ok(())
        })
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn for_an_h100() -> Outcome {
        on(H100, true, true)
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn for_an_a100() -> Outcome {
        on(A100, false, true)
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn for_a_driver_without_switch_nodes() -> Outcome {
        on(OLD_DRIVER, true, false)
    }
}

/// A quarter of the programs are built as for a driver without switch nodes.
fn graph_setup(case: &Case) -> Setup {
    Setup {
        driver: case.seed.is_multiple_of(4).then_some(12_040),
        ..Options::new().into()
    }
}

fn switching(case: &Case) -> Setup {
    let mut random = fastrand::Rng::with_seed(case.seed);
    let turns = (0..9).filter_map(|_| random.choice(every_turn())).collect();
    Setup {
        turns,
        ..Options::new().into()
    }
}

fn seeds(default_count: u64) -> Range<u64> {
    let number = |name, default| match std::env::var(name) {
        Ok(text) => (text.parse()).unwrap_or_else(|_| panic!("{name} is {text:?}; give a number")),
        Err(_) => default,
    };
    let first = number("RANDOM_SEED", 0);
    let count = number("RANDOM_PROGRAMS", default_count);
    assert!(count > 0, "RANDOM_PROGRAMS is 0; give 1 or more");
    first..first + count
}

fn report(seeds: &Range<u64>, coverage: &Coverage) {
    let programs = seeds.end - seeds.start;
    println!("{programs:>10} programs\n{coverage}");
    if programs >= FAIR_SAMPLE {
        coverage.assert_is_broad();
    }
}

/// Stops at the first failure, and panics with its case shrunk.
fn check_all(device: &Device, seeds: Range<u64>, threads: usize, checks: &[Check]) -> Coverage {
    let has_failed = AtomicBool::new(false);
    let work = |thread: usize| {
        let mut bench = Bench::new(device.fork().unwrap()).unwrap();
        let seeds = seeds.clone().skip(thread).step_by(threads);
        for case in seeds
            .take_while(|_| !has_failed.load(Relaxed))
            .map(generate::case)
        {
            for &check in checks {
                if let Some(failure) = failure(&mut bench, check, &case)
                    && !has_failed.swap(true, Relaxed)
                {
                    println!("seed {} failed on {}: {failure}", case.seed, check.0);
                    explain(&mut bench, check, case, failure);
                }
            }
        }
        bench.coverage
    };
    std::thread::scope(|scope| {
        let workers = (0..threads).map(|thread| scope.spawn(move || work(thread)));
        let mut coverage = Coverage::default();
        for worker in workers.collect::<Vec<_>>() {
            coverage.merge(worker.join().expect("a program failed"));
        }
        coverage
    })
}

fn failure(bench: &mut Bench, (_, check): Check, case: &Case) -> Option<String> {
    match catch_unwind(AssertUnwindSafe(|| check(bench, case))) {
        Ok(verdict) => verdict.err().map(|error| error.to_string()),
        Err(_) => Some("it panicked".to_owned()),
    }
}

fn explain(bench: &mut Bench, check: Check, mut case: Case, mut latest: String) -> ! {
    // After a fault on a GPU everything fails, and shrinking would leave nothing.
    if failure(bench, check, &Case::default()).is_none() {
        case = shrink::shrink(case, |case| {
            let found = (0..3).find_map(|_| failure(bench, check, case));
            found.map(|failure| latest = failure).is_some()
        });
    }
    panic!("on {}: {latest}\n{case}", check.0);
}
