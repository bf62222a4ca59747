//! One Vulkan device, as the layer above sees it.

use std::sync::Arc;

use ash::vk::Handle;
use gpu_allocator::MemoryLocation;

use kernpak_package::Format;

use super::binary::Binary;
use super::gpu::Gpu;
use super::memory::{OwnedBuffer, host_memory};
use super::queue::VulkanQueue;
use super::replay::Replay;
use super::shader::{Shader, check_options};
use crate::backend::{
    Command, Compiler, Dialect, Driver, HostMemory, Image, Job, LoadError, Memory, Queue, Recording, Unit,
};
use crate::batch::Dependencies;
use crate::{Log, Result};

pub(super) struct VulkanDriver(pub Arc<Gpu>);

impl Compiler for VulkanDriver {
    /// Pipelines are cached one by one, so this is only for a link.
    fn fingerprint(&self, job: &Job<'_>) -> Option<String> {
        (job.units.len() > 1).then(|| "link".into())
    }

    fn check(&self, unit: &Unit, _: &mut Log) -> Result<(), LoadError> {
        check_options(&unit.options)
    }

    fn build(&self, job: &Job<'_>, _: &mut Log) -> Result<Arc<dyn Image>, LoadError> {
        Ok(Arc::new(Shader::build(&self.0, job)?))
    }

    fn load_binary(&self, binary: &[u8], _: &mut Log) -> Result<Arc<dyn Image>, LoadError> {
        let refusal = || LoadError::Refused("this is not a whole binary of a Vulkan program".into());
        Ok(Arc::new(Shader::new(&self.0, Binary::decode(binary).ok_or_else(refusal)?)))
    }
}

impl Driver for VulkanDriver {
    fn dialect(&self) -> &'static Dialect {
        &Dialect {
            cache_kind: "vulkan",
            program: (Format::Spirv, None),
            has_dynamic_shared: false,
            has_signless_integers: false,
            has_opaque_binaries: true,
            links_dynamically: false,
        }
    }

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

    fn record(
        &self,
        commands: &[&Command],
        dependencies: &Dependencies,
    ) -> Result<Option<Box<dyn Recording>>> {
        Ok(Some(Box::new(Replay::new(&self.0, commands, dependencies)?)))
    }

    fn synchronize(&self) -> Result<()> {
        self.0.wait_idle()
    }
}
