//! Devices of one back end, used together.

use kernpak_package::{Backend, Package};

use crate::{Device, Error, Module, OpenOptions, Result};

/// A group of devices of one back end. A kernel loaded in it launches on a stream of any of them.
#[derive(Debug, Clone)]
pub struct Context {
    devices: Vec<Device>,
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
        Ok(Self { devices })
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
        Ok(Module::new(package, &self.devices))
    }
}
