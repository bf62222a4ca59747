//! Loads the driver and describes its devices.

use std::ffi::{CStr, c_int};
use std::sync::Arc;

use kernpak_package::{Backend, Portability, Profile, Sm, Target, Version};

use super::api::{Api, call, device_attribute as attribute};
use super::context::Context;
use super::driver::CudaDriver;
use crate::backend::{Driver, Platform, open_library};
use crate::{DeviceInfo, DeviceKind, Error, OpenOptions, Result};

const SYSTEM_LIBRARY: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };

pub(in crate::backend) struct CudaPlatform {
    pub(super) api: Arc<Api>,
    version: Version,
}

pub(in crate::backend) fn connect(options: &OpenOptions) -> Result<CudaPlatform> {
    let api = Api::load(open_library(Backend::Cuda, options, "KERNPAK_CUDA_LIBRARY", SYSTEM_LIBRARY)?)?;
    let mut version = 0;
    // SAFETY: `cuInit` may be called any number of times, and `version` is a valid place to write.
    unsafe { call!(api, cuInit(0)).and_then(|()| call!(api, cuDriverGetVersion(&mut version))) }
        .map_err(unavailable)?;
    let version = Version::new(version as u32 / 1000, version as u32 % 1000 / 10);
    Ok(CudaPlatform { api: Arc::new(api), version })
}

fn unavailable(error: Error) -> Error {
    Error::unavailable(Backend::Cuda, error)
}

impl Platform for CudaPlatform {
    fn devices(&self) -> Result<Vec<DeviceInfo>> {
        let mut count = 0;
        // SAFETY: `count` is a valid place to write.
        unsafe { call!(self.api, cuDeviceGetCount(&mut count)) }.map_err(unavailable)?;
        if count <= 0 {
            return Err(Error::unavailable(Backend::Cuda, "the driver reports no devices"));
        }
        (0..count as usize).map(|index| self.describe(index).map_err(unavailable)).collect()
    }

    fn open(&self, info: &DeviceInfo) -> Result<Box<dyn Driver>> {
        let context = Context::primary(self, self.device(info.index)?)?;
        Ok(Box::new(CudaDriver::new(context, info)))
    }
}

impl CudaPlatform {
    pub(super) fn device(&self, index: usize) -> Result<c_int> {
        let mut device = 0;
        // SAFETY: `device` is a valid place to write, and the driver checks the ordinal.
        unsafe { call!(self.api, cuDeviceGet(&mut device, index as c_int)) }?;
        Ok(device)
    }

    fn describe(&self, index: usize) -> Result<DeviceInfo> {
        let (api, device) = (&self.api, self.device(index)?);
        let get = |attribute| {
            let mut value = 0;
            // SAFETY: `value` is a valid place to write, and the driver checks the rest.
            unsafe { call!(api, cuDeviceGetAttribute(&mut value, attribute, device)) }
                .map(|()| value.max(0) as u32)
        };
        let axes = |[x, y, z]: [c_int; 3]| Ok::<_, Error>([get(x)?, get(y)?, get(z)?]);
        let (mut name, mut memory_bytes) = ([0_u8; 256], 0);
        // SAFETY: the driver writes at most the 255 bytes that it is offered, and one `size_t`.
        unsafe {
            call!(api, cuDeviceGetName(name.as_mut_ptr().cast(), 255, device))?;
            call!(api, cuDeviceTotalMem(&mut memory_bytes, device))?;
        }
        let capability = Version::new(get(attribute::CAPABILITY_MAJOR)?, get(attribute::CAPABILITY_MINOR)?);
        let target = Target::Cuda(Sm { capability, portability: Portability::Forward });
        let mut profile = Profile::of_target(target, Some(self.version));
        profile.name = Some(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into());
        profile.multiprocessors = Some(get(attribute::MULTIPROCESSORS)?);
        profile.cooperative = get(attribute::COOPERATIVE_LAUNCH)? != 0;
        profile.limits.grid = axes(attribute::MAX_GRID)?;
        profile.limits.block = axes(attribute::MAX_BLOCK)?;
        profile.limits.threads = get(attribute::MAX_THREADS)?;
        profile.limits.shared_bytes = get(attribute::MAX_SHARED_OPT_IN)?.into();
        if get(attribute::CLUSTER_LAUNCH)? == 0 {
            profile.limits.cluster = 1;
        }
        Ok(DeviceInfo {
            backend: Backend::Cuda,
            index,
            kind: if get(attribute::INTEGRATED)? == 0 {
                DeviceKind::Discrete
            } else {
                DeviceKind::Integrated
            },
            memory_bytes: memory_bytes as u64,
            driver: format!("CUDA {}", self.version),
            profile,
        })
    }
}
