//! The race check on rectangles and on overlapping ranges, where it takes short cuts.

use crate::rig::*;
use graph_runtime::inspect::Plan;
use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug)]
struct Rectangle {
    stream: usize,
    start: usize,
    pitch: usize,
    width: usize,
    rows: usize,
}

impl Rectangle {
    fn elements(self) -> BTreeSet<usize> {
        let row = |row| (0..self.width).map(move |at| self.start + row * self.pitch + at);
        (0..self.rows).flat_map(row).collect()
    }
}

#[cuda_graph(streams(lane[2]))]
fn paint(rectangles: &[Rectangle], to: &mut Slice<u8>, from: &Slice<u8>) {
    for it in rectangles {
        #[stream(lane[it.stream])]
        copy_2d(
            &mut to[it.start..],
            it.pitch,
            &from,
            it.width,
            it.width,
            it.rows,
        );
    }
}

#[test]
fn rectangles_race_exactly_when_they_share_an_element() -> Outcome {
    let device = Device::host();
    let (mut to, from) = (device.zeros(4096)?, device.zeros(4096)?);
    let (mut random, mut races) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..20_000 {
        let unit = random.usize(3..12);
        let rectangles: Vec<_> = (0..random.usize(2..5))
            .map(|_| Rectangle {
                stream: random.usize(..2),
                start: random.usize(..300),
                pitch: unit * random.usize(1..4) + usize::from(random.u8(..8) == 0),
                width: random.usize(1..4),
                rows: random.usize(1..60),
            })
            .collect();
        let [a, b] = [0, 1].map(|stream| {
            let on_stream = rectangles.iter().filter(|it| it.stream == stream);
            BTreeSet::from_iter(on_stream.flat_map(|it| it.elements()))
        });
        let kind = Plan::of(&device, paint(&rectangles, &mut to, &from))
            .err()
            .map(|it| it.kind());
        assert_eq!(
            kind,
            (!a.is_disjoint(&b)).then_some(ErrorKind::Race),
            "{rectangles:?}"
        );
        races += u32::from(kind.is_some());
    }
    assert!((4000..16_000).contains(&races), "{races} races");
    Ok(())
}

#[test]
fn a_race_in_the_last_of_a_million_rows_names_its_byte() -> Outcome {
    let (device, rows) = (Device::host(), 1_000_000);
    let (mut to, from) = (device.zeros(4 * rows)?, device.zeros(rows)?);
    let column = |stream, start, rows| Rectangle {
        stream,
        start,
        pitch: 4,
        width: 1,
        rows,
    };
    let mut columns = vec![column(0, 0, rows), column(1, 1, rows)];
    Plan::of(&device, paint(&columns, &mut to, &from))?;
    columns.push(column(1, 4 * rows - 4, 1));
    let plan = Plan::of(&device, paint(&columns, &mut to, &from));
    refused(plan, ErrorKind::Race, &["bytes 3999996..3999997"]);
    Ok(())
}

/// The consumer of chunk `n` reads `reach` chunks beyond those that it has waited for.
#[cuda_graph(streams(producer, consumer))]
fn read_prefixes(reach: usize, x: &mut Slice<u32>, total: &Slice<u32>) {
    let mut ready = Vec::new();
    for chunk in x.chunks_mut(1) {
        #[stream(producer)]
        fill(chunk, 1);
        ready.push(record!(producer));
    }
    for (n, event) in ready.into_iter().enumerate() {
        wait!(consumer, event);
        #[stream(consumer)]
        tally(&total, &x[..=n + if n == 700 { reach } else { 0 }]);
    }
}

#[test]
fn a_growing_prefix_races_only_where_it_runs_ahead() -> Outcome {
    let device = Device::host();
    let (mut x, total) = (device.zeros(1000)?, device.zeros(1)?);
    Plan::of(&device, read_prefixes(0, &mut x, &total))?;
    let plan = Plan::of(&device, read_prefixes(1, &mut x, &total));
    refused(plan, ErrorKind::Race, &["bytes 2804..2808"]);
    Ok(())
}
