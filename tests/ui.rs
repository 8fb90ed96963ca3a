//! What the compiler says about each mistake, and right programs that it must accept.
//!
//! After changing a message, run with `TRYBUILD=overwrite` and read the files that differ.

#[path = "ui/pass/mod.rs"]
mod pass;

#[test]
fn mistakes_are_explained() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
