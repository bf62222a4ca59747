//! Joins a compiled host and its microkernels.

use kernpak_image::Image;
use kernpak_package::micro::{Candidate, Catalog, Microkernel, Query, SYMBOL_PREFIX};
use kernpak_package::{Code, Format, ImageId, Profile, Target};

use crate::{Error, ptx, spirv, xe};

/// A microkernel, with the bytes of one of its images.
#[derive(Debug, Clone, Copy)]
pub struct Fragment<'a> {
    pub(crate) microkernel: &'a Microkernel,
    pub(crate) code: &'a Code,
    pub(crate) image: &'a [u8],
}

impl<'a> Fragment<'a> {
    /// It fails if `image` is not one of the microkernel's.
    pub fn new(microkernel: &'a Microkernel, image: &'a [u8]) -> Result<Self, Error> {
        let id = ImageId::of(image);
        let code = microkernel.code.iter().find(|code| code.image == id);
        let code =
            code.ok_or_else(|| Error::micro(format_args!("that is not an image of `{}`", microkernel.name)))?;
        Ok(Self { microkernel, code, image })
    }
}

/// The one image in `bytes`.
pub(super) fn read(bytes: &[u8]) -> Result<Image, Error> {
    let compilations = kernpak_image::read(bytes).map_err(Error::micro)?;
    let mut images = compilations.into_iter().flat_map(|compilation| compilation.images);
    match (images.next(), images.next()) {
        (Some(image), None) => Ok(image),
        _ => Err(Error::micro("fusing takes one image at a time, and not a fatbin or an archive of several")),
    }
}

/// The [symbols](super::Interface::symbol) of the microkernels that `host` still needs, sorted.
pub fn markers(host: &[u8]) -> Result<Vec<String>, Error> {
    Ok(symbols(&read(host)?))
}

fn symbols(host: &Image) -> Vec<String> {
    host.imports.iter().filter(|import| import.starts_with(SYMBOL_PREFIX)).cloned().collect()
}

/// What the microkernels of such a host must be.
fn partner(host: &Image) -> Result<Format, Error> {
    match host.format {
        Format::Ptx | Format::Spirv => Ok(host.format),
        Format::Zebin => Ok(Format::Xe),
        Format::LtoIr => Err(Error::micro(
            "LTO-IR is joined by nvJitLink when it is loaded; link it with the microkernel's",
        )),
        other => {
            Err(Error::micro(format_args!("a {other} cannot take a microkernel; compile the host to PTX")))
        }
    }
}

/// What [`fuse_from`] gives.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Fused<'a> {
    /// The host, with its microkernels in it.
    pub code: Vec<u8>,
    /// Those that were picked, in the order of the host's [`markers`].
    pub microkernels: Vec<Candidate<'a>>,
}

/// [`fuse`], with the best microkernel in `catalog` for each marker. Each must also meet `query`, and
/// without a device there, run wherever the host does.
pub fn fuse_from<'a>(host: &[u8], catalog: &'a Catalog, query: &Query) -> Result<Fused<'a>, Error> {
    let (image, mut query) = (read(host)?, query.clone());
    query.format = Some(partner(&image)?);
    query.device.get_or_insert_with(|| Profile::of_target(image.target, None));
    let mut chosen = Vec::new();
    for symbol in symbols(&image) {
        query.symbol = Some(symbol.clone());
        let candidate =
            catalog.select(&query).map_err(|error| Error::micro(format_args!("for `{symbol}`, {error}")))?;
        chosen.push((candidate, candidate.image().map_err(Error::micro)?));
    }
    let fragments = chosen.iter().map(|(candidate, image)| Fragment::new(candidate.microkernel, image));
    let code = fuse_image(&image, &fragments.collect::<Result<Vec<_>, _>>()?)?;
    Ok(Fused { code, microkernels: chosen.into_iter().map(|(candidate, _)| candidate).collect() })
}

