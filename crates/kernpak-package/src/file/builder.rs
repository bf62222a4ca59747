//! Writing a package.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::{Seek, Write};
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, thread};

use super::block::MOST_GROUP_BYTES;
use super::header::{HEADER_BYTES, Header, Root};
use super::output::{Entries, Output, unwritable};
use super::record::{self, Tests};
use super::{ArrayData, Compression, ImageData, grouping, index, write_atomically_with};
use crate::Error;
use crate::micro::Microkernel;
use crate::model::{Array, ArrayId, Code, ImageId, Kernel, Target, TestCase, TvmMetadata, dense_bytes};

/// Some of a package, in a file of the same format, so that a package can travel in parts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Portion {
    /// All of it.
    #[default]
    Whole,
    /// All but its device code, which need not have been added.
    Records,
    /// The device code for one target, and nothing else.
    Code(Target),
}

/// Collects kernels, images, constants and test cases, and writes them as a package.
///
/// The bytes depend only on what was added: not on the time, the machine or its order, except that a
/// kernel's test cases keep theirs.
#[derive(Debug, Clone, Default)]
pub struct PackageBuilder {
    root: Root,
    compression: Compression,
    threads: Option<NonZeroUsize>,
    observer: Option<Observer>,
    portion: Portion,
    kernels: BTreeMap<String, Kernel>,
    microkernels: BTreeMap<String, Microkernel>,
    images: HashMap<ImageId, ImageData>,
    constants: BTreeMap<String, Array>,
    tests: BTreeMap<String, Tests>,
    arrays: HashMap<ArrayId, ArrayData>,
    tvm: Option<TvmMetadata>,
}

#[derive(Clone)]
struct Observer(Arc<dyn Fn(u64, u64) + Send + Sync>);

impl fmt::Debug for Observer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Observer")
    }
}

impl PackageBuilder {
    /// An empty package.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the package.
    pub fn name(&mut self, name: impl Into<String>) -> &mut Self {
        self.root.name = Some(name.into());
        self
    }

    /// Gives the package a version, which kernpak only reports.
    pub fn version(&mut self, version: impl Into<String>) -> &mut Self {
        self.root.version = Some(version.into());
        self
    }

    /// Sets how hard to compress.
    pub fn compression(&mut self, compression: Compression) -> &mut Self {
        self.compression = compression;
        self
    }

    /// Sets how many threads may compress. The default is one for each core, and nothing but the time depends on it.
    pub fn threads(&mut self, threads: NonZeroUsize) -> &mut Self {
        self.threads = Some(threads);
        self
    }

    /// Calls `observer` with how many bytes of images are written, and how many there are, on the thread that writes.
    pub fn on_progress(&mut self, observer: impl Fn(u64, u64) + Send + Sync + 'static) -> &mut Self {
        self.observer = Some(Observer(Arc::new(observer)));
        self
    }

    /// Sets TVM's module metadata. The constants that its symbols require must be added before the package
    /// is written.
    pub fn tvm(&mut self, metadata: TvmMetadata) -> &mut Self {
        self.tvm = Some(metadata);
        self
    }

    /// Adds an image, or a variant's source text. Equal images are stored once, and one that nothing uses is left out.
    pub fn add_image(&mut self, image: Vec<u8>) -> ImageId {
        self.add_image_data(ImageData::from_bytes(image))
    }

    /// The same, for bytes that may be in a file or a package. They stay there until this one is written.
    pub fn add_image_data(&mut self, data: ImageData) -> ImageId {
        let id = data.id();
        self.images.entry(id).or_insert(data);
        id
    }

    /// Sets how much of the package is written.
    #[doc(hidden)]
    pub fn portion(&mut self, portion: Portion) -> &mut Self {
        self.portion = portion;
        self
    }

    /// Adds a kernel or a function. What it uses must be added before the package is written: a kernel's
    /// images, or a function's kernels and constants.
    pub fn add_kernel(&mut self, kernel: Kernel) -> Result<&mut Self, Error> {
        kernel.validate()?;
        let name = &kernel.name;
        if let Some(variant) = kernel.foreign.first() {
            let (label, feature) = (&variant.label, &variant.feature);
            return Err(unpackable(format!(
                "variant `{label}` of `{name}` needs `{feature}`, and would be lost"
            )));
        }
        if self.kernels.contains_key(name) {
            return Err(unpackable(format!("two kernels are called `{name}`")));
        }
        self.kernels.insert(name.clone(), kernel);
        Ok(self)
    }

