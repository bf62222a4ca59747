//! Arrays on the host, and the files that hold them. Manifests and `kpk` share this.

mod compare;
mod npy;
mod tensors;

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use kernpak_package::{Array, ArrayData, DType, Number, View};

pub use self::compare::Comparison;
use crate::Error;

/// Little-endian elements in row-major order.
pub struct HostArray {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

impl HostArray {
    /// A copy of the elements that `view` has of `memory`.
    pub fn gather(memory: &[u8], view: &View) -> io::Result<Self> {
        let View { dtype, shape, strides, .. } = view;
        let span =
            view.span(memory.len() as u64).map_err(|problem| invalid(format!("the view {problem}")))?;
        let (memory, width) = (&memory[span.start as usize..span.end as usize], dtype.bytes() as usize);
        let (count, mut bytes) = (shape.iter().product::<usize>(), Vec::new());
        bytes.try_reserve_exact(count * width)?;
        if *strides == View::dense(*dtype, shape.clone()).strides {
            bytes.extend_from_slice(memory);
        } else {
            for index in 0..count {
                let (mut rest, mut source) = (index, 0);
                for (size, stride) in shape.iter().zip(strides).rev() {
                    source += rest % size * stride;
                    rest /= size;
                }
                bytes.extend_from_slice(&memory[source * width..][..width]);
            }
        }
        Ok(Self { dtype: *dtype, shape: shape.clone(), bytes })
    }

    /// How many elements it has.
    pub fn count(&self) -> usize {
        self.bytes.len() / self.dtype.bytes() as usize
    }

    fn get(&self, index: usize) -> Number {
        let (width, mut bits) = (self.dtype.bytes() as usize, [0; 8]);
        bits[..width].copy_from_slice(&self.bytes[index * width..][..width]);
        Number::decode(u64::from_le_bytes(bits), self.dtype)
    }

    /// An element with no more digits than tell it apart.
    pub fn show(&self, index: usize) -> String {
        match self.get(index) {
            Number::Float(value) if self.dtype != DType::F64 => format!("{:?}", value as f32),
            number => number.to_string(),
        }
    }

    /// What a package keeps of it.
    pub(crate) fn into_stored(self) -> (Array, ArrayData) {
        let data = ArrayData::from_bytes(self.bytes);
        (Array::new(self.dtype, self.shape, data.id()), data)
    }
}

impl fmt::Display for HostArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)
    }
}

/// What a file says of one array, and where that starts.
struct Header {
    dtype: DType,
    shape: Vec<usize>,
    offset: u64,
    big_endian: bool,
    column_major: bool,
    /// Whether the file should end with it.
    is_last: bool,
}

impl Header {
    /// The size of the elements, if a file that has `left` bytes from their start holds them.
    fn byte_len(&self, left: Option<u64>) -> io::Result<u64> {
        let Self { dtype, shape, .. } = self;
        let wanted =
            shape.iter().try_fold(u64::from(dtype.bytes()), |bytes, size| bytes.checked_mul(*size as u64));
        match (wanted, left) {
            (None, _) => Err(invalid(format!("{dtype}{shape:?} is too large"))),
            (Some(wanted), Some(found)) if found < wanted || found > wanted && self.is_last => {
                Err(invalid(format!("it has {found} bytes of data, but {dtype}{shape:?} takes {wanted}")))
            }
            (Some(wanted), _) => Ok(wanted),
        }
    }

    /// Reads the elements from `file`, which is at their start.
    fn read(self, file: File) -> io::Result<HostArray> {
        let mut bytes = Vec::new();
        file.take(if self.is_last { u64::MAX } else { self.byte_len(None)? }).read_to_end(&mut bytes)?;
        self.byte_len(Some(bytes.len() as u64))?;
        let Self { dtype, shape, .. } = self;
        if self.big_endian {
            bytes.chunks_exact_mut(dtype.bytes() as usize).for_each(<[u8]>::reverse);
        }
        if !self.column_major {
            return Ok(HostArray { dtype, shape, bytes });
        }
        let mut view = View::dense(dtype, shape.into_iter().rev().collect());
        view.shape.reverse();
        view.strides.reverse();
        HostArray::gather(&bytes, &view)
    }
}

