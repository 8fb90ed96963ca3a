//! Filling a slice with one value.

use super::{Operation, operation};
use crate::kernel::builtin::PATTERN_BYTES;
use crate::memory::{Memory, Mode, Plain, Slice};
use crate::plan::{FillHeader, Kind, push_value};
use std::mem::offset_of;

/// Sets every element of `to` to `value`, for elements of any size.
///
/// ```
/// # use graph_runtime::prelude::*;
/// let device = Device::host();
/// let mut points = device.zeros(2)?;
/// Graph::new(&device).launch(fill(&mut points, [1.0f64, 2.0, 3.0]))?;
/// assert_eq!(points.to_vec()?, [[1.0, 2.0, 3.0]; 2]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn fill<T: Plain, M: Memory>(to: &mut Slice<T, M>, value: T) -> impl Operation + '_ {
    operation("fill", move |mut hook| {
        let (region, size) = (to.region(), size_of::<T>());
        let is_memset = matches!(size, 1 | 2 | 4) && region.address.is_multiple_of(size as u64);
        let mut large = Vec::new();
        if size > PATTERN_BYTES {
            push_value(&mut large, &value);
        }
        // The kernel takes its pattern by value, so a large element is one node for each piece.
        let mut last = None;
        for offset in (0..size.max(1)).step_by(PATTERN_BYTES) {
            let width = PATTERN_BYTES.min(size - offset);
            last = Some(hook.then(last, |hook| {
                hook.emit("fill", |writer, _| {
                    if region.len * size == 0 {
                        return Ok(Kind::Join);
                    }
                    writer.pointer::<T>(region, Mode::Write, offset_of!(FillHeader, to));
                    writer.value_with_allocations(&FillHeader {
                        allocation: region.slot.index() as u64,
                        to: region.address + offset as u64,
                        count: region.len,
                        stride: size,
                        width,
                    });
                    match large.is_empty() {
                        true => writer.value(&value),
                        false => writer
                            .plan
                            .words
                            .extend(&large[offset / 8..][..width.div_ceil(8)]),
                    }
                    Ok(if is_memset {
                        Kind::Memset {
                            on_host: M::ON_HOST,
                        }
                    } else {
                        Kind::Fill
                    })
                })
            }));
        }
        last.expect("there is at least one piece")
    })
}
