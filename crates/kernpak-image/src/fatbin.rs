//! Reads fatbins, NVIDIA's containers of cubins, PTX and LTO-IR.
//!
//! All is little-endian. A fatbin is a header and then members, each a header and a payload.
//!
//! | Header | Fields, as offset: size |
//! |---|---|
//! | Fatbin | 0:4 magic, 4:2 version, 6:2 header size, 8:8 size of the members |
//! | Member | 0:2 kind, 4:4 header size, 8:8 padded payload size, 16:4 compressed size, 24:2 minor version, 28:4 architecture, 40:8 flags, 56:8 uncompressed size |

use std::borrow::Cow;
use std::io::Read;

use kernpak_package::{Format, Portability, Sm, Target, Version};

use crate::budget::Budget;
use crate::kind::FATBIN_MAGIC;
use crate::{Compilation, Error, Image, Kind, cubin, ptx};

const FATBIN_HEADER: usize = 16;
const MEMBER_HEADER: usize = 64;

const KIND_PTX: u64 = 1;
const KIND_CUBIN: u64 = 2;
const KIND_LTO_IR: u64 = 8;

const FLAG_LZ4: u64 = 0x2000;
const FLAG_ZSTD: u64 = 0x8000;
/// Compression by other means, and obfuscation.
const FLAGS_OPAQUE: u64 = 0x1000 | 0x4000 | 0x1_0000;
/// The architecture's suffixes `a` and `f`.
const FLAG_EXACT: u64 = 0x10_0000;
const FLAG_FAMILY: u64 = 0x20_0000;

/// The minor version of LTO-IR from CUDA 13.0. That of CUDA 12.9 is one less.
const LTO_IR_OF_CUDA_13: u64 = 65;

const MAX_LZ4_RATIO: u64 = 255;

/// Fatbins that follow each other, with or without zeros between them: the members of each.
pub(crate) struct Fatbins<'a>(Vec<Vec<Member<'a>>>);

impl<'a> Fatbins<'a> {
    /// Reads the headers and spends what they claim, so that too much is refused before any is decompressed.
    pub(crate) fn new(bytes: &'a [u8], budget: &Budget) -> Result<Self, Error> {
        budget.bytes.spend(bytes.len(), "reading its overlapping sections")?;
        let (mut fatbins, mut at) = (Vec::new(), 0);
        while let Some(padding) = bytes[at..].iter().position(|&byte| byte != 0) {
            at += padding;
            if !bytes[at..].starts_with(&FATBIN_MAGIC) {
                return Err(Kind::Fatbin.malformed(at, "other data", "a fatbin's magic number"));
            }
            let (header, body) = Record { at, min_header: FATBIN_HEADER, size_field: (6, 2) }.split(bytes)?;
            if field(header, 4, 2) != 1 {
                return Err(Kind::Fatbin.unsupported(format_args!("version {}", field(header, 4, 2)), 1));
            }
            let start = at + header.len();
            at = start + body.len();
            fatbins.push(members(&bytes[..at], start, budget)?);
        }
        Ok(Self(fatbins))
    }

    pub(crate) fn read(&self, budget: &Budget) -> Result<Vec<Compilation>, Error> {
        let mut compilations = Vec::new();
        for members in &self.0 {
            compilations.push(read_members(members, budget)?);
        }
        Ok(compilations)
    }
}

/// The length of the fatbin that starts with these bytes, as far as they tell.
pub(crate) fn length(start: &[u8]) -> u64 {
    let told = if start.starts_with(&FATBIN_MAGIC) {
        field(start, 6, 2).saturating_add(field(start, 8, 8))
    } else {
        0
    };
    told.max(FATBIN_HEADER as u64)
}

/// A header that gives its own size and, at offset 8, that of the body after it.
struct Record {
    at: usize,
    min_header: usize,
    size_field: (usize, usize),
}

impl Record {
    fn split(self, bytes: &[u8]) -> Result<(&[u8], &[u8]), Error> {
        let rest = &bytes[self.at..];
        let error = |found: String, wanted: String| Kind::Fatbin.malformed(self.at, found, wanted);
        if rest.len() < self.min_header {
            return Err(error(format!("{} bytes", rest.len()), format!("a header of {}", self.min_header)));
        }
        let (header, body) = (field(rest, self.size_field.0, self.size_field.1), field(rest, 8, 8));
        if header < self.min_header as u64 {
            return Err(error(
                format!("a header of {header} bytes"),
                format!("at least {}", self.min_header),
            ));
        }
        match header.saturating_add(body) {
            size if size > rest.len() as u64 => {
                Err(error(format!("{} bytes", rest.len()), format!("the {size} that the header gives")))
            }
            size => Ok(rest[..size as usize].split_at(header as usize)),
        }
    }
}

fn field(header: &[u8], offset: usize, size: usize) -> u64 {
    header.iter().skip(offset).take(size).rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

fn members<'a>(bytes: &'a [u8], mut at: usize, budget: &Budget) -> Result<Vec<Member<'a>>, Error> {
    let mut members = Vec::new();
    while at < bytes.len() {
        let (header, payload) = Record { at, min_header: MEMBER_HEADER, size_field: (4, 4) }.split(bytes)?;
        let member = Member { at, header, payload };
        let flags = field(header, 40, 8);
        let is_read = matches!(member.kind(), KIND_PTX | KIND_CUBIN) && flags & FLAGS_OPAQUE == 0;
        if is_read && flags & (FLAG_LZ4 | FLAG_ZSTD) != 0 {
            let size = field(header, 56, 8).try_into().unwrap_or(usize::MAX);
            budget.bytes.spend(size, "what its code claims to expand to")?;
        }
        members.push(member);
        at += header.len() + payload.len();
    }
    Ok(members)
}

