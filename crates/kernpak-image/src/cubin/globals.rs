//! Whether a cubin's code can get the address of a writable global.
//!
//! An address gets into code or data by a relocation. Linked code has a table of them in constant
//! bank 4, which lists unused globals too, so only the instructions tell which entries matter.

use std::collections::HashSet;

use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget};

use super::Cubin;
use crate::cuda;

const TABLE: &str = ".nv.constant4";
const TABLE_BANK: u64 = 4;
const ENTRY_BYTES: u64 = 8;

/// The major compute capabilities whose 128-bit instructions were compared with `cuobjdump -sass`.
const KNOWN_ENCODINGS: std::ops::RangeInclusive<u32> = 7..=12;

const LDC: u64 = 0xb82;
const LDCU: u64 = 0x7ac;
const ULDC: u64 = 0xab9;
const ZERO_REGISTER: u64 = 0xff;
const SIZE_64: u64 = 5;

pub(super) fn are_reached(cubin: &Cubin<'_>, major: u32) -> bool {
    let (globals, mut listed) = (globals(cubin), Vec::new());
    for section in cubin.elf.sections() {
        let name = section.name().unwrap_or_default();
        if name.starts_with(".debug_") || name.starts_with(".nv_debug") {
            continue;
        }
        for (offset, relocation) in section.relocations() {
            match relocation.target() {
                RelocationTarget::Symbol(symbol) if globals.get(symbol.0) == Some(&true) => match name {
                    TABLE => listed.push(offset / ENTRY_BYTES),
                    _ => return true,
                },
                _ => {}
            }
        }
    }
    !listed.is_empty()
        && entries_read(cubin, major).is_none_or(|read| listed.iter().any(|entry| read.contains(entry)))
}

/// For each symbol, whether it is a writable global. Any number of relocations may name one.
fn globals(cubin: &Cubin<'_>) -> Vec<bool> {
    // Both tables leave out their null entry.
    let mut sections = vec![false];
    sections.extend(
        cubin.elf.sections().map(|section| section.name().is_ok_and(|name| name.starts_with(".nv.global"))),
    );
    let mut symbols = vec![false];
    symbols.extend(cubin.elf.symbols().map(|symbol| {
        symbol.section_index().is_some_and(|index| sections.get(index.0) == Some(&true))
            && !symbol.name().is_ok_and(cuda::is_literal)
    }));
    symbols
}

/// The entries of the table that any function reads, unless that cannot be told.
fn entries_read(cubin: &Cubin<'_>, major: u32) -> Option<HashSet<u64>> {
    if !KNOWN_ENCODINGS.contains(&major) {
        return None;
    }
    let mut read = HashSet::new();
    for (_, (code, _)) in cubin.sections.iter().filter(|(name, _)| name.starts_with(".text.")) {
        let (instructions, []) = code.data.as_chunks() else { return None };
        for instruction in instructions {
            read.extend(entries_of(u128::from_le_bytes(*instruction))?);
        }
    }
    Some(read)
}

/// The entries that one instruction reads, unless it computes an offset or is not understood.
fn entries_of(instruction: u128) -> Option<std::ops::Range<u64>> {
    let bits = |first: u32, count: u32| (instruction >> first) as u64 & ((1 << count) - 1);
    // The opcode's top three bits give the form of the operands. These two forms have a constant.
    if !matches!(bits(9, 3), 3 | 5) || bits(54, 5) != TABLE_BANK {
        return Some(0..0);
    }
    let is_direct_load = bits(24, 8) == ZERO_REGISTER;
    let is_direct_operand = bits(32, 6) == 0 && bits(91, 1) == 0;
    let loaded = if bits(73, 3) <= SIZE_64 { 1 } else { 4 };
    let (offset, count) = match bits(0, 12) {
        LDC if is_direct_load => (bits(38, 16), loaded),
        LDCU if is_direct_load => (bits(37, 17), loaded),
        ULDC if is_direct_operand => (bits(38, 16), loaded),
        // Arithmetic on a thread's own registers.
        opcode if opcode & 0x180 == 0 && is_direct_operand => (bits(38, 16), 1),
        _ => return None,
    };
    Some(offset / ENTRY_BYTES..offset / ENTRY_BYTES + count)
}
