//! Variables that device code declares.

use std::fmt;
use std::sync::Arc;

use kernpak_package::DType;

use crate::backend::{Image, Memory};
use crate::layout::Layout;
use crate::{Buffer, Device, Error, Result};

/// A device global. It keeps its code loaded.
///
/// A launch does not say which globals it uses, so reading or writing one first waits for all the device's work.
#[derive(Clone)]
pub struct Global {
    name: String,
    bytes: Buffer,
}

impl Global {
    /// The global that `name` stands for in `image`, if it has one.
    pub(crate) fn find(
        device: &Device,
        image: Arc<dyn Image>,
        name: &str,
        symbol: &str,
    ) -> Result<Option<Self>> {
        let Some(span) = image.global(symbol)? else { return Ok(None) };
        let (memory, layout) = (
            Memory { span, address: Some(span.start), keep: image },
            Layout::dense(DType::U8, &[span.bytes as usize])?,
        );
        Ok(Some(Self { name: name.into(), bytes: Buffer::new(device, memory, layout) }))
    }

    /// What a kernel's pointer to it holds.
    pub fn address(&self) -> u64 {
        self.bytes.address
    }

    /// Its size.
    pub fn byte_len(&self) -> usize {
        self.bytes.byte_len()
    }

    /// Copies out the bytes from `offset` on.
    pub fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        self.part(offset, bytes.len())?.read_bytes_into(bytes)
    }

    /// Replaces the bytes from `offset` on. Launches that are enqueued after this see them.
    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        self.part(offset, bytes.len())?.write_bytes(bytes)
    }

    fn part(&self, offset: usize, count: usize) -> Result<Buffer> {
        let end = offset.checked_add(count).filter(|end| *end <= self.byte_len()).ok_or_else(|| {
            let (name, size) = (&self.name, self.byte_len());
            Error::invalid(format!("{count} bytes at offset {offset} are outside `{name}`, which has {size}"))
        })?;
        self.bytes.device().synchronize()?;
        self.bytes.slice(offset..end)
    }
}

impl fmt::Debug for Global {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Global({}, {} bytes on {})", self.name, self.byte_len(), self.bytes.device())
    }
}
