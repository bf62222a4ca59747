//! Reads the archives that ocloc writes for several devices.
//!
//! Members are named for their address width and device, as in `64.12.55.8`. `generic_ir` is an ELF
//! file around the SPIR-V, and those named `pad_0` and so on align the others.

use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection};

use crate::budget::Budget;
use crate::kind::ARCHIVE_MAGIC;
use crate::{Compilation, Error, Image, Kind, sniff, spirv};

const GENERIC_IR: &[u8] = b"generic_ir";
const NAME_BYTES: usize = 16;

/// Whether the archive `bytes` starts with a member that ocloc names.
pub(crate) fn starts(bytes: &[u8]) -> bool {
    let field = bytes.get(ARCHIVE_MAGIC.len()..).and_then(<[u8]>::first_chunk::<NAME_BYTES>);
    let name = field.and_then(|field| field.split(|&byte| byte == b'/').next()).unwrap_or_default();
    let is_device = (name.starts_with(b"64.") || name.starts_with(b"32.")) && !name.ends_with(b".o");
    is_device || is_padding(name) || name == GENERIC_IR
}

fn is_padding(name: &[u8]) -> bool {
    name.strip_prefix(b"pad_").is_some_and(|number| number.iter().all(u8::is_ascii_digit))
}

pub(crate) fn read(bytes: &[u8], budget: &Budget) -> Result<Compilation, Error> {
    let bad = |error| Kind::OclocArchive.malformed(0, format_args!("damage ({error})"), "a whole archive");
    let (mut compilation, mut ends_in_padding) = (Compilation::default(), true);
    for member in ArchiveFile::parse(bytes).map_err(bad)?.members() {
        let member = member.map_err(bad)?;
        let (name, data) = (member.name(), member.data(bytes).map_err(bad)?);
        // Members may share one long name.
        budget.bytes.spend(name.len(), "reading its overlapping names")?;
        ends_in_padding = is_padding(name);
        let image = match name {
            _ if ends_in_padding => continue,
            GENERIC_IR => generic_ir(data, budget),
            _ if sniff(data) == Some(Kind::Zebin) => super::read(data, budget),
            _ if super::is_older_container(data) => Err(super::older_container()),
            _ => Err(Kind::OclocArchive.unsupported("not a zebin", "one")),
        };
        let name = format!("`{}`", name.escape_ascii());
        match image {
            Ok(image) => compilation.images.push(image),
            Err(Error::Unsupported { found, .. }) => compilation.skipped.push(format!("{name} ({found})")),
            Err(error) => return Err(error.within(name)),
        }
    }
    match ends_in_padding {
        true => {
            Err(Kind::OclocArchive.malformed(bytes.len(), "the end", "the member that its padding aligns"))
        }
        false => Ok(compilation),
    }
}

fn generic_ir(bytes: &[u8], budget: &Budget) -> Result<Image, Error> {
    let elf = object::File::parse(bytes).map_err(|error| Kind::OclocArchive.bad_elf(0, bytes, error))?;
    for section in elf.sections() {
        let data = section.data().map_err(|error| Kind::OclocArchive.bad_elf(0, bytes, error))?;
        if sniff(&data[..data.len().min(4)]) == Some(Kind::Spirv) {
            return spirv::read(data, budget);
        }
    }
    Err(Kind::OclocArchive.unsupported("IR that is not SPIR-V", "SPIR-V"))
}
