//! The store, on real files and between real processes.

#![cfg(target_os = "linux")]

mod entries;
mod eviction;
mod processes;
mod rights;

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use kernpak_cache::{Cache, Key};
use tempfile::TempDir;

const BLOCK: u64 = 4096;

fn fresh() -> (TempDir, Cache) {
    let folder = TempDir::new().unwrap();
    let cache = Cache::at(folder.path());
    (folder, cache)
}

fn key(number: u64) -> Key {
    Key::builder("cuda").add(number.to_le_bytes()).finish()
}

fn store(cache: &Cache) -> PathBuf {
    cache.folder().unwrap().join("kernpak-store")
}

fn files(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().map(|file| file.unwrap().path()).collect()
}

fn drafts(cache: &Cache) -> Vec<PathBuf> {
    files(&store(cache).join("drafts"))
}

/// Puts a new entry, and gives its file.
fn put_file(cache: &Cache, key: &Key, bytes: &[u8]) -> PathBuf {
    let before = files(&store(cache));
    cache.put(key, bytes);
    let is_new =
        |path: &PathBuf| path.extension().is_some_and(|end| end == "entry") && !before.contains(path);
    files(&store(cache)).into_iter().find(is_new).unwrap()
}

fn count(cache: &Cache) -> usize {
    cache.usage().unwrap().total.entries
}

fn set_mode(path: impl AsRef<Path>, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

/// Gets past the harness's capture of output.
fn skip(reason: &str) {
    _ = writeln!(io::stderr(), "skipped {}, since {reason}", thread::current().name().unwrap());
}