fn invalid(problem: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.into())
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
        let (path, tensor) = match text
            .to_ascii_lowercase()
            .find(&format!("{EXTENSION}:"))
            .map(|start| start + EXTENSION.len())
        {
            Some(end) => (&text[..end], Some(text[end + 1..].into())),
            None => (text, None),
        };
        let format =
            if path.to_ascii_lowercase().ends_with(EXTENSION) { Format::Safetensors } else { Format::Npy };
        Self { path: path.into(), format, tensor }
    }

    /// The name of its tensor, when it stands for the parameter `param`.
    pub fn tensor<'a>(&'a self, param: &'a str) -> &'a str {
        self.tensor.as_deref().unwrap_or(param)
    }

    /// The same, for a path that was written relative to `folder`.
    #[must_use]
    pub fn within(self, folder: &Path) -> Self {
        Self { path: folder.join(self.path), ..self }
    }

    /// The tensors that its file has now, if that is a sound safetensors file.
    pub fn tensors_on_disk(&self) -> Vec<String> {
        let file =
            (self.format == Format::Safetensors && self.path.is_file()).then(|| File::open(&self.path).ok());
        let metadata = file.flatten().and_then(|mut file| tensors::read_metadata(&mut file).ok());
        metadata.map(|metadata| metadata.offset_keys()).unwrap_or_default()
    }

    pub fn read(&self, param: &str) -> Result<HostArray, Error> {
        self.open(param).and_then(|(header, file)| header.read(file)).map_err(Error::io("read", &self.path))
    }

    /// What a package keeps of it. The bytes stay in the file, unless they must be put in another order.
    pub fn stored(&self, param: &str) -> Result<(Array, ArrayData), Error> {
        let failed = Error::io("read", &self.path);
        let (header, file) = self.open(param).map_err(&failed)?;
        let metadata = file.metadata().map_err(&failed)?;
        if header.big_endian || header.column_major || !metadata.is_file() {
            return Ok(header.read(file).map_err(failed)?.into_stored());
        }
        let bytes = header.byte_len(Some(metadata.len().saturating_sub(header.offset))).map_err(failed)?;
        let data = ArrayData::from_file(&self.path, header.offset, bytes)?;
        Ok((Array::new(header.dtype, header.shape, data.id()), data))
    }

    fn open(&self, param: &str) -> io::Result<(Header, File)> {
        let mut file = File::open(&self.path)?;
        let header = match self.format {
            Format::Npy => npy::read_header(&mut file),
            Format::Safetensors => tensors::read_header(&mut file, self.tensor(param), self.tensor.is_none()),
        };
        Ok((header?, file))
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
    pub fn require(self, dtype: DType) -> io::Result<()> {
        match self {
            Self::Npy => npy::type_code(dtype).map(drop),
            Self::Safetensors => tensors::stored_type(dtype).map(drop),
        }
    }

    /// A file with these named arrays. A `.npy` file has exactly one.
    pub fn encode(self, arrays: &[(&str, &HostArray)]) -> io::Result<Vec<u8>> {
        match (self, arrays) {
            (Self::Npy, [(_, only)]) => {
                Ok([&npy::header(only.dtype, &only.shape)?[..], &only.bytes].concat())
            }
            (Self::Npy, _) => Err(invalid("a .npy file holds one array")),
            (Self::Safetensors, _) => tensors::encode(arrays),
        }
    }
}

/// The extension of a file for `array` alone, and what goes before its bytes there.
pub(crate) fn file_start(name: &str, array: &Array) -> io::Result<(&'static str, Vec<u8>)> {
    match npy::type_code(array.dtype) {
        Ok(_) => Ok(("npy", npy::header(array.dtype, &array.shape)?)),
        Err(_) => Ok(("safetensors", tensors::header(name, array)?)),
    }
}
