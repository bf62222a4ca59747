//! Events, the pools that they return to, and the device's clock.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::api::{Code, Handle, call, raw_call};
use super::context::{Context, Side};
use super::types::*;
use crate::backend::{Marker, Ownership, Wait, downcast, insist};
use crate::{Result, lock};

const EVENTS_IN_A_POOL: u32 = 64;
/// A cache line for each timestamp, since the device may write a whole one back.
const TIMESTAMP_STRIDE: u64 = 64;

/// An event, and host memory for the device to write its clock to.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub event: Handle,
    pub timestamp: Handle,
}

/// A context's events. Pools are costly to make, so they stay until the context goes.
#[derive(Default)]
pub(super) struct EventPools {
    pools: Vec<Handle>,
    timestamps: Vec<Handle>,
    events: Vec<Handle>,
    /// Not signalled, and known to no command list.
    free: Vec<Slot>,
}

impl EventPools {
    fn take(&mut self, context: &Context) -> Result<Slot> {
        if let Some(slot) = self.free.pop() {
            return Ok(slot);
        }
        let (api, made) = (&context.api, self.events.len() as u32);
        let (pool, index) = ((made / EVENTS_IN_A_POOL) as usize, made % EVENTS_IN_A_POOL);
        if pool == self.timestamps.len() {
            self.timestamps
                .push(context.allocate(Side::Host, u64::from(EVENTS_IN_A_POOL) * TIMESTAMP_STRIDE)?);
        }
        let mut handle = Handle::NULL;
        if pool == self.pools.len() {
            let desc = EventPoolDesc {
                flags: EVENT_POOL_FLAG_HOST_VISIBLE,
                count: EVENTS_IN_A_POOL,
                ..Default::default()
            };
            // SAFETY: one device is listed, and `handle` is a valid place to write.
            unsafe {
                call!(api, zeEventPoolCreate(context.handle, &desc, 1, &context.hardware.device, &mut handle))
            }?;
            self.pools.push(handle);
        }
        // This scope flushes the device's caches, so that the host and other queues see what came before.
        let desc = EventDesc {
            index,
            signal: EVENT_SCOPE_FLAG_HOST,
            wait: EVENT_SCOPE_FLAG_HOST,
            ..Default::default()
        };
        // SAFETY: no event has that index yet, and `handle` is a valid place to write.
        unsafe { call!(api, zeEventCreate(self.pools[pool], &desc, &mut handle)) }?;
        self.events.push(handle);
        let timestamp = Handle::at(self.timestamps[pool].0 as u64 + u64::from(index) * TIMESTAMP_STRIDE);
        Ok(Slot { event: handle, timestamp })
    }

    pub fn destroy(&mut self, context: &Context) {
        let api = &context.api;
        // SAFETY: each event and queue holds the context, so none is left to use these.
        unsafe {
            self.events.drain(..).for_each(|event| _ = call!(api, zeEventDestroy(event)));
            self.pools.drain(..).for_each(|pool| _ = call!(api, zeEventPoolDestroy(pool)));
            self.timestamps.drain(..).for_each(|memory| _ = call!(api, zeMemFree(context.handle, memory)));
        }
    }
}

/// The queue that signals it and each that waits for it hold it until they have passed that point,
/// so that it is safe to reset when it is dropped.
pub(super) struct ZeEvent {
    context: Arc<Context>,
    pub slot: Slot,
    made: Instant,
    /// `None` for one of the context's own.
    foreign: Option<Ownership>,
}

impl ZeEvent {
    pub fn new(context: &Arc<Context>) -> Result<Self> {
        let slot = lock(&context.events).take(context)?;
        Ok(Self { context: Arc::clone(context), slot, made: Instant::now(), foreign: None })
    }

    pub fn foreign(context: &Arc<Context>, event: Handle, ownership: Ownership) -> Self {
        let slot = Slot { event, timestamp: Handle::NULL };
        Self { context: Arc::clone(context), slot, made: Instant::now(), foreign: Some(ownership) }
    }

