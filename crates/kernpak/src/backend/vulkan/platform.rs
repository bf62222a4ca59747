//! Loads Vulkan, lists its devices, and creates one.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use ash::vk;
use kernpak_package::{Backend, Version};

use super::driver::VulkanDriver;
use super::features::{self, Chain, Names};
use super::gpu::Gpu;
use super::profile::Physical;
use super::{exit, failed};
use crate::backend::{Driver, Platform, open_library};
use crate::{DeviceInfo, Error, OpenOptions, Result};

const SYSTEM_LIBRARY: &str = match () {
    () if cfg!(windows) => "vulkan-1.dll",
    () if cfg!(target_os = "macos") => "libvulkan.1.dylib",
    () if cfg!(target_os = "android") => "libvulkan.so",
    () => "libvulkan.so.1",
};

pub(super) const OLDEST: Version = Version::new(1, 2);
const NEWEST: Version = Version::new(1, 3);

pub(super) struct Instance {
    pub raw: ash::Instance,
    pub owned: AtomicBool,
}

impl Drop for Instance {
    fn drop(&mut self) {
        if *self.owned.get_mut() && !exit::has_begun() {
            // SAFETY: we own it, and each of its devices holds it.
            unsafe { self.raw.destroy_instance(None) };
        }
    }
}

pub(in crate::backend) struct VulkanPlatform {
    instance: Arc<Instance>,
    /// Best first, each with its queue family.
    devices: Vec<(Physical, u32)>,
}

fn unavailable(reason: impl ToString) -> Error {
    Error::unavailable(Backend::Vulkan, reason)
}

pub(super) fn version(packed: u32) -> Version {
    Version::new(vk::api_version_major(packed), vk::api_version_minor(packed))
}

pub(in crate::backend) fn connect(options: &OpenOptions) -> Result<VulkanPlatform> {
    let library = open_library(Backend::Vulkan, options, "KERNPAK_VULKAN_LIBRARY", SYSTEM_LIBRARY)?;
    // SAFETY: this is the symbol's type in every loader, and the library stays open.
    let entry = unsafe {
        let get = library
            .get(c"vkGetInstanceProcAddr")
            .map_err(|_| unavailable("the loader lacks vkGetInstanceProcAddr"))?;
        ash::Entry::from_static_fn(ash::StaticFn { get_instance_proc_addr: *get })
    };
    let instance = Arc::new(create_instance(&entry).map_err(unavailable)?);
    // SAFETY: the instance is alive.
    let handles = unsafe { instance.raw.enumerate_physical_devices() };
    let (mut devices, mut reasons) = (Vec::new(), Vec::new());
    for handle in handles.map_err(failed("vkEnumeratePhysicalDevices")).map_err(unavailable)? {
        match examine(&instance.raw, handle, options) {
            Ok(device) => devices.push(device),
            Err(reason) => reasons.push(reason.to_string()),
        }
    }
    if devices.is_empty() {
        return Err(unavailable(if reasons.is_empty() {
            "no driver reports a device".into()
        } else {
            reasons.join("; ")
        }));
    }
    crate::sort::by_key(&mut devices, |(physical, _)| physical.info.kind);
    for (index, (physical, _)) in devices.iter_mut().enumerate() {
        physical.info.index = index;
    }
    Ok(VulkanPlatform { instance, devices })
}

fn create_instance(entry: &ash::Entry) -> Result<Instance> {
    // SAFETY: it takes no handles, and ash allows for a 1.0 loader's lack of it.
    let loader =
        unsafe { entry.try_enumerate_instance_version() }.map_err(failed("vkEnumerateInstanceVersion"))?;
    if loader.is_none_or(|loader| version(loader) < OLDEST) {
        return Err(Error::unsupported(format!("the loader is older than Vulkan {OLDEST}")));
    }
    let application = vk::ApplicationInfo::default().engine_name(c"kernpak").api_version(vk::API_VERSION_1_3);
    let plain = vk::InstanceCreateInfo::default().application_info(&application);
    // Apple's only driver is a portability one, which the loader hides unless asked.
    let portability = [ash::khr::portability_enumeration::NAME.as_ptr()];
    let info = if cfg!(target_vendor = "apple") {
        plain.flags(vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR).enabled_extension_names(&portability)
    } else {
        plain
    };
    // SAFETY: `info` and all that it points to outlive the call.
    match unsafe { entry.create_instance(&info, None) } {
        Ok(raw) => Ok(Instance { raw, owned: true.into() }),
        Err(vk::Result::ERROR_INCOMPATIBLE_DRIVER) => Err(Error::unsupported("the loader found no driver")),
        Err(result) => Err(failed("vkCreateInstance")(result)),
    }
}

