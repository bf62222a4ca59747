//! Reads zebins: ELF files of Intel machine code, whose `.ze_info` section describes the kernels.

pub(crate) mod archive;
mod kernel;
mod yaml;

use std::collections::{BTreeSet, HashMap, HashSet};

use kernpak_package::{Format, Intel, Target};
use object::elf::FileHeader64;
use object::read::elf::{ElfFile64, NoteIterator};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};

use self::kernel::Kernel;
use self::yaml::Node;
use crate::budget::{Allowance, Budget};
use crate::{Error, Image, Kind, Refused, opencl, spirv};

const INTEL_MACHINE: u16 = 205;
/// The ELF types of early zebins, which have the product family where the machine belongs.
const EARLY_TYPES: std::ops::RangeInclusive<u16> = 0xff11..=0xff13;
/// The ELF types of the container that came before zebins, for source up to executables.
const OLDER_TYPES: std::ops::RangeInclusive<u16> = 0xff01..=0xff05;
const NOTE_PRODUCT_FAMILY: u32 = 1;

/// Listed as a kernel, but it only holds the functions that are not kernels.
const PSEUDO_KERNEL: &str = "Intel_Symbol_Table_Void_Program";

/// The type and the machine of an ELF file.
fn header(bytes: &[u8]) -> Option<(u16, u16)> {
    let &[a, b, c, d] = bytes.get(16..)?.first_chunk().filter(|_| bytes.starts_with(&object::elf::ELFMAG))?;
    Some((u16::from_le_bytes([a, b]), u16::from_le_bytes([c, d])))
}

pub(crate) fn starts(bytes: &[u8]) -> bool {
    header(bytes).is_some_and(|(ty, machine)| machine == INTEL_MACHINE || EARLY_TYPES.contains(&ty))
}

pub(crate) fn is_older_container(bytes: &[u8]) -> bool {
    header(bytes).is_some_and(|(ty, machine)| machine == 0 && OLDER_TYPES.contains(&ty))
}

pub(crate) fn older_container() -> Error {
    Kind::Zebin.unsupported("Intel's older container", "a zebin, which `ocloc --format zebin` writes")
}

struct Zebin<'a> {
    bytes: &'a [u8],
    elf: ElfFile64<'a, LittleEndian>,
    /// By name: where the data starts, and the data.
    sections: HashMap<&'a str, (usize, &'a [u8])>,
}

pub(crate) fn read(bytes: &[u8], budget: &Budget) -> Result<Image, Error> {
    let zebin = Zebin::parse(bytes)?;
    let mut image = Image::new(bytes, Format::Zebin, Target::Intel(zebin.product()?), Vec::new());
    let info = zebin.info()?;
    let kernels = named(&info, "kernels")?;
    let declared: HashMap<_, _> = named(&info, "kernels_misc_info")?.into_iter().collect();
    let [undefined, defined] = zebin.symbols()?;
    let mut kernel_names = BTreeSet::new();
    kernel_names.insert(PSEUDO_KERNEL);
    let has_globals = undefined.iter().any(|name| !defined.contains(name))
        || zebin.elf.sections().any(|section| {
            section.size() > 0
                && section.name().is_ok_and(|name| [".data.global", ".bss.global"].contains(&name))
        });
    let source = zebin.source(budget)?;
    let sources: HashMap<_, _> = source
        .iter()
        .flat_map(|source| &source.entries)
        .map(|kernel| (&*kernel.entry.name, kernel))
        .collect();
    let mut seen = HashSet::new();
    for (name, record) in kernels.into_iter().filter(|(name, _)| *name != PSEUDO_KERNEL) {
        if !seen.insert(name) {
            return Err(
                record.error(format_args!("`{}` again", name.escape_debug()), "one kernel of each name")
            );
        }
        if !zebin.sections.contains_key(&*format!(".text.{name}")) && !zebin.sections.contains_key(".text") {
            return Err(
                record.error(format_args!("the kernel `{}`", name.escape_debug()), "a section with its code")
            );
        }
        kernel_names.insert(name);
        let (declared, source) = (declared.get(name).copied(), sources.get(name).copied());
        match (Kernel { name, record, declared, source, has_globals }).read(budget)? {
            Ok(kernel) => image.entries.push(budget.keep(kernel)?),
            Err(reason) => image.refused.push(Refused { name: name.into(), reason }),
        }
    }
    [image.imports, image.exports] =
        [(&undefined, &defined), (&defined, &kernel_names)].map(|(names, but)| {
            names.iter().filter(|name| !but.contains(*name)).map(|name| String::from(*name)).collect()
        });
    Ok(image)
}

