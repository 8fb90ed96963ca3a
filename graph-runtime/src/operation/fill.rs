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
        let region = to.region();
        let size = size_of::<T>();
        if region.len * size == 0 {
            return hook.emit("fill", |_, _| Ok(Kind::Join));
        }
        let is_memset = matches!(size, 1 | 2 | 4) && region.address.is_multiple_of(size as u64);
        let on_host = M::ON_HOST;
        let kind = match is_memset {
            true => Kind::Memset { on_host },
            false => Kind::Fill,
        };
        let mut large = Vec::new();
        if size > PATTERN_BYTES {
            push_value(&mut large, &value);
        }
        // The kernel takes its pattern by value, so a large element is one node for each piece.
        let mut last = None;
        for offset in (0..size).step_by(PATTERN_BYTES) {
            let width = PATTERN_BYTES.min(size - offset);
            let node = hook.next(last.as_ref()).emit("fill", |writer, _| {
                writer.pointer::<T>(region, Mode::Write, offset_of!(FillHeader, to));
                writer.value_with_allocations(&FillHeader {
                    allocation: region.slot.index() as u64,
                    to: region.address + offset as u64,
                    count: region.len,
                    stride: size,
                    width,
                });
                match large.get(offset / 8..(offset + width).div_ceil(8)) {
                    Some(piece) => writer.plan.words.extend(piece),
                    None => writer.value(&value),
                }
                Ok(kind)
            });
            last = Some(node);
        }
        last.expect("there is at least one piece")
    })
}
