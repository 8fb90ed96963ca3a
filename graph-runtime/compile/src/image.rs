//! The compiler's route, from a [`Unit`] to an [`Image`].

use crate::error::{Result, error};
use crate::names::{self, Candidate};
use crate::nvrtc::Compiled;
use crate::unit::trimmed;
use crate::{Code, Edges, Unit, ptx, source, target};

/// Code for the driver to load, and what is known of its kernels.
#[derive(Debug)]
pub struct Image {
    /// The PTX as it was compiled or given, or `None` if the unit is a [`Code::Cubin`].
    pub ptx: Option<String>,
    /// The same PTX with variants added, if any kernel has one.
    pub with_variants: Option<String>,
    /// Whether kernels launch kernels, so that PTX must be linked with the device runtime.
    pub launches_kernels: bool,
    /// One for each of the unit's kernels.
    pub kernels: Vec<CompiledKernel>,
    /// The linker name of each of the unit's variables.
    pub variables: Vec<String>,
}

/// One kernel of an [`Image`]. Nothing is known of the kernels in a cubin, or in PTX that is not
/// understood here; the driver is the judge of those.
#[derive(Debug)]
pub struct CompiledKernel {
    /// Its linker name, or where that is not known, the name that was given.
    pub symbol: String,
    /// The number of its parameters.
    pub parameters: Option<usize>,
    /// The only block size that it was compiled for.
    pub required_block: Option<[u32; 3]>,
    /// How it can be at the end of a programmatic edge.
    pub edges: Edges,
}

impl Unit<'_> {
    /// Compiles and checks the unit for a compute capability such as 90.
    pub fn compile(&self, architecture: u32) -> Result<Image> {
        let Compiled { image, mut names } = self.code_and_names(architecture)?;
        let variables = names.split_off(self.kernels.len());
        let mentions = |name: &[u8]| image.windows(name.len()).any(|window| window == name);
        let launches_kernels = self.dynamic_parallelism
            || mentions(b"cudaLaunchDevice")
            || mentions(b"cudaCDP2LaunchDevice");
        let is_cubin = matches!(self.code, Code::Cubin(_));
        let text = (!is_cubin).then(|| String::from_utf8_lossy(&image).into_owned());
        let module = text.as_deref().and_then(ptx::Module::parse);
        if let Some(module) = &module {
            target::check(self, module, architecture)?;
            self.resolve_names(module, &mut names)?;
        }
        let (edges, with_variants) =
            self.add_variants(module.as_ref(), &names, architecture, launches_kernels);
        let describe = |(symbol, edges): (String, Edges)| {
            let entry = module.as_ref().and_then(|module| module.entry(&symbol));
            CompiledKernel {
                parameters: entry.and_then(|entry| Some(entry.sizes.as_ref()?.len())),
                required_block: entry.and_then(|entry| entry.required_block),
                symbol,
                edges,
            }
        };
        Ok(Image {
            kernels: names.into_iter().zip(edges).map(describe).collect(),
            ptx: text,
            with_variants,
            launches_kernels,
            variables,
        })
    }

    /// Source as a cubin, for a driver that is too old for its `ptx`. The names are the same in both.
    /// `None` if the unit is not source, or does not compile.
    pub fn compile_to_cubin(&self, ptx: &str, architecture: u32) -> Option<Vec<u8>> {
        let Code::Source(text) = self.code else {
            return None;
        };
        source::compile_to_cubin(self, text, ptx, architecture)
    }

    /// What to do about the unit's `ptx` being too new for a driver such as 12040.
    pub fn advice_for_old_driver(&self, ptx: &str, driver_version: i32) -> String {
        let remedy = match self.code {
            Code::Source(text) if text.compiler() == source::Compiler::Nvrtc => {
                "put that version's NVRTC first in `LD_LIBRARY_PATH`, and its toolkit in \
                 `CUDA_PATH`"
            }
            _ => "compile it with that version's toolkit",
        };
        format!(
            "the code needs {}, and the driver only supports CUDA {}.{}; update the driver, or \
             {remedy}",
            ptx::origin(ptx),
            driver_version / 1000,
            driver_version % 1000 / 10
        )
    }

    /// The names are those of the kernels and then of the variables. Only a compiler gives linker
    /// names for kernels; in other code they are still as the user gave them.
    fn code_and_names(&self, architecture: u32) -> Result<Compiled> {
        let image = match self.code {
            Code::Source(text) => {
                let Compiled { image, names } = source::compile(self, text, architecture)?;
                let image = target::loosen(image);
                return Ok(Compiled { image, names });
            }
            Code::Cubin(bytes) => bytes.to_vec(),
            Code::Ptx(text) if !text.contains(".version") => {
                return Err(error!(
                    Compile,
                    "`{}` is not PTX, which starts with `.version`; give what `nvcc -ptx` writes, \
                     with `include_str!` around a path that is no literal",
                    self.path
                ));
            }
            Code::Ptx(text) if self.is_builtin && architecture >= 70 => {
                text.replacen(".target sm_50", ".target sm_70", 1).into()
            }
            Code::Ptx(text) => trimmed(text).into(),
        };
        let kernels = self.kernels.iter().map(|kernel| kernel.name.to_owned());
        let variables = self.variables.iter();
        let variables = variables.map(|variable| names::of_variable(variable.cuda_name));
        let names = kernels.chain(variables).collect();
        Ok(Compiled { image, names })
    }

    /// Replaces each kernel's name with its linker name, and checks the sizes of its parameters.
    fn resolve_names(&self, module: &ptx::Module<'_>, names: &mut [String]) -> Result<()> {
        let candidates: Vec<_> = module
            .entries()
            .map(|entry| Candidate::new(entry.name.text.to_owned(), entry.sizes.clone()))
            .collect();
        for (kernel, name) in self.kernels.iter().zip(names) {
            let found = self.find(kernel, name, &candidates)?;
            if let Some(sizes) = &found.sizes {
                kernel.check_sizes(sizes)?;
            }
            name.clone_from(&found.symbol);
        }
        Ok(())
    }
}
