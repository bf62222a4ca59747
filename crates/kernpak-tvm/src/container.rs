//! The files around a library's modules: ELF libraries and objects, and tar archives of objects.

use std::io::{self, Read};

use flate2::read::GzDecoder;
use object::write::elf::{FileHeader, ProgramHeader, SectionHeader, Sym, Writer};
use object::write::{StandardSection, Symbol, SymbolSection};
use object::{Architecture, BinaryFormat, Endianness, Object, ObjectSection, ObjectSymbol};
use object::{SectionKind, SymbolFlags, SymbolKind, SymbolScope, elf};

use crate::Era;
use crate::era::SYMBOLS;
use crate::error::{Error, Result, quoted};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// An archive may unpack to this many bytes, and this many for each of its own. Weights hardly compress.
const MOST_UNPACKED: (u64, u64) = (128 << 20, 64);
/// The same for the names of an ELF file's symbols, which may overlap.
const MOST_NAME_BYTES: (u64, u64) = (1 << 16, 8);
/// The largest page that a Linux kernel uses.
const PAGE: u64 = 64 << 10;

/// The bytes from TVM's symbol to the end of its section.
pub(crate) struct Blob<'a> {
    pub bytes: &'a [u8],
    /// Where they start in the ELF file.
    pub offset: usize,
    /// A release that uses this symbol.
    pub era: Era,
}

pub(crate) fn is_archive(start: &[u8]) -> bool {
    start.starts_with(&GZIP_MAGIC) || start.get(257..262) == Some(b"ustar")
}

fn limit((least, each): (u64, u64), file: &[u8]) -> u64 {
    each.saturating_mul(file.len() as u64).saturating_add(least)
}

