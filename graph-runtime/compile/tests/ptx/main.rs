//! The rewriter that adds the kernel variants for programmatic edges.

mod mutated;
mod ptxas;
mod rules;
mod variants;

const SAMPLE: &str = include_str!("sample.ptx");
