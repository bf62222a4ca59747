//! Back ends, and what device code is built for.

use std::fmt;
use std::str::FromStr;

use super::Intel;
use crate::text::{SyntaxError, did_you_mean, stored_as_text};

/// A driver API.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Backend {
    /// NVIDIA's driver API.
    Cuda,
    /// Vulkan compute.
    Vulkan,
    /// oneAPI Level Zero, for Intel GPUs.
    LevelZero,
}

impl Backend {
    /// Every back end, most preferred first.
    pub const ALL: &[Self] = &[Self::Cuda, Self::LevelZero, Self::Vulkan];
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Cuda => "cuda",
            Self::Vulkan => "vulkan",
            Self::LevelZero => "level-zero",
        })
    }
}

impl FromStr for Backend {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let names = Self::ALL.iter().map(Self::to_string);
        let index = names
            .clone()
            .position(|name| name.eq_ignore_ascii_case(&text.replace('_', "-")))
            .ok_or_else(|| {
                let (all, hint) = (names.clone().collect::<Vec<_>>().join(", "), did_you_mean(text, names));
                SyntaxError::new(0, format!("`{text}` is not a back end of this build ({all}){hint}"))
            })?;
        Ok(Self::ALL[index])
    }
}

/// A version of a driver, an API or an instruction set, written `12.4`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
}

impl Version {
    /// The version `major.minor`.
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

impl FromStr for Version {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let (major, minor) = text.split_once('.').unwrap_or((text, "0"));
        match (major.parse(), minor.parse()) {
            (Ok(major), Ok(minor)) => Ok(Self { major, minor }),
            _ => Err(SyntaxError::new(0, format!("`{text}` is not a version such as 12.4"))),
        }
    }
}

/// How far NVIDIA code travels from the architecture it was built for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Portability {
    /// No suffix: a cubin runs on later minor versions, PTX on everything later.
    Forward,
    /// `f`: later members of the same family.
    Family,
    /// `a`: this compute capability alone.
    Exact,
}

/// An NVIDIA architecture, such as `sm_90a`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Sm {
    /// The compute capability.
    pub capability: Version,
    /// The suffix.
    pub portability: Portability,
}

impl Sm {
    /// From the number in the name: 90 for `sm_90`, 103 for `sm_103`.
    pub const fn new(number: u32, portability: Portability) -> Self {
        Self { capability: Version::new(number / 10, number % 10), portability }
    }
}

/// What an image was built for.
///
/// Written `sm_90a`, `vulkan1.2`, `spirv64` or `dg2`; `sm90`, `compute_90`, `9.0` and `vulkan` (1.2) are read too.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Target {
    /// An NVIDIA architecture.
    Cuda(Sm),
    /// The first Vulkan version that takes the image.
    Vulkan(Version),
    /// Any Level Zero device: SPIR-V of the Kernel dialect.
    Spirv64,
    /// One family of Intel GPUs.
    Intel(Intel),
}

impl Target {
    /// The back end that runs such code.
    pub fn backend(self) -> Backend {
        match self {
            Self::Cuda(_) => Backend::Cuda,
            Self::Vulkan(_) => Backend::Vulkan,
            Self::Spirv64 | Self::Intel(_) => Backend::LevelZero,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match self {
            Self::Cuda(Sm { capability, portability }) => {
                let suffix = match portability {
                    Portability::Forward => "",
                    Portability::Family => "f",
                    Portability::Exact => "a",
                };
                format!("sm_{}{}{suffix}", capability.major, capability.minor)
            }
            Self::Vulkan(version) => format!("vulkan{version}"),
            Self::Spirv64 => "spirv64".into(),
            Self::Intel(product) => product.to_string(),
        })
    }
}

impl FromStr for Target {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        parse_target(&text.trim().to_ascii_lowercase()).ok_or_else(|| {
            SyntaxError::new(
                0,
                format!("`{text}` is not a target such as sm_80, sm_90a, vulkan1.2, spirv64 or dg2"),
            )
        })
    }
}

fn parse_target(text: &str) -> Option<Target> {
    if ["spirv64", "spir64", "level-zero"].contains(&text) {
        return Some(Target::Spirv64);
    }
    if let Some(product) = Intel::parse(text) {
        return Some(Target::Intel(product));
    }
    if let Some(version) = text.strip_prefix("vulkan") {
        let version = match version.trim_start_matches(['-', '_']) {
            "" => Version::new(1, 2),
            version => version.parse().ok()?,
        };
        return (version.major == 1).then_some(Target::Vulkan(version));
    }
    let text = text.strip_prefix("sm").or_else(|| text.strip_prefix("compute")).unwrap_or(text);
    let text = text.trim_start_matches(['-', '_']);
    let (digits, portability) = match (text.strip_suffix('a'), text.strip_suffix('f')) {
        (Some(digits), _) => (digits, Portability::Exact),
        (_, Some(digits)) => (digits, Portability::Family),
        _ => (text, Portability::Forward),
    };
    let number = match digits.split_once('.') {
        Some((major, minor)) if minor.len() == 1 => format!("{major}{minor}").parse().ok()?,
        Some(_) => return None,
        None => digits.parse().ok()?,
    };
    (10..1000).contains(&number).then_some(Target::Cuda(Sm::new(number, portability)))
}

stored_as_text!(Version, Target);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_meet_in_one_name() {
        let cases = [
            ("sm90", "sm_90"),
            ("SM_90A", "sm_90a"),
            ("9.0", "sm_90"),
            ("compute_100f", "sm_100f"),
            ("12.1", "sm_121"),
            ("ACM_G10", "dg2"),
            ("intel_29", "tgllp"),
            ("intel_4000", "intel_4000"),
            ("level-zero", "spirv64"),
            ("Vulkan", "vulkan1.2"),
            ("vulkan-1.3", "vulkan1.3"),
        ];
        for (text, name) in cases {
            assert_eq!(text.parse::<Target>().unwrap().to_string(), name);
        }
        for bad in ["", "sm_", "sm_9", "9.10", "gfx942", "vulkan2"] {
            assert!(bad.parse::<Target>().is_err(), "{bad}");
        }
    }
}
