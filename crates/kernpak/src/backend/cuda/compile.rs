//! Picks the way from units to a module.
//!
//! | Units | Made into a cubin by |
//! |---|---|
//! | One finished cubin | Nothing |
//! | One PTX with no imports | The driver's PTX compiler, or failing that its loader, which keeps the cubin to itself |
//! | PTX and the microkernels that it calls | The same, once they are spliced in |
//! | Any with LTO-IR | nvJitLink |
//! | Other PTX and relocatable cubins | The driver's linker |

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kernpak_package::{Format, Profile, Target, Version};

use super::api::Api;
use super::driver::CudaDriver;
use super::input::{Input, architecture, splice_microkernels};
use super::module::{Module, Origin};
use super::settings::Settings;
use super::{assembler, linker, nvjitlink, stamp};
use crate::backend::{Compiler, Image, Job, LoadError, Unit};
use crate::{Error, Log};

/// These change what the driver does with PTX, so where one is set, PTX is left to the driver.
const JIT_VARIABLES: [&str; 4] =
    ["CUDA_FORCE_PTX_JIT", "CUDA_FORCE_JIT", "CUDA_DISABLE_PTX_JIT", "CUDA_DISABLE_JIT"];

fn jit_variables() -> impl Iterator<Item = String> {
    JIT_VARIABLES.into_iter().filter_map(|name| {
        let value = env::var_os(name).filter(|value| !value.is_empty() && value != "0")?;
        Some(format!("{name}={}", value.display()))
    })
}

/// What compiles for one device.
pub(super) struct Toolchain {
    capability: Version,
    driver_major: u32,
    assembler: Option<PathBuf>,
    /// The device and the driver's build. Without the driver's file, nothing tells one build from the next.
    identity: Option<String>,
}

impl Toolchain {
    pub fn new(api: &Api, profile: &Profile) -> Self {
        let library = api.cuInit.pointer.and_then(|init| stamp::library_of(init as _)?.canonicalize().ok());
        let assembler = library.as_deref().and_then(assembler::beside);
        let (name, target, driver) =
            (&profile.name, profile.target, profile.driver.unwrap_or(Version::new(12, 0)));
        let identity = library.as_deref().and_then(stamp::of_file).map(|build| {
            let assembler = assembler.as_deref().and_then(stamp::of_file);
            format!("{name:?} {target} {driver} {build} {assembler:?}")
        });
        let capability = if let Target::Cuda(sm) = target { sm.capability } else { Version::new(0, 0) };
        Self { capability, driver_major: driver.major, assembler, identity }
    }
}

fn needs_nvjitlink(job: &Job<'_>) -> bool {
    job.units.iter().any(|unit| unit.format == Format::LtoIr)
}

impl Compiler for CudaDriver {
    fn fingerprint(&self, job: &Job<'_>) -> Option<String> {
        // A lone relocatable cubin is linked about as fast as it would be looked up.
        if matches!(job.units, [Unit { format: Format::Cubin, .. }]) {
            return None;
        }
        let mut parts = vec![self.toolchain.identity.clone()?];
        parts.extend(jit_variables());
        if needs_nvjitlink(job) {
            for library in nvjitlink::find(self.toolchain.driver_major).ok()? {
                parts.push(stamp::of_file(&library)?);
            }
        }
        Some(parts.join("\n"))
    }

    fn check(&self, unit: &Unit, log: &mut Log) -> Result<(), LoadError> {
        let input = Input::new(unit, 0, &unit.options)?;
        if input.format == Format::Ptx { linker::check(&self.context, &input, log) } else { Ok(()) }
    }