    fn ticks(&self) -> u64 {
        // SAFETY: only a timed event that has been reached is asked, so the device has written its slot.
        unsafe { self.slot.timestamp.0.cast::<u64>().read_volatile() }
    }
}

impl Drop for ZeEvent {
    fn drop(&mut self) {
        let (api, event) = (&self.context.api, self.slot.event);
        match self.foreign {
            // SAFETY: no queue refers to it any more. If it cannot be reset, it is not used again.
            None if unsafe { call!(api, zeEventHostReset(event)) }.is_ok() => {
                lock(&self.context.events).free.push(self.slot);
            }
            Some(Ownership::Owned) => {
                insist(|| self.wait());
                // SAFETY: we own it, and whatever signals it is done with it.
                _ = unsafe { call!(api, zeEventDestroy(event)) }
            }
            _ => {}
        }
    }
}

impl Wait for ZeEvent {
    fn wait(&self) -> Result<()> {
        // SAFETY: the event lives as long as `self`.
        unsafe { call!(self.context.api, zeEventHostSynchronize(self.slot.event, u64::MAX)) }
    }
}

impl Marker for ZeEvent {
    fn is_reached(&self) -> Result<bool> {
        // SAFETY: the event lives as long as `self`.
        match unsafe { raw_call!(self.context.api, zeEventQueryStatus(self.slot.event)) }? {
            Code::NOT_READY => Ok(false),
            code => code.check("zeEventQueryStatus").map(|()| true),
        }
    }

    fn since(&self, earlier: &dyn Marker) -> Result<Option<Duration>> {
        let earlier = downcast::<Self>(earlier)?;
        let apart = |a: &Self, b: &Self| a.made.saturating_duration_since(b.made).as_secs_f64();
        let on_host = apart(self, earlier) - apart(earlier, self);
        Ok(self.context.hardware.clock.between(
            earlier.ticks(),
            self.ticks(),
            on_host,
            earlier.made.elapsed().as_secs_f64(),
        ))
    }
}

/// A device's timer. One of 32 bits wraps around every few minutes.
#[derive(Clone, Copy)]
pub(super) struct Clock {
    hertz: f64,
    mask: u64,
}

impl Clock {
    pub fn new(hertz: f64, valid_bits: u32) -> Self {
        Self { hertz, mask: if (1..64).contains(&valid_bits) { (1 << valid_bits) - 1 } else { u64::MAX } }
    }

    /// The time from one reading to another, unless it is negative. The seconds between their
    /// enqueueing, and those since the first's, tell how often the timer has wrapped around.
    fn between(self, first: u64, second: u64, on_host: f64, so_far: f64) -> Option<Duration> {
        let (ticks, period) = ((second.wrapping_sub(first) & self.mask) as f64, self.mask as f64 + 1.0);
        let nearest = ((on_host * self.hertz - ticks) / period).round();
        // Long work can be enqueued in an instant, and would otherwise look like a step back.
        let wraps = if on_host >= 0.0 && ticks <= so_far * self.hertz { nearest.max(0.0) } else { nearest };
        (wraps >= 0.0)
            .then(|| Duration::try_from_secs_f64((ticks + wraps * period) / self.hertz).ok())
            .flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_survives_the_timer_wrapping_around() {
        // A turn of this timer takes 64 seconds, and it has junk in its upper bits.
        let seconds = |first, second, on_host| {
            Clock::new(1024.0, 16).between(first, second, on_host, 130.0).map(|time| time.as_secs_f64())
        };
        assert_eq!(seconds(0xab_0000, 0x800, 0.0), Some(2.0));
        assert_eq!(seconds(0xfc00, 0x400, 0.001), Some(2.0));
        assert_eq!(seconds(0, 0x800, 129.0), Some(130.0));
        assert_eq!(seconds(0, 0xc000, 0.001), Some(48.0));
        assert_eq!(seconds(0x800, 0x400, -0.001), None);
        assert_eq!(seconds(7, 7, 0.0), Some(0.0));
        assert_eq!(Clock::new(1e9, 64).between(1 << 60, (1 << 60) - 1, 0.0, 1.0), None);
    }
}
