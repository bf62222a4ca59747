//! The tree of modules that an exported library keeps under one symbol.

use std::cell::Cell;

use crate::container::{self, Blob};
use crate::error::{Error, Result, quoted};
use crate::module::HOST;
use crate::stream::{Reader, Writer};
use crate::{ConstantModule, DeviceModule, Era, Module};

const TREE: &str = "_import_tree";

/// The modules of an exported library. Its host code is not among them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Library {
    modules: Vec<Module>,
    /// For each module, those that it imports.
    imports: Vec<Vec<usize>>,
}

impl Library {
    /// A library that imports `devices`, under a constant module if there is one, as TVM arranges them.
    pub fn new(devices: impl IntoIterator<Item = DeviceModule>, constants: Option<ConstantModule>) -> Self {
        let above = constants.map(Module::Constants).into_iter().chain([Module::Host]);
        Self::under_host(above.chain(devices.into_iter().map(Module::Device)).collect())
    }

    /// Each module before the host imports the next, and the host all that follow it.
    fn under_host(modules: Vec<Module>) -> Self {
        let host = modules.iter().position(|module| *module == Module::Host).unwrap_or_default();
        let imports = |index: usize| match index.cmp(&host) {
            std::cmp::Ordering::Less => vec![index + 1],
            std::cmp::Ordering::Equal => (host + 1..modules.len()).collect(),
            std::cmp::Ordering::Greater => Vec::new(),
        };
        Self { imports: (0..modules.len()).map(imports).collect(), modules }
    }

    /// Its modules in the order of the file. The first is the root.
    pub fn modules(&self) -> &[Module] {
        &self.modules
    }

    /// Whether a file that begins with `start` is a tar archive or is compressed as one, and so may be a library.
    #[doc(hidden)]
    pub fn is_archive(start: &[u8]) -> bool {
        container::is_archive(start)
    }

    /// Reads an ELF library or object file, or a tar archive of them, and tells a release that writes its
    /// modules the same way. `None` if the file has no symbol of TVM's.
    pub fn read(file: &[u8]) -> Result<Option<(Self, Era)>> {
        container::with_blob(file, |Blob { bytes, offset, era }| {
            let era = Cell::new(era);
            // A symbol's size may count padding, so only the blob's own length tells where it ends.
            let library = Self::read_body(Reader::new(bytes, offset, &era).frame("TVM's modules")?, &era)?;
            Ok((library, era.get()))
        })
    }

    /// The bytes that go under that release's [symbol](Era::symbol).
    pub fn to_blob(&self, era: Era) -> Result<Vec<u8>> {
        let mut writer = Writer::new(era);
        writer.frame(|writer| self.write_body(writer)).map(|()| writer.out)
    }

    /// A shared library for this machine's processor that TVM's `load_module` opens. It has no host code.
    pub fn to_shared_object(&self, era: Era) -> Result<Vec<u8>> {
        container::shared_object(era.symbol(), &self.to_blob(era)?)
    }

    /// The same as a `.tar` of one object file, which TVM links when it loads it.
    pub fn to_archive(&self, era: Era) -> Result<Vec<u8>> {
        container::archive(era.symbol(), &self.to_blob(era)?)
    }

    fn read_body(mut reader: Reader<'_>, era: &Cell<Era>) -> Result<Self> {
        let is_framed = era.get() >= Era::FRAMES;
        let mut imports = is_framed.then(|| read_tree(&mut reader)).transpose()?;
        let count =
            imports.as_ref().map_or_else(|| reader.count("modules", 8), |imports| Ok(imports.len()))?;
        let mut modules = Vec::new();
        for _ in 0..count {
            let (at, kind) = (reader.offset, reader.text("a module's kind")?);
            let mut read = || match kind.as_str() {
                HOST => Ok(Some(Module::Host)),
                TREE if imports.is_none() => {
                    read_tree(&mut reader).map(|tree| imports.replace(tree).and(None))
                }
                _ if is_framed => {
                    let mut frame = reader.frame("the module")?;
                    let module = Module::read(&mut frame, &kind, at)?;
                    frame.finish("the module").map(|()| Some(module))
                }
                _ => Module::read(&mut reader, &kind, at).map(Some),
            };
            let place = format!("module {} ({})", modules.len(), quoted(&kind));
            modules.extend(read().map_err(|error| error.within(place))?);
            if kind == "metadata" && era.get() == Era::BEFORE_FFI {
                era.set(Era::LAUNCH_PARAMS);
            }
        }
        let end = reader.offset;
        reader.finish("the modules")?;
        match imports {
            Some(imports) if imports.len() == modules.len() => Ok(Self { modules, imports }),
            Some(imports) => Err(Error::at(
                end,
                format_args!(
                    "the import tree has {} modules, but there are {}",
                    imports.len(),
                    modules.len()
                ),
            )),
            None => {
                era.set(Era::FLAT);
                modules.retain(|module| *module != Module::Host);
                Ok(Self::under_host([Module::Host].into_iter().chain(modules).collect()))
            }
        }
    }

    fn write_body(&self, writer: &mut Writer) -> Result<()> {
        let (era, is_flat) = (writer.era, writer.era <= Era::FLAT);
        let modules = self.modules.iter().filter(|module| !is_flat || **module != Module::Host);
        if let Some(module) = modules.clone().find(|module| is_flat && !matches!(module, Module::Device(_))) {
            return Err(Error::new(format_args!("TVM {era} has no `{}` module", module.kind())));
        }
        match era >= Era::FRAMES {
            true => self.write_tree(writer),
            false => writer.count(modules.clone().count() + usize::from(!is_flat)),
        }
        for module in modules {
            writer.bytes(module.kind_in(era));
            match era >= Era::FRAMES && *module != Module::Host {
                true => writer.frame(|writer| module.write(writer))?,
                false => module.write(writer)?,
            }
        }
        if era < Era::FRAMES && !is_flat {
            writer.bytes(TREE);
            self.write_tree(writer);
        }
        Ok(())
    }

    fn write_tree(&self, writer: &mut Writer) {
        let mut starts = vec![0];
        self.imports.iter().for_each(|imports| starts.push(starts[starts.len() - 1] + imports.len()));
        for list in [starts, self.imports.concat()] {
            writer.list(&list, |writer, index| writer.count(*index));
        }
    }
}

/// The tree is stored as a sparse matrix: where each module's imports start, and then all the imports.
fn read_tree(reader: &mut Reader<'_>) -> Result<Vec<Vec<usize>>> {
    let at = reader.offset;
    let mut indices = |what| {
        reader
            .list(what, 8, |reader| Ok(usize::try_from(reader.u64("the import tree")?).unwrap_or(usize::MAX)))
    };
    let (starts, children) = (indices("rows of the import tree")?, indices("imports")?);
    let count = starts.len().saturating_sub(1);
    // Rows that went back could each repeat all the imports.
    let is_whole = starts.is_sorted() && starts.first() == Some(&0) && starts.last() == Some(&children.len());
    if !is_whole || count == 0 {
        return Err(Error::at(at, "the rows of the import tree do not divide its imports among modules"));
    }
    if let Some(child) = children.iter().find(|child| **child >= count) {
        return Err(Error::at(
            at,
            format_args!("the import tree names module {child}, but has only {count}"),
        ));
    }
    Ok(starts.windows(2).map(|row| children[row[0]..row[1]].into()).collect())
}
