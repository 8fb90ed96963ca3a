//! The choice of an executable, on made-up sketches.

use super::*;

const NODES: usize = 100;

fn chooser(streams: Option<u32>) -> Chooser {
    let costs = Costs {
        patches: vec![100; NODES],
        build: 25_000,
        streams,
    };
    Chooser::new(costs, vec![0; NODES])
}

/// The choices for launches in which every node depends on the size.
fn choices(streams: Option<u32>, sizes: impl Iterator<Item = u32>) -> Vec<Choice> {
    let mut chooser = chooser(streams);
    let choose = |(step, size)| {
        let mut nodes = [size; NODES];
        nodes[..5].fill(step as u32);
        let choice = chooser.choose(&nodes, || 0);
        if choice == Choice::Build {
            chooser.note_built(&nodes);
        }
        choice
    };
    sizes.enumerate().map(choose).collect()
}

fn count<T: Copy + PartialEq>(choices: &[T], wanted: T) -> usize {
    choices.iter().filter(|&&it| it == wanted).count()
}

#[test]
fn sizes_that_come_back_each_get_an_executable() {
    let mut random = fastrand::Rng::with_seed(1);
    let sizes: Vec<_> = (0..1000).map(|_| random.u32(..22)).collect();
    let choices = choices(Some(4000), sizes.iter().copied());
    assert_eq!(count(&choices, Choice::Build), 21);
    let mut of_size = std::collections::HashMap::new();
    for (size, choice) in sizes.iter().zip(&choices).skip(400) {
        assert!(matches!(choice, Choice::Patch(_)));
        assert_eq!(of_size.entry(size).or_insert(choice), &choice);
    }
}

#[test]
fn sizes_that_never_come_back_go_on_streams_if_that_is_cheaper() {
    let on_streams = choices(Some(4000), 1..500);
    assert_eq!(on_streams[..2], [Choice::Patch(0); 2]);
    assert_eq!(on_streams[2..], [Choice::Streams; 497]);
    assert_eq!(choices(Some(20_000), 1..500), [Choice::Patch(0); 499]);
    assert_eq!(choices(None, 1..500), [Choice::Patch(0); 499]);
}

#[test]
fn patches_that_keep_being_refused_give_way_to_streams_until_they_are_taken() {
    let mut chooser = chooser(Some(20_000));
    let mut patches = |sizes: std::ops::Range<u32>, are_refused: bool| {
        let is_patched = |&size: &u32| {
            let is_patch = chooser.choose(&[size; NODES], || 0) == Choice::Patch(0);
            if is_patch && are_refused {
                chooser.note_refusal();
            }
            is_patch
        };
        sizes.filter(is_patched).count()
    };
    assert_eq!(patches(1..1000, true), 5);
    patches(1000..2000, false);
    assert_eq!(patches(2000..3000, false), 1000);
}

#[test]
fn a_size_that_stays_leaves_the_streams() {
    let choices = choices(Some(4000), (1..50).chain([50; 20]));
    assert_eq!(choices[53..], [Choice::Patch(1); 16]);
}

#[test]
fn new_sizes_take_the_executables_of_old_ones() {
    let old = (0..2000).map(|step| step % 40);
    let choices = choices(None, old.chain((0..40).map(|step| 100 + step % 2)));
    assert_eq!(count(&choices, Choice::Build), MAX_EXECUTABLES - 1);
    let last = &choices[2030..];
    assert_ne!(last[0], last[1]);
    assert_eq!(last, last[..2].repeat(5));
}
