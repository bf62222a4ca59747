//! Element types that a kernel declares: variables, and opaque blocks of bytes.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::DType;
use crate::text::{SyntaxError, is_identifier, stored_as_text};

/// The type of a buffer's elements, as a signature writes it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ElementType {
    /// `f32`.
    Plain(DType),
    /// `T` or `q4`: one of the kernel's [`types`](crate::Kernel::types).
    Named(String),
}

impl ElementType {
    /// The type, unless it is one that a kernel declares.
    pub fn dtype(&self) -> Option<DType> {
        match self {
            Self::Plain(dtype) => Some(*dtype),
            Self::Named(_) => None,
        }
    }
}

impl From<DType> for ElementType {
    fn from(dtype: DType) -> Self {
        Self::Plain(dtype)
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plain(dtype) => dtype.fmt(f),
            Self::Named(name) => f.pad(name),
        }
    }
}

impl FromStr for ElementType {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        match text.parse() {
            Err(_) if is_identifier(text) => Ok(Self::Named(text.into())),
            parsed => parsed.map(Self::Plain),
        }
    }
}

stored_as_text!(ElementType);

/// What a name among a kernel's [`types`](crate::Kernel::types) stands for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TypeDef {
    /// A variable, which each call sets to one of these plain or opaque types.
    OneOf(Vec<ElementType>),
    /// A block of bytes, such as 32 quantized weights. Byte arrays are passed for it.
    Opaque(Opaque),
}

/// An element of which only the size is known.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Opaque {
    /// Its size.
    pub bytes: u32,
    /// What a buffer's address must be a multiple of.
    pub align: u32,
}

impl Opaque {
    /// A block with the strictest alignment that a C struct of its size can have, up to 16.
    pub fn new(bytes: u32) -> Self {
        Self { bytes, align: 1 << bytes.trailing_zeros().min(4) }
    }
}
