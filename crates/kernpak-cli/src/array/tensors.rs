//! Safetensors files.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use kernpak::DType;
use safetensors::tensor::{Dtype, Metadata, TensorView};

use super::Array;
use crate::text::hint;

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
    stored.with_context(|| format!("safetensors has no {dtype}"))
}

/// The tensor `name` or, with `or_only`, the file's only tensor. The rest of a model is not read.
pub fn read(path: &Path, name: &str, or_only: bool) -> Result<Array> {
    let mut file = File::open(path)?;
    let header_bytes = u64::from_le_bytes(take(&mut file, 8)?.as_slice().try_into()?);
    let metadata: Metadata =
        serde_json::from_slice(&take(&mut file, header_bytes)?).context("its header is malformed")?;
    let names = metadata.offset_keys();
    let name = match names.as_slice() {
        [only] if or_only => only,
        _ => name,
    };
    let info =
        metadata.info(name).with_context(|| format!("it has no tensor `{name}`{}", hint(name, &names)))?;
    let known = TYPES.iter().find(|(_, stored)| *stored == info.dtype);
    let (dtype, _) =
        known.with_context(|| format!("`{name}` is {}, which kernpak has no type for", info.dtype))?;
    let (start, end) = info.data_offsets;
    file.seek_relative(start.try_into()?)?;
    Array::new(*dtype, info.shape.clone(), take(&mut file, end.saturating_sub(start) as u64)?)
}

fn take(file: &mut File, length: u64) -> Result<Vec<u8>> {
    let left = file.metadata()?.len().saturating_sub(file.stream_position()?);
    ensure!(
        length <= left,
        "it is cut short or is not safetensors: wanted {length} more bytes, found {left}"
    );
    let mut bytes = Vec::new();
    file.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn encode(arrays: &[(&str, &Array)]) -> Result<Vec<u8>> {
    let mut views = Vec::new();
    for (name, array) in arrays {
        views.push((*name, TensorView::new(stored_type(array.dtype)?, array.shape.clone(), &array.bytes)?));
    }
    Ok(safetensors::serialize(views, None)?)
}
