//! Tests of the stages on token streams, without the compiler.

mod expansion;
mod fuzz;
