//! Opens the loader and describes the devices of all its drivers.

use std::sync::Arc;

use kernpak_package::{Backend, Profile, Target, Version};

use super::api::{Api, Code, Handle, call, list, raw_call, text};
use super::context::Context;
use super::driver::ZeDriver;
use super::event::Clock;
use super::product;
use super::types::*;
use crate::backend::{Driver, Platform, exit, open_library};
use crate::{DeviceInfo, DeviceKind, Error, OpenOptions, Result};

const SYSTEM_LIBRARY: &str = if cfg!(windows) { "ze_loader.dll" } else { "libze_loader.so.1" };
const INTEL: u32 = 0x8086;

pub(super) const PROGRAM_EXTENSION: &str = "ZE_experimental_module_program";
pub(super) const RELAXED_LIMITS_EXTENSION: &str = "ZE_experimental_relaxed_allocation_limits";
const IP_VERSION_EXTENSION: &str = "ZE_extension_device_ip_version";

const FEATURES: [(u32, &str); 3] = [
    (DEVICE_MODULE_FLAG_FP16, "Float16"),
    (DEVICE_MODULE_FLAG_FP64, "Float64"),
    (DEVICE_MODULE_FLAG_INT64_ATOMICS, "Int64Atomics"),
];

pub(in crate::backend) struct ZePlatform {
    pub(super) api: Arc<Api>,
    /// Never empty, and best first.
    devices: Vec<Hardware>,
    disabled: Vec<String>,
}

/// A device, and all that its driver says of it.
#[derive(Clone)]
pub(super) struct Hardware {
    pub driver: Handle,
    pub device: Handle,
    pub info: DeviceInfo,
    extensions: Vec<String>,
    /// The ordinal of the queue group that runs kernels.
    pub queue_group: u32,
    /// The widest pattern that group fills with.
    pub pattern_bytes: usize,
    /// The largest allocation, unless limits are relaxed.
    pub allocation_bytes: u64,
    pub clock: Clock,
    /// Tells apart the devices and drivers whose native code differs.
    pub code_identity: String,
}

impl Hardware {
    pub fn has(&self, extension: &str) -> bool {
        self.extensions.iter().any(|offered| offered == extension)
    }

    pub fn is_intel(&self) -> bool {
        self.info.profile.vendor == Some(INTEL)
    }
}

pub(in crate::backend) fn connect(options: &OpenOptions) -> Result<ZePlatform> {
    let library = open_library(Backend::LevelZero, options, "KERNPAK_LEVEL_ZERO_LIBRARY", SYSTEM_LIBRARY)?;
    let (api, disabled) = (Arc::new(Api::load(library)), options.disabled.iter().cloned().collect());
    let mut platform = ZePlatform { api, devices: Vec::new(), disabled };
    platform.devices = platform.discover().map_err(|error| Error::unavailable(Backend::LevelZero, error))?;
    Ok(platform)
}

impl Platform for ZePlatform {
    fn devices(&self) -> Result<Vec<DeviceInfo>> {
        Ok(self.devices.iter().map(|hardware| hardware.info.clone()).collect())
    }

    fn open(&self, info: &DeviceInfo) -> Result<Box<dyn Driver>> {
        Ok(Box::new(ZeDriver(Context::create(&self.api, self.devices[info.index].clone())?)))
    }
}

fn version(packed: u32) -> Version {
    Version::new(packed >> 16, packed & 0xffff)
}

