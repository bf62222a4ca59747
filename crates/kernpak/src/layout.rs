//! The type, shape and strides of a buffer, and the arithmetic of views.

use std::fmt;
use std::ops::{Bound, RangeBounds};
use std::sync::atomic::{AtomicU64, Ordering};

use kernpak_package::{DType, MAX_RANK};

use crate::{Error, Result};

/// A layout's type, rank and density as one number, to be compared at once.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Form(u32);

impl Form {
    /// That of no layout.
    pub const NONE: Self = Self(u32::MAX);

    pub fn new(dtype: DType, rank: u8, dense: bool) -> Self {
        Self(u32::from_le_bytes([dtype as u8, rank, dense.into(), 0]))
    }
}

/// Two buffers with equal keys are alike in all but their device and address.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Key([u64; 2]);

impl Key {
    #[inline]
    pub fn digest(self) -> u64 {
        self.0[0] ^ self.0[1]
    }

    /// A dense layout is spelled out in the key, if it fits. Any other gets a key of its own.
    pub fn new(layout: &Layout, addressable: bool) -> Self {
        static UNIQUE: AtomicU64 = AtomicU64::new(0);
        let bits = 112 / u32::from(layout.rank.max(1));
        let sizes = layout.shape().iter().try_fold(0_u128, |sizes, &size| {
            ((size as u128) < 1 << bits).then_some(sizes << bits | size as u128)
        });
        // Being dense is not enough: it says nothing of the stride of an axis with one element.
        let is_plain = layout.has_row_major_strides();
        match sizes.filter(|_| is_plain) {
            Some(sizes) => {
                let form = u16::from_le_bytes([
                    layout.dtype as u8,
                    layout.rank << 2 | u8::from(addressable) << 1 | 1,
                ]);
                let key = sizes << 16 | u128::from(form);
                Self([key as u64, (key >> 64) as u64])
            }
            None => Self([0, UNIQUE.fetch_add(1, Ordering::Relaxed)]),
        }
    }
}

/// Every size here fits an `i64`, which is what expressions compute with.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Layout {
    pub form: Form,
    pub dtype: DType,
    pub rank: u8,
    /// Whether the elements are in row-major order with no gaps.
    pub dense: bool,
    pub count: usize,
    /// From the start of the first element to the end of the last.
    pub bytes: u64,
    shape: [usize; MAX_RANK],
    strides: [usize; MAX_RANK],
}

impl Layout {
    pub fn dense(dtype: DType, shape: &[usize]) -> Result<Self> {
        let mut strides = vec![1_usize; shape.len()];
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis].saturating_mul(shape[axis].max(1));
        }
        Self::strided(dtype, shape, &strides)
    }

    pub fn strided(dtype: DType, shape: &[usize], strides: &[usize]) -> Result<Self> {
        let rank = shape.len();
        if rank > MAX_RANK {
            return Err(Error::invalid(format!("a buffer has at most {MAX_RANK} dimensions, not {rank}")));
        }
        if strides.len() != rank {
            return Err(Error::invalid(format!(
                "{} strides were given for {rank} dimensions",
                strides.len()
            )));
        }
        let (count, bytes) = measure(dtype, shape, strides)
            .ok_or_else(|| Error::invalid(format!("{dtype}{shape:?} is too large to address")))?;
        let mut step = 1;
        let dense = count == 0
            || shape.iter().zip(strides).rev().all(|(&size, &stride)| {
                let fits = size == 1 || stride == step;
                step *= size;
                fits
            });
        let mut layout = Self {
            form: Form::new(dtype, rank as u8, dense),
            dtype,
            rank: rank as u8,
            dense,
            count,
            bytes,
            shape: [0; _],
            strides: [0; _],
        };
        layout.shape[..rank].copy_from_slice(shape);
        layout.strides[..rank].copy_from_slice(strides);
        Ok(layout)
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape[..self.rank.into()]
    }

    #[inline]
    pub fn strides(&self) -> &[usize] {
        &self.strides[..self.rank.into()]
    }

    /// Those past its rank are zero.
    #[inline]
    pub fn first_two_sizes(&self) -> [i64; 2] {
        [self.shape[0] as i64, self.shape[1] as i64]
    }

    fn has_row_major_strides(&self) -> bool {
        let mut step = 1_usize;
        self.shape().iter().zip(self.strides()).rev().all(|(size, stride)| {
            let next = step.saturating_mul((*size).max(1));
            *stride == std::mem::replace(&mut step, next)
        })
    }

    pub fn require_dense(&self, action: &str) -> Result<()> {
        if self.dense {
            Ok(())
        } else {
            Err(Error::invalid(format!("cannot {action} {self}, which is not dense")))
        }
    }

    fn require_axis(&self, axis: usize) -> Result<usize> {
        self.shape().get(axis).copied().ok_or_else(|| Error::invalid(format!("{self} has no axis {axis}")))
    }

    /// The part of `axis` in `range`, and the bytes that come before it.
    pub fn narrow(&self, axis: usize, range: impl RangeBounds<usize>) -> Result<(Self, u64)> {
        let size = self.require_axis(axis)?;
        let start = match range.start_bound() {
            Bound::Included(start) => *start,
            Bound::Excluded(start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(end) => end.saturating_add(1),
            Bound::Excluded(end) => *end,
            Bound::Unbounded => size,
        };
        if start > end || end > size {
            return Err(Error::invalid(format!("the range {start}..{end} is outside axis {axis} of {self}")));
        }
        let mut shape = self.shape;
        shape[axis] = end - start;
        let layout = Self::strided(self.dtype, &shape[..self.rank.into()], self.strides())?;
        let skipped = if layout.count == 0 { 0 } else { start * self.strides[axis] };
        Ok((layout, skipped as u64 * u64::from(self.dtype.bytes())))
    }

    pub fn transpose(&self, a: usize, b: usize) -> Result<Self> {
        self.require_axis(a.max(b))?;
        let mut swapped = *self;
        swapped.shape.swap(a, b);
        swapped.strides.swap(a, b);
        Self::strided(self.dtype, swapped.shape(), swapped.strides())
    }

    pub fn reinterpret(&self, dtype: DType, shape: &[usize]) -> Result<Self> {
        self.require_dense("reshape")?;
        let layout = Self::dense(dtype, shape)?;
        if layout.bytes != self.bytes {
            let (from, to) = (self.bytes, layout.bytes);
            return Err(Error::invalid(format!(
                "cannot view {self} ({from} bytes) as {layout} ({to} bytes)"
            )));
        }
        Ok(layout)
    }
}

