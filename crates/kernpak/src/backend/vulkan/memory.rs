//! Buffers and the memory behind them.

use std::ptr::NonNull;
use std::sync::Arc;

use ash::vk::{self, BufferUsageFlags as Usage, Handle};
use gpu_allocator::vulkan::{
    Allocation, AllocationCreateDesc, AllocationScheme, Allocator, AllocatorCreateDesc,
};
use gpu_allocator::{AllocationError, AllocationSizes, MemoryLocation};

use super::failed;
use super::gpu::Gpu;
use crate::backend::{HostMemory, Span};
use crate::{Error, Result, lock};

const ALIGNMENT: u64 = 256;
/// Blocks of memory start small, so that a short program starts quickly, and double up to the larger size.
const FIRST_BLOCK_BYTES: u64 = 4 << 20;
const LARGEST_BLOCK_BYTES: u64 = 256 << 20;

/// A buffer that does not hold its device, so that the device can hold it.
pub(super) struct RawBuffer {
    pub handle: vk::Buffer,
    /// Absent if the memory is someone else's.
    pub allocation: Option<Allocation>,
}

impl RawBuffer {
    fn create(gpu: &Gpu, bytes: u64, location: MemoryLocation) -> Result<Self> {
        let memory = if location == MemoryLocation::GpuOnly { "device" } else { "host-visible" };
        let out_of_memory = || Error::OutOfMemory { memory, bytes };
        if bytes > gpu.physical.max_allocation_bytes {
            return Err(out_of_memory());
        }
        let mut usage =
            Usage::TRANSFER_SRC | Usage::TRANSFER_DST | Usage::STORAGE_BUFFER | Usage::UNIFORM_BUFFER;
        if gpu.has_addresses {
            usage |= Usage::SHADER_DEVICE_ADDRESS;
        }
        let explain = |error| match error {
            Error::Driver { code, .. } if code.value == vk::Result::ERROR_OUT_OF_DEVICE_MEMORY.as_raw() => {
                out_of_memory()
            }
            Error::Driver { code, .. } if code.value == vk::Result::ERROR_OUT_OF_HOST_MEMORY.as_raw() => {
                Error::OutOfMemory { memory: "host", bytes }
            }
            other => other,
        };
        let info = vk::BufferCreateInfo::default().size(bytes).usage(usage);
        // SAFETY: the size is not zero, and the usage needs only what is enabled.
        let handle = gpu
            .call("vkCreateBuffer", |device| unsafe { device.create_buffer(&info, None) })
            .map_err(explain)?;
        let mut buffer = Self { handle, allocation: None };
        let bound = match buffer.allocate(gpu, location) {
            // SAFETY: the memory meets the buffer's requirements, and is not bound to anything else.
            Ok(allocation) => gpu.call("vkBindBufferMemory", |device| unsafe {
                device.bind_buffer_memory(handle, allocation.memory(), allocation.offset())
            }),
            Err(AllocationError::OutOfMemory) => Err(out_of_memory()),
            Err(error) => Err(driver_error(&error).map_or_else(
                || Error::unsupported(format!("cannot allocate {bytes} bytes of {memory} memory: {error}")),
                explain,
            )),
        };
        bound.inspect_err(|_| buffer.destroy(gpu))?;
        Ok(buffer)
    }

    fn allocate(&mut self, gpu: &Gpu, location: MemoryLocation) -> Result<&Allocation, AllocationError> {
        // SAFETY: the buffer is of this device.
        let mut requirements = unsafe { gpu.device.get_buffer_memory_requirements(self.handle) };
        requirements.alignment = requirements.alignment.max(ALIGNMENT);
        let mut allocator = lock(&gpu.allocator);
        let allocator = match &mut *allocator {
            Some(allocator) => allocator,
            none => none.insert(Allocator::new(&AllocatorCreateDesc {
                instance: gpu.instance.raw.clone(),
                device: gpu.device.clone(),
                physical_device: gpu.physical.handle,
                debug_settings: Default::default(),
                buffer_device_address: gpu.has_addresses,
                allocation_sizes: AllocationSizes::new(FIRST_BLOCK_BYTES, FIRST_BLOCK_BYTES)
                    .with_max_device_memblock_size(LARGEST_BLOCK_BYTES)
                    .with_max_host_memblock_size(LARGEST_BLOCK_BYTES / 4),
            })?),
        };
        let allocation_scheme = AllocationScheme::GpuAllocatorManaged;
        let request =
            AllocationCreateDesc { name: "", requirements, location, linear: true, allocation_scheme };
        Ok(self.allocation.insert(allocator.allocate(&request)?))
    }

