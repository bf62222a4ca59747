//! The architecture and toolkit of a cubin, in both of the layouts that exist.
//!
//! | | ELF ABI version 7 | Version 8 |
//! |---|---|---|
//! | Written by | CUDA 12 up to sm_90 | CUDA 12 from sm_100, and CUDA 13 |
//! | Architecture | `e_flags` bits 0 to 7 | `e_flags` bits 8 to 15 |
//! | Suffix `a` | `e_flags` bit 11 | CUDA 12: `e_flags` bit 3. CUDA 13: `.nv.compat` |
//! | Suffix `f` | | The assembler's options in `.note.nv.tkinfo` |
//! | Toolkit | `e_version` | `.note.nv.cuinfo`, which CUDA 12 lacks |

use kernpak_package::{Portability, Sm, Version};
use object::LittleEndian;

use super::{Cubin, attributes};
use crate::{Error, Kind};

/// Past the note's header and owner, its own version and the virtual architecture.
const TOOLKIT_IN_NOTE: usize = 28;

/// The architecture, and the first driver of the toolkit's major version.
pub(super) fn read(cubin: &Cubin<'_>) -> Result<(Sm, Option<Version>), Error> {
    let header = cubin.elf.elf_header();
    let flags = header.e_flags.get(LittleEndian).0;
    let data = |name| cubin.section(name).unwrap_or_default();
    // Toolkits are numbered 124 for 12.4.
    let (number, is_exact, toolkit) = match header.e_ident.abi_version {
        ..=7 => (flags & 0xff, flags & 0x800 != 0, header.e_version.get(LittleEndian)),
        8 => {
            let toolkit = data(".note.nv.cuinfo").data.get(TOOLKIT_IN_NOTE..).and_then(<[u8]>::first_chunk);
            let is_exact = flags & 0x8 != 0 || attributes::is_accelerated(data(".nv.compat"))?;
            (flags >> 8 & 0xff, is_exact, toolkit.map_or(120, |&bytes| u16::from_le_bytes(bytes).into()))
        }
        version => return Err(Kind::Cubin.unsupported(format_args!("ELF ABI version {version}"), "7 or 8")),
    };
    if number < 10 {
        return Err(Kind::Cubin.malformed(
            48,
            format_args!("the flags {flags:#x}"),
            "an architecture in them",
        ));
    }
    let family = format!("-arch sm_{number}f");
    let portability = if is_exact {
        Portability::Exact
    } else if data(".note.nv.tkinfo").data.windows(family.len()).any(|text| text == family.as_bytes()) {
        Portability::Family
    } else {
        Portability::Forward
    };
    Ok((Sm::new(number, portability), (toolkit >= 10).then(|| Version::new(toolkit / 10, 0))))
}
