//! Hands SPIR-V and native binaries to the driver.

use std::any::Any;
use std::collections::BTreeSet;
use std::ffi::CString;
use std::ptr;
use std::sync::Arc;

use kernpak_image::Kind;
use kernpak_package::{Backend, Format};

use super::driver::ZeDriver;
use super::module::{Module, ModuleObject};
use super::platform::PROGRAM_EXTENSION;
use super::types::*;
use crate::backend::{Compiler, Image, Job, LoadError, Unit, downcast};
use crate::{BuildOptions, Error, Log, Result};

const SPIRV_MAGIC: u32 = 0x0723_0203;

/// A unit that is safe to show a driver.
struct Input {
    image: kernpak_image::Image,
    flags: CString,
    ids: Vec<u32>,
    /// The driver reads as many bytes of each as its constant has, which are the low ones.
    values: Vec<u64>,
}

impl Compiler for ZeDriver {
    fn fingerprint(&self, job: &Job<'_>) -> Option<String> {
        // Intel's compiler takes settings from the environment too.
        let mut settings = Vec::from_iter(
            std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"IGC_")),
        );
        crate::sort::ascending(&mut settings);
        self.is_one_build(job).then(|| {
            format!("{} {:?} {settings:?}", self.0.hardware.code_identity, self.base_flags(job.dynamic))
        })
    }

    fn check(&self, unit: &Unit, _: &mut Log) -> Result<(), LoadError> {
        self.input(unit, &unit.options, false).map(drop)
    }

    fn build(&self, job: &Job<'_>, log: &mut Log) -> Result<Arc<dyn Image>, LoadError> {
        let together = self.is_one_build(job);
        let exports = job.dynamic || !together;
        let inputs = job.units.iter().map(|unit| self.input(unit, job.options, exports));
        let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
        let mut build = || {
            let parts =
                inputs.chunks(if together { inputs.len() } else { 1 }).map(|part| self.create(part, log));
            let module = Module::new(parts.collect::<Result<Vec<_>, _>>()?);
            if !job.dynamic {
                Module::link(&[&module], log)?;
            }
            Ok(module)
        };
        match build() {
            Ok(module) => Ok(Arc::new(module)),
            Err(LoadError::Refused(reason)) if !job.dynamic => {
                Err(LoadError::Refused(reason + &undefined(&inputs)))
            }
            Err(error) => Err(error),
        }
    }

    fn load_binary(&self, binary: &[u8], log: &mut Log) -> Result<Arc<dyn Image>, LoadError> {
        if binary.is_empty() || kernpak_image::sniff(binary) == Some(Kind::Spirv) {
            return Err(LoadError::Refused("it is not a native binary".into()));
        }
        Ok(Arc::new(Module::new([self.create_native(binary, log)?])))
    }

    fn link_dynamically(
        &self,
        images: Vec<Arc<dyn Image>>,
        log: &mut Log,
    ) -> Result<Vec<Arc<dyn Image>>, LoadError> {
        let modules = images.iter().map(|image| downcast::<Module>(&**image as &dyn Any));
        Module::link(&modules.collect::<Result<Vec<_>>>()?, log)?;
        Ok(images)
    }
}

impl ZeDriver {
    /// Whether the driver compiles the job into one module. Otherwise each unit is one, linked dynamically.
    fn is_one_build(&self, job: &Job<'_>) -> bool {
        job.units.iter().all(|unit| unit.format == Format::Spirv)
            && (job.units.len() == 1 || self.0.hardware.has(PROGRAM_EXTENSION))
    }

