//! The unit in which the kernels load numbers.

use graph_runtime::Plain;

/// CUDA's `float4`. Every slice of these is aligned for 16-byte loads, unlike a slice of `f32`.
#[derive(Clone, Copy, Debug, Default, Plain)]
#[repr(C, align(16))]
pub struct Float4 {
    x: f32,
    y: f32,
    z: f32,
    w: f32,
}

impl Float4 {
    /// Groups `values` in fours.
    ///
    /// # Panics
    /// If some are left over.
    pub fn pack(values: &[f32]) -> Vec<Self> {
        let (fours, rest) = values.as_chunks();
        assert!(rest.is_empty(), "the length must be a multiple of 4");
        fours
            .iter()
            .map(|&[x, y, z, w]| Self { x, y, z, w })
            .collect()
    }
}

pub(super) fn floats(values: &[Float4]) -> &[f32] {
    // SAFETY: a `Float4` is four `f32`s with no padding.
    unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), 4 * values.len()) }
}

pub(super) fn floats_mut(values: &mut [Float4]) -> &mut [f32] {
    // SAFETY: as in `floats`, and any four `f32`s are a valid `Float4`.
    unsafe { std::slice::from_raw_parts_mut(values.as_mut_ptr().cast(), 4 * values.len()) }
}
