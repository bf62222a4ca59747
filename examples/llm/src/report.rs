//! How far a result may be from its reference, and how far it is.

use std::fmt;

use half::{bf16, f16};
use kernpak::DType;

/// The most that one float32 operation is off by, relative to its result, in any rounding mode.
pub const F32_STEP: f64 = f32::EPSILON as f64;

/// The relative error of adding `terms` floats in any order, and of a few operations around that.
/// Roundings mostly cancel, so it grows with the square root.
pub fn sum_error(terms: usize) -> f64 {
    (8.0 + (terms as f64).sqrt()) * F32_STEP
}

/// One element of a reference.
#[derive(Clone, Copy)]
pub struct Expected {
    pub value: f64,
    /// The absolute error that float32 arithmetic may add before the result is stored.
    pub slack: f64,
}

impl Expected {
    /// Storing costs up to one step of the type, as Vulkan may round towards zero, and may flush a
    /// subnormal. Zero is stored exactly.
    fn tolerance(self, dtype: DType) -> f64 {
        let (step, least_normal) = match dtype {
            DType::F16 => (f16::EPSILON.into(), f16::MIN_POSITIVE.into()),
            DType::BF16 => (bf16::EPSILON.into(), bf16::MIN_POSITIVE.into()),
            _ => (F32_STEP, f32::MIN_POSITIVE.into()),
        };
        let size = self.value.abs();
        let may_flush = size > 0.0 && size - self.slack < least_normal;
        self.slack + if may_flush { least_normal } else { step * size }
    }
}

/// What came of one case. It displays as a line.
#[derive(Debug)]
pub struct Report {
    /// The kernel's name.
    pub kernel: String,
    /// The label of the variant that took the call.
    pub variant: String,
    case: String,
    /// The element that used the most of its tolerance.
    worst: Element,
}

#[derive(Debug, Default)]
struct Element {
    index: usize,
    found: f64,
    expected: f64,
    /// Its error over its tolerance; infinite for a NaN.
    share: f64,
}

impl Report {
    pub(crate) fn new(
        kernel: &str,
        variant: &str,
        case: String,
        dtype: DType,
        found: &[f64],
        expected: &[Expected],
    ) -> Self {
        assert_eq!(found.len(), expected.len(), "the reference for {kernel} of {case} has the wrong size");
        let elements = found.iter().zip(expected).enumerate().map(|(index, (&found, expected))| {
            let share = match (found - expected.value).abs() {
                0.0 => 0.0,
                error if error.is_nan() => f64::INFINITY,
                error => error / expected.tolerance(dtype),
            };
            Element { index, found, expected: expected.value, share }
        });
        let worst = elements.max_by(|a, b| a.share.total_cmp(&b.share)).unwrap_or_default();
        Self { kernel: kernel.into(), variant: variant.into(), case, worst }
    }

    /// Whether every element is within its tolerance.
    pub fn is_right(&self) -> bool {
        self.worst.share <= 1.0
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kernel, variant, case, worst: Element { index, found, expected, share } } = self;
        let (verdict, error) = (if self.is_right() { "ok" } else { "MISS" }, (found - expected).abs());
        write!(
            f,
            "{verdict:4} {kernel:8} {variant:18} error {error:7.1e} ({share:.2} of tolerance)  {case}"
        )?;
        if !self.is_right() {
            write!(f, ": element {index} is {found}, but should be {expected}")?;
        }
        Ok(())
    }
}
