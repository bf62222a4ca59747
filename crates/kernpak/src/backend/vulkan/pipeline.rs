//! From SPIR-V to a compute pipeline.

use std::ffi::CString;
use std::ops::Range;
use std::sync::Arc;

use ash::vk;
use kernpak_package::ImageId;
use kernpak_package::plan::ArgumentLayout;

use super::compiled::with_pipeline_cache;
use super::gpu::Gpu;
use super::queue::VulkanQueue;
use super::shader::Shader;
use crate::backend::{Constant, Dispatch, Function, FunctionRequest, LoadError, Queue, Span};
use crate::{DType, DeviceKind, Error, Result, lock};

/// What a descriptor is given at each launch.
pub(super) enum Source {
    /// The dispatch's storage buffer at this position.
    Storage(usize),
    /// These of the dispatch's bytes.
    Uniform(Range<usize>),
}

impl Source {
    pub fn descriptor_type(&self) -> vk::DescriptorType {
        match self {
            Self::Storage(_) => vk::DescriptorType::STORAGE_BUFFER,
            Self::Uniform(_) => vk::DescriptorType::UNIFORM_BUFFER,
        }
    }
}

/// A descriptor set, which is empty if the shader skips its number.
pub(super) struct Set {
    pub layout: vk::DescriptorSetLayout,
    pub bindings: Vec<(u32, Source)>,
    /// Whether it is pushed, rather than allocated. Vulkan allows one such set.
    pub pushed: bool,
}

pub(super) struct Pipeline {
    gpu: Arc<Gpu>,
    pub handle: vk::Pipeline,
    pub layout: vk::PipelineLayout,
    pub sets: Vec<Set>,
    pub push_bytes: usize,
    shared_bytes: u64,
}

impl Pipeline {
    pub fn new(shader: &Shader, request: &FunctionRequest<'_>) -> Result<Self, LoadError> {
        let constants = constants(shader, request);
        let values: Vec<_> = constants.iter().map(|constant| (constant.id, constant.bits)).collect();
        let checked = kernpak_image::specialize(&shader.spirv, &request.code.entry.name, &values)
            .map_err(|error| LoadError::Refused(error.to_string()))?;
        let (needed, available) =
            (checked.shared_bytes, shader.gpu.physical.info.profile.limits.shared_bytes);
        if needed > available {
            return Err(LoadError::Refused(format!(
                "needs {needed} bytes of shared memory; the device has {available}"
            )));
        }
        if request.fit.block != Some(checked.block) {
            let block = checked.block;
            return Err(LoadError::Refused(format!(
                "its constants make a block of {block:?}, which its contract does not say"
            )));
        }
        let mut pipeline = Self {
            gpu: Arc::clone(&shader.gpu),
            handle: vk::Pipeline::null(),
            layout: vk::PipelineLayout::null(),
            sets: Vec::new(),
            push_bytes: request.layout.direct_bytes,
            shared_bytes: needed,
        };
        pipeline.create_layout(request.layout)?;
        let fingerprint = pipeline.fingerprint(shader, &constants, request);
        pipeline.handle = with_pipeline_cache(shader, request.cache, &fingerprint, |cache| {
            pipeline.create(shader, &checked, &constants, request, cache)
        })?;
        if shader.gpu.physical.info.kind == DeviceKind::Cpu {
            pipeline.finish_compiling(request.layout)?;
        }
        Ok(pipeline)
    }

    /// lavapipe compiles at the first dispatch, on a thread of its own, and crashes if the process exits
    /// meanwhile. A dispatch of no work-groups gets that over with.
    fn finish_compiling(&self, layout: &ArgumentLayout) -> Result<()> {
        let (bytes, storage) = (vec![0; layout.total_bytes], vec![Span::EMPTY; layout.descriptors.len()]);
        let mut queue = VulkanQueue::new(&self.gpu)?;
        queue.launch(self, &Dispatch { bytes, storage, ..Dispatch::default() })?;
        queue.end()?.wait()
    }

    /// Names all that shapes what the driver makes of it.
    fn fingerprint(&self, shader: &Shader, constants: &[Constant], request: &FunctionRequest<'_>) -> String {
        let (physical, code) = (&self.gpu.physical, ImageId::of(&shader.spirv));
        let device = (&physical.identity, &physical.info.driver, &physical.names);
        let stage = (&request.code.entry.name, constants, request.fit.subgroup_size, shader.unoptimized);
        let layout = (&request.layout.descriptors, self.push_bytes);
        ImageId::of(format!("{device:?} {code} {stage:?} {layout:?}").as_bytes()).to_string()
    }

