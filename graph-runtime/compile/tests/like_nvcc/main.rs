//! Source means under NVRTC, with our stand-ins for the standard headers, what it means under nvcc.
//!
//! Both compilers get the same file. Its probes are constant expressions, whose values end up in the
//! PTX as one array, and small kernels, whose instructions are compared. No GPU is needed.

#![cfg(target_os = "linux")]

mod probes;

use graph_compile::{Code, Text, Unit};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;

const STAND_INS: [&str; 3] = [
    include_str!("../../src/source/stand_ins/integers.hpp"),
    include_str!("../../src/source/stand_ins/library.hpp"),
    include_str!("../../src/source/stand_ins/math.hpp"),
];

fn by_nvrtc(text: &str) -> Result<String, String> {
    let code = Code::Source(Text {
        text,
        headers: &[],
        options: &[],
    });
    match Unit::undeclared("probes.cu", code, &[]).compile(90) {
        Ok(image) => Ok(image.ptx.unwrap()),
        Err(error) => Err(error.message),
    }
}

/// Runs nvcc itself, and not our route to it. Its one option lets device code call `std::min`.
fn by_nvcc(text: &str) -> String {
    let toolkit = std::env::var_os("CUDA_PATH").expect("nvcc is in $CUDA_PATH/bin");
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("probes.cu"), text).unwrap();
    let status = Command::new(PathBuf::from(toolkit).join("bin/nvcc"))
        .args(["-ptx", "-arch=compute_90", "--expt-relaxed-constexpr"])
        .args(["-w", "probes.cu"])
        .current_dir(&folder)
        .status();
    assert!(status.unwrap().success());
    std::fs::read_to_string(folder.path().join("probes.ptx")).unwrap()
}

/// Asserts that every expression has one value under both compilers, after the text `before`.
#[track_caller]
fn assert_same_values(before: &str, expressions: &[String]) {
    let list = expressions.join(",\n");
    // The last element keeps the compilers from leaving out trailing zeros.
    let text = format!(
        "{before}\n{}\n__device__ unsigned long long values[] = {{\n{list}, 1}};\n",
        include_str!("probes.hpp")
    );
    let ours = values(&by_nvrtc(&text).unwrap_or_else(|error| panic!("{error}")));
    let theirs = values(&by_nvcc(&text));
    assert_eq!([ours.len(), theirs.len()], [expressions.len() + 1; 2]);
    let differences: Vec<_> = (0..expressions.len())
        .filter(|&at| ours[at] != theirs[at])
        .map(|at| format!("{} is {}, not {}", expressions[at], ours[at], theirs[at]))
        .collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

fn values(ptx: &str) -> Vec<u64> {
    let (_, definition) = ptx.split_once(" values[").unwrap();
    let list = definition.split(['{', '}']).nth(1).unwrap();
    let bytes: Vec<u8> = list.split(", ").map(|it| it.parse().unwrap()).collect();
    let word = |bytes: &[u8]| bytes.iter().rfold(0, |word, &it| word << 8 | u64::from(it));
    bytes.chunks(8).map(word).collect()
}

/// The names that the stand-ins define as macros.
fn macros() -> BTreeSet<&'static str> {
    let lines = STAND_INS.iter().flat_map(|text| text.lines());
    let definitions = lines.filter_map(|line| line.strip_prefix("#define "));
    let names = definitions.filter_map(|rest| rest.split([' ', '(']).next());
    // The functions that are renamed by macros are probed as functions.
    let is_public = |name: &&str| !name.starts_with("__") && !probes::is_function(name);
    names.filter(is_public).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
}

#[test]
#[ignore = "needs NVRTC and nvcc"]
fn types_limits_and_macros_are_equal() {
    let expressions = [probes::types(), probes::macros(&macros())].concat();
    assert_same_values(probes::C_HEADERS, &expressions);
}

/// Under NVRTC, these headers of the toolkit have integer types and limits of their own.
#[test]
#[ignore = "needs NVRTC and nvcc"]
fn the_toolkits_headers_change_none_of_them() {
    const TOOLKIT: &str = "#include <cuda/std/cstdint>\n#include <cuda/std/climits>
        #include <cuda/std/cfloat>\n#include <cuda/std/cstddef>\n#include <cuda_pipeline.h>
        #include <cuda/std/cmath>\n";
    let mut expressions = [probes::types(), probes::macros(&macros())].concat();
    expressions.push("TYPE(cuda::std::uint64_t)".into());
    expressions.push("TYPE(cuda::std::int_fast16_t)".into());
    for headers in [[TOOLKIT, probes::C_HEADERS], [probes::C_HEADERS, TOOLKIT]] {
        assert_same_values(&headers.concat(), &expressions);
    }
}

