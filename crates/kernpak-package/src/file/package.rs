//! Reading a package.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;
use std::fs::File;
use std::ops::ControlFlow;
use std::path::Path;
use std::rc::Rc;
use std::sync::{Arc, OnceLock};

use super::block::{BlockRef, Blocks, MOST_GROUP_BYTES, Source};
use super::header::{Header, MAGIC, Root};
use super::index::{self, Item};
use super::record::{self, Location};
use crate::micro::Microkernel;
use crate::model::{ImageId, Kernel, TvmMetadata};
use crate::text::did_you_mean;
use crate::{BufferUse, Error};

/// How many names a failed look-up considers for its hint.
pub(super) const NAMES_FOR_A_HINT: usize = 2000;

/// An open `.kpk` file. Reading one is always safe, and runs none of its code.
///
/// Opening reads the header and the root; everything else is read and checked when it is asked
/// for. Clones share the file.
#[derive(Clone)]
pub struct Package(pub(super) Arc<Opened>);

pub(super) struct Opened {
    pub blocks: Blocks,
    pub header: Header,
    root: Root,
    tvm: OnceLock<Option<TvmMetadata>>,
}

impl Package {
    /// Opens the file at `path`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let file =
            File::open(path).map_err(|cause| Error::Io { action: "open", path: path.into(), cause })?;
        Self::from_file(file, path)
    }

    /// Opens a package that is all of `file`. Errors call it `path`.
    pub fn from_file(file: File, path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let io_error = |cause| Error::Io { action: "open", path: path.into(), cause };
        let metadata = file.metadata().map_err(io_error)?;
        if metadata.is_dir() {
            return Err(io_error(std::io::ErrorKind::IsADirectory.into()));
        }
        Self::new(Blocks::new(Source::File(file, path.into()), metadata.len(), path.display().to_string()))
    }

    /// Opens a package in memory, at any alignment: a `Vec<u8>`, or `include_bytes!` with no copy.
    pub fn from_bytes(bytes: impl Into<Cow<'static, [u8]>>) -> Result<Self, Error> {
        Self::from_named_bytes(bytes, "the package")
    }

    /// Like [`from_bytes`](Self::from_bytes), with what errors should call it.
    #[doc(hidden)]
    pub fn from_named_bytes(
        bytes: impl Into<Cow<'static, [u8]>>,
        origin: impl Into<String>,
    ) -> Result<Self, Error> {
        let bytes = bytes.into();
        let length = bytes.len() as u64;
        Self::new(Blocks::new(Source::Memory(bytes), length, origin.into()))
    }

    fn new(blocks: Blocks) -> Result<Self, Error> {
        let (header, root) = Header::read(&blocks)?;
        Ok(Self(Arc::new(Opened { blocks, header, root, tvm: OnceLock::new() })))
    }

    /// Whether a file that begins with `start` is meant to be a package. Four bytes are enough.
    #[doc(hidden)]
    pub fn recognizes(start: &[u8]) -> bool {
        start.starts_with(&MAGIC[..4])
    }

    /// The name that its author gave it.
    pub fn name(&self) -> Option<&str> {
        self.0.root.name.as_deref()
    }

    /// The version that its author gave it.
    pub fn version(&self) -> Option<&str> {
        self.0.root.version.as_deref()
    }

    /// TVM's module metadata, if it has any.
    pub fn tvm(&self) -> Result<Option<&TvmMetadata>, Error> {
        if let Some(tvm) = self.0.tvm.get() {
            return Ok(tvm.as_ref());
        }
        let tvm =
            self.get(record::TVM)?.map(|bytes| record::decode_tvm(&self.0.blocks, &bytes)).transpose()?;
        Ok(self.0.tvm.get_or_init(|| tvm).as_ref())
    }

    /// The size of the file.
    pub fn stored_bytes(&self) -> u64 {
        self.0.blocks.length
    }

    /// The names of its kernels and functions, sorted.
    pub fn kernel_names(&self) -> Result<Vec<String>, Error> {
        self.names_under(record::KERNEL, usize::MAX)
    }

    /// The kernel with that name or, failing that, the only one with that alias. With [TVM's metadata](Self::tvm),
    /// a name is then tried with and without the module's before it.
    pub fn kernel(&self, name: &str) -> Result<Kernel, Error> {
        self.exact(name)?.map_or_else(|| self.only(name, self.otherwise_called(name)?), Ok)
    }

    /// Like [`kernel`](Self::kernel), but where kernels share the alias, `label` tells them apart.
    pub fn kernel_with_variant(&self, name: &str, label: &str) -> Result<Kernel, Error> {
        let has_label = |kernel: &Kernel| kernel.variants.iter().any(|variant| variant.label == label);
        match self.kernel(name) {
            Err(ambiguous @ Error::Ambiguous { .. }) => match self.otherwise_called(name)? {
                kernels if kernels.iter().any(has_label) => {
                    self.only(name, kernels.into_iter().filter(has_label).collect())
                }
                _ => Err(ambiguous),
            },
            result => result,
        }
    }

    /// [Checks a function](Kernel::check_steps) against the kernels and constants of this package.
    #[doc(hidden)]
    pub fn check_steps(&self, function: &Kernel) -> Result<Vec<Vec<BufferUse>>, Error> {
        let known = RefCell::new(HashMap::<String, Rc<Kernel>>::new());
        let kernel = |name: &str| {
            if let Some(kernel) = known.borrow().get(name) {
                return Ok(Rc::clone(kernel));
            }
            let kernel = Rc::new(self.kernel(name).map_err(|error| error.to_string())?);
            known.borrow_mut().insert(name.into(), Rc::clone(&kernel));
            Ok(kernel)
        };
        Ok(function.check_steps(kernel, |name| self.constant(name).map_err(|error| error.to_string()))?)
    }

    /// The names of its microkernels, sorted.
    pub fn microkernel_names(&self) -> Result<Vec<String>, Error> {
        self.names_under(record::MICRO, usize::MAX)
    }

    /// The microkernel of that name. None of its code is read.
    pub fn microkernel(&self, name: &str) -> Result<Microkernel, Error> {
        let Some(bytes) = self.get(&record::micro_key(name))? else {
            let hint = did_you_mean(name, self.names_under(record::MICRO, NAMES_FOR_A_HINT)?);
            return Err(Error::NoMicrokernel {
                origin: self.0.blocks.origin.clone(),
                name: name.into(),
                hint,
            });
        };
        record::decode_microkernel(&self.0.blocks, name, &bytes)
    }

    /// The bytes of an image, as its compiler wrote them.
    pub fn image(&self, id: ImageId) -> Result<Vec<u8>, Error> {
        let location = self.locate(id)?;
        self.image_in(&self.unpack(location.group)?, &location, id)
    }

    /// The same for each of `ids`, once each and in the order of the file. Images are compressed in groups, and this
    /// unpacks each group just once.
    pub fn images<Ids: IntoIterator<Item = ImageId>>(
        &self,
        ids: Ids,
    ) -> Result<impl Iterator<Item = Result<Vec<u8>, Error>> + use<'_, Ids>, Error> {
        let mut places =
            ids.into_iter().map(|id| Ok((id, self.locate(id)?))).collect::<Result<Vec<_>, Error>>()?;
        places.sort_by_key(|(id, location)| (location.group, location.offset, *id));
        places.dedup_by_key(|(id, _)| *id);
        let mut last = None;
        Ok(places.into_iter().map(move |(id, location)| {
            let group = match last.take().filter(|(number, _)| *number == location.group) {
                Some((_, group)) => group,
                None => self.unpack(location.group)?,
            };
            self.image_in(&last.insert((location.group, group)).1, &location, id)
        }))
    }

    fn unpack(&self, group: u32) -> Result<Arc<Vec<u8>>, Error> {
        self.0.blocks.read(&self.group(group)?, "a group of images", MOST_GROUP_BYTES)
    }

    fn image_in(&self, group: &[u8], location: &Location, id: ImageId) -> Result<Vec<u8>, Error> {
        let blocks = &self.0.blocks;
        let damaged = || blocks.damaged(format!("image {id:.12} does not match its hash"));
        blocks.copy(location.image(group, id).ok_or_else(damaged)?)
    }

    /// The uncompressed size of an image, without reading it.
    pub fn image_bytes(&self, id: ImageId) -> Result<u64, Error> {
        Ok(self.locate(id)?.bytes)
    }

    pub(super) fn group(&self, number: u32) -> Result<BlockRef, Error> {
        let group = self.get(&record::group_key(number))?.and_then(|bytes| BlockRef::decode(&bytes));
        group.ok_or_else(|| self.0.blocks.damaged(format!("group {number} is missing")))
    }

    pub(super) fn locate(&self, id: ImageId) -> Result<Location, Error> {
        let location = self.get(&record::image_key(id))?.and_then(|bytes| Location::decode(&bytes));
        location.ok_or_else(|| self.0.blocks.damaged(format!("image {id:.12} is missing")))
    }

    pub(super) fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        index::get(&self.0.blocks, &self.0.header.index, key)
    }

    fn exact(&self, name: &str) -> Result<Option<Kernel>, Error> {
        let bytes = self.get(&record::kernel_key(name))?;
        bytes.map(|bytes| record::decode_kernel(&self.0.blocks, name, &bytes)).transpose()
    }

    fn aliased(&self, alias: &str) -> Result<Vec<Kernel>, Error> {
        let Some(bytes) = self.get(&record::alias_key(alias))? else { return Ok(Vec::new()) };
        let missing = || self.0.blocks.damaged(format!("the alias `{alias}` names a missing kernel"));
        let names = record::decode_names(&self.0.blocks, &bytes)?;
        names.iter().map(|name| self.exact(name)?.ok_or_else(missing)).collect()
    }

    fn otherwise_called(&self, name: &str) -> Result<Vec<Kernel>, Error> {
        let mut kernels = self.aliased(name)?;
        let tvm = if kernels.is_empty() { self.tvm()? } else { None };
        for name in tvm.into_iter().flat_map(|tvm| tvm.other_spellings(name)) {
            kernels
                .extend(self.exact(&name)?.map_or_else(|| self.aliased(&name), |kernel| Ok(vec![kernel]))?);
        }
        Ok(kernels)
    }

    fn only(&self, name: &str, mut kernels: Vec<Kernel>) -> Result<Kernel, Error> {
        if kernels.len() > 1 {
            let describe = |kernel: &Kernel| match kernel.aliases.first().filter(|alias| *alias != name) {
                Some(alias) => format!("{}  {alias}", kernel.name),
                None => kernel.name.clone(),
            };
            return Err(Error::Ambiguous {
                name: name.into(),
                candidates: kernels.iter().map(describe).collect(),
            });
        }
        if let Some(kernel) = kernels.pop() {
            return Ok(kernel);
        }
        let names = self.names_under(record::KERNEL, NAMES_FOR_A_HINT)?;
        let mut hint =
            did_you_mean(name, names.iter().chain(&self.names_under(record::ALIAS, NAMES_FOR_A_HINT)?));
        if hint.is_empty() && (1..=12).contains(&names.len()) {
            hint = format!("; it has {}", names.join(", "));
        }
        Err(Error::NoKernel { origin: self.0.blocks.origin.clone(), name: name.into(), hint })
    }

    pub(super) fn names_under(&self, prefix: &[u8], most: usize) -> Result<Vec<String>, Error> {
        let mut names = Vec::new();
        index::walk(&self.0.blocks, &self.0.header.index, prefix, &mut |item| {
            if let Item::Entry { key, .. } = item {
                let name =
                    str::from_utf8(&key[prefix.len()..]).ok().filter(|name| !name.contains(char::is_control));
                names.push(name.ok_or_else(|| self.0.blocks.damaged("a name is not printable text"))?.into());
            }
            Ok(if names.len() < most { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        Ok(names)
    }
}

impl fmt::Debug for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Package").field("origin", &self.0.blocks.origin).finish_non_exhaustive()
    }
}
