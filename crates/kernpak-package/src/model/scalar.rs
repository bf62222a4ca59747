//! Numbers, and their bits in each [`DType`].

use std::fmt;
use std::str::FromStr;

use super::DType;
use crate::text::SyntaxError;

/// A value, apart from how it is stored.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Number {
    Bool(bool),
    Int(i64),
    /// An integer above `i64::MAX`.
    Large(u64),
    Float(f64),
}

impl Number {
    /// The bits of this value as a `dtype`, zero-extended; `None` if the type cannot hold it.
    ///
    /// Floats round to nearest even. A float never becomes an integer, nor a finite value infinite.
    #[inline]
    #[doc(hidden)]
    pub fn encode(self, dtype: DType) -> Option<u64> {
        match self {
            Self::Bool(_) if dtype.is_float() => None,
            Self::Bool(value) => Some(value.into()),
            _ if dtype.is_float() => encode_float(self.as_f64(), dtype),
            Self::Int(value) => {
                let (least, greatest) = dtype.range();
                (least..=greatest)
                    .contains(&value)
                    .then(|| value as u64 & u64::MAX >> (64 - 8 * dtype.bytes()))
            }
            Self::Large(value) => (dtype == DType::U64).then_some(value),
            Self::Float(_) => None,
        }
    }

    /// The value that the low bits of `bits` stand for in `dtype`.
    #[doc(hidden)]
    pub fn decode(bits: u64, dtype: DType) -> Self {
        let unused = 64 - 8 * dtype.bytes();
        let bits = bits << unused >> unused;
        match (dtype, SmallFloat::of(dtype)) {
            (_, Some(layout)) => Self::Float(layout.decode(bits)),
            (DType::F32, _) => Self::Float(f32::from_bits(bits as u32).into()),
            (DType::F64, _) => Self::Float(f64::from_bits(bits)),
            (DType::Bool, _) => Self::Bool(bits != 0),
            _ if dtype.is_signed() => Self::Int((bits << unused) as i64 >> unused),
            _ => Self::unsigned(bits),
        }
    }

    /// The nearest `f64`.
    #[inline]
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Bool(value) => f64::from(u8::from(value)),
            Self::Int(value) => value as f64,
            Self::Large(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    #[inline]
    fn unsigned(value: u64) -> Self {
        i64::try_from(value).map_or(Self::Large(value), Self::Int)
    }
}

#[inline]
fn encode_float(value: f64, dtype: DType) -> Option<u64> {
    match dtype {
        DType::F64 => Some(value.to_bits()),
        DType::F32 => {
            let narrow = value as f32;
            (narrow.is_finite() || !value.is_finite()).then(|| narrow.to_bits().into())
        }
        _ => SmallFloat::of(dtype)?.encode(value),
    }
}

/// The floats that Rust lacks. Rounding straight from `f64` avoids rounding twice.
#[derive(Clone, Copy)]
struct SmallFloat {
    exponent_bits: u32,
    fraction_bits: u32,
    has_infinity: bool,
}

impl SmallFloat {
    fn of(dtype: DType) -> Option<Self> {
        let (exponent_bits, fraction_bits) = match dtype {
            DType::F16 => (5, 10),
            DType::BF16 => (8, 7),
            DType::F8E4M3 => (4, 3),
            DType::F8E5M2 => (5, 2),
            _ => return None,
        };
        Some(Self { exponent_bits, fraction_bits, has_infinity: dtype != DType::F8E4M3 })
    }

    fn sign_bit(self) -> u64 {
        1 << (self.exponent_bits + self.fraction_bits)
    }

    fn least_exponent(self) -> i32 {
        2 - (1 << (self.exponent_bits - 1))
    }

    /// The first magnitude that is not a finite number.
    fn first_special(self) -> u64 {
        self.sign_bit() - if self.has_infinity { 1 << self.fraction_bits } else { 1 }
    }

    fn encode(self, value: f64) -> Option<u64> {
        let sign = if value.is_sign_negative() { self.sign_bit() } else { 0 };
        if value.is_nan() {
            return Some(self.sign_bit() - 1);
        }
        if value.is_infinite() {
            return self.has_infinity.then(|| sign | self.first_special());
        }
        let exponent = (((value.to_bits() >> 52) & 0x7ff) as i32 - 1023).max(self.least_exponent());
        let steps = (value.abs() * 2_f64.powi(self.fraction_bits as i32 - exponent)).round_ties_even();
        // The implicit leading bit of `steps` carries into the exponent field.
        let magnitude = (((exponent - self.least_exponent()) as u64) << self.fraction_bits) + steps as u64;
        (magnitude < self.first_special()).then_some(sign | magnitude)
    }

    fn decode(self, bits: u64) -> f64 {
        let magnitude = bits & (self.sign_bit() - 1);
        let value = if magnitude < self.first_special() {
            let above_least = (magnitude >> self.fraction_bits).saturating_sub(1);
            let steps = magnitude - (above_least << self.fraction_bits);
            steps as f64 * 2_f64.powi(above_least as i32 + self.least_exponent() - self.fraction_bits as i32)
        } else if self.has_infinity && magnitude == self.first_special() {
            f64::INFINITY
        } else {
            f64::NAN
        };
        if bits & self.sign_bit() == 0 { value } else { -value }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => write!(f, "{value}"),
            Self::Int(value) => write!(f, "{value}"),
            Self::Large(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}

/// A scalar argument. The signature's type decides its bits; its own counts only where the
/// binary gives nothing but a width.
///
/// Its text form is `2.5`, `-3`, `0xff`, `true` or, with a type, `f16:0.125`.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Scalar {
    /// The value.
    pub number: Number,
    /// The type that the caller gave it, if any.
    pub dtype: Option<DType>,
}

impl Scalar {
    /// A value with no type of its own.
    pub fn untyped(number: Number) -> Self {
        Self { number, dtype: None }
    }

