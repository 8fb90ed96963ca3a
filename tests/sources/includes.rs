//! Each header defines a variable that is named after its path, so the PTX shows which were read.

use crate::{compiled, nvcc, refused};
use graph_runtime::cuda_kernels;

#[cuda_kernels(
    source = "tests/sources/includes/src/main.cu",
    include_dirs = ["tests/sources/includes/first", "includes/second"],
    options = ["-DFROM_OPTION=<optional.h>"],
    module = TREE,
)]
unsafe extern "C" {}

/// The headers that `main.cu` leads to.
pub const READ: [&str; 16] = [
    "a_types",
    "b_types",
    "first_angled",
    "first_layered",
    "once",
    "second_angled",
    "second_layered",
    "second_optional",
    "second_probed",
    "src_computed",
    "src_config",
    "src_helpers",
    "src_spaced",
    "src_twice_1",
    "src_twice_2",
    "vendor_config",
];

pub fn headers_read(ptx: &str) -> Vec<&str> {
    let definitions = ptx.lines().filter(|line| line.contains(".global"));
    let names = definitions.filter_map(|line| line.split_once(" read_")?.1.strip_suffix(';'));
    let mut names: Vec<_> = names.collect();
    names.sort_unstable();
    names
}

#[test]
#[ignore = "needs NVRTC and nvcc"]
fn includes_resolve_as_in_nvcc() {
    let theirs = nvcc::output(&[
        "-ptx",
        "-Itests/sources/includes/first",
        "-Itests/sources/includes/second",
        "-Xcompiler=-DFROM_OPTION='<optional.h>'",
        "tests/sources/includes/src/main.cu",
    ]);
    assert_eq!(headers_read(str::from_utf8(&theirs).unwrap()), READ);
    assert_eq!(headers_read(&compiled(&TREE)), READ);
}

#[cuda_kernels(
    code = r#"
        #include <cooperative_groups.h>
        #include <helpers.h>
        #include "tests/sources/includes/src/vendor/library.h"
    "#,
    headers = ["tests/sources/includes/src/helpers.h", "tests/sources/includes/src/config.h"],
    module = LISTED,
)]
unsafe extern "C" {}

#[test]
#[ignore = "needs NVRTC"]
fn a_listed_header_hides_none_that_stands_beside_its_includer() {
    let ptx = compiled(&LISTED);
    assert_eq!(headers_read(&ptx), ["src_helpers", "vendor_config"]);
}

#[cuda_kernels(
    code = "#define STRING(name) #name\n#include STRING(config.h)",
    headers = ["tests/sources/includes/src/config.h"],
    options = ["--pre-include=tests/sources/includes/src/computed.h"],
    module = PIECED,
)]
unsafe extern "C" {}

#[test]
#[ignore = "needs NVRTC"]
fn options_and_macros_can_name_headers() {
    let ptx = compiled(&PIECED);
    assert_eq!(headers_read(&ptx), ["src_computed", "src_config"]);
}

#[cuda_kernels(
    code = "#include NAMED",
    include_dirs = ["tests/sources/includes/src"],
    options = ["-D NAMED=<config.h>", "-include computed.h"],
    module = SPACED,
)]
unsafe extern "C" {}

#[test]
#[ignore = "needs NVRTC"]
fn an_option_can_have_a_space_before_its_value() {
    let ptx = compiled(&SPACED);
    assert_eq!(headers_read(&ptx), ["src_computed", "src_config"]);
}

#[cuda_kernels(source = "tests/sources/includes/src/lost.cu", module = LOST)]
unsafe extern "C" {}

#[test]
#[ignore = "needs NVRTC"]
fn a_header_that_nvcc_would_not_find_is_reported_in_its_includer() {
    let place = "tests/sources/includes/src/a/lost.h(2)";
    refused(&LOST, &[place, "\"config.h\"", "`include_dirs`"]);
}
