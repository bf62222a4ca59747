//! Safetensors files.

use std::fs::File;
use std::io::{Error, Read, Result, Seek};

use kernpak_package::{Array, DType};
use safetensors::tensor::{Dtype, Metadata, TensorView};

use super::{Header, HostArray, invalid};
use crate::error::hint;

/// The format's own limit.
const MOST_HEADER_BYTES: u64 = 100_000_000;

const TYPES: [(DType, Dtype); 15] = [
    (DType::Bool, Dtype::BOOL),
    (DType::I8, Dtype::I8),
    (DType::I16, Dtype::I16),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
    (DType::U8, Dtype::U8),
    (DType::U16, Dtype::U16),
    (DType::U32, Dtype::U32),
    (DType::U64, Dtype::U64),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
    (DType::F8E4M3, Dtype::F8_E4M3),
    (DType::F8E5M2, Dtype::F8_E5M2),
];

pub fn stored_type(dtype: DType) -> Result<Dtype> {
    let stored = TYPES.iter().find(|(known, _)| *known == dtype).map(|(_, stored)| *stored);
    stored.ok_or_else(|| invalid(format!("safetensors has no {dtype}")))
}

/// Leaves `file` at the first tensor.
pub fn read_metadata(file: &mut File) -> Result<Metadata> {
    let mut length = [0; 8];
    require_left(file, 8)?;
    file.read_exact(&mut length)?;
    let (length, mut text) = (u64::from_le_bytes(length), Vec::new());
    require_left(file, length)?;
    if length > MOST_HEADER_BYTES {
        return Err(invalid(format!("its header claims {length} bytes")));
    }
    file.take(length).read_to_end(&mut text)?;
    serde_json::from_slice(&text).map_err(|error| invalid(format!("its header is malformed: {error}")))
}

/// Finds the tensor `name` or, with `or_only`, the file's only tensor, and leaves `file` at its start.
pub fn read_header(file: &mut File, name: &str, or_only: bool) -> Result<Header> {
    let metadata = read_metadata(file)?;
    let names = metadata.offset_keys();
    let name = match names.as_slice() {
        [only] if or_only => only,
        _ => name,
    };
    let info = metadata.info(name);
    let info =
        info.ok_or_else(|| invalid(format!("it has no tensor `{name}`{}", hint(name, "it has", &names))))?;
    let known = TYPES.iter().find(|(_, stored)| *stored == info.dtype);
    let (dtype, _) =
        known.ok_or_else(|| invalid(format!("`{name}` is {}, which kernpak has no type for", info.dtype)))?;
    // Reading the metadata has checked that the offsets agree with the shape.
    let (start, end) = info.data_offsets;
    require_left(file, end as u64)?;
    file.seek_relative(start as i64)?;
    Ok(Header {
        dtype: *dtype,
        shape: info.shape.clone(),
        offset: file.stream_position()?,
        big_endian: false,
        column_major: false,
        is_last: false,
    })
}

fn require_left(file: &mut File, wanted: u64) -> Result<()> {
    match file.metadata()?.len().saturating_sub(file.stream_position()?) {
        left if left < wanted => Err(invalid(format!(
            "it is cut short or is not safetensors: wanted {wanted} more bytes, found {left}"
        ))),
        _ => Ok(()),
    }
}

/// What goes before the elements in a file that has only `array`.
pub fn header(name: &str, array: &Array) -> Result<Vec<u8>> {
    let bytes = array.byte_len().ok_or_else(|| invalid(format!("{array} is too large")))?;
    let dtype = stored_type(array.dtype)?;
    let info =
        serde_json::json!({ name: { "dtype": dtype, "shape": array.shape, "data_offsets": [0, bytes] } });
    let mut text = info.to_string().into_bytes();
    text.resize(text.len().next_multiple_of(8), b' ');
    Ok([&(text.len() as u64).to_le_bytes()[..], &text].concat())
}

pub fn encode(arrays: &[(&str, &HostArray)]) -> Result<Vec<u8>> {
    let mut views = Vec::new();
    for (name, array) in arrays {
        let view = TensorView::new(stored_type(array.dtype)?, array.shape.clone(), &array.bytes);
        views.push((*name, view.map_err(Error::other)?));
    }
    safetensors::serialize(views, None).map_err(Error::other)
}
