//! Binds a pipeline, its push constants and its descriptors, leaving alone what is already bound.

use ash::vk;

use super::batch::Batch;
use super::gpu::Gpu;
use super::pipeline::{Pipeline, Set, Source};
use crate::Result;
use crate::backend::{Dispatch, Span};

const COMPUTE: vk::PipelineBindPoint = vk::PipelineBindPoint::COMPUTE;

/// What the open command buffer has bound. Its handles cannot be reused while it is open, since
/// nothing is destroyed before the work that uses it has finished.
#[derive(Default)]
pub(super) struct Bindings {
    pipeline: vk::Pipeline,
    /// The storage buffers in the descriptors, if `descriptors_hold`.
    storage: Vec<Span>,
    descriptors_hold: bool,
    constants: Vec<u8>,
    /// Working memory.
    buffers: Vec<vk::DescriptorBufferInfo>,
    writes: Vec<vk::WriteDescriptorSet<'static>>,
}

impl Bindings {
    pub fn forget(&mut self) {
        self.pipeline = vk::Pipeline::null();
    }

    #[inline]
    pub fn bind(
        &mut self,
        gpu: &Gpu,
        batch: &mut Batch,
        pipeline: &Pipeline,
        dispatch: &Dispatch,
    ) -> Result<()> {
        if self.pipeline != pipeline.handle {
            // SAFETY: the batch is being recorded, and the pipeline outlives it.
            unsafe { gpu.device.cmd_bind_pipeline(batch.commands, COMPUTE, pipeline.handle) };
            (self.pipeline, self.descriptors_hold) = (pipeline.handle, false);
            self.constants.clear();
        }
        let constants = &dispatch.bytes[..pipeline.push_bytes];
        if self.constants != constants {
            let stage = vk::ShaderStageFlags::COMPUTE;
            // SAFETY: as above, and this is the whole of the layout's range.
            unsafe { gpu.device.cmd_push_constants(batch.commands, pipeline.layout, stage, 0, constants) };
            constants.clone_into(&mut self.constants);
        }
        if self.descriptors_hold && self.storage == dispatch.storage {
            return Ok(());
        }
        let held = std::mem::take(&mut self.descriptors_hold);
        for (number, set) in (0..).zip(&pipeline.sets).filter(|(_, set)| !set.bindings.is_empty()) {
            self.bind_set(gpu, batch, pipeline.layout, (number, set), held && set.pushed, dispatch)?;
        }
        self.storage.clear();
        self.storage.extend_from_slice(&dispatch.storage);
        self.descriptors_hold = !pipeline.has_uniforms;
        Ok(())
    }

    fn bind_set(
        &mut self,
        gpu: &Gpu,
        batch: &mut Batch,
        layout: vk::PipelineLayout,
        (number, set): (u32, &Set),
        only_changes: bool,
        dispatch: &Dispatch,
    ) -> Result<()> {
        self.buffers.clear();
        for (_, source) in &set.bindings {
            self.buffers.push(gpu.describe(match source {
                Source::Storage(position) => dispatch.storage[*position],
                Source::Uniform(range) => batch.stage(&dispatch.bytes[range.clone()])?,
            })?);
        }
        let push = gpu.push_descriptors.as_ref().filter(|_| set.pushed);
        let handle = if push.is_some() { vk::DescriptorSet::null() } else { batch.allocate_set(set)? };
        self.writes.clear();
        for ((binding, source), buffer) in set.bindings.iter().zip(&self.buffers) {
            if only_changes
                && matches!(*source, Source::Storage(at) if self.storage[at] == dispatch.storage[at])
            {
                continue;
            }
            self.writes.push(vk::WriteDescriptorSet {
                dst_set: handle,
                dst_binding: *binding,
                descriptor_count: 1,
                descriptor_type: source.descriptor_type(),
                p_buffer_info: buffer,
                ..Default::default()
            });
        }
        if self.writes.is_empty() {
            return Ok(());
        }
        // SAFETY: the writes point into `self.buffers` and match the set's layout; the layer above has
        // checked each range against the device's limits, and keeps its buffer alive.
        unsafe {
            match push {
                Some(push) => {
                    push.cmd_push_descriptor_set(batch.commands, COMPUTE, layout, number, &self.writes)
                }
                None => {
                    gpu.device.update_descriptor_sets(&self.writes, &[]);
                    gpu.device.cmd_bind_descriptor_sets(
                        batch.commands,
                        COMPUTE,
                        layout,
                        number,
                        &[handle],
                        &[],
                    );
                }
            }
        }
        Ok(())
    }
}
