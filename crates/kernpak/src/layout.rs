//! The type, shape and strides of a buffer, and the arithmetic of views.

use std::fmt;
use std::ops::{Bound, RangeBounds, RangeInclusive};

use kernpak_package::plan::Element;
use kernpak_package::{DType, MAX_RANK};

use crate::hash::mix;
use crate::{Error, Result};

/// A set of types, ranks and densities, a bit each, so that one step checks all three.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Traits(u64);

impl Traits {
    /// Admits no layout.
    pub const NONE: Self = Self(0);
    /// That of a package's constant. No set has it, so such an argument always gets a further look.
    const CONSTANT: u64 = 1 << 14;

    pub fn new(dtypes: impl IntoIterator<Item = DType>, ranks: RangeInclusive<u8>, strided: bool) -> Self {
        let bits = dtypes.into_iter().map(|dtype| 16 + dtype as u8).chain(ranks);
        Self(bits.fold(u64::from(strided) << 15, |all, bit| all | 1 << bit))
    }

    #[inline]
    pub fn admits(self, layout: &Layout) -> bool {
        layout.traits.0 & !self.0 == 0
    }
}

/// Stands for all of a buffer but its device and address.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Key([u64; 2]);

impl Key {
    #[inline]
    pub fn digest(self) -> u64 {
        self.0[0] ^ self.0[1]
    }

    /// Whether an equal key means an equal layout. If not, it still means the same type and rank.
    #[inline]
    pub fn is_exact(self) -> bool {
        self.0[0] & 1 == 1
    }

    /// A dense layout is spelled out in the key, if it fits. Any other is hashed.
    pub fn new(layout: &Layout, addressable: bool) -> Self {
        let bits = 112 / u32::from(layout.rank.max(1));
        let sizes = layout.shape().iter().try_fold(0_u128, |sizes, &size| {
            ((size as u128) < 1 << bits).then_some(sizes << bits | size as u128)
        });
        let flags = u8::from(layout.is_constant()) << 7 | layout.rank << 2 | u8::from(addressable) << 1;
        let kind = u16::from_le_bytes([flags, layout.dtype as u8]);
        // Being dense is not enough: it says nothing of the stride of an axis with one element.
        match sizes.filter(|_| layout.has_row_major_strides()) {
            Some(sizes) => {
                let key = sizes << 16 | u128::from(kind | 1);
                Self([key as u64, (key >> 64) as u64])
            }
            None => {
                let values = layout.shape().iter().chain(layout.strides());
                Self([kind.into(), values.fold(0, |hash, value| mix(hash, *value as u64))])
            }
        }
    }
}

/// Dimensions and strides, filled from the right as their registers are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Axes {
    pub shape: [usize; MAX_RANK],
    pub strides: [usize; MAX_RANK],
}

/// Every size here fits an `i64`, which is what expressions compute with.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Layout {
    traits: Traits,
    pub dtype: DType,
    /// The same type, as a register holds it.
    pub element: Element,
    pub rank: u8,
    /// Whether the elements are in row-major order with no gaps.
    pub dense: bool,
    pub count: usize,
    /// From the start of the first element to the end of the last.
    pub bytes: u64,
    pub axes: Axes,
}

impl Layout {
    pub fn dense(dtype: DType, shape: &[usize]) -> Result<Self> {
        let mut strides = [1_usize; MAX_RANK];
        let strides = &mut strides[..shape.len().min(MAX_RANK)];
        for axis in (1..strides.len()).rev() {
            strides[axis - 1] = strides[axis].saturating_mul(shape[axis].max(1));
        }
        Self::strided(dtype, shape, strides)
    }

    /// Whether it is that of a package's constant, or of a view of one.
    pub fn is_constant(&self) -> bool {
        self.traits.0 & Traits::CONSTANT != 0
    }

    pub fn into_constant(self) -> Self {
        Self { traits: Traits(self.traits.0 | Traits::CONSTANT), ..self }
    }

    /// Equal constants share their memory, and the package's code relies on their values.
    pub fn require_writable(&self) -> Result<()> {
        match self.is_constant() {
            true => Err(Error::invalid("a package's constant cannot be written; make a copy")),
            false => Ok(()),
        }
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
        let mut axes = Axes { shape: [1; _], strides: [0; _] };
        axes.shape[MAX_RANK - rank..].copy_from_slice(shape);
        axes.strides[MAX_RANK - rank..].copy_from_slice(strides);
        let (rank, element) = (rank as u8, Element::plain(dtype));
        Ok(Self {
            traits: Traits::new([dtype], rank..=rank, !dense),
            dtype,
            element,
            rank,
            dense,
            count,
            bytes,
            axes,
        })
    }

    /// Where its first axis is in `axes`.
    #[inline]
    fn first(&self) -> usize {
        MAX_RANK.saturating_sub(self.rank.into())
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.axes.shape[self.first()..]
    }

    #[inline]
    pub fn strides(&self) -> &[usize] {
        &self.axes.strides[self.first()..]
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
        let mut shape = self.axes.shape;
        shape[self.first() + axis] = end - start;
        let layout = Self::strided(self.dtype, &shape[self.first()..], self.strides())?;
        let skipped = if layout.count == 0 { 0 } else { start * self.strides()[axis] };
        Ok((layout, skipped as u64 * u64::from(self.dtype.bytes())))
    }

    pub fn transpose(&self, a: usize, b: usize) -> Result<Self> {
        self.require_axis(a.max(b))?;
        let mut swapped = *self;
        swapped.axes.shape[self.first()..].swap(a, b);
        swapped.axes.strides[self.first()..].swap(a, b);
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
        assert!(Key::new(&matrix, true).is_exact() && !Key::new(&others[4], true).is_exact());
        assert!(!Key::new(&Layout::strided(DType::I8, &[4], &[2]).unwrap(), true).is_exact());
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
