//! Choosing a device for a caller who names none.

use kernpak_package::{Backend, Choice, Kernel, Package, Profile};

use crate::{Device, DeviceInfo, DeviceKind, Error, OpenOptions, Result, backend};

impl Device {
    /// The best GPU of the first back end that has one: CUDA, Level Zero, then Vulkan. Later back ends
    /// are not touched. A device that is the host's processor comes after them all.
    pub fn best() -> Result<Self> {
        Self::first(&|_| Ok(()), Backend::ALL)
    }

    /// The best device that has a variant of `kernel`, among the back ends that it has code for. A function
    /// needs [`best_in`](Self::best_in).
    pub fn best_for(kernel: &Kernel) -> Result<Self> {
        if kernel.body.is_some() {
            return Err(crate::kernel::is_function(kernel, "variants"));
        }
        Self::first(&|info| fits(kernel, info), &backends_of(std::slice::from_ref(kernel)))
    }

    /// The same for the kernel or function of that name. A function's device suits each step that every
    /// call on it reaches.
    pub fn best_in(package: &Package, name: &str) -> Result<Self> {
        let callee = package.kernel(name)?;
        let Some(body) = &callee.body else { return Self::best_for(&callee) };
        let callees = |profile: Option<&Profile>| package.certain_callees(&callee, body, profile);
        let suits = |info: &DeviceInfo| {
            callees(Some(&info.profile))?.iter().try_for_each(|kernel| fits(kernel, info))
        };
        Self::first(&suits, &backends_of(&callees(None)?))
    }

    fn first(accept: &dyn Fn(&DeviceInfo) -> Result<()>, backends: &[Backend]) -> Result<Self> {
        let (options, mut reasons) = (OpenOptions::new(), Vec::new());
        let mut attempt = |found: Result<(&dyn backend::Platform, &DeviceInfo)>| {
            let opened = found
                .and_then(|(platform, info)| accept(info).and_then(|()| options.open_on(platform, info)));
            opened.map_err(|error| reasons.push(error)).ok()
        };
        let mut processors = Vec::new();
        for backend in backends {
            let found =
                backend::connect(*backend, &options).and_then(|platform| Ok((platform.devices()?, platform)));
            let (devices, platform) = match found {
                Ok(found) => found,
                Err(error) => {
                    attempt(Err(error));
                    continue;
                }
            };
            let (cpus, gpus): (Vec<_>, Vec<_>) =
                devices.into_iter().partition(|info| info.kind == DeviceKind::Cpu);
            if let Some(device) = gpus.iter().find_map(|info| attempt(Ok((&*platform, info)))) {
                return Ok(device);
            }
            processors.push((platform, cpus));
        }
        for (platform, cpus) in &processors {
            if let Some(device) = cpus.iter().find_map(|info| attempt(Ok((&**platform, info)))) {
                return Ok(device);
            }
        }
        let lines: Vec<_> =
            reasons.iter().map(|reason| format!("  {reason}").replace('\n', "\n  ")).collect();
        Err(Error::NoDevice { reasons: lines.join("\n") })
    }
}

fn fits(kernel: &Kernel, device: &DeviceInfo) -> Result<()> {
    crate::launch::require_fit(kernel, &Choice::new(kernel, &device.profile)?, device)
}

/// Those that each of `kernels` has code for, most preferred first.
fn backends_of(kernels: &[Kernel]) -> Vec<Backend> {
    let has_code = |kernel: &Kernel, backend| {
        kernel.variants.iter().flat_map(|variant| &variant.code).any(|code| code.target.backend() == backend)
    };
    Backend::ALL
        .iter()
        .copied()
        .filter(|backend| kernels.iter().all(|kernel| has_code(kernel, *backend)))
        .collect()
}
