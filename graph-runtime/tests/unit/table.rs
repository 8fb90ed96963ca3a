//! The layout of the table of allocations.

#[test]
fn an_entry_is_one_cache_line() {
    assert_eq!(size_of::<Option<super::Entry>>(), 64);
}