fn read_members(members: &[Member<'_>], budget: &Budget) -> Result<Compilation, Error> {
    let mut compilation = Compilation::default();
    for member in members {
        match member.image(budget) {
            Ok(Some(image)) => compilation.images.push(image),
            Ok(None) => compilation.skipped.push(member.describe()),
            Err(Error::Unsupported { found, .. }) => {
                compilation.skipped.push(format!("{} ({found})", member.describe()))
            }
            Err(error) => return Err(error),
        }
    }
    Ok(compilation)
}

struct Member<'a> {
    at: usize,
    header: &'a [u8],
    payload: &'a [u8],
}

impl Member<'_> {
    fn kind(&self) -> u64 {
        field(self.header, 0, 2)
    }

    fn describe(&self) -> String {
        let kind = match self.kind() {
            KIND_PTX => "PTX".into(),
            KIND_CUBIN => "cubin".into(),
            KIND_LTO_IR => "LTO-IR".into(),
            other => format!("member of kind {other}"),
        };
        format!("{kind} for sm_{}", field(self.header, 28, 4))
    }

    fn image(&self, budget: &Budget) -> Result<Option<Image>, Error> {
        let image = match self.kind() {
            KIND_PTX => ptx::read(ptx::without_padding(&self.contents()?), budget),
            KIND_CUBIN => cubin::read_padded(&self.contents()?, budget),
            KIND_LTO_IR => return self.lto_ir().map(Some),
            _ => return Ok(None),
        };
        image.map(Some).map_err(|error| match error {
            Error::Unsupported { .. } => error,
            _ => error.within(format_args!("the {} at byte {} of the fatbin", self.describe(), self.at)),
        })
    }

    /// Only nvJitLink can decode the payload, and it needs the options in the member's header.
    fn lto_ir(&self) -> Result<Image, Error> {
        let (number, flags) = (field(self.header, 28, 4) as u32, field(self.header, 40, 8));
        if number < 10 || self.payload.is_empty() {
            let found = format!("{} of {} bytes", self.describe(), self.payload.len());
            return Err(Kind::Fatbin.malformed(self.at, found, "an architecture and some code"));
        }
        let portability = match (flags & FLAG_EXACT != 0, flags & FLAG_FAMILY != 0) {
            (true, _) => Portability::Exact,
            (_, true) => Portability::Family,
            _ => Portability::Forward,
        };
        let size = (self.header.len() + self.payload.len()) as u64;
        let version_and_size = [1, 0, FATBIN_HEADER as u8, 0];
        let bytes =
            [&FATBIN_MAGIC[..], &version_and_size, &size.to_le_bytes(), self.header, self.payload].concat();
        let mut image =
            Image::new(&bytes, Format::LtoIr, Target::Cuda(Sm::new(number, portability)), Vec::new());
        // The header shows no more of the toolkit than this, and nvJitLink came with CUDA 12.
        let major = if field(self.header, 24, 2) >= LTO_IR_OF_CUDA_13 { 13 } else { 12 };
        image.whole.needs.driver = Some(Version::new(major, 0));
        Ok(Image { relocatable: true, ..image })
    }

    fn contents(&self) -> Result<Cow<'_, [u8]>, Error> {
        let flags = field(self.header, 40, 8);
        if flags & FLAGS_OPAQUE != 0 {
            return Err(
                Kind::Fatbin.unsupported(format_args!("encoded with the flags {flags:#x}"), "LZ4 or zstd")
            );
        }
        if flags & (FLAG_LZ4 | FLAG_ZSTD) == 0 {
            return Ok(self.payload.into());
        }
        let (stored, size) = (field(self.header, 16, 4), field(self.header, 56, 8));
        let error = |found: String, wanted: String| {
            Kind::Fatbin.malformed(self.at, format_args!("a {} {found}", self.describe()), wanted)
        };
        let input = self.payload.get(..stored as usize).ok_or_else(|| {
            error(format!("of {stored} compressed bytes"), format!("at most {}", self.payload.len()))
        })?;
        let limit = stored * MAX_LZ4_RATIO;
        if flags & FLAG_LZ4 != 0 && size > limit {
            return Err(error(format!("that claims to expand to {size} bytes"), format!("at most {limit}")));
        }
        let wanted = format!("the {size} bytes that its header gives");
        match if flags & FLAG_LZ4 != 0 { lz4(input, size) } else { zstd(input, size) } {
            Ok(output) if output.len() as u64 == size => Ok(output.into()),
            Ok(_) => Err(error("that expands to another size".into(), wanted)),
            Err(cause) => Err(error(format!("that does not decompress ({cause})"), wanted)),
        }
    }
}

fn lz4(input: &[u8], size: u64) -> Result<Vec<u8>, String> {
    let mut output = vec![0; size as usize];
    let length = lz4_flex::block::decompress_into(input, &mut output).map_err(|error| error.to_string())?;
    output.truncate(length);
    Ok(output)
}

/// Grows its output as data arrives, so a false size costs nothing.
fn zstd(input: &[u8], size: u64) -> Result<Vec<u8>, String> {
    let mut output = Vec::new();
    zstd::Decoder::with_buffer(input)
        .and_then(|decoder| decoder.take(size + 1).read_to_end(&mut output))
        .map_err(|error| error.to_string())?;
    Ok(output)
}
