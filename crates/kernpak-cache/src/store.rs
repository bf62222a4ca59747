//! The folder that holds our files, inside the one that the user named.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::{self, DirEntry};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::draft::{self, Draft};
use crate::ledger::{BLOCK_BYTES, Ledger, blocks};
use crate::{Key, entry, key, private};

/// Other processes can fill the cache again during a trim. Past this many, it is left to the next `put`.
const MOST_TRIMS: usize = 4;
/// Removing a file takes milliseconds on some disks, so a trim goes past this many only to get under the cap.
const ENOUGH_EVICTIONS: usize = 256;

/// The user's folder may be shared or hold anything, so we keep to one of our own in it.
pub fn path(folder: &Path) -> PathBuf {
    folder.join("kernpak-store")
}

/// An entry as its folder lists it.
pub struct Listed {
    pub kind: String,
    pub bytes: u64,
    used: SystemTime,
    path: PathBuf,
}

impl Listed {
    fn of(file: &DirEntry) -> Option<Self> {
        let kind = key::kind_of(file.file_name().to_str()?)?.into();
        let metadata = file.metadata().ok().filter(fs::Metadata::is_file)?;
        Some(Self { kind, bytes: metadata.len(), used: metadata.modified().ok()?, path: file.path() })
    }

    fn remove(&self) -> io::Result<()> {
        // Another process may have got there first.
        fs::remove_file(&self.path).or_else(|error| match error.kind() {
            ErrorKind::NotFound => Ok(()),
            _ => Err(error),
        })
    }
}

/// A folder that was found to be private.
pub struct Store(PathBuf);

impl Store {
    pub fn open(folder: &Path) -> io::Result<Self> {
        let path = path(folder);
        let metadata = fs::symlink_metadata(&path)?;
        if !metadata.is_dir() {
            return Err(io::Error::new(ErrorKind::NotADirectory, "it is a file or a link, not a folder"));
        }
        private::check(&metadata).map(|()| Self(path))
    }

    pub fn create(folder: &Path) -> io::Result<Self> {
        private::create_folder(&path(folder))?;
        let store = Self::open(folder)?;
        private::create_folder(&store.drafts()).map(|()| store)
    }

    pub fn entry(&self, key: &Key) -> PathBuf {
        self.0.join(key.file_name())
    }

    /// Drafts have their own folder so that each `put` can afford to list them.
    fn drafts(&self) -> PathBuf {
        self.0.join("drafts")
    }

    fn ledger(&self) -> Ledger {
        Ledger(self.0.join("ledger"))
    }

    pub fn put(&self, key: &Key, payload: &[u8], limit: u64) -> io::Result<()> {
        let (needed, most) = (blocks(entry::HEADER_BYTES + payload.len() as u64), limit / BLOCK_BYTES);
        if needed > most {
            return Err(ErrorKind::FileTooLarge.into());
        }
        if draft::sweep(&self.drafts()) {
            // The dead process may have been in the middle of a trim.
            self.ledger().forget();
        }
        let (draft, path) = (Draft::new(&self.drafts())?, self.entry(key));
        entry::write(&draft.file, key, payload)?;
        draft.publish(&path)?;
        let mut total = self.ledger().add(needed).ok();
        for _ in 0..MOST_TRIMS {
            if total.is_some_and(|total| total <= most) {
                break;
            }
            total = Some(self.trim(most, &path).inspect_err(|_| self.ledger().forget())?);
        }
        Ok(())
    }

    /// Evicts entries other than `newest` until `most` blocks or fewer are left, and gives the new total.
    fn trim(&self, most: u64, newest: &Path) -> io::Result<u64> {
        // If this process dies, its draft tells the next that the ledger is short.
        let mut witness = Draft::new(&self.drafts())?;
        witness.file.write_all(b"trim")?;
        // Resetting first loses no entry: each is either in the list, or added by its writer afterwards.
        self.ledger().reset()?;
        let entries = self.entries()?;
        // Only the few oldest are needed in order.
        let mut by_age =
            BinaryHeap::from_iter(entries.iter().zip(0..).map(|(entry, at)| Reverse((entry.used, at))));
        let oldest_first =
            std::iter::from_fn(|| by_age.pop().map(|Reverse((_, at)): Reverse<(_, usize)>| &entries[at]));
        let mut total = entries.iter().map(|entry| blocks(entry.bytes)).fold(0, u64::saturating_add);
        for (evicted, entry) in oldest_first.filter(|entry| entry.path != newest).enumerate() {
            // The spare room keeps a full cache from being listed on every `put`.
            if total <= most - most / 10 || total <= most && evicted >= ENOUGH_EVICTIONS {
                break;
            }
            if entry.remove().is_ok() {
                total = total.saturating_sub(blocks(entry.bytes));
            }
        }
        self.ledger().add(total)
    }

    pub fn entries(&self) -> io::Result<Vec<Listed>> {
        fs::read_dir(&self.0)?.filter_map(|file| file.map(|file| Listed::of(&file)).transpose()).collect()
    }

    /// Removes all that it can before it reports a failure.
    pub fn clear(&self) -> io::Result<Vec<Listed>> {
        let entries = self.entries()?;
        let failures: Vec<_> = entries.iter().filter_map(|entry| entry.remove().err()).collect();
        draft::sweep(&self.drafts());
        self.ledger().forget();
        failures.into_iter().next().map_or(Ok(entries), Err)
    }
}
