//! Raw Vulkan handles, in both directions, for working inside someone else's renderer or engine.
//!
//! Handles are 64-bit numbers, so that any version of any bindings can pass them. kernpak orders
//! its own work on a buffer. Others order theirs, with [`raw_event`] or by waiting on the host.

use std::any::Any;
use std::ffi::{c_char, c_void};
use std::sync::Arc;

use ash::vk::{self, Handle};
use kernpak_package::{DType, Version};

use super::binary::Binary;
use super::driver::VulkanDriver;
use super::features::Names;
use super::gpu::Gpu;
use super::memory::{OwnedBuffer, RawBuffer};
use super::pipeline::Pipeline;
use super::platform::{Instance, OLDEST, offered_extensions};
use super::profile::Physical;
use super::shader::Shader;
use super::timeline::Point;
use crate::backend::{Keep, Memory, Ownership, Span, downcast};
use crate::layout::Layout;
use crate::{Buffer, Device, Error, Event, Kernel, Program, Result};

/// `vkGetInstanceProcAddr`.
pub type GetInstanceProcAddr =
    unsafe extern "system" fn(*mut c_void, *const c_char) -> Option<unsafe extern "system" fn()>;

/// A logical device, and the queue of it that kernpak submits to.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct RawDevice {
    /// The `VkInstance`.
    pub instance: u64,
    /// The `VkPhysicalDevice`.
    pub physical_device: u64,
    /// The `VkDevice`.
    pub device: u64,
    /// The `VkQueue`, which can compute.
    pub queue: u64,
    /// The index of that queue's family.
    pub queue_family: u32,
    /// The minor Vulkan version that both the instance and the device have: 2 or more.
    pub minor_version: u32,
    /// The extensions and features that are enabled, as Vulkan spells them: `VK_KHR_push_descriptor`,
    /// `shaderFloat16`. kernpak uses no others, and needs `timelineSemaphore`.
    pub enabled: Vec<String>,
}

/// A range of a `VkBuffer`.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct RawRange {
    /// The `VkBuffer`, with storage and both transfer usages.
    pub buffer: u64,
    /// Where the first element is.
    pub offset: u64,
    /// Whether it also has the device-address usage.
    pub addressable: bool,
}

fn gpu_of(device: &Device) -> Result<&Arc<Gpu>> {
    let driver = (device.driver() as &dyn Any).downcast_ref::<VulkanDriver>();
    driver.map(|driver| &driver.0).ok_or_else(|| Error::invalid(format!("{device} is not a Vulkan device")))
}

/// The device for a `VkDevice`. If owned, it is destroyed with its instance.
///
/// # Safety
/// `raw` is true, and `loader` is its instance's. If borrowed, the handles outlive the device and
/// everything made from that. Nothing else uses the queue during a call into kernpak, except within
/// [`with_queue`].
pub unsafe fn device_from_raw(
    loader: GetInstanceProcAddr,
    raw: &RawDevice,
    ownership: Ownership,
) -> Result<Device> {
    let (version, names): (_, Names) =
        (Version::new(1, raw.minor_version), crate::sort::tree(raw.enabled.iter().cloned()));
    if [raw.instance, raw.physical_device, raw.device, raw.queue].contains(&0) {
        return Err(Error::invalid("one of the device's Vulkan handles is null"));
    }
    if version < OLDEST || !names.contains("timelineSemaphore") {
        return Err(Error::unsupported(format!(
            "a borrowed device needs Vulkan {OLDEST}, with `timelineSemaphore` enabled"
        )));
    }
    let handle = vk::PhysicalDevice::from_raw(raw.physical_device);
    // SAFETY: the caller vouches for the handles, and for the loader that resolves their calls.
    let (instance, device) = unsafe {
        let resolve = |name: &std::ffi::CStr| {
            loader(raw.instance as _, name.as_ptr()).map_or(std::ptr::null(), |found| found as _)
        };
        let instance = ash::Instance::load_with(resolve, vk::Instance::from_raw(raw.instance));
        let device = ash::Device::load(instance.fp_v1_0(), vk::Device::from_raw(raw.device));
        (instance, device)
    };
    let physical =
        Physical::describe(&instance, handle, version, names, &offered_extensions(&instance, handle)?);
    let (info, instance) = (physical.info.clone(), Arc::new(Instance { raw: instance, owned: false.into() }));
    let gpu = Gpu::new(instance, physical, device, false, (raw.queue_family, vk::Queue::from_raw(raw.queue)));
    let adopted = Device::adopt(Box::new(VulkanDriver(Arc::new(gpu))), info)?;
    // Only now, since it may be a device that had already borrowed these handles.
    if ownership == Ownership::Owned {
        gpu_of(&adopted)?.take_over();
    }
    Ok(adopted)
}

