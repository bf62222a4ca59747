//! Whether one image suits a device, for one case of its variant.

use std::cmp::Reverse;

use super::Fit;
use crate::model::{Backend, Code, Format, Library, Place, Portability, Sm, Target, Variant, Version};
use crate::plan::{Fill, Formula, Scope, VariantPlan, volume};
use crate::profile::{PROPERTIES, Profile};

pub(super) struct Judge<'a> {
    pub scope: &'a Scope,
    pub variant: &'a Variant,
    pub plan: &'a VariantPlan,
    pub code: &'a Code,
    pub device: &'a Profile,
}

type Judged<T = ()> = Result<T, String>;

fn within(needed: u64, available: impl Into<u64>, what: &str) -> Judged {
    let available = available.into();
    if needed <= available {
        Ok(())
    } else {
        Err(format!("needs {needed} {what}; the device has {available}"))
    }
}

impl Judge<'_> {
    pub fn fit(&self) -> Judged<Fit> {
        if self.variant.cooperative && !self.device.cooperative {
            return Err("needs cooperative launch, which the device lacks".into());
        }
        check_features(self.code, self.device)?;
        let libraries =
            self.variant.libraries.iter().map(|library| self.library(library)).collect::<Judged<_>>()?;
        self.check_slots()?;
        self.check_properties()?;
        within(self.shared_bytes(), self.device.limits.shared_bytes, "bytes of shared memory")?;
        self.check_cluster()?;
        let mut constants = self.constants()?;
        let block = self.block(&mut constants)?;
        self.required_subgroup_size().map_or(Ok(()), |size| self.check_subgroups(size, block))?;
        let guarded = self.plan.guards.iter().any(|guard| guard.program.as_constant().is_none());
        Ok(Fit { block, constants, libraries, subgroup_size: self.subgroup_size(block), guarded })
    }

    /// The work-group memory that every call needs: static, dynamic, and in local arguments.
    fn shared_bytes(&self) -> u64 {
        let is_local = |slot: usize| self.variant.slots[slot].place == Place::Local;
        let local = self.plan.fills.iter().filter_map(|filling| match &filling.fill {
            Fill::Computed { value, .. } if is_local(filling.slot) => Some(value),
            _ => None,
        });
        let sizes = self.plan.shared.iter().chain(local).filter_map(|bytes| bytes.program.as_constant());
        sizes.map(|bytes| bytes.max(0) as u64).fold(self.code.entry.needs.shared_bytes, u64::saturating_add)
    }

    /// Some drivers pick a subgroup size for each shader, so code that was built for the usual one asks for it.
    fn subgroup_size(&self, block: Option<[u32; 3]>) -> Option<u32> {
        let mut built_in =
            self.plan.spec.iter().map(|(.., formula)| formula).chain(self.plan.block.iter().flatten());
        let is_assumed = built_in.any(|formula| formula.names().contains(&"device.subgroup_size"));
        let can_ask = |size: &u32| self.check_subgroups(*size, block).is_ok();
        self.required_subgroup_size().or(self.device.subgroup_size.filter(|size| is_assumed && can_ask(size)))
    }

    fn required_subgroup_size(&self) -> Option<u32> {
        self.variant.subgroup_size.or(self.code.entry.subgroup_size)
    }

    /// The position of the library's best image. Intel's machine code links with nothing but its own kind.
    fn library(&self, library: &Library) -> Judged<usize> {
        let mut images: Vec<_> = library.code.iter().enumerate().collect();
        images.retain(|(_, code)| (code.format == Format::Zebin) == (self.code.format == Format::Zebin));
        let optimizes = self.code.format == Format::LtoIr;
        crate::sort::by_key(&mut images, |(_, code)| {
            (code.format != self.code.format, preference(code, optimizes, self.device))
        });
        let mut reason = format!("has no image that links with a {}", self.code.format);
        for (position, code) in images {
            match check_target(code, self.device).and_then(|()| check_features(code, self.device)) {
                Ok(()) => return Ok(position),
                Err(problem) => reason = problem,
            }
        }
        Err(format!("needs the library `{}`, which {reason}", library.name))
    }

    fn check_slots(&self) -> Judged {
        let (layout, limits) = (&self.plan.layout, &self.device.limits);
        let is_vulkan = self.device.target.backend() == Backend::Vulkan;
        let direct = if is_vulkan { "bytes of push constants" } else { "bytes of parameters" };
        within(layout.direct_bytes as u64, limits.argument_bytes, direct)?;
        let mut uniforms = 0;
        for descriptor in &layout.descriptors {
            within(u64::from(descriptor.set) + 1, limits.sets, "descriptor sets")?;
            if let Some(range) = &descriptor.uniform {
                within(range.len() as u64, limits.uniform_bytes, "bytes in a uniform block")?;
                uniforms += 1;
            }
        }
        within(uniforms, limits.uniform_blocks, "uniform blocks")?;
        within(layout.descriptors.len() as u64 - uniforms, limits.storage_buffers, "storage buffers")?;
        let passes_address = self.plan.fills.iter().any(|filling| {
            matches!(self.variant.slots[filling.slot].place, Place::Push { .. } | Place::Uniform { .. })
                && matches!(filling.fill, Fill::Buffer { .. } | Fill::Scratch { .. })
        });
        let lacks = |feature| self.device.features.as_ref().is_some_and(|offered| !offered.contains(feature));
        if passes_address && lacks("PhysicalStorageBufferAddresses") {
            return Err("needs buffer device addresses, which the device lacks".into());
        }
        Ok(())
    }

    /// A real device must report every property that the contract reads.
    fn check_properties(&self) -> Judged {
        if self.device.name.is_none() {
            return Ok(());
        }
        let mut names = self.plan.formulas().chain(self.scope.formulas()).flat_map(Formula::names);
        match names.find(|name| PROPERTIES.contains(name) && self.device.property(name).is_none()) {
            Some(name) => Err(format!("needs `{name}`, which the device does not report")),
            None => Ok(()),
        }
    }

    fn check_cluster(&self) -> Judged {
        let declared = self.plan.cluster.as_ref().map(|axes| constant_axes(axes).unwrap_or([1; 3]));
        let Some(cluster) = declared.or(self.code.entry.cluster) else { return Ok(()) };
        if self.device.limits.cluster == 1 {
            return Err("needs clusters, which came with compute capability 9.0".into());
        }
        within(volume(cluster), self.device.limits.cluster, "work-groups in a cluster")
    }

    fn constants(&self) -> Judged<Vec<(u32, u64)>> {
        let mut constants = self.variant.spec_bits.clone();
        for id in constants.iter().map(|(id, _)| id).chain(self.plan.spec.iter().map(|(id, ..)| id)) {
            let mut images =
                self.variant.libraries.iter().flat_map(|library| &library.code).chain([self.code]);
            if !images.any(|code| code.entry.spec_constants.iter().any(|constant| constant.id == *id)) {
                return Err(format!("cannot be given specialization constant {id}"));
            }
        }
        for (id, dtype, Formula { program, source, .. }) in &self.plan.spec {
            // A profile with no product behind it may not know the property that this reads.
            if self.device.name.is_some() || program.as_constant().is_some() {
                let value =
                    program.run(&mut Default::default()).map_err(|fault| format!("`{source}` {fault}"))?;
                let bits = Fill::encode(value, *dtype);
                constants
                    .push((*id, bits.ok_or_else(|| format!("`{source}` does not fit a {dtype} constant"))?));
            }
        }
        Ok(constants)
    }

    /// A constant that is set by id wins over `block`, which wins over the code's default.
    fn block(&self, constants: &mut Vec<(u32, u64)>) -> Judged<Option<[u32; 3]>> {
        let entry = &self.code.entry;
        let declared = self.plan.block.as_ref().map(constant_axes);
        if declared == Some(None) && entry.block.is_some() && self.device.name.is_some() {
            return Err("its `block` has no usable value on this device".into());
        }
        let Some(mut block) = declared.unwrap_or(entry.block) else { return Ok(None) };
        for (axis, size) in block.iter_mut().enumerate() {
            match (entry.block_ids[axis], entry.block) {
                (Some(id), _) => match constants.iter().find(|(known, _)| *known == id) {
                    Some((_, bits)) => *size = u32::try_from(*bits).unwrap_or(u32::MAX),
                    None => constants.push((id, (*size).into())),
                },
                (None, Some(built)) if built[axis] != *size => {
                    return Err(format!("was compiled for a block of {built:?}, not {size} on axis {axis}"));
                }
                _ => {}
            }
            if *size == 0 {
                return Err("has an empty block".into());
            }
            let what = format!("threads on axis {} of a block", ['x', 'y', 'z'][axis]);
            within((*size).into(), self.device.limits.block[axis], &what)?;
        }
        within(volume(block), self.device.limits.threads, "threads in a block")?;
        entry.allows(block)?;
        Ok(Some(block))
    }

    fn check_subgroups(&self, size: u32, block: Option<[u32; 3]>) -> Judged {
        if !self.device.subgroup_sizes.contains(&size) {
            let offered: Vec<_> = self.device.subgroup_sizes.iter().map(u32::to_string).collect();
            let offered = if offered.is_empty() { "no fixed size".into() } else { offered.join(", ") };
            return Err(format!("needs subgroups of {size}; the device has {offered}"));
        }
        let subgroups = block.map_or(0, |block| volume(block).div_ceil(size.into()));
        within(subgroups, self.device.limits.subgroups, "subgroups in a block")
    }
}