    /// The same value as a `dtype`: the way to pass `f16` and the other types that Rust lacks.
    #[must_use]
    pub fn with_type(self, dtype: DType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }
}

macro_rules! scalar_from {
    ($($rust:ty => $dtype:ident, $number:expr;)*) => {$(
        impl From<$rust> for Scalar {
            #[inline]
            fn from(value: $rust) -> Self {
                Self { number: $number(value as _), dtype: Some(DType::$dtype) }
            }
        }
    )*};
}

scalar_from! {
    bool => Bool, Number::Bool;
    i8 => I8, Number::Int;
    i16 => I16, Number::Int;
    i32 => I32, Number::Int;
    i64 => I64, Number::Int;
    isize => I64, Number::Int;
    u8 => U8, Number::Int;
    u16 => U16, Number::Int;
    u32 => U32, Number::Int;
    u64 => U64, Number::unsigned;
    usize => U64, Number::unsigned;
    f32 => F32, Number::Float;
    f64 => F64, Number::Float;
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.dtype {
            Some(dtype) => write!(f, "{dtype}:{}", self.number),
            None => self.number.fmt(f),
        }
    }
}

impl FromStr for Scalar {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let (dtype, value) = match text.split_once(':') {
            Some((dtype, value)) => (Some(dtype.parse::<DType>()?), value),
            None => (None, text),
        };
        let error =
            |problem: String| SyntaxError::new(text.len() - value.len(), format!("`{value}` {problem}"));
        let number = parse_number(value).ok_or_else(|| error("is not a number that fits 64 bits".into()))?;
        match dtype {
            Some(dtype) if number.encode(dtype).is_none() => Err(error(format!("does not fit {dtype}"))),
            _ => Ok(Self { number, dtype }),
        }
    }
}

pub(crate) fn parse_number(text: &str) -> Option<Number> {
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    if let Ok(value) = text.parse() {
        Some(Number::Bool(value))
    } else if let Some(hex) = text.strip_prefix("0x") {
        u64::from_str_radix(hex, 16).ok().map(Number::unsigned)
    } else if let Some(hex) = text.strip_prefix("-0x") {
        0_i64.checked_sub_unsigned(u64::from_str_radix(hex, 16).ok()?).map(Number::Int)
    } else if digits.bytes().all(|byte| byte.is_ascii_digit()) {
        text.parse().map(Number::Int).or_else(|_| text.parse().map(Number::Large)).ok()
    } else {
        let spelled_out = digits.starts_with(|c: char| c.is_ascii_alphabetic());
        text.parse().ok().filter(|value: &f64| value.is_finite() || spelled_out).map(Number::Float)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_half_agrees_with_the_half_crate() {
        for bits in 0..=u16::MAX {
            let cases = [
                (DType::F16, half::f16::from_bits(bits).to_f64()),
                (DType::BF16, half::bf16::from_bits(bits).to_f64()),
            ];
            for (dtype, value) in cases {
                let decoded = Number::decode(bits.into(), dtype).as_f64();
                assert_eq!(decoded.is_nan(), value.is_nan());
                if !value.is_nan() {
                    assert_eq!(decoded.to_bits(), value.to_bits());
                    assert_eq!(Number::Float(value).encode(dtype), Some(bits.into()));
                }
            }
        }
    }

    #[test]
    fn small_floats_round_to_even_and_refuse_to_overflow() {
        let encode = |value, dtype| Number::Float(value).encode(dtype);
        assert_eq!(encode(2049.0, DType::F16), Some(0x6800));
        assert_eq!(encode(2_049.000_000_1, DType::F16), Some(0x6801));
        assert_eq!(encode(65519.0, DType::F16), Some(0x7bff));
        assert_eq!(encode(65520.0, DType::F16), None);
        assert_eq!(encode(448.0, DType::F8E4M3), Some(0x7e));
        assert_eq!(encode(480.0, DType::F8E4M3), None);
        assert_eq!(encode(-57344.0, DType::F8E5M2), Some(0xfb));
        assert_eq!(encode(1e300, DType::F32), None);
        assert_eq!(encode(1e300, DType::BF16), None);
    }

    #[test]
    fn integers_fit_or_fail() {
        assert_eq!(Number::Int(-1).encode(DType::I16), Some(0xffff));
        assert_eq!(Number::Int(-1).encode(DType::U64), None);
        assert_eq!(Number::Int(256).encode(DType::U8), None);
        assert_eq!(Number::Large(u64::MAX).encode(DType::U64), Some(u64::MAX));
        assert_eq!(Number::Float(2.0).encode(DType::I32), None);
        assert_eq!(Number::decode(0xffff, DType::I16), Number::Int(-1));
    }

    #[test]
    fn text_forms() {
        assert_eq!("f32:2.5".parse(), Ok(Scalar::from(2.5_f32)));
        assert_eq!("-3".parse(), Ok(Scalar::untyped(Number::Int(-3))));
        assert_eq!("-0x10".parse(), Ok(Scalar::untyped(Number::Int(-16))));
        assert_eq!("-inf".parse(), Ok(Scalar::untyped(Number::Float(f64::NEG_INFINITY))));
        for bad in ["", "-", "u8:300", "i32:1.5", "1e999", "99999999999999999999", "x.npy"] {
            assert!(bad.parse::<Scalar>().is_err(), "{bad}");
        }
    }
}
