//! NVTX ranges, which are nothing at all without the `nvtx` feature.

/// Ends its range when dropped.
pub(crate) struct Range(());

#[inline(always)]
pub(crate) fn range(name: &'static str) -> Range {
    #[cfg(feature = "nvtx")]
    nvtx::range_push!("graph-runtime {name}");
    let _ = name;
    Range(())
}

#[cfg(feature = "nvtx")]
impl Drop for Range {
    fn drop(&mut self) {
        nvtx::range_pop!();
    }
}
