//! Compiles source files at pack time, each with its usual tool.

mod batch;
mod cache;
mod fingerprint;
mod glslang;
mod headers;
mod job;
mod lto;
mod nvcc;
#[allow(unsafe_code)]
mod nvrtc;
mod opencl;
mod plain_copy;
mod slang;
#[cfg(all(test, unix))]
mod tests;
mod tool;
mod wgsl;

use std::env;
use std::path::Path;
use std::sync::OnceLock;

use kernpak_image::EntryPoint;
use kernpak_package::{Portability, Sm, Target, Version};

use crate::Error;
pub use batch::Compilations;
pub(crate) use batch::Workshop;
pub(crate) use job::{Compiler, Form, Goal, Job, Language, Linkage, Output, instance};
use nvcc::Nvcc;
use nvrtc::Nvrtc;
use opencl::{Clang, Front, OpenCl};
use tool::{Environment, Tool};
pub(crate) use wgsl::overrides as wgsl_overrides;

/// Every desktop driver of recent years has it, and it brings subgroups and device addresses.
const DEFAULT_VULKAN: Version = Version::new(1, 2);
/// The oldest architecture that CUDA 13 compiles for.
const OLDEST_DEFAULT_SM: u32 = 75;

/// The header that declares specialization constants for CUDA: the name that includes it, and its text.
const CONSTANT_HEADER: (&str, &str) = ("kernpak/constant.cuh", include_str!("constant.cuh"));

/// The name that includes a shim.
const SHIM_HEADER: &str = "kernpak/micro.h";

const NO_CUDA: &str = "found neither nvcc nor NVRTC; install the CUDA toolkit or run `pip install \
                       nvidia-cuda-nvrtc-cu12 nvidia-cuda-runtime-cu12`, or name one in KERNPAK_NVCC or \
                       KERNPAK_NVRTC";
const NO_NVCC: &str =
    "nvcc is not on PATH or in CUDA_HOME; install the CUDA toolkit, or name it in KERNPAK_NVCC";
const NO_NVRTC: &str = "found no NVRTC; install the CUDA toolkit or run `pip install nvidia-cuda-nvrtc-cu12 \
                        nvidia-cuda-runtime-cu12`, or name it in KERNPAK_NVRTC";

/// The outcome of looking for a compiler.
type Search<T> = OnceLock<Result<Option<T>, String>>;

/// The compilers of this machine, each found when it is first needed.
#[derive(Default)]
struct Compilers {
    environment: Environment,
    nvcc: Search<Nvcc>,
    nvrtc: Search<Nvrtc>,
    glslang: Search<Tool>,
    slang: Search<Tool>,
    clang: Search<Clang>,
    ocloc: Search<Tool>,
}

impl Compilers {
    fn find(&self, job: &Job) -> Result<Driver<'_>, Error> {
        let environment = &self.environment;
        let nvcc = || once(&self.nvcc, || Nvcc::find(environment)).map(|found| found.map(Driver::Nvcc));
        let nvrtc = || once(&self.nvrtc, || Nvrtc::find(environment)).map(|found| found.map(Driver::Nvrtc));
        // One that the user named wins. After that, nvcc knows more of C++ than NVRTC does.
        let prefers_nvrtc =
            environment.get(nvrtc::VARIABLE).is_some() && environment.get(nvcc::VARIABLE).is_none();
        let (found, advice) = match (job.language, job.compiler) {
            (Language::Cuda, Some(Compiler::Nvcc)) => (nvcc(), NO_NVCC),
            (Language::Cuda, Some(_)) => (nvrtc(), NO_NVRTC),
            (Language::Cuda, None) if prefers_nvrtc => (nvrtc(), NO_NVRTC),
            (Language::Cuda, None) => {
                (nvcc().transpose().or_else(|| nvrtc().transpose()).transpose(), NO_CUDA)
            }
            (Language::Glsl, _) => {
                let found = once(&self.glslang, || glslang::find(environment));
                (found.map(|found| found.map(Driver::Glslang)), glslang::MISSING)
            }
            (Language::Slang, _) => {
                let found = once(&self.slang, || slang::find(environment));
                (found.map(|found| found.map(Driver::Slang)), slang::MISSING)
            }
            (Language::OpenCl, _) => {
                (self.opencl(job).map(|found| found.map(Driver::OpenCl)), opencl::MISSING)
            }
            (Language::Wgsl, _) => return Ok(Driver::Naga),
        };
        let found = found.and_then(|found| found.ok_or_else(|| advice.into()));
        found.map_err(|problem| Error::NoCompiler { path: job.path.clone(), problem })
    }

    fn opencl(&self, job: &Job) -> Result<Option<OpenCl<'_>>, String> {
        let clang = || once(&self.clang, || Clang::find(&self.environment));
        let ocloc = || once(&self.ocloc, || opencl::find_ocloc(&self.environment));
        let needed_ocloc = || ocloc()?.ok_or_else(|| opencl::NO_OCLOC.to_string());
        let is_native = job.goal.is_some_and(|goal| matches!(goal.target, Target::Intel(_)));
        let back = is_native.then(needed_ocloc).transpose()?;
        let front = match job.compiler {
            Some(Compiler::Clang) => Some(Front::Clang(clang()?.ok_or(opencl::NO_CLANG)?)),
            None if !opencl::prefers_ocloc(&self.environment) => match clang()? {
                Some(clang) => Some(Front::Clang(clang)),
                None => ocloc()?.map(Front::Ocloc),
            },
            _ => Some(Front::Ocloc(needed_ocloc()?)),
        };
        Ok(front.map(|front| OpenCl { front, back }))
    }
}

