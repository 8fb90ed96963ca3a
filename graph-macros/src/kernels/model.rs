//! A block of kernel declarations.

use crate::support::source_text;
use proc_macro2::Ident;
use syn::{Attribute, Expr, LitStr, Type, Visibility};

#[derive(Default)]
pub struct Options {
    pub origin: Option<(Origin, Given)>,
    pub headers: Vec<LitStr>,
    pub include_dirs: Vec<LitStr>,
    pub compiler_options: Vec<LitStr>,
    pub dynamic_parallelism: bool,
    pub module: Option<Ident>,
}

pub enum Given {
    /// A path, or the code itself for [`Origin::Code`].
    Literal(LitStr),
    /// The PTX or the cubin itself.
    Expression(Expr),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Source,
    Code,
    Ptx,
    Cubin,
}

#[derive(Default)]
pub struct Block {
    /// The block's own attributes, other than its documentation.
    pub attributes: Vec<Attribute>,
    pub kernels: Vec<Kernel>,
    pub variables: Vec<Variable>,
}

/// What kernels and variables have in common.
pub struct Item {
    /// The attributes that the macro does not consume.
    pub attributes: Vec<Attribute>,
    pub visibility: Visibility,
    pub name: Ident,
    pub cuda_name: Option<LitStr>,
}

pub struct Variable {
    pub item: Item,
    pub element: Type,
    /// `None` for a single value.
    pub len: Option<Expr>,
}

pub struct Kernel {
    pub item: Item,
    pub is_safe: bool,
    pub parameters: Vec<Parameter>,
    pub requirements: Vec<Expr>,
    /// Each key of `#[launch]` with its value.
    pub launch: Vec<(Ident, Expr)>,
    pub twin: Option<Twin>,
    /// The symbols that it uses, each with whether it writes that symbol.
    pub variables: Vec<(Ident, bool)>,
    pub edges: Option<Edges>,
}

pub enum Edges {
    Plain,
    /// It has its own wait, and reads these parameters before the wait.
    Own(Vec<Ident>),
}

pub struct Twin {
    pub function: Expr,
    pub takes_geometry: bool,
}

pub struct Parameter {
    pub name: Ident,
    /// As written, which is also how the twin takes it.
    pub declared: Type,
    pub passing: Passing,
    pub is_unchecked: bool,
}

pub enum Passing {
    Value,
    /// The slices that it is the length of.
    Length(Vec<Ident>),
    /// `&[&[T]]` or `&mut [&mut [T]]`.
    Table {
        element: Type,
        is_written: bool,
    },
    Pointer {
        mode: Mode,
        element: Type,
        is_optional: bool,
        /// Declared as `&T`, for a slice of exactly one element.
        is_single: bool,
        is_pinned: bool,
        /// The parameter whose slice it gets, so that callers pass none for it.
        same_as: Option<Ident>,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Read,
    Write,
    Atomic,
    RawRead,
    RawWrite,
}

impl Parameter {
    /// Whether it is declared as a number or a `bool`.
    pub fn is_number(&self) -> bool {
        const NUMBERS: &str = "u8 u16 u32 u64 usize i8 i16 i32 i64 isize f32 f64 bool";
        let declared = source_text(&self.declared);
        NUMBERS.split(' ').any(|number| number == declared)
    }

    /// Whether callers pass a slice or a table for it.
    pub fn has_length(&self) -> bool {
        matches!(
            self.passing,
            Passing::Pointer { same_as: None, .. } | Passing::Table { .. }
        )
    }
}

impl Item {
    pub fn configurations(&self) -> impl Iterator<Item = &Attribute> {
        let attributes = self.attributes.iter();
        attributes.filter(|attribute| attribute.path().is_ident("cfg"))
    }
}

impl Kernel {
    pub fn launches_with(&self, key: &str) -> bool {
        self.launch.iter().any(|(given, _)| given == key)
    }

    pub fn parameter(&self, name: &Ident) -> Option<&Parameter> {
        self.parameters
            .iter()
            .find(|parameter| parameter.name == *name)
    }
}
