//! A zebin's sections, taken apart so that they can grow.

use std::collections::BTreeMap;
use std::ops::Range;

use kernpak_package::micro::Gmdid;

use super::text::Edits;

/// The bytes of a little-endian number in a record.
type Field = Range<usize>;

const HEADER_BYTES: usize = 64;
const TABLE_OFFSET: Field = 40..48;
const SEGMENT_COUNT: Field = 56..58;
const SECTION_COUNT: Field = 60..62;
const NAMES_SECTION: Field = 62..64;

const SECTION_BYTES: usize = 64;
/// Of a section or of a symbol.
const NAME: Field = 0..4;
const TYPE: Field = 4..8;
const OFFSET: Field = 24..32;
const SIZE: Field = 32..40;
const LINK: Field = 40..44;
const INFO: Field = 44..48;

const SYMBOL_BYTES: usize = 24;
const SYMBOL_SECTION: Field = 6..8;
const SYMBOL_VALUE: Field = 8..16;
const SYMBOL_SIZE: Field = 16..24;

const RELOCATION_OFFSET: Field = 0..8;
const RELOCATION_SYMBOL: Field = 12..16;
const RELOCATION_ADDEND: Field = 16..24;

const SYMTAB: u64 = 2;
const RELA: u64 = 4;
const NOBITS: u64 = 8;
const REL: u64 = 9;
const NOTE_PRODUCT_CONFIG: u64 = 6;

/// 0 if the record is too short to have it.
fn get(record: &[u8], field: Field) -> u64 {
    record.get(field).unwrap_or_default().iter().rev().fold(0, |value, byte| value << 8 | u64::from(*byte))
}

fn set(record: &mut [u8], field: Field, value: u64) {
    record.get_mut(field).into_iter().flatten().zip(value.to_le_bytes()).for_each(|(byte, new)| *byte = new);
}

fn name_in(names: &[u8], record: &[u8]) -> String {
    let rest = names.get(get(record, NAME) as usize..).unwrap_or_default();
    String::from_utf8_lossy(rest.split(|byte| *byte == 0).next().unwrap_or_default()).into_owned()
}

pub(super) struct Section {
    header: Vec<u8>,
    pub name: String,
    pub data: Vec<u8>,
}

impl Section {
    /// The size of its records, if it holds relocations.
    fn relocation_bytes(&self) -> Option<usize> {
        match get(&self.header, TYPE) {
            REL => Some(16),
            RELA => Some(24),
            _ => None,
        }
    }
}

pub(super) struct Elf {
    header: Vec<u8>,
    pub sections: Vec<Section>,
}

