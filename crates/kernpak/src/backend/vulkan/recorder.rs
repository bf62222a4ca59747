//! One command buffer, with the descriptor sets and uniform data that last as long as it does.

use std::sync::Arc;

use ash::vk::{self, AccessFlags as Access, Handle, PipelineStageFlags as Stage};
use gpu_allocator::MemoryLocation;

use super::gpu::Gpu;
use super::hazards::Barrier;
use super::memory::host_memory;
use super::pipeline::Set;
use crate::Result;
use crate::backend::{HostMemory, Keep, Span};

const SETS_IN_A_POOL: u32 = 256;
/// Of each type. No set has more, by the limits in the device's profile.
const DESCRIPTORS_IN_A_POOL: u32 = 2048;
const UNIFORM_CHUNK_BYTES: usize = 64 << 10;

const SHADERS: (Stage, Access) =
    (Stage::COMPUTE_SHADER, Access::from_raw(Access::SHADER_READ.as_raw() | Access::SHADER_WRITE.as_raw()));
const SHADERS_AND_TRANSFERS: (Stage, Access) = (
    Stage::from_raw(SHADERS.0.as_raw() | Stage::TRANSFER.as_raw()),
    Access::from_raw(SHADERS.1.as_raw() | Access::TRANSFER_READ.as_raw() | Access::TRANSFER_WRITE.as_raw()),
);

/// Reused once its submission has finished, so a steady stream of launches allocates nothing.
pub(super) struct Recorder {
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

impl Recorder {
    pub fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        let info = vk::CommandPoolCreateInfo::default().queue_family_index(gpu.family);
        // SAFETY: the device has a queue of that family.
        let pool =
            gpu.call("vkCreateCommandPool", |device| unsafe { device.create_command_pool(&info, None) })?;
        let mut recorder = Self {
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
        let made =
            gpu.call("vkAllocateCommandBuffers", |device| unsafe { device.allocate_command_buffers(&info) })?;
        recorder.commands = made[0];
        Ok(recorder)
    }

    /// Starts recording afresh. Its last submission has finished.
    pub fn begin(&mut self, usage: vk::CommandBufferUsageFlags) -> Result<()> {
        let (gpu, info) = (&self.gpu, vk::CommandBufferBeginInfo::default().flags(usage));
        // SAFETY: the device is done with all of these, and `&mut self` keeps other threads away.
        unsafe {
            gpu.call("vkResetCommandPool", |device| {
                device.reset_command_pool(self.pool, Default::default())
            })?;
            for pool in &self.descriptor_pools[..self.pools_used] {
                gpu.call("vkResetDescriptorPool", |device| {
                    device.reset_descriptor_pool(*pool, Default::default())
                })?;
            }
            gpu.call("vkBeginCommandBuffer", |device| device.begin_command_buffer(self.commands, &info))?;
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
        let (layouts, mut handle) = ([set.layout], vk::DescriptorSet::null());
        let pool = self.descriptor_pools[self.pools_used - 1];
        let info = vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool).set_layouts(&layouts);
        // SAFETY: the pool has room, and `handle` takes the one set. ash's wrapper would allocate a `Vec`.
        self.gpu.call("vkAllocateDescriptorSets", |device| unsafe {
            (device.fp_v1_0().allocate_descriptor_sets)(device.handle(), &info, &mut handle)
                .result_with_success(handle)
        })
    }

    fn next_descriptor_pool(&mut self) -> Result<()> {
        if self.pools_used == self.descriptor_pools.len() {
            let sizes = [vk::DescriptorType::STORAGE_BUFFER, vk::DescriptorType::UNIFORM_BUFFER]
                .map(|ty| vk::DescriptorPoolSize { ty, descriptor_count: DESCRIPTORS_IN_A_POOL });
            let info = vk::DescriptorPoolCreateInfo::default().max_sets(SETS_IN_A_POOL).pool_sizes(&sizes);
            // SAFETY: `info` outlives the call.
            let create = |device: &ash::Device| unsafe { device.create_descriptor_pool(&info, None) };
            self.descriptor_pools.push(self.gpu.call("vkCreateDescriptorPool", create)?);
        }
        self.pools_used += 1;
        self.left = (SETS_IN_A_POOL, DESCRIPTORS_IN_A_POOL);
        Ok(())
    }

    /// Puts `bytes` where this recorder's commands can read them, apart from every other command's.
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

/// Each of these is for a recorder that has begun and not ended.
impl Recorder {
    #[inline]
    pub fn order(&self, barrier: Barrier) {
        match barrier {
            Barrier::None => {}
            Barrier::Compute => self.barrier(SHADERS, SHADERS),
            Barrier::Full => self.barrier(SHADERS_AND_TRANSFERS, SHADERS_AND_TRANSFERS),
        }
    }

    pub fn show_to_host(&self) {
        self.barrier(SHADERS_AND_TRANSFERS, (Stage::HOST, Access::HOST_READ));
    }

    #[inline]
    fn barrier(&self, (earlier, done): (Stage, Access), (stages, access): (Stage, Access)) {
        let writes = done & (Access::SHADER_WRITE | Access::TRANSFER_WRITE);
        let barrier = vk::MemoryBarrier::default().src_access_mask(writes).dst_access_mask(access);
        let (device, flags) = (&self.gpu.device, vk::DependencyFlags::empty());
        // SAFETY: it is being recorded, for a queue that has these stages.
        unsafe { device.cmd_pipeline_barrier(self.commands, earlier, stages, flags, &[barrier], &[], &[]) };
    }

    /// All that the pipeline uses is bound.
    #[inline]
    pub fn dispatch(&self, [x, y, z]: [u32; 3]) {
        // SAFETY: as said, and the grid is within the device's limits.
        unsafe { self.gpu.device.cmd_dispatch(self.commands, x, y, z) };
    }

    /// Copies as many bytes as `to` has.
    pub fn copy(&self, from: Span, to: Span) {
        let region = vk::BufferCopy { src_offset: from.start, dst_offset: to.start, size: to.bytes };
        let [from, to] = [from, to].map(|span| vk::Buffer::from_raw(span.handle));
        // SAFETY: the ranges are apart, and within buffers that outlive the work.
        unsafe { self.gpu.device.cmd_copy_buffer(self.commands, from, to, &[region]) };
    }

    pub fn fill(&mut self, span: Span, byte: u8) -> Result<()> {
        // Vulkan fills whole words, so the bytes at either end are copied.
        let head = (span.start.wrapping_neg() % 4).min(span.bytes);
        let words = span.part(head, (span.bytes - head) / 4 * 4);
        for edge in [span.part(0, head), span.part(head + words.bytes, (span.bytes - head) % 4)] {
            if edge.bytes > 0 {
                let pattern = self.stage(&[byte; 4])?;
                self.copy(pattern, edge);
            }
        }
        if words.bytes > 0 {
            let (buffer, word) = (vk::Buffer::from_raw(span.handle), u32::from_ne_bytes([byte; 4]));
            // SAFETY: the range is aligned, and within a buffer that outlives the work.
            unsafe { self.gpu.device.cmd_fill_buffer(self.commands, buffer, words.start, words.bytes, word) };
        }
        Ok(())
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        // SAFETY: whatever holds it waits for its submissions before dropping it.
        self.gpu.release(|device| unsafe {
            device.destroy_command_pool(self.pool, None);
            self.descriptor_pools.iter().for_each(|pool| device.destroy_descriptor_pool(*pool, None));
        });
    }
}