    fn create_layout(&mut self, arguments: &ArgumentLayout) -> Result<()> {
        for (position, descriptor) in arguments.descriptors.iter().enumerate() {
            while self.sets.len() <= descriptor.set as usize {
                self.sets.push(Set {
                    layout: vk::DescriptorSetLayout::null(),
                    bindings: Vec::new(),
                    pushed: false,
                });
            }
            let source = descriptor.uniform.clone().map_or(Source::Storage(position), Source::Uniform);
            self.sets[descriptor.set as usize].bindings.push((descriptor.binding, source));
        }
        let pushable = 1..=self.gpu.physical.max_push_descriptors as usize;
        let candidates = self.sets.iter_mut().filter(|set| pushable.contains(&set.bindings.len()));
        if let Some(largest) = candidates.max_by_key(|set| set.bindings.len()) {
            largest.pushed = true;
        }
        for set in &mut self.sets {
            let binding = |(number, source): &(u32, Source)| {
                vk::DescriptorSetLayoutBinding::default()
                    .binding(*number)
                    .descriptor_type(source.descriptor_type())
                    .descriptor_count(1)
                    .stage_flags(vk::ShaderStageFlags::COMPUTE)
            };
            let bindings: Vec<_> = set.bindings.iter().map(binding).collect();
            let mut info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
            if set.pushed {
                info.flags = vk::DescriptorSetLayoutCreateFlags::PUSH_DESCRIPTOR_KHR;
            }
            // SAFETY: the bindings are distinct and within the device's limits, as the contract's checks showed.
            set.layout = self.gpu.call("vkCreateDescriptorSetLayout", |device| unsafe {
                device.create_descriptor_set_layout(&info, None)
            })?;
        }
        let layouts: Vec<_> = self.sets.iter().map(|set| set.layout).collect();
        let push = [vk::PushConstantRange {
            stage_flags: vk::ShaderStageFlags::COMPUTE,
            offset: 0,
            size: self.push_bytes as u32,
        }];
        let info = vk::PipelineLayoutCreateInfo::default()
            .set_layouts(&layouts)
            .push_constant_ranges(&push[..self.push_bytes.min(1)]);
        // SAFETY: as above.
        let create = |device: &ash::Device| unsafe { device.create_pipeline_layout(&info, None) };
        self.layout = self.gpu.call("vkCreatePipelineLayout", create)?;
        Ok(())
    }

    fn create(
        &self,
        shader: &Shader,
        kernpak_image::Specialized { words, block, .. }: &kernpak_image::Specialized,
        constants: &[Constant],
        request: &FunctionRequest<'_>,
        cache: vk::PipelineCache,
    ) -> Result<vk::Pipeline, LoadError> {
        let physical = &self.gpu.physical;
        let name = CString::new(&*request.code.entry.name)
            .map_err(|_| LoadError::Refused("its name holds a NUL".into()))?;
        let entries: Vec<_> = (0..).zip(constants).map(map_entry).collect();
        let data: Vec<_> = constants.iter().flat_map(|constant| constant.bits.to_le_bytes()).collect();
        let constants = vk::SpecializationInfo::default().map_entries(&entries).data(&data);
        let mut stage = vk::PipelineShaderStageCreateInfo::default()
            .stage(vk::ShaderStageFlags::COMPUTE)
            .name(&name)
            .specialization_info(&constants);
        let mut required = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default();
        if let Some(size) = request.fit.subgroup_size {
            if physical.names.contains("computeFullSubgroups") && block[0].is_multiple_of(size) {
                stage.flags = vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS;
            }
            // Otherwise it is the device's only size, or the variant would have been passed over.
            if physical.can_require_subgroup_size {
                required.required_subgroup_size = size;
                stage = stage.push_next(&mut required);
            }
        }
        let kept = Some(*lock(&shader.module)).filter(|module| *module != vk::ShaderModule::null());
        let module = kept.map_or_else(|| self.gpu.create_module(words), Ok).map_err(refusal)?;
        let mut info =
            vk::ComputePipelineCreateInfo::default().stage(stage.module(module)).layout(self.layout);
        if shader.unoptimized {
            info.flags = vk::PipelineCreateFlags::DISABLE_OPTIMIZATION;
        }
        // SAFETY: the device has all that the code declares. A module is needed only until the pipeline exists.
        let created = self.gpu.call("vkCreateComputePipelines", |device| unsafe {
            let created = device.create_compute_pipelines(cache, &[info], None);
            if kept.is_none() {
                device.destroy_shader_module(module, None);
            }
            created.map_err(|(_, result)| result)
        });
        Ok(created.map_err(refusal)?[0])
    }
}

/// The contract's constants, and those of the shader's that it leaves.
fn constants(shader: &Shader, request: &FunctionRequest<'_>) -> Vec<Constant> {
    let mut constants = shader.constants.clone();
    for &(id, bits) in &request.fit.constants {
        let mut declared = request.variant.all_code().flat_map(|code| &code.entry.spec_constants);
        let dtype = declared.find(|constant| constant.id == id).map_or(DType::U32, |constant| constant.dtype);
        constants.retain(|constant| constant.id != id);
        constants.push(Constant { id, dtype, bits });
    }
    constants
}

/// Each value has eight bytes to itself. A boolean is a `VkBool32`.
fn map_entry((position, constant): (u32, &Constant)) -> vk::SpecializationMapEntry {
    let size = if constant.dtype == DType::Bool { 4 } else { constant.dtype.bytes() as usize };
    vk::SpecializationMapEntry { constant_id: constant.id, offset: 8 * position, size }
}

/// Drivers have no one code for a shader that they cannot compile.
fn refusal(error: Error) -> LoadError {
    let Error::Driver { code, .. } = &error else { return error.into() };
    match vk::Result::from_raw(code.value) {
        vk::Result::ERROR_OUT_OF_HOST_MEMORY
        | vk::Result::ERROR_OUT_OF_DEVICE_MEMORY
        | vk::Result::ERROR_DEVICE_LOST => error.into(),
        _ => LoadError::Refused(format!("the driver refused it: {error}")),
    }
}

impl Function for Pipeline {
    fn max_threads(&self) -> u32 {
        self.gpu.physical.limits.max_compute_work_group_invocations
    }

    fn static_shared_bytes(&self) -> u64 {
        self.shared_bytes
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        // SAFETY: each is ours or null, and the layer above drops this only after its launches.
        self.gpu.release(|device| unsafe {
            device.destroy_pipeline(self.handle, None);
            device.destroy_pipeline_layout(self.layout, None);
            self.sets.iter().for_each(|set| device.destroy_descriptor_set_layout(set.layout, None));
        });
    }
}
