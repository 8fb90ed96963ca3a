//! The option `nvcc`: any file, with the checks, the names and the cache that NVRTC's source has.

use crate::process::{Outcome, in_own_process};
use crate::{compiled, refused};
use graph_compile::{Code, ErrorKind, Text, Unit};
use graph_runtime::prelude::*;
use std::fs;

#[cuda_kernels(module = PROGRAM, source = "tests/sources/host/program.cu", nvcc)]
unsafe extern "C" {
    #[name = "ops::total<float, 64>"]
    fn total(x: &[f32], sum: &mut f32);
    fn square(x: &mut [f32]);
    #[name = "ops::OFFSETS"]
    static OFFSETS: [f32; 2];
}

#[test]
#[ignore = "needs nvcc"]
fn a_whole_program_compiles_with_a_template_that_it_never_uses() {
    let ptx = compiled(&PROGRAM);
    assert!(ptx.contains(".entry _ZN3ops5totalIfLi64EE") && !ptx.contains("__graph_addresses"));
}

#[test]
#[ignore = "needs NVRTC"]
fn without_the_option_the_error_names_it() {
    #[cuda_kernels(module = MODULE, source = "tests/sources/host/program.cu")]
    unsafe extern "C" {}
    refused(&MODULE, &["add `nvcc`"]);
}

#[test]
#[ignore = "needs nvcc"]
fn declarations_are_checked() {
    #[derive(Clone, Copy, Plain)]
    #[repr(C)]
    struct Pair {
        a: u32,
        b: f32,
    }

    #[cuda_kernels(module = MODULE, nvcc, code = "
        struct Pair { float b; unsigned a; };
        __global__ void writes(float*) {}
        __global__ void paired(Pair) {}
        __device__ void helper(float*) {}")]
    unsafe extern "C" {
        fn writes(x: &[f32]);
        fn paired(pair: Pair);
        fn absent();
    }
    let parts = [
        "with_nvcc.rs(",
        "parameter 'x' of 'writes' is read-only",
        "field 'a' of 'Pair'",
        "\"absent\" is undefined",
    ];
    refused(&MODULE, &parts);
}

#[test]
#[ignore = "needs nvcc"]
fn an_error_has_its_place_and_its_fix() {
    macro_rules! refusal {
        ($code:literal, $options:tt, $parts:expr) => {{
            #[cuda_kernels(module = MODULE, nvcc, code = $code, options = $options)]
            unsafe extern "C" {}
            refused(&MODULE, &$parts);
        }};
    }
    refusal!("\nint x = y;", [], ["code(2)", "\"y\" is undefined"]);
    refusal!("#include \"lost.h\"", [], ["code:1", "`include_dirs`"]);
    refusal!("", ["--fast"], ["--fast", "`options`"]);
    refusal!(
        "__global__ void a() {} __global__ void b() { a<<<1, 1>>>(); }",
        [],
        ["`dynamic_parallelism`"]
    );
}

#[test]
#[ignore = "needs nvcc"]
fn embedded_headers_resolve_as_they_do_on_disk() {
    #[cuda_kernels(
        source = "tests/sources/includes/src/main.cu",
        include_dirs = ["tests/sources/includes/first", "includes/second"],
        options = ["-DFROM_OPTION=<optional.h>"],
        module = MODULE,
        nvcc,
    )]
    unsafe extern "C" {}
    let ptx = compiled(&MODULE);
    assert_eq!(crate::includes::headers_read(&ptx), crate::includes::READ);
}

fn compile(text: &str, options: &[&str]) -> Result<String, graph_compile::Error> {
    let code = Code::Source(Text {
        text,
        headers: &[],
        options: &[&["nvcc"], options].concat(),
    });
    let image = Unit::undeclared("x.cu", code, &["k"]).compile(90)?;
    Ok(image.ptx.unwrap_or_default())
}