/// Puts each microkernel in place of the host's calls to it, and gives code that needs no link for them.
///
/// The host is PTX, SPIR-V of either dialect, or a zebin, and was compiled with a [shim](super::shim). Splicing
/// into a zebin is experimental. It is an error for a microkernel to have no marker in the host, for a marker to
/// have no microkernel, or for the host not to meet a microkernel's requirements.
pub fn fuse(host: &[u8], fragments: &[Fragment<'_>]) -> Result<Vec<u8>, Error> {
    fuse_image(&read(host)?, fragments)
}

fn fuse_image(host: &Image, fragments: &[Fragment<'_>]) -> Result<Vec<u8>, Error> {
    let format = partner(host)?;
    let pairs = pair(&symbols(host), fragments)?;
    let lanes = pairs.iter().find_map(|(_, fragment)| fragment.code.entry.subgroup_size);
    for (symbol, fragment) in &pairs {
        let name = &fragment.microkernel.name;
        check(host, format, fragment)
            .and_then(|()| check_requirements(host, symbol, fragment, lanes))
            .map_err(|problem| Error::micro(format_args!("microkernel `{name}` {problem}")))?;
    }
    match format {
        Format::Ptx => pairs
            .iter()
            .try_fold(host.bytes.clone(), |host, (symbol, Fragment { code, image, .. })| {
                ptx::splice(&host, &ptx::Part { ptx: image, entry: &code.entry.name, symbol })
            })
            .map(|fused| kernpak_image::internals::plain_ptx(&fused)),
        Format::Spirv => {
            let parts = pairs.iter().map(|(symbol, Fragment { code, image, .. })| spirv::fuse::Part {
                module: image,
                entry: &code.entry.name,
                symbol,
            });
            spirv::fuse::fuse(&host.bytes, &parts.collect::<Vec<_>>(), lanes)
        }
        _ => xe::fuse(host, &pairs),
    }
}

/// Each marker with its microkernel.
fn pair<'a>(markers: &[String], fragments: &[Fragment<'a>]) -> Result<Vec<(String, Fragment<'a>)>, Error> {
    if markers.is_empty() {
        return Err(Error::micro(
            "the host has no marker: it calls no microkernel through a shim, or is fused already",
        ));
    }
    let mut pairs = Vec::<(String, Fragment<'_>)>::new();
    for fragment in fragments {
        let Microkernel { name, interface, .. } = fragment.microkernel;
        interface.validate().map_err(Error::micro)?;
        let symbol = interface.symbol();
        match pairs.iter().find(|(known, _)| *known == symbol) {
            Some((_, known)) if known.code == fragment.code => {}
            Some((_, known)) => {
                let known = &known.microkernel.name;
                return Err(Error::micro(format_args!(
                    "`{known}` and `{name}` have one interface, so give just one of them"
                )));
            }
            None if markers.contains(&symbol) => pairs.push((symbol, *fragment)),
            None => {
                let row = |marker: &String| {
                    Some(format!("\n  for `{marker}`, it {}", interface.difference(marker)?))
                };
                let rows: String = markers.iter().filter_map(row).collect();
                return Err(Error::micro(format_args!("the host has no marker for `{name}`:{rows}")));
            }
        }
    }
    match markers.iter().find(|marker| pairs.iter().all(|(symbol, _)| symbol != *marker)) {
        Some(marker) => Err(Error::micro(format_args!(
            "the host also calls `{marker}`, for which no microkernel is given"
        ))),
        None => Ok(pairs),
    }
}

/// `lanes` is the subgroup size of the first microkernel that needs one.
fn check_requirements(
    host: &Image,
    symbol: &str,
    fragment: &Fragment<'_>,
    lanes: Option<u32>,
) -> Result<(), String> {
    if host.format == Format::Ptx {
        let lacking = ptx::shortfall(&host.bytes, symbol, &fragment.microkernel.requirements);
        return lacking.map_err(|error| error.to_string())?.map_or(Ok(()), Err);
    }
    let Some((own, first)) = fragment.code.entry.subgroup_size.zip(lanes) else { return Ok(()) };
    match host.target {
        Target::Vulkan(_) if own != first => Err(format!("needs subgroups of {own}, and another of {first}")),
        Target::Spirv64 if host.entries.iter().all(|kernel| kernel.entry.subgroup_size != Some(own)) => {
            Err(format!("needs subgroups of {own}; put the shim's `_attributes` before the host's `kernel`"))
        }
        _ => Ok(()),
    }
}

fn check(
    host: &Image,
    format: Format,
    &Fragment { microkernel, code, .. }: &Fragment<'_>,
) -> Result<(), String> {
    let is_other_product = format == Format::Xe && code.target != host.target;
    if code.format != format || code.target.backend() != host.target.backend() || is_other_product {
        return Err(format!(
            "is {} {}, which does not go in a {} {}",
            code.target, code.format, host.target, host.format
        ));
    }
    let lanes = microkernel.interface.subgroup_size;
    // With several kernels, nothing here tells which of them call it.
    let [kernel] = &host.entries[..] else { return Ok(()) };
    let (name, entry) = (&kernel.entry.name, &kernel.entry);
    if let Some(size) =
        entry.subgroup_size.filter(|size| code.entry.subgroup_size.is_some_and(|own| own != *size))
    {
        return Err(format!("needs subgroups of {lanes}, but `{name}` has {size}"));
    }
    match entry.block {
        Some([x, y, z]) if entry.block_ids == [None; 3] && (!x.is_multiple_of(lanes) || (y, z) != (1, 1)) => {
            Err(format!(
                "needs whole subgroups of {lanes} along x alone, but `{name}` has a block of {:?}",
                [x, y, z]
            ))
        }
        _ => Ok(()),
    }
}
