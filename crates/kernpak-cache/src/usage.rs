//! How much a cache holds.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::store::Listed;

/// The entries of a cache, counted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The folder that was looked at, if the cache has one.
    pub folder: Option<PathBuf>,
    /// All entries.
    pub total: Amount,
    /// The entries of each kind that has any.
    pub kinds: BTreeMap<String, Amount>,
}

/// Some entries and their size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Amount {
    /// How many there are.
    pub entries: usize,
    /// The lengths of their files, added up.
    pub bytes: u64,
}

impl Usage {
    pub(crate) fn of(folder: &Path, entries: Vec<Listed>) -> Self {
        let mut usage = Self { folder: Some(folder.into()), ..Self::default() };
        for entry in entries {
            for amount in [&mut usage.total, usage.kinds.entry(entry.kind).or_default()] {
                amount.entries += 1;
                amount.bytes = amount.bytes.saturating_add(entry.bytes);
            }
        }
        usage
    }
}