impl ZePlatform {
    /// One driver's or device's failure is reported only if it leaves no device.
    fn discover(&self) -> Result<Vec<Hardware>> {
        // SAFETY: it may be called any number of times. No flags means every kind of driver.
        match unsafe { raw_call!(self.api, zeInit(0)) }? {
            Code::ERROR_UNINITIALIZED => {
                return Err(Error::unsupported("the loader finds no driver that has a device"));
            }
            code => code.check("zeInit")?,
        }
        exit::watch(Backend::LevelZero);
        let (mut found, mut problem) = (Vec::new(), Error::unsupported("the drivers report no devices"));
        // SAFETY: `list` gives room for `count` items.
        for driver in list(|count, items| unsafe { call!(self.api, zeDriverGet(count, items)) })? {
            // SAFETY: as above.
            let devices = list(|count, items| unsafe { call!(self.api, zeDeviceGet(driver, count, items)) });
            let described = devices.map_or_else(
                |error| vec![Err(error)],
                |devices| devices.into_iter().map(|device| self.describe(driver, device)).collect(),
            );
            for outcome in described {
                match outcome {
                    Ok(hardware) => found.push(hardware),
                    Err(error) => problem = error,
                }
            }
        }
        crate::sort::by_key(&mut found, |hardware| hardware.info.kind);
        found.iter_mut().enumerate().for_each(|(index, hardware)| hardware.info.index = index);
        if found.is_empty() { Err(problem) } else { Ok(found) }
    }

    /// The device or sub-device with that handle. A sub-device has its root's index.
    pub(super) fn find(&self, device: Handle) -> Result<Hardware> {
        if let Some(root) = self.devices.iter().find(|root| root.device == device) {
            return Ok(root.clone());
        }
        let mut problem = Error::invalid("the device is not among the loader's");
        for root in &self.devices {
            // SAFETY: `list` gives room for `count` items.
            match list(|count, items| unsafe {
                call!(self.api, zeDeviceGetSubDevices(root.device, count, items))
            }) {
                Ok(parts) if parts.contains(&device) => {
                    let mut part = self.describe(root.driver, device)?;
                    part.info.index = root.info.index;
                    return Ok(part);
                }
                Err(Error::Driver { code, .. }) if Code(code.value) == Code::ERROR_UNSUPPORTED_FEATURE => {}
                Err(error) => problem = error,
                Ok(_) => {}
            }
        }
        Err(problem)
    }

    fn describe(&self, driver: Handle, device: Handle) -> Result<Hardware> {
        let (api, mut api_version, mut software) = (&self.api, 0, DriverProperties::default());
        // SAFETY: each is a valid place to write, and `list` gives room for `count` items.
        let extensions = unsafe {
            call!(api, zeDriverGetApiVersion(driver, &mut api_version))?;
            call!(api, zeDriverGetProperties(driver, &mut software))?;
            list(|count, items| call!(api, zeDriverGetExtensionProperties(driver, count, items)))?
        };
        let mut extensions: Vec<_> = extensions.iter().map(|extension| text(&extension.name)).collect();
        extensions.retain(|extension| !self.disabled.contains(extension));

        let (mut properties, mut ip) = (DeviceProperties::default(), IpVersion::default());
        // The older form rounds the timer's period to whole nanoseconds, which is up to 1% off.
        let counts_hertz = version(api_version) >= Version::new(1, 2);
        if counts_hertz {
            properties.stype = STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2;
        }
        if extensions.iter().any(|extension| extension == IP_VERSION_EXTENSION) {
            properties.pNext = (&raw mut ip).cast();
        }
        // SAFETY: it and what it chains are valid places to write.
        unsafe { call!(api, zeDeviceGetProperties(device, &mut properties)) }?;
        let kind = match properties.r#type {
            DEVICE_TYPE_GPU if properties.flags & DEVICE_PROPERTY_FLAG_INTEGRATED == 0 => {
                DeviceKind::Discrete
            }
            DEVICE_TYPE_GPU => DeviceKind::Integrated,
            DEVICE_TYPE_CPU => DeviceKind::Cpu,
            DEVICE_TYPE_VPU => return Err(Error::unsupported("a neural processor runs no kernels")),
            _ => DeviceKind::Other,
        };
        let is_intel_gpu = properties.vendorId == INTEL && properties.r#type == DEVICE_TYPE_GPU;
        let target = match is_intel_gpu {
            true => product::target(Some(ip.ipVersion).filter(|version| *version != 0), properties.deviceId),
            false => Target::Spirv64,
        };
        let (mut profile, native_code) = self.profile(device, target, &properties)?;
        let (queue_group, group) = self.compute_queues(device)?;
        profile.cooperative = group.flags & COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COOPERATIVE_KERNELS != 0;

