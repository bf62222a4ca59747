//! What a compiler is asked for, and what it gives.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use kernpak_package::{Backend, Format, SyntaxError, Target};

use super::folder_of;
use crate::Error;
use crate::loader::canonical;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Language {
    Cuda,
    Glsl,
    Wgsl,
    Slang,
    OpenCl,
}

impl Language {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "cu" => Some(Self::Cuda),
            "comp" | "glsl" => Some(Self::Glsl),
            "wgsl" => Some(Self::Wgsl),
            "slang" => Some(Self::Slang),
            "cl" => Some(Self::OpenCl),
            _ => None,
        }
    }

    pub fn backend(self) -> Backend {
        match self {
            Self::Cuda => Backend::Cuda,
            Self::OpenCl => Backend::LevelZero,
            Self::Glsl | Self::Wgsl | Self::Slang => Backend::Vulkan,
        }
    }
}

/// One item of a manifest's `targets`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Goal {
    pub target: Target,
    pub form: Form,
}

/// What the spelling of a CUDA target asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Form {
    /// `sm_80`, and every target of the other back ends.
    Plain,
    /// `compute_80`.
    Ptx,
    /// `lto_80`.
    LtoIr,
}

impl Goal {
    /// The goal that gives an image of that kind.
    pub fn new(target: Target, format: Format) -> Self {
        let form = match format {
            Format::Ptx => Form::Ptx,
            Format::LtoIr => Form::LtoIr,
            _ => Form::Plain,
        };
        Self { target, form }
    }

    /// Whether an image of that kind will do. PTX stands in for a cubin.
    pub fn takes(self, format: Format) -> bool {
        self == Self::new(self.target, format) || (self.form, format) == (Form::Plain, Format::Ptx)
    }
}

impl FromStr for Goal {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let lower = text.trim().to_ascii_lowercase();
        if let Some(target) = lower.strip_prefix("lto").and_then(|number| format!("sm{number}").parse().ok())
        {
            return Ok(Self { target, form: Form::LtoIr });
        }
        Ok(Self {
            target: text.parse()?,
            form: if lower.starts_with("compute") { Form::Ptx } else { Form::Plain },
        })
    }
}

impl fmt::Display for Goal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = match self.form {
            Form::Plain => "sm_",
            Form::Ptx => "compute_",
            Form::LtoIr => "lto_",
        };
        f.write_str(&self.target.to_string().replace("sm_", prefix))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Compiler {
    Nvcc,
    Nvrtc,
    Glslang,
    Slang,
    Naga,
    Clang,
    Ocloc,
}

impl Compiler {
    /// As a manifest names them.
    pub const KEYS: [(&str, Self); 7] = [
        ("nvcc", Self::Nvcc),
        ("nvrtc", Self::Nvrtc),
        ("glslang", Self::Glslang),
        ("slang", Self::Slang),
        ("naga", Self::Naga),
        ("clang", Self::Clang),
        ("ocloc", Self::Ocloc),
    ];

    pub fn language(self) -> Language {
        match self {
            Self::Nvcc | Self::Nvrtc => Language::Cuda,
            Self::Glslang => Language::Glsl,
            Self::Slang => Language::Slang,
            Self::Naga => Language::Wgsl,
            Self::Clang | Self::Ocloc => Language::OpenCl,
        }
    }
}

/// The part that a source plays in a link.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Linkage {
    None,
    Kernel,
    Library,
}

/// One run of a compiler.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Job {
    pub path: PathBuf,
    pub language: Language,
    /// `None` leaves the choice to the language.
    pub compiler: Option<Compiler>,
    pub goal: Option<Goal>,
    pub linkage: Linkage,
    pub defines: Vec<(String, String)>,
    /// Relative to the source's folder.
    pub include: Vec<PathBuf>,
    pub options: Vec<String>,
    /// A C++ template with its arguments, to be instantiated.
    pub instance: Option<String>,
    /// WGSL overrides by name or id, each as the bits of an `f64`.
    pub overrides: BTreeMap<String, u64>,
    /// The text of [`SHIM_HEADER`](super::SHIM_HEADER), for a microkernel or a host of some.
    pub shim: Option<String>,
}

impl Job {
    pub fn new(path: &Path, language: Language) -> Self {
        Self {
            path: path.into(),
            language,
            compiler: None,
            goal: None,
            linkage: Linkage::None,
            defines: Vec::new(),
            include: Vec::new(),
            options: Vec::new(),
            instance: None,
            overrides: BTreeMap::new(),
            shim: None,
        }
    }

    /// The same CUDA compilation, to PTX.
    pub fn as_ptx(&self) -> Self {
        Self { goal: self.goal.map(|goal| Goal { form: Form::Ptx, ..goal }), ..self.clone() }
    }

    /// Has the source include `shim`. On CUDA it is then relocatable, and not a cubin, which cannot be spliced.
    pub fn take_shim(&mut self, shim: &str) {
        self.shim = Some(shim.into());
        match self.language {
            Language::Cuda => self.linkage = Linkage::Kernel,
            _ if self.linkage == Linkage::Library => self.linkage = Linkage::None,
            _ => {}
        }
        if self.language == Language::Cuda && self.goal.is_some_and(|goal| goal.form == Form::Plain) {
            *self = self.as_ptx();
        }
    }

    /// The source's folder, as a full path.
    pub fn folder(&self) -> Result<PathBuf, Error> {
        canonical(folder_of(&self.path))
    }

    /// The source's name within its folder.
    pub fn name(&self) -> &Path {
        Path::new(self.path.file_name().unwrap_or_default())
    }

    /// Splits the defines of a CUDA source into those for `-D`, and lines to go before the source.
    ///
    /// Both compilers read their own headers first, which `-DT=float` would break, and nvcc splits its
    /// arguments at commas and hands them to a shell. So only what is meant for those headers is a `-D`.
    pub fn cuda_defines(&self) -> (Vec<(String, String)>, String) {
        let is_word = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "_.+-".contains(c));
        let (early, late): (Vec<_>, Vec<_>) = self.defines.iter().cloned().partition(|(name, value)| {
            (name == "NDEBUG" || name.starts_with('_')) && is_word(name) && is_word(value)
        });
        (early, late.iter().map(|(name, value)| format!("#define {name} {value}\n")).collect())
    }

    /// The user's folders that are searched for headers, in order and as full paths.
    pub fn search_path(&self) -> Result<Vec<PathBuf>, Error> {
        let folder = self.folder()?;
        let mut words = self.options.iter().flat_map(|option| option.splitn(2, '='));
        let mut named = self.include.clone();
        while let Some(word) = words.next() {
            named.extend(match word {
                "-I" | "--include-path" | "-isystem" | "--system-include" => words.next().map(PathBuf::from),
                _ => word.strip_prefix("-I").map(PathBuf::from),
            });
        }
        Ok([folder.clone()].into_iter().chain(named.iter().map(|name| folder.join(name))).collect())
    }
}

/// What to instantiate for an `entry`, if it names a template with its arguments.
pub(crate) fn instance(entry: &str) -> Option<String> {
    // A demangler writes this scope, and C++ leaves it out.
    let name = entry.trim().replace("(anonymous namespace)::", "");
    (name.ends_with('>') && !name.contains(char::is_control)).then_some(name)
}

#[derive(Debug, Default)]
pub(crate) struct Output {
    pub image: Vec<u8>,
    /// The compiler's warnings.
    pub log: String,
    /// The symbol of the job's instance.
    pub symbol: Option<String>,
    /// The source and all that it includes, as full paths, if they are known for sure.
    pub files: Option<Vec<PathBuf>>,
}
