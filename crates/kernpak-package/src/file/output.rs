//! A package on its way out: blocks in order, and the index entries that lead to them.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::mem;
use std::num::NonZeroUsize;
use std::path::Path;

use super::block::BlockRef;
use super::data::{ArrayData, PIECE_BYTES};
use super::record::{self, Location};
use super::{Compression, ImageData, workers};
use crate::Error;

/// From this size an array is stored plain. Weights hardly compress, and are read straight into a device.
const LARGE_ARRAY_BYTES: u64 = 256 << 10;
/// What direct I/O and memory maps ask of an offset.
const LARGE_ARRAY_ALIGNMENT: u64 = 4096;

pub(super) type Entries = BTreeMap<Vec<u8>, Vec<u8>>;

pub(super) struct Output<'a> {
    sink: &'a mut dyn Write,
    /// For errors.
    path: &'a Path,
    compression: Compression,
    threads: NonZeroUsize,
    pub length: u64,
    pub entries: Entries,
    groups: u32,
}

impl<'a> Output<'a> {
    pub fn new(
        sink: &'a mut dyn Write,
        path: &'a Path,
        compression: Compression,
        threads: NonZeroUsize,
    ) -> Self {
        Self { sink, path, compression, threads, length: 0, entries: Entries::new(), groups: 0 }
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.length += bytes.len() as u64;
        self.sink.write_all(bytes).map_err(unwritable(self.path))
    }

    /// Appends a block that stores `plain`, as it is or `compressed`.
    pub fn block(&mut self, plain: &[u8], compressed: Option<&[u8]>) -> Result<BlockRef, Error> {
        let block = BlockRef::new(self.length, plain, compressed);
        self.write(compressed.unwrap_or(plain))?;
        Ok(block)
    }

    /// Appends a block for each job, compressed if that makes it smaller, and tells `written` of each. `contents`
    /// makes its `bytes`, on any thread.
    pub fn blocks<Job: Sync>(
        &mut self,
        jobs: &[Job],
        bytes: impl Fn(&Job) -> u64,
        contents: impl Fn(&Job) -> Result<Vec<u8>, Error> + Sync,
        mut written: impl FnMut(&mut Self, &Job, BlockRef),
    ) -> Result<(), Error> {
        let (compression, path) = (self.compression, self.path);
        let compress = |job: &Job| {
            let plain = contents(job)?;
            Ok((compression.apply(&plain).map_err(unwritable(path))?, plain))
        };
        let memory = |job: &Job| compression.memory(bytes(job));
        workers::in_order(self.threads, jobs, memory, compress, |job, (compressed, plain)| {
            let block = self.block(&plain, compressed.as_deref())?;
            written(self, job, block);
            Ok(())
        })
    }

    /// `report` is told how many bytes are done.
    pub fn add_images(&mut self, groups: &[Vec<&ImageData>], report: impl Fn(u64)) -> Result<(), Error> {
        let bytes = |group: &Vec<&ImageData>| group.iter().map(|image| image.byte_len()).sum::<u64>();
        let contents = |group: &Vec<&ImageData>| {
            let mut plain = Vec::with_capacity(bytes(group) as usize);
            group.iter().try_for_each(|image| image.read().map(|bytes| plain.extend_from_slice(&bytes)))?;
            Ok(plain)
        };
        let mut done = 0;
        self.blocks(groups, bytes, contents, |output, group, block| {
            output.note_group(
                block,
                group.iter().map(|image| (record::image_key(image.id()), image.byte_len())),
            );
            done += block.plain_bytes;
            report(done);
        })
    }

    /// Puts the next group in the index, with the key and length of each thing in it.
    fn note_group(&mut self, block: BlockRef, members: impl IntoIterator<Item = (Vec<u8>, u64)>) {
        let mut offset = 0;
        for (key, bytes) in members {
            self.entries.insert(key, Location { group: self.groups, offset, bytes }.encode());
            offset += bytes;
        }
        self.entries.insert(record::group_key(self.groups), block.encode());
        self.groups += 1;
    }

    fn plain_group(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.block(bytes, None).map(|block| self.note_group(block, []))
    }

    /// The small arrays in shared groups, then each large one in groups of its own.
    pub fn add_arrays(&mut self, arrays: &[&ArrayData]) -> Result<(), Error> {
        let (large, small): (Vec<&ArrayData>, Vec<_>) =
            arrays.iter().partition(|data| data.byte_len() >= LARGE_ARRAY_BYTES);
        let mut groups = Vec::<(Vec<&ArrayData>, u64)>::new();
        for data in small {
            match groups.last_mut().filter(|(_, bytes)| bytes + data.byte_len() <= PIECE_BYTES) {
                Some((group, bytes)) => {
                    group.push(data);
                    *bytes += data.byte_len();
                }
                None => groups.push((vec![data], data.byte_len())),
            }
        }
        self.blocks(
            &groups,
            |(_, bytes)| *bytes,
            |(group, _)| {
                Ok(group.iter().flat_map(|data| data.read(true)).collect::<Result<Vec<_>, _>>()?.concat())
            },
            |output, (group, _), block| {
                output.note_group(
                    block,
                    group.iter().map(|data| (record::array_key(data.id()), data.byte_len())),
                );
            },
        )?;
        large.into_iter().try_for_each(|data| self.add_large(data))
    }

    fn add_large(&mut self, data: &ArrayData) -> Result<(), Error> {
        // Padding is a group too, so that it is under a hash which every reader knows of.
        match self.length.next_multiple_of(LARGE_ARRAY_ALIGNMENT) - self.length {
            0 => {}
            padding => self.plain_group(&vec![0; padding as usize])?,
        }
        let location = Location { group: self.groups, offset: 0, bytes: data.byte_len() };
        self.entries.insert(record::array_key(data.id()), location.encode());
        // Another writer's package may be cut up differently, and that must not show in this one.
        let mut held = Vec::new();
        for piece in data.read(true) {
            let piece = piece?;
            if held.is_empty() {
                held = piece
            } else {
                held.extend(piece)
            }
            let rest = held.split_off(held.len() - held.len() % PIECE_BYTES as usize);
            let whole = mem::replace(&mut held, rest);
            whole.chunks(PIECE_BYTES as usize).try_for_each(|group| self.plain_group(group))?;
        }
        if held.is_empty() { Ok(()) } else { self.plain_group(&held) }
    }
}

pub(super) fn unwritable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::Io { action: "write", path: path.into(), cause }
}