impl Elf {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let mut left = bytes.len();
        let mut take = |offset: u64, size: u64| {
            let part = bytes.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(size).ok()?)?;
            left = left.checked_sub(part.len())?;
            Some(part.to_vec())
        };
        let damaged = "the host's sections overlap, or pass its end";
        let header = take(0, HEADER_BYTES as u64).ok_or(damaged)?;
        if get(&header, SEGMENT_COUNT) != 0 {
            return Err("the host has been loaded at fixed addresses, so its code cannot grow".into());
        }
        let table = take(get(&header, TABLE_OFFSET), get(&header, SECTION_COUNT) * SECTION_BYTES as u64);
        let mut sections = Vec::new();
        for header in table.ok_or(damaged)?.chunks_exact(SECTION_BYTES) {
            let data = match get(header, TYPE) {
                0 | NOBITS => Vec::new(),
                _ => take(get(header, OFFSET), get(header, SIZE)).ok_or(damaged)?,
            };
            sections.push(Section { header: header.to_vec(), name: String::new(), data });
        }
        let names = sections.get(get(&header, NAMES_SECTION) as usize).ok_or(damaged)?.data.clone();
        sections.iter_mut().for_each(|section| section.name = name_in(&names, &section.header));
        Ok(Self { header, sections })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let (mut bytes, mut table) = (self.header.clone(), Vec::new());
        for Section { header, data, .. } in &self.sections {
            let mut header = header.clone();
            bytes.resize(bytes.len().next_multiple_of(16), 0);
            if get(&header, TYPE) != 0 {
                set(&mut header, OFFSET, bytes.len() as u64);
            }
            if get(&header, TYPE) != NOBITS {
                set(&mut header, SIZE, data.len() as u64);
            }
            bytes.extend(data);
            table.extend(header);
        }
        let offset = bytes.len().next_multiple_of(16);
        bytes.resize(offset, 0);
        set(&mut bytes, TABLE_OFFSET, offset as u64);
        bytes.extend(table);
        bytes
    }

    pub fn section(&mut self, name: &str) -> Option<&mut Section> {
        self.sections.iter_mut().find(|section| section.name == name)
    }

    /// Makes those sections and their relocations inactive. The rest keep their numbers.
    pub fn remove(&mut self, is_unwanted: impl Fn(&str) -> bool) {
        let unwanted: Vec<_> = self.sections.iter().map(|section| is_unwanted(&section.name)).collect();
        for (section, &is_named) in self.sections.iter_mut().zip(&unwanted) {
            let subject = section.relocation_bytes().map(|_| get(&section.header, INFO) as usize);
            if is_named || subject.and_then(|subject| unwanted.get(subject)) == Some(&true) {
                *section = Section { header: vec![0; SECTION_BYTES], name: String::new(), data: Vec::new() };
            }
        }
    }

    /// The GPU that its notes name. Older compilers name only the product.
    pub fn gmdid(&mut self) -> Option<Gmdid> {
        let mut notes = &self.section(".note.intelgt.compat")?.data[..];
        loop {
            let [name, data] = [0..4, 4..8].map(|field| get(notes, field).next_multiple_of(4));
            let (kind, rest) = (get(notes, 8..12), notes.get(usize::try_from(12 + name).ok()?..)?);
            if kind == NOTE_PRODUCT_CONFIG && get(rest, 0..4) != 0 {
                return Some(Gmdid::from_bits(get(rest, 0..4) as u32));
            }
            notes = rest.get(usize::try_from(data).ok()?..)?;
        }
    }

    /// Moves the symbols and relocations of the sections that have `edits`, and drops the undefined symbols that
    /// `is_resolved`, with their relocations.
    pub fn repair(
        &mut self,
        edits: &BTreeMap<u64, Edits>,
        is_resolved: impl Fn(&str) -> bool,
    ) -> Result<(), String> {
        let moved = |section, offset| edits.get(&section).map_or(Ok(offset), |edits| edits.moved(offset));
        let table = self.sections.iter().position(|section| get(&section.header, TYPE) == SYMTAB);
        let table = table.ok_or("the host has no symbol table")?;
        let old = std::mem::take(&mut self.sections[table].data);
        let names = self.sections.get(get(&self.sections[table].header, LINK) as usize);
        let names = &names.ok_or("the host's symbols have no names")?.data;

        // For each symbol that stays: its new number, its section, and its value before and after.
        let (mut new, mut fates) = (Vec::new(), Vec::new());
        for symbol in old.chunks_exact(SYMBOL_BYTES) {
            let (section, start) = (get(symbol, SYMBOL_SECTION), get(symbol, SYMBOL_VALUE));
            if section == 0 && is_resolved(&name_in(names, symbol)) {
                fates.push(None);
                continue;
            }
            let (mut symbol, value) = (symbol.to_vec(), moved(section, start)?);
            let end = moved(section, start.saturating_add(get(&symbol, SYMBOL_SIZE)))?;
            set(&mut symbol, SYMBOL_VALUE, value);
            set(&mut symbol, SYMBOL_SIZE, end.saturating_sub(value));
            fates.push(Some(((new.len() / SYMBOL_BYTES) as u64, section, start, value)));
            new.extend(symbol);
        }
        self.sections[table].data = new;

        for section in &mut self.sections {
            let Some(size) = section.relocation_bytes() else { continue };
            let (subject, mut old) = (get(&section.header, INFO), std::mem::take(&mut section.data));
            for record in old.chunks_exact_mut(size) {
                let fate = fates.get(get(record, RELOCATION_SYMBOL) as usize);
                let fate = fate.ok_or("a relocation of the host has no symbol")?;
                let &Some((number, home, before, after)) = fate else { continue };
                let target = moved(home, before.wrapping_add(get(record, RELOCATION_ADDEND)))?;
                set(record, RELOCATION_OFFSET, moved(subject, get(record, RELOCATION_OFFSET))?);
                set(record, RELOCATION_SYMBOL, number);
                set(record, RELOCATION_ADDEND, target.wrapping_sub(after));
                section.data.extend(&*record);
            }
        }
        self.remove_empty_relocations();
        Ok(())
    }

    fn remove_empty_relocations(&mut self) {
        let empty = self.sections.iter().filter(|it| it.relocation_bytes().is_some() && it.data.is_empty());
        let names: Vec<_> = empty.map(|section| section.name.clone()).collect();
        self.remove(|name| names.iter().any(|empty| empty == name));
    }
}