/// `handle` is of `instance`.
pub(super) fn offered_extensions(instance: &ash::Instance, handle: vk::PhysicalDevice) -> Result<Names> {
    // SAFETY: both are alive.
    let listed = unsafe { instance.enumerate_device_extension_properties(handle) };
    let listed = listed.map_err(failed("vkEnumerateDeviceExtensionProperties"))?;
    Ok(crate::sort::tree(
        listed
            .iter()
            .filter_map(|found| Some(String::from(found.extension_name_as_c_str().ok()?.to_str().ok()?))),
    ))
}

fn examine(
    instance: &ash::Instance,
    handle: vk::PhysicalDevice,
    options: &OpenOptions,
) -> Result<(Physical, u32)> {
    // SAFETY: `handle` is of this instance.
    let (properties, families) = unsafe {
        (
            instance.get_physical_device_properties(handle),
            instance.get_physical_device_queue_family_properties(handle),
        )
    };
    let name = properties.device_name_as_c_str().unwrap_or_default().to_string_lossy();
    let lacks = |what: &str| Error::unsupported(format!("{name} lacks {what}"));
    let version = version(properties.api_version).min(NEWEST);
    if version < OLDEST {
        return Err(lacks(&format!("Vulkan {OLDEST}")));
    }
    let family = families.iter().position(|family| family.queue_flags.contains(vk::QueueFlags::COMPUTE));
    let family = family.ok_or_else(|| lacks("a compute queue"))? as u32;

    let (offered, has_1_3) = (offered_extensions(instance, handle)?, version == NEWEST);
    let allowed = |name: &String| !options.disabled.contains(name);
    let mut names: Names = crate::sort::tree(
        offered.iter().filter(|name| features::is_wanted(name, has_1_3) && allowed(name)).cloned(),
    );
    features::remove_unfounded(&mut names);
    let mut chain = Chain::new(&names, has_1_3);
    // SAFETY: the device knows each struct in the chain.
    unsafe { instance.get_physical_device_features2(handle, chain.link()) };
    names.extend(chain.names().filter(allowed));
    features::remove_unfounded(&mut names);
    if !names.contains("timelineSemaphore") {
        return Err(lacks("timeline semaphores"));
    }
    Ok((Physical::describe(instance, handle, version, names, &offered), family))
}

impl Platform for VulkanPlatform {
    fn devices(&self) -> Result<Vec<DeviceInfo>> {
        Ok(self.devices.iter().map(|(physical, _)| physical.info.clone()).collect())
    }

    fn open(&self, info: &DeviceInfo) -> Result<Box<dyn Driver>> {
        exit::refuse_if_begun(crate::Backend::Vulkan)?;
        let (physical, family) = &self.devices[info.index];
        let queues =
            [vk::DeviceQueueCreateInfo::default().queue_family_index(*family).queue_priorities(&[1.0])];
        let extensions = features::extensions(&physical.names);
        let extensions: Vec<_> = extensions.iter().map(|name| name.as_ptr()).collect();
        let mut chain = Chain::new(&physical.names, physical.has_1_3);
        let info =
            vk::DeviceCreateInfo::default().queue_create_infos(&queues).enabled_extension_names(&extensions);
        // SAFETY: `info` asks only for what the device reported, and all that it points to outlives the call.
        let (device, queue) = unsafe {
            let device =
                self.instance.raw.create_device(physical.handle, &info.push_next(chain.link()), None);
            let device = device.map_err(failed("vkCreateDevice"))?;
            let queue = device.get_device_queue(*family, 0);
            (device, queue)
        };
        let gpu = Gpu::new(Arc::clone(&self.instance), physical.clone(), device, true, (*family, queue));
        Ok(Box::new(VulkanDriver(Arc::new(gpu))))
    }
}
