//! Tensors, and the parameter files that hold them.

use std::cell::Cell;
use std::fmt;

use kernpak_package::DType;

use crate::error::{Error, Result, quoted};
use crate::stream::{Reader, Writer, check_distinct};
use crate::{DataType, Era};

const TENSOR_MAGIC: u64 = 0xDD5E_40F0_96B4_A13F;
const PARAMETERS_MAGIC: u64 = 0xF7E5_8D4F_0504_9CB7;
const CPU: u32 = 1;

/// A named array in row-major order.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tensor {
    /// Unique in its file or module.
    pub name: String,
    /// The type of its elements.
    pub data_type: DataType,
    /// Its dimensions, outermost first.
    pub shape: Vec<usize>,
    /// Its elements, little-endian.
    pub data: Vec<u8>,
}

impl Tensor {
    /// Fails unless `data` has the size that the type and shape give.
    pub fn new(name: impl Into<String>, dtype: DType, shape: Vec<usize>, data: Vec<u8>) -> Result<Self> {
        let data_type = DataType::of(dtype).ok_or_else(|| Error::new(format_args!("TVM has no {dtype}")))?;
        let tensor = Self { name: name.into(), data_type, shape, data };
        tensor.check().map(|()| tensor)
    }

    fn check(&self) -> Result<()> {
        let place = |problem| Error::new(problem).within(format_args!("the tensor {}", quoted(&self.name)));
        check_size(self.data_type, &self.shape, self.data.len()).map_err(place)
    }

    fn read(reader: &mut Reader<'_>, name: &str) -> Result<Self> {
        let start = reader.offset;
        if reader.u64("a tensor's header")? != TENSOR_MAGIC {
            return Err(Error::at(start, "this is not the magic number of a tensor"));
        }
        reader.take(16, "a tensor's header")?;
        let (at, rank, data_type) = (reader.offset, reader.u32("its rank")?, DataType::read(reader)?);
        let left = reader.peek().len();
        if rank as usize > left / 8 {
            return Err(Error::at(at, format_args!("its rank is {rank}, but only {left} bytes remain")));
        }
        let size = |_| {
            let (at, size) = (reader.offset, i64::from_le_bytes(reader.array("its shape")?));
            usize::try_from(size).map_err(|_| Error::at(at, format_args!("it has a dimension of {size}")))
        };
        let shape = (0..rank).map(size).collect::<Result<Vec<_>>>()?;
        let (at, data) = (reader.offset, reader.bytes("its data")?);
        check_size(data_type, &shape, data.len()).map_err(|problem| Error::at(at, problem))?;
        Ok(Self { name: name.into(), data_type, shape, data: data.into() })
    }

    /// The tensor for each of `names`.
    pub(crate) fn read_each(reader: &mut Reader<'_>, names: &[String]) -> Result<Vec<Self>> {
        check_distinct("tensor", names)?;
        let tensor = |name: &String| {
            Self::read(reader, name).map_err(|e| e.within(format_args!("the tensor {}", quoted(name))))
        };
        names.iter().map(tensor).collect()
    }

    /// A list of names, and then a list of tensors.
    pub(crate) fn read_all(reader: &mut Reader<'_>) -> Result<Vec<Self>> {
        let names = reader.texts("tensors' names")?;
        reader.same_count("tensors", names.len(), "names")?;
        Self::read_each(reader, &names)
    }

    pub(crate) fn write_names(tensors: &[Self], writer: &mut Writer) -> Result<()> {
        check_distinct("tensor", tensors.iter().map(|tensor| &tensor.name))?;
        tensors.iter().try_for_each(Self::check)?;
        writer.list(tensors, |writer, tensor| writer.bytes(&tensor.name));
        Ok(())
    }

    pub(crate) fn write(&self, writer: &mut Writer) {
        [TENSOR_MAGIC, 0].iter().for_each(|word| writer.raw(word.to_le_bytes()));
        [CPU, 0, self.shape.len() as u32].iter().for_each(|word| writer.raw(word.to_le_bytes()));
        self.data_type.write(writer);
        self.shape.iter().for_each(|size| writer.count(*size));
        writer.bytes(&self.data);
    }

    pub(crate) fn write_all(tensors: &[Self], writer: &mut Writer) -> Result<()> {
        Self::write_names(tensors, writer)?;
        writer.list(tensors, |writer, tensor| tensor.write(writer));
        Ok(())
    }
}

/// Releases differ on types narrower than a byte and on lanes, so any of their counts will do.
fn check_size(ty: DataType, shape: &[usize], found: usize) -> Result<(), String> {
    let count = shape.iter().fold(1_u128, |count, size| count.saturating_mul(*size as u128));
    let (bits, lanes) = (u128::from(ty.bits), u128::from(ty.lanes));
    let whole = count.saturating_mul((bits * lanes).div_ceil(8));
    let others = [count.saturating_mul(bits.div_ceil(8)), count.saturating_mul(bits * lanes).div_ceil(8)];
    if whole == found as u128 || others.contains(&(found as u128)) {
        return Ok(());
    }
    Err(format!("it has {found} bytes of data, but {ty}{shape:?} takes {whole}"))
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}{:?}", self.name, self.data_type, self.shape)
    }
}

/// A parameter file.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parameters {
    /// In the order of the file.
    pub tensors: Vec<Tensor>,
}

impl Parameters {
    /// One that holds those tensors.
    pub fn new(tensors: Vec<Tensor>) -> Self {
        Self { tensors }
    }

    /// Whether a file that begins with `start` is meant to be one.
    #[doc(hidden)]
    pub fn recognizes(start: &[u8]) -> bool {
        start.starts_with(&PARAMETERS_MAGIC.to_le_bytes())
    }

    /// Reads one of any release.
    pub fn read(bytes: &[u8]) -> Result<Self> {
        let era = Cell::new(Era::NEWEST);
        let mut reader = Reader::new(bytes, 0, &era);
        if !Self::recognizes(reader.take(16, "the header")?) {
            return Err(Error::at(0, "this is not the magic number of a TVM parameter file"));
        }
        let tensors = Tensor::read_all(&mut reader)?;
        reader.finish("the tensors").map(|()| Self { tensors })
    }

    /// The file as that release writes it.
    pub fn to_bytes(&self, era: Era) -> Result<Vec<u8>> {
        let mut writer = Writer::new(era);
        [PARAMETERS_MAGIC, 0].iter().for_each(|word| writer.raw(word.to_le_bytes()));
        Tensor::write_all(&self.tensors, &mut writer).map(|()| writer.out)
    }
}
