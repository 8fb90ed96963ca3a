use super::*;
use std::ops::Range;

/// Uses a table for each of the `addresses`, and counts the uploads.
fn uploads(tables: &mut PointerTables, addresses: Range<u64>) -> usize {
    let device = Device::host();
    let mut count = 0;
    for address in addresses {
        let upload = || device.upload(&[address]).inspect(|_| count += 1);
        tables.place_addresses(&[address], upload).unwrap();
    }
    count
}

#[test]
fn a_cycle_of_any_length_is_uploaded_at_most_twice() {
    for len in [1000, 2049, 3000, 3100, 30_000] {
        let mut tables = PointerTables::default();
        let rounds = [(); 4].map(|()| uploads(&mut tables, 0..len));
        assert_eq!(rounds[2..], [0, 0], "{len}: {rounds:?}");
    }
}

#[test]
fn tables_that_never_return_are_not_kept() {
    let mut tables = PointerTables::default();
    uploads(&mut tables, 0..30_000);
    assert!(tables.recent.len() + tables.older.len() <= 2 * LEAST_GENERATION);
}