/// Calls `read` with the blob in `file`, if there is one.
pub(crate) fn with_blob<T>(file: &[u8], read: impl Fn(Blob<'_>) -> Result<T>) -> Result<Option<T>> {
    if !is_archive(file) {
        return find(file)?.map(read).transpose();
    }
    let stream: Box<dyn Read> =
        if file.starts_with(&GZIP_MAGIC) { Box::new(GzDecoder::new(file)) } else { Box::new(file) };
    let most = limit(MOST_UNPACKED, file);
    let mut stream = stream.take(most + 1);
    let found = search_archive(&mut stream, most, read);
    if stream.limit() == 0 { Err(too_large(most)) } else { found }
}

fn too_large(most: u64) -> Error {
    Error::new(format_args!(
        "the archive unpacks to more than {most} bytes, the limit for one of its size; unpack it, and name its \
         object file"
    ))
}

fn search_archive<T>(
    stream: impl Read,
    most: u64,
    read: impl Fn(Blob<'_>) -> Result<T>,
) -> Result<Option<T>> {
    let damaged = |error: io::Error| Error::new(format_args!("the archive is cut short or damaged: {error}"));
    let (mut archive, mut found, mut left) = (tar::Archive::new(stream), None, most);
    for member in archive.entries().map_err(damaged)? {
        let (mut member, mut bytes) = (member.map_err(damaged)?, Vec::new());
        // A sparse member is larger than what the stream holds of it.
        left = left.checked_sub(member.size()).ok_or_else(|| too_large(most))?;
        let name = String::from_utf8_lossy(&member.path_bytes()).into_owned();
        if !name.ends_with(".o") {
            continue;
        }
        let place = |error: Error| error.within(format_args!("the member {}", quoted(&name)));
        if member.read_to_end(&mut bytes).map_err(damaged).map_err(place)? as u64 != member.size() {
            return Err(place(damaged(io::ErrorKind::UnexpectedEof.into())));
        }
        let own = find(&bytes).and_then(|blob| blob.map(&read).transpose()).map_err(place)?;
        if own.is_some_and(|own| found.replace(own).is_some()) {
            return Err(place(Error::new("an earlier member holds TVM's modules too")));
        }
    }
    // gzip's checksum comes last.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(damaged)?;
    Ok(found)
}

fn find(file: &[u8]) -> Result<Option<Blob<'_>>> {
    let damaged = |error| {
        Error::new(format_args!("this ELF file of {} bytes is cut short or damaged: {error}", file.len()))
    };
    let mentions = |(_, name): &(Era, &str)| file.windows(name.len()).any(|text| text == name.as_bytes());
    let elf = match object::File::parse(file) {
        Ok(elf) => elf,
        Err(error) if file.starts_with(&elf::ELFMAG) && SYMBOLS.iter().any(mentions) => {
            return Err(damaged(error));
        }
        Err(_) => return Ok(None),
    };
    let mut blobs = Vec::<Blob<'_>>::new();
    let (most, mut name_bytes) = (limit(MOST_NAME_BYTES, file), 0);
    for symbol in elf.dynamic_symbols().chain(elf.symbols()) {
        // A name with no end may have taken a search through the whole table.
        name_bytes += symbol.name_bytes().map_or(most / 256, |name| name.len() as u64);
        if name_bytes > most {
            return Err(Error::new(format_args!(
                "its overlapping names take more than {most} bytes, the limit for a file of its size"
            )));
        }
        // A system library puts a prefix before the name.
        let known = SYMBOLS.iter().find(|(_, known)| symbol.name().is_ok_and(|name| name.ends_with(known)));
        let (Some(&(since, name)), Some(section)) = (known, symbol.section_index()) else { continue };
        let section = elf.section_by_index(section).map_err(damaged)?;
        let start = symbol.address().checked_sub(section.address()).and_then(|start| start.try_into().ok());
        let data = section.data().map_err(damaged)?;
        let (start, bytes) = start
            .and_then(|start: usize| Some((start, data.get(start..)?)))
            .ok_or_else(|| Error::new(format_args!("the symbol `{name}` lies outside its section")))?;
        let offset = section.file_range().map_or(0, |(offset, _)| offset as usize) + start;
        blobs.push(Blob { bytes, offset, era: since.max(Era::BEFORE_FFI) });
    }
    if blobs.iter().any(|blob| blob.offset != blobs[0].offset) {
        return Err(Error::new("several of TVM's libraries are linked into this file; name them one by one"));
    }
    Ok(blobs.pop())
}

/// The blob holds no machine code, but a loader takes only files for its own processor.
fn processor() -> Result<(Architecture, elf::Machine)> {
    match std::env::consts::ARCH {
        "x86_64" => Ok((Architecture::X86_64, elf::EM_X86_64)),
        "aarch64" => Ok((Architecture::Aarch64, elf::EM_AARCH64)),
        other => Err(Error::new(format_args!("libraries are written for x86-64 and AArch64, not {other}"))),
    }
}

/// An ELF library that defines `symbol` and nothing else. It is one segment, whose addresses are its offsets.
pub(crate) fn shared_object(symbol: &str, blob: &[u8]) -> Result<Vec<u8>> {
    const DYNAMIC_ENTRIES: usize = 6;
    const SYMBOL_BYTES: u64 = 24;
    let mut file = Vec::new();
    let mut writer = Writer::new(Endianness::Little, true, &mut file);
    let (name, data_name) = (writer.add_dynamic_string(symbol.as_bytes()), writer.add_section_name(b".data"));
    writer.reserve_null_section_index();
    writer.reserve_hash_section_index();
    writer.reserve_dynsym_section_index();
    writer.reserve_dynstr_section_index();
    writer.reserve_dynamic_section_index();
    let data_index = writer.reserve_section_index();
    writer.reserve_shstrtab_section_index();
    writer.reserve_null_dynamic_symbol_index();
    writer.reserve_dynamic_symbol_index();

    writer.reserve_file_header();
    writer.reserve_program_headers(3);
    let (hash, symbols) = (writer.reserve_hash(1, 2), writer.reserve_dynsym());
    let strings = writer.reserve_dynstr().map_err(Error::new)?;
    let dynamic = writer.reserve_dynamic(DYNAMIC_ENTRIES);
    let (data, size) = (writer.reserve(blob.len() as u64, 16), blob.len() as u64);
    writer.reserve_shstrtab().map_err(Error::new)?;
    writer.reserve_section_headers();

    let header = FileHeader {
        os_abi: elf::ELFOSABI_NONE,
        abi_version: 0,
        e_type: elf::ET_DYN,
        e_machine: processor()?.1,
        e_entry: 0,
        e_flags: Default::default(),
    };
    writer.write_file_header(&header).map_err(Error::new)?;
    writer.write_align_program_headers();
    let segments = [
        (elf::PT_LOAD, 0, data + size, PAGE),
        (elf::PT_DYNAMIC, dynamic, 16 * DYNAMIC_ENTRIES as u64, 8),
        // Without this one, loading it would ask for an executable stack.
        (elf::PT_GNU_STACK, 0, 0, 16),
    ];
    for (p_type, start, bytes, p_align) in segments {
        writer.write_program_header(&ProgramHeader {
            p_type,
            p_flags: elf::PF_R | elf::PF_W,
            p_offset: start,
            p_vaddr: start,
            p_paddr: start,
            p_filesz: bytes,
            p_memsz: bytes,
            p_align,
        });
    }
    writer.write_hash(1, 2, |index| (index == 1).then(|| elf::hash(symbol.as_bytes())));
    writer.write_null_dynamic_symbol();
    writer.write_dynamic_symbol(&Sym {
        section: Some(data_index.0),
        st_name: writer.dynamic_string_offset(Some(name)),
        st_info: elf::SymbolInfo::new(elf::STB_GLOBAL, elf::STT_OBJECT),
        st_other: Default::default(),
        st_shndx: Default::default(),
        st_value: data,
        st_size: size,
    });
    writer.write_dynstr();
    writer.write_align_dynamic();
    let entries: [_; DYNAMIC_ENTRIES] = [
        (elf::DT_HASH, hash),
        (elf::DT_SYMTAB, symbols),
        (elf::DT_SYMENT, SYMBOL_BYTES),
        (elf::DT_STRTAB, strings),
        (elf::DT_STRSZ, writer.dynstr_len().into()),
        (elf::DT_NULL, 0),
    ];
    entries.into_iter().try_for_each(|(tag, value)| writer.write_dynamic(tag, value)).map_err(Error::new)?;
    writer.pad_until(data);
    writer.write(blob);
    writer.write_shstrtab();

    writer.write_null_section_header();
    writer.write_hash_section_header(hash);
    writer.write_dynsym_section_header(symbols, 1);
    writer.write_dynstr_section_header(strings);
    writer.write_dynamic_section_header(dynamic);
    writer.write_section_header(&SectionHeader {
        sh_name: writer.section_name_offset(Some(data_name)),
        sh_type: elf::SHT_PROGBITS,
        sh_flags: elf::SHF_ALLOC | elf::SHF_WRITE,
        sh_addr: data,
        sh_offset: data,
        sh_size: size,
        sh_link: 0,
        sh_info: 0,
        sh_addralign: 16,
        sh_entsize: 0,
    });
    writer.write_shstrtab_section_header();
    Ok(file)
}

/// A compressed tar archive whose one object file defines `symbol`. It holds no time or owner.
pub(crate) fn archive(symbol: &str, blob: &[u8]) -> Result<Vec<u8>> {
    let mut object = object::write::Object::new(BinaryFormat::Elf, processor()?.0, Endianness::Little);
    let section = object.section_id(StandardSection::ReadOnlyData);
    let value = object.append_section_data(section, blob, 16);
    object.add_symbol(Symbol {
        name: symbol.into(),
        value,
        size: blob.len() as u64,
        kind: SymbolKind::Data,
        scope: SymbolScope::Dynamic,
        weak: false,
        section: SymbolSection::Section(section),
        flags: SymbolFlags::None,
    });
    object.add_section(Vec::new(), b".note.GNU-stack".into(), SectionKind::Other);
    let object = object.write().map_err(Error::new)?;

    let mut header = tar::Header::new_ustar();
    header.set_size(object.len() as u64);
    header.set_mode(0o644);
    header.set_mtime(0);
    header.set_uid(0);
    header.set_gid(0);
    let mut builder = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
    builder.append_data(&mut header, "devc.o", &object[..]).map_err(Error::new)?;
    builder.into_inner().and_then(|compressed| compressed.finish()).map_err(Error::new)
}
