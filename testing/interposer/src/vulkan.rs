//! The Vulkan calls that can fail or that destroy something. The others go straight to the loader.

use std::ffi::{CStr, c_char};
use std::sync::LazyLock;

use crate::forward::{Api, fallible, real};
use crate::ledger;

static API: Api = Api { loader: LazyLock::new(|| Api::open("libvulkan.so.1")), device_lost: -4, drain };

fn drain() {
    let devices = ledger::lock().alive("device");
    for (device, _) in devices {
        // SAFETY: it is alive, and a test that loses a device has no other thread on its queue.
        unsafe { real!(vkDeviceWaitIdle(device)) };
    }
}

fallible! {
    vkEnumerateInstanceVersion(version);
    vkCreateInstance(info, allocator, out) => instance(out, 0);
    vkEnumeratePhysicalDevices(instance, count, devices);
    vkEnumerateDeviceExtensionProperties(physical, layer, count, extensions);
    vkCreateDevice(physical, info, allocator, out) => device(out, physical);

    vkAllocateMemory(device, info, allocator, out) => memory(out, device);
    vkMapMemory(device, memory, offset, size, flags, pointer);
    vkCreateBuffer(device, info, allocator, out) => buffer(out, device);
    vkBindBufferMemory(device, buffer, memory, offset);

    vkCreateShaderModule(device, info, allocator, out) => module(out, device);
    vkCreateDescriptorSetLayout(device, info, allocator, out) => set_layout(out, device);
    vkCreatePipelineLayout(device, info, allocator, out) => pipeline_layout(out, device);
    vkCreatePipelineCache(device, info, allocator, out) => pipeline_cache(out, device);
    vkGetPipelineCacheData(device, cache, size, data);
    vkCreateComputePipelines(device, cache, count, infos, allocator, out) => pipeline(out, device);

    vkCreateDescriptorPool(device, info, allocator, out) => descriptor_pool(out, device);
    vkResetDescriptorPool(device, pool, flags);
    vkAllocateDescriptorSets(device, info, sets);
    vkCreateCommandPool(device, info, allocator, out) => command_pool(out, device);
    vkResetCommandPool(device, pool, flags);
    vkAllocateCommandBuffers(device, info, buffers);
    vkBeginCommandBuffer(buffer, info);
    vkEndCommandBuffer(buffer);

    vkQueueSubmit(queue, count, submissions, fence);
    vkQueueWaitIdle(queue);
    vkCreateSemaphore(device, info, allocator, out) => semaphore(out, device);
    vkGetSemaphoreCounterValue(device, semaphore, value);
    vkWaitSemaphores(device, info, timeout);
    vkCreateQueryPool(device, info, allocator, out) => query_pool(out, device);
    vkGetQueryPoolResults(device, pool, first, count, size, data, stride, flags);
}

macro_rules! releases {
    ($($name:ident($($owner:ident)?; $kind:ident);)*) => {
        $(
            #[allow(non_snake_case)]
            unsafe extern "C" fn $name($($owner: usize,)? handle: usize, allocator: usize) {
                ledger::lock().remove(stringify!($kind), handle);
                // SAFETY: these are the caller's arguments for this very call.
                unsafe { real!($name($($owner,)? handle, allocator)) };
            }
        )*

        const RELEASES: &[(&str, *const ())] = &[$((stringify!($name), $name as _)),*];
    };
}

releases! {
    vkDestroyInstance(; instance);
    vkDestroyDevice(; device);
    vkFreeMemory(device; memory);
    vkDestroyBuffer(device; buffer);
    vkDestroyShaderModule(device; module);
    vkDestroyDescriptorSetLayout(device; set_layout);
    vkDestroyPipelineLayout(device; pipeline_layout);
    vkDestroyPipelineCache(device; pipeline_cache);
    vkDestroyPipeline(device; pipeline);
    vkDestroyDescriptorPool(device; descriptor_pool);
    vkDestroyCommandPool(device; command_pool);
    vkDestroySemaphore(device; semaphore);
    vkDestroyQueryPool(device; query_pool);
}

/// # Safety
/// As for the loader's function `resolver`.
unsafe fn resolve(resolver: &str, handle: usize, name: *const c_char) -> *const () {
    // SAFETY: the caller's promise.
    let (theirs, name) = unsafe {
        let resolver = API.real::<unsafe extern "C" fn(usize, *const c_char) -> *const ()>(resolver);
        (resolver(handle, name), CStr::from_ptr(name).to_string_lossy())
    };
    ledger::lock().report.resolved.insert(name.to_string());
    let resolvers = [("vkGetDeviceProcAddr", get_device_proc_addr as _)];
    let ours = FALLIBLE.iter().chain(RELEASES).chain(&resolvers).find(|(known, _)| *known == name);
    ours.filter(|_| !theirs.is_null()).map_or(theirs, |(_, function)| *function)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn vkGetInstanceProcAddr(instance: usize, name: *const c_char) -> *const () {
    // SAFETY: these are the caller's arguments for this very call.
    unsafe { resolve("vkGetInstanceProcAddr", instance, name) }
}

unsafe extern "C" fn get_device_proc_addr(device: usize, name: *const c_char) -> *const () {
    // SAFETY: as above.
    unsafe { resolve("vkGetDeviceProcAddr", device, name) }
}
