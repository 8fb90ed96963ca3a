//! The layout of what kernels take, as it is compared with C++.

/// The type of a parameter, a field or an element.
#[derive(Clone, Copy, Debug)]
pub enum Type {
    /// A number or a `bool`.
    Scalar {
        /// Its name in Rust.
        name: &'static str,
        /// The letter that `source/signature_check.hpp` gives C++ types of the same kind.
        class: char,
        /// In bytes.
        size: usize,
    },
    /// An array, which may also stand for a vector type such as `float4`.
    Array {
        /// The type of its elements.
        element: &'static Type,
        /// Their number.
        len: usize,
    },
    /// The address of a slice, or of a table if the elements are pointers too.
    Pointer {
        /// Whether the kernel only reads the elements.
        is_const: bool,
        /// The type of the elements.
        element: &'static Type,
    },
    /// A struct with C's layout.
    Struct {
        /// Its name in Rust.
        name: &'static str,
        /// In bytes, with any padding.
        size: usize,
        /// In the order of their offsets.
        fields: &'static [Field],
    },
}

/// A field's name, offset and type.
pub type Field = (&'static str, usize, Type);

impl Type {
    /// The size in bytes.
    pub const fn size(&self) -> usize {
        match *self {
            Self::Scalar { size, .. } | Self::Struct { size, .. } => size,
            Self::Array { element, len } => element.size() * len,
            Self::Pointer { .. } => 8,
        }
    }

    /// How many addresses a value holds, or how many addresses of tables.
    pub const fn pointers(&self, only_tables: bool) -> usize {
        match *self {
            Self::Scalar { .. } => 0,
            Self::Pointer { element, .. } => {
                (!only_tables || matches!(element, Self::Pointer { .. })) as usize
            }
            Self::Array { element, len } => element.pointers(only_tables) * len,
            Self::Struct { mut fields, .. } => {
                let mut count = 0;
                while let [(_, _, of), rest @ ..] = fields {
                    count += of.pointers(only_tables);
                    fields = rest;
                }
                count
            }
        }
    }

    /// The number of bytes that are not padding.
    pub fn filled(&self) -> usize {
        match *self {
            Self::Array { element, len } => element.filled() * len,
            Self::Struct { fields, .. } => fields.iter().map(|field| field.2.filled()).sum(),
            _ => self.size(),
        }
    }
}

impl std::fmt::Display for Type {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Scalar { name, .. } | Self::Struct { name, .. } => f.write_str(name),
            Self::Array { element, len } => write!(f, "[{element}; {len}]"),
            Self::Pointer {
                is_const: true,
                element,
            } => write!(f, "&[{element}]"),
            Self::Pointer { element, .. } => write!(f, "&mut [{element}]"),
        }
    }
}

/// The offset of a field in a C++ struct whose `fields` have these sizes and alignments. One past
/// the last field gives that field's end.
pub const fn field_offset(fields: &[(usize, usize)], field: usize) -> usize {
    let mut offset = 0usize;
    let mut index = 0;
    while index < fields.len() {
        let (size, align) = fields[index];
        offset = offset.next_multiple_of(align);
        if index == field {
            break;
        }
        offset += size;
        index += 1;
    }
    offset
}

/// The alignment of a C++ struct, which is `least` or more.
pub const fn struct_align(fields: &[(usize, usize)], least: usize) -> usize {
    match fields {
        [] => least,
        [(_, align), rest @ ..] => struct_align(rest, if *align > least { *align } else { least }),
    }
}
