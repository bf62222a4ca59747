//! The folder where targets put the files that kernpak must read from a disk.

use std::cell::RefCell;
use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

thread_local! {
    static ROOT: RefCell<Option<TempDir>> = const { RefCell::new(None) };
}

/// This thread's folder of that name. `fill` is called when it is new.
pub fn folder(name: &str, fill: impl FnOnce(&Path)) -> PathBuf {
    let folder =
        ROOT.with_borrow_mut(|root| root.get_or_insert_with(|| TempDir::new().unwrap()).path().join(name));
    if !folder.exists() {
        fs::create_dir_all(&folder).unwrap();
        fill(&folder);
    }
    folder
}

/// Deletes the files that this thread's targets have written. The end of the thread does so too.
pub fn remove_scratch() {
    ROOT.take();
}
