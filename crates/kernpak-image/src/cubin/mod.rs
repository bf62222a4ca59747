//! Reads cubins: ELF files of NVIDIA machine code.

mod attributes;
mod globals;
mod target;

use std::collections::{BTreeSet, HashMap};

use kernpak_package::{Entry, Format, Target};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectKind, ObjectSection, ObjectSymbol, SymbolKind};

use self::attributes::Section;
use crate::budget::{Allowance, Budget};
use crate::{Error, Image, Kind, cuda};

type Elf<'a> = ElfFile64<'a, LittleEndian>;

/// Bits of a symbol's `st_other`.
const IS_KERNEL: u8 = 0x10;
const IS_SHARED: u8 = 0x40;

/// From sm_90 on, a linked kernel's shared section starts with this much for the system.
const RESERVED_SHARED_BYTES: u64 = 1024;

struct Cubin<'a> {
    bytes: &'a [u8],
    elf: Elf<'a>,
    /// By name: the data, which some sections lack, and the size in memory.
    sections: HashMap<&'a str, (Section<'a>, u64)>,
    /// Where the last thing that the headers describe ends.
    end: usize,
}

impl<'a> Cubin<'a> {
    fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        if bytes.get(4) == Some(&1) {
            return Err(Kind::Cubin.unsupported("32-bit code", "64-bit code"));
        }
        let elf = Elf::parse(bytes).map_err(|error| Kind::Cubin.bad_elf(0, bytes, error))?;
        let header = elf.elf_header();
        let tables = [
            (header.e_shoff.get(LittleEndian), size_of_val(elf.elf_section_table().iter().as_slice())),
            (header.e_phoff.get(LittleEndian), size_of_val(elf.elf_program_headers())),
        ];
        let ends =
            tables.into_iter().filter(|(_, size)| *size > 0).map(|(offset, size)| offset as usize + size);
        let (mut sections, mut end) = (HashMap::new(), ends.max().unwrap_or(0));
        let overlap = Allowance::for_overlap(bytes.len());
        for symbol in elf.symbols() {
            overlap.spend_on_name(symbol.name_bytes())?;
        }
        for section in elf.sections() {
            overlap.spend_on_name(section.name_bytes())?;
            let (offset, size) = section.file_range().unwrap_or_default();
            let name = section.name().map_err(|error| Kind::Cubin.bad_elf(offset, bytes, error))?;
            let mut found = Section::default();
            if size > 0 && !is_blank(name) {
                let data = section.data().map_err(|error| Kind::Cubin.bad_elf(offset, bytes, error))?;
                overlap.spend(data.len(), "reading its overlapping sections")?;
                found = Section { data, offset: offset as usize };
                end = end.max(found.offset + data.len());
            }
            sections.insert(name, (found, section.size()));
        }
        Ok(Self { bytes, elf, sections, end })
    }

    fn section(&self, name: &str) -> Option<Section<'a>> {
        self.sections.get(name).map(|(section, _)| *section)
    }

    fn read(&self, length: usize, budget: &Budget) -> Result<Image, Error> {
        let (sm, driver) = target::read(self)?;
        let (mut kernels, mut imports, mut exports) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        for symbol in self.elf.symbols().filter(|symbol| symbol.kind() != SymbolKind::Section) {
            let name = symbol.name().map_err(|error| Kind::Cubin.bad_elf(0, self.bytes, error))?;
            let flags = symbol.elf_symbol().st_other.0;
            if symbol.is_undefined() {
                let is_dynamic_shared = flags & IS_SHARED != 0 && symbol.size() == 0;
                if !name.is_empty() && !is_dynamic_shared && !cuda::driver_provides(name) {
                    imports.insert(name.to_owned());
                }
            } else if symbol.kind() == SymbolKind::Text && flags & IS_KERNEL != 0 {
                kernels.push(name);
            } else if symbol.is_global()
                && flags & IS_SHARED == 0
                && !name.is_empty()
                && !cuda::driver_provides(name)
            {
                exports.insert(name.to_owned());
            }
        }
        let reaches_out = !imports.is_empty() || globals::are_reached(self, sm.capability.major);
        let is_linked = self.elf.kind() != ObjectKind::Relocatable;
        let reserved = if is_linked && sm.capability.major >= 9 { RESERVED_SHARED_BYTES } else { 0 };
        let entries = kernels.into_iter().map(|name| {
            let info = self.section(&format!(".nv.info.{name}")).ok_or_else(|| {
                Kind::Cubin.malformed(
                    0,
                    format_args!("the kernel `{name}` alone"),
                    "its `.nv.info` section too",
                )
            })?;
            budget.work(info.data.len() / 16)?;
            let mut entry = Entry::new(name);
            let params = attributes::read_kernel(info, &mut entry)?;
            let shared = self.sections.get(&*format!(".nv.shared.{name}")).map_or(0, |(_, size)| *size);
            entry.needs.shared_bytes = shared.checked_sub(reserved).unwrap_or(shared);
            entry.needs.driver = driver;
            cuda::entry_point(entry, params, reaches_out, budget)
        });
        let entries = entries.collect::<Result<_, Error>>()?;
        let mut image = Image::new(&self.bytes[..length], Format::Cubin, Target::Cuda(sm), entries);
        image.whole.needs.driver = driver;
        Ok(Image {
            imports: imports.into_iter().collect(),
            exports: exports.into_iter().collect(),
            relocatable: !is_linked,
            ..image
        })
    }
}

pub(crate) fn read(bytes: &[u8], budget: &Budget) -> Result<Image, Error> {
    Cubin::parse(bytes)?.read(bytes.len(), budget)
}

/// Reads a cubin that a container may have padded with zeros, and leaves those out.
pub(crate) fn read_padded(bytes: &[u8], budget: &Budget) -> Result<Image, Error> {
    let cubin = Cubin::parse(bytes)?;
    let is_padding = bytes[cubin.end..].iter().all(|&byte| byte == 0);
    cubin.read(if is_padding { cubin.end } else { bytes.len() }, budget)
}

/// Relocatable code gives these sections a type of their own, though they too have no data.
/// A kernel's name ends the names of its sections, so only their start may be looked at.
fn is_blank(section: &str) -> bool {
    let section = section.strip_prefix(".nv.merc").unwrap_or(section);
    section == ".nv.global"
        || [".nv.shared", ".nv_debug.shared", ".nv.local"].iter().any(|start| section.starts_with(start))
}
