//! Devices of one back end, used together.

use kernpak_package::{Backend, Package};

use crate::compile::Builder;
use crate::{Cache, Device, Error, Module, OpenOptions, Result};

/// A group of devices of one back end. A kernel loaded in it launches on a stream of any of them.
#[derive(Debug, Clone)]
pub struct Context {
    devices: Vec<Device>,
    cache: Cache,
}

impl Context {
    /// Groups `devices`, keeping their order.
    pub fn new(devices: impl IntoIterator<Item = Device>) -> Result<Self> {
        let devices: Vec<Device> = devices.into_iter().collect();
        let first = devices.first().ok_or_else(|| Error::invalid("a context needs at least one device"))?;
        for (index, device) in devices.iter().enumerate() {
            if device.backend() != first.backend() {
                return Err(Error::invalid(format!(
                    "a context has one back end, but was given {first} and {device}"
                )));
            }
            if devices[..index].contains(device) {
                return Err(Error::invalid(format!("{device} was given twice")));
            }
        }
        Ok(Self { devices, cache: Cache::from_environment() })
    }

    /// The same devices with another cache for what their drivers compile, in place of the environment's.
    #[must_use]
    pub fn with_cache(self, cache: Cache) -> Self {
        Self { cache, ..self }
    }

    /// Some of its devices, with its cache.
    pub(crate) fn narrowed(&self, devices: impl IntoIterator<Item = Device>) -> Result<Self> {
        Ok(Self::new(devices)?.with_cache(self.cache.clone()))
    }

    pub(crate) fn builder(&self, device: &Device) -> Builder {
        Builder { device: device.clone(), cache: self.cache.clone() }
    }

    /// The back end of its devices.
    pub fn backend(&self) -> Backend {
        self.devices[0].backend()
    }

    /// Opens every device of a back end.
    pub fn open(backend: Backend) -> Result<Self> {
        OpenOptions::new().open_all(backend)
    }

    /// Its devices.
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    /// Makes a package's kernels available on all its devices. Nothing is read or built until it is used.
    ///
    /// # Safety
    /// As with a shared library, the caller vouches for the package: its code is valid, and keeps
    /// to the memory, types and sizes that its contracts state.
    #[allow(unsafe_code)]
    pub unsafe fn load(&self, package: &Package) -> Result<Module> {
        Ok(Module::new(package, self))
    }
}