fn measure(dtype: DType, shape: &[usize], strides: &[usize]) -> Option<(usize, u64)> {
    let signed = |value: &usize| i64::try_from(*value).ok();
    let (mut count, mut last) = (1_i64, 0_i64);
    for (size, stride) in shape.iter().zip(strides) {
        count = count.checked_mul(signed(size)?)?;
        last = last.checked_add((signed(size)? - 1).max(0).checked_mul(signed(stride)?)?)?;
    }
    let bytes = if count == 0 { 0 } else { last.checked_add(1)?.checked_mul(dtype.bytes().into())? };
    Some((count.try_into().ok()?, bytes as u64))
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape())?;
        if self.dense { Ok(()) } else { write!(f, " strides{:?}", self.strides()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn views_know_their_extent_and_density() {
        let matrix = Layout::dense(DType::F32, &[4, 6]).unwrap();
        let describe = |(layout, skipped): (Layout, u64)| (layout.to_string(), layout.bytes, skipped);
        assert_eq!(describe(matrix.narrow(0, 1..3).unwrap()), ("f32[2, 6]".into(), 48, 24));
        assert_eq!(describe(matrix.narrow(1, 2..).unwrap()), ("f32[4, 4] strides[6, 1]".into(), 88, 8));
        assert_eq!(describe(matrix.narrow(0, 4..).unwrap()), ("f32[0, 6]".into(), 0, 0));
        assert_eq!(matrix.transpose(0, 1).unwrap().to_string(), "f32[6, 4] strides[1, 6]");
        assert!(Layout::dense(DType::F32, &[1, 6]).unwrap().transpose(0, 1).unwrap().dense);
        assert_eq!(Layout::dense(DType::F64, &[]).unwrap().bytes, 8);
    }

    #[test]
    fn keys_are_equal_only_for_equal_layouts() {
        let dense = |dtype, shape: &[usize]| Layout::dense(dtype, shape).unwrap();
        let matrix = dense(DType::F32, &[1, 6]);
        assert_eq!(Key::new(&matrix, true), Key::new(&matrix, true));
        let others = [
            dense(DType::I32, &[1, 6]),
            dense(DType::F32, &[6]),
            dense(DType::F32, &[6, 1]),
            dense(DType::F32, &[0, 1, 6]),
            dense(DType::F32, &[0, (1 << 56) + 6]),
            Layout::strided(DType::F32, &[1, 6], &[9, 1]).unwrap(),
        ];
        for key in others.iter().map(|other| Key::new(other, true)).chain([Key::new(&matrix, false)]) {
            assert_ne!(key, Key::new(&matrix, true));
        }
    }

    #[test]
    fn impossible_views_are_errors() {
        let matrix = Layout::dense(DType::F32, &[4, 6]).unwrap();
        let message = |result: Result<Layout>| result.unwrap_err().to_string();
        assert_eq!(
            message(matrix.narrow(0, ..5).map(|view| view.0)),
            "the range 0..5 is outside axis 0 of f32[4, 6]"
        );
        assert_eq!(message(matrix.transpose(0, 2)), "f32[4, 6] has no axis 2");
        assert!(message(Layout::dense(DType::F32, &[1 << 40, 1 << 40])).ends_with("is too large to address"));
    }
}
