//! Fills in what a microkernel's code shows.

use kernpak_package::micro::{Microkernel, SYMBOL_PREFIX};
use kernpak_package::{Code, Format, ImageId, Target};

use crate::{Error, ptx, spirv, xe};

/// One image of a microkernel, on its way into a package.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Source<'a> {
    /// PTX, LTO-IR or SPIR-V. `entry` names the function, unless a [provider's shim](super::provider_shim) made it.
    #[allow(missing_docs)]
    Image { bytes: &'a [u8], entry: Option<&'a str> },
    /// Intel's instructions for that product, with no container.
    #[allow(missing_docs)]
    Xe { bytes: &'a [u8], target: Target },
}

#[derive(Default)]
pub(crate) struct Findings {
    pub systolic: bool,
    pub barriers: u32,
    /// Whether its lanes work together, and so must be one of the device's own subgroups.
    pub needs_subgroups: bool,
}

/// Adds an image to `microkernel`, and raises its requirements and clobbers to what the code shows.
///
/// It fails, and changes nothing, if the code does not take the interface's arguments or cannot be fused. LTO-IR
/// cannot be read, so it is taken on trust.
pub fn scan(microkernel: &mut Microkernel, source: Source<'_>) -> Result<(), Error> {
    microkernel.interface.validate().map_err(Error::micro)?;
    let mut scanned = microkernel.clone();
    match source {
        Source::Image { bytes, entry } => scan_image(&mut scanned, bytes, entry)?,
        Source::Xe { bytes, target } => xe::scan(&mut scanned, bytes, target)?,
    }
    scanned.validate().map_err(Error::micro)?;
    *microkernel = scanned;
    Ok(())
}

fn scan_image(microkernel: &mut Microkernel, bytes: &[u8], entry: Option<&str>) -> Result<(), Error> {
    let (image, interface) = (super::fuse::read(bytes)?, &microkernel.interface);
    let name = entry.map_or_else(|| interface.symbol(), String::from);
    let marked =
        || image.exports.iter().chain(&image.imports).filter(|symbol| symbol.starts_with(SYMBOL_PREFIX));
    if entry.is_none() && image.format != Format::LtoIr && marked().all(|symbol| *symbol != name) {
        return Err(Error::micro(match marked().find_map(|symbol| interface.difference(symbol)) {
            Some(difference) => format!("it was compiled for another interface: this one {difference}"),
            None => "it was not compiled with a provider's shim, so name its function as the `entry`".into(),
        }));
    }
    let findings = match image.format {
        Format::Ptx => ptx::scan(bytes, &name, interface)?,
        Format::Spirv => spirv::scan::scan(bytes, &name, interface)?,
        _ => Findings { needs_subgroups: true, ..Findings::default() },
    };
    if matches!(image.target, Target::Cuda(_)) && interface.subgroup_size != 32 {
        return Err(Error::micro(format_args!("a CUDA warp has 32 lanes, not {}", interface.subgroup_size)));
    }
    let mut entry = image.whole;
    entry.needs.features.retain(|feature| !feature.starts_with(SYMBOL_PREFIX));
    (entry.name, entry.subgroup_size) = (name, findings.needs_subgroups.then_some(interface.subgroup_size));
    let tiles = interface.args.iter().filter(|argument| argument.tile.is_some());
    let registers: usize =
        tiles.map(|tile| (interface.values_of(tile) * tile.dtype.bytes() as usize).div_ceil(4)).sum();
    let requirements = &mut microkernel.requirements;
    requirements.registers = requirements.registers.max(registers as u32);
    requirements.barriers = requirements.barriers.max(findings.barriers);
    requirements.systolic |= findings.systolic;
    microkernel.code.push(Code::new(ImageId::of(&image.bytes), image.format, image.target, entry));
    Ok(())
}
