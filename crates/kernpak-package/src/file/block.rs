//! Blocks: the hashed and perhaps compressed runs of bytes that follow the header.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use super::Fields;
use crate::Error;

const PLAIN: u64 = 0;
const ZSTD: u64 = 1;

/// The most that the root or an index page may unpack to.
pub(super) const MOST_INDEX_BYTES: u64 = 64 << 20;
/// The most that a group may unpack to.
pub(super) const MOST_GROUP_BYTES: u64 = 2 << 30;

/// Enough for a path through the index and the last few groups.
const CACHED_BLOCKS: usize = 12;
const CACHED_BYTES: usize = 8 << 20;

/// Where a block is, and the hash that vouches for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct BlockRef {
    pub offset: u64,
    pub stored_bytes: u64,
    pub plain_bytes: u64,
    codec: u64,
    hash: [u8; 32],
}

impl BlockRef {
    /// A block at `offset` that stores `plain`, as it is or `compressed`.
    pub fn new(offset: u64, plain: &[u8], compressed: Option<&[u8]>) -> Self {
        let (codec, stored) = compressed.map_or((PLAIN, plain), |compressed| (ZSTD, compressed));
        let hash = blake3::hash(stored).into();
        Self { offset, stored_bytes: stored.len() as u64, plain_bytes: plain.len() as u64, codec, hash }
    }

    pub fn encode(&self) -> Vec<u8> {
        let numbers = [self.offset, self.stored_bytes, self.plain_bytes, self.codec];
        numbers.into_iter().flat_map(u64::to_le_bytes).chain(self.hash).collect()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut fields = Fields(bytes);
        Some(Self {
            offset: fields.u64()?,
            stored_bytes: fields.u64()?,
            plain_bytes: fields.u64()?,
            codec: fields.u64()?,
            hash: fields.array()?,
        })
    }
}

pub(super) enum Source {
    File(File, PathBuf),
    Memory(Cow<'static, [u8]>),
}

/// Reads blocks by position and checks each before anything uses it.
pub(super) struct Blocks {
    source: Source,
    pub length: u64,
    pub origin: String,
    /// Most recently used last.
    recent: Mutex<Vec<(BlockRef, Arc<Vec<u8>>)>>,
}

impl Blocks {
    pub fn new(source: Source, length: u64, origin: String) -> Self {
        Self { source, length, origin, recent: Mutex::default() }
    }

    pub fn damaged(&self, problem: impl Into<String>) -> Error {
        Error::Damaged { origin: self.origin.clone(), problem: problem.into() }
    }

    pub fn unsupported(&self, needs: impl Into<String>) -> Error {
        Error::Unsupported { origin: self.origin.clone(), needs: needs.into() }
    }

    pub fn read_raw(&self, offset: u64, count: u64) -> Result<Cow<'_, [u8]>, Error> {
        let past_the_end = || self.damaged(format!("the {count} bytes at offset {offset} lie past its end"));
        let end = offset.checked_add(count).filter(|end| *end <= self.length).ok_or_else(past_the_end)?;
        match &self.source {
            Source::Memory(bytes) => Ok(Cow::Borrowed(&bytes[offset as usize..end as usize])),
            Source::File(file, path) => {
                let mut bytes = self.reserve(count)?;
                bytes.resize(count as usize, 0);
                match read_exact_at(file, &mut bytes, offset) {
                    Ok(()) => Ok(Cow::Owned(bytes)),
                    Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(past_the_end()),
                    Err(cause) => Err(Error::Io { action: "read", path: path.clone(), cause }),
                }
            }
        }
    }

    fn reserve(&self, count: u64) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        match bytes.try_reserve_exact(usize::try_from(count).unwrap_or(usize::MAX)) {
            Ok(()) => Ok(bytes),
            Err(_) => {
                let cause =
                    io::Error::new(io::ErrorKind::OutOfMemory, format!("no memory for {count} bytes"));
                Err(Error::Io { action: "read", path: self.origin.clone().into(), cause })
            }
        }
    }

    /// A copy of bytes that may be too many for the memory.
    pub fn copy(&self, bytes: &[u8]) -> Result<Vec<u8>, Error> {
        let mut copy = self.reserve(bytes.len() as u64)?;
        copy.extend_from_slice(bytes);
        Ok(copy)
    }

    /// The contents of `block`, which `what` names in errors.
    pub fn read(&self, block: &BlockRef, what: &str, most_bytes: u64) -> Result<Arc<Vec<u8>>, Error> {
        let lock = || self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        let mut recent = lock();
        if let Some(index) = recent.iter().position(|(known, _)| known == block) {
            let entry = recent.remove(index);
            recent.push(entry.clone());
            return Ok(entry.1);
        }
        drop(recent);
        let plain = Arc::new(self.read_uncached(block, what, most_bytes)?);
        if plain.len() <= CACHED_BYTES {
            let mut recent = lock();
            recent.push((*block, Arc::clone(&plain)));
            while recent.len() > CACHED_BLOCKS
                || recent.iter().map(|entry| entry.1.len()).sum::<usize>() > CACHED_BYTES
            {
                recent.remove(0);
            }
        }
        Ok(plain)
    }

    pub fn read_uncached(&self, block: &BlockRef, what: &str, most_bytes: u64) -> Result<Vec<u8>, Error> {
        let damaged = |problem: &str| self.damaged(format!("{what} at offset {} {problem}", block.offset));
        if block.plain_bytes.max(block.stored_bytes) > most_bytes {
            return Err(damaged(&format!("claims more than the {most_bytes} bytes allowed")));
        }
        let stored = self.read_raw(block.offset, block.stored_bytes)?;
        if blake3::hash(&stored) != block.hash {
            return Err(damaged("does not match its hash"));
        }
        let plain = match (block.codec, stored) {
            (PLAIN, Cow::Owned(stored)) => stored,
            (PLAIN, Cow::Borrowed(stored)) => self.copy(stored)?,
            (ZSTD, stored) => {
                let mut plain = self.reserve(block.plain_bytes)?;
                zstd::bulk::Decompressor::new()
                    .and_then(|mut decompressor| decompressor.decompress_to_buffer(&stored, &mut plain))
                    .map_err(|error| damaged(&format!("does not decompress ({error})")))?;
                plain
            }
            (codec, _) => return Err(self.unsupported(format!("compression method {codec}"))),
        };
        if plain.len() as u64 == block.plain_bytes { Ok(plain) } else { Err(damaged("has the wrong length")) }
    }
}

#[cfg(unix)]
pub(super) fn read_exact_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, offset)
}

#[cfg(windows)]
pub(super) fn read_exact_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    let mut done = 0;
    while done < bytes.len() {
        match std::os::windows::fs::FileExt::seek_read(file, &mut bytes[done..], offset + done as u64)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => done += count,
        }
    }
    Ok(())
}
