//! Holding a result against what was expected.

use std::fmt;

use kernpak_package::{DType, Number};

use super::HostArray;

/// The outcome, which displays as a sentence about the result.
pub struct Comparison<'a> {
    found: &'a HostArray,
    expected: &'a HostArray,
    tolerance: f64,
    differences: Option<Differences>,
}

struct Differences {
    count: usize,
    first: usize,
    /// The position and size of the widest gap.
    worst: (usize, f64),
}

impl<'a> Comparison<'a> {
    /// Compares shapes and values. The element types may differ.
    pub fn new(found: &'a HostArray, expected: &'a HostArray, tolerance: Option<f64>) -> Self {
        let tolerance = tolerance.unwrap_or(match found.dtype.is_float() {
            true => default_tolerance(found.dtype).max(default_tolerance(expected.dtype)),
            false => 0.0,
        });
        let mut differences = None;
        let length = if found.shape == expected.shape { found.count() } else { 0 };
        for index in 0..length {
            let Some(gap) = excessive_gap(found.get(index), expected.get(index), tolerance) else {
                continue;
            };
            let seen = differences.get_or_insert(Differences { count: 0, first: index, worst: (index, gap) });
            seen.count += 1;
            if gap > seen.worst.1 {
                seen.worst = (index, gap);
            }
        }
        Self { found, expected, tolerance, differences }
    }

    pub fn matches(&self) -> bool {
        self.found.shape == self.expected.shape && self.differences.is_none()
    }

    /// The first and the worst difference.
    pub fn details(&self) -> Vec<String> {
        let Some(Differences { first, worst: (worst, _), .. }) = self.differences else { return Vec::new() };
        let describe = |(which, index): (&str, usize)| {
            let (found, expected) = (self.found.show(index), self.expected.show(index));
            format!(
                "{which} at {:?}: found {found}, expected {expected}",
                coordinates(index, &self.found.shape)
            )
        };
        [("first", first), ("worst", worst)].map(describe).into()
    }
}

impl fmt::Display for Comparison<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { found, expected, tolerance, .. } = self;
        let elements = format!("{} element{}", found.count(), if found.count() == 1 { "" } else { "s" });
        match &self.differences {
            _ if found.shape != expected.shape => return write!(f, "it is {found}, but expected {expected}"),
            Some(differences) => write!(f, "{} of {elements}", differences.count)?,
            None => f.write_str(&elements)?,
        }
        if *tolerance == 0.0 {
            f.write_str(", compared exactly")
        } else {
            write!(f, ", tolerance {tolerance:e}")
        }
    }
}

/// Enough for the rounding of a few operations in another order.
fn default_tolerance(dtype: DType) -> f64 {
    match dtype {
        DType::F64 => 1e-12,
        DType::F32 => 1e-5,
        DType::F16 => 2e-3,
        DType::BF16 => 2e-2,
        DType::F8E4M3 => 0.125,
        DType::F8E5M2 => 0.25,
        _ => 0.0,
    }
}

/// `|found - expected|`, if that is more than `tolerance + tolerance * |expected|`.
fn excessive_gap(found: Number, expected: Number, tolerance: f64) -> Option<f64> {
    let (a, b) = (found.as_f64(), expected.as_f64());
    if !a.is_finite() || !b.is_finite() {
        return (a != b && !(a.is_nan() && b.is_nan())).then_some(f64::INFINITY);
    }
    let allowed = tolerance + tolerance * b.abs();
    match whole(found).zip(whole(expected)).map(|(a, b)| a.abs_diff(b)) {
        Some(gap) => (gap > allowed as u128).then_some(gap as f64),
        None => Some((a - b).abs()).filter(|gap| *gap > allowed),
    }
}

/// Integers stay out of `f64`, which has only 53 bits for them.
fn whole(number: Number) -> Option<i128> {
    match number {
        Number::Int(value) => Some(value.into()),
        Number::Large(value) => Some(value.into()),
        _ => Some(number.as_f64())
            .filter(|value| value.fract() == 0.0 && value.abs() < 1e30)
            .map(|value| value as i128),
    }
}

fn coordinates(mut index: usize, shape: &[usize]) -> Vec<usize> {
    let mut position = shape.to_vec();
    for size in position.iter_mut().rev() {
        (*size, index) = (index % *size, index / *size);
    }
    position
}
