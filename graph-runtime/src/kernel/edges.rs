//! Which kernels of a module can be at the ends of programmatic edges.

use super::unit::{Unit, Wanted};
use super::{DeclaredEdges, Module};
use crate::driver::nvrtc::Compiled;
use crate::error::Result;
use crate::ptx::{self, Rewritten};

const LEAST_ARCHITECTURE: u32 = 90;
const TOO_OLD: &str = "programmatic edges need compute capability 9.0";

impl Wanted<'_> {
    fn edges(&self) -> DeclaredEdges {
        (self.declared).map_or(DeclaredEdges::Unspecified, |it| it.edges)
    }
}

impl Unit<'_> {
    /// Adds variants to the unit's PTX, whose kernels have these linker `names`.
    pub fn add_variants(
        &self,
        text: &str,
        names: &[String],
        architecture: u32,
    ) -> Result<Rewritten, &'static str> {
        if architecture < LEAST_ARCHITECTURE {
            return Err(TOO_OLD);
        }
        let entries = ptx::entries(text).unwrap_or_default();
        ptx::rewrite(text, |entry| {
            let mut kernels = self.kernels.iter().zip(names);
            kernels
                .any(|(kernel, name)| name == entry && kernel.edges() == DeclaredEdges::Unspecified)
                && entries.iter().any(|(name, sizes)| {
                    name == entry && sizes.as_deref().is_some_and(ptx::has_room_for_control)
                })
        })
    }

    /// The linker names of the `#[programmatic]` kernels that do wait. The wait is often under
    /// `#if __CUDA_ARCH__ >= 900`, and so missing from PTX for an older target.
    pub fn own_waits(
        &self,
        text: Option<&str>,
        names: &[String],
        architecture: u32,
    ) -> Vec<String> {
        let declared = (self.kernels.iter().zip(names))
            .filter(|(kernel, _)| matches!(kernel.edges(), DeclaredEdges::Own(_)))
            .filter(|_| architecture >= LEAST_ARCHITECTURE);
        let mut names: Vec<_> = declared.map(|(_, name)| name.clone()).collect();
        if let Some(text) = text.filter(|_| !names.is_empty()) {
            let waiting = ptx::waiting_functions(text);
            names.retain(|name| waiting.contains(&**name));
        }
        names
    }
}

/// A kernel that keeps plain edges, from [`Module::plain_edges`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PlainEdges {
    /// Its name in C++.
    pub kernel: &'static str,
    /// What rules programmatic edges out.
    pub reason: String,
}

impl Module {
    /// The kernels whose code keeps them from programmatic edges at a compute capability such as
    /// 90, each with the reason. This needs no GPU; for source it needs NVRTC.
    pub fn plain_edges(&self, architecture: u32) -> Result<Vec<PlainEdges>> {
        let unit = self.unit();
        let Compiled { image, names } = unit.image(architecture)?;
        let (text, launches_kernels) = (unit.ptx_in(&image), unit.launches_kernels(&image));
        let waiting = unit.own_waits(text.as_deref(), &names, architecture);
        let variants = match &text {
            Some(text) => unit.add_variants(text, &names, architecture),
            None => Err("a cubin has no PTX to add a variant to"),
        };
        let reason = |edges, name: &String| match (edges, &variants) {
            (DeclaredEdges::Plain, _) => Some("it is declared `#[plain_edges]`"),
            _ if architecture < LEAST_ARCHITECTURE => Some(TOO_OLD),
            _ if launches_kernels => Some("its module uses dynamic parallelism"),
            (DeclaredEdges::Own(_), _) => (!waiting.contains(name))
                .then_some("it is declared `#[programmatic]`, but has no `griddepcontrol.wait`"),
            (_, Err(reason)) => Some(*reason),
            (_, Ok(it)) if it.eligible.contains(name) => None,
            (_, Ok(it)) => Some(it.ruled_out.get(name).map_or(
                "its parameters leave no room for that of a variant",
                String::as_str,
            )),
        };
        let kernels = self.kernels.iter().zip(&names);
        let listed = kernels.filter_map(|(kernel, name)| {
            Some(PlainEdges {
                kernel: kernel.name,
                reason: reason(kernel.edges, name)?.into(),
            })
        });
        Ok(listed.collect())
    }
}
