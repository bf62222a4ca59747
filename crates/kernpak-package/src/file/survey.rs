//! Reading all of one kind of record in a single pass over the index, for tools.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use super::Package;
use super::index::{self, Item};
use super::record::{self, Location};
use crate::micro::Microkernel;
use crate::{Error, Kernel};

impl Package {
    /// Every kernel and function, sorted by name. It is much quicker than asking for each.
    pub fn all_kernels(&self) -> Result<Vec<Kernel>, Error> {
        let mut kernels = Vec::new();
        self.each_entry(record::KERNEL, |name, value| {
            kernels.push(record::decode_kernel(&self.0.blocks, &String::from_utf8_lossy(name), value)?);
            Ok(())
        })?;
        Ok(kernels)
    }

    /// Every microkernel, sorted by name. None of their code is read.
    pub fn all_microkernels(&self) -> Result<Vec<Microkernel>, Error> {
        self.microkernel_names()?.iter().map(|name| self.microkernel(name)).collect()
    }

    /// The names of the kernels with an alias that `is_wanted`, which is given each without its spaces.
    #[doc(hidden)]
    pub fn names_by_alias(&self, is_wanted: impl Fn(&str) -> bool) -> Result<BTreeSet<String>, Error> {
        let mut names = BTreeSet::new();
        self.each_entry(record::ALIAS, |alias, value| {
            if is_wanted(&String::from_utf8_lossy(alias)) {
                names.extend(record::decode_names(&self.0.blocks, value)?);
            }
            Ok(())
        })?;
        Ok(names)
    }

    /// The uncompressed size of each image and source text. No record is read.
    #[doc(hidden)]
    pub fn image_sizes(&self) -> Result<Vec<u64>, Error> {
        let mut sizes = Vec::new();
        self.each_entry(record::IMAGE, |_, value| {
            sizes.push(self.location(value)?.bytes);
            Ok(())
        })?;
        Ok(sizes)
    }

    /// The kinds of record that a later release wrote and this one skips, so that a copy would lack them.
    #[doc(hidden)]
    pub fn unknown_record_kinds(&self) -> Result<BTreeSet<String>, Error> {
        let mut kinds = BTreeSet::new();
        self.each_entry(&[], |key, _| {
            let kind = key.split_inclusive(|byte| *byte == b'/').next().unwrap_or_default();
            if !record::KINDS.contains(&kind) {
                kinds.insert(kind.escape_ascii().to_string());
            }
            Ok(())
        })?;
        Ok(kinds)
    }

    /// Visits what follows `prefix` in each key that has it, and the value.
    pub(super) fn each_entry(
        &self,
        prefix: &[u8],
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        index::walk(&self.0.blocks, &self.0.header.index, prefix, &mut |item| {
            if let Item::Entry { key, value } = item {
                visit(&key[prefix.len()..], value)?;
            }
            Ok(ControlFlow::Continue(()))
        })
    }

    pub(super) fn location(&self, value: &[u8]) -> Result<Location, Error> {
        Location::decode(value).ok_or_else(|| self.0.blocks.damaged("the place of some data is malformed"))
    }
}
