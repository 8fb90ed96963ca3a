//! Copies, flat and pitched.

use super::{Operation, operation};
use crate::context::Place;
use crate::error::{Result, error};
use crate::memory::{Memory, Mode, Plain, Region, Slice, table};
use crate::plan::{CopyParameters, CopySide, Kind, Pitch};
use crate::record::Writer;
use std::mem::offset_of;

/// The largest pitch that CUDA copies with.
const MAX_PITCH: usize = i32::MAX as usize;

/// Copies `from` to `to`, which have one length. Each can be device or pinned memory.
///
/// Between two slices of device memory, either may belong to another device. The copy is then
/// ordered against that device's launches too, and cannot stand under `on_device!`.
///
/// ```
/// # use graph_runtime::prelude::*;
/// let device = Device::host();
/// let (mut staging, mut x) = (device.pinned(2)?, device.zeros(2)?);
/// staging.write()?.fill(5u32);
/// Graph::new(&device).launch(copy(&mut x, &staging))?;
/// assert_eq!(x.to_vec()?, [5, 5]);
/// # Ok::<(), Error>(())
/// ```
#[inline]
#[track_caller]
pub fn copy<'a, T: Plain, To: Memory, From: Memory>(
    to: &'a mut Slice<T, To>,
    from: &'a Slice<T, From>,
) -> impl Operation + 'a {
    operation("copy", |hook| {
        let place = hook.device().place;
        hook.emit("copy", |writer, _| {
            let [to_len, from_len] = [to.len(), from.len()];
            if to_len != from_len {
                return Err(error!(
                    InvalidArgument,
                    "the destination has {to_len} elements and the source has {from_len}; slice \
                     them to one length"
                ));
            }
            let sides = [to.region(), from.region()].map(Side::flat);
            let extent = [to_len, 1, 1];
            Ok(write_copy::<T, To, From>(writer, place, sides, extent))
        })
    })
}

/// Copies `rows` rows of `width` elements. A pitch is the distance between two rows, in elements.
///
/// ```
/// # use graph_runtime::prelude::*;
/// let device = Device::host();
/// let (matrix, mut column) = (device.upload(&[1u8, 2, 3, 4, 5, 6])?, device.zeros(2)?);
/// Graph::new(&device).launch(copy_2d(&mut column, 1, &matrix[2..], 3, 1, 2))?;
/// assert_eq!(column.to_vec()?, [3, 6]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn copy_2d<'a, T: Plain, To: Memory, From: Memory>(
    to: &'a mut Slice<T, To>,
    to_pitch: usize,
    from: &'a Slice<T, From>,
    from_pitch: usize,
    width: usize,
    rows: usize,
) -> impl Operation + 'a {
    let layouts = [[to_pitch, rows], [from_pitch, rows]];
    copy_box("copy_2d", to, from, layouts, [width, rows, 1])
}

/// Copies a box of `[width, rows, planes]` elements. Each side has a layout of
/// `[pitch, height]`: its rows are `pitch` elements apart, and its planes `height` rows.
///
/// ```
/// # use graph_runtime::prelude::*;
/// let device = Device::host();
/// let cube = device.upload(&Vec::from_iter(0..27u8))?;
/// let mut corner = device.zeros(8)?;
/// Graph::new(&device).launch(copy_3d(&mut corner, [2, 2], &cube[13..], [3, 3], [2, 2, 2]))?;
/// assert_eq!(corner.to_vec()?, [13, 14, 16, 17, 22, 23, 25, 26]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn copy_3d<'a, T: Plain, To: Memory, From: Memory>(
    to: &'a mut Slice<T, To>,
    to_layout: [usize; 2],
    from: &'a Slice<T, From>,
    from_layout: [usize; 2],
    extent: [usize; 3],
) -> impl Operation + 'a {
    copy_box("copy_3d", to, from, [to_layout, from_layout], extent)
}

#[track_caller]
fn copy_box<'a, T: Plain, To: Memory, From: Memory>(
    name: &'static str,
    to: &'a mut Slice<T, To>,
    from: &'a Slice<T, From>,
    [to_layout, from_layout]: [[usize; 2]; 2],
    extent: [usize; 3],
) -> impl Operation + 'a {
    operation(name, move |hook| {
        let place = hook.device().place;
        hook.emit(name, |writer, _| {
            if extent.contains(&0) {
                return Ok(Kind::Join);
            }
            let mut sides = [
                Side::of_box::<T>("destination", to.region(), to_layout, extent)?,
                Side::of_box::<T>("source", from.region(), from_layout, extent)?,
            ];
            let extent = simplify::<T>(&mut sides, extent);
            Ok(write_copy::<T, To, From>(writer, place, sides, extent))
        })
    })
}

/// One end of a copy, from its first element to its last.
#[derive(Clone, Copy)]
struct Side {
    region: Region,
    pitch: usize,
    height: usize,
}

