//! Compiler output in the cache.
//!
//! The key covers all that is known before compiling. The entry is a line of JSON, which names the files
//! that the compiler went on to read, and then the image.

use std::fs;
use std::path::PathBuf;
use std::time::SystemTime;

use kernpak_cache::{Cache, Key};
use serde::{Deserialize, Serialize};

use super::fingerprint::Fingerprint;
use super::tool::Environment;
use super::{Driver, Job, Output, variables};

/// Change this with the layout of an entry, or with the arguments that compilers get.
const REVISION: u32 = 2;

#[derive(Serialize, Deserialize)]
struct Header {
    log: String,
    symbol: Option<String>,
    files: Vec<PathBuf>,
    fingerprint: [u8; 32],
}

/// The place for the output of one job.
pub(super) struct Entry<'a> {
    cache: &'a Cache,
    job: &'a Job,
    key: Key,
}

impl<'a> Entry<'a> {
    pub fn of(cache: &'a Cache, job: &'a Job, driver: Driver<'_>, environment: &Environment) -> Option<Self> {
        // Asking a compiler for its version takes time that a cache which is off would waste.
        cache.folder()?;
        let settings: Vec<_> =
            variables(job.language).into_iter().map(|name| environment.get(name)).collect();
        let placed = Job { path: job.folder().ok()?.join(job.name()), ..job.clone() };
        // `Debug` quotes each string and leaves out no field, however `Job` grows.
        let key = (REVISION, env!("CARGO_PKG_VERSION"), driver.name(), driver.identity()?, settings, placed);
        let key = Key::builder("compile").add(format!("{key:?}")).add(fs::read(&job.path).ok()?).finish();
        Some(Self { cache, job, key })
    }

    /// The output, if it is whole and its files are as they were.
    pub fn load(&self) -> Option<Output> {
        let body = self.cache.get(&self.key)?;
        let (header, image) = body.split_at(body.iter().position(|byte| *byte == b'\n')? + 1);
        let Header { log, symbol, files, fingerprint } = serde_json::from_slice(header).ok()?;
        Fingerprint::of(self.job, &files).filter(|now| now.hash == fingerprint)?;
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
        self.cache.put(&self.key, &body);
        Some(())
    }
}
