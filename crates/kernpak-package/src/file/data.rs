//! The bytes of an array, wherever they are, read a piece at a time.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Package;
use super::block::MOST_GROUP_BYTES;
use super::record::Location;
use crate::Error;
use crate::model::ArrayId;

/// The size of the groups that a large array is stored in, and of the pieces that others are read in.
pub(super) const PIECE_BYTES: u64 = 2 << 20;

/// The bytes of an array: in memory, in part of a file, or in a package. Clones share them.
#[derive(Clone)]
pub struct ArrayData {
    id: ArrayId,
    bytes: u64,
    home: Home,
}

#[derive(Clone)]
enum Home {
    Memory(Arc<Vec<u8>>),
    /// A path and an offset. The file is not kept open, since a model can have thousands of arrays.
    File(PathBuf, u64),
    Package(Package, Location),
}

impl ArrayData {
    /// Bytes in memory.
    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        Self { id: ArrayId::of(&bytes), bytes: bytes.len() as u64, home: Home::Memory(Arc::new(bytes)) }
    }

    /// That many bytes of a file, from `offset`. They are read now for their id, and again when they are
    /// used. It is an error if they have changed by then.
    pub fn from_file(path: impl AsRef<Path>, offset: u64, bytes: u64) -> Result<Self, Error> {
        let path = path.as_ref();
        let mut hasher = blake3::Hasher::new();
        open_at(path, offset)
            .and_then(|file| hasher.update_reader(file.take(bytes)))
            .map_err(unreadable(path))?;
        if hasher.count() != bytes {
            let problem = format!("it ends before the {bytes} bytes at offset {offset} do");
            return Err(unreadable(path)(io::Error::new(io::ErrorKind::UnexpectedEof, problem)));
        }
        // The working directory may change too.
        let path = std::path::absolute(path).map_err(unreadable(path))?;
        Ok(Self { id: ArrayId::of_hashed(&hasher), bytes, home: Home::File(path, offset) })
    }

    pub(super) fn in_package(package: &Package, id: ArrayId, location: Location) -> Self {
        Self { id, bytes: location.bytes, home: Home::Package(package.clone(), location) }
    }

    /// The hash of the bytes.
    pub fn id(&self) -> ArrayId {
        self.id
    }

    /// How many bytes there are.
    pub fn byte_len(&self) -> u64 {
        self.bytes
    }

    /// The bytes in order, in pieces of about 2 MiB at most. A package's pieces are each checked against
    /// a hash before they are given. Nothing follows an error.
    pub fn pieces(&self) -> impl Iterator<Item = Result<Vec<u8>, Error>> + '_ {
        self.read(matches!(self.home, Home::File(..)))
    }

    /// All the bytes at once.
    pub fn to_vec(&self) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        for piece in self.pieces() {
            let piece = piece?;
            if bytes.try_reserve(piece.len()).is_err() {
                let cause =
                    io::Error::new(io::ErrorKind::OutOfMemory, format!("no memory for {} bytes", self.bytes));
                return Err(Error::Io {
                    action: "read",
                    path: format!("array {:.12}", self.id).into(),
                    cause,
                });
            }
            bytes.extend_from_slice(&piece);
        }
        Ok(bytes)
    }

    /// With `check_id`, the last piece is an error unless they all add up to the id.
    pub(super) fn read(&self, check_id: bool) -> Pieces<'_> {
        Pieces { data: self, done: 0, count: 0, file: None, hasher: check_id.then(blake3::Hasher::new) }
    }

    fn mismatch(&self) -> Error {
        match &self.home {
            Home::File(path, _) => unreadable(path)(io::Error::other("it changed after it was first read")),
            Home::Package(package, _) => package.0.blocks.damaged(mismatch(self.id)),
            Home::Memory(_) => Error::Unpackable { problem: mismatch(self.id) },
        }
    }
}

pub(super) fn mismatch(id: ArrayId) -> String {
    format!("array {id:.12} does not match its hash")
}

impl fmt::Debug for ArrayData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ArrayData({:.12}, {} bytes)", self.id, self.bytes)
    }
}

pub(super) struct Pieces<'a> {
    data: &'a ArrayData,
    /// The bytes, and the pieces, that have been given.
    done: u64,
    count: u32,
    file: Option<File>,
    hasher: Option<blake3::Hasher>,
}

impl Pieces<'_> {
    fn piece(&mut self) -> Result<Vec<u8>, Error> {
        let (data, left) = (self.data, self.data.bytes - self.done);
        let wanted = left.min(PIECE_BYTES) as usize;
        match &data.home {
            Home::Memory(bytes) => Ok(bytes[self.done as usize..][..wanted].to_vec()),
            Home::File(path, offset) => {
                let mut file =
                    self.file.take().map_or_else(|| open_at(path, *offset), Ok).map_err(unreadable(path))?;
                let mut piece = vec![0; wanted];
                file.read_exact(&mut piece).map_err(|error| match error.kind() {
                    io::ErrorKind::UnexpectedEof => data.mismatch(),
                    _ => unreadable(path)(error),
                })?;
                self.file = Some(file);
                Ok(piece)
            }
            Home::Package(package, location) => {
                let number = location.group.checked_add(self.count).ok_or_else(|| data.mismatch())?;
                let (block, blocks) = (package.group(number)?, &package.0.blocks);
                let start = if self.count == 0 { location.offset } else { 0 };
                // A group that it has to itself would only push others out of the cache.
                if start == 0 && block.plain_bytes <= left {
                    return blocks.read_uncached(&block, "a group", MOST_GROUP_BYTES);
                }
                let group = blocks.read(&block, "a group", MOST_GROUP_BYTES)?;
                blocks.copy(part(&group, start, left).ok_or_else(|| data.mismatch())?)
            }
        }
    }
}

/// What a group holds of an array that has `left` more bytes from `start` on.
pub(super) fn part(group: &[u8], start: u64, left: u64) -> Option<&[u8]> {
    let rest = group.get(usize::try_from(start).ok()?..)?;
    Some(&rest[..left.min(rest.len() as u64) as usize])
}

impl Iterator for Pieces<'_> {
    type Item = Result<Vec<u8>, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let data = self.data;
        if self.done == data.bytes {
            return None;
        }
        let piece = self.piece().and_then(|piece| {
            self.done += piece.len() as u64;
            self.count = self.count.saturating_add(1);
            match self.hasher.as_mut().map(|hasher| hasher.update(&piece)) {
                Some(hasher) if self.done == data.bytes && ArrayId::of_hashed(hasher) != data.id => {
                    Err(data.mismatch())
                }
                _ => Ok(piece),
            }
        });
        Some(piece.inspect_err(|_| self.done = data.bytes))
    }
}

fn open_at(path: &Path, offset: u64) -> io::Result<File> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(offset))?;
    Ok(file)
}

fn unreadable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::Io { action: "read", path: path.into(), cause }
}