/// `math.h` is not included, since nvcc does not need it.
#[test]
#[ignore = "needs NVRTC and nvcc"]
fn functions_take_and_give_the_same_types() {
    let (callers, expressions) = probes::results();
    assert_same_values(&callers, &expressions);
}

#[test]
#[ignore = "needs NVRTC and nvcc"]
fn functions_compile_to_the_same_instructions() {
    let (text, count) = probes::kernels();
    let ours = kernels(&by_nvrtc(&text).unwrap_or_else(|error| panic!("{error}")));
    let theirs = kernels(&by_nvcc(&text));
    assert_eq!([ours.len(), theirs.len()], [count; 2]);
    let pairs = ours.iter().zip(&theirs);
    let differing: Vec<_> = pairs.filter(|(a, b)| a != b).map(|it| &it.0.0).collect();
    assert!(differing.is_empty(), "{differing:?}");
}

/// Each kernel's name with its opcodes and literals, sorted, since scheduling may differ.
fn kernels(ptx: &str) -> Vec<(String, Vec<String>)> {
    let kernel = |text: &str| {
        let (name, rest) = text.split_once('(').unwrap();
        let body = rest.split("\n}\n").next().unwrap();
        let lines = body.lines().filter(|line| line.ends_with(';'));
        let words = lines.flat_map(|line| line.split([' ', '\t', ',', ';']));
        let is_kept = |word: &&str| word.starts_with(|c: char| c.is_ascii_alphanumeric());
        let mut words: Vec<_> = words.filter(is_kept).map(String::from).collect();
        words.retain(|word| !word.contains("param") && !word.starts_with("retval"));
        words.sort();
        (name.to_owned(), words)
    };
    let mut kernels: Vec<_> = ptx.split(".entry ").skip(1).map(kernel).collect();
    kernels.sort();
    kernels
}

#[test]
#[ignore = "needs NVRTC and nvcc"]
fn the_cpp_library_is_equal() {
    assert_same_values(probes::CPP_HEADERS, &probes::library());
}

/// A file that says `#ifndef M_PI` and then defines a `float` must skip that as it does under nvcc.
#[test]
#[ignore = "needs NVRTC and nvcc"]
fn the_defaults_are_equal_with_no_header() {
    let mut names = macros();
    names.extend(probes::PREDEFINED.split_whitespace());
    let flag = |name: &&str| {
        format!("#ifdef {name}\n#define HAS_{name} 1\n#else\n#define HAS_{name} 0\n#endif\n")
    };
    let flags: String = names.iter().map(flag).collect();
    let mut expressions: Vec<_> = names.iter().map(|name| format!("HAS_{name}")).collect();
    expressions.extend(probes::defaults());
    assert_same_values(&flags, &expressions);
}

#[test]
#[ignore = "needs NVRTC"]
fn what_would_differ_is_left_out_and_points_to_nvcc() {
    for text in [
        "#include <tuple>",
        "#include <complex>",
        "#include <limits>\n#include <cuda_fp16.h>\nauto top = std::numeric_limits<__half>::max;",
        "#include <type_traits>\nenum E { A }; std::underlying_type_t<E> e;",
        "#include <type_traits>\nbool b = std::is_pod<int>::value;",
        "#include <math.h>\n__device__ int f(float x) { return fpclassify(x); }",
    ] {
        let error = by_nvrtc(text).expect_err(text);
        assert!(error.contains("add `nvcc`"), "{error}");
    }
}

#[test]
fn every_name_of_the_stand_ins_has_a_probe() {
    const LANGUAGE: &str = "class const constexpr decltype define else endif false if ifdef include \
        inline namespace nullptr once pragma return static std struct template typedef typename \
        undef using cuda U L UL LL ULL f xff asm defined ifndef graph_runtime_launcher";
    let probed = [
        probes::types(),
        probes::macros(&macros()),
        probes::results().1,
        probes::library(),
        probes::defaults(),
    ];
    let probed = probed.concat().join(" ") + &probes::results().0 + &probes::kernels().0;
    // The stand-ins declare a trait together with its `_v` or `_t`.
    let traits = words(&probed).filter_map(|it| it.strip_suffix("_v").or(it.strip_suffix("_t")));
    let known: BTreeSet<_> = words(&probed)
        .chain(traits)
        .chain(words(LANGUAGE))
        .collect();
    let lines = STAND_INS.iter().flat_map(|text| text.lines());
    let code = lines.filter(|line| !line.starts_with("//") && !line.contains("include"));
    let is_public = |word: &&str| word.starts_with(|c: char| c.is_ascii_alphabetic());
    let names = code.flat_map(words).filter(is_public);
    let missing: BTreeSet<_> = names.filter(|name| !known.contains(name)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}