        // SAFETY: `list` gives room for `count` items.
        let memories =
            list(|count, items| unsafe { call!(api, zeDeviceGetMemoryProperties(device, count, items)) })?;
        let memory_bytes = memories.iter().map(|memory| memory.totalSize).fold(0, u64::saturating_add);
        let release = match software.driverVersion {
            packed if is_intel_gpu => format!("{}.{}.{}", packed >> 24, packed >> 16 & 0xff, packed & 0xffff),
            number => number.to_string(),
        };
        let label = format!("Level Zero {}, driver {release}", version(api_version));
        // A driver's UUID would not do: Intel's has changed with each process.
        let code_identity =
            format!("{label} {:x} {:x} {native_code:x?} {profile:?}", properties.deviceId, ip.ipVersion);
        let resolution = properties.timerResolution.max(1) as f64;
        let hertz = if counts_hertz { resolution } else { 1e9 / resolution };
        Ok(Hardware {
            driver,
            device,
            info: DeviceInfo {
                backend: Backend::LevelZero,
                index: 0,
                kind,
                memory_bytes,
                driver: label,
                profile,
            },
            extensions,
            queue_group,
            pattern_bytes: group.maxMemoryFillPatternSize,
            allocation_bytes: properties.maxMemAllocSize,
            clock: Clock::new(hertz, properties.timestampValidBits),
            code_identity,
        })
    }

    /// With the UUID of the native code that the device takes.
    fn profile(
        &self,
        device: Handle,
        target: Target,
        properties: &DeviceProperties,
    ) -> Result<(Profile, [u8; 16])> {
        let (mut compute, mut code) = (ComputeProperties::default(), CodeProperties::default());
        // SAFETY: each is a valid place to write.
        unsafe {
            call!(self.api, zeDeviceGetComputeProperties(device, &mut compute))?;
            call!(self.api, zeDeviceGetModuleProperties(device, &mut code))?;
        }
        // It has no `subgroup_size`, since the compiler picks one for each kernel.
        let mut profile = Profile::of_target(target, None);
        profile.name = Some(text(&properties.name));
        profile.vendor = Some(properties.vendorId);
        profile.spirv = Some(version(code.spirvVersionSupported));
        profile.multiprocessors = Some(properties.numSlices.saturating_mul(properties.numSubslicesPerSlice))
            .filter(|count| *count > 0);
        profile.subgroup_sizes =
            compute.subGroupSizes.into_iter().take(compute.numSubGroupSizes as usize).collect();
        let features =
            FEATURES.iter().filter(|(flag, _)| code.flags & flag != 0).map(|(_, name)| name.to_string());
        profile.features = Some(crate::sort::tree(features.filter(|name| !self.disabled.contains(name))));
        profile.limits.grid = [compute.maxGroupCountX, compute.maxGroupCountY, compute.maxGroupCountZ];
        profile.limits.block = [compute.maxGroupSizeX, compute.maxGroupSizeY, compute.maxGroupSizeZ];
        profile.limits.threads = compute.maxTotalGroupSize;
        profile.limits.shared_bytes = compute.maxSharedLocalMemory.into();
        profile.limits.argument_bytes = code.maxArgumentsSize;
        Ok((profile, code.nativeKernelSupported))
    }

    /// The first queue group that runs kernels, or better, cooperative ones too.
    fn compute_queues(&self, device: Handle) -> Result<(u32, QueueGroup)> {
        // SAFETY: `list` gives room for `count` items.
        let groups = list(|count, items| unsafe {
            call!(self.api, zeDeviceGetCommandQueueGroupProperties(device, count, items))
        })?;
        (0..)
            .zip(groups)
            .filter(|(_, group)| group.flags & COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE != 0)
            .min_by_key(|(_, group)| group.flags & COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COOPERATIVE_KERNELS == 0)
            .ok_or_else(|| Error::unsupported("the device has no queue that runs kernels"))
    }
}
