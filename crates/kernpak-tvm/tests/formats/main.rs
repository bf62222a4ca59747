//! Reads and writes TVM's real files, and files that are put together by hand from its format.

mod damage;
mod eras;
mod limits;
mod samples;

use std::fs;
use std::path::{Path, PathBuf};

use kernpak_tvm::{Era, Library};
use object::write::{StandardSection, Symbol, SymbolSection};
use object::{Architecture, BinaryFormat, Endianness, Object, ObjectSection, ObjectSymbol};

const SAMPLES: &str = "../../testing/samples/tvm";

fn sample(path: &str) -> Vec<u8> {
    fs::read(Path::new(SAMPLES).join(path)).unwrap()
}

fn era(version: &str) -> Era {
    version.parse().unwrap()
}

/// Every sample with that extension, and the release that wrote it.
fn samples(extension: &str) -> Vec<(PathBuf, Era)> {
    let folders = ["0.17", "0.22", "0.25", "0.27"].into_iter().flat_map(|version| {
        let entries = fs::read_dir(format!("{SAMPLES}/v{version}")).unwrap();
        entries.map(move |entry| (entry.unwrap().path(), era(version)))
    });
    folders.filter(|(path, _)| path.extension().unwrap() == extension).collect()
}

/// The bytes of a library's symbol, by the size that the linker recorded.
fn blob_of(library: &[u8], era: Era) -> &[u8] {
    let elf = object::File::parse(library).unwrap();
    let symbol = elf.dynamic_symbols().find(|symbol| symbol.name() == Ok(era.symbol())).unwrap();
    let section = elf.section_by_index(symbol.section_index().unwrap()).unwrap();
    section.data_range(symbol.address(), symbol.size()).unwrap().unwrap()
}

/// An object file in which `blob` starts at byte 64.
fn object_with(symbols: &[&str], blob: &[u8]) -> Vec<u8> {
    let mut object = object::write::Object::new(BinaryFormat::Elf, Architecture::X86_64, Endianness::Little);
    let section = object.section_id(StandardSection::ReadOnlyData);
    for name in symbols {
        let value = object.append_section_data(section, blob, 1);
        object.add_symbol(Symbol {
            name: name.as_bytes().into(),
            value,
            size: 0,
            kind: object::SymbolKind::Data,
            scope: object::SymbolScope::Dynamic,
            weak: false,
            section: SymbolSection::Section(section),
            flags: object::SymbolFlags::None,
        });
    }
    object.write().unwrap()
}

fn read_blob(blob: &[u8], era: Era) -> Result<(Library, Era), String> {
    Library::read(&object_with(&[era.symbol()], blob)).map(Option::unwrap).map_err(|error| error.to_string())
}

fn count(count: u64) -> Vec<u8> {
    count.to_le_bytes().into()
}

fn string(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&count(bytes.as_ref().len() as u64), bytes.as_ref()].concat()
}

/// `bytes`, with the first `old` in it replaced.
#[track_caller]
fn replaced(bytes: &[u8], old: impl AsRef<[u8]>, new: impl AsRef<[u8]>) -> Vec<u8> {
    let (old, new) = (old.as_ref(), new.as_ref());
    let start = bytes.windows(old.len()).position(|window| window == old).unwrap();
    [&bytes[..start], new, &bytes[start + old.len()..]].concat()
}
