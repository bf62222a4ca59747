//! One entry's file: the payload's length (8 bytes, little-endian), its BLAKE3 hash keyed with the entry's
//! key (32 bytes), and the payload. The time of modification is that of the last use.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::SystemTime;

use crate::{Key, private};

pub const HEADER_BYTES: u64 = 40;

fn header(key: &Key, payload: &[u8]) -> Vec<u8> {
    let checksum = blake3::keyed_hash(key.hash.as_bytes(), payload);
    [&(payload.len() as u64).to_le_bytes()[..], checksum.as_bytes()].concat()
}

/// There is no `fsync`: what a power cut tears fails its checksum.
pub fn write(mut file: &File, key: &Key, payload: &[u8]) -> io::Result<()> {
    file.write_all(&header(key, payload))?;
    file.write_all(payload)?;
    // The clock that stamps writes is coarser than the one that stamps hits.
    mark_used(file);
    Ok(())
}

pub fn read(path: &Path, key: &Key) -> Option<Vec<u8>> {
    let mut file = open(path).ok()?;
    // The folder was checked by name, and may have been swapped since.
    let metadata = file.metadata().ok().filter(|metadata| private::check(metadata).is_ok())?;
    let mut found = [0; HEADER_BYTES as usize];
    file.read_exact(&mut found).ok()?;
    let length = u64::from_le_bytes(*found.first_chunk()?);
    if metadata.len().checked_sub(HEADER_BYTES) != Some(length) {
        return None;
    }
    let mut payload = Vec::new();
    file.read_to_end(&mut payload).ok()?;
    (header(key, &payload) == found).then(|| {
        mark_used(&file);
        payload
    })
}

fn open(path: &Path) -> io::Result<File> {
    // Windows sets times only through a handle that may write.
    if cfg!(windows)
        && let Ok(file) = File::options().read(true).write(true).open(path)
    {
        return Ok(file);
    }
    File::open(path)
}

fn mark_used(file: &File) {
    // A read-only cache still serves.
    _ = file.set_modified(SystemTime::now());
}
