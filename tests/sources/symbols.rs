//! On the host a symbol starts with the value of its initializer, or its use is refused.

use crate::nvcc;
use crate::process::{Outcome, in_own_process};
use graph_runtime::prelude::*;
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq, Plain)]
#[repr(C)]
struct Setting {
    gain: f32,
}

/// Declares the file's variables for one form of its code, with a function that reads them all.
macro_rules! variables {
    ($name:ident, $($code:tt)+) => {
        mod $name {
            use super::*;

            #[cuda_kernels($($code)+)]
            unsafe extern "C" {
                pub static SCALE: [f32; 3];
                #[name = "limits::LEAST"]
                static LEAST: i16;
                static RATIO: f64;
                static SETTING: Setting;
                pub static COUNT: u32;
                static ADDRESS: u64;
            }

            pub fn check() -> Outcome {
                let host = Device::host();
                assert_eq!(SCALE.on(&host)?.to_vec()?, [3.0, -0.5, 0.0]);
                assert_eq!(LEAST.on(&host)?.to_vec()?, [-7]);
                assert_eq!(RATIO.on(&host)?.to_vec()?, [0.1]);
                assert_eq!(SETTING.on(&host)?.to_vec()?, [Setting { gain: 2.0 }]);
                assert_eq!(COUNT.on(&host)?.to_vec()?, [0]);
                let error = ADDRESS.on(&host).unwrap_err().to_string();
                assert!(error.contains("`ADDRESS.set(&device, ..)`"), "{error}");
                Ok(())
            }
        }
    };
}

fn from_nvcc(kind: &str) -> Vec<u8> {
    nvcc::output(&[kind, "-arch=sm_80", "tests/sources/symbols.cu"])
}

static PTX: LazyLock<String> = LazyLock::new(|| String::from_utf8(from_nvcc("-ptx")).unwrap());
static FATBIN: LazyLock<Vec<u8>> = LazyLock::new(|| from_nvcc("-fatbin"));

variables!(source, source = "tests/sources/symbols.cu");
variables!(ptx, ptx = &PTX);
variables!(fatbin, cubin = &FATBIN);

#[test]
#[ignore = "needs NVRTC and nvcc"]
fn initializers_are_read_from_every_form_of_code() -> Outcome {
    source::check()?;
    ptx::check()?;
    fatbin::check()
}

#[test]
#[ignore = "needs a machine whose loader finds no NVRTC"]
fn without_a_compiler_an_initializer_is_refused_until_the_symbol_is_set() -> Outcome {
    let empty = tempfile::tempdir()?;
    let path = empty.path().to_string_lossy();
    in_own_process(&[("CUDA_PATH", &path), ("LD_LIBRARY_PATH", &path)], || {
        let host = Device::host();
        assert_eq!(source::COUNT.on(&host)?.to_vec()?, [0]);
        assert!(source::SCALE.set(&host, &[1.0]).is_err());
        let error = source::SCALE.on(&host).unwrap_err().to_string();
        assert!(
            error.contains("symbols.rs:") && error.contains("`SCALE.set("),
            "{error}"
        );
        source::SCALE.set(&host, &[1.0, 2.0, 3.0])?;
        assert_eq!(source::SCALE.on(&host)?.to_vec()?, [1.0, 2.0, 3.0]);
        Ok(())
    })
}
