//! Compiler output on disk.
//!
//! An entry is named by the hash of all that is known before compiling. It holds a BLAKE3 hash of the
//! rest of itself, a line of JSON and the image. Entries appear by renaming, so there are no locks,
//! and whatever goes wrong is a miss.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::fingerprint::Fingerprint;
use super::tool::Environment;
use super::{Driver, Job, Output, variables};

/// Change this with the layout of an entry, or with the arguments that compilers get.
const REVISION: u32 = 1;
const MOST_BYTES: u64 = 1 << 30;
/// An entry counts for at least this much, which bounds their number too.
const LEAST_ENTRY_BYTES: u64 = 32 << 10;
const EXTENSION: &str = "entry";

/// The folder for this user's caches: `KERNPAK_CACHE_DIR`, or else `kernpak` in the system's usual
/// place, such as `~/.cache`.
pub fn user_cache_folder() -> Option<PathBuf> {
    user_folder(&Environment::default())
}

fn user_folder(environment: &Environment) -> Option<PathBuf> {
    let absolute = |variable| environment.get(variable).filter(|path| path.is_absolute());
    let usual = || {
        let in_home = if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" };
        let named = absolute(if cfg!(windows) { "LOCALAPPDATA" } else { "XDG_CACHE_HOME" });
        Some(named.map(PathBuf::from).or_else(|| Some(absolute("HOME")?.join(in_home)))?.join("kernpak"))
    };
    environment.get("KERNPAK_CACHE_DIR").map(PathBuf::from).or_else(usual)
}

#[derive(Serialize, Deserialize)]
struct Header {
    log: String,
    symbol: Option<String>,
    files: Vec<PathBuf>,
    fingerprint: [u8; 32],
}

pub(super) struct Cache {
    folder: PathBuf,
}

impl Cache {
    pub fn under(root: &Path) -> Self {
        Self { folder: root.join("compile") }
    }

    /// The place for the output of `job`.
    pub fn entry<'a>(
        &self,
        job: &'a Job,
        driver: Driver<'_>,
        environment: &Environment,
    ) -> Option<Entry<'a>> {
        let settings: Vec<_> =
            variables(job.language).into_iter().map(|name| environment.get(name)).collect();
        let placed = Job { path: job.folder().ok()?.join(job.name()), ..job.clone() };
        // `Debug` quotes each string and leaves out no field, however `Job` grows.
        let key = (REVISION, env!("CARGO_PKG_VERSION"), driver.name(), driver.identity()?, settings, placed);
        let mut hasher = blake3::Hasher::new();
        hasher.update(format!("{key:?}\n").as_bytes()).update(&fs::read(&job.path).ok()?);
        Some(Entry { job, path: self.folder.join(format!("{}.{EXTENSION}", hasher.finalize())) })
    }

    /// Removes the entries that were used longest ago, until the rest fit.
    pub fn trim(&self) {
        self.trim_to(MOST_BYTES);
    }

    fn trim_to(&self, most: u64) {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let files =
            files.filter(|file| file.path().extension().is_some_and(|extension| extension == EXTENSION));
        let describe = |file: fs::DirEntry| {
            let metadata = file.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len().max(LEAST_ENTRY_BYTES), file.path()))
        };
        let mut entries: Vec<_> = files.filter_map(describe).collect();
        entries.sort();
        let mut total = 0_u64;
        for (_, bytes, path) in entries.into_iter().rev() {
            total = total.saturating_add(bytes);
            if total > most {
                // Another process may have got there first.
                _ = fs::remove_file(path);
            }
        }
    }
}

pub(super) struct Entry<'a> {
    job: &'a Job,
    path: PathBuf,
}

impl Entry<'_> {
    /// The output, if it is whole and its files are as they were.
    pub fn load(&self) -> Option<Output> {
        let bytes = fs::read(&self.path).ok()?;
        let (_, body) = bytes.split_first_chunk().filter(|(sum, body)| blake3::hash(body) == **sum)?;
        let (header, image) = body.split_at(body.iter().position(|byte| *byte == b'\n')? + 1);
        let Header { log, symbol, files, fingerprint } = serde_json::from_slice(header).ok()?;
        Fingerprint::of(self.job, &files).filter(|now| now.hash == fingerprint)?;
        // This keeps it from being trimmed. A cache that is read-only still serves.
        _ = File::options()
            .write(true)
            .open(&self.path)
            .and_then(|file| file.set_modified(SystemTime::now()));
        Some(Output { image: image.into(), log, symbol, files: Some(files) })
    }

    /// Keeps `output` unless a file has changed since `start`, when there is no telling which version of
    /// it the compiler saw.
    pub fn store(&self, output: &Output, start: SystemTime) -> Option<()> {
        let Output { image, log, symbol, files } = output;
        let files = files.clone()?;
        let fingerprint = Fingerprint::of(self.job, &files).filter(|now| now.changed <= start)?.hash;
        let header = Header { log: log.clone(), symbol: symbol.clone(), files, fingerprint };
        let body = [&serde_json::to_vec(&header).ok()?[..], b"\n", image].concat();
        let folder = self.path.parent()?;
        fs::create_dir_all(folder).ok()?;
        // With this extension, what a killed process leaves is trimmed in its turn.
        let mut file = tempfile::Builder::new().suffix(&format!(".{EXTENSION}")).tempfile_in(folder).ok()?;
        file.write_all(blake3::hash(&body).as_bytes()).and_then(|()| file.write_all(&body)).ok()?;
        file.persist(&self.path).ok().map(drop)
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    #[test]
    fn trimming_keeps_the_latest_entries_and_other_files() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::under(root.path());
        fs::create_dir(&cache.folder).unwrap();
        for (name, age) in [("a.entry", 2), ("b.entry", 1), ("c.entry", 3), ("notes.txt", 0)] {
            let file = File::create(cache.folder.join(name)).unwrap();
            file.set_modified(UNIX_EPOCH + Duration::from_secs(age)).unwrap();
        }
        cache.trim_to(2 * LEAST_ENTRY_BYTES);
        let left = crate::input::children(&cache.folder).unwrap();
        assert_eq!(left, ["a.entry", "c.entry", "notes.txt"].map(|name| cache.folder.join(name)));
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn the_users_folder_follows_the_environment() {
        let folder = |variables: &[(&str, &str)]| {
            user_folder(&Environment(
                variables.iter().map(|(name, value)| (name.into(), value.into())).collect(),
            ))
        };
        let all = [("KERNPAK_CACHE_DIR", "mine"), ("XDG_CACHE_HOME", "/xdg"), ("HOME", "/home/me")];
        assert_eq!(folder(&all), Some("mine".into()));
        assert_eq!(folder(&all[1..]), Some("/xdg/kernpak".into()));
        assert_eq!(folder(&[("XDG_CACHE_HOME", "relative"), all[2]]), Some("/home/me/.cache/kernpak".into()));
        assert_eq!(folder(&[]), None);
    }
}
