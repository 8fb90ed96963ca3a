//! Grids and blocks, and the checks on them.

use super::function::Limits;
use crate::error::{Error, Result, error};
use crate::plan::{Geometry, volume};

const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];
const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
/// The largest cluster that any GPU can run.
const MAX_CLUSTER: u64 = 16;

/// The size of a grid, block or cluster: an integer, or a tuple of two or three.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dim(pub(super) [i64; 3]);

macro_rules! from_integers {
    ($($integer:ident)+) => {$(
        impl From<$integer> for Dim {
            #[inline]
            fn from(x: $integer) -> Self {
                Self([i64::try_from(x).unwrap_or(i64::MAX), 1, 1])
            }
        }

        impl From<[$integer; 3]> for Dim {
            #[inline]
            fn from([x, y, z]: [$integer; 3]) -> Self {
                (x, y, z).into()
            }
        }

        impl Length for $integer {}
    )+};
}

from_integers!(i32 u32 i64 u64 usize);

/// One side of a [`Dim`].
pub trait Length: Into<Dim> {}

impl<X: Length, Y: Length> From<(X, Y)> for Dim {
    #[inline]
    fn from((x, y): (X, Y)) -> Self {
        (x, y, 1).into()
    }
}

impl<X: Length, Y: Length, Z: Length> From<(X, Y, Z)> for Dim {
    #[inline]
    fn from((x, y, z): (X, Y, Z)) -> Self {
        Self([x.into().0[0], y.into().0[0], z.into().0[0]])
    }
}

impl Dim {
    #[inline(always)]
    fn is_empty(self) -> bool {
        self.0[0] == 0 || self.0[1] == 0 || self.0[2] == 0
    }

    #[inline(always)]
    fn within(self, max: [u32; 3]) -> Option<[u32; 3]> {
        let [x, y, z] = [self.0[0] as u64, self.0[1] as u64, self.0[2] as u64];
        (x <= max[0].into() && y <= max[1].into() && z <= max[2].into())
            .then_some([x as u32, y as u32, z as u32])
    }
}

/// A geometry as the caller gave it.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub grid: Dim,
    pub block: Dim,
    pub shared_bytes: usize,
    pub cluster: Option<Dim>,
    pub cooperative: bool,
}

impl Request {
    pub const UNSET: Self = Self {
        grid: Dim([1; 3]),
        block: Dim([1; 3]),
        shared_bytes: 0,
        cluster: None,
        cooperative: false,
    };

    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.grid.is_empty() || self.block.is_empty()
    }

    /// The geometry, if CUDA allows it for a kernel with these limits.
    #[inline(always)]
    pub(super) fn within(&self, threads: u32, shared_bytes: u32) -> Option<Geometry> {
        let grid = self.grid.within(MAX_GRID)?;
        let block = self.block.within(MAX_BLOCK)?;
        let fits = volume(block) <= threads.into() && self.shared_bytes <= shared_bytes as usize;
        fits.then_some(Geometry {
            grid,
            block,
            shared_bytes: self.shared_bytes as u32,
        })
    }

    pub(crate) fn check(&self, limits: &Limits) -> Result<Geometry> {
        let geometry = self.within(limits.threads, limits.shared_bytes);
        let geometry = geometry.ok_or_else(|| self.refusal(limits))?;
        let block = geometry.block;
        match limits.required_block {
            // The driver takes a block of one thread to mean the required one.
            Some(required) if block != required && block != [1; 3] => Err(error!(
                InvalidArgument,
                "the kernel was compiled for blocks of {required:?}, not {block:?}; launch it with \
                 that block"
            )),
            _ => Ok(geometry),
        }
    }

    #[cold]
    fn refusal(self, limits: &Limits) -> Error {
        let [Dim(grid), Dim(block)] = [self.grid, self.block];
        let shared_bytes = self.shared_bytes;
        let threads = limits.threads;
        let max_shared = limits.shared_bytes;
        if self.grid.within(MAX_GRID).is_none() {
            error!(
                InvalidArgument,
                "the grid {grid:?} is outside the limit of {MAX_GRID:?}; give each \
                 thread more work"
            )
        } else if shared_bytes > max_shared as usize {
            error!(
                InvalidArgument,
                "{shared_bytes} bytes of dynamic shared memory is more than the \
                 {max_shared} that this kernel can have; ask for less"
            )
        } else {
            error!(
                InvalidArgument,
                "the block {block:?} is outside this kernel's limit of {threads} threads \
                 within {MAX_BLOCK:?}; use a smaller block and a larger grid"
            )
        }
    }

    /// The size of the launch's clusters, or zeros, for a kernel that was compiled for `required`.
    pub(super) fn check_cluster(self, required: [u32; 3]) -> Result<[u32; 3]> {
        let cluster = match self.cluster {
            None => required,
            Some(Dim(given)) => Dim(given)
                .within([MAX_CLUSTER as u32; 3])
                .filter(|&cluster| (1..=MAX_CLUSTER).contains(&volume(cluster)))
                .ok_or_else(|| {
                    error!(
                        InvalidArgument,
                        "the cluster {given:?} must have 1 to {MAX_CLUSTER} blocks"
                    )
                })?,
        };
        if required != [0; 3] && cluster != required {
            return Err(error!(
                InvalidArgument,
                "the kernel was compiled for clusters of {required:?}, not {cluster:?}; \
                 drop `.cluster(..)`"
            ));
        }
        Ok(cluster)
    }
}
