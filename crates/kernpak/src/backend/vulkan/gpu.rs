//! A logical device. Everything made on it holds it, so it goes last.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use ash::prelude::VkResult;
use ash::vk;
use gpu_allocator::vulkan::Allocator;

use super::features::PUSH_DESCRIPTORS;
use super::memory::RawBuffer;
use super::platform::Instance;
use super::profile::Physical;
use super::{exit, failed};
use crate::backend::insist;
use crate::{Result, lock};

pub(super) struct Gpu {
    pub device: ash::Device,
    pub physical: Physical,
    pub family: u32,
    /// All streams submit to this queue, each with a timeline semaphore of its own.
    pub queue: Mutex<vk::Queue>,
    pub push_descriptors: Option<ash::khr::push_descriptor::Device>,
    pub has_addresses: bool,
    pub timestamp_bits: u32,
    /// Made at the first allocation.
    pub allocator: Mutex<Option<Allocator>>,
    /// Stands in for an empty buffer, which a descriptor cannot describe.
    pub placeholder: OnceLock<RawBuffer>,
    /// Semaphores whose stream is gone. None is destroyed before the queue is idle, since lavapipe
    /// still touches one after it has signalled the end of a submission that waited for it.
    pub spare_timelines: Mutex<Vec<vk::Semaphore>>,
    owned: AtomicBool,
    pub instance: Arc<Instance>,
}

impl Gpu {
    pub fn new(
        instance: Arc<Instance>,
        physical: Physical,
        device: ash::Device,
        owned: bool,
        (family, queue): (u32, vk::Queue),
    ) -> Self {
        exit::watch(crate::Backend::Vulkan);
        // SAFETY: the physical device is of this instance.
        let families = unsafe { instance.raw.get_physical_device_queue_family_properties(physical.handle) };
        let can_push = physical.names.contains(PUSH_DESCRIPTORS);
        Self {
            push_descriptors: can_push
                .then(|| ash::khr::push_descriptor::Device::new(&instance.raw, &device)),
            has_addresses: physical.names.contains("bufferDeviceAddress"),
            timestamp_bits: families.get(family as usize).map_or(0, |family| family.timestamp_valid_bits),
            queue: Mutex::new(queue),
            allocator: Mutex::default(),
            placeholder: OnceLock::new(),
            spare_timelines: Mutex::default(),
            device,
            physical,
            family,
            owned: owned.into(),
            instance,
        }
    }

    /// Makes a borrowed device and its instance ours to destroy.
    pub fn take_over(&self) {
        self.owned.store(true, Ordering::Relaxed);
        self.instance.owned.store(true, Ordering::Relaxed);
    }

    /// Makes a call that can fail, unless the driver can no longer be used.
    #[inline]
    pub fn call<T>(&self, name: &'static str, call: impl FnOnce(&ash::Device) -> VkResult<T>) -> Result<T> {
        exit::refuse_if_begun(crate::Backend::Vulkan)?;
        call(&self.device).map_err(failed(name))
    }

    /// Destroys something, unless that is left to the operating system.
    pub fn release(&self, destroy: impl FnOnce(&ash::Device)) {
        if !exit::has_begun() {
            destroy(&self.device);
        }
    }

    pub fn wait_idle(&self) -> Result<()> {
        // SAFETY: the lock gives us the queue alone.
        self.call("vkQueueWaitIdle", |device| unsafe { device.queue_wait_idle(*lock(&self.queue)) })
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        if exit::has_begun() {
            return std::mem::forget(lock(&self.allocator).take());
        }
        let timelines = std::mem::take(&mut *lock(&self.spare_timelines));
        if !timelines.is_empty() {
            insist(|| self.wait_idle());
        }
        for timeline in timelines {
            // SAFETY: it is ours, and no submission is left that uses it.
            unsafe { self.device.destroy_semaphore(timeline, None) };
        }
        if let Some(mut placeholder) = self.placeholder.take() {
            placeholder.destroy(self);
        }
        drop(lock(&self.allocator).take());
        if *self.owned.get_mut() {
            // SAFETY: we own it, and each queue of ours waited for its work before letting go of `self`.
            unsafe { self.device.destroy_device(None) };
        }
    }
}
