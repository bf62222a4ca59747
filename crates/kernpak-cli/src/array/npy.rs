//! NumPy's `.npy` files.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use kernpak::DType;
use npyz::{NpyHeader, Order, WriteOptions, WriterBuilder};

use super::Array;

const TYPES: [(DType, &str); 12] = [
    (DType::Bool, "b1"),
    (DType::I8, "i1"),
    (DType::I16, "i2"),
    (DType::I32, "i4"),
    (DType::I64, "i8"),
    (DType::U8, "u1"),
    (DType::U16, "u2"),
    (DType::U32, "u4"),
    (DType::U64, "u8"),
    (DType::F16, "f2"),
    (DType::F32, "f4"),
    (DType::F64, "f8"),
];

pub fn type_code(dtype: DType) -> Result<&'static str> {
    let code = TYPES.iter().find(|(known, _)| *known == dtype).map(|(_, code)| *code);
    code.with_context(|| format!(".npy has no {dtype}; give a name that ends in .safetensors"))
}

pub fn read(path: &Path) -> Result<Array> {
    let mut bytes = fs::read(path)?;
    let header_end = screen_header(&bytes)?;
    let header = NpyHeader::from_reader(&bytes[..header_end]).context("its header is malformed")?;
    bytes.drain(..header_end);

    let npyz::DType::Plain(element) = header.dtype() else { bail!("it holds records, not numbers") };
    let element = element.to_string();
    let known = TYPES.iter().find(|(_, code)| element.get(1..) == Some(code));
    let (dtype, _) =
        known.with_context(|| format!("its type `{element}` is not a bool, an integer or a float"))?;
    let shape = header.shape().iter().map(|size| usize::try_from(*size)).collect::<Result<_, _>>()?;
    let mut array = Array::new(*dtype, shape, bytes)?;
    if element.starts_with('>') {
        array.bytes.chunks_exact_mut(dtype.bytes() as usize).for_each(<[u8]>::reverse);
    }
    if header.order() == Order::Fortran {
        let strides: Vec<_> = header.strides().iter().map(|stride| *stride as usize).collect();
        array.bytes = array.gather(&array.shape, &strides);
    }
    Ok(array)
}

/// Finds the end of the header, and refuses one that `npyz` would not survive: it allocates the
/// stated length, backtracks through nested brackets and multiplies the shape unchecked.
fn screen_header(file: &[u8]) -> Result<usize> {
    let rest = file.strip_prefix(b"\x93NUMPY").context("it is not a .npy file")?;
    let text = match *rest {
        [1, _, a, b, ..] => Some((10, u16::from_le_bytes([a, b]).into())),
        [2 | 3, _, a, b, c, d, ..] => Some((12, u32::from_le_bytes([a, b, c, d]) as usize)),
        [version @ (0 | 4..), ..] => bail!("it has format {version}, but only 1 to 3 are known"),
        _ => None,
    };
    let (start, text) = text
        .and_then(|(start, length)| Some((start, file[start..].get(..length)?)))
        .context("it ends inside its header")?;
    let brackets = text.iter().filter(|byte| b"([{".contains(byte)).count();
    ensure!(brackets <= 2, "it holds records, not numbers");
    let shape = str::from_utf8(text).ok().and_then(|text| text.split_once('(')?.1.split_once(')'));
    let count = shape.and_then(|(sizes, _)| {
        let mut sizes = sizes.split(',').map(str::trim).filter(|size| !size.is_empty());
        sizes.try_fold(1_u64, |count, size| count.checked_mul(size.parse::<u64>().ok()?.max(1)))
    });
    count.context("its shape is not a tuple of sizes whose product fits 64 bits")?;
    Ok(start + text.len())
}

pub fn encode(array: &Array) -> Result<Vec<u8>> {
    let order = if array.dtype.bytes() == 1 { '|' } else { '<' };
    let dtype = npyz::DType::Plain(format!("{order}{}", type_code(array.dtype)?).parse()?);
    let shape: Vec<u64> = array.shape.iter().map(|size| *size as u64).collect();
    let mut file =
        WriteOptions::new_header_only().dtype(dtype).shape(&shape).writer(Vec::new()).write_header_only()?;
    file.extend_from_slice(&array.bytes);
    Ok(file)
}
