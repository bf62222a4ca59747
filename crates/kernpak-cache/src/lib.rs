//! Compiled code on disk, shared between the processes of one user.
//!
//! No process waits for another, and whatever goes wrong is a miss. `docs/cache.md` describes the files.
//!
//! ```
//! use kernpak_cache::{Cache, Key};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! let cache = Cache::at(folder.path());
//! let key = Key::builder("cuda").add("sm_90").add("the source").finish();
//! assert_eq!(cache.get(&key), None);
//! cache.put(&key, b"machine code");
//! assert_eq!(cache.get(&key).unwrap(), b"machine code");
//! ```

#![forbid(unsafe_code)]

mod draft;
mod entry;
mod environment;
mod key;
mod ledger;
mod private;
mod store;
mod usage;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs, io};

pub use environment::InvalidSize;
#[doc(hidden)]
pub use key::{Key, KeyBuilder};
use store::Store;
pub use usage::{Amount, Usage};

const DEFAULT_LIMIT: u64 = 2 << 30;

/// A folder of entries and a cap on their size. It holds no file open, and is cheap to clone.
///
/// Two are equal if their [`folder`](Self::folder) and [`limit`](Self::limit) are.
#[derive(Clone, Debug)]
pub struct Cache {
    folder: Option<Arc<Path>>,
    limit: u64,
}

impl Cache {
    /// A cache that keeps nothing.
    pub fn disabled() -> Self {
        Self { folder: None, limit: 0 }
    }

    /// A cache of 2 GiB in `folder`, which is made when it is first written.
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into().into()), limit: DEFAULT_LIMIT }
    }

    /// The user's cache: in `KERNPAK_CACHE_DIR`, or else `kernpak` in the platform's cache folder.
    ///
    /// `KERNPAK_CACHE_SIZE` sets the cap, as in `500M` or `2G`, and 0 turns the cache off. A value that is
    /// not a size is ignored.
    pub fn from_environment() -> Self {
        Self::try_from_environment().unwrap_or_else(|_| Self::in_users_folder())
    }

    /// Like [`from_environment`](Self::from_environment), but refuses a value that is not a size.
    pub fn try_from_environment() -> Result<Self, InvalidSize> {
        let limit = environment::limit(&env::var_os(environment::SIZE).unwrap_or_default())?;
        Ok(Self::in_users_folder().with_limit(limit.unwrap_or(DEFAULT_LIMIT)))
    }

    fn in_users_folder() -> Self {
        environment::folder(env::var_os).map_or_else(Self::disabled, Self::at)
    }

    /// Caps all entries together, each counted in whole blocks of 4 KiB. 0 turns the cache off.
    #[must_use]
    pub fn with_limit(self, bytes: u64) -> Self {
        Self { limit: bytes, ..self }
    }

    /// The folder, or `None` if the cache is off.
    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_deref().filter(|_| self.limit > 0)
    }

    /// The cap in bytes, or 0 if the cache is off.
    pub fn limit(&self) -> u64 {
        self.folder().map_or(0, |_| self.limit)
    }

    /// The bytes that were put under `key`, if they are still there and whole.
    #[doc(hidden)]
    pub fn get(&self, key: &Key) -> Option<Vec<u8>> {
        entry::read(&Store::open(self.folder()?).ok()?.entry(key), key)
    }

    /// Keeps `bytes` under `key`, and evicts what was used longest ago if the cap is passed.
    ///
    /// Without room or rights, or if `bytes` alone would pass the cap, it keeps nothing.
    #[doc(hidden)]
    pub fn put(&self, key: &Key, bytes: &[u8]) {
        if let Some(folder) = self.folder() {
            _ = Store::create(folder).and_then(|store| store.put(key, bytes, self.limit));
        }
    }

    /// Forgets `key`, such as when a driver has refused its bytes.
    #[doc(hidden)]
    pub fn remove(&self, key: &Key) {
        if let Some(folder) = self.folder() {
            _ = Store::open(folder).and_then(|store| fs::remove_file(store.entry(key)));
        }
    }

    /// Counts the entries, even if the cap is 0. It fails if the folder is unreadable or not private.
    pub fn usage(&self) -> io::Result<Usage> {
        self.survey(Store::entries)
    }

    /// Removes every entry, even if the cap is 0, and no file of another program. Gives what it removed.
    pub fn clear(&self) -> io::Result<Usage> {
        self.survey(Store::clear)
    }

    fn survey(&self, list: fn(&Store) -> io::Result<Vec<store::Listed>>) -> io::Result<Usage> {
        let Some(folder) = &self.folder else { return Ok(Usage::default()) };
        match Store::open(folder).and_then(|store| list(&store)) {
            Ok(entries) => Ok(Usage::of(folder, entries)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Usage::of(folder, Vec::new())),
            Err(error) => {
                Err(io::Error::new(error.kind(), format!("{}: {error}", store::path(folder).display())))
            }
        }
    }
}

impl PartialEq for Cache {
    fn eq(&self, other: &Self) -> bool {
        (self.folder(), self.limit()) == (other.folder(), other.limit())
    }
}

impl Eq for Cache {}
