//! Copies, flat and pitched.

use super::{Operation, operation};
use crate::context::Place;
use crate::error::{Result, error};
use crate::memory::{Memory, Mode, Plain, Region, Slice, table};
use crate::plan::{CopyParameters, CopySide, Kind, Pitch};
use crate::record::Writer;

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
pub fn copy<'a, T: Plain, To: Memory, From: Memory>(
    to: &'a mut Slice<T, To>,
    from: &'a Slice<T, From>,
) -> impl Operation + 'a {
    operation(|hook| {
        let place = hook.device().place;
        hook.emit("copy", |writer, _| {
            let (to, from) = (to.region(), from.region());
            if to.len != from.len {
                let (to, from) = (to.len, from.len);
                return Err(error!(
                    InvalidArgument,
                    "the destination has {to} elements and the source has {from}; slice \
                     them to one length"
                ));
            }
            Ok(write_copy::<T, To, From>(
                writer,
                place,
                [(to, to.len), (from, to.len)],
                to.len,
                1,
            ))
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
pub fn copy_2d<'a, T: Plain, To: Memory, From: Memory>(
    to: &'a mut Slice<T, To>,
    to_pitch: usize,
    from: &'a Slice<T, From>,
    from_pitch: usize,
    width: usize,
    rows: usize,
) -> impl Operation + 'a {
    operation(move |hook| {
        let place = hook.device().place;
        hook.emit("copy_2d", |writer, _| {
            if width == 0 || rows == 0 {
                return Ok(Kind::Join);
            }
            let to = rectangle::<T>("destination", to.region(), to_pitch, width, rows)?;
            let from = rectangle::<T>("source", from.region(), from_pitch, width, rows)?;
            Ok(
                match rows == 1 || (to_pitch == width && from_pitch == width) {
                    true => write_copy::<T, To, From>(
                        writer,
                        place,
                        [(to, to.len), (from, to.len)],
                        to.len,
                        1,
                    ),
                    false => write_copy::<T, To, From>(
                        writer,
                        place,
                        [(to, to_pitch), (from, from_pitch)],
                        width,
                        rows,
                    ),
                },
            )
        })
    })
}

/// The part of `region` from the first row's start to the last row's end.
fn rectangle<T>(
    side: &str,
    region: Region,
    pitch: usize,
    width: usize,
    rows: usize,
) -> Result<Region> {
    if pitch < width || pitch.saturating_mul(size_of::<T>()) > MAX_PITCH {
        return Err(error!(
            InvalidArgument,
            "the {side}'s pitch of {pitch} elements must be at least the width of \
             {width}, and under 2 GiB"
        ));
    }
    match (rows - 1).saturating_mul(pitch).saturating_add(width) {
        len if len <= region.len => Ok(Region { len, ..region }),
        len => Err(error!(
            InvalidArgument,
            "{rows} rows of {width} at a pitch of {pitch} need {len} elements, but the \
             {side} has {}; copy fewer rows",
            region.len
        )),
    }
}

/// `sides` are the destination and the source, each with its pitch.
#[inline]
fn write_copy<T, To: Memory, From: Memory>(
    writer: &mut Writer,
    place: Place,
    sides: [(Region, usize); 2],
    width: usize,
    rows: usize,
) -> Kind {
    let bytes = |elements: usize| (elements * size_of::<T>()) as u64;
    if bytes(width) == 0 {
        return Kind::Join;
    }
    for ((region, pitch), mode) in sides.into_iter().zip([Mode::Write, Mode::Read]) {
        if rows > 1 {
            let access = writer.plan.accesses.len();
            writer.plan.pitches.push(Pitch {
                access,
                width: bytes(width),
                pitch: bytes(pitch),
            });
        }
        writer.access::<T>(region, mode);
    }
    let homes = match To::ON_HOST || From::ON_HOST {
        true => [place; 2],
        false => table::places(sides.map(|(region, _)| region.slot)),
    };
    let between_devices = homes != [place; 2];
    let [to, from] = [0, 1].map(|side| CopySide {
        address: sides[side].0.address,
        pitch: sides[side].1 * size_of::<T>(),
        context: match homes[side].gpu() {
            Some(gpu) if between_devices => gpu.context.cudarc().cu_ctx().expose_provenance(),
            _ => 0,
        },
        allocation: sides[side].0.slot.into(),
    });
    let width = width * size_of::<T>();
    writer.value_with_allocations(&CopyParameters {
        to,
        from,
        width,
        rows,
    });
    Kind::Copy {
        to_host: To::ON_HOST,
        from_host: From::ON_HOST,
        pitched: rows > 1,
        between_devices,
    }
}
