//! Finds the fatbins in host ELF files and in static libraries of them.

use std::collections::HashSet;

use kernpak_package::ImageId;
use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection};

use crate::budget::{Allowance, Budget};
use crate::fatbin::Fatbins;
use crate::kind::ARCHIVE_MAGIC;
use crate::{Compilation, Error, Kind, sniff};

/// Code that is ready to load.
pub(crate) const LINKED: &str = ".nv_fatbin";
/// Code compiled with `-rdc`. It stays in the file after a device link.
pub(crate) const RELOCATABLE: &str = "__nv_relfatbin";

pub(crate) fn read(bytes: &[u8], budget: &Budget) -> Result<Vec<Compilation>, Error> {
    let mut sections = Sections { found: Vec::new(), budget };
    if bytes.starts_with(ARCHIVE_MAGIC) {
        sections.add_archive(bytes)?;
    } else {
        sections.add_elf(bytes, None)?;
    }
    let mut found = [Vec::new(), Vec::new()];
    for (place, fatbins) in sections.found {
        for code in fatbins.read(budget).map_err(|error| place.blame(error))? {
            let ids = code.images.iter().map(|image| ImageId::of(&image.bytes)).collect();
            found[usize::from(place.section == RELOCATABLE)].push((ids, code));
        }
    }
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

struct Place<'a> {
    /// The object file, in a static library.
    member: Option<&'a [u8]>,
    section: &'static str,
}

impl Place<'_> {
    fn blame(&self, error: Error) -> Error {
        within(self.member, error.within(format_args!("the section `{}`", self.section)))
    }
}

fn within(member: Option<&[u8]>, error: Error) -> Error {
    match member {
        Some(name) => error.within(format_args!("`{}`", name.escape_ascii())),
        None => error,
    }
}

/// The fatbins of a whole file, none of them decompressed yet.
struct Sections<'a> {
    found: Vec<(Place<'a>, Fatbins<'a>)>,
    budget: &'a Budget,
}

impl<'a> Sections<'a> {
    fn add_archive(&mut self, bytes: &'a [u8]) -> Result<(), Error> {
        let bad =
            |error| Kind::Host.malformed(0, format_args!("a damaged archive ({error})"), "a static library");
        for member in ArchiveFile::parse(bytes).map_err(bad)?.members() {
            let member = member.map_err(bad)?;
            let data = member.data(bytes).map_err(bad)?;
            if sniff(data) == Some(Kind::Host) && !data.starts_with(ARCHIVE_MAGIC) {
                self.add_elf(data, Some(member.name()))?;
            }
        }
        Ok(())
    }

    fn add_elf(&mut self, bytes: &'a [u8], member: Option<&'a [u8]>) -> Result<(), Error> {
        let bad = |offset, error| within(member, Kind::Host.bad_elf(offset, bytes, error));
        let elf = object::File::parse(bytes).map_err(|error| bad(0, error))?;
        let names = Allowance::for_overlap(bytes.len());
        for section in elf.sections() {
            let name = section.name_bytes();
            names.spend_on_name(name).map_err(|error| within(member, error))?;
            let known = [LINKED, RELOCATABLE].into_iter().find(|known| name == Ok(known.as_bytes()));
            let Some(place) = known.map(|section| Place { member, section }) else { continue };
            let (offset, _) = section.file_range().unwrap_or_default();
            let data = section.data().map_err(|error| bad(offset, error))?;
            let fatbins = Fatbins::new(data, self.budget).map_err(|error| place.blame(error))?;
            self.found.push((place, fatbins));
        }
        Ok(())
    }
}
