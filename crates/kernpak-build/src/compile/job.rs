//! What a compiler is asked for, and what it gives.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use kernpak_package::{Backend, SyntaxError, Target};

use super::folder_of;
use crate::Error;
use crate::loader::canonical;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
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

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Compiler {
    Nvcc,
    Nvrtc,
    Glslang,
    Slang,
    Naga,
}

impl Compiler {
    /// As a manifest names them.
    pub const KEYS: [(&str, Self); 5] = [
        ("nvcc", Self::Nvcc),
        ("nvrtc", Self::Nvrtc),
        ("glslang", Self::Glslang),
        ("slang", Self::Slang),
        ("naga", Self::Naga),
    ];

    pub fn language(self) -> Language {
        match self {
            Self::Nvcc | Self::Nvrtc => Language::Cuda,
            Self::Glslang => Language::Glsl,
            Self::Slang => Language::Slang,
            Self::Naga => Language::Wgsl,
        }
    }
}

/// One run of a compiler.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Job {
    pub path: PathBuf,
    pub language: Language,
    /// `None` leaves the choice to the language.
    pub compiler: Option<Compiler>,
    pub goal: Option<Goal>,
    pub defines: Vec<(String, String)>,
    /// Relative to the source's folder.
    pub include: Vec<PathBuf>,
    pub options: Vec<String>,
    /// A C++ template with its arguments, to be instantiated.
    pub instance: Option<String>,
    /// WGSL overrides by name or id, each as the bits of an `f64`.
    pub overrides: BTreeMap<String, u64>,
}

impl Job {
    pub fn new(path: &Path, language: Language) -> Self {
        Self {
            path: path.into(),
            language,
            compiler: None,
            goal: None,
            defines: Vec::new(),
            include: Vec::new(),
            options: Vec::new(),
            instance: None,
            overrides: BTreeMap::new(),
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