fn constant_axes(axes: &[Formula; 3]) -> Option<[u32; 3]> {
    let [x, y, z] = axes.each_ref().map(|axis| u32::try_from(axis.program.as_constant()?).ok());
    Some([x?, y?, z?])
}

/// Sorts a compilation's images, best first. Machine code needs no compiling, and the newest target
/// uses the most of the device. But only LTO-IR lets a linker inline across images.
pub(super) fn preference(code: &Code, is_linked: bool, device: &Profile) -> impl Ord + use<> {
    let rank = match code.format {
        Format::LtoIr if is_linked => 0,
        Format::Cubin => 1,
        Format::Zebin if code.target == device.target => 1,
        Format::Ptx | Format::Spirv => 2,
        Format::LtoIr | Format::Zebin | Format::Xe => 3,
    };
    (rank, Reverse(code.target))
}

pub(crate) fn check_features(code: &Code, device: &Profile) -> Judged {
    let Some(offered) = &device.features else { return Ok(()) };
    let missing: Vec<_> = code.entry.needs.features.difference(offered).map(String::as_str).collect();
    if missing.is_empty() {
        Ok(())
    } else {
        Err(format!("needs {}, which the device lacks", missing.join(", ")))
    }
}

pub(crate) fn check_target(code: &Code, device: &Profile) -> Judged {
    match (code.target, device.target) {
        (Target::Cuda(built), Target::Cuda(device)) => {
            check_architecture(built, code.format, device.capability)?
        }
        (Target::Vulkan(built), Target::Vulkan(device)) if built > device => {
            return Err(format!("needs Vulkan {built}; the device has {device}"));
        }
        (Target::Vulkan(_), Target::Vulkan(_)) => {}
        (Target::Spirv64, Target::Spirv64 | Target::Intel(_)) => {
            if let Some((needed, newest)) =
                code.entry.needs.isa.zip(device.spirv).filter(|(needed, newest)| needed > newest)
            {
                return Err(format!("is SPIR-V {needed}; the driver takes up to {newest}"));
            }
        }
        (Target::Intel(built), Target::Intel(product)) if built == product => {}
        // Only its driver can tell whether a GPU that we do not know takes it.
        (Target::Intel(_), Target::Spirv64) if device.vendor == Some(0x8086) => {}
        (Target::Intel(built), Target::Spirv64 | Target::Intel(_)) => {
            return Err(format!("runs only on {built}"));
        }
        (built, _) => return Err(format!("is for the {} back end", built.backend())),
    }
    let needs = &code.entry.needs;
    match (needs.driver, device.driver) {
        (Some(needed), Some(driver)) if needed > driver => {
            let isa = needs.isa.map(|isa| format!("is PTX {isa}, which ")).unwrap_or_default();
            Err(format!("{isa}needs a CUDA {needed} driver; this one is {driver}"))
        }
        _ => Ok(()),
    }
}

pub(crate) fn check_architecture(built: Sm, format: Format, device: Version) -> Judged {
    let from = built.capability;
    let same_major = device.major == from.major && device >= from;
    // 10.1 is a family of its own, which CUDA 13 renumbered to 11.0.
    let same_family = same_major && (device == from || ![device, from].contains(&Version::new(10, 1)));
    match built.portability {
        Portability::Exact if device != from => Err(format!("runs only on compute capability {from}")),
        Portability::Family if !same_family => {
            Err(format!("runs only within the family of compute capability {from}"))
        }
        Portability::Forward if format == Format::Cubin && !same_major => {
            Err(format!("runs only on compute capability {from} and later {}.x", from.major))
        }
        Portability::Forward if device < from => Err(format!("needs compute capability {from} or later")),
        _ => Ok(()),
    }
}
