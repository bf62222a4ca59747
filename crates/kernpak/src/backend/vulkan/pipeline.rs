//! From SPIR-V to a compute pipeline.

use std::ffi::CString;
use std::ops::Range;
use std::sync::Arc;

use ash::vk;
use kernpak_package::plan::ArgumentLayout;

use super::gpu::Gpu;
use super::{exit, failed};
use crate::Result;
use crate::backend::{Function, FunctionRequest, Image, LoadError};

/// SPIR-V that no driver has seen yet: it is checked with its constants, for each pipeline.
pub(super) struct Shader {
    pub gpu: Arc<Gpu>,
    pub spirv: Vec<u8>,
}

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

impl Image for Shader {
    fn compiles_each_function(&self) -> bool {
        true
    }

    fn binary(&self) -> Result<Vec<u8>> {
        Ok(self.spirv.clone())
    }

    fn function(self: Arc<Self>, request: &FunctionRequest<'_>) -> Result<Arc<dyn Function>, LoadError> {
        let entry = &request.code.entry;
        let checked = kernpak_image::specialize(&self.spirv, &entry.name, &request.fit.constants)
            .map_err(|error| LoadError::Refused(error.to_string()))?;
        let (needed, available) = (checked.shared_bytes, self.gpu.physical.info.profile.limits.shared_bytes);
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
        let mut pipeline = Pipeline {
            gpu: Arc::clone(&self.gpu),
            handle: vk::Pipeline::null(),
            layout: vk::PipelineLayout::null(),
            sets: Vec::new(),
            push_bytes: request.layout.direct_bytes,
            shared_bytes: needed,
        };
        pipeline.create_layout(request.layout)?;
        pipeline.create(&checked.words, checked.block, request)?;
        Ok(Arc::new(pipeline))
    }
}

impl Pipeline {
    fn create_layout(&mut self, arguments: &ArgumentLayout) -> Result<()> {
        let device = &self.gpu.device;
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
            set.layout = unsafe { device.create_descriptor_set_layout(&info, None) }
                .map_err(failed("vkCreateDescriptorSetLayout"))?;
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
        self.layout = unsafe { device.create_pipeline_layout(&info, None) }
            .map_err(failed("vkCreatePipelineLayout"))?;
        Ok(())
    }

    fn create(
        &mut self,
        words: &[u32],
        block: [u32; 3],
        request: &FunctionRequest<'_>,
    ) -> Result<(), LoadError> {
        let (device, physical) = (&self.gpu.device, &self.gpu.physical);
        let name = CString::new(&*request.code.entry.name)
            .map_err(|_| LoadError::Refused("its name holds a NUL".into()))?;
        let (entries, data) = constants(request);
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
        // SAFETY: the caller vouched for the code, its structure has been checked, and the device has
        // all that it declares. The module is needed only until the pipeline exists.
        self.handle = unsafe {
            let module =
                device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(words), None);
            let module = module.map_err(refusal("vkCreateShaderModule"))?;
            let info =
                vk::ComputePipelineCreateInfo::default().stage(stage.module(module)).layout(self.layout);
            let created = device.create_compute_pipelines(vk::PipelineCache::null(), &[info], None);
            device.destroy_shader_module(module, None);
            created.map_err(|(_, result)| result).map_err(refusal("vkCreateComputePipelines"))?[0]
        };
        Ok(())
    }
}

fn constants(request: &FunctionRequest<'_>) -> (Vec<vk::SpecializationMapEntry>, Vec<u8>) {
    let (mut entries, mut data) = (Vec::new(), Vec::new());
    for &(constant_id, bits) in &request.fit.constants {
        let declared = request.code.entry.spec_constants.iter().find(|constant| constant.id == constant_id);
        // A boolean is a `VkBool32`.
        let sized = declared.map(|constant| constant.dtype).filter(|dtype| *dtype != crate::DType::Bool);
        let size = sized.map_or(4, |dtype| dtype.bytes() as usize);
        entries.push(vk::SpecializationMapEntry { constant_id, offset: data.len() as u32, size });
        data.extend(bits.to_le_bytes());
    }
    (entries, data)
}

/// Drivers have no one code for a shader that they cannot compile.
fn refusal(call: &'static str) -> impl Fn(vk::Result) -> LoadError {
    move |result| match result {
        vk::Result::ERROR_OUT_OF_HOST_MEMORY
        | vk::Result::ERROR_OUT_OF_DEVICE_MEMORY
        | vk::Result::ERROR_DEVICE_LOST => failed(call)(result).into(),
        _ => LoadError::Refused(format!("the driver refused it: {}", failed(call)(result))),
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
        if exit::has_begun() {
            return;
        }
        let device = &self.gpu.device;
        // SAFETY: each is ours or null, and the layer above drops this only after its launches.
        unsafe {
            device.destroy_pipeline(self.handle, None);
            device.destroy_pipeline_layout(self.layout, None);
            self.sets.iter().for_each(|set| device.destroy_descriptor_set_layout(set.layout, None));
        }
    }
}
