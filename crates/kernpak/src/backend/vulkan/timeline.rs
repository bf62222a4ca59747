//! A stream's timeline semaphore, and points on it.

use std::sync::Arc;
use std::time::Duration;

use ash::vk;

use super::gpu::Gpu;
use crate::backend::{Marker, Wait, downcast};
use crate::{Error, Result, lock};

/// Counts a stream's finished submissions.
pub(super) struct Timeline {
    gpu: Arc<Gpu>,
    pub handle: vk::Semaphore,
}

impl Timeline {
    /// It may have counted for an earlier stream, and so start at any value.
    pub fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        if let Some(handle) = lock(&gpu.spare_timelines).pop() {
            return Ok(Self { handle, gpu: Arc::clone(gpu) });
        }
        let mut kind = vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        // SAFETY: timeline semaphores are enabled on every device that we use.
        let handle = gpu.call("vkCreateSemaphore", |device| unsafe {
            device.create_semaphore(&vk::SemaphoreCreateInfo::default().push_next(&mut kind), None)
        })?;
        Ok(Self { handle, gpu: Arc::clone(gpu) })
    }

    pub fn reached(&self) -> Result<u64> {
        // SAFETY: the semaphore lives as long as `self`.
        self.gpu.call("vkGetSemaphoreCounterValue", |device| unsafe {
            device.get_semaphore_counter_value(self.handle)
        })
    }

    /// `value` has been submitted.
    pub fn wait(&self, value: u64) -> Result<()> {
        let (handles, values) = ([self.handle], [value]);
        let info = vk::SemaphoreWaitInfo::default().semaphores(&handles).values(&values);
        // SAFETY: the semaphore lives as long as `self`.
        self.gpu.call("vkWaitSemaphores", |device| unsafe { device.wait_semaphores(&info, u64::MAX) })
    }
}

impl Drop for Timeline {
    fn drop(&mut self) {
        lock(&self.gpu.spare_timelines).push(self.handle);
    }
}

/// A place for one reading of the device's clock.
pub(super) struct Timestamp {
    gpu: Arc<Gpu>,
    pool: vk::QueryPool,
}

impl Timestamp {
    /// Records the reading into `commands`, whose recorder must hold the result.
    pub fn record(gpu: &Arc<Gpu>, commands: vk::CommandBuffer) -> Result<Self> {
        if gpu.timestamp_bits == 0 {
            return Err(Error::unsupported("the device's queue has no timestamps"));
        }
        let info = vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(1);
        // SAFETY: `commands` is being recorded, and the query is reset before it is written.
        unsafe {
            let pool = gpu.call("vkCreateQueryPool", |device| device.create_query_pool(&info, None))?;
            gpu.device.cmd_reset_query_pool(commands, pool, 0, 1);
            gpu.device.cmd_write_timestamp(commands, vk::PipelineStageFlags::BOTTOM_OF_PIPE, pool, 0);
            Ok(Self { gpu: Arc::clone(gpu), pool })
        }
    }

    fn ticks(&self) -> Result<u64> {
        let (mut ticks, flags) = ([0_u64], vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT);
        // SAFETY: the query's submission has finished, and `ticks` has room for its one result.
        self.gpu.call("vkGetQueryPoolResults", |device| unsafe {
            device.get_query_pool_results(self.pool, 0, &mut ticks, flags)
        })?;
        Ok(ticks[0])
    }
}

impl Drop for Timestamp {
    fn drop(&mut self) {
        // SAFETY: the recorder that writes it holds it until that has finished.
        self.gpu.release(|device| unsafe { device.destroy_query_pool(self.pool, None) });
    }
}

/// The end of a submission.
pub(super) struct Point {
    pub timeline: Arc<Timeline>,
    pub value: u64,
    pub timestamp: Option<Arc<Timestamp>>,
}

impl Wait for Point {
    fn wait(&self) -> Result<()> {
        self.timeline.wait(self.value)
    }
}

impl Marker for Point {
    fn is_reached(&self) -> Result<bool> {
        Ok(self.timeline.reached()? >= self.value)
    }

    fn since(&self, earlier: &dyn Marker) -> Result<Option<Duration>> {
        let (Some(end), Some(start)) = (&self.timestamp, &downcast::<Self>(earlier)?.timestamp) else {
            return Ok(None);
        };
        // The clock wraps at its width, so the difference is signed at that width.
        let unused = 64 - end.gpu.timestamp_bits.min(64);
        let ticks = (end.ticks()?.wrapping_sub(start.ticks()?) << unused) as i64 >> unused;
        Ok(Duration::try_from_secs_f64(
            ticks as f64 * f64::from(end.gpu.physical.limits.timestamp_period) / 1e9,
        )
        .ok())
    }
}
