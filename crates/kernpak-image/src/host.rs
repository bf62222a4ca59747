//! Finds the fatbins in host ELF files and in static libraries of them.

use std::collections::HashSet;

use kernpak_package::ImageId;
use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection};

use crate::fatbin::{self, Budget};
use crate::kind::ARCHIVE_MAGIC;
use crate::{Compilation, Error, Kind, sniff};

/// Code that is ready to load.
pub(crate) const LINKED: &str = ".nv_fatbin";
/// Code compiled with `-rdc`. It stays in the file after a device link.
pub(crate) const RELOCATABLE: &str = "__nv_relfatbin";

pub(crate) fn read(bytes: &[u8]) -> Result<Vec<Compilation>, Error> {
    let mut found =
        Found { linked: Vec::new(), relocatable: Vec::new(), budget: Budget::for_file(bytes.len() as u64) };
    if bytes.starts_with(ARCHIVE_MAGIC) {
        found.add_archive(bytes)?;
    } else {
        found.add_elf(bytes)?;
    }
    let with_ids =
        |code: Compilation| (code.images.iter().map(|image| ImageId::of(&image.bytes)).collect(), code);
    let found = [found.linked, found.relocatable].map(|all| all.into_iter().map(with_ids).collect());
    Ok(without_repeats(found)?.into_iter().map(|(_, code)| code).collect())
}

/// A compilation, with the id of each of its images.
pub type Identified = (Vec<ImageId>, Compilation);

pub(crate) fn without_repeats(
    [linked, mut relocatable]: [Vec<Identified>; 2],
) -> Result<Vec<Identified>, Error> {
    let names: HashSet<_> = linked.iter().flat_map(|(_, code)| kernel_names(code)).collect();
    relocatable.retain(|(_, code)| {
        kernel_names(code).next().is_none() || kernel_names(code).any(|name| !names.contains(name))
    });
    let mut all: Vec<_> = linked.into_iter().chain(relocatable).collect();
    let mut seen = HashSet::from([Default::default()]);
    all.retain(|(ids, code)| seen.insert((ids.clone(), code.skipped.clone())));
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
