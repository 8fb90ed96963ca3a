use super::{Access, Kind, Mention, Plan};
use crate::memory::{Mode, Provisional, Region, Slot};

#[test]
fn kinds_edges_and_pins_each_make_another_shape() {
    let shape = |kind, after: &[u32], pin: Option<u64>| {
        let mut plan = Plan::default();
        plan.add(Kind::Fill, &[], &[], &[]);
        pin.into_iter().for_each(|id| plan.shape.pin(id));
        plan.add(kind, &[], &[], after);
        plan.shape
    };
    let first = shape(Kind::Fill, &[0], None);
    assert!(first == shape(Kind::Fill, &[0], None));
    for other in [
        shape(Kind::Join, &[0], None),
        shape(Kind::Fill, &[], None),
        shape(Kind::Fill, &[0], Some(1)),
    ] {
        assert!(other != first && other.hash() != first.hash());
    }
}

#[test]
fn a_difference_in_any_of_a_nodes_pins_is_found() {
    let shape = |pins: [u64; 3]| {
        let mut plan = Plan::default();
        pins.into_iter().for_each(|id| plan.shape.pin(id));
        plan.add(Kind::Fill, &[], &[], &[]);
        plan.shape
    };
    let old = shape([1, 2, 3]);
    assert_eq!(old.difference_from(&old, 0), None);
    for pins in [[9, 2, 3], [1, 9, 3], [1, 2, 9]] {
        assert!(shape(pins).difference_from(&old, 0).is_some(), "{pins:?}");
    }
}

#[test]
fn only_the_noted_word_moves_with_a_temporary_and_only_within_its_bounds() {
    let access = |address, len| {
        let slot = Slot::at(1);
        Access::of::<u8>(Region { address, len, slot }, Mode::Write)
    };
    let address = Provisional::start_of(5) + 8;
    let moved = |len| {
        let mut plan = Plan::default();
        let noted = access(address, len).with_word(1);
        let node = plan.add(Kind::Fill, &[address; 3], &[noted], &[]);
        let mention = Mention {
            node,
            access: 0,
            temporary: 0,
        };
        let relocated = plan.relocate(&[mention], &[access(1000, 16)]);
        relocated.ok().map(|()| plan.words)
    };
    assert_eq!(moved(8), Some(vec![address, 1008, address]));
    assert_eq!(moved(9), None);
}
