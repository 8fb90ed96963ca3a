//! PTX with random changes.

use crate::{SAMPLE, ptxas};
use fastrand::Rng;
use graph_compile::ptx::rewrite;

const PHRASES: &str = "{|}|(|)|;|:|::|,|@|@!|\"|\\|/*|*/|//|.|%|é|\0|#|.nc|.entry|.func|.loc\
    |call|ld|.visible|.weak|.extern|.version 9.0|.target sm_90a|.loc 1 2 3|label:|{ }|ret;\
    |.minnctapersm 1|.pragma \"nounroll\";|.entry added () { ret; }|.func added;|.entry looping ();\
    |.alias other, inner;|.global .u32 local;|.global .u64 address = calling;|.file 2 \"a\\\\\"\
    |.noreturn|.section .debug_str { text: .b8 0 }|#line 3 \"a.ptx\"|.target texmode_independent";
/// These mostly leave the meaning as it is.
const FILLERS: [&str; 8] = [
    " ",
    "\n",
    "\r\n",
    "\t",
    "/**/",
    "/* é\n} \" */",
    "// ; {\n",
    "\x0c",
];

fn mutant(seed: u64) -> String {
    let (mut rng, mut ptx) = (Rng::with_seed(seed), SAMPLE.to_owned());
    let phrases: Vec<_> = PHRASES.split('|').collect();
    for _ in 0..rng.usize(1..4) {
        let separator: fn(char) -> bool = match rng.u32(..8) {
            0 => |_| true,
            1..=3 => |c| !c.is_alphanumeric(),
            _ => |c| c == '\n',
        };
        let mut pieces: Vec<_> = ptx.split_inclusive(separator).collect();
        let (at, other) = (rng.usize(..pieces.len()), rng.usize(..pieces.len()));
        match rng.u32(..16) {
            0 => pieces.truncate(at + 1),
            1 => pieces.swap(at, other),
            2 => pieces.insert(at, pieces[other]),
            3 | 4 => pieces[at] = " ",
            5..=7 => {
                pieces[at] = if pieces[at].len() > 1 {
                    pieces[at].trim_end()
                } else {
                    " "
                }
            }
            8..=12 => pieces.insert(at, rng.choice(&phrases).unwrap()),
            _ => pieces.insert(at, rng.choice(FILLERS).unwrap()),
        }
        ptx = pieces.concat();
    }
    ptx
}

/// `RANDOM_PROGRAMS` asks for a longer run.
fn count(default: u64) -> u64 {
    std::env::var("RANDOM_PROGRAMS").map_or(default, |count| count.parse().expect("a number"))
}

#[test]
fn the_rewriter_never_panics() {
    let (count, mut rewritten) = (count(4000), 0);
    for seed in 0..count {
        let ptx = mutant(seed);
        let outcome = std::panic::catch_unwind(|| rewrite(&ptx, |_| true));
        rewritten += u64::from(outcome.unwrap_or_else(|_| panic!("on:\n{ptx}")).is_ok());
    }
    println!("{rewritten} of {count} mutants were rewritten");
    assert!(count / 2 < rewritten && rewritten < count);
}

#[test]
fn the_rewriter_survives_a_cut_at_any_byte() {
    let cuts = (0..=SAMPLE.len()).map(|end| rewrite(&SAMPLE[..end], |_| true));
    let counts: Vec<_> = cuts
        .map(|it| it.map_or(0, |it| it.eligible.len()))
        .collect();
    assert_eq!((counts[0], counts[SAMPLE.len()]), (0, 3));
}

#[test]
#[ignore = "needs NVRTC and ptxas"]
fn what_ptxas_accepts_it_also_accepts_rewritten() {
    let (count, mut accepted) = (count(600), 0);
    for ptx in (0..count).map(mutant) {
        let Ok(rewritten) = rewrite(&ptx, |_| true) else {
            continue;
        };
        match ptxas::assemble(&rewritten.ptx) {
            Ok(()) => accepted += 1,
            Err(error) => assert!(
                ptxas::assemble(&ptx).is_err(),
                "{error}\nafter rewriting\n{ptx}"
            ),
        }
    }
    println!("{accepted} of {count} mutants were rewritten and assembled");
    assert!(accepted > count / 8);
}
