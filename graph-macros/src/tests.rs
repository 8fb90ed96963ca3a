//! Tests of the stages on token streams, without the compiler.

mod declaration;
mod expansion;
mod fuzz;
