//! Vulkan, as an application that uses it beside kernpak would call it.

use std::sync::LazyLock;

use ash::vk::{self, Handle};
use kernpak::Device;
use kernpak::vulkan::{GetInstanceProcAddr, RawDevice};
use libloading::Library;

use crate::Outcome;

fn entry_point<F: Copy>() -> F {
    static LOADER: LazyLock<Library> = LazyLock::new(|| {
        let system = if cfg!(windows) { "vulkan-1.dll" } else { "libvulkan.so.1" };
        let name = std::env::var_os("KERNPAK_VULKAN_LIBRARY").unwrap_or(system.into());
        // SAFETY: it is the loader that kernpak has loaded.
        unsafe { Library::new(name) }.expect("a Vulkan loader")
    });
    // SAFETY: both callers name this symbol's type, and the library stays open.
    *unsafe { LOADER.get("vkGetInstanceProcAddr") }.expect("the loader's entry point")
}

/// The loader's `vkGetInstanceProcAddr`.
pub fn loader() -> GetInstanceProcAddr {
    entry_point()
}

fn entry() -> ash::Entry {
    // SAFETY: the function is the loader's.
    unsafe { ash::Entry::from_static_fn(ash::StaticFn { get_instance_proc_addr: entry_point() }) }
}

/// A logical device with ash's bindings. It destroys nothing by itself.
pub struct Bound {
    /// Its handles, as kernpak takes and gives them.
    pub raw: RawDevice,
    /// Its instance.
    pub instance: ash::Instance,
    /// The device.
    pub device: ash::Device,
}

impl Bound {
    /// The handles behind one of kernpak's devices, valid while that is.
    pub fn of(device: &Device) -> Outcome<Self> {
        let raw = kernpak::vulkan::raw_device(device)?;
        // SAFETY: the handles are alive, and of this loader.
        unsafe {
            let instance = ash::Instance::load(entry().static_fn(), vk::Instance::from_raw(raw.instance));
            let device = ash::Device::load(instance.fp_v1_0(), vk::Device::from_raw(raw.device));
            Ok(Self { raw, instance, device })
        }
    }