    /// Adds a microkernel, whose images must be added before the package is written.
    pub fn add_microkernel(&mut self, microkernel: Microkernel) -> Result<&mut Self, Error> {
        microkernel.validate().map_err(|error| unpackable(error.message))?;
        if self.microkernels.contains_key(&microkernel.name) {
            return Err(unpackable(format!("two microkernels are called `{}`", microkernel.name)));
        }
        self.microkernels.insert(microkernel.name.clone(), microkernel);
        Ok(self)
    }

    /// Adds the bytes of an array. Equal bytes are stored once, and those that no constant or test case
    /// uses are left out. Bytes that are in a file or a package stay there until this one is written.
    pub fn add_array_data(&mut self, data: ArrayData) -> ArrayId {
        let id = data.id();
        self.arrays.entry(id).or_insert(data);
        id
    }

    /// Adds a named array, whose bytes must be added before the package is written.
    pub fn add_constant(&mut self, name: impl Into<String>, array: Array) -> Result<&mut Self, Error> {
        let name = name.into();
        let fault = |problem: &str| unpackable(format!("constant `{}` {problem}", name.escape_debug()));
        if name.is_empty() || name.contains(char::is_control) {
            return Err(fault("needs a name that is printable text"));
        }
        if self.constants.contains_key(&name) {
            return Err(fault("is given twice"));
        }
        dense_bytes(array.dtype, &array.shape).map_err(|problem| fault(&problem))?;
        self.constants.insert(name, array);
        Ok(self)
    }

    /// Adds a test case for a kernel that has been added. The bytes of its arrays must be added before the
    /// package is written.
    pub fn add_test(&mut self, name: &str, case: TestCase) -> Result<&mut Self, Error> {
        let kernel = self.kernels.get(name);
        let kernel = kernel.ok_or_else(|| unpackable(format!("there is no kernel `{name}` to test")))?;
        case.check(kernel).map_err(|error| unpackable(format!("in a test of `{name}`, {error}")))?;
        self.tests.entry(name.into()).or_default().cases.push(case);
        Ok(self)
    }

