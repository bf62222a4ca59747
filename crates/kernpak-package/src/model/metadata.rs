//! What is said of some code from outside it: limits on its kernels, and public names for its globals.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Entry;
use crate::text::SyntaxError;

/// Limits on kernels, by symbol, and public names for device globals. A later value replaces an earlier one.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Metadata {
    kernels: BTreeMap<String, Sizes>,
    globals: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct Sizes {
    block: Option<[u32; 3]>,
    max_block: Option<[u32; 3]>,
    max_threads: Option<u32>,
    subgroup_size: Option<u32>,
}

/// The value of an entry in Unified Runtime's form.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum TaggedValue<'a> {
    /// A `uint32` or `uint64` entry.
    Integer(u64),
    /// A byte array, whose first eight bytes are a length that is not read.
    Bytes(&'a [u8]),
}

impl Metadata {
    /// Says nothing.
    pub fn new() -> Self {
        Self::default()
    }

    fn with(mut self, kernel: &str, change: impl FnOnce(&mut Sizes)) -> Self {
        change(self.kernels.entry(kernel.into()).or_default());
        self
    }

    /// The only work-group size that `kernel` runs with.
    #[must_use]
    pub fn required_block(self, kernel: &str, threads: [u32; 3]) -> Self {
        self.with(kernel, |sizes| sizes.block = Some(threads))
    }

    /// The most threads on each axis of its work-groups.
    #[must_use]
    pub fn max_block(self, kernel: &str, threads: [u32; 3]) -> Self {
        self.with(kernel, |sizes| sizes.max_block = Some(threads))
    }

    /// The most threads in one of its work-groups.
    #[must_use]
    pub fn max_threads(self, kernel: &str, threads: u32) -> Self {
        self.with(kernel, |sizes| sizes.max_threads = Some(threads))
    }

    /// The subgroup size that it needs.
    #[must_use]
    pub fn subgroup_size(self, kernel: &str, size: u32) -> Self {
        self.with(kernel, |sizes| sizes.subgroup_size = Some(size))
    }

    /// Lets `name` stand for the device global `symbol`.
    #[must_use]
    pub fn global(mut self, name: &str, symbol: &str) -> Self {
        self.globals.insert(name.into(), symbol.into());
        self
    }

    /// Adds an entry in Unified Runtime's `subject@tag` form. One with an unknown tag is passed over, as it is there.
    pub fn tagged(self, name: &str, value: TaggedValue<'_>) -> Result<Self, SyntaxError> {
        let Some((subject, tag)) = name.rsplit_once('@') else { return Ok(self) };
        let wrong =
            |wanted| SyntaxError::new(subject.len(), format!("`{}` takes {wanted}", name.escape_debug()));
        let (integer, payload) = match value {
            TaggedValue::Integer(integer) => (Some(u32::try_from(integer).unwrap_or(u32::MAX)), None),
            TaggedValue::Bytes(bytes) => (None, bytes.get(8..)),
        };
        let integer = || integer.ok_or_else(|| wrong("an integer"));
        let size = || match payload.map(<[u8]>::as_chunks) {
            Some((axes, [])) if (1..=3).contains(&axes.len()) => {
                Ok(std::array::from_fn(|axis| axes.get(axis).map_or(1, |bytes| u32::from_le_bytes(*bytes))))
            }
            _ => Err(wrong("8 bytes and then one to three 32-bit sizes")),
        };
        Ok(match tag {
            "reqd_work_group_size" => self.required_block(subject, size()?),
            "max_work_group_size" => self.max_block(subject, size()?),
            "max_linear_work_group_size" => self.max_threads(subject, integer()?),
            "reqd_sub_group_size" => self.subgroup_size(subject, integer()?),
            "global_id_mapping" => {
                let symbol = payload
                    .and_then(|bytes| str::from_utf8(bytes).ok())
                    .map(|text| text.trim_end_matches('\0'));
                self.global(
                    subject,
                    symbol
                        .filter(|text| !text.is_empty())
                        .ok_or_else(|| wrong("8 bytes and then a symbol"))?,
                )
            }
            _ => self,
        })
    }

    /// Adds all that `later` says.
    pub fn extend(&mut self, later: &Self) {
        for (kernel, new) in &later.kernels {
            let old = self.kernels.entry(kernel.clone()).or_default();
            *old = Sizes {
                block: new.block.or(old.block),
                max_block: new.max_block.or(old.max_block),
                max_threads: new.max_threads.or(old.max_threads),
                subgroup_size: new.subgroup_size.or(old.subgroup_size),
            };
        }
        self.globals.extend(later.globals.clone());
    }

    /// The symbols of the kernels that it limits.
    pub fn kernels(&self) -> impl Iterator<Item = &str> {
        self.kernels.keys().map(String::as_str)
    }

    /// Each public name, and its symbol.
    pub fn globals(&self) -> &BTreeMap<String, String> {
        &self.globals
    }

    /// Adds its limits on `entry` to those that the code has, or says how the two contradict each other.
    #[doc(hidden)]
    pub fn apply(&self, entry: &mut Entry) -> Result<(), String> {
        let Some(sizes) = self.kernels.get(&entry.name) else { return Ok(()) };
        if let Some((ours, theirs)) = sizes.block.zip(entry.block)
            && (0..3).any(|axis| ours[axis] != theirs[axis] && entry.block_ids[axis].is_none())
        {
            return Err(format!("the required block is {ours:?}, but the code was compiled for {theirs:?}"));
        }
        if let Some((ours, theirs)) =
            sizes.subgroup_size.zip(entry.subgroup_size).filter(|(ours, theirs)| ours != theirs)
        {
            return Err(format!(
                "the required subgroup size is {ours}, but the code was compiled for {theirs}"
            ));
        }
        let least = |a: [u32; 3], b: [u32; 3]| std::array::from_fn(|axis| a[axis].min(b[axis]));
        entry.block = sizes.block.or(entry.block);
        entry.subgroup_size = sizes.subgroup_size.or(entry.subgroup_size);
        entry.max_block = sizes.max_block.into_iter().chain(entry.max_block).reduce(least);
        entry.max_threads = sizes.max_threads.into_iter().chain(entry.max_threads).min();
        let sizes = entry
            .block
            .iter()
            .chain(&entry.max_block)
            .flatten()
            .chain(&entry.max_threads)
            .chain(&entry.subgroup_size);
        if sizes.into_iter().any(|size| *size == 0) {
            return Err("a size is 0".into());
        }
        entry.block.map_or(Ok(()), |block| entry.allows(block))
    }
}