    /// No work uses it any more.
    pub fn destroy(&mut self, gpu: &Gpu) {
        gpu.release(|device| {
            // SAFETY: we own it, and the layer above drops it only after the work that uses it.
            unsafe { device.destroy_buffer(self.handle, None) };
            if let (Some(allocation), Some(allocator)) = (self.allocation.take(), &mut *lock(&gpu.allocator))
            {
                // It fails only for an allocation that is not its own.
                let _ = allocator.free(allocation);
            }
        });
    }
}

/// The failed call behind an error of the allocator, which keeps the driver's code only as text.
fn driver_error(error: &AllocationError) -> Option<Error> {
    let mut results = (vk::Result::ERROR_UNKNOWN.as_raw()..0).map(vk::Result::from_raw);
    match error {
        AllocationError::FailedToMap(text) => {
            results.find(|result| *text == result.to_string()).map(failed("vkMapMemory"))
        }
        AllocationError::Internal(text) => results
            .find(|result| text.ends_with(&format!("vkAllocateMemory: {result:?}")))
            .map(failed("vkAllocateMemory")),
        _ => None,
    }
}

/// A buffer that is destroyed with this.
pub(super) struct OwnedBuffer {
    pub gpu: Arc<Gpu>,
    pub raw: RawBuffer,
}

impl OwnedBuffer {
    pub fn create(gpu: &Arc<Gpu>, bytes: u64, location: MemoryLocation) -> Result<Self> {
        Ok(Self { raw: RawBuffer::create(gpu, bytes, location)?, gpu: Arc::clone(gpu) })
    }

    pub fn span(&self, bytes: u64) -> Span {
        Span { handle: self.raw.handle.as_raw(), start: 0, bytes }
    }
}

impl Drop for OwnedBuffer {
    fn drop(&mut self) {
        self.raw.destroy(&self.gpu);
    }
}

/// Mapped, coherent memory. `GpuToCpu` is cached, and so is fast to read as well as to write.
pub(super) fn host_memory(gpu: &Arc<Gpu>, bytes: usize, location: MemoryLocation) -> Result<HostMemory> {
    let buffer = OwnedBuffer::create(gpu, bytes as u64, location)?;
    let pointer = buffer.raw.allocation.as_ref().and_then(Allocation::mapped_ptr).map(NonNull::cast);
    let pointer = pointer.ok_or_else(|| Error::unsupported("the device has no host-visible memory"))?;
    // SAFETY: the allocation is at least that long, and stays mapped until `buffer` frees it.
    Ok(unsafe { HostMemory::zeroed(pointer, buffer.span(bytes as u64), Arc::new(buffer)) })
}

impl Gpu {
    /// The address of a buffer that was made with `SHADER_DEVICE_ADDRESS`, if addresses are enabled.
    pub fn address_of(&self, buffer: vk::Buffer) -> Option<u64> {
        // SAFETY: the feature is enabled, and the buffer is bound and has that usage.
        self.has_addresses.then(|| unsafe {
            self.device.get_buffer_device_address(&vk::BufferDeviceAddressInfo::default().buffer(buffer))
        })
    }

    /// The descriptor for `span`.
    #[inline]
    pub fn describe(&self, span: Span) -> Result<vk::DescriptorBufferInfo> {
        let span = if span.bytes == 0 { self.placeholder()? } else { span };
        Ok(vk::DescriptorBufferInfo {
            buffer: vk::Buffer::from_raw(span.handle),
            offset: span.start,
            range: span.bytes,
        })
    }

    /// One byte, so that a shader sees an array of anything larger as empty.
    #[cold]
    fn placeholder(&self) -> Result<Span> {
        if self.placeholder.get().is_none()
            && let Err(mut spare) =
                self.placeholder.set(RawBuffer::create(self, ALIGNMENT, MemoryLocation::GpuOnly)?)
        {
            spare.destroy(self);
        }
        Ok(Span {
            handle: self.placeholder.get().map_or(0, |buffer| buffer.handle.as_raw()),
            start: 0,
            bytes: 1,
        })
    }
}