    /// Writes the package to `path`, which keeps its old contents if anything fails. Large arrays pass
    /// through memory a piece at a time.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        write_atomically_with(path, |file| self.write_into(file, path))
    }

    /// Writes the package into a file that is empty. Errors call it `path`.
    #[doc(hidden)]
    pub fn write_into(&self, file: &mut File, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        // The header comes first and is known last, and a pipe cannot go back to it.
        let written = if file.rewind().is_ok() {
            let header = self.encode(file, path)?;
            file.rewind().and_then(|()| file.write_all(&header))
        } else {
            file.write_all(&self.to_bytes()?)
        };
        written.map_err(unwritable(path))
    }

    /// The bytes of the package.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        let header = self.encode(&mut bytes, Path::new("the package"))?;
        bytes[..HEADER_BYTES].copy_from_slice(&header);
        Ok(bytes)
    }

    /// Writes the file with zeros for its header, and gives the header.
    fn encode(&self, sink: &mut dyn Write, path: &Path) -> Result<Vec<u8>, Error> {
        self.check_functions()?;
        self.tvm.iter().try_for_each(|tvm| self.check_tvm(tvm))?;
        let has_records = !matches!(self.portion, Portion::Code(_));
        let (images, arrays) =
            (self.used_images()?, if has_records { self.used_arrays()? } else { Vec::new() });
        let threads =
            self.threads.or_else(|| thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN);
        let mut output = Output::new(sink, path, self.compression, threads);
        output.entries = if has_records { self.records()? } else { Entries::new() };
        output.write(&[0; HEADER_BYTES])?;
        let total = images.iter().map(|image| image.byte_len()).sum();
        let report = |done| self.observer.iter().for_each(|observer| observer.0(done, total));
        report(0);
        output.add_images(&grouping::groups(&images, self.compression, threads)?, report)?;
        output.add_arrays(&arrays)?;
        let index = index::write(&mut output)?;
        let untitled = Root::default();
        let root = output.block(&record::encode(if has_records { &self.root } else { &untitled })?, None)?;
        Ok(Header { required: 0, length: output.length, root, index }.encode())
    }

    fn check_functions(&self) -> Result<(), Error> {
        let kernel =
            |name: &str| self.kernels.get(name).ok_or_else(|| absent("kernel", name, self.kernels.keys()));
        let constant = |name: &str| {
            self.constants.get(name).cloned().ok_or_else(|| absent("constant", name, self.constants.keys()))
        };
        Ok(self.kernels.values().try_for_each(|function| function.check_steps(kernel, constant).map(drop))?)
    }

    fn check_tvm(&self, tvm: &TvmMetadata) -> Result<(), Error> {
        if let Some(fault) = tvm.fault() {
            return Err(unpackable(format!("in TVM's metadata, {fault}")));
        }
        for (symbol, names) in &tvm.symbols {
            if let Some(name) = names.iter().find(|name| !self.constants.contains_key(*name)) {
                let problem = absent("constant", name, self.constants.keys());
                return Err(unpackable(format!("for the symbol `{symbol}`, {problem}")));
            }
        }
        Ok(())
    }

    fn records(&self) -> Result<Entries, Error> {
        let mut entries = Entries::new();
        let mut aliases: BTreeMap<_, Vec<&str>> = BTreeMap::new();
        for (name, kernel) in &self.kernels {
            entries.insert(record::kernel_key(name), record::encode(kernel)?);
            for alias in &kernel.aliases {
                aliases.entry(record::alias_key(alias)).or_default().push(name);
            }
        }
        for (key, mut names) in aliases {
            names.dedup();
            entries.insert(key, record::encode(&names)?);
        }
        for (name, microkernel) in &self.microkernels {
            entries.insert(record::micro_key(name), record::encode(microkernel)?);
        }
        for (name, array) in &self.constants {
            entries.insert(record::constant_key(name), record::encode(array)?);
        }
        for (name, tests) in &self.tests {
            entries.insert(record::test_key(name), record::encode(tests)?);
        }
        if let Some(tvm) = &self.tvm {
            entries.insert(record::TVM.into(), record::encode(tvm)?);
        }
        for (key, record) in &entries {
            let refused = |problem| {
                unpackable(format!("the record `{}`: {problem}; split it in two", key.escape_ascii()))
            };
            crate::cbor::check_limits(record).map_err(refused)?;
        }
        Ok(entries)
    }

    /// By format and target, which is the order within a group.
    fn used_images(&self) -> Result<Vec<&ImageData>, Error> {
        let variants = self.kernels.values().flat_map(|kernel| &kernel.variants);
        let mut code: Vec<&Code> = variants.clone().flat_map(crate::Variant::all_code).collect();
        code.extend(self.microkernels.values().flat_map(|microkernel| &microkernel.code));
        code.retain(|code| [Portion::Whole, Portion::Code(code.target)].contains(&self.portion));
        code.sort_by_key(|code| (code.format, code.target));
        let code = code.into_iter().map(|code| (code.image, "image", &code.entry.name));
        let sources = variants.filter(|_| !matches!(self.portion, Portion::Code(_)));
        let sources = sources.filter_map(|variant| Some((variant.source?, "source text", &variant.label)));
        let (mut images, mut seen) = (Vec::new(), HashSet::new());
        for (id, kind, owner) in code.chain(sources).filter(|(id, ..)| seen.insert(*id)) {
            let problem = |what| unpackable(format!("the {kind} of `{owner}` {what}"));
            let image = self.images.get(&id).ok_or_else(|| problem("was never added"))?;
            if image.byte_len() > MOST_GROUP_BYTES {
                return Err(problem("is larger than 2 GiB"));
            }
            images.push(image);
        }
        Ok(images)
    }

    /// In the order of first use, so that what is read together lies together.
    fn used_arrays(&self) -> Result<Vec<&ArrayData>, Error> {
        let constants = self.constants.iter().map(|(name, array)| (name.as_str(), array));
        let tested = self.tests.values().flat_map(|tests| &tests.cases).flat_map(TestCase::arrays);
        let (mut arrays, mut seen) = (Vec::new(), HashSet::new());
        for (name, array) in constants.chain(tested) {
            let data = self.arrays.get(&array.id);
            let data = data.ok_or_else(|| unpackable(format!("the bytes of `{name}` were never added")))?;
            let bytes = data.byte_len();
            if array.byte_len() != Some(bytes) {
                return Err(unpackable(format!("`{name}` has {bytes} bytes, so it cannot be {array}")));
            }
            arrays.extend(seen.insert(array.id).then_some(data));
        }
        Ok(arrays)
    }
}

fn unpackable(problem: String) -> Error {
    Error::Unpackable { problem }
}

fn absent<'a>(kind: &str, name: &str, known: impl Iterator<Item = &'a String>) -> String {
    format!("there is no {kind} `{name}`{}", crate::did_you_mean(name, known))
}
