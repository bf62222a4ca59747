//! An argument's data, on the host and then on the device.

use anyhow::Result;
use kernpak::{Arg, Buffer, DType, Device, Scalar};

use crate::array::Array;

/// An argument whose file has been read.
pub enum Value {
    Scalar(Scalar),
    None,
    Array(Array),
    Zeros(DType, Vec<usize>),
    Struct(Vec<u8>),
}

impl Value {
    /// The type of its elements, if it is a buffer.
    pub fn element(&self) -> Option<DType> {
        match self {
            Self::Array(Array { dtype, .. }) | Self::Zeros(dtype, _) => Some(*dtype),
            _ => None,
        }
    }

    /// A new copy on `device`, if it is a buffer.
    pub fn upload(&self, device: &Device) -> Result<Option<Buffer>> {
        Ok(match self {
            Self::Array(array) => Some(device.upload_bytes(array.dtype, &array.shape, &array.bytes)?),
            Self::Zeros(dtype, shape) => Some(device.zeros(*dtype, shape)?),
            _ => None,
        })
    }

    /// What a launch takes, given what [`upload`](Self::upload) made.
    pub fn as_arg<'a>(&'a self, buffer: Option<&'a Buffer>) -> Arg<'a> {
        match self {
            Self::Scalar(scalar) => Arg::Scalar(*scalar),
            Self::Struct(bytes) => Arg::Bytes(bytes),
            _ => buffer.into(),
        }
    }
}