fn once<T>(
    search: &Search<T>,
    find: impl FnOnce() -> Result<Option<T>, String>,
) -> Result<Option<&T>, String> {
    search.get_or_init(find).as_ref().map(Option::as_ref).map_err(String::clone)
}

/// The environment variables that choose a language's compiler, or change what it does.
fn variables(language: Language) -> Vec<&'static str> {
    match language {
        Language::Cuda => {
            [&[nvcc::VARIABLE, nvrtc::VARIABLE][..], &tool::CUDA_HOMES, &nvcc::SETTINGS].concat()
        }
        Language::Glsl => vec![glslang::VARIABLE],
        Language::Slang => vec![slang::VARIABLE],
        Language::OpenCl => opencl::VARIABLES.into(),
        Language::Wgsl => Vec::new(),
    }
}

/// A compiler that was found.
#[derive(Clone, Copy)]
enum Driver<'a> {
    Nvcc(&'a Nvcc),
    Nvrtc(&'a Nvrtc),
    Glslang(&'a Tool),
    Slang(&'a Tool),
    OpenCl(OpenCl<'a>),
    Naga,
}

impl<'a> Driver<'a> {
    fn name(self) -> &'static str {
        match self {
            Self::Nvcc(Nvcc { tool, .. }) | Self::Glslang(tool) | Self::Slang(tool) => tool.name,
            Self::OpenCl(tools) => tools.tool().name,
            Self::Nvrtc(_) => nvrtc::NAME,
            Self::Naga => wgsl::NAME,
        }
    }

    /// The program or library, where its place is known.
    fn file(self) -> Option<&'a Path> {
        match self {
            Self::Nvcc(Nvcc { tool, .. }) | Self::Glslang(tool) | Self::Slang(tool) => Some(&tool.program),
            Self::Nvrtc(library) => library.file(),
            Self::OpenCl(tools) => Some(&tools.tool().program),
            Self::Naga => None,
        }
    }

    /// Text that changes whenever the compiler does.
    fn identity(self) -> Option<String> {
        match self {
            Self::Nvcc(nvcc) => Some(nvcc.tool.identity("--version")? + &nvcc.host + CONSTANT_HEADER.1),
            Self::Glslang(tool) => tool.identity("--version"),
            Self::Slang(tool) => tool.identity("-v"),
            Self::Nvrtc(library) => Some(library.identity()? + CONSTANT_HEADER.1),
            Self::OpenCl(tools) => tools.identity(),
            // It is part of this program.
            Self::Naga => tool::stamp(&env::current_exe().ok()?),
        }
    }

    fn goal(self, job: &Job) -> Goal {
        job.goal.unwrap_or_else(|| match self {
            Self::Nvcc(nvcc) => oldest_ptx(nvcc.architectures()),
            Self::Nvrtc(library) => oldest_ptx(&library.architectures()),
            Self::OpenCl(_) => Goal { target: Target::Spirv64, form: Form::Plain },
            _ => Goal { target: Target::Vulkan(DEFAULT_VULKAN), form: Form::Plain },
        })
    }

    fn run(self, job: &Job) -> Result<Output, Error> {
        let goal = self.goal(job);
        match self {
            Self::Nvcc(nvcc) => nvcc.compile(job, goal),
            Self::Nvrtc(library) => library.compile(job, goal),
            Self::Glslang(tool) => glslang::compile(tool, job, goal.target),
            Self::Slang(tool) => slang::compile(tool, job, spirv_version(goal.target)),
            Self::OpenCl(tools) => tools.compile(job, goal.target),
            Self::Naga => wgsl::compile(job, spirv_version(goal.target)),
        }
    }

    fn compile(self, job: &Job) -> Result<Output, Error> {
        let result = match self.run(job) {
            Err(refused @ Error::Compile { .. }) => {
                plain_copy::compile(job, |copy| self.run(copy)).unwrap_or(Err(refused))
            }
            result => result,
        };
        let (Err(Error::Compile { .. }), Some(instance)) = (&result, &job.instance) else { return result };
        // What the source instantiates itself is also known by names that C++ would not take, such
        // as one without its namespace.
        let is_named = |point: &EntryPoint| point.aliases.iter().any(|alias| same_name(alias, instance));
        match self.compile(&Job { instance: None, ..job.clone() }) {
            Ok(plain) if entry_points(&plain.image).iter().any(is_named) => Ok(plain),
            _ => result,
        }
    }
}

/// Whether two C++ names differ in spaces at most.
pub(crate) fn same_name(one: &str, other: &str) -> bool {
    one.split(' ').flat_map(str::chars).eq(other.split(' ').flat_map(str::chars))
}

fn entry_points(image: &[u8]) -> Vec<EntryPoint> {
    let compilations = kernpak_image::read(image).into_iter().flatten();
    compilations.flat_map(|compilation| compilation.images).flat_map(|image| image.entries).collect()
}

fn oldest_ptx(supported: &[u32]) -> Goal {
    let number = supported.iter().copied().filter(|number| *number >= OLDEST_DEFAULT_SM).min();
    Goal {
        target: Target::Cuda(Sm::new(number.unwrap_or(OLDEST_DEFAULT_SM), Portability::Forward)),
        form: Form::Ptx,
    }
}

/// The newest SPIR-V that a Vulkan version must take.
fn spirv_version(target: Target) -> (u8, u8) {
    match target {
        Target::Vulkan(Version { minor: 0, .. }) => (1, 0),
        Target::Vulkan(Version { minor: 1, .. }) => (1, 3),
        Target::Vulkan(Version { minor: 2, .. }) => (1, 5),
        _ => (1, 6),
    }
}

/// The folder that holds the file at `path`.
pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
