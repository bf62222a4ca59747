//! A unit, as NVIDIA's compilers and linkers take it.

use kernpak_package::{Format, Portability, Target, Version};

use super::settings::Settings;
use crate::BuildOptions;
use crate::backend::{LoadError, Unit};

pub(super) struct Input {
    /// What logs call it.
    pub name: String,
    pub format: Format,
    /// PTX has its constants folded in, and ends in a NUL.
    pub bytes: Vec<u8>,
    /// Those of the link, with its own over them.
    pub settings: Settings,
}

impl Input {
    pub fn new(unit: &Unit, position: usize, link: &BuildOptions) -> Result<Self, LoadError> {
        let (settings, mut bytes) = (Settings::parse([link, &unit.options])?, unit.bytes()?.into_owned());
        if unit.format == Format::Ptx {
            let constants: Vec<_> =
                unit.constants.iter().map(|constant| (constant.id, constant.bits)).collect();
            bytes = kernpak_link::specialize_ptx(&kernpak_image::internals::plain_ptx(&bytes), &constants)
                .map_err(|error| LoadError::Refused(error.to_string()))?;
            bytes.push(0);
        } else if let Some(constant) = unit.constants.first() {
            let (id, format) = (constant.id, unit.format);
            return Err(LoadError::Refused(format!("constant {id} can be set in PTX, but this is {format}")));
        }
        Ok(Self { name: format!("input {}", position + 1), format: unit.format, bytes, settings })
    }

    /// Whether it is a cubin that has been linked already.
    pub fn is_finished(&self) -> bool {
        const RELOCATABLE: &[u8] = &[1, 0];
        self.format == Format::Cubin && self.bytes.get(16..18) != Some(RELOCATABLE)
    }

    pub fn read(&self) -> Option<kernpak_image::Image> {
        read(&self.bytes[..self.bytes.len() - usize::from(self.format == Format::Ptx)])
    }
}

/// Puts the microkernels among the later inputs into the first, which calls them, and takes those off the list.
pub(super) fn splice_microkernels(inputs: &mut Vec<Input>) -> Result<(), LoadError> {
    for position in (1..inputs.len()).rev() {
        let (host, library) = (&inputs[0], &inputs[position]);
        if (host.format, library.format) == (Format::Ptx, Format::Ptx)
            && let Some(fused) = kernpak_link::splice_library(&host.bytes, &library.bytes)
                .map_err(|error| LoadError::Refused(error.to_string()))?
        {
            inputs[0].bytes = fused;
            inputs.remove(position);
        }
    }
    Ok(())
}

pub(super) fn read(bytes: &[u8]) -> Option<kernpak_image::Image> {
    kernpak_image::read(bytes).ok()?.pop()?.images.pop()
}

/// What to compile code of `targets` for on a device, as in `sm_90a`. Only the suffix unlocks the
/// instructions that such code may use.
pub(super) fn architecture(device: Version, targets: impl IntoIterator<Item = Target>) -> String {
    let suffix = targets.into_iter().fold("", |suffix, target| match target {
        Target::Cuda(sm) if sm.portability == Portability::Exact => "a",
        Target::Cuda(sm) if sm.portability != Portability::Forward && suffix.is_empty() => "f",
        _ => suffix,
    });
    format!("sm_{}{}{suffix}", device.major, device.minor)
}
