//! Device memory with a type and a shape, and views of it.

use std::fmt;
use std::ops::RangeBounds;
use std::sync::Arc;

use kernpak_package::DType;

use crate::backend::{Memory, Span};
use crate::layout::{Key, Layout};
use crate::order::Resource;
use crate::{Device, Error, Result};

/// An array in a device's memory.
///
/// Clones and views share the memory, which is freed when the last of them is dropped and the
/// device is done with it.
#[derive(Clone)]
pub struct Buffer {
    pub(crate) resource: Arc<Resource>,
    pub(crate) span: Span,
    /// What a pointer to it holds. Without `addressable` it is only the offset, which still tells its alignment.
    pub(crate) address: u64,
    pub(crate) addressable: bool,
    pub(crate) key: Key,
    pub(crate) layout: Layout,
}

impl Device {
    /// A buffer whose contents are unspecified until something writes them.
    pub fn empty(&self, dtype: DType, shape: &[usize]) -> Result<Buffer> {
        let layout = Layout::dense(dtype, shape)?;
        Ok(Buffer::new(self, self.allocate(layout.bytes)?, layout))
    }

    /// A buffer of zeros.
    pub fn zeros(&self, dtype: DType, shape: &[usize]) -> Result<Buffer> {
        let buffer = self.empty(dtype, shape)?;
        buffer.blocking(true, |queue, span| {
            queue.fill(span, 0)?;
            queue.mark(false)?.wait()
        })?;
        Ok(buffer)
    }
}

impl Buffer {
    pub(crate) fn new(device: &Device, memory: Memory, layout: Layout) -> Self {
        let mut resource = Resource::new(device, memory.keep);
        resource.extent = (memory.span.bytes > 0).then_some(memory.span);
        Self {
            resource: Arc::new(resource),
            span: memory.span.part(0, layout.bytes),
            address: memory.address.unwrap_or(memory.span.start),
            addressable: memory.address.is_some(),
            key: Key::new(&layout, memory.address.is_some()),
            layout,
        }
    }

    /// The device that it is on.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.resource.device
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.layout.dtype
    }

    /// Its dimensions, outermost first.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// How many elements apart neighbours are, on each axis.
    pub fn strides(&self) -> &[usize] {
        self.layout.strides()
    }

    /// How many elements it has.
    pub fn len(&self) -> usize {
        self.layout.count
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes from the start of its first element to the end of its last.
    pub fn byte_len(&self) -> usize {
        self.layout.bytes as usize
    }

    /// Whether its elements are in row-major order with no gaps.
    pub fn is_dense(&self) -> bool {
        self.layout.dense
    }

    /// Whether all work that uses its memory has finished, so that a transfer would not wait. That
    /// work is submitted if it was not yet.
    pub fn is_idle(&self) -> Result<bool> {
        self.device().tracker().is_finished(&self.resource.usage)
    }

    /// A view of `range` on the outermost axis.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        self.narrow(0, range)
    }

    /// A view of `range` on `axis`.
    pub fn narrow(&self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        let (layout, skipped) = self.layout.narrow(axis, range)?;
        Ok(self.view(layout, skipped))
    }

    /// A view with two axes swapped.
    pub fn transpose(&self, a: usize, b: usize) -> Result<Self> {
        Ok(self.view(self.layout.transpose(a, b)?, 0))
    }

    /// A view of the same elements in another shape.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        self.reinterpret(self.dtype(), shape)
    }

    /// A view of the same bytes as another type and shape.
    pub fn reinterpret(&self, dtype: DType, shape: &[usize]) -> Result<Self> {
        if !self.address.is_multiple_of(dtype.bytes().into()) {
            return Err(Error::invalid(format!("this view of {} is not aligned for {dtype}", self.layout)));
        }
        Ok(self.view(self.layout.reinterpret(dtype, shape)?, 0))
    }

    /// A view with any strides, in elements, that stay within this buffer. A stride of 0 broadcasts.
    pub fn with_strides(&self, shape: &[usize], strides: &[usize]) -> Result<Self> {
        let layout = Layout::strided(self.dtype(), shape, strides)?;
        if layout.bytes > self.layout.bytes {
            return Err(Error::invalid(format!("{layout} reaches past the end of {}", self.layout)));
        }
        Ok(self.view(layout, 0))
    }

    pub(crate) fn view(&self, layout: Layout, skipped: u64) -> Self {
        let layout = if self.layout.is_constant() { layout.into_constant() } else { layout };
        Self {
            span: self.span.part(skipped, layout.bytes),
            address: self.address + skipped,
            key: Key::new(&layout, self.addressable),
            layout,
            ..self.clone()
        }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} on {})", self.layout, self.device())
    }
}