impl Side {
    fn flat(region: Region) -> Self {
        Self {
            region,
            pitch: region.len,
            height: 1,
        }
    }

    fn of_box<T>(
        side: &str,
        region: Region,
        [pitch, height]: [usize; 2],
        [width, rows, planes]: [usize; 3],
    ) -> Result<Self> {
        if pitch < width || pitch.saturating_mul(size_of::<T>()) > MAX_PITCH {
            return Err(error!(
                InvalidArgument,
                "the {side}'s pitch of {pitch} elements must be at least the width of \
                 {width}, and under 2 GiB"
            ));
        }
        if height < rows {
            return Err(error!(
                InvalidArgument,
                "the {side}'s planes are {height} rows apart, which must be at least the {rows} \
                 rows that are copied"
            ));
        }
        let last_row = (planes - 1).saturating_mul(height).saturating_add(rows - 1);
        let len = last_row.saturating_mul(pitch).saturating_add(width);
        if len > region.len {
            let planes = match planes {
                1 => String::new(),
                _ => format!("{planes} planes of "),
            };
            return Err(error!(
                InvalidArgument,
                "{planes}{rows} rows of {width} at a pitch of {pitch} need {len} elements, but \
                 the {side} has {}; copy fewer rows",
                region.len
            ));
        }
        Ok(Self {
            region: Region { len, ..region },
            pitch,
            height,
        })
    }
}

/// The same copy in as few dimensions as it can have, since only the simpler ones can be patched.
fn simplify<T>(sides: &mut [Side; 2], [mut width, mut rows, mut planes]: [usize; 3]) -> [usize; 3] {
    let plane = |side: &Side| side.pitch.saturating_mul(side.height);
    let plane_fits_pitch = |side: &Side| plane(side).saturating_mul(size_of::<T>()) <= MAX_PITCH;
    let is_dense = |sides: &[Side; 2], width| sides.iter().all(|side| side.pitch == width);
    if planes == 1 || sides.iter().all(|side| side.height == rows) {
        (rows, planes) = (rows * planes, 1);
    } else if (rows == 1 || is_dense(sides, width)) && sides.iter().all(plane_fits_pitch) {
        sides.iter_mut().for_each(|side| side.pitch = plane(side));
        (width, rows, planes) = (width * rows, planes, 1);
    }
    if planes > 1 {
        return [width, rows, planes];
    }
    if rows == 1 || is_dense(sides, width) {
        *sides = sides.map(|side| Side::flat(side.region));
        return [width * rows, 1, 1];
    }
    sides.iter_mut().for_each(|side| side.height = rows);
    [width, rows, 1]
}

/// `sides` are the destination and the source.
#[inline]
fn write_copy<T, To: Memory, From: Memory>(
    writer: &mut Writer,
    place: Place,
    sides: [Side; 2],
    [width, rows, planes]: [usize; 3],
) -> Kind {
    let bytes = |elements: usize| (elements * size_of::<T>()) as u64;
    if bytes(width) == 0 {
        return Kind::Join;
    }
    let pitched = rows * planes > 1;
    let roles = [
        (Mode::Write, offset_of!(CopyParameters, to.address)),
        (Mode::Read, offset_of!(CopyParameters, from.address)),
    ];
    for (side, (mode, offset)) in sides.into_iter().zip(roles) {
        if pitched {
            // Within one plane, the pattern of bytes repeats with every row.
            let rows = if planes > 1 { rows } else { 1 };
            let height = if planes > 1 { side.height } else { 1 };
            writer.plan.pitches.push(Pitch {
                access: writer.plan.accesses.len(),
                width: bytes(width),
                pitch: bytes(side.pitch),
                rows: rows as u64,
                period: bytes(side.pitch * height),
            });
        }
        writer.pointer::<T>(side.region, mode, offset);
    }
    let homes = match To::ON_HOST || From::ON_HOST {
        true => [place; 2],
        false => table::places(sides.map(|side| side.region.slot)),
    };
    let between_devices = homes != [place; 2];
    let [to, from] = [0, 1].map(|side| CopySide {
        address: sides[side].region.address,
        pitch: sides[side].pitch * size_of::<T>(),
        height: sides[side].height,
        context: match homes[side].gpu() {
            Some(gpu) if between_devices => gpu.context.cudarc().cu_ctx().expose_provenance(),
            _ => 0,
        },
        is_pinned: [To::ON_HOST, From::ON_HOST][side].into(),
        allocation: sides[side].region.slot.index() as u64,
    });
    writer.value_with_allocations(&CopyParameters {
        to,
        from,
        width: width * size_of::<T>(),
        rows,
        planes,
    });
    Kind::Copy {
        to_host: To::ON_HOST,
        from_host: From::ON_HOST,
        pitched,
        between_devices,
    }
}
