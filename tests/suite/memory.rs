//! Buffers, slices, copies and fills.

use crate::rig::*;
use graph_runtime::f16;
use std::fmt::Debug;

on_every_executor!(
    copies_go_in_every_direction,
    pitched_copies_move_rectangles,
    fills_take_any_element,
    scratch_buffers_outlive_their_body,
    a_recorded_buffer_is_off_limits,
    views_behave_like_std,
);

#[cuda_graph]
fn round_trip(
    up: &Pinned<u32>,
    [x, y]: &mut [Buffer<u32>; 2],
    down: &mut Pinned<u32>,
    beside: &mut Pinned<u32>,
) {
    copy(&mut x, &up);
    copy(&mut y[1..], &x[..2]);
    copy(&mut down, &y);
    copy(&mut beside, &down);
}

fn copies_go_in_every_direction(rig: &Rig) -> Outcome {
    let (mut up, mut down, mut beside) = (
        rig.device.pinned(3)?,
        rig.device.pinned(3)?,
        rig.device.pinned(3)?,
    );
    let (mut buffers, mut graph) = (rig.buffers(3), rig.graph());
    for start in [1, 11] {
        up.write()?.copy_from_slice(&[start, start + 1, start + 2]);
        graph.launch(round_trip(&up, &mut buffers, &mut down, &mut beside))?;
        assert_eq!(beside.read()?, [0, start, start + 1]);
    }
    assert_eq!(counts(&graph), rig.counts(1, 0, 2));
    Ok(())
}

fn pitched_copies_move_rectangles(rig: &Rig) -> Outcome {
    let (matrix, mut graph) = (
        rig.device.upload(&(0..35u16).collect::<Vec<_>>())?,
        rig.graph(),
    );
    for (corner, width, rows) in [(8, 2, 3), (0, 3, 2), (17, 4, 3), (3, 4, 1), (0, 0, 9)] {
        let mut tile = rig.device.pinned(13)?;
        graph.launch(copy_2d(
            &mut tile[1..],
            4,
            &matrix[corner..],
            7,
            width,
            rows,
        ))?;
        let mut expected = [0; 13];
        for (row, column) in (0..rows).flat_map(|row| (0..width).map(move |column| (row, column))) {
            expected[1 + row * 4 + column] = (corner + row * 7 + column) as u16;
        }
        assert_eq!(tile.read()?, expected);
    }
    Ok(())
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Plain)]
#[repr(C)]
struct Padded {
    small: u8,
    large: f64,
}

fn fills_take_any_element(rig: &Rig) -> Outcome {
    fn check<T: Plain + PartialEq + Debug>(rig: &Rig, zero: T, values: [T; 2]) -> Outcome {
        let (mut x, mut pinned, mut graph) =
            (rig.device.zeros(1002)?, rig.device.pinned(3)?, rig.graph());
        for (value, len) in values.into_iter().zip([10, 1000]) {
            graph.launch(both(
                fill(&mut x[1..=len], value),
                fill(&mut pinned[1..2], value),
            ))?;
            let expected = (0..1002).map(|at| if (1..=len).contains(&at) { value } else { zero });
            assert!(expected.eq(x.to_vec()?), "{x:?}");
            assert_eq!(pinned.read()?, [zero, value, zero]);
        }
        Ok(())
    }
    check(rig, 0u8, [1, 200])?;
    check(rig, f16::ZERO, [f16::ONE, f16::PI])?;
    check(rig, 0f32, [1.5, -2.25])?;
    check(rig, 0u64, [1 << 40, u64::MAX - 5])?;
    check(rig, [0u8; 3], [[1, 2, 3], [4, 5, 6]])?;
    check(
        rig,
        Padded::default(),
        [
            Padded {
                small: 1,
                large: 2.0,
            },
            Padded {
                small: 3,
                large: 4.0,
            },
        ],
    )?;
    check(
        rig,
        [0u8; 601],
        [[7; 601], std::array::from_fn(|at| (at % 251) as u8)],
    )?;
    check(
        rig,
        [0u32; 200],
        [[7; 200], std::array::from_fn(|at| at as u32)],
    )
}

#[cuda_graph]
fn by_way_of_scratch(device: &Device, value: u32, out: &mut Slice<u32>) -> Result<(), Error> {
    for place in out.chunks_mut(1) {
        let mut scratch = device.zeros(1)?;
        slow_set(&mut scratch, value, 500);
        append(&mut scratch, 1);
        copy(&mut place, &scratch);
        #[host]
        drop(scratch);
        // This would get the same memory, if that had been freed.
        let mut other = device.upload(&[9])?;
        fill(&mut other, 9);
    }
    Ok(())
}

fn scratch_buffers_outlive_their_body(rig: &Rig) -> Outcome {
    let ([mut out], mut graph) = (rig.buffers(4), rig.graph());
    for value in 1..4 {
        graph.launch(by_way_of_scratch(&rig.device, value, &mut out))?;
        assert_eq!(out.to_vec()?, [value * 10 + 1; 4]);
    }
    Ok(())
}

#[cuda_graph]
fn meddle(other: &mut Graph, written: &mut Slice<u32>, read: &mut Slice<u32>) {
    copy(&mut written, &read);
    #[host]
    {
        refused(written.to_vec(), ErrorKind::InUse, &["still running"]);
        refused(
            read.copy_from_slice(&[1]),
            ErrorKind::InUse,
            &["still running"],
        );
        refused(
            other.launch(bump(read, 1)),
            ErrorKind::InUse,
            &["`add` at tests/suite/memory.rs"],
        );
        assert_eq!(
            read.to_vec().ok(),
            Some(vec![4]),
            "reading beside a read is no conflict"
        );
    }
}

fn a_recorded_buffer_is_off_limits(rig: &Rig) -> Outcome {
    let (mut written, mut read) = (rig.device.zeros(1)?, rig.device.upload(&[4])?);
    rig.graph()
        .launch(meddle(&mut rig.graph(), &mut written, &mut read))?;
    assert_eq!((written.to_vec()?, read.to_vec()?), (vec![4], vec![4]));
    Ok(())
}

fn views_behave_like_std(rig: &Rig) -> Outcome {
    let values: Vec<_> = (0..10u64).collect();
    let mut x = rig.device.upload(&values)?;
    assert_eq!(x[2..=4][1..].to_vec()?, values[3..5]);
    assert!(x[2..].is_aligned_to(16) && !x[1..].is_aligned_to(16));
    assert_eq!(x.split_at(7).1.to_vec()?, values[7..]);
    assert_eq!(x.chunks(4).map(Slice::len).collect::<Vec<_>>(), [4, 4, 2]);
    assert!(
        x.get(..11).is_none()
            && x.get(10..).is_some_and(Slice::is_empty)
            && x.get_mut(..=usize::MAX).is_none()
    );
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| x[3..11].len())).is_err());
    refused(
        x.copy_from_slice(&[1]),
        ErrorKind::InvalidArgument,
        &["1 values", "[u64; 10]"],
    );
    Ok(())
}
