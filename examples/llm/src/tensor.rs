//! Inputs that the device and the reference both see.

use std::ops::Range;

use fastrand::Rng;
use half::{bf16, f16};
use kernpak::{Buffer, DType, Device};

use crate::Result;

/// A view on the device, with a float64 copy of the memory under it.
pub struct Tensor {
    pub buffer: Buffer,
    memory: Vec<f64>,
    start: usize,
}

impl Tensor {
    pub fn transpose(self, a: usize, b: usize) -> Result<Self> {
        Ok(Self { buffer: self.buffer.transpose(a, b)?, ..self })
    }

    pub fn narrow(self, axis: usize, range: Range<usize>) -> Result<Self> {
        let start = self.start + range.start * self.buffer.strides()[axis];
        Ok(Self { buffer: self.buffer.narrow(axis, range)?, start, ..self })
    }

    /// Its elements in row-major order.
    pub fn values(&self) -> Vec<f64> {
        self.broadcast(self.buffer.shape())
    }

    /// The same, after stretching it to `shape` as NumPy would.
    pub fn broadcast(&self, shape: &[usize]) -> Vec<f64> {
        let element = |mut rest: usize| {
            let mut offset = self.start;
            let own_axes = self.buffer.shape().iter().zip(self.buffer.strides());
            for (size, (own_size, stride)) in shape.iter().rev().zip(own_axes.rev()) {
                offset += rest % size % own_size * stride;
                rest /= size;
            }
            self.memory[offset]
        };
        (0..shape.iter().product()).map(element).collect()
    }
}

/// Makes the same arguments on every run.
pub struct Maker<'a> {
    pub device: &'a Device,
    pub rng: Rng,
}

impl<'a> Maker<'a> {
    pub fn new(device: &'a Device) -> Self {
        Self { device, rng: Rng::with_seed(1) }
    }

    /// A number of either sign up to 2, and never so small that f16 would make it subnormal.
    pub fn number(&mut self) -> f64 {
        (0.01 + 1.99 * self.rng.f64()) * if self.rng.bool() { 1.0 } else { -1.0 }
    }

    pub fn random(&mut self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        self.tensor(dtype, shape, |maker, _| maker.number())
    }

    /// `element` gives the value at each index. The reference sees it as rounded to `dtype`.
    pub fn tensor(
        &mut self,
        dtype: DType,
        shape: &[usize],
        mut element: impl FnMut(&mut Self, usize) -> f64,
    ) -> Result<Tensor> {
        let mut bytes = Vec::new();
        for index in 0..shape.iter().product() {
            let value = element(self, index);
            match dtype {
                DType::F16 => bytes.extend(f16::from_f64(value).to_le_bytes()),
                DType::BF16 => bytes.extend(bf16::from_f64(value).to_le_bytes()),
                _ => bytes.extend((value as f32).to_le_bytes()),
            }
        }
        Ok(Tensor {
            buffer: self.device.upload_bytes(dtype, shape, &bytes)?,
            memory: decode(dtype, &bytes),
            start: 0,
        })
    }

    /// A buffer of NaNs, so that an element that is never written is a miss.
    pub fn output(&mut self, dtype: DType, shape: &[usize]) -> Result<Buffer> {
        Ok(self.tensor(dtype, shape, |_, _| f64::NAN)?.buffer)
    }
}

/// The numbers in an f16, bf16 or f32 array.
pub fn decode(dtype: DType, bytes: &[u8]) -> Vec<f64> {
    match dtype {
        DType::F16 => bytes.as_chunks().0.iter().map(|bits| f16::from_le_bytes(*bits).into()).collect(),
        DType::BF16 => bytes.as_chunks().0.iter().map(|bits| bf16::from_le_bytes(*bits).into()).collect(),
        _ => bytes.as_chunks().0.iter().map(|bits| f32::from_le_bytes(*bits).into()).collect(),
    }
}
