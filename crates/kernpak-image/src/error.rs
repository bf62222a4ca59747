//! Why device code could not be read.

use std::fmt::Display;

use crate::Kind;

/// Why device code could not be read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    /// The bytes are of no [`Kind`].
    #[error(
        "found {found}, wanted SPIR-V, PTX, a cubin, a fatbin, a zebin, an ocloc archive or an ELF file that embeds fatbins"
    )]
    Unrecognized { found: String },
    /// The bytes break their format's rules, `offset` bytes from their start.
    #[error("malformed {kind} at byte {offset}: found {found}, wanted {wanted}")]
    Malformed { kind: Kind, offset: usize, found: String, wanted: String },
    /// The bytes may be valid, but are of a version or flavour that is not read.
    #[error("unsupported {kind}: found {found}, wanted {wanted}")]
    Unsupported { kind: Kind, found: String, wanted: String },
    /// Reading it would pass a limit, which grows with the size of the file.
    #[error("{what} takes more than {limit} {unit}, the limit for a file of its size")]
    TooLarge { what: &'static str, limit: u64, unit: &'static str },
    /// [`specialize`](crate::specialize) was given SPIR-V for OpenCL or Level Zero.
    #[error("this SPIR-V is in the Kernel (OpenCL) dialect; Vulkan takes only the Shader dialect")]
    KernelDialect,
    /// A host file with no device code.
    #[error("this host file embeds no fatbin: it has no `.nv_fatbin` or `__nv_relfatbin` section with data")]
    NoFatbin,
    /// A fault inside a container. Offsets in `error` count from the start of `member`.
    #[error("in {member}: {error}")]
    Member { member: String, error: Box<Error> },
    /// [`specialize`](crate::specialize) was given a name that is not in the module.
    #[error("the module has no compute entry point `{name}`; it has [{}]", known.join(", "))]
    NoEntry { name: String, known: Vec<String> },
    /// The specialization constants leave an entry point with no valid size.
    #[error("cannot specialize `{entry}`: {reason}")]
    Specialization { entry: String, reason: String },
}

impl Error {
    pub(crate) fn unrecognized(bytes: &[u8]) -> Self {
        let found = match bytes {
            [] => "an empty file".into(),
            _ => format!("a file that starts with \"{}\"", bytes[..bytes.len().min(16)].escape_ascii()),
        };
        Self::Unrecognized { found }
    }

    pub(crate) fn within(self, member: impl Display) -> Self {
        Self::Member { member: member.to_string(), error: Box::new(self) }
    }
}

impl Kind {
    pub(crate) fn malformed(self, offset: usize, found: impl Display, wanted: impl Display) -> Error {
        Error::Malformed { kind: self, offset, found: found.to_string(), wanted: wanted.to_string() }
    }

    pub(crate) fn bad_elf(self, offset: u64, file: &[u8], error: object::Error) -> Error {
        let found = format!("damage ({error}) in {} bytes", file.len());
        self.malformed(offset.try_into().unwrap_or(usize::MAX), found, "a whole ELF file")
    }

    pub(crate) fn unsupported(self, found: impl Display, wanted: impl Display) -> Error {
        Error::Unsupported { kind: self, found: found.to_string(), wanted: wanted.to_string() }
    }
}
