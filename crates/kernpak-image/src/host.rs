//! Finds the fatbins in host ELF files and in static libraries of them.

use std::collections::HashSet;

use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection};

use crate::fatbin::{self, Budget};
use crate::kind::ARCHIVE_MAGIC;
use crate::{Compilation, Error, Kind, sniff};

/// Code that is ready to load.
const LINKED: &str = ".nv_fatbin";
/// Code compiled with `-rdc`. It stays in the file after a device link.
const RELOCATABLE: &str = "__nv_relfatbin";

pub(crate) fn read(bytes: &[u8]) -> Result<Vec<Compilation>, Error> {
    let mut found = Found { linked: Vec::new(), relocatable: Vec::new(), budget: Budget::for_file(bytes) };
    if bytes.starts_with(ARCHIVE_MAGIC) {
        found.add_archive(bytes)?;
    } else {
        found.add_elf(bytes)?;
    }
    let Found { linked, mut relocatable, .. } = found;
    let names: HashSet<_> = linked.iter().flat_map(kernel_names).collect();
    relocatable.retain(|code| {
        kernel_names(code).next().is_none() || kernel_names(code).any(|name| !names.contains(name))
    });

    let mut all: Vec<_> = linked.into_iter().chain(relocatable).collect();
    let mut seen = HashSet::from([(Vec::new(), &[][..])]);
    let is_new = all
        .iter()
        .map(|code| seen.insert((code.images.iter().map(|image| &image.bytes).collect(), &code.skipped)));
    let mut is_new = is_new.collect::<Vec<_>>().into_iter();
    all.retain(|_| is_new.next() == Some(true));
    if all.is_empty() { Err(Error::NoFatbin) } else { Ok(all) }
}

fn kernel_names(compilation: &Compilation) -> impl Iterator<Item = &str> {
    compilation.images.iter().flat_map(|image| &image.entries).map(|kernel| kernel.entry.name.as_str())
}

struct Found {
    linked: Vec<Compilation>,
    relocatable: Vec<Compilation>,
    budget: Budget,
}

impl Found {
    fn add_archive(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let bad =
            |error| Kind::Host.malformed(0, format_args!("a damaged archive ({error})"), "a static library");
        for member in ArchiveFile::parse(bytes).map_err(bad)?.members() {
            let member = member.map_err(bad)?;
            let data = member.data(bytes).map_err(bad)?;
            if sniff(data) == Some(Kind::Host) && !data.starts_with(ARCHIVE_MAGIC) {
                self.add_elf(data)
                    .map_err(|error| error.within(format_args!("`{}`", member.name().escape_ascii())))?;
            }
        }
        Ok(())
    }

    fn add_elf(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let elf = object::File::parse(bytes).map_err(|error| Kind::Host.bad_elf(0, bytes, error))?;
        for section in elf.sections() {
            let (name, compilations) = match section.name() {
                Ok(LINKED) => (LINKED, &mut self.linked),
                Ok(RELOCATABLE) => (RELOCATABLE, &mut self.relocatable),
                _ => continue,
            };
            let (offset, _) = section.file_range().unwrap_or_default();
            let data = section.data().map_err(|error| Kind::Host.bad_elf(offset, bytes, error))?;
            let read = fatbin::read(data, &mut self.budget);
            compilations.extend(read.map_err(|error| error.within(format_args!("the section `{name}`")))?);
        }
        Ok(())
    }
}
