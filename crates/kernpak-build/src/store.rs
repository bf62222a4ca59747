//! Holds the bytes of images until they are packed, in bounded memory.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;

use kernpak_package::{ImageData, ImageId, Package};

use crate::Error;

/// Past this, images go to a temporary file.
const MOST_BYTES_IN_MEMORY: u64 = 64 << 20;

#[derive(Debug, Default)]
pub(crate) struct Store {
    images: HashMap<ImageId, ImageData>,
    bytes_in_memory: u64,
    /// The temporary file, and how much of it is used.
    overflow: Option<(Arc<File>, u64)>,
}

impl Store {
    pub fn add(&mut self, bytes: Vec<u8>) -> Result<ImageId, Error> {
        let mut data = ImageData::from_bytes(bytes);
        if !self.images.contains_key(&data.id()) {
            if self.bytes_in_memory + data.byte_len() <= MOST_BYTES_IN_MEMORY {
                self.bytes_in_memory += data.byte_len();
            } else {
                let written = self.write(&data.read()?);
                let (file, offset) = written.map_err(Error::io("write in", &std::env::temp_dir()))?;
                data = data.moved_to(file, offset);
            }
        }
        Ok(self.images.entry(data.id()).or_insert(data).id())
    }

    /// Adds those images of `package`.
    pub fn copy(&mut self, package: &Package, ids: impl IntoIterator<Item = ImageId>) -> Result<(), Error> {
        package.images(ids)?.try_for_each(|image| self.add(image?).map(drop))
    }

    pub fn byte_len(&self) -> u64 {
        self.bytes_in_memory + self.overflow.as_ref().map_or(0, |(_, used)| *used)
    }

    pub fn all(&self) -> impl Iterator<Item = &ImageData> {
        self.images.values()
    }

    pub fn get(&self, id: ImageId) -> Option<&ImageData> {
        self.images.get(&id)
    }

    pub fn read(&self, id: ImageId) -> Result<Arc<Vec<u8>>, Error> {
        let missing = || Error::io("read", Path::new(&id.to_string()))(io::ErrorKind::NotFound.into());
        Ok(self.get(id).ok_or_else(missing)?.read()?)
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<(Arc<File>, u64)> {
        let (file, used) = match &mut self.overflow {
            Some(overflow) => overflow,
            none => none.insert((Arc::new(tempfile::tempfile()?), 0)),
        };
        let offset = *used;
        // A write that failed may have left the position anywhere.
        file.seek(SeekFrom::Start(offset))?;
        file.write_all(bytes)?;
        *used += bytes.len() as u64;
        Ok((Arc::clone(file), offset))
    }
}
