//! What Rust declares about kernels and variables.

use crate::Type;
use std::alloc::Layout;

/// The declaration of one kernel.
#[derive(Clone, Copy, Debug)]
pub struct Signature {
    /// Its name in Rust.
    pub name: &'static str,
    /// A linker name, or a C++ name with or without its parameters.
    pub cuda_name: &'static str,
    /// The file and line of the declaration.
    pub location: (&'static str, u32),
    /// The parameters as C++ has them, so also the lengths that callers do not pass.
    pub parameters: &'static [Parameter],
    /// The variables that it uses, each with whether it writes them.
    pub variables: &'static [(&'static str, bool)],
    /// The parameters of which only the size is compared with C++.
    pub unchecked: &'static [&'static str],
    /// What its attributes say about programmatic edges.
    pub edges: DeclaredEdges,
}

/// A parameter's name and type. A slice is a [`Type::Pointer`].
pub type Parameter = (&'static str, Type);

/// What a declaration says about programmatic edges.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DeclaredEdges {
    /// Nothing, so the kernel gets a variant if it is eligible.
    Unspecified,
    /// `#[plain_edges]`.
    Plain,
    /// `#[programmatic]`, with the parameters that it reads before its wait.
    Own(&'static [&'static str]),
}

/// The declaration of a `__device__` or `__constant__` variable.
#[derive(Debug)]
pub struct Variable {
    /// Its name in Rust.
    pub name: &'static str,
    /// Its name in C++.
    pub cuda_name: &'static str,
    /// The file and line of the declaration.
    pub location: (&'static str, u32),
    /// The type of its elements.
    pub element: Type,
    /// The layout of one element.
    pub layout: Layout,
    /// The number of elements, which is 1 if it is no array.
    pub len: usize,
}

impl Variable {
    /// The size of the whole variable.
    pub const fn bytes(&self) -> usize {
        self.layout.size() * self.len
    }
}

impl Signature {
    /// A kernel that uses no variables.
    pub const fn new(
        name: &'static str,
        cuda_name: &'static str,
        location: (&'static str, u32),
        parameters: &'static [Parameter],
    ) -> Self {
        Self {
            name,
            cuda_name,
            location,
            parameters,
            variables: &[],
            unchecked: &[],
            edges: DeclaredEdges::Unspecified,
        }
    }

    /// Sets the variables that it uses.
    pub const fn using(self, variables: &'static [(&'static str, bool)]) -> Self {
        Self { variables, ..self }
    }

    /// Sets the parameters that are marked `#[unchecked]`.
    pub const fn trusting(self, unchecked: &'static [&'static str]) -> Self {
        Self { unchecked, ..self }
    }

    /// Sets what it says about programmatic edges.
    pub const fn with_edges(self, edges: DeclaredEdges) -> Self {
        Self { edges, ..self }
    }

    /// The number of 8-byte words that hold the arguments, if each starts a word.
    pub const fn words(&self) -> usize {
        let mut words = 0;
        let mut rest = self.parameters;
        while let [(_, of), others @ ..] = rest {
            words += of.size().div_ceil(8);
            rest = others;
        }
        words
    }

    /// The number of addresses among the arguments.
    pub const fn slices(&self) -> usize {
        self.pointers(false)
    }

    /// The number of tables among the arguments.
    pub const fn tables(&self) -> usize {
        self.pointers(true)
    }

    const fn pointers(&self, only_tables: bool) -> usize {
        let mut count = 0;
        let mut rest = self.parameters;
        while let [(_, of), others @ ..] = rest {
            count += of.pointers(only_tables);
            rest = others;
        }
        count
    }

    /// A bit for each access of a node that belongs to one of the `named` parameters. The last bit
    /// stands for all further accesses. A table has as many accesses as its caller gives it rows, so from
    /// the first table on, a named parameter sets all the remaining bits.
    pub fn accesses_of(&self, named: &[&str]) -> u64 {
        let mut bits = 0;
        let mut next = 0;
        let mut is_fixed = true;
        for (name, of) in self.parameters {
            is_fixed &= of.pointers(true) == 0;
            let places = match is_fixed {
                true => next..next + of.pointers(false),
                false => next.min(63)..64,
            };
            next = if is_fixed { places.end } else { next };
            if named.contains(name) {
                bits = places.fold(bits, |bits, place| bits | 1 << place.min(63));
            }
        }
        bits
    }

    /// The size of each parameter in bytes.
    pub fn parameter_sizes(&self) -> Vec<usize> {
        self.parameters.iter().map(|(_, of)| of.size()).collect()
    }
}
