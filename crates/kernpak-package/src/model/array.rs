//! Arrays that a package stores: constants, and the data of test cases.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{DType, ImageId, MAX_RANK};

/// Names an array's bytes by their BLAKE3 hash, whatever its type and shape.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ArrayId(pub(crate) ImageId);

impl ArrayId {
    /// The id of `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        Self(ImageId::of(bytes))
    }

    pub(crate) fn of_hashed(hasher: &blake3::Hasher) -> Self {
        Self(ImageId(hasher.finalize().into()))
    }
}

impl fmt::Display for ArrayId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for ArrayId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ArrayId({self})")
    }
}

/// A stored array, whose elements are little-endian and in row-major order. It displays as `f32[8, 200]`.
///
/// [`Package::array_data`](crate::Package::array_data) gives its bytes.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Array {
    /// The type of its elements.
    #[serde(rename = "type")]
    pub dtype: DType,
    /// Its dimensions, outermost first.
    #[serde(default)]
    pub shape: Vec<usize>,
    /// Which bytes it has.
    #[serde(rename = "data")]
    pub id: ArrayId,
}

impl Array {
    /// The bytes that `id` names, as that type and shape.
    pub fn new(dtype: DType, shape: Vec<usize>, id: ArrayId) -> Self {
        Self { dtype, shape, id }
    }

    /// How many bytes it has, unless its shape is more than a buffer can have.
    pub fn byte_len(&self) -> Option<u64> {
        dense_bytes(self.dtype, &self.shape).ok()
    }
}

impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)
    }
}

/// The size of a buffer of that type and shape, or why there can be none.
pub(crate) fn dense_bytes(dtype: DType, shape: &[usize]) -> Result<u64, String> {
    if shape.len() > MAX_RANK {
        return Err(format!("has {} dimensions, but a buffer has at most {MAX_RANK}", shape.len()));
    }
    // An empty axis excuses no other, since strides are made from them all.
    let grow = |bytes: i64, size: &usize| bytes.checked_mul(i64::try_from(*size).ok()?.max(1));
    match shape.iter().try_fold(dtype.bytes().into(), grow) {
        Some(_) if shape.contains(&0) => Ok(0),
        Some(bytes) => Ok(bytes as u64),
        None => Err(format!("is {dtype}{shape:?}, which is too large to address")),
    }
}

/// Some elements of an array's memory, perhaps as another type.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct View {
    /// The type of its elements.
    #[serde(rename = "type")]
    pub dtype: DType,
    /// Its dimensions, outermost first.
    #[serde(default)]
    pub shape: Vec<usize>,
    /// How many elements apart neighbours are, on each axis.
    #[serde(default)]
    pub strides: Vec<usize>,
    /// How many elements of the memory come before its first.
    #[serde(default)]
    pub offset: usize,
}

impl View {
    /// Elements in row-major order, from the start of the memory.
    pub fn dense(dtype: DType, shape: Vec<usize>) -> Self {
        let mut strides = vec![1_usize; shape.len()];
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis].saturating_mul(shape[axis].max(1));
        }
        Self { dtype, shape, strides, offset: 0 }
    }

    /// The bytes from its first element to the end of its last, if they lie within `memory_bytes`.
    /// The error continues a sentence about the view.
    #[doc(hidden)]
    pub fn span(&self, memory_bytes: u64) -> Result<std::ops::Range<u64>, String> {
        let Self { dtype, shape, strides, offset } = self;
        let is_empty = dense_bytes(*dtype, shape)? == 0;
        if strides.len() != shape.len() {
            return Err(format!("has the shape {shape:?}, but the strides {strides:?}"));
        }
        let step = |(size, stride): (&usize, &usize)| size.saturating_sub(1) as u128 * *stride as u128;
        let last = shape.iter().zip(strides).map(step).fold(0, u128::saturating_add);
        let elements = if is_empty { 0 } else { last.saturating_add(1) };
        let (end, width) = (elements.saturating_add(*offset as u128), u64::from(dtype.bytes()));
        match memory_bytes / width {
            held if end <= held.into() => Ok(*offset as u64 * width..end as u64 * width),
            held => Err(format!("reaches over {end} elements of {dtype}, but its memory holds {held}")),
        }
    }
}
