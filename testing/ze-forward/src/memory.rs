//! Allocations. Every kind is ordinary process memory; the kind is only remembered.

use std::alloc::{self, Layout};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use crate::abi::{DeviceMemAllocDesc, HostMemAllocDesc, MemoryAllocationProperties};
use crate::context::Context;
use crate::device::{Device, MAX_ALLOCATION, MEMORY};
use crate::handles::{Handle, Usage};
use crate::lock;
use crate::pointers::{In, Out};
use crate::status::{
    INVALID_ARGUMENT, OUT_OF_DEVICE_MEMORY, OUT_OF_HOST_MEMORY, Result, UNSUPPORTED_ALIGNMENT, require,
};

/// The alignment of `long16`, the widest type.
const LEAST_ALIGNMENT: usize = 128;
/// New memory is not zero on a GPU either. Past this length, poisoning would only cost time.
const POISONED: usize = 1 << 20;

#[derive(Clone, Copy)]
enum Kind {
    Host = 1,
    Device = 2,
    Shared = 3,
}

struct Allocation {
    base: usize,
    size: usize,
    id: u64,
    kind: Kind,
    device: Handle<Device>,
    /// None for a module's global, which the OpenCL runtime owns.
    layout: Option<Layout>,
    usage: Arc<Usage>,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let Some(layout) = self.layout else { return };
        // SAFETY: `allocate` got this address with this layout, and no command uses it any more:
        // `free` checks that, and a queue keeps its context alive.
        unsafe { alloc::dealloc(self.base as *mut u8, layout) };
        if let Ok(Some(device)) = self.device.optional() {
            device.allocated.fetch_sub(self.size, SeqCst);
        }
    }
}

fn next_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, SeqCst)
}

/// A context's allocations, by address.
#[derive(Default)]
pub struct Allocations(Mutex<BTreeMap<usize, Allocation>>);

impl Allocations {
    /// Looks at the allocation that holds `address`, or that ends less than `slack` bytes before it.
    fn inspect<T>(&self, address: usize, slack: usize, look: impl FnOnce(&Allocation) -> T) -> Option<T> {
        let all = lock(&self.0);
        let (_, nearest) = all.range(..=address).next_back()?;
        (address - nearest.base < nearest.size + slack).then(|| look(nearest))
    }

    /// The allocation that holds the range, or `None` for pageable memory.
    pub fn holding(&self, address: usize, size: usize) -> Result<Option<Arc<Usage>>> {
        require!(address != 0, INVALID_NULL_POINTER, "the address is null");
        let check = |found: &Allocation| {
            let room = found.base + found.size - address;
            require!(
                size <= room,
                INVALID_SIZE,
                "{size} bytes at {address:#x}, where only {room} are allocated"
            );
            Ok(found.usage.clone())
        };
        // An empty range may sit at the very end.
        self.inspect(address, usize::from(size == 0), check).transpose()
    }

    /// The allocation that holds the range, which must not be pageable.
    pub fn owning(&self, address: usize, size: usize) -> Result<Arc<Usage>> {
        self.holding(address, size)?.ok_or_else(|| unknown(address))
    }

    pub fn add_global(&self, base: usize, size: usize, device: Handle<Device>, usage: Arc<Usage>) {
        let global =
            Allocation { base, size, id: next_id(), kind: Kind::Device, device, layout: None, usage };
        lock(&self.0).entry(base).or_insert(global);
    }

    pub fn remove_globals(&self, usage: &Arc<Usage>) {
        lock(&self.0).retain(|_, allocation| !Arc::ptr_eq(&allocation.usage, usage));
    }
}

fn unknown(address: usize) -> crate::status::Code {
    INVALID_ARGUMENT.because(format_args!("{address:#x} is not allocated in this context"))
}