    fn build(&self, job: &Job<'_>, log: &mut Log) -> Result<Arc<dyn Image>, LoadError> {
        let inputs =
            job.units.iter().enumerate().map(|(position, unit)| Input::new(unit, position, job.options));
        let mut inputs = inputs.collect::<Result<Vec<_>, _>>()?;
        splice_microkernels(&mut inputs)?;
        if let [only] = &inputs[..] {
            if only.is_finished() {
                only.settings.for_driver()?;
                return self.load_cubin(inputs.remove(0).bytes, log);
            }
            // Left to the linker, an import is named. The compiler would quietly define a missing variable.
            if only.format == Format::Ptx
                && let Some(image) = only.read().filter(|image| image.imports.is_empty())
            {
                return self.build_whole(inputs.remove(0), image.target, log);
            }
        }
        if let Some(Input { name, .. }) = inputs.iter().find(|input| input.is_finished()) {
            return Err(LoadError::Refused(format!(
                "{name} is a finished cubin; to be linked, it needs `-rdc=true`"
            )));
        }
        if needs_nvjitlink(job) {
            return self.build_optimized(job, &inputs, log);
        }
        let options = Settings::parse([job.options])?.for_driver()?;
        self.load_cubin(linker::link(&self.context, &inputs, &options, log)?, log)
    }

    fn load_binary(&self, binary: &[u8], log: &mut Log) -> Result<Arc<dyn Image>, LoadError> {
        self.load_cubin(binary.into(), log)
    }
}

impl CudaDriver {
    fn load_cubin(&self, cubin: Vec<u8>, log: &mut Log) -> Result<Arc<dyn Image>, LoadError> {
        // The driver is given no length, and would read anything else as text up to a NUL.
        if !cubin.starts_with(b"\x7fELF") {
            return Err(LoadError::Refused("the binary is not a cubin".into()));
        }
        Ok(Arc::new(Module::load(self, Origin::Cubin(cubin), log)?))
    }

    fn build_whole(&self, ptx: Input, target: Target, log: &mut Log) -> Result<Arc<dyn Image>, LoadError> {
        let mut flags = ptx.settings.for_assembler()?;
        flags.push(format!("--gpu-name={}", architecture(self.toolchain.capability, [target])));
        let mut said = Log::default();
        if let Some(library) = self.toolchain.assembler.as_ref().filter(|_| jit_variables().next().is_none())
            && let Ok(cubin) = assembler::assemble(library, &ptx.bytes, &flags, &mut said)
        {
            match self.load_cubin(cubin, &mut said) {
                Err(LoadError::Refused(_)) => {}
                outcome => {
                    log.info += &said.info;
                    return outcome;
                }
            }
        }
        // Whatever went wrong there, the driver has the last word, and tells it with its own codes.
        Ok(Arc::new(Module::load(self, Origin::Ptx(ptx), log)?))
    }

    fn build_optimized(
        &self,
        job: &Job<'_>,
        inputs: &[Input],
        log: &mut Log,
    ) -> Result<Arc<dyn Image>, LoadError> {
        // It compiles all units as one, so their options are pooled.
        let mut flags =
            Settings::parse(job.units.iter().map(|unit| &unit.options).chain([job.options]))?.for_nvjitlink();
        let targets = inputs.iter().filter_map(Input::read).map(|image| image.target);
        flags.extend(["-lto".into(), format!("-arch={}", architecture(self.toolchain.capability, targets))]);
        let attempt = |library: &Path, log: &mut Log| {
            let named = |problem| LoadError::Refused(format!("{}: {problem}", library.display()));
            self.load_cubin(nvjitlink::link(library, inputs, &flags, log).map_err(named)?, log).map_err(
                |error| match error {
                    LoadError::Refused(reason) => {
                        named(format!("it made a cubin, but {reason}; it may be newer than the driver"))
                    }
                    failed => failed,
                },
            )
        };
        let libraries = nvjitlink::find(self.toolchain.driver_major).map_err(LoadError::Refused)?;
        let (newest, older) =
            libraries.split_first().ok_or_else(|| Error::unsupported("found no nvJitLink"))?;
        attempt(newest, log).or_else(|error| {
            let retry = |library: &PathBuf| {
                let mut said = Log::default();
                attempt(library, &mut said).ok().inspect(|_| *log = said)
            };
            older.iter().find_map(retry).ok_or(error)
        })
    }
}