    /// A new Vulkan 1.2 instance and device on the hardware of `like`, with only timeline semaphores enabled.
    pub fn create(like: &Device) -> Outcome<Self> {
        let theirs = Self::of(like)?;
        let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_2);
        let family = theirs.raw.queue_family;
        let queues =
            [vk::DeviceQueueCreateInfo::default().queue_family_index(family).queue_priorities(&[1.0])];
        let mut features = vk::PhysicalDeviceVulkan12Features::default().timeline_semaphore(true);
        let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues).push_next(&mut features);
        // SAFETY: each handle goes with its own instance, and this hardware has that family and feature.
        unsafe {
            let instance = entry()
                .create_instance(&vk::InstanceCreateInfo::default().application_info(&application), None)?;
            let name = theirs.instance.get_physical_device_properties(theirs.physical()).device_name;
            let mut all = instance.enumerate_physical_devices()?.into_iter();
            let physical =
                all.find(|found| instance.get_physical_device_properties(*found).device_name == name);
            let physical = physical.ok_or("the new instance lacks the device")?;
            let device = instance.create_device(physical, &info, None)?;
            let mut raw = RawDevice::default();
            (raw.instance, raw.physical_device) = (instance.handle().as_raw(), physical.as_raw());
            (raw.device, raw.queue) = (device.handle().as_raw(), device.get_device_queue(family, 0).as_raw());
            (raw.queue_family, raw.minor_version) = (family, 2);
            raw.enabled = vec!["timelineSemaphore".into()];
            Ok(Self { raw, instance, device })
        }
    }

    fn physical(&self) -> vk::PhysicalDevice {
        vk::PhysicalDevice::from_raw(self.raw.physical_device)
    }

    /// Destroys the device and its instance. The validation layer reports anything left on them.
    ///
    /// # Safety
    /// They came from [`create`](Self::create), and nothing uses them any more.
    pub unsafe fn destroy(self) {
        // SAFETY: the caller's promise.
        unsafe {
            self.device.destroy_device(None);
            self.instance.destroy_instance(None);
        }
    }

    /// A storage buffer in coherent host memory, holding `words`.
    pub fn buffer(&self, words: &[u32]) -> Outcome<Mapped> {
        use vk::{BufferUsageFlags as Usage, MemoryPropertyFlags as Memory};
        let usage = Usage::STORAGE_BUFFER | Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
        let info = vk::BufferCreateInfo::default().size(size_of_val(words) as u64).usage(usage);
        // SAFETY: the memory meets the buffer's requirements, and so holds `words`.
        unsafe {
            let buffer = self.device.create_buffer(&info, None)?;
            let needs = self.device.get_buffer_memory_requirements(buffer);
            let types = self.instance.get_physical_device_memory_properties(self.physical()).memory_types;
            let suits = |index: &u32| {
                let flags = types[*index as usize].property_flags;
                needs.memory_type_bits >> index & 1 == 1
                    && flags.contains(Memory::HOST_VISIBLE | Memory::HOST_COHERENT)
            };
            let index = (0..32).find(suits).ok_or("the device has no coherent memory")?;
            let info = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(index);
            let memory = self.device.allocate_memory(&info, None)?;
            self.device.bind_buffer_memory(buffer, memory, 0)?;
            let start = self.device.map_memory(memory, 0, vk::WHOLE_SIZE, Default::default())?.cast::<u32>();
            start.copy_from(words.as_ptr(), words.len());
            Ok(Mapped { buffer, memory, words: std::ptr::slice_from_raw_parts(start, words.len()) })
        }
    }

    /// Records commands, runs them after a value of a timeline semaphore, and waits until the host
    /// can read what they wrote.
    ///
    /// # Safety
    /// The commands are valid, the semaphore is alive, and nothing else uses the queue meanwhile.
    pub unsafe fn run(
        &self,
        after: kernpak::vulkan::RawEvent,
        record: impl FnOnce(vk::CommandBuffer),
    ) -> Outcome {
        use vk::{AccessFlags as Access, PipelineStageFlags as Stage};
        let (device, queue) = (&self.device, vk::Queue::from_raw(self.raw.queue));
        let (semaphores, values) = ([vk::Semaphore::from_raw(after.semaphore)], [after.value]);
        let to_host = [vk::MemoryBarrier::default()
            .src_access_mask(Access::MEMORY_WRITE)
            .dst_access_mask(Access::HOST_READ)];
        // SAFETY: the caller's promise, and the pool outlives its submission.
        unsafe {
            let info = vk::CommandPoolCreateInfo::default().queue_family_index(self.raw.queue_family);
            let pool = device.create_command_pool(&info, None)?;
            let info = vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
            let commands = device.allocate_command_buffers(&info)?;
            device.begin_command_buffer(commands[0], &Default::default())?;
            record(commands[0]);
            let flags = vk::DependencyFlags::empty();
            device.cmd_pipeline_barrier(
                commands[0],
                Stage::ALL_COMMANDS,
                Stage::HOST,
                flags,
                &to_host,
                &[],
                &[],
            );
            device.end_command_buffer(commands[0])?;
            let mut timeline = vk::TimelineSemaphoreSubmitInfo::default().wait_semaphore_values(&values);
            let submission = vk::SubmitInfo::default()
                .wait_semaphores(&semaphores)
                .wait_dst_stage_mask(&[Stage::ALL_COMMANDS])
                .command_buffers(&commands)
                .push_next(&mut timeline);
            device.queue_submit(queue, &[submission], vk::Fence::null())?;
            device.queue_wait_idle(queue)?;
            device.destroy_command_pool(pool, None);
        }
        Ok(())
    }
}

/// A buffer of the application's, with its memory.
#[derive(Debug)]
pub struct Mapped {
    /// The buffer.
    pub buffer: vk::Buffer,
    /// Its memory.
    pub memory: vk::DeviceMemory,
    /// Where the host sees that.
    pub words: *const [u32],
}
