//! Event pools and events.

use std::collections::BTreeSet;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::abi::{EventDesc, EventPoolDesc, KernelTimestampData, KernelTimestampResult};
use crate::context::Context;
use crate::device::{self, Device, KERNEL_TIMESTAMP_BITS};
use crate::handles::{Handle, Usage};
use crate::lock;
use crate::pointers::{In, Out};
use crate::status::{NOT_READY, Result, require};

const HOST_VISIBLE: u32 = 1;
const IPC: u32 = 2;
const KERNEL_TIMESTAMP: u32 = 4;

/// The timeout that never ends.
pub const FOREVER: u64 = u64::MAX;

/// The state of an event or a fence.
#[derive(Default)]
pub struct Flag {
    /// Once it is set, the ticks at which the command that set it started and ended.
    span: Mutex<Option<[u64; 2]>>,
    changed: Condvar,
    pub usage: Arc<Usage>,
}

impl Flag {
    pub fn set(&self, start: u64) {
        *lock(&self.span) = Some([start, device::ticks()]);
        self.changed.notify_all();
    }

    pub fn clear(&self) {
        *lock(&self.span) = None;
    }

    pub fn wait(&self, nanoseconds: u64) -> Result<[u64; 2]> {
        let timeout = Duration::from_nanos(nanoseconds);
        let waited = self.changed.wait_timeout_while(lock(&self.span), timeout, |span| span.is_none());
        waited.unwrap_or_else(PoisonError::into_inner).0.ok_or(NOT_READY)
    }

    /// Waits as the host does, which also learns of a lost device.
    pub fn synchronize(&self, context: &Context, nanoseconds: u64) -> Result {
        context.status()?;
        self.wait(nanoseconds)?;
        context.status()
    }
}

pub struct Pool {
    pub context: Arc<Context>,
    flags: u32,
    count: u32,
    taken: Mutex<BTreeSet<u32>>,
}

pub struct Event {
    pub pool: Arc<Pool>,
    index: u32,
    pub flag: Arc<Flag>,
}

pub extern "C" fn create_pool(
    context: Handle<Context>,
    desc: In<EventPoolDesc>,
    device_count: u32,
    devices: In<Handle<Device>>,
    out: Out<Handle<Pool>>,
) -> Result {
    let context = context.get()?;
    let &EventPoolDesc { flags, count, .. } = desc.descriptor()?;
    require!(flags <= HOST_VISIBLE | IPC | KERNEL_TIMESTAMP, INVALID_ENUMERATION, "pool flags {flags:#x}");
    require!(flags & IPC == 0, UNSUPPORTED_FEATURE, "events cannot be shared between processes");
    require!(count > 0, INVALID_SIZE, "the pool is empty");
    // SAFETY: `device_count` is the length of `devices`.
    for device in unsafe { devices.slice(device_count as usize) }? {
        context.member(*device)?;
    }
    out.create(Pool { context, flags, count, taken: Mutex::default() })
}

pub extern "C" fn destroy_pool(pool: Handle<Pool>) -> Result {
    pool.destroy(|pool| {
        require!(lock(&pool.taken).is_empty(), HANDLE_OBJECT_IN_USE, "the pool still has events");
        Ok(())
    })
}

pub extern "C" fn create(pool: Handle<Pool>, desc: In<EventDesc>, out: Out<Handle<Event>>) -> Result {
    let pool = pool.get()?;
    let &EventDesc { index, signal, wait, .. } = desc.descriptor()?;
    require!(signal | wait <= 7, INVALID_ENUMERATION, "unknown scope flags");
    require!(index < pool.count, INVALID_ARGUMENT, "event {index} of a pool of {}", pool.count);
    require!(lock(&pool.taken).insert(index), INVALID_ARGUMENT, "event {index} of the pool exists already");
    out.create(Event { pool, index, flag: Arc::default() })
}

pub extern "C" fn destroy(event: Handle<Event>) -> Result {
    event.destroy(|event| {
        event.flag.usage.retire(&event.pool.context, "zeEventDestroy")?;
        lock(&event.pool.taken).remove(&event.index);
        Ok(())
    })
}

fn with_pool_flag(event: Handle<Event>, flag: u32) -> Result<Arc<Event>> {
    let event = event.get()?;
    require!(event.pool.flags & flag != 0, INVALID_SYNCHRONIZATION_OBJECT, "the pool lacks flag {flag:#x}");
    Ok(event)
}

pub extern "C" fn signal(event: Handle<Event>) -> Result {
    with_pool_flag(event, HOST_VISIBLE)?.flag.set(device::ticks());
    Ok(())
}

pub extern "C" fn synchronize(event: Handle<Event>, timeout: u64) -> Result {
    let event = with_pool_flag(event, HOST_VISIBLE)?;
    event.flag.synchronize(&event.pool.context, timeout)
}

pub extern "C" fn query(event: Handle<Event>) -> Result {
    synchronize(event, 0)
}

pub extern "C" fn reset(event: Handle<Event>) -> Result {
    let event = event.get()?;
    // A queue that has yet to see the signal would wait for ever.
    if event.flag.wait(0).is_ok() {
        event.flag.usage.check_idle(&event.pool.context, "zeEventHostReset")?;
    }
    event.flag.clear();
    Ok(())
}

pub extern "C" fn timestamps(event: Handle<Event>, out: Out<KernelTimestampResult>) -> Result {
    let span = with_pool_flag(event, KERNEL_TIMESTAMP)?.flag.wait(0)?;
    let [start, end] = span.map(|ticks| ticks % (1 << KERNEL_TIMESTAMP_BITS));
    let data = || KernelTimestampData { kernelStart: start, kernelEnd: end };
    out.set(KernelTimestampResult { global: data(), context: data() })
}