/// Whether the compiler or the driver made this symbol: a setting of the built-in library, such as
/// `__MadEnable`, or a value to patch in, such as `__INTEL_PER_THREAD_OFF`.
fn is_intel_own(symbol: &str) -> bool {
    let is_reserved = symbol.strip_prefix("__").is_some_and(|rest| rest.starts_with(char::is_uppercase));
    is_reserved || opencl::driver_provides(symbol)
}

/// The records of the sequence `key`, each with its name.
fn named<'a>(info: &'a Node<'a>, key: &str) -> Result<Vec<(&'a str, &'a Node<'a>)>, Error> {
    let name = |record: &'a Node<'a>| match record.text("name") {
        Some(name) => Ok((name, record)),
        None => Err(record.error(format_args!("a nameless item of `{key}`"), "a `name`")),
    };
    info.list(key)?.iter().map(name).collect()
}

impl<'a> Zebin<'a> {
    fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        if bytes.get(4) == Some(&1) {
            return Err(Kind::Zebin.unsupported("32-bit code", "64-bit code"));
        }
        let elf = ElfFile64::parse(bytes).map_err(|error| Kind::Zebin.bad_elf(0, bytes, error))?;
        let overlap = Allowance::for_overlap(bytes.len());
        for symbol in elf.symbols() {
            overlap.spend_on_name(symbol.name_bytes())?;
        }
        let sections = elf.sections().map(|section| {
            let (offset, _) = section.file_range().unwrap_or_default();
            overlap.spend_on_name(section.name_bytes())?;
            overlap.spend(section.data().map_or(0, <[u8]>::len), "reading its overlapping sections")?;
            let found = section.name().and_then(|name| Ok((name, (offset as usize, section.data()?))));
            found.map_err(|error| Kind::Zebin.bad_elf(offset, bytes, error))
        });
        Ok(Self { bytes, sections: sections.collect::<Result<_, _>>()?, elf })
    }

    fn product(&self) -> Result<Intel, Error> {
        let (offset, data) = self.sections.get(".note.intelgt.compat").copied().unwrap_or_default();
        let bad = |error| Kind::Zebin.bad_elf(offset as u64, self.bytes, error);
        let mut notes =
            NoteIterator::<FileHeader64<LittleEndian>>::new(LittleEndian, 4, data).map_err(bad)?;
        while let Some(note) = notes.next().map_err(bad)? {
            if note.name().eq_ignore_ascii_case(b"IntelGT")
                && note.n_type(LittleEndian).0 == NOTE_PRODUCT_FAMILY
                && let Ok(family @ 1..) = note.desc().try_into().map(u32::from_le_bytes)
            {
                return Ok(Intel::new(family));
            }
        }
        match header(self.bytes) {
            Some((_, family @ 1..)) if family != INTEL_MACHINE => Ok(Intel::new(family.into())),
            _ => Err(Kind::Zebin.unsupported("no product family in its notes", "code for one product")),
        }
    }

    fn info(&self) -> Result<Node<'a>, Error> {
        let lacking = || Kind::Zebin.malformed(0, "no `.ze_info` section", "one");
        let &(offset, data) = self.sections.get(".ze_info").ok_or_else(lacking)?;
        let text = str::from_utf8(data).map_err(|error| {
            Kind::Zebin.malformed(offset + error.valid_up_to(), "other data in `.ze_info`", "UTF-8 text")
        })?;
        let info = yaml::parse(text.trim_end_matches('\0'), offset)?;
        match info.text("version") {
            Some(version) if version.starts_with("1.") => Ok(info),
            Some(version) => {
                Err(Kind::Zebin.unsupported(format_args!("version {}", version.escape_debug()), "1.x"))
            }
            None => Err(info.error("no `version`", "one")),
        }
    }

    /// The global symbols that it uses, and those that it defines.
    fn symbols(&self) -> Result<[BTreeSet<&'a str>; 2], Error> {
        let (mut imports, mut exports) = (BTreeSet::new(), BTreeSet::new());
        for symbol in self.elf.symbols().filter(ObjectSymbol::is_global) {
            let name = symbol.name().map_err(|error| Kind::Zebin.bad_elf(0, self.bytes, error))?;
            if !name.is_empty() && !is_intel_own(name) {
                if symbol.is_undefined() { &mut imports } else { &mut exports }.insert(name);
            }
        }
        Ok([imports, exports])
    }

    /// The embedded SPIR-V. A driver compiles it if the machine code does not suit, so it must be sound.
    fn source(&self, budget: &Budget) -> Result<Option<Image>, Error> {
        let data = self.sections.get(".spv").map(|(_, data)| *data).filter(|data| !data.is_empty());
        match data.map(|data| spirv::read(data, budget)).transpose() {
            Ok(image) => Ok(image.filter(|image| image.target == Target::Spirv64)),
            Err(Error::Unsupported { .. }) => Ok(None),
            Err(error) => Err(error.within("the section `.spv` of the zebin")),
        }
    }
}
