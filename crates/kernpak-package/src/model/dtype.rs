//! The types of scalars and of buffer elements.

use std::fmt;
use std::str::FromStr;

use crate::text::{SyntaxError, did_you_mean, stored_as_text};

/// The type of a scalar or of a buffer's elements.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum DType {
    /// One byte, 0 or 1.
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    BF16,
    F32,
    F64,
    /// The 8-bit float with no infinities, whose largest value is 448.
    F8E4M3,
    F8E5M2,
}

/// Each type's own name, then the names that other tools give it.
const NAMES: [(DType, &[&str]); 15] = [
    (DType::Bool, &["bool"]),
    (DType::I8, &["i8", "int8"]),
    (DType::I16, &["i16", "int16"]),
    (DType::I32, &["i32", "int32"]),
    (DType::I64, &["i64", "int64"]),
    (DType::U8, &["u8", "uint8"]),
    (DType::U16, &["u16", "uint16"]),
    (DType::U32, &["u32", "uint32"]),
    (DType::U64, &["u64", "uint64"]),
    (DType::F16, &["f16", "fp16", "float16", "half"]),
    (DType::BF16, &["bf16", "bfloat16"]),
    (DType::F32, &["f32", "fp32", "float32"]),
    (DType::F64, &["f64", "fp64", "float64", "double"]),
    (DType::F8E4M3, &["f8e4m3", "f8e4m3fn", "fp8e4nv", "float8_e4m3fn"]),
    (DType::F8E5M2, &["f8e5m2", "fp8e5", "float8_e5m2"]),
];

impl DType {
    /// The type whose discriminant is `index`.
    pub(crate) fn at(index: usize) -> Option<Self> {
        NAMES.get(index).map(|(dtype, _)| *dtype)
    }

    /// The size of one value.
    #[inline]
    pub const fn bytes(self) -> u32 {
        match self {
            Self::Bool | Self::I8 | Self::U8 | Self::F8E4M3 | Self::F8E5M2 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    /// Whether this is a floating-point type.
    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64 | Self::F8E4M3 | Self::F8E5M2)
    }

    /// Whether this is a signed integer type.
    #[inline]
    pub const fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// The integer type of that size, if there is one.
    #[doc(hidden)]
    pub const fn integer(bytes: u32, signed: bool) -> Option<Self> {
        Some(match (bytes, signed) {
            (1, true) => Self::I8,
            (2, true) => Self::I16,
            (4, true) => Self::I32,
            (8, true) => Self::I64,
            (1, false) => Self::U8,
            (2, false) => Self::U16,
            (4, false) => Self::U32,
            (8, false) => Self::U64,
            _ => return None,
        })
    }

    /// Whether code that declares a buffer of `slot` can mean this type. The types that shader
    /// languages lack travel as the unsigned integer of their size.
    pub(crate) fn travels_as(self, slot: Self) -> bool {
        self == slot
            || matches!(
                (self, slot),
                (Self::BF16, Self::U16) | (Self::F8E4M3 | Self::F8E5M2 | Self::Bool, Self::U8)
            )
    }

    /// The least and greatest `i64` that an integer type or `bool` holds.
    #[inline]
    #[doc(hidden)]
    pub const fn range(self) -> (i64, i64) {
        let bits = self.bytes() * 8;
        match self {
            Self::Bool => (0, 1),
            Self::U64 => (0, i64::MAX),
            _ if self.is_signed() => (i64::MIN >> (64 - bits), i64::MAX >> (64 - bits)),
            _ => (0, (u64::MAX >> (64 - bits)) as i64),
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(NAMES[*self as usize].1[0])
    }
}

impl FromStr for DType {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let found = NAMES.iter().find(|(_, names)| names.iter().any(|name| name.eq_ignore_ascii_case(text)));
        found.map(|(dtype, _)| *dtype).ok_or_else(|| {
            let hint = match text {
                // Their width differs between C and NumPy.
                "float" => "; write `f32` or `f64`".into(),
                "int" | "long" => "; write `i32` or `i64`".into(),
                _ => did_you_mean(text, NAMES.iter().flat_map(|(_, names)| names.iter())),
            };
            SyntaxError::new(0, format!("unknown type `{text}`{hint}"))
        })
    }
}

stored_as_text!(DType);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_its_type() {
        for (dtype, names) in NAMES {
            assert_eq!(dtype.to_string(), names[0]);
            for name in names {
                assert_eq!(name.to_uppercase().parse(), Ok(dtype));
            }
        }
    }

    #[test]
    fn ranges_are_those_of_the_rust_types() {
        assert_eq!(DType::I8.range(), (-128, 127));
        assert_eq!(DType::U32.range(), (0, u32::MAX.into()));
        assert_eq!(DType::I64.range(), (i64::MIN, i64::MAX));
    }
}