    fn base_flags(&self, exports: bool) -> Vec<&'static str> {
        let is_intel = self.0.hardware.is_intel();
        let flags = [
            // Any buffer may be passed later, and without this its offsets are cut to 32 bits.
            (self.0.largest_allocation() > u32::MAX.into(), "-ze-opt-greater-than-4GB-buffer-required"),
            // Without these Intel's compiler leaves out the symbols of globals, and of functions.
            (is_intel, "-ze-take-global-address"),
            (is_intel && exports, "-library-compilation"),
        ];
        flags.into_iter().filter_map(|(wanted, flag)| wanted.then_some(flag)).collect()
    }

    fn flags(&self, options: &BuildOptions, exports: bool) -> Result<CString, LoadError> {
        let mut flags = self.base_flags(exports);
        match options.max_registers {
            None | Some(128) => {}
            Some(256) => flags.push("-ze-opt-large-register-file"),
            Some(other) => {
                return Err(LoadError::Refused(format!(
                    "a Level Zero thread has 128 or 256 registers, not {other}"
                )));
            }
        }
        flags.extend(options.optimization.map(|level| match level {
            0 => "-ze-opt-disable",
            1 => "-ze-opt-level=1",
            _ => "-ze-opt-level=2",
        }));
        flags.extend(options.debug_info.then_some("-g"));
        flags.push(&options.raw);
        CString::new(flags.join(" ").trim()).map_err(|_| Error::invalid("the flags hold a NUL").into())
    }

    /// Intel's driver ends the process on Vulkan's SPIR-V, and builds a truncated module into an empty one.
    fn input(&self, unit: &Unit, link: &BuildOptions, exports: bool) -> Result<Input, LoadError> {
        let read =
            kernpak_image::read(&unit.bytes()?).map_err(|error| LoadError::Refused(error.to_string()))?;
        let is_ours = |image: &kernpak_image::Image| {
            (image.target.backend(), image.format) == (Backend::LevelZero, unit.format)
        };
        let mut image = (read.into_iter().flat_map(|compilation| compilation.images).find(is_ours))
            .ok_or_else(|| LoadError::Refused(format!("it is not Level Zero's kind of {}", unit.format)))?;
        if image.bytes.starts_with(&SPIRV_MAGIC.swap_bytes().to_ne_bytes()) {
            image.bytes.chunks_exact_mut(4).for_each(<[u8]>::reverse);
        }
        let options = if unit.options == *link { link.clone() } else { link.and(&unit.options) };
        let (ids, values) =
            unit.constants.iter().map(|constant| (constant.id, constant.bits.to_le())).unzip();
        Ok(Input { image, flags: self.flags(&options, exports)?, ids, values })
    }

    fn create_native(&self, binary: &[u8], log: &mut Log) -> Result<ModuleObject, LoadError> {
        let desc = ModuleDesc {
            format: MODULE_FORMAT_NATIVE,
            inputSize: binary.len(),
            pInputModule: binary.as_ptr(),
            pBuildFlags: c"".as_ptr(),
            ..Default::default()
        };
        // SAFETY: the caller of the load has vouched for the binary, which outlives the call.
        unsafe { ModuleObject::create(&self.0, &desc, log) }
    }

    /// One module, of one native binary or of any number of SPIR-V modules.
    fn create(&self, inputs: &[Input], log: &mut Log) -> Result<ModuleObject, LoadError> {
        if inputs[0].image.format.is_native() {
            return self.create_native(&inputs[0].image.bytes, log);
        }
        let values: Vec<Vec<_>> =
            inputs.iter().map(|input| input.values.iter().map(ptr::from_ref).collect()).collect();
        let constants = inputs.iter().zip(&values).map(|(input, values)| ModuleConstants {
            numConstants: values.len() as u32,
            pConstantIds: input.ids.as_ptr(),
            pConstantValues: values.as_ptr(),
        });
        let constants: Vec<_> = constants.collect();
        let constants: Vec<_> = constants.iter().map(ptr::from_ref).collect();
        let has_constants = values.iter().any(|values| !values.is_empty());
        let (sizes, code): (Vec<_>, Vec<_>) =
            inputs.iter().map(|input| (input.image.bytes.len(), input.image.bytes.as_ptr())).unzip();
        let flags: Vec<_> = inputs.iter().map(|input| input.flags.as_ptr()).collect();
        let mut program = ProgramDesc {
            count: inputs.len() as u32,
            inputSizes: sizes.as_ptr(),
            pInputModules: code.as_ptr(),
            pBuildFlags: flags.as_ptr(),
            pConstants: if has_constants { constants.as_ptr() } else { ptr::null() },
            ..Default::default()
        };
        // Beside the extension these are ignored, but the validation layer still wants code in them.
        let mut desc = ModuleDesc {
            format: MODULE_FORMAT_IL_SPIRV,
            inputSize: sizes[0],
            pInputModule: code[0],
            pBuildFlags: flags[0],
            ..Default::default()
        };
        match inputs {
            // Some of Intel's drivers crash on a program of one module.
            [_] if has_constants => desc.pConstants = constants[0],
            [_] => {}
            _ => desc.pNext = (&raw mut program).cast(),
        }
        // SAFETY: each input has been checked, and all that is pointed to lives to the end of this function.
        unsafe { ModuleObject::create(&self.0, &desc, log) }
    }
}

/// Names the imports that no input defines. The driver has functions of its own, so they only explain a failure.
fn undefined(inputs: &[Input]) -> String {
    let is_defined = |name: &String| inputs.iter().any(|input| input.image.exports.contains(name));
    let imports = inputs.iter().flat_map(|input| &input.image.imports).filter(|name| !is_defined(name));
    let names: BTreeSet<_> = crate::sort::tree(imports.map(|name| format!("`{name}`")));
    let names = Vec::from_iter(names);
    if names.is_empty() { String::new() } else { format!("; nothing defines {}", names.join(", ")) }
}
