//! Parameters as C++ has them. Whatever holds a slice is patched, kept alive and checked for races.

use crate::rig::*;
use graph_runtime::KernelStruct;
use num_complex::{Complex, Complex32, Complex64};
use std::sync::atomic::AtomicU32;

#[derive(KernelStruct)]
struct Strided<'a, T> {
    data: &'a Slice<T>,
    stride: u8,
}

/// The derive must not take these for its own.
#[allow(dead_code)]
impl<T> Strided<'_, T> {
    const ALIGN: usize = 4;
    const FIELDS: usize = 2;
}

#[derive(KernelStruct)]
struct Job<'a> {
    negate: bool,
    from: Strided<'a, i32>,
    bias: Option<&'a Slice<i32>>,
    to: [&'a mut Slice<i32>; 2],
    len: i16,
}

#[derive(KernelStruct)]
struct Batch<'a> {
    n: u32,
    rows: &'a [&'a Slice<u32>],
}

#[cuda_kernels(source = "tests/suite/cuda/parameters.cu", module = PARAMETERS)]
unsafe extern "C" {
    #[requires(job.len == 4, job.from.data.len() > 3 * usize::from(job.from.stride))]
    #[requires(job.to.iter().all(|to| to.len() == 2), job.bias.is_none_or(|it| it.len() == 4))]
    #[launch(grid = 1, block = 1)]
    #[twin(run_job_twin)]
    safe fn run_job(job: Job<'_>, last: i32);

    static SCALE: u32;

    #[requires(rows.iter().all(|row| row.len() == 1), sums.iter().all(|sum| sum.len() == 1))]
    #[reads(SCALE)]
    #[launch(grid = 1, block = 1)]
    #[twin(sum_rows_twin)]
    safe fn sum_rows(
        rows: &[&[u32]],
        sums: &mut [&mut [u32]],
        #[len(rows, sums)] n: u32,
        count: &mut u32,
    );

    #[requires(batch.n as usize == batch.rows.len(), batch.rows.iter().all(|it| it.len() == 1))]
    #[launch(grid = 1, block = 1)]
    #[twin(|batch, out| *out = batch.rows.iter().map(|row| row[0]).sum())]
    safe fn total(batch: Batch, out: &mut u32);

    #[launch(grid = 1, block = 1)]
    #[twin(|mask, values, out, _| for (at, out) in out.iter_mut().enumerate() {
        *out = f32::from(mask[at]) * values[at];
    })]
    safe fn choose(
        #[pinned] mask: &[u8],
        #[unchecked] values: &[f32],
        #[pinned] out: &mut [f32],
        #[len(mask, values, out)] n: u32,
    );

    #[requires(n > 0)]
    #[launch(grid = 1, block = 1)]
    #[twin(|x, sum, _| *sum += x[0] + x[x.len() - 1])]
    safe fn add_ends(#[pinned] x: &[u32], sum: &mut u32, #[len(x)] n: u32);

    #[name = "add"]
    #[launch(grid = 1, block = 1)]
    #[twin(|b, out, _| out.iter_mut().zip(b).for_each(|(out, b)| *out += b))]
    safe fn add_to(#[same_as(out)] a: &[f32], b: &[f32], out: &mut [f32], #[len(b, out)] n: u32);

    #[launch(grid = 1, block = 1)]
    #[twin(|from, by, to| *to = by * Complex::new(f64::from(from.re), f64::from(from.im)))]
    safe fn turn(from: &Complex32, by: Complex64, to: &mut Complex64);
}

fn run_job_twin(job: JobTwin<'_>, last: i32) {
    for at in 0..job.len as usize {
        let bias = job.bias.map_or(0, |bias| bias[at]);
        let value = job.from.data[at * usize::from(job.from.stride)] + bias;
        job.to[at % 2][at / 2] = if job.negate { -value } else { value } + last;
    }
}

fn sum_rows_twin(rows: &[&[u32]], sums: &mut [&mut [u32]], n: u32, count: &mut u32, scale: &[u32]) {
    let mut sum = 0;
    for (row, to) in rows.iter().zip(sums) {
        sum += row[0] * scale[0];
        to[0] = sum;
    }
    *count = n;
}

on_every_executor!(
    structs_of_slices_are_patched,
    tables_are_patched,
    tables_and_their_rows_outlive_their_launches,
    slices_inside_are_checked_for_races,
    pinned_flags_and_an_input_without_const,
    pinned_memory_is_read_afresh_in_each_launch,
    one_buffer_as_input_and_output,
    complex_numbers_through_a_cast,
    temporaries_go_wherever_slices_do,
);

fn structs_of_slices_are_patched(rig: &Rig) -> Outcome {
    let (data, bias) = (
        rig.device.upload(&[1, 2, 3, 4, 5, 6, 7])?,
        rig.device.upload(&[10; 4])?,
    );
    let (mut out, mut graph) = (rig.device.zeros(4)?, rig.graph());
    let cases = [
        (false, 1, None, [101, 103, 102, 104]),
        (true, 2, Some(&*bias), [89, 85, 87, 83]),
    ];
    for (negate, stride, bias, expected) in cases {
        let (from, to) = (
            Strided {
                data: &data,
                stride,
            },
            out.split_at_mut(2).into(),
        );
        graph.launch(run_job(
            Job {
                negate,
                from,
                bias,
                to,
                len: 4,
            },
            100,
        ))?;
        assert_eq!(out.to_vec()?, expected);
    }
    assert_eq!(counts(&graph), rig.counts(1, 1, 2));
    Ok(())
}

#[cuda_graph]
fn prefix_sums(rows: [&Slice<u32>; 2], [x, y, count]: &mut [Buffer<u32>; 3]) {
    sum_rows(&rows, &mut [&mut *x, &mut *y], &mut count);
}

fn tables_are_patched(rig: &Rig) -> Outcome {
    let (data, mut out, mut graph) = (
        rig.device.upload(&[1, 20, 300])?,
        rig.buffers(1),
        rig.graph(),
    );
    SCALE.on(&rig.device)?.copy_from_slice(&[2])?;
    for (first, expected) in [(0, [2, 602, 2]), (0, [2, 602, 2]), (1, [40, 640, 2])] {
        graph.launch(prefix_sums([&data[first..][..1], &data[2..]], &mut out))?;
        assert_eq!(out.each_ref().map(|it| it.to_vec().unwrap()[0]), expected);
    }
    assert_eq!(counts(&graph), rig.counts(1, 1, 3));
    graph.launch(sum_rows(&[], &mut [], &mut out[2]))?;
    assert_eq!(out[2].to_vec()?, [0]);
    let uneven = graph.launch(sum_rows(&[&data[..1]], &mut [], &mut out[2]));
    refused(
        uneven,
        ErrorKind::InvalidArgument,
        &["`rows` has 1 and `sums` has 0"],
    );
    Ok(())
}

#[cuda_graph]
fn totals(device: &Device, out: &mut Slice<u32>) -> Result<(), Error> {
    let values = device.upload(&(0..out.len() as u32).collect::<Vec<_>>())?;
    for (at, out) in out.chunks_mut(1).enumerate() {
        let rows = [&values[at..=at], &values[1..2]];
        total(Batch { n: 2, rows: &rows }, out);
    }
    Ok(())
}

/// There are more tables than a graph keeps, and the rows are dropped before the launch.
fn tables_and_their_rows_outlive_their_launches(rig: &Rig) -> Outcome {
    let [mut out] = rig.buffers(2500);
    rig.graph().launch(totals(&rig.device, &mut out))?;
    assert!((1..=2500).eq(out.to_vec()?));
    Ok(())
}

#[cuda_graph(streams(a, b))]
fn beside_a_fill(filled: &mut Slice<u32>, reader: impl Operation) {
    #[stream(a)]
    fill(&mut filled, 1);
    #[stream(b)]
    reader;
}

fn slices_inside_are_checked_for_races(rig: &Rig) -> Outcome {
    // A symbol has two owners, which hides the race from the borrow checker.
    let (mut written, read) = (SCALE.on(&rig.device)?, SCALE.on(&rig.device)?);
    let [mut out] = rig.buffers(1);
    let rows = [&*read];
    let reader = total(Batch { n: 1, rows: &rows }, &mut out);
    let launched = rig.graph().launch(beside_a_fill(&mut written, reader));
    refused(
        launched,
        ErrorKind::Race,
        &["`fill`", "`total`", "one symbol"],
    );
    let reader = add_to(read.cast()?, out.cast_mut()?);
    let launched = rig.graph().launch(beside_a_fill(&mut written, reader));
    refused(launched, ErrorKind::Race, &["`fill`", "`add_to`"]);
    Ok(())
}

fn pinned_flags_and_an_input_without_const(rig: &Rig) -> Outcome {
    let (mut mask, mut out) = (rig.device.pinned(2)?, rig.device.pinned(2)?);
    let (values, mut graph) = (rig.device.upload(&[3.0, 4.0])?, rig.graph());
    for (flags, expected) in [([true, false], [3.0, 0.0]), ([false, true], [0.0, 4.0])] {
        mask.copy_from_slice(&flags.map(u8::from))?;
        graph.launch(choose(&mask, &values, &mut out))?;
        assert_eq!(out.read()?, expected);
    }
    Ok(())
}

#[cuda_graph]
fn add_ends_often(x: &Slice<u32, OnHost>, sum: &mut Slice<u32>) {
    fill(&mut sum, 0);
    for _ in 0..16 {
        add_ends(&x, &mut sum);
    }
}

/// The input is large enough to be prefetched, and the launches take each way to overlap in turn.
fn pinned_memory_is_read_afresh_in_each_launch(rig: &Rig) -> Outcome {
    let (mut x, [mut sum]) = (rig.device.pinned(1 << 15)?, rig.buffers(1));
    let mut graph = rig.graph();
    for value in 0..100 {
        let elements = x.write()?;
        (elements[0], elements[(1 << 15) - 1]) = (value, 2 * value);
        take_turn(&mut graph, value);
        graph.launch(add_ends_often(&x, &mut sum))?;
        assert_eq!(sum.to_vec()?, [48 * value]);
    }
    Ok(())
}

fn one_buffer_as_input_and_output(rig: &Rig) -> Outcome {
    let (mut x, y) = (
        rig.device.upload(&[1.0, 2.0])?,
        rig.device.upload(&[10.0, 20.0])?,
    );
    rig.graph().launch(add_to(&y, &mut x))?;
    assert_eq!(x.to_vec()?, [11.0, 22.0]);
    Ok(())
}

fn complex_numbers_through_a_cast(rig: &Rig) -> Outcome {
    let (from, mut to) = (
        rig.device.upload(&[1.0f32, 2.0])?,
        rig.device.zeros::<f64>(2)?,
    );
    rig.graph()
        .launch(turn(from.cast()?, Complex::i(), to.cast_mut()?))?;
    assert_eq!(to.to_vec()?, [-2.0, 1.0]);
    Ok(())
}

#[cuda_graph(streams(auto))]
fn through_temporaries(value: u32, extra: &Slice<u32>, sum: &mut Slice<u32>, x: &mut Slice<f32>) {
    #[relaunch]
    for _ in 0..3 {
        let (mut a, mut b) = (scratch!(u32, 2), scratch!(f32, 2));
        fill(&mut a, value);
        total(
            Batch {
                n: 3,
                rows: &[&a[..1], extra, &a[1..]],
            },
            &mut sum,
        );
        fill(&mut b, 1.0);
        add_to(&x, &mut b);
        copy(&mut x, &b);
    }
}

fn temporaries_go_wherever_slices_do(rig: &Rig) -> Outcome {
    let (extra, [mut sum]) = (rig.device.upload(&[100])?, rig.buffers(1));
    let (mut x, mut graph) = (rig.device.zeros(2)?, rig.graph());
    for (value, expected) in [(1, (102, 3.0)), (7, (114, 6.0))] {
        graph.launch(through_temporaries(value, &extra, &mut sum, &mut x))?;
        assert_eq!((sum.to_vec()?[0], x.to_vec()?[1]), expected);
    }
    Ok(())
}

#[test]
fn a_cast_needs_whole_aligned_elements_without_padding() -> Outcome {
    let bytes = Device::host().zeros::<u8>(48)?;
    let refusal = |cast: Result<usize, _>, part| refused(cast, ErrorKind::InvalidArgument, &[part]);
    refusal(
        bytes[..6].cast::<u32>().map(Slice::len),
        "6 bytes are not a multiple of 4",
    );
    refusal(
        bytes[1..5].cast::<u32>().map(Slice::len),
        "not aligned to 4",
    );
    refusal(
        bytes.cast::<[u8; 0]>().map(Slice::len),
        "not a multiple of 0",
    );
    refusal(bytes.cast::<super::Affine>().map(Slice::len), "padding");
    assert!(bytes[1..1].cast::<u64>()?.to_vec()?.is_empty());
    assert_eq!(
        bytes.cast::<u32>()?[2..].address(),
        bytes.address().map(|it| it + 8)
    );
    Ok(())
}

#[cuda_kernels(source = "tests/suite/cuda/parameters.cu", module = MISMATCHED)]
unsafe extern "C" {
    #[allow(dead_code, reason = "it is only checked")]
    #[name = "sum_rows"]
    fn read_only_sums(rows: &[&[u32]], sums: &[&[u32]], n: u32, count: &mut u32);
    #[allow(dead_code, reason = "it is only checked")]
    #[name = "total"]
    fn other_struct(batch: Strided<'_, u32>, out: &mut u32);
}

#[test]
#[ignore = "needs NVRTC"]
fn with_nvrtc_slices_inside_are_compared_with_cpp() -> Outcome {
    assert!(PARAMETERS.ptx(90)?.contains("run_job"));
    let parts = [
        "an element of parameter 'sums' of 'read_only_sums' is read-only",
        "no member \"data\"",
    ];
    refused(MISMATCHED.ptx(90), ErrorKind::Compile, &parts);
    Ok(())
}

#[test]
fn one_write_among_the_rows_of_a_long_table_is_a_race() -> Outcome {
    #[cuda_kernels(code = "__global__ void tally(const unsigned**, unsigned*) {}")]
    unsafe extern "C" {
        #[launch(grid = 1, block = 1)]
        #[twin(|_, _| ())]
        safe fn tally(rows: &[&[u32]], count: &AtomicU32);
    }
    let rig = Rig::host();
    let [x] = rig.buffers(100_000);
    let mut rows: Vec<_> = x[..99_999].chunks(1).collect();
    rig.graph().launch(tally(&rows, &x[99_999..]))?;
    rows[0] = &x[..];
    let launched = rig.graph().launch(tally(&rows, &x[99_999..]));
    refused(launched, ErrorKind::Race, &["bytes 399996..400000"]);
    Ok(())
}
