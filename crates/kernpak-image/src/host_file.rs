//! Reads a host file that is too large to hold, one fatbin at a time.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::mem;
use std::ops::Range;

use kernpak_package::ImageId;
use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection, ObjectSymbol, ReadCache, ReadRef};

use crate::budget::{Allowance, Budget};
use crate::fatbin::{self, Fatbins};
use crate::host::{Identified, LINKED, RELOCATABLE, without_repeats};
use crate::kind::{ARCHIVE_MAGIC, FATBIN_MAGIC};
use crate::{Error, Kind};

/// Enough for a fatbin's header, and for most padding.
const PEEK_BYTES: u64 = 4096;

/// An ELF file, a static library or a run of fatbins, and where its device code lies.
#[derive(Debug)]
pub struct HostFile {
    file: File,
    length: u64,
    /// The sections of linked code, and those of relocatable code.
    sections: [Vec<Range<u64>>; 2],
}

impl HostFile {
    /// Nothing if the file is of another kind, is damaged, or defines a symbol with `foreign` in its name.
    /// [`read`](crate::read) then says what it can.
    pub fn open(file: File, foreign: &str) -> Option<Self> {
        let (cache, mut sections) = (ReadCache::new(&file), [Vec::new(), Vec::new()]);
        let length = cache.len().ok()?;
        let start = cache.read_bytes_at(0, length.min(PEEK_BYTES)).ok()?;
        crate::sniff(start).filter(|kind| matches!(kind, Kind::Host | Kind::Fatbin))?;
        let members = if start.starts_with(&FATBIN_MAGIC) {
            sections[0].push(0..length);
            Vec::new()
        } else if start.starts_with(ARCHIVE_MAGIC) {
            let members = ArchiveFile::parse(&cache).ok()?.members();
            members.map(|member| Some(member.ok()?.file_range())).collect::<Option<_>>()?
        } else {
            vec![(0, length)]
        };
        for (start, bytes) in members {
            let cache = ReadCache::new(&file);
            let member = cache.range(start, bytes);
            if member.read_bytes_at(0, 4) != Ok(b"\x7fELF") {
                continue;
            }
            let elf = object::File::parse(member).ok()?;
            // The cache keeps each name, and gives none for a very long one.
            let names = Allowance::for_overlap(bytes.try_into().ok()?);
            for symbol in elf.symbols().chain(elf.dynamic_symbols()).filter(|symbol| !symbol.is_undefined()) {
                let name = symbol.name().unwrap_or_default();
                if name.contains(foreign) || names.spend_on_name(Ok(name.as_bytes())).is_err() {
                    return None;
                }
            }
            for section in elf.sections() {
                let kind = [LINKED, RELOCATABLE].iter().position(|name| section.name() == Ok(name));
                if let Some((kind, (offset, size))) = kind.zip(section.file_range()) {
                    let end = offset.checked_add(size).filter(|end| *end <= bytes)?;
                    sections[kind].push(start.checked_add(offset)?..start.checked_add(end)?);
                }
            }
        }
        Some(Self { file, length, sections })
    }

    /// What [`read`](crate::read) would give, but the bytes of each image go to `store`.
    pub fn read(
        &self,
        mut store: impl FnMut(Vec<u8>) -> io::Result<ImageId>,
    ) -> io::Result<Result<Vec<Identified>, Error>> {
        let (mut found, budget) = ([Vec::new(), Vec::new()], Budget::for_file(self.length));
        for (sections, found) in self.sections.iter().zip(&mut found) {
            for mut rest in sections.iter().cloned() {
                while let Some(bytes) = self.next_fatbin(&mut rest)? {
                    let at = rest.start - bytes.len() as u64;
                    let compilations = match Fatbins::new(&bytes, &budget)
                        .and_then(|found| found.read(&budget))
                    {
                        Ok(compilations) => compilations,
                        Err(error) => return Ok(Err(error.within(format_args!("the fatbin at byte {at}")))),
                    };
                    for mut code in compilations {
                        let ids = code.images.iter_mut().map(|image| store(mem::take(&mut image.bytes)));
                        found.push((ids.collect::<io::Result<_>>()?, code));
                    }
                }
            }
        }
        Ok(without_repeats(found))
    }

    /// Takes the next fatbin, and any zeros before it, off the front of `rest`.
    fn next_fatbin(&self, rest: &mut Range<u64>) -> io::Result<Option<Vec<u8>>> {
        while !rest.is_empty() {
            let start = self.bytes(rest, PEEK_BYTES)?;
            let zeros = start.iter().take_while(|byte| **byte == 0).count();
            if zeros == 0 {
                let bytes = self.bytes(rest, fatbin::length(&start))?;
                rest.start += bytes.len() as u64;
                return Ok(Some(bytes));
            }
            rest.start += zeros as u64;
        }
        Ok(None)
    }

    /// Up to `count` bytes from the start of `within`.
    fn bytes(&self, within: &Range<u64>, count: u64) -> io::Result<Vec<u8>> {
        let (mut file, mut bytes) = (&self.file, Vec::new());
        let count = count.min(within.end - within.start);
        file.seek(SeekFrom::Start(within.start))?;
        file.take(count).read_to_end(&mut bytes)?;
        if bytes.len() as u64 == count { Ok(bytes) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }
}
