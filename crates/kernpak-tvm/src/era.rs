//! TVM's releases, and what each changed. No file says which one wrote it.

use std::fmt;
use std::str::FromStr;

use kernpak_package::LaunchTag;

use crate::Error;
use crate::error::quoted;

/// A release of TVM, which decides how a file is laid out. It parses from a version such as `0.17` or
/// `0.27.0.post1`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Era(u32);

/// Each symbol that has held a library's modules, with the first release that used it.
pub(crate) const SYMBOLS: [(Era, &str); 3] = [
    (Era::FRAMES, "__tvm_ffi__library_bin"),
    (Era::EXTRA_TAGS, "__tvm_ffi_library_bin"),
    (Era(1), "__tvm_dev_mblob"),
];

impl Era {
    /// The newest release whose formats are known.
    pub const NEWEST: Self = Self(27);
    /// Modules are a flat list.
    pub(crate) const FLAT: Self = Self(6);
    /// Tags are `launch_param_tags`, and Vulkan's scalars take eight bytes each.
    pub(crate) const LAUNCH_PARAMS: Self = Self(8);
    /// `metadata` is renamed `const_loader`.
    pub(crate) const CONST_LOADER: Self = Self(9);
    /// The last with three fields of function information.
    pub(crate) const BEFORE_FFI: Self = Self(20);
    pub(crate) const EXTRA_TAGS: Self = Self(21);
    /// Each module has a length.
    pub(crate) const FRAMES: Self = Self(22);
    /// `bool` has a type code of its own.
    pub(crate) const BOOL_CODE: Self = Self(23);
    /// Shaders are wrapped, functions hold their names, tags start `tirx.`, and loose files are gone.
    pub(crate) const TIRX: Self = Self(24);

    /// The symbol under which a library keeps its modules. A release sees no other.
    #[doc(hidden)]
    pub fn symbol(self) -> &'static str {
        SYMBOLS.iter().find(|(since, _)| self >= *since).map_or(SYMBOLS[2].1, |(_, symbol)| symbol)
    }

    /// Whether it loads a module file with a side file, as releases up to 0.23 do.
    #[doc(hidden)]
    pub fn has_loose_files(self) -> bool {
        self < Self::TIRX
    }

    /// How far apart its Vulkan runtime puts scalar arguments.
    #[doc(hidden)]
    pub fn scalar_stride(self) -> u32 {
        if self < Self::LAUNCH_PARAMS { 4 } else { 8 }
    }

    /// Whether it can launch a kernel that has `tag`.
    #[doc(hidden)]
    pub fn knows(self, tag: LaunchTag) -> bool {
        self >= match tag {
            LaunchTag::Grid(_) | LaunchTag::Block(_) => return true,
            LaunchTag::Shared => Self::LAUNCH_PARAMS,
            LaunchTag::Cooperative | LaunchTag::Dependent => Self(23),
            LaunchTag::Cluster(_) => Self(25),
            _ => Self::NEWEST,
        }
    }

    /// Whether it can pass a CUDA tensor map.
    #[doc(hidden)]
    pub fn has_tensor_maps(self) -> bool {
        self >= Self::EXTRA_TAGS
    }

    /// `tag` as this release writes it.
    #[doc(hidden)]
    pub fn spell(self, tag: LaunchTag) -> String {
        match tag.to_string() {
            size if !size.starts_with("use_") => size,
            flag if self < Self::TIRX => format!("tir.{flag}"),
            flag => format!("tirx.{flag}"),
        }
    }
}

impl FromStr for Era {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let minor = text.trim().trim_start_matches('v').strip_prefix("0.");
        let minor = minor.and_then(|rest| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok());
        minor.map(Self).filter(|era| (Self(1)..=Self::NEWEST).contains(era)).ok_or_else(|| {
            Error::new(format_args!("{} is not a release of TVM from 0.1 to {}", quoted(text), Self::NEWEST))
        })
    }
}

impl fmt::Display for Era {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "0.{}", self.0)
    }
}
