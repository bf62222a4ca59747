//! Has a driver compile code, unless some process has had it do that before.

use std::sync::Arc;

use kernpak_cache::{Cache, Key};

use crate::backend::{Image, Job, LoadError, Unit};
use crate::{BuildOptions, Device, Log};

/// A device, and the cache for what its driver compiles.
#[derive(Debug, Clone)]
pub(crate) struct Builder {
    pub device: Device,
    pub cache: Cache,
}

impl Builder {
    pub fn build(&self, job: &Job<'_>, log: &mut Log) -> Result<Arc<dyn Image>, LoadError> {
        let (driver, key) = (self.device.driver(), self.key("build", job));
        if let Some(entry) = key.as_ref().and_then(|key| self.cache.get(key))
            && let Some((said, binary)) = split(&entry)
            // A binary that will not load is a miss like any other.
            && let Ok(image) = driver.load_binary(binary, &mut Log::default())
        {
            log.info += said;
            return Ok(image);
        }
        // `log` may hold what was said of other modules in a dynamic link, which is not this entry's.
        let mut own = Log::default();
        let image = driver.build(job, &mut own);
        log.errors += &own.errors;
        log.info += &own.info;
        let image = image?;
        if let Some((key, Ok(binary))) =
            key.filter(|_| image.is_worth_caching()).map(|key| (key, image.binary()))
        {
            self.cache.put(&key, &join(&own.info, &binary));
        }
        Ok(image)
    }

    /// Only success is remembered: a failure may be the fault of the moment.
    pub fn check(&self, unit: &Unit, log: &mut Log) -> Result<(), LoadError> {
        let job = Job { units: std::slice::from_ref(unit), options: &unit.options, dynamic: false };
        let key = self.key("check", &job);
        let entry = key.as_ref().and_then(|key| self.cache.get(key));
        match entry.as_deref().and_then(split) {
            Some((said, _)) => log.info += said,
            None => {
                self.device.driver().check(unit, log)?;
                key.iter().for_each(|key| self.cache.put(key, &join(&log.info, &[])));
            }
        }
        Ok(())
    }

    fn key(&self, step: &str, job: &Job<'_>) -> Option<Key> {
        self.cache.folder()?;
        let mut key = Key::builder(self.device.dialect().cache_kind);
        key.add(env!("CARGO_PKG_VERSION")).add(step).add(self.device.driver().fingerprint(job)?);
        let options = |options: &BuildOptions| format!("{options:?}");
        key.add([u8::from(job.dynamic)]).add(options(job.options));
        for Unit { id, format, constants, options: own, .. } in job.units {
            key.add(format!("{id} {format} {constants:?}")).add(options(own));
        }
        Some(key.finish())
    }
}

/// An entry holds what the driver said, so that a hit has the same log as a miss.
fn join(said: &str, binary: &[u8]) -> Vec<u8> {
    [&(said.len() as u64).to_le_bytes(), said.as_bytes(), binary].concat()
}

fn split(entry: &[u8]) -> Option<(&str, &[u8])> {
    let (length, rest) = entry.split_first_chunk()?;
    let (said, binary) = rest.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?;
    Some((str::from_utf8(said).ok()?, binary))
}
