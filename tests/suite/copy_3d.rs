//! `copy_3d`: what it copies, what it refuses, and when two boxes race.

use crate::rig::*;
use fastrand::Rng;
use graph_runtime::inspect::Plan;
use std::collections::BTreeSet;

on_every_executor!(boxes_of_every_proportion_are_copied);

const LEN: usize = 2048;

#[derive(Clone, Copy, Debug)]
struct Side {
    start: usize,
    grid: [usize; 2],
}

impl Side {
    /// Half of the sides are dense in each direction, which makes simpler copies.
    fn around([width, rows, _]: [usize; 3], random: &mut Rng) -> Self {
        let mut gap = || usize::from(random.bool()) * random.usize(1..5);
        Self {
            grid: [width + gap(), rows + gap()],
            start: random.usize(..100),
        }
    }

    fn elements(self, [width, rows, planes]: [usize; 3]) -> impl Iterator<Item = usize> {
        let [pitch, height] = self.grid;
        let rows = (0..planes).flat_map(move |plane| plane * height..plane * height + rows);
        rows.flat_map(move |row| (self.start + row * pitch..).take(width))
    }
}

fn copy_of<'a>(
    to: &'a mut Slice<u32>,
    from: &'a Slice<u32>,
    ([ours, theirs], extent): ([Side; 2], [usize; 3]),
) -> impl Operation + 'a {
    let (to, from) = (&mut to[ours.start..], &from[theirs.start..]);
    copy_3d(to, ours.grid, from, theirs.grid, extent)
}

fn any_box(most_planes: usize, random: &mut Rng) -> ([Side; 2], [usize; 3]) {
    let extent = [4, 4, most_planes].map(|most| random.usize(1..=most));
    ([(); 2].map(|()| Side::around(extent, random)), extent)
}

fn boxes_of_every_proportion_are_copied(rig: &Rig) -> Outcome {
    let values = Vec::from_iter(1..=LEN as u32);
    let (from, [mut to, mut other]) = (rig.device.upload(&values)?, rig.buffers(LEN));
    let (mut graph, mut random, mut expected) = (rig.graph(), Rng::with_seed(3), vec![0; LEN]);
    for _ in 0..200 {
        let (sides, extent) = any_box(4, &mut random);
        // Beside a kernel, the simpler boxes are copied by a kernel too.
        let copy = copy_of(&mut to, &from, (sides, extent));
        graph.launch(both(bump(&mut other[..1], 1), copy))?;
        let [ours, theirs] = sides.map(|side| side.elements(extent));
        ours.zip(theirs)
            .for_each(|(to, from)| expected[to] = values[from]);
        assert!(to.to_vec()? == expected, "{sides:?} {extent:?}");
    }
    Ok(())
}

#[test]
fn boxes_that_do_not_fit_are_refused() {
    let rig = Rig::host();
    let ([mut to, from], mut graph) = (rig.buffers(27), rig.graph());
    for (grid, extent, part) in [
        (
            [3, 3],
            [3, 3, 4],
            "4 planes of 3 rows of 3 at a pitch of 3 need 36",
        ),
        ([3, 1], [2, 2, 2], "planes are 1 rows apart"),
        ([1, 3], [2, 2, 2], "at least the width"),
        ([3, usize::MAX], [2, 2, 3], "but the destination has 27"),
    ] {
        let launched = graph.launch(copy_3d(&mut to, grid, &from, [3, 3], extent));
        refused(launched, ErrorKind::InvalidArgument, &["`copy_3d`", part]);
    }
}

#[test]
fn boxes_race_exactly_when_they_share_an_element() {
    #[cuda_graph(streams(lane[2]))]
    fn paint(boxes: [([Side; 2], [usize; 3]); 2], to: &mut Slice<u32>, from: &Slice<u32>) {
        for (k, shape) in boxes.into_iter().enumerate() {
            #[stream(lane[k])]
            copy_of(&mut to, &from, shape);
        }
    }
    let rig = Rig::host();
    let ([mut to, from], mut random, mut races) = (rig.buffers(LEN), Rng::with_seed(4), 0);
    for _ in 0..4000 {
        let mut boxes = [(); 2].map(|()| any_box(20, &mut random));
        if random.bool() {
            boxes
                .iter_mut()
                .for_each(|(sides, _)| sides[0].grid = [8, 8]);
        }
        let [a, b] = boxes.map(|(sides, extent)| BTreeSet::from_iter(sides[0].elements(extent)));
        let error = Plan::of(&rig.device, paint(boxes, &mut to, &from)).err();
        let expected = (!a.is_disjoint(&b)).then_some(ErrorKind::Race);
        assert_eq!(error.map(|it| it.kind()), expected, "{boxes:?}");
        races += u32::from(expected.is_some());
    }
    assert!((800..3200).contains(&races), "{races} races");
}
