//! The bytes of an image, wherever they are.

use std::fmt;
use std::fs::File;
use std::io;
use std::sync::Arc;

use super::Package;
use super::block::read_exact_at;
use crate::{Error, ImageId};

/// The bytes of an image: in memory, in part of an open file, or in a package. Clones share them.
#[derive(Clone)]
pub struct ImageData {
    id: ImageId,
    bytes: u64,
    home: Home,
}

#[derive(Clone)]
enum Home {
    Memory(Arc<Vec<u8>>),
    File(Arc<File>, u64),
    /// With the number of its group.
    Package(Package, u32),
}

impl ImageData {
    /// Bytes in memory.
    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        Self { id: ImageId::of(&bytes), bytes: bytes.len() as u64, home: Home::Memory(Arc::new(bytes)) }
    }

    /// The same image, now that its bytes are in `file` from `offset`.
    #[doc(hidden)]
    pub fn moved_to(&self, file: Arc<File>, offset: u64) -> Self {
        Self { home: Home::File(file, offset), ..*self }
    }

    /// The hash of the bytes.
    pub fn id(&self) -> ImageId {
        self.id
    }

    /// How many bytes there are.
    pub fn byte_len(&self) -> u64 {
        self.bytes
    }

    /// Images are quickest to read in the order of this.
    pub(super) fn place(&self) -> (usize, u64) {
        match &self.home {
            Home::Memory(_) => (0, 0),
            Home::File(_, offset) => (1, *offset),
            Home::Package(package, group) => (Arc::as_ptr(&package.0).addr(), u64::from(*group)),
        }
    }

    /// The bytes, checked against their hash unless they were in memory.
    pub fn read(&self) -> Result<Arc<Vec<u8>>, Error> {
        match &self.home {
            Home::Memory(bytes) => Ok(Arc::clone(bytes)),
            Home::Package(package, _) => package.image(self.id).map(Arc::new),
            Home::File(file, offset) => {
                let mut bytes = vec![0; self.bytes as usize];
                let changed = || io::Error::new(io::ErrorKind::InvalidData, "it has changed");
                read_exact_at(file, &mut bytes, *offset)
                    .and_then(|()| {
                        (ImageId::of(&bytes) == self.id).then(|| Arc::new(bytes)).ok_or_else(changed)
                    })
                    .map_err(|cause| Error::Io {
                        action: "read",
                        path: format!("image {:.12}", self.id).into(),
                        cause,
                    })
            }
        }
    }
}

impl Package {
    /// An image, for [another package](super::PackageBuilder::add_image_data). None of its bytes are read.
    pub fn image_data(&self, id: ImageId) -> Result<ImageData, Error> {
        let location = self.locate(id)?;
        Ok(ImageData { id, bytes: location.bytes, home: Home::Package(self.clone(), location.group) })
    }
}

impl fmt::Debug for ImageData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ImageData({:.12}, {} bytes)", self.id, self.bytes)
    }
}
