//! TVM's libraries, loose modules and parameter files.

use kernpak_tvm::{Code, DeviceModule, Era, Library, Module, Parameters, SideFile};
use object::write::{Object, StandardSection, Symbol, SymbolSection};
use object::{Architecture, BinaryFormat, Endianness, SymbolFlags, SymbolKind, SymbolScope};

use super::accepted;
use crate::parts;

/// A release for each of TVM's symbols, and the oldest.
pub fn eras() -> [Era; 4] {
    ["0.6", "0.17", "0.22", "0.27"].map(|era| era.parse().unwrap())
}

/// A whole file; or a side file and its module; or a byte that picks one of [`eras`], and a library's modules.
pub fn file(input: &[u8]) -> bool {
    match parts::split(input)[..] {
        [&[era], modules] => library(&object_file(eras()[usize::from(era % 4)], modules)),
        [side, code] => loose(side, code),
        _ if Parameters::recognizes(input) => parameters(input),
        _ => library(input),
    }
}

/// The length before the modules is kept right, so that they can grow and shrink.
fn object_file(era: Era, modules: &[u8]) -> Vec<u8> {
    let blob = [&(modules.len() as u64).to_le_bytes(), modules].concat();
    let mut object = Object::new(BinaryFormat::Elf, Architecture::X86_64, Endianness::Little);
    let section = object.section_id(StandardSection::ReadOnlyData);
    let value = object.append_section_data(section, &blob, 16);
    object.add_symbol(Symbol {
        name: era.symbol().into(),
        value,
        size: blob.len() as u64,
        kind: SymbolKind::Data,
        scope: SymbolScope::Dynamic,
        weak: false,
        section: SymbolSection::Section(section),
        flags: SymbolFlags::None,
    });
    object.write().unwrap()
}

fn library(file: &[u8]) -> bool {
    let Some((library, era)) = accepted(Library::read(file)).flatten() else { return false };
    if let Some(again) = accepted(library.to_shared_object(era)) {
        assert_eq!(Library::read(&again).unwrap().unwrap().0.modules().len(), library.modules().len());
    }
    eras().into_iter().for_each(|era| _ = accepted(library.to_blob(era)));
    import(&library);
    true
}

fn loose(side: &[u8], code: &[u8]) -> bool {
    let Some(side) = accepted(SideFile::read(side)) else { return false };
    for text in eras().into_iter().filter_map(|era| accepted(side.to_text(era))) {
        assert_eq!(SideFile::read(text.as_bytes()).unwrap().functions.len(), side.functions.len());
    }
    let code =
        if Code::is_vulkan_file(code) { Code::read_vulkan_file(code) } else { Ok(Code::Ptx(code.into())) };
    accepted(code)
        .map(|code| import(&Library::new([DeviceModule::new(side.functions, code)], None)))
        .is_some()
}

fn parameters(file: &[u8]) -> bool {
    let Some(parameters) = accepted(Parameters::read(file)) else { return false };
    if let Some(again) = accepted(parameters.to_bytes(eras()[3])) {
        assert_eq!(Parameters::read(&again).unwrap(), parameters);
    }
    true
}

/// Packs it, unless that would take a compiler.
fn import(library: &Library) {
    let is_source = |module: &Module| matches!(module, Module::Device(device) if !matches!(device.code, Code::Ptx(_) | Code::Cubin(_) | Code::Vulkan(_)));
    if !library.modules().iter().any(is_source) {
        super::inputs::pack(|packer| packer.add_tvm(library));
    }
}
