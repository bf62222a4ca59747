//! Writing a package.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::Path;

use super::block::{BlockRef, MOST_GROUP_BYTES};
use super::header::{HEADER_BYTES, Header, Root};
use super::record::{self, Location};
use super::{index, write_atomically};
use crate::Error;
use crate::model::{Code, ImageId, Kernel};

/// Reading one image unpacks its whole group, which at this size takes about a millisecond.
const GROUP_BYTES: usize = 2 << 20;

/// How hard to compress.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// Not at all, for a package that never leaves memory.
    None,
    /// For shipping.
    #[default]
    Default,
}

/// Collects kernels and images, and writes them as a package.
///
/// The bytes depend only on what was added: not on its order, the time or the machine.
#[derive(Debug, Clone, Default)]
pub struct PackageBuilder {
    root: Root,
    compression: Compression,
    kernels: BTreeMap<String, Kernel>,
    images: HashMap<ImageId, Vec<u8>>,
}

type Group<'a> = Vec<(ImageId, &'a [u8])>;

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

    /// Adds an image. Equal images are stored once, and one that no kernel uses is left out.
    pub fn add_image(&mut self, image: Vec<u8>) -> ImageId {
        let id = ImageId::of(&image);
        self.images.entry(id).or_insert(image);
        id
    }

    /// Adds a kernel, whose images must be added before the package is written.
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

    /// Writes the package to `path`, which keeps its old contents if anything fails.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        write_atomically(path, &self.to_bytes()?)
    }

    /// The bytes of the package.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        self.encode().map_err(|error| unpackable(error.to_string()))
    }

    fn encode(&self) -> io::Result<Vec<u8>> {
        let level = (self.compression != Compression::None).then_some(19);
        let mut file = vec![0; HEADER_BYTES];
        let mut entries = self.records()?;
        for (number, images) in (0..).zip(self.groups()?) {
            let mut group = Vec::new();
            for (id, image) in images {
                let location =
                    Location { group: number, offset: group.len() as u64, bytes: image.len() as u64 };
                entries.insert(record::image_key(id), location.encode());
                group.extend_from_slice(image);
            }
            entries.insert(record::group_key(number), BlockRef::append(&mut file, &group, level)?.encode());
        }
        let index = index::write(&mut file, entries, level)?;
        let root = BlockRef::append(&mut file, &record::encode(&self.root)?, None)?;
        let header = Header { required: 0, length: file.len() as u64, root, index };
        file[..HEADER_BYTES].copy_from_slice(&header.encode());
        Ok(file)
    }

    fn records(&self) -> io::Result<BTreeMap<Vec<u8>, Vec<u8>>> {
        let mut entries = BTreeMap::new();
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
        Ok(entries)
    }

    /// Images of one format and target are the most alike, so they go side by side.
    fn groups(&self) -> io::Result<Vec<Group<'_>>> {
        let variants = self.kernels.values().flat_map(|kernel| &kernel.variants);
        let mut code: Vec<&Code> = variants.flat_map(crate::Variant::all_code).collect();
        code.sort_by_key(|code| (code.format, code.target));
        let (mut groups, mut filled, mut seen) = (Vec::<Group<'_>>::new(), 0, HashSet::new());
        for Code { image: id, entry, .. } in code.into_iter().filter(|code| seen.insert(code.image)) {
            let problem = |what| io::Error::other(format!("the image of `{}` {what}", entry.name));
            let image = &self.images.get(id).ok_or_else(|| problem("was never added"))?[..];
            if image.len() as u64 > MOST_GROUP_BYTES {
                return Err(problem("is larger than 2 GiB"));
            }
            filled += image.len();
            match groups.last_mut() {
                Some(group) if filled <= GROUP_BYTES => group.push((*id, image)),
                _ => {
                    groups.push(vec![(*id, image)]);
                    filled = image.len();
                }
            }
        }
        Ok(groups)
    }
}

fn unpackable(problem: String) -> Error {
    Error::Unpackable { problem }
}
