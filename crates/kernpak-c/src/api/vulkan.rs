//! Vulkan's raw handles. The header asks of each what the runtime does.

use std::ffi::c_void;
use std::num::NonZeroU64;

use kernpak::vulkan::{self, GetInstanceProcAddr, RawDevice, RawRange};
use kernpak::{Buffer, DType, Device, Event, Kernel, Ownership, Program};

use crate::abi::kpk_vulkan_device;
use crate::boundary::{Bytes, Described, New, Out};

pub type QueueWork = unsafe extern "C" fn(u64, *mut c_void);

export!(
    fn kpk_vulkan_device_from_raw(
        loader: GetInstanceProcAddr,
        raw: RawDevice,
        ownership: Ownership,
        device: New<Device>,
    ) {
        // SAFETY: the caller vouches for the handles.
        device.set(unsafe { vulkan::device_from_raw(loader, &raw, ownership) }?)
    }

    fn kpk_vulkan_buffer_from_raw(
        device: &Device,
        raw: NonZeroU64,
        offset: u64,
        addressable: bool,
        dtype: DType,
        (shape, rank): &[usize],
        ownership: Ownership,
        buffer: New<Buffer>,
    ) {
        let mut range = RawRange::default();
        (range.buffer, range.offset, range.addressable) = (raw.get(), offset, addressable);
        // SAFETY: the caller vouches for the handle and the range.
        buffer.set(unsafe { vulkan::buffer_from_raw(device, range, dtype, shape, ownership) }?)
    }

    fn kpk_vulkan_program_from_raw(
        device: &Device,
        raw: NonZeroU64,
        (spirv, size): Bytes,
        ownership: Ownership,
        program: New<Program>,
    ) {
        // SAFETY: the caller vouches for the handle and its code.
        program.set(unsafe { vulkan::program_from_raw(device, raw.get(), spirv.0, ownership) }?)
    }

    fn kpk_vulkan_raw_device(device: &Device, raw: Described<kpk_vulkan_device>) {
        let found = vulkan::raw_device(device)?;
        raw.set(|arena| kpk_vulkan_device {
            struct_size: size_of::<kpk_vulkan_device>(),
            instance: found.instance,
            physical_device: found.physical_device,
            device: found.device,
            queue: found.queue,
            queue_family: found.queue_family,
            minor_version: found.minor_version,
            enabled: arena.names(&found.enabled).items,
            enabled_count: found.enabled.len(),
        })
    }

    fn kpk_vulkan_with_queue(device: &Device, work: QueueWork, user: *mut c_void) {
        // SAFETY: the caller vouches for its function.
        Ok(vulkan::with_queue(device, |queue| unsafe { work(queue, user) })?)
    }

    fn kpk_vulkan_raw_buffer(buffer: &Buffer, raw: Out<u64>, offset: Out<u64>, addressable: Out<bool>) {
        let range = vulkan::raw_buffer(buffer)?;
        raw.set(range.buffer)?;
        offset.set(range.offset)?;
        addressable.set(range.addressable)
    }

    fn kpk_vulkan_raw_event(event: &Event, semaphore: Out<u64>, value: Out<u64>) {
        let point = vulkan::raw_event(event)?;
        semaphore.set(point.semaphore)?;
        value.set(point.value)
    }

    fn kpk_vulkan_raw_module(program: &Program, device: &Device, raw: Out<u64>) {
        raw.set(vulkan::raw_module(program, device)?)
    }

    fn kpk_vulkan_raw_pipeline(kernel: &Kernel, device: &Device, pipeline: Out<u64>, layout: Out<u64>) {
        let handles = vulkan::raw_pipeline(kernel, device)?;
        pipeline.set(handles.pipeline)?;
        layout.set(handles.layout)
    }
);
