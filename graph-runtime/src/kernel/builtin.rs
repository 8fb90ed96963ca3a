//! The runtime's own kernels. They are PTX, so that they need no NVRTC.

use super::{Function, Module};
use crate::context::Gpu;
use crate::error::Result;
use crate::memory::Plain;
use crate::plan::MAX_CASES;
use graph_compile::{Code, Parameter, Signature};

/// The most bytes of an element that one `fill` kernel writes.
pub(crate) const PATTERN_BYTES: usize = 256;

#[derive(Clone, Copy)]
pub(crate) enum Builtin {
    Fill,
    Nothing,
    Transfer,
    Repeat,
    Select,
}

const WORD: Parameter = ("word", u64::TYPE);
const PATTERN: Parameter = ("pattern", <[u8; PATTERN_BYTES]>::TYPE);
const CASES: Parameter = ("cases", <[u64; 3 * MAX_CASES]>::TYPE);

const fn signature(name: &'static str, parameters: &'static [Parameter]) -> Signature {
    Signature::new(name, name, (file!(), line!()), parameters)
}

/// The kernels that fill and copy memory, and that wait for device-side launches.
pub static BASIC: Module = Module {
    path: "basic.ptx",
    code: || Code::Ptx(include_str!("basic.ptx")),
    dynamic_parallelism: false,
    kernels: &[
        signature("fill", &[WORD, WORD, WORD, WORD, PATTERN]),
        signature("nothing", &[]),
        signature("transfer", &[WORD; 8]),
    ],
    variables: &[],
};

/// The kernels that test flags for conditional nodes and guards.
pub static CONDITIONS: Module = Module {
    path: "conditions.ptx",
    code: || Code::Ptx(include_str!("conditions.ptx")),
    dynamic_parallelism: false,
    kernels: &[
        signature("repeat", &[WORD; 8]),
        signature("select", &[WORD, WORD, WORD, WORD, WORD, WORD, WORD, CASES]),
    ],
    variables: &[],
};

pub(super) fn is_builtin(module: &Module) -> bool {
    std::ptr::eq(module, &BASIC) || std::ptr::eq(module, &CONDITIONS)
}

impl Builtin {
    pub fn on(self, gpu: &'static Gpu) -> Result<&'static Function> {
        let (module, index) = match self {
            Self::Fill => (&BASIC, 0),
            Self::Nothing => (&BASIC, 1),
            Self::Transfer => (&BASIC, 2),
            Self::Repeat => (&CONDITIONS, 0),
            Self::Select => (&CONDITIONS, 1),
        };
        Ok(&module.loaded_on(gpu)?.functions[index])
    }
}
