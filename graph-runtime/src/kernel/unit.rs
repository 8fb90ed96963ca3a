//! One module's code and what is wanted of it, whether a block declared it or not.

use super::names::{self, Candidate};
use super::source::{self, Text};
use super::{Code, Module, Signature, Variable};
use crate::driver::nvrtc::{Compiled, Output};
use crate::error::{Error, Result, error};
use crate::ptx;
use std::borrow::Cow;

pub(super) struct Unit<'a> {
    /// What errors call it.
    pub path: &'a str,
    pub code: Input<'a>,
    pub dynamic_parallelism: bool,
    pub kernels: Vec<Wanted<'a>>,
    pub variables: &'a [Variable],
    pub is_builtin: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Input<'a> {
    Source(Text<'a>),
    Ptx(&'a str),
    Cubin(&'a [u8]),
}

pub(super) struct Wanted<'a> {
    /// A linker name, or a C++ name with or without its parameters.
    pub name: &'a str,
    pub declared: Option<&'a Signature>,
}

/// Editors on Windows put a byte order mark first, and C leaves a NUL last.
pub(super) fn trimmed(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim_end_matches('\0')
}

impl Module {
    pub(super) fn unit(&self) -> Unit<'_> {
        let wanted = |kernel: &'static Signature| Wanted {
            name: kernel.cuda_name,
            declared: Some(kernel),
        };
        let code = match self.code {
            Code::Source {
                text,
                headers,
                options,
            } => Input::Source(Text {
                text: trimmed(text),
                headers,
                options,
            }),
            Code::Ptx(text) => Input::Ptx(trimmed(text())),
            Code::Cubin(bytes) => Input::Cubin(bytes()),
        };
        Unit {
            path: self.path,
            code,
            dynamic_parallelism: self.dynamic_parallelism,
            kernels: self.kernels.iter().map(wanted).collect(),
            variables: self.variables,
            is_builtin: super::builtin::is_builtin(self),
        }
    }
}

impl Wanted<'_> {
    /// `k(int)` gives `k` and `(int)`.
    pub fn name_and_parameters(&self) -> (&str, Option<&str>) {
        names::split_parameters(self.name)
    }

    /// Puts the place of the declaration in front of an error.
    pub fn locate(&self, error: Error) -> Error {
        match self.declared.map(|declared| declared.location) {
            Some((file, line)) => error.at(format_args!("{file}:{line}")),
            None => error,
        }
    }

    pub fn check_sizes(&self, found: &[usize]) -> Result<()> {
        match self.declared.map(|it| (it.name, it.parameter_sizes())) {
            Some((name, declared)) if declared != found => Err(self.locate(error!(
                Compile,
                "`{name}` is declared with parameters of {declared:?} bytes, but the kernel takes \
                 {found:?}; correct the declaration"
            ))),
            _ => Ok(()),
        }
    }
}

impl Unit<'_> {
    /// The name and the place of a kernel, or after those of a variable.
    pub fn item(&self, index: usize) -> Option<(&str, Option<(&str, u32)>)> {
        if let Some(kernel) = self.kernels.get(index) {
            return Some((kernel.name, kernel.declared.map(|it| it.location)));
        }
        let variable = self.variables.get(index - self.kernels.len())?;
        Some((variable.cuda_name, Some(variable.location)))
    }

    /// The code to load, with the linker names of the kernels and then of the variables. Only the
    /// driver can read a cubin, so its kernels' names are still as they were given.
    pub fn image(&self, architecture: u32) -> Result<Compiled> {
        let given = self.kernels.iter().map(|kernel| kernel.name.to_owned());
        let variables = self.variables.iter();
        let names = given.chain(variables.map(|variable| names::of_variable(variable.cuda_name)));
        let as_given = |image: &[u8]| Compiled {
            image: image.to_vec(),
            names: names.collect(),
        };
        let mut compiled = match self.code {
            Input::Source(text) => source::compile(self, text, architecture, Output::Ptx)?,
            Input::Cubin(bytes) => return Ok(as_given(bytes)),
            Input::Ptx(text) if !text.contains(".version") => {
                return Err(error!(
                    Compile,
                    "`{}` is not PTX, which starts with `.version`; give what `nvcc -ptx` writes, \
                     with `include_str!` around a path that is no literal",
                    self.path
                ));
            }
            // Only code for sm_70 and later gets variants, and ours is right for both.
            Input::Ptx(text) if self.is_builtin && architecture >= 70 => as_given(
                text.replacen(".target sm_50", ".target sm_70", 1)
                    .as_bytes(),
            ),
            Input::Ptx(text) => as_given(text.as_bytes()),
        };
        // The driver is the judge of a text that is not understood here.
        let Some(entries) = ptx::entries(&String::from_utf8_lossy(&compiled.image)) else {
            return Ok(compiled);
        };
        let candidate = |(symbol, sizes)| Candidate::new(symbol, sizes);
        let candidates: Vec<_> = entries.into_iter().map(candidate).collect();
        for (kernel, name) in self.kernels.iter().zip(&mut compiled.names) {
            let found = self.find(kernel, name, &candidates)?;
            if let Some(sizes) = &found.sizes {
                kernel.check_sizes(sizes)?;
            }
            name.clone_from(&found.symbol);
        }
        Ok(compiled)
    }

    /// The text of an image, unless it is a cubin.
    pub fn ptx_in<'i>(&self, image: &'i [u8]) -> Option<Cow<'i, str>> {
        (!matches!(self.code, Input::Cubin(_))).then(|| String::from_utf8_lossy(image))
    }

    pub fn launches_kernels(&self, image: &[u8]) -> bool {
        let mentions = |name: &[u8]| image.windows(name.len()).any(|window| window == name);
        self.dynamic_parallelism
            || mentions(b"cudaLaunchDevice")
            || mentions(b"cudaCDP2LaunchDevice")
    }

    pub fn find<'c>(
        &self,
        kernel: &Wanted<'_>,
        name: &str,
        candidates: &'c [Candidate],
    ) -> Result<&'c Candidate> {
        let sizes = kernel.declared.map(Signature::parameter_sizes);
        names::find(name, sizes, candidates)
            .map_err(|problem| kernel.locate(error!(Compile, "`{}` {problem}", self.path)))
    }
}
