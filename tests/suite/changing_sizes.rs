//! Results while launches move between the executables of one shape, and plain streams.

use crate::rig::*;
use graph_runtime::Library;
use graph_runtime::cudarc::driver::result::memset_d8_async;

on_every_executor!(
    swapped_buffers_under_a_pitched_copy,
    sizes_that_come_back_and_sizes_that_do_not,
    more_shapes_than_the_cache_holds,
);

#[cuda_graph]
fn shift_rows(to: &mut Slice<u32>, from: &Slice<u32>, width: usize, by: u32) {
    copy_2d(&mut to, width, &from, width, width - 1, from.len() / width);
    add(&mut to[..width], by).grid(64).block(256);
}

fn swapped_buffers_under_a_pitched_copy(rig: &Rig) -> Outcome {
    // The second is too large to become a kernel.
    for width in [4, 1024] {
        let ([mut a, mut b], mut graph) = (rig.buffers(width * width), rig.graph());
        for step in 1..=60 {
            graph.launch(shift_rows(&mut a, &b, width, step))?;
            std::mem::swap(&mut a, &mut b);
        }
        assert_eq!([b.to_vec()?[0], a.to_vec()?[0]], [1830, 1770]);
        assert!(graph.stats().builds <= 3, "{}", graph.stats());
    }
    Ok(())
}

fn clear<'a>(library: &'a Library<()>, x: &'a mut Slice<u32>) -> impl Operation + 'a {
    // SAFETY: both functions write `x` only, within its length.
    unsafe {
        let call = library.call(x, |_, x, stream| {
            let (to, stream) = (x.as_ptr() as u64, stream.cu_stream());
            Ok(memset_d8_async(to, 0, 4 * x.len(), stream)?)
        });
        call.twin(|_, x| x.as_ptr().write_bytes(0, x.len()))
    }
}

const ROW: usize = 128;

#[cuda_graph]
fn clear_and_add(library: &Library<()>, x: &mut Slice<u32>, len: usize, by: u32) {
    for row in x.chunks_mut(ROW) {
        clear(library, &mut row[..len]);
        add(&mut row[..len + 2], by).grid(1).block(len as u32 + 2);
        add(&mut row, 1).grid(1).block(ROW as u32);
    }
}

fn sizes_that_come_back_and_sizes_that_do_not(rig: &Rig) -> Outcome {
    let (library, [mut x]) = (Library::new(&rig.device, ())?, rig.buffers(12 * ROW));
    let (mut graph, mut row) = (rig.graph(), [0; ROW]);
    let returning = (0..150).map(|step| 1 + step * step % 11);
    let sizes = (returning.clone().chain(20..120).chain([9; 9])).chain(returning);
    for (by, len) in (0..).zip(sizes) {
        graph.launch(clear_and_add(&library, &mut x, len, by))?;
        row[..len].fill(0);
        row[..len + 2].iter_mut().for_each(|it| *it += by);
        row.iter_mut().for_each(|it| *it += 1);
        if by % 3 == 0 {
            assert_eq!(x.to_vec()?, row.repeat(12), "launch {by}");
        }
    }
    Ok(())
}

#[cuda_graph]
fn add_bits(number: usize, x: &mut Slice<u32>) {
    for bit in 0..10 {
        if number >> bit & 1 == 0 {
            bump(&mut x[..1], 1);
        } else {
            bump(&mut x[1..], 1 << bit);
        }
    }
}

fn more_shapes_than_the_cache_holds(rig: &Rig) -> Outcome {
    let ([mut x], mut graph) = (rig.buffers(2), rig.graph());
    for number in (0..600).chain(0..600).chain([599; 3]) {
        graph.launch(add_bits(number, &mut x))?;
    }
    assert_eq!(x.to_vec()?[1], 599 * 600 + 3 * 599);
    assert_eq!(graph.stats().builds, rig.on_graphs(513));
    Ok(())
}
