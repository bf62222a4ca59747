//! One command buffer, with the descriptor sets and uniform data that last as long as it does.

use std::sync::Arc;

use ash::vk;
use gpu_allocator::MemoryLocation;

use super::gpu::Gpu;
use super::memory::host_memory;
use super::pipeline::Set;
use super::{exit, failed};
use crate::Result;
use crate::backend::{HostMemory, Keep, Span};

const SETS_IN_A_POOL: u32 = 256;
/// Of each type. No set has more, by the limits in the device's profile.
const DESCRIPTORS_IN_A_POOL: u32 = 2048;
const UNIFORM_CHUNK_BYTES: usize = 64 << 10;

/// Reused once its submission has finished, so a steady stream of launches allocates nothing.
pub(super) struct Batch {
    gpu: Arc<Gpu>,
    pool: vk::CommandPool,
    pub commands: vk::CommandBuffer,
    /// The timeline value that its submission signals.
    pub value: u64,
    /// What must outlive its submission, beyond what the layer above tracks.
    pub keep: Vec<Keep>,
    descriptor_pools: Vec<vk::DescriptorPool>,
    /// How many pools are in use, and the sets and descriptors left in the last of them.
    pools_used: usize,
    left: (u32, u32),
    uniforms: Vec<HostMemory>,
    /// The chunk in use, and how much of it is taken.
    uniform_cursor: (usize, usize),
}

impl Batch {
    pub fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        let info = vk::CommandPoolCreateInfo::default().queue_family_index(gpu.family);
        // SAFETY: the device has a queue of that family.
        let pool =
            unsafe { gpu.device.create_command_pool(&info, None) }.map_err(failed("vkCreateCommandPool"))?;
        let mut batch = Self {
            gpu: Arc::clone(gpu),
            pool,
            commands: vk::CommandBuffer::null(),
            value: 0,
            keep: Vec::new(),
            descriptor_pools: Vec::new(),
            pools_used: 0,
            left: (0, 0),
            uniforms: Vec::new(),
            uniform_cursor: (0, 0),
        };
        let info = vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
        // SAFETY: nothing else uses the pool.
        batch.commands = unsafe { gpu.device.allocate_command_buffers(&info) }
            .map_err(failed("vkAllocateCommandBuffers"))?[0];
        Ok(batch)
    }

    /// Starts recording afresh. Its last submission has finished.
    pub fn begin(&mut self) -> Result<()> {
        let device = &self.gpu.device;
        let info = vk::CommandBufferBeginInfo::default().flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
        // SAFETY: the device is done with all of these, and `&mut self` keeps other threads away.
        unsafe {
            device
                .reset_command_pool(self.pool, vk::CommandPoolResetFlags::empty())
                .map_err(failed("vkResetCommandPool"))?;
            for pool in &self.descriptor_pools[..self.pools_used] {
                device
                    .reset_descriptor_pool(*pool, vk::DescriptorPoolResetFlags::empty())
                    .map_err(failed("vkResetDescriptorPool"))?;
            }
            device.begin_command_buffer(self.commands, &info).map_err(failed("vkBeginCommandBuffer"))?;
        }
        self.keep.clear();
        (self.pools_used, self.left, self.uniform_cursor) = (0, (0, 0), (0, 0));
        Ok(())
    }

    pub fn allocate_set(&mut self, set: &Set) -> Result<vk::DescriptorSet> {
        let count = set.bindings.len() as u32;
        if self.left.0 == 0 || self.left.1 < count {
            self.next_descriptor_pool()?;
        }
        self.left = (self.left.0 - 1, self.left.1.saturating_sub(count));
        let (device, layouts, mut handle) = (&self.gpu.device, [set.layout], vk::DescriptorSet::null());
        let pool = self.descriptor_pools[self.pools_used - 1];
        let info = vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool).set_layouts(&layouts);
        // SAFETY: the pool has room, and `handle` takes the one set. ash's wrapper would allocate a `Vec`.
        let result =
            unsafe { (device.fp_v1_0().allocate_descriptor_sets)(device.handle(), &info, &mut handle) };
        result.result_with_success(handle).map_err(failed("vkAllocateDescriptorSets"))
    }

    fn next_descriptor_pool(&mut self) -> Result<()> {
        if self.pools_used == self.descriptor_pools.len() {
            let sizes = [vk::DescriptorType::STORAGE_BUFFER, vk::DescriptorType::UNIFORM_BUFFER]
                .map(|ty| vk::DescriptorPoolSize { ty, descriptor_count: DESCRIPTORS_IN_A_POOL });
            let info = vk::DescriptorPoolCreateInfo::default().max_sets(SETS_IN_A_POOL).pool_sizes(&sizes);
            // SAFETY: `info` outlives the call.
            let pool = unsafe { self.gpu.device.create_descriptor_pool(&info, None) };
            self.descriptor_pools.push(pool.map_err(failed("vkCreateDescriptorPool"))?);
        }
        self.pools_used += 1;
        self.left = (SETS_IN_A_POOL, DESCRIPTORS_IN_A_POOL);
        Ok(())
    }

    /// Puts `bytes` where this batch's commands can read them, apart from every other command's.
    pub fn stage(&mut self, bytes: &[u8]) -> Result<Span> {
        let alignment = self.gpu.physical.limits.min_uniform_buffer_offset_alignment.max(4) as usize;
        loop {
            let (index, start) = self.uniform_cursor;
            if index == self.uniforms.len() {
                let size = bytes.len().max(UNIFORM_CHUNK_BYTES);
                self.uniforms.push(host_memory(&self.gpu, size, MemoryLocation::CpuToGpu)?);
            }
            let chunk = &mut self.uniforms[index];
            if let Some(place) = chunk.bytes_mut().get_mut(start..start + bytes.len()) {
                place.copy_from_slice(bytes);
                self.uniform_cursor.1 = (start + bytes.len()).next_multiple_of(alignment);
                return Ok(chunk.span.part(start as u64, bytes.len() as u64));
            }
            self.uniform_cursor = (index + 1, 0);
        }
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        if exit::has_begun() {
            return;
        }
        let device = &self.gpu.device;
        // SAFETY: its queue waits for its submission before dropping it.
        unsafe {
            device.destroy_command_pool(self.pool, None);
            self.descriptor_pools.iter().for_each(|pool| device.destroy_descriptor_pool(*pool, None));
        }
    }
}
