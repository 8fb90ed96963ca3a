//! Copies, fills and small uploads as calls of the runtime's kernels; `None` where they cannot be.
//!
//! A copy node breaks a chain of kernels, and the driver refuses many patches of one. An upload's
//! bytes travel as a kernel's argument, since its source may be gone before the segment is launched.

use graph_runtime::__private::{RawCall, RawConfig, RawStream};
use graph_runtime::cudarc::driver::sys::{self, CUfunction, CUpointer_attribute::*};

/// What one call of the kernel `fill` can write.
const PATTERN_BYTES: usize = 256;
/// Longer transfers are left to the driver, beside which a segment's end costs little.
const MAX_UPLOAD_BYTES: usize = 8 * PATTERN_BYTES;
const MAX_UNITS: u64 = 1 << 22;
const THREADS: u32 = 256;

/// The memory's type, whether it is managed, and its device. Pageable memory has the type 0.
fn memory_at(address: u64) -> Option<[u32; 3]> {
    let mut wanted = [
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
        CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
    ];
    let mut answers = [0u32; 3];
    let mut outputs = answers.each_mut().map(|it| std::ptr::from_mut(it).cast());
    // SAFETY: each of the three attributes takes at most four bytes.
    let asked = unsafe {
        sys::cuPointerGetAttributes(3, wanted.as_mut_ptr(), outputs.as_mut_ptr(), address)
    };
    asked.result().ok().map(|()| answers)
}

pub fn is_pageable(address: u64) -> bool {
    matches!(memory_at(address), Some([0, ..]))
}

/// Whether it is plain memory of the current device, which any kernel can reach.
fn is_local(address: u64) -> bool {
    let mut device = -1;
    // SAFETY: the output is valid.
    unsafe { sys::cuCtxGetDevice(&mut device) };
    let on_device = sys::CUmemorytype::CU_MEMORYTYPE_DEVICE as u32;
    memory_at(address) == Some([on_device, 0, device as u32])
}

pub fn copy(raw: &mut RawStream, to: u64, from: u64, bytes: usize) -> Option<RawCall> {
    is_local(from).then(|| transfer(raw, to, from, 0, bytes as u64))?
}

/// The pattern repeats every four bytes.
pub fn fill(raw: &mut RawStream, to: u64, pattern: u32, bytes: usize) -> Option<RawCall> {
    transfer(raw, to, 0, pattern, bytes as u64)
}

fn transfer(raw: &mut RawStream, to: u64, from: u64, pattern: u32, bytes: u64) -> Option<RawCall> {
    let fits = |&unit: &u64| (to | from | bytes).is_multiple_of(unit);
    let unit = [16, 4, 2].into_iter().find(fits).unwrap_or(1);
    let count = Some(bytes / unit).filter(|&count| count <= MAX_UNITS && is_local(to))?;
    let words = [to, from, 0, 0, count, count, unit, pattern.into()];
    builtin(raw, raw.transfer, count as u32, &words)
}

/// # Safety
/// The source is valid.
pub unsafe fn upload(raw: &mut RawStream, to: u64, source: *const [u8]) -> Option<Vec<RawCall>> {
    let from = source.cast::<u8>();
    let bytes = source.len();
    // The driver reads pinned memory later, when earlier work may have written it.
    if bytes > MAX_UPLOAD_BYTES || !is_pageable(from as u64) || !is_local(to) {
        return None;
    }
    let piece = |offset: usize| {
        let width = PATTERN_BYTES.min(bytes - offset) as u64;
        let mut words = [0; 4 + PATTERN_BYTES / 8];
        words[..4].copy_from_slice(&[to + offset as u64, 1, width, width]);
        let pattern = words[4..].as_mut_ptr().cast::<u8>();
        // SAFETY: by the caller's promise, and the pattern has room for a piece.
        unsafe { pattern.copy_from(from.add(offset), width as usize) };
        builtin(raw, raw.fill, THREADS, &words)
    };
    (0..bytes).step_by(PATTERN_BYTES).map(piece).collect()
}

pub fn nothing(raw: &mut RawStream) -> Option<RawCall> {
    builtin(raw, raw.nothing, 1, &[])
}

fn builtin(raw: &mut RawStream, kernel: CUfunction, items: u32, words: &[u64]) -> Option<RawCall> {
    let config = RawConfig {
        grid: [items.div_ceil(THREADS), 1, 1],
        block: [THREADS, 1, 1],
        ..RawConfig::default()
    };
    // SAFETY: the runtime never unloads these kernels. Only a last parameter is longer than a word.
    unsafe { raw.call(kernel, config, |index| Some(words[index..].as_ptr().cast())) }
}
