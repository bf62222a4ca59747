//! How much memory the process uses, on the host and on a device.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicU64, Ordering};

use ash::vk::{self, Handle};
use kernpak::{Backend, Device};
use kernpak_conformance::{cuda, vulkan};

#[derive(Clone, Copy)]
pub struct Gauge {
    pub name: &'static str,
    /// Bytes, if they can be told.
    pub read: fn(&Device) -> Option<u64>,
    /// The growth that is still flat: pools keep the size of their busiest moment.
    pub slack: u64,
}

pub const GAUGES: [Gauge; 4] = [
    Gauge { name: "resident", read: resident, slack: 16 << 20 },
    Gauge { name: "all heap", read: heap, slack: 4 << 20 },
    Gauge { name: "our heap", read: |_| Some(LIVE_BYTES.load(Ordering::Relaxed)), slack: 256 << 10 },
    Gauge { name: "device", read: on_device, slack: 8 << 20 },
];

/// What Rust code has allocated, and so no driver.
static LIVE_BYTES: AtomicU64 = AtomicU64::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: it passes each call on to the system's allocator. The trait's other method calls these.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE_BYTES.fetch_add(layout.size() as u64, Ordering::Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        LIVE_BYTES.fetch_add(layout.size() as u64, Ordering::Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size() as u64, Ordering::Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn resident(_: &Device) -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}

/// What `malloc` has handed out, to drivers too.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn heap(_: &Device) -> Option<u64> {
    #[repr(C)]
    struct Totals([usize; 10]);
    // SAFETY: this is its type in glibc.
    unsafe extern "C" {
        safe fn mallinfo2() -> Totals;
    }
    let Totals([_, _, _, _, mapped, _, _, in_arenas, ..]) = mallinfo2();
    Some((mapped + in_arenas) as u64)
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn heap(_: &Device) -> Option<u64> {
    None
}

fn on_device(device: &Device) -> Option<u64> {
    match device.backend() {
        Backend::Cuda if cuda::exports("cuMemGetInfo_v2") => on_cuda(device),
        Backend::Vulkan => on_vulkan(device),
        _ => None,
    }
}

/// Other processes on the GPU count too.
fn on_cuda(device: &Device) -> Option<u64> {
    let (_current, mut free, mut total) = (cuda::Current::of(device).ok()?, 0, 0);
    // SAFETY: both are valid places to write.
    unsafe { cuda::cuMemGetInfo_v2(&mut free, &mut total) };
    Some((total - free) as u64)
}

fn on_vulkan(device: &Device) -> Option<u64> {
    let bound = vulkan::Bound::of(device).ok()?;
    let physical = vk::PhysicalDevice::from_raw(bound.raw.physical_device);
    // SAFETY: `device` keeps both alive.
    let offered = unsafe { bound.instance.enumerate_device_extension_properties(physical) }.ok()?;
    offered.iter().find(|found| found.extension_name_as_c_str() == Ok(ash::ext::memory_budget::NAME))?;
    let mut budget = vk::PhysicalDeviceMemoryBudgetPropertiesEXT::default();
    let mut properties = vk::PhysicalDeviceMemoryProperties2::default().push_next(&mut budget);
    // SAFETY: as above, and the device knows the chained struct.
    unsafe { bound.instance.get_physical_device_memory_properties2(physical, &mut properties) };
    Some(budget.heap_usage.iter().sum())
}
