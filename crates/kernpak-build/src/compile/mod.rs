//! Compiles source files at pack time, each with its usual tool.

mod glslang;
mod headers;
mod nvcc;
#[allow(unsafe_code)]
mod nvrtc;
mod slang;
#[cfg(all(test, unix))]
mod tests;
mod tool;
mod wgsl;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::sync::OnceLock;

use kernpak_package::{Backend, Portability, Sm, SyntaxError, Target, Version};

use crate::{Error, Progress};
use nvrtc::Nvrtc;
use tool::{Environment, Tool};

/// Every desktop driver of recent years has it, and it brings subgroups and device addresses.
const DEFAULT_VULKAN: Version = Version::new(1, 2);
/// The oldest architecture that CUDA 13 compiles for.
const OLDEST_DEFAULT_SM: u32 = 75;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Language {
    Cuda,
    Glsl,
    Wgsl,
    Slang,
}

impl Language {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "cu" => Some(Self::Cuda),
            "comp" | "glsl" => Some(Self::Glsl),
            "wgsl" => Some(Self::Wgsl),
            "slang" => Some(Self::Slang),
            _ => None,
        }
    }

    pub fn backend(self) -> Backend {
        if self == Self::Cuda { Backend::Cuda } else { Backend::Vulkan }
    }
}

/// One item of a manifest's `targets`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Goal {
    pub target: Target,
    /// Whether it was spelled `compute_80`.
    pub ptx: bool,
}

impl FromStr for Goal {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        Ok(Self { target: text.parse()?, ptx: text.trim().to_ascii_lowercase().starts_with("compute") })
    }
}

impl fmt::Display for Goal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.target.to_string().replace("sm_", if self.ptx { "compute_" } else { "sm_" }))
    }
}

/// Everything besides the source that shapes a compiler's output.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Options {
    pub goal: Option<Goal>,
    /// WGSL overrides by name or id, each as the bits of an `f64`.
    pub overrides: BTreeMap<String, u64>,
}

#[derive(Debug)]
pub(crate) struct Output {
    pub image: Vec<u8>,
    /// The compiler's warnings.
    pub log: String,
}

enum Cuda {
    Nvcc(Tool),
    Nvrtc(Nvrtc),
}

/// The compilers of this machine, each found when it is first needed.
#[derive(Default)]
pub(crate) struct Compilers {
    environment: Environment,
    cuda: OnceLock<Result<Cuda, String>>,
}

impl Compilers {
    pub fn compile(
        &self,
        path: &Path,
        language: Language,
        options: &Options,
        progress: &mut dyn FnMut(Progress<'_>),
    ) -> Result<Output, Error> {
        let missing = |problem| Error::NoCompiler { path: path.into(), problem };
        let mut announce = |compiler: &str, goal: Goal| {
            progress(Progress::Compiling { path, compiler, target: &goal.to_string() });
            goal
        };
        let vulkan = options.goal.unwrap_or(Goal { target: Target::Vulkan(DEFAULT_VULKAN), ptx: false });
        match language {
            Language::Cuda => match self.cuda.get_or_init(|| find_cuda(&self.environment)) {
                Ok(Cuda::Nvcc(tool)) => {
                    let goal = options.goal.unwrap_or_else(|| oldest_ptx(nvcc::architectures(tool)));
                    nvcc::compile(tool, path, announce(nvcc::NAME, goal))
                }
                Ok(Cuda::Nvrtc(library)) => {
                    let goal = options.goal.unwrap_or_else(|| oldest_ptx(library.architectures()));
                    library.compile(path, announce(nvrtc::NAME, goal))
                }
                Err(problem) => Err(missing(problem.clone())),
            },
            Language::Glsl => {
                let tool = glslang::find(&self.environment).map_err(missing)?;
                glslang::compile(&tool, path, announce(tool.name, vulkan).target)
            }
            Language::Slang => {
                let tool = slang::find(&self.environment).map_err(missing)?;
                slang::compile(&tool, path, spirv_version(announce(tool.name, vulkan).target))
            }
            Language::Wgsl => {
                wgsl::compile(path, spirv_version(announce(wgsl::NAME, vulkan).target), &options.overrides)
            }
        }
    }
}

/// One that the user named wins. After that, nvcc knows more of C++ than NVRTC does.
fn find_cuda(environment: &Environment) -> Result<Cuda, String> {
    let prefers_nvrtc =
        environment.get(nvrtc::VARIABLE).is_some() && environment.get(nvcc::VARIABLE).is_none();
    if !prefers_nvrtc && let Some(tool) = nvcc::find(environment)? {
        return Ok(Cuda::Nvcc(tool));
    }
    Nvrtc::find(environment)?.map(Cuda::Nvrtc).ok_or_else(|| {
        "found neither nvcc nor NVRTC; install the CUDA toolkit or run `pip install nvidia-cuda-nvrtc-cu12 \
         nvidia-cuda-runtime-cu12`, or name one in KERNPAK_NVCC or KERNPAK_NVRTC"
            .into()
    })
}

fn oldest_ptx(supported: Vec<u32>) -> Goal {
    let number = supported.into_iter().filter(|number| *number >= OLDEST_DEFAULT_SM).min();
    Goal {
        target: Target::Cuda(Sm::new(number.unwrap_or(OLDEST_DEFAULT_SM), Portability::Forward)),
        ptx: true,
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

/// The text of a source file, without a byte-order mark. Stray bytes are most often in comments.
fn read_source(path: &Path) -> Result<String, Error> {
    let bytes = std::fs::read(path).map_err(Error::io("read", path))?;
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into())
}

/// The folder that holds the file at `path`.
fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