fn allocate(
    context: Handle<Context>,
    kind: Kind,
    device: Handle<Device>,
    size: usize,
    alignment: usize,
    out: Out<usize>,
) -> Result {
    let context = context.get()?;
    out.set(0)?;
    require!((1..=MAX_ALLOCATION).contains(&size), UNSUPPORTED_SIZE, "an allocation of {size} bytes");
    require!(alignment == 0 || alignment.is_power_of_two(), UNSUPPORTED_ALIGNMENT, "alignment {alignment}");
    let layout =
        Layout::from_size_align(size, alignment.max(LEAST_ALIGNMENT)).map_err(|_| UNSUPPORTED_ALIGNMENT)?;
    let owner = device.optional()?;
    if owner.is_some() {
        context.member(device)?;
    }
    // SAFETY: the size is not zero.
    let start = unsafe { alloc::alloc(layout) };
    if start.is_null() {
        return Err(if owner.is_some() { OUT_OF_DEVICE_MEMORY } else { OUT_OF_HOST_MEMORY });
    }
    let base = start as usize;
    let allocation =
        Allocation { base, size, id: next_id(), kind, device, layout: Some(layout), usage: Arc::default() };
    let taken = owner.map_or(0, |owner| owner.allocated.fetch_add(size, SeqCst));
    require!(
        taken + size <= MEMORY,
        OUT_OF_DEVICE_MEMORY,
        "{size} bytes more, with {taken} of {MEMORY} taken"
    );
    // SAFETY: these bytes were just allocated.
    unsafe { start.write_bytes(0xcd, size.min(POISONED)) };
    lock(&context.allocations.0).insert(base, allocation);
    out.set(base)
}

pub extern "C" fn allocate_device(
    context: Handle<Context>,
    desc: In<DeviceMemAllocDesc>,
    size: usize,
    alignment: usize,
    device: Handle<Device>,
    out: Out<usize>,
) -> Result {
    device.get()?;
    require!(desc.descriptor()?.ordinal == 0, INVALID_ARGUMENT, "the device has one memory");
    allocate(context, Kind::Device, device, size, alignment, out)
}

pub extern "C" fn allocate_host(
    context: Handle<Context>,
    desc: In<HostMemAllocDesc>,
    size: usize,
    alignment: usize,
    out: Out<usize>,
) -> Result {
    desc.descriptor()?;
    allocate(context, Kind::Host, Handle::NULL, size, alignment, out)
}

pub extern "C" fn allocate_shared(
    context: Handle<Context>,
    on_device: In<DeviceMemAllocDesc>,
    on_host: In<HostMemAllocDesc>,
    size: usize,
    alignment: usize,
    device: Handle<Device>,
    out: Out<usize>,
) -> Result {
    on_device.descriptor()?;
    on_host.descriptor()?;
    allocate(context, Kind::Shared, device, size, alignment, out)
}

pub extern "C" fn free(context: Handle<Context>, address: usize) -> Result {
    let context = context.get()?;
    let mut all = lock(&context.allocations.0);
    let found = all.get(&address).filter(|found| found.layout.is_some()).ok_or_else(|| unknown(address))?;
    found.usage.retire(&context, "zeMemFree")?;
    let freed = all.remove(&address);
    // Unmapping is slow, so other threads get the lock first.
    drop(all);
    drop(freed);
    Ok(())
}

pub extern "C" fn properties(
    context: Handle<Context>,
    address: usize,
    mut out: Out<MemoryAllocationProperties>,
    device: Out<Handle<Device>>,
) -> Result {
    let out = out.properties()?;
    let owner = context.get()?.allocations.inspect(address, 0, |found| {
        (out.r#type, out.id, out.pageSize) = (found.kind as u32, found.id, 4096);
        found.device
    });
    device.set_optional(owner.unwrap_or(Handle::NULL));
    Ok(())
}

pub extern "C" fn address_range(
    context: Handle<Context>,
    address: usize,
    base: Out<usize>,
    size: Out<usize>,
) -> Result {
    let report = |found: &Allocation| {
        base.set_optional(found.base);
        size.set_optional(found.size);
    };
    context.get()?.allocations.inspect(address, 0, report).ok_or_else(|| unknown(address))
}

/// Memory is always resident, so making it so and evicting it only check their arguments.
pub extern "C" fn set_residency(
    context: Handle<Context>,
    device: Handle<Device>,
    address: usize,
    size: usize,
) -> Result {
    let context = context.get()?;
    context.member(device)?;
    context.allocations.owning(address, size).map(drop)
}
