//! One module's code and what is wanted of it, whether a block declared it or not.

use crate::error::{Error, Result, error};
use crate::names::{self, Candidate};
use crate::{Signature, Text, Variable};

/// The compiler's input.
pub struct Unit<'a> {
    /// What errors call the unit.
    pub path: &'a str,
    /// The code of its kernels.
    pub code: Code<'a>,
    /// Whether source is to be relocatable, so that its kernels can launch kernels.
    pub dynamic_parallelism: bool,
    /// The kernels to find and check.
    pub kernels: Vec<Wanted<'a>>,
    /// The variables to find and check.
    pub variables: &'a [Variable],
    /// The runtime's own PTX says `.target sm_50`, but does not count on warps in lockstep. So it
    /// may be raised to a target that can have variants.
    pub is_builtin: bool,
}

/// The forms in which kernels come.
#[derive(Clone, Copy, Debug)]
pub enum Code<'a> {
    /// CUDA C++.
    Source(Text<'a>),
    /// PTX.
    Ptx(&'a str),
    /// A cubin or a fatbin, which only the driver can read.
    Cubin(&'a [u8]),
}

/// A kernel that is to be found in a [`Unit`].
pub struct Wanted<'a> {
    /// A linker name, or a C++ name with or without its parameters.
    pub name: &'a str,
    /// What to check the kernel against.
    pub declared: Option<&'a Signature>,
}

impl<'a> From<&'a Signature> for Wanted<'a> {
    fn from(declared: &'a Signature) -> Self {
        Self {
            name: declared.cuda_name,
            declared: Some(declared),
        }
    }
}

impl Wanted<'_> {
    /// `k(int)` gives `k` and `(int)`.
    pub(crate) fn name_and_parameters(&self) -> (&str, Option<&str>) {
        names::split_parameters(self.name)
    }

    /// Puts the place of the declaration in front of an error.
    fn locate(&self, mut error: Error) -> Error {
        if let Some((file, line)) = self.declared.map(|declared| declared.location) {
            error.message.insert_str(0, &format!("{file}:{line}: "));
        }
        error
    }

    /// Compares the declaration, if there is one, with the sizes of the kernel's parameters.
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

impl<'a> Unit<'a> {
    /// A unit whose `kernels` are known by their names alone.
    pub fn undeclared(path: &'a str, code: Code<'a>, kernels: &[&'a str]) -> Self {
        let wanted = |&name| Wanted {
            name,
            declared: None,
        };
        Self {
            path,
            code,
            dynamic_parallelism: false,
            kernels: kernels.iter().map(wanted).collect(),
            variables: &[],
            is_builtin: false,
        }
    }

    /// The name and the place of an item. The kernels are counted first, and then the variables.
    pub(crate) fn item(&self, index: usize) -> Option<(&str, Option<(&str, u32)>)> {
        if let Some(kernel) = self.kernels.get(index) {
            return Some((kernel.name, kernel.declared.map(|it| it.location)));
        }
        let variable = self.variables.get(index - self.kernels.len())?;
        Some((variable.cuda_name, Some(variable.location)))
    }

    /// Picks a kernel's linker name from the `symbols` that the driver has found in a cubin.
    pub fn choose_symbol(&self, kernel: &Wanted<'_>, symbols: Vec<String>) -> Result<String> {
        let candidate = |symbol| Candidate::new(symbol, None);
        let candidates: Vec<_> = symbols.into_iter().map(candidate).collect();
        Ok(self.find(kernel, kernel.name, &candidates)?.symbol.clone())
    }

    /// The candidate that has the linker name or C++ name `name`, and fits `kernel`.
    pub(crate) fn find<'c>(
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

/// Editors on Windows put a byte order mark first, and C leaves a NUL last.
pub(crate) fn trimmed(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim_end_matches('\0')
}
