//! SPIR-V, linked and with its constants. A driver compiles it only for a pipeline.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use ash::vk;
use kernpak_package::plan::Routine;

use super::binary::Binary;
use super::gpu::Gpu;
use super::pipeline::Pipeline;
use crate::backend::{Constant, Function, FunctionRequest, Image, Job, LoadError, Store};
use crate::program::{routine, size_blocks};
use crate::{BuildOptions, Error, Result, lock};

pub(super) struct Shader {
    pub gpu: Arc<Gpu>,
    /// It is checked with its constants, for each pipeline.
    pub spirv: Vec<u8>,
    pub constants: Vec<Constant>,
    pub unoptimized: bool,
    /// What the driver made for each pipeline, by [`Pipeline`]'s fingerprint. A package's shader keeps
    /// none, since nobody can ask for its binary.
    pub compiled: Option<Mutex<BTreeMap<String, Vec<u8>>>>,
    /// Null unless a handle was given or asked for.
    pub module: Mutex<vk::ShaderModule>,
    pub owns_module: AtomicBool,
}

impl Shader {
    pub fn new(gpu: &Arc<Gpu>, Binary { spirv, constants, unoptimized, compiled }: Binary) -> Self {
        let (gpu, compiled) = (Arc::clone(gpu), Some(Mutex::new(compiled)));
        Self {
            gpu,
            spirv,
            constants,
            unoptimized,
            compiled,
            module: Mutex::default(),
            owns_module: false.into(),
        }
    }

    pub fn build(gpu: &Arc<Gpu>, job: &Job<'_>) -> Result<Self, LoadError> {
        let options = || job.units.iter().map(|unit| &unit.options).chain([job.options]);
        options().try_for_each(check_options)?;
        let mut modules = job.units.iter().map(|unit| unit.bytes()).collect::<Result<Vec<_>>>()?;
        let spirv = if modules.len() > 1 || declares_linkage(&modules[0]) {
            let modules: Vec<&[u8]> = modules.iter().map(AsRef::as_ref).collect();
            kernpak_link::link_spirv(&modules).map_err(|error| LoadError::Refused(error.to_string()))?
        } else {
            modules.swap_remove(0).into_owned()
        };
        let unoptimized = options().any(|options| options.optimization == Some(0));
        let mut shader =
            Self::new(gpu, Binary { spirv, constants: constants(job)?, unoptimized, ..Binary::default() });
        shader.compiled.take_if(|_| matches!(job.units[0].store, Store::Package(_)));
        Ok(shader)
    }

    /// Its `VkShaderModule`, which is made when it is first asked for.
    pub fn handle(&self) -> Result<vk::ShaderModule> {
        let mut module = lock(&self.module);
        if *module == vk::ShaderModule::null() {
            let words = ash::util::read_spv(&mut std::io::Cursor::new(&self.spirv));
            *module = self.gpu.create_module(&words.map_err(|error| Error::invalid(error.to_string()))?)?;
            self.owns_module.store(true, Ordering::Relaxed);
        }
        Ok(*module)
    }
}

impl Gpu {
    pub fn create_module(&self, words: &[u32]) -> Result<vk::ShaderModule> {
        let info = vk::ShaderModuleCreateInfo::default().code(words);
        // SAFETY: the caller vouched for the code, and its structure has been checked.
        self.call("vkCreateShaderModule", |device| unsafe { device.create_shader_module(&info, None) })
    }
}

pub(super) fn check_options(options: &BuildOptions) -> Result<(), LoadError> {
    match options {
        BuildOptions { max_registers: Some(_), .. } => {
            Err(LoadError::Refused("Vulkan has no limit on registers to set".into()))
        }
        BuildOptions { raw, .. } if !raw.is_empty() => {
            Err(LoadError::Refused(format!("Vulkan takes no flags, such as `{raw}`")))
        }
        _ => Ok(()),
    }
}

/// A linked module has one constant for each id.
fn constants(job: &Job<'_>) -> Result<Vec<Constant>, LoadError> {
    let mut all: Vec<Constant> = job.units.iter().flat_map(|unit| unit.constants.clone()).collect();
    crate::sort::by_key(&mut all, |constant| constant.id);
    all.dedup();
    match all.windows(2).find(|pair| pair[0].id == pair[1].id) {
        Some(pair) => Err(LoadError::Refused(format!(
            "two inputs set specialization constant {} differently",
            pair[0].id
        ))),
        None => Ok(all),
    }
}

/// Capabilities come first in a module, after its five words of header.
fn declares_linkage(spirv: &[u8]) -> bool {
    const OP_CAPABILITY: u32 = 2 << 16 | 17;
    const LINKAGE: u32 = 5;
    let read = if spirv.first() == Some(&0x07) { u32::from_be_bytes } else { u32::from_le_bytes };
    let pairs = spirv
        .as_chunks()
        .0
        .get(5..)
        .unwrap_or_default()
        .as_chunks()
        .0
        .iter()
        .map(|pair: &[[u8; 4]; 2]| pair.map(read));
    pairs.take_while(|[opcode, _]| *opcode == OP_CAPABILITY).any(|[_, capability]| capability == LINKAGE)
}

impl Image for Shader {
    fn function(self: Arc<Self>, request: &FunctionRequest<'_>) -> Result<Arc<dyn Function>, LoadError> {
        Ok(Arc::new(Pipeline::new(&self, request)?))
    }

    fn compiles_each_function(&self) -> bool {
        true
    }

    fn binary(&self) -> Result<Vec<u8>> {
        let (spirv, constants) = (self.spirv.clone(), self.constants.clone());
        let compiled = self.compiled.as_ref().map(|compiled| lock(compiled).clone()).unwrap_or_default();
        Ok(Binary { spirv, constants, unoptimized: self.unoptimized, compiled }.encode())
    }

    fn routines(&self) -> Result<Vec<Routine>> {
        let compilations =
            kernpak_image::read(&self.spirv).map_err(|error| Error::invalid(error.to_string()))?;
        let images = compilations.iter().flat_map(|compilation| &compilation.images);
        let mut routines: Vec<_> = images.flat_map(|image| &image.entries).map(routine).collect();
        size_blocks(&mut routines, &self.constants);
        Ok(routines)
    }
}

impl Drop for Shader {
    fn drop(&mut self) {
        if *self.owns_module.get_mut() {
            // SAFETY: it is ours, and a pipeline does not need its module.
            self.gpu.release(|device| unsafe { device.destroy_shader_module(*lock(&self.module), None) });
        }
    }
}
