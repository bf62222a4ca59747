//! One Vulkan device, as the layer above sees it.

use std::sync::Arc;

use ash::vk::Handle;
use gpu_allocator::MemoryLocation;
use kernpak_package::Format;

use super::gpu::Gpu;
use super::memory::{OwnedBuffer, host_memory};
use super::pipeline::Shader;
use super::queue::VulkanQueue;
use crate::Result;
use crate::backend::{Driver, HostMemory, Image, LoadError, Memory, Queue};

pub(super) struct VulkanDriver(pub Arc<Gpu>);

impl Driver for VulkanDriver {
    fn identity(&self) -> (usize, u64) {
        (self.0.instance.raw.handle().as_raw() as usize, self.0.device.handle().as_raw())
    }

    fn allocate(&self, bytes: u64) -> Result<Memory> {
        let buffer = OwnedBuffer::create(&self.0, bytes, MemoryLocation::GpuOnly)?;
        Ok(Memory {
            span: buffer.span(bytes),
            address: self.0.address_of(buffer.raw.handle),
            keep: Arc::new(buffer),
        })
    }

    fn allocate_host(&self, bytes: usize) -> Result<HostMemory> {
        host_memory(&self.0, bytes, MemoryLocation::GpuToCpu)
    }

    fn create_queue(&self) -> Result<Box<dyn Queue>> {
        Ok(Box::new(VulkanQueue::new(&self.0)?))
    }

    fn load_image(&self, spirv: Vec<u8>, _: Format) -> Result<Arc<dyn Image>, LoadError> {
        Ok(Arc::new(Shader { gpu: Arc::clone(&self.0), spirv }))
    }

    fn synchronize(&self) -> Result<()> {
        self.0.wait_idle()
    }
}