/// The device's handles, valid while the device is. Use its queue only within [`with_queue`].
pub fn raw_device(device: &Device) -> Result<RawDevice> {
    let gpu = gpu_of(device)?;
    Ok(RawDevice {
        instance: gpu.instance.raw.handle().as_raw(),
        physical_device: gpu.physical.handle.as_raw(),
        device: gpu.device.handle().as_raw(),
        queue: crate::lock(&gpu.queue).as_raw(),
        queue_family: gpu.family,
        minor_version: if gpu.physical.has_1_3 { 3 } else { 2 },
        enabled: gpu.physical.names.iter().cloned().collect(),
    })
}

/// Runs `work` with the device's `VkQueue`, while kernpak submits nothing to it. `work` must not
/// call into kernpak, or drop any of its handles.
pub fn with_queue<T>(device: &Device, work: impl FnOnce(u64) -> T) -> Result<T> {
    let queue = crate::lock(&gpu_of(device)?.queue);
    Ok(work(queue.as_raw()))
}

/// A dense buffer in a `VkBuffer`; [`Buffer::with_strides`] gives other layouts. If owned, the
/// `VkBuffer` is destroyed with it. The memory behind that stays the caller's.
///
/// # Safety
/// `raw` is true, and the range lies within a buffer of this device. Its memory, and the buffer if
/// borrowed, outlive the result, its views and the work that uses them.
pub unsafe fn buffer_from_raw(
    device: &Device,
    raw: RawRange,
    dtype: DType,
    shape: &[usize],
    ownership: Ownership,
) -> Result<Buffer> {
    let (gpu, layout, handle) =
        (gpu_of(device)?, Layout::dense(dtype, shape)?, vk::Buffer::from_raw(raw.buffer));
    if handle.is_null() {
        return Err(Error::invalid("the Vulkan buffer is null"));
    }
    if !raw.offset.is_multiple_of(dtype.bytes().into()) {
        return Err(Error::invalid(format!("the offset {} is not aligned for {dtype}", raw.offset)));
    }
    let address =
        raw.addressable.then(|| gpu.address_of(handle)).flatten().map(|address| address + raw.offset);
    let keep: Keep = match ownership {
        Ownership::Owned => {
            Arc::new(OwnedBuffer { gpu: Arc::clone(gpu), raw: RawBuffer { handle, allocation: None } })
        }
        Ownership::Borrowed => Arc::new(()),
    };
    let span = Span { handle: raw.buffer, start: raw.offset, bytes: layout.bytes };
    Ok(Buffer::new(device, Memory { span, address, keep }, layout))
}

/// Where the buffer's first element is, valid while the buffer is.
pub fn raw_buffer(buffer: &Buffer) -> Result<RawRange> {
    gpu_of(buffer.device())?;
    Ok(RawRange { buffer: buffer.span.handle, offset: buffer.span.start, addressable: buffer.addressable })
}

/// A point on a timeline.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct RawEvent {
    /// The `VkSemaphore`.
    pub semaphore: u64,
    /// The value that it reaches.
    pub value: u64,
}

/// What the event stands for, valid while the event is.
pub fn raw_event(event: &Event) -> Result<RawEvent> {
    let point = downcast::<Point>(&*event.marker)?;
    Ok(RawEvent { semaphore: point.timeline.handle.as_raw(), value: point.value })
}

/// An executable program around a `VkShaderModule`. Vulkan tells nothing of a module, so its kernels
/// are read from `spirv`.
///
/// # Safety
/// `module` was made on this device from `spirv`, and the caller vouches for that code. If borrowed,
/// it outlives the program and its kernels.
pub unsafe fn program_from_raw(
    device: &Device,
    module: u64,
    spirv: &[u8],
    ownership: Ownership,
) -> Result<Program> {
    if module == 0 {
        return Err(Error::invalid("the Vulkan shader module is null"));
    }
    let shader = Arc::new(Shader::new(gpu_of(device)?, Binary { spirv: spirv.into(), ..Binary::default() }));
    *crate::lock(&shader.module) = vk::ShaderModule::from_raw(module);
    let program = Program::adopt(device, Arc::clone(&shader) as _)?;
    shader.owns_module.store(ownership == Ownership::Owned, std::sync::atomic::Ordering::Relaxed);
    Ok(program)
}

/// The `VkShaderModule` of an executable program, valid while the program is. It does not hold the
/// program's constants.
pub fn raw_module(program: &Program, device: &Device) -> Result<u64> {
    Ok(downcast::<Shader>(program.image(device)?)?.handle()?.as_raw())
}

/// A kernel's handles.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct RawPipeline {
    /// The `VkPipeline`.
    pub pipeline: u64,
    /// Its `VkPipelineLayout`.
    pub layout: u64,
}

/// Those of the kernel's first variant for `device`, valid while the kernel is.
pub fn raw_pipeline(kernel: &Kernel, device: &Device) -> Result<RawPipeline> {
    let function = kernel.function(device)?;
    let pipeline = downcast::<Pipeline>(&*function)?;
    Ok(RawPipeline { pipeline: pipeline.handle.as_raw(), layout: pipeline.layout.as_raw() })
}
