//! Tells files apart by content.

use std::fmt;

use crate::zebin;

pub(crate) const FATBIN_MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
pub(crate) const ARCHIVE_MAGIC: &[u8] = b"!<arch>\n";
const CUDA_MACHINE: [u8; 2] = 190_u16.to_le_bytes();

/// The kinds of file that hold device code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// A SPIR-V module of either byte order and any dialect.
    Spirv,
    /// PTX text.
    Ptx,
    /// NVIDIA machine code.
    Cubin,
    /// One or more of NVIDIA's containers of cubins, PTX and LTO-IR.
    Fatbin,
    /// Intel machine code.
    Zebin,
    /// The archive that ocloc writes for several devices: their machine code, and the SPIR-V.
    OclocArchive,
    /// Any other ELF file, or a static library. It may or may not embed fatbins. Intel's container
    /// from before zebins, which only its driver reads, is one too.
    Host,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Spirv => "SPIR-V",
            Self::Ptx => "PTX",
            Self::Cubin => "cubin",
            Self::Fatbin => "fatbin",
            Self::Zebin => "zebin",
            Self::OclocArchive => "ocloc archive",
            Self::Host => "host file",
        })
    }
}

/// The kind of file that starts as `bytes` does. It says nothing of whether the rest is valid.
pub fn sniff(bytes: &[u8]) -> Option<Kind> {
    match *bytes.first_chunk()? {
        magic if [u32::from_le_bytes(magic), u32::from_be_bytes(magic)].contains(&spirv::MAGIC_NUMBER) => {
            Some(Kind::Spirv)
        }
        FATBIN_MAGIC => Some(Kind::Fatbin),
        object::elf::ELFMAG if bytes.get(18..20) == Some(&CUDA_MACHINE) => Some(Kind::Cubin),
        object::elf::ELFMAG if zebin::starts(bytes) => Some(Kind::Zebin),
        object::elf::ELFMAG => Some(Kind::Host),
        _ if bytes.starts_with(ARCHIVE_MAGIC) && zebin::archive::starts(bytes) => Some(Kind::OclocArchive),
        _ if bytes.starts_with(ARCHIVE_MAGIC) => Some(Kind::Host),
        _ => crate::ptx::starts(bytes).then_some(Kind::Ptx),
    }
}
