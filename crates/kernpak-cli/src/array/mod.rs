//! Arrays on the host, and the files that hold them.

pub mod compare;
mod npy;
mod tensors;

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use kernpak::DType;
use kernpak_package::Number;

use crate::text::list;

/// Little-endian elements in row-major order.
pub struct Array {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

impl Array {
    pub fn new(dtype: DType, shape: Vec<usize>, bytes: Vec<u8>) -> Result<Self> {
        let array = Self { dtype, shape, bytes };
        let wanted =
            array.shape.iter().try_fold(dtype.bytes() as usize, |bytes, size| bytes.checked_mul(*size));
        let (wanted, found) = (wanted.with_context(|| format!("{array} is too large"))?, array.bytes.len());
        ensure!(found == wanted, "it has {found} bytes of data, but {array} takes {wanted}");
        Ok(array)
    }

    pub fn len(&self) -> usize {
        self.bytes.len() / self.dtype.bytes() as usize
    }

    /// A copy with those two axes swapped.
    pub fn transpose(&self, [a, b]: [usize; 2]) -> Self {
        let stride = |axis: usize| self.shape[axis + 1..].iter().copied().fold(1, usize::saturating_mul);
        let (mut shape, mut strides) =
            (self.shape.clone(), Vec::from_iter((0..self.shape.len()).map(stride)));
        shape.swap(a, b);
        strides.swap(a, b);
        Self { dtype: self.dtype, bytes: self.gather(&shape, &strides), shape }
    }

    /// The bytes, in row-major order, of a view that has each element once.
    fn gather(&self, shape: &[usize], strides: &[usize]) -> Vec<u8> {
        let width = self.dtype.bytes() as usize;
        let mut bytes = Vec::with_capacity(self.bytes.len());
        for index in 0..self.len() {
            let (mut rest, mut source) = (index, 0);
            for (size, stride) in shape.iter().zip(strides).rev() {
                source += rest % size * stride;
                rest /= size;
            }
            bytes.extend_from_slice(&self.bytes[source * width..][..width]);
        }
        bytes
    }

    fn get(&self, index: usize) -> Number {
        let (width, mut bits) = (self.dtype.bytes() as usize, [0; 8]);
        bits[..width].copy_from_slice(&self.bytes[index * width..][..width]);
        Number::decode(u64::from_le_bytes(bits), self.dtype)
    }

    /// An element with no more digits than tell it apart.
    fn show(&self, index: usize) -> String {
        match self.get(index) {
            Number::Float(value) if self.dtype != DType::F64 => format!("{:?}", value as f32),
            number => number.to_string(),
        }
    }

    /// The first and last few elements.
    pub fn preview(&self) -> String {
        const EDGE: usize = 4;
        let show = |range: std::ops::Range<usize>| list(range.map(|index| self.show(index)));
        match self.len() {
            length if length <= 2 * EDGE => format!("[{}]", show(0..length)),
            length => format!("[{}, ..., {}]", show(0..EDGE), show(length - EDGE..length)),
        }
    }
}

impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)
    }
}

/// Where an array is: `F.safetensors:NAME`, `F.safetensors`, or any other path for a `.npy` file.
#[derive(Debug, Clone, PartialEq)]
pub struct ArrayFile {
    pub path: PathBuf,
    pub format: Format,
    tensor: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Npy,
    Safetensors,
}

impl ArrayFile {
    pub fn new(text: &str) -> Self {
        const EXTENSION: &str = ".safetensors";
        let (path, tensor) = match text.find(&format!("{EXTENSION}:")).map(|start| start + EXTENSION.len()) {
            Some(end) => (&text[..end], Some(text[end + 1..].into())),
            None => (text, None),
        };
        let format = if path.ends_with(EXTENSION) { Format::Safetensors } else { Format::Npy };
        Self { path: path.into(), format, tensor }
    }

    /// The name of its tensor, when it stands for the parameter `param`.
    pub fn tensor<'a>(&'a self, param: &'a str) -> &'a str {
        self.tensor.as_deref().unwrap_or(param)
    }

    pub fn read(&self, param: &str) -> Result<Array> {
        let array = match self.format {
            Format::Npy => npy::read(&self.path),
            Format::Safetensors => tensors::read(&self.path, self.tensor(param), self.tensor.is_none()),
        };
        array.with_context(|| format!("cannot read {}", self.path.display()))
    }
}

impl fmt::Display for ArrayFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(f)?;
        self.tensor.iter().try_for_each(|tensor| write!(f, ":{tensor}"))
    }
}

impl Format {
    /// Fails unless files of this format have such elements.
    pub fn require(self, dtype: DType) -> Result<()> {
        match self {
            Self::Npy => npy::type_code(dtype).map(drop),
            Self::Safetensors => tensors::stored_type(dtype).map(drop),
        }
    }

    /// A file with these named arrays. A `.npy` file has exactly one.
    pub fn encode(self, arrays: &[(&str, &Array)]) -> Result<Vec<u8>> {
        match self {
            Self::Npy => npy::encode(arrays[0].1),
            Self::Safetensors => tensors::encode(arrays),
        }
    }
}
