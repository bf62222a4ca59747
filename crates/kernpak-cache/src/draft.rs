//! Files that stand for work in progress, and what killed processes leave of them.
//!
//! A draft's owner holds an advisory lock on it, which the system drops when the process dies. Nobody waits
//! for that lock: it only tells the living from the dead.

use std::fs::{self, DirEntry, File};
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{io, process};

use crate::private;

const SUFFIX: &str = ".draft";
/// For when a lock cannot tell, as on a file system that has none.
const LONGEST_LIFE: Duration = Duration::from_secs(3600);

/// It is removed when dropped.
pub struct Draft {
    pub file: File,
    path: PathBuf,
}

impl Draft {
    pub fn new(folder: &Path) -> io::Result<Self> {
        // Process ids alone repeat between containers that share a folder.
        let path = folder.join(format!("{:016x}{SUFFIX}", RandomState::new().hash_one(process::id())));
        let file = private::options().create_new(true).open(&path)?;
        _ = file.try_lock();
        Ok(Self { file, path })
    }

    pub fn publish(self, path: &Path) -> io::Result<()> {
        fs::rename(&self.path, path)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}

/// Removes the drafts of dead processes, and says whether there were any.
pub fn sweep(folder: &Path) -> bool {
    let files = fs::read_dir(folder).into_iter().flatten().flatten();
    files.filter(|file| is_abandoned(file) && fs::remove_file(file.path()).is_ok()).count() > 0
}

fn is_abandoned(file: &DirEntry) -> bool {
    let name = file.file_name();
    let stem = name.to_str().and_then(|name| name.strip_suffix(SUFFIX));
    let is_draft = stem.is_some_and(|stem| stem.len() == 16 && stem.bytes().all(|c| c.is_ascii_hexdigit()));
    let Some(metadata) = file.metadata().ok().filter(|metadata| is_draft && metadata.is_file()) else {
        return false;
    };
    let age = metadata.modified().ok().and_then(|time| time.elapsed().ok());
    // The owner of an empty draft may be just about to lock it.
    age.is_some_and(|age| age > LONGEST_LIFE)
        || metadata.len() > 0 && File::open(file.path()).is_ok_and(|file| file.try_lock_shared().is_ok())
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::time::UNIX_EPOCH;

    use super::*;

    #[test]
    fn a_draft_is_swept_only_when_its_owner_is_gone_or_it_is_old() {
        let folder = tempfile::tempdir().unwrap();
        let [mut written, empty] = [(); 2].map(|()| Draft::new(folder.path()).unwrap());
        written.file.write_all(b"half").unwrap();
        empty.file.unlock().unwrap();
        assert!(!sweep(folder.path()));
        written.file.unlock().unwrap();
        assert!(sweep(folder.path()) && !written.path.exists() && empty.path.exists());
        empty.file.set_modified(UNIX_EPOCH).unwrap();
        assert!(sweep(folder.path()) && !empty.path.exists());
    }
}