#[test]
#[ignore = "needs nvcc"]
fn the_cubin_for_an_old_driver_has_the_linker_names_of_the_ptx() -> Outcome {
    let code = Code::Source(Text {
        text: "namespace { __global__ void k() {} }",
        headers: &[],
        options: &["nvcc"],
    });
    let unit = Unit::undeclared("x.cu", code, &["k"]);
    let image = unit.compile(90)?;
    let cubin = unit.compile_to_cubin(&image.ptx.ok_or("no PTX")?, 90);
    let cubin = String::from_utf8_lossy(&cubin.ok_or("no cubin")?).into_owned();
    assert!(cubin.starts_with("\x7fELF") && cubin.contains(&image.kernels[0].symbol));
    Ok(())
}

#[test]
#[ignore = "needs nvcc"]
fn paths_and_options_stay_text() -> Outcome {
    let root = tempfile::tempdir()?;
    let folder = root.path().join("a $(echo b) `c`, \"d\" 'e' \\;");
    fs::create_dir(&folder)?;
    fs::write(folder.join("own.h"), "#define VALUE 7000")?;
    let source = r#"#include <own.h>
        static_assert(sizeof(PLAIN) == 11 && sizeof(_RESERVED) == 11, "");
        __global__ void k(int* x) { *x = VALUE; }"#;
    let options = [
        &*format!("-I{}", folder.display()),
        r#"-DPLAIN="$(echo a,)""#,
        r#"-D_RESERVED="`echo a,`;""#,
        "-std c++20",
    ];
    assert!(compile(source, &options)?.contains(", 7000;"));

    let error = compile("", &["-Xcompiler", "-O2;true"]).unwrap_err();
    assert!(error.message.contains("';' nvcc would hand to a shell"));
    Ok(())
}

#[test]
#[ignore = "needs nvcc"]
fn the_cache_notices_a_header_that_is_edited_or_new() -> Outcome {
    let cache = tempfile::tempdir()?;
    let variables = [("GRAPH_RUNTIME_CACHE", &*cache.path().to_string_lossy())];
    in_own_process(&variables, || {
        let cache = std::env::var("GRAPH_RUNTIME_CACHE")?;
        let folders = [tempfile::tempdir()?, tempfile::tempdir()?];
        let [first, second] = folders.each_ref().map(|it| it.path());
        let options = [first, second].map(|it| format!("-I{}", it.display()));
        let source = "#include <own.h>\n__global__ void k(int* x) { *x = VALUE; }";
        let mut written = Vec::new();
        for (folder, value) in [
            (second, 1000),
            (second, 1000),
            (second, 2000),
            (first, 3000),
        ] {
            fs::write(folder.join("own.h"), format!("#define VALUE {value}"))?;
            let ptx = compile(source, &[&options[0], &options[1]])?;
            assert!(ptx.contains(&format!(", {value};")), "{ptx}");
            let times = fs::read_dir(&cache)?.map(|file| file?.metadata()?.modified());
            written.push(times.collect::<Result<Vec<_>, _>>()?);
        }
        assert_eq!(written[0], written[1], "the second came from the cache");
        assert_eq!(written[3].len(), 3);
        Ok(())
    })
}

#[test]
fn a_missing_nvcc_is_named() -> Outcome {
    in_own_process(&[("CUDA_PATH", "/nowhere"), ("PATH", "")], || {
        let error = compile("", &[]).unwrap_err();
        assert_eq!(error.kind, ErrorKind::Unavailable);
        assert!(
            error
                .message
                .starts_with("`x.cu` needs nvcc, which was not found")
        );
        Ok(())
    })
}

#[test]
#[ignore = "needs nvcc in `CUDA_PATH`"]
fn a_missing_host_compiler_is_named() -> Outcome {
    in_own_process(&[("PATH", "/nowhere")], || {
        let error = compile("", &[]).unwrap_err();
        assert_eq!(error.kind, ErrorKind::Unavailable, "{error}");
        assert!(error.message.contains("install g++"), "{error}");
        Ok(())
    })
}
