//! Splices microkernels into a zebin.

use std::collections::BTreeMap;

use kernpak_image::Image;
use kernpak_package::micro::{Direction, Form, Gmdid, Microkernel};

use super::elf::Elf;
use super::frame::{self, Frame};
use super::info::{Environment, Info};
use super::instruction::Instruction;
use super::place::place;
use super::product::Product;
use super::site::{self, Site};
use super::text::Edits;
use super::{about, iga, scan};
use crate::Error;
use crate::micro::Fragment;

/// Sections that tell of the code as it was. From `.spv` a driver could even build it again, without the splice.
const STALE_SECTIONS: [&str; 4] = [".spv", ".debug_", ".visaasm", ".gtpin_info"];

/// A microkernel, decoded.
struct Part<'a> {
    symbol: &'a str,
    microkernel: Microkernel,
    code: Vec<Instruction>,
    frame: Frame,
    calls: usize,
}

impl<'a> Part<'a> {
    fn new(
        symbol: &'a str,
        fragment: &Fragment<'_>,
        product: Product,
        host: Option<Gmdid>,
    ) -> Result<Self, String> {
        // A package need not come from a scan, and the host's registers rest on what it says.
        let mut microkernel = fragment.microkernel.clone();
        microkernel.validate().map_err(|error| error.message)?;
        let frame = Frame::of(&microkernel, product)?;
        let code = scan::survey(&mut microkernel, fragment.image, product)?;
        if Frame::of(&microkernel, product)? != frame {
            return Err("its code uses registers that its clobbers leave out; scan it again".into());
        }
        if let Some((own, host)) = microkernel.requirements.gmdid.zip(host)
            && (own.architecture, own.release) != (host.architecture, host.release)
        {
            return Err(format!("it is for the GMDID {own}, but the host is for {host}"));
        }
        Ok(Self { symbol, microkernel, code, frame, calls: 0 })
    }

    /// Checks that a kernel can hold it, and has the driver set up what it uses.
    fn admit(&self, kernel: &mut Environment<'_>) -> Result<(), String> {
        let Microkernel { interface, requirements, .. } = &self.microkernel;
        let (lanes, width) = (interface.subgroup_size, kernel.number("simd_size").unwrap_or(0));
        if width != lanes {
            return Err(format!("it needs subgroups of {lanes}, but the kernel has {width}"));
        }
        let (needed, available) = (requirements.registers, kernel.number("grf_count").unwrap_or(0));
        if needed > available {
            return Err(format!(
                "it needs {needed} registers, but the kernel has {available}; compile the host with \
                 `-ze-opt-large-register-file`"
            ));
        }
        if requirements.systolic {
            kernel.set("has_dpas", true);
        }
        if requirements.barriers > kernel.number("barrier_count").unwrap_or(0) {
            kernel.set("barrier_count", requirements.barriers);
        }
        if interface.args.iter().any(|it| it.form == Form::Global && it.direction != Direction::In) {
            kernel.set("has_no_stateless_write", false);
        }
        Ok(())
    }
}

pub(crate) fn fuse(host: &Image, pairs: &[(String, Fragment<'_>)]) -> Result<Vec<u8>, Error> {
    let product = Product::of(host.target).map_err(Error::micro)?;
    let mut elf = Elf::parse(&host.bytes).map_err(Error::micro)?;
    let (gmdid, mut parts) = (elf.gmdid(), Vec::new());
    for (symbol, fragment) in pairs {
        let part = Part::new(symbol, fragment, product, gmdid);
        parts.push(part.map_err(|problem| about(&fragment.microkernel.name, problem))?);
    }

    let mut info = Info::new(elf.section(".ze_info").map_or(&[], |section| &section.data));
    let mut edited = BTreeMap::new();
    for (number, section) in (0..).zip(&mut elf.sections) {
        let Some(name) = section.name.strip_prefix(".text") else { continue };
        let name = name.strip_prefix('.').unwrap_or(name);
        let within = |problem| Error::micro(format_args!("in `{}`, {problem}", section.name.escape_debug()));
        let code = iga::decode(&section.data, product).map_err(within)?;
        let is_kernel = host.entries.iter().any(|kernel| kernel.entry.name == name)
            || host.refused.iter().any(|kernel| kernel.name == name);
        let kernel = info.environment(name).filter(|_| is_kernel);
        let edits = replacements(&code, kernel, &mut parts, product).map_err(within)?;
        if !edits.0.is_empty() {
            section.data = edits.apply(&section.data, &code, product).map_err(within)?;
            edited.insert(number, edits);
        }
    }
    if let Some(part) = parts.iter().find(|part| part.calls == 0) {
        let problem = "the host imports it, but its code has no marker; compile it with the shim of the machine \
                       code, and without `-cl-opt-disable`";
        return Err(about(&part.microkernel.name, problem.into()));
    }

    if let Some(section) = elf.section(".ze_info") {
        section.data = info.to_bytes();
    }
    elf.remove(|name| STALE_SECTIONS.iter().any(|stale| name.starts_with(stale)));
    elf.repair(&edited, |name| parts.iter().any(|part| part.symbol == name)).map_err(Error::micro)?;
    Ok(elf.to_bytes())
}

/// The code for each call in one section.
fn replacements(
    code: &[Instruction],
    mut kernel: Option<Environment<'_>>,
    parts: &mut [Part<'_>],
    product: Product,
) -> Result<Edits, String> {
    let mut edits = Edits::default();
    for call in site::starts(code) {
        let [symbol, layout] = site::fingerprints(call).map_err(|why| format!("for a microkernel, {why}"))?;
        let part = parts.iter_mut().find(|part| frame::fingerprint(part.symbol) == symbol);
        let part = part.ok_or("there is a marker of no microkernel that is given")?;
        let mut replace = || {
            let kernel =
                kernel.as_mut().ok_or("its caller is a function that was not inlined into a kernel")?;
            if layout != part.frame.fingerprint {
                return Err("the host was compiled with the shim of one that has other registers".into());
            }
            part.admit(kernel)?;
            let site = Site::read(call, &part.frame)?;
            place(&part.code, &part.frame, &site, product).map(|code| (site.span, code))
        };
        edits.0.push(replace().map_err(|why| format!("microkernel `{}`: {why}", part.microkernel.name))?);
        part.calls += 1;
    }
    Ok(edits)
}
