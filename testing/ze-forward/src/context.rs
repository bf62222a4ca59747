//! Contexts.

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::abi::ContextDesc;
use crate::device::{Device, Driver};
use crate::handles::Handle;
use crate::memory::Allocations;
use crate::pointers::{In, Out};
use crate::status::{Result, require};

#[derive(Default)]
pub struct Context {
    /// Ordinals. Empty means every device.
    devices: Vec<usize>,
    lost: AtomicBool,
    pub allocations: Allocations,
}

impl Context {
    /// Fails all later work, for a fault that would be undefined behaviour on a GPU.
    pub fn lose(&self, why: impl Display) {
        if !self.lost.swap(true, SeqCst) {
            eprintln!("ze-forward: the device is lost: {why}");
        }
    }

    pub fn status(&self) -> Result {
        require!(!self.lost.load(SeqCst), DEVICE_LOST, "an earlier fault ended this context");
        Ok(())
    }

    /// The ordinal of `device`, which must belong to the context.
    pub fn member(&self, device: Handle<Device>) -> Result<usize> {
        let ordinal = device.get()?.ordinal;
        let known = self.devices.is_empty() || self.devices.contains(&ordinal);
        require!(known, INVALID_ARGUMENT, "device {ordinal} is not in the context");
        Ok(ordinal)
    }

    pub fn check_same(&self, other: &Self, what: &str) -> Result {
        require!(std::ptr::eq(self, other), INVALID_ARGUMENT, "the {what} belongs to another context");
        Ok(())
    }
}

fn open(
    driver: Handle<Driver>,
    desc: In<ContextDesc>,
    devices: Vec<usize>,
    out: Out<Handle<Context>>,
) -> Result {
    driver.get()?;
    require!(desc.descriptor()?.flags <= 1, INVALID_ENUMERATION, "unknown context flags");
    out.create(Context { devices, ..Context::default() })
}

pub extern "C" fn create(driver: Handle<Driver>, desc: In<ContextDesc>, out: Out<Handle<Context>>) -> Result {
    open(driver, desc, Vec::new(), out)
}

pub extern "C" fn create_for(
    driver: Handle<Driver>,
    desc: In<ContextDesc>,
    count: u32,
    devices: In<Handle<Device>>,
    out: Out<Handle<Context>>,
) -> Result {
    // SAFETY: `count` is the length of `devices`.
    let devices = unsafe { devices.slice(count as usize) }?;
    open(driver, desc, devices.iter().map(|device| Ok(device.get()?.ordinal)).collect::<Result<_>>()?, out)
}

pub extern "C" fn destroy(context: Handle<Context>) -> Result {
    context.destroy(|_| Ok(()))
}

pub extern "C" fn status(context: Handle<Context>) -> Result {
    context.get()?.status()
}
