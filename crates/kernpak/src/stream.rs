//! Streams: work that runs in order.

use std::fmt;
use std::sync::{Arc, Mutex};

use crate::backend::Queue;
use crate::function::Workbench;
use crate::order::{Lane, Use};
use crate::{Buffer, Device, Error, Result};

/// Work that runs in the order in which it is enqueued.
///
/// Different streams run side by side, except where they use one buffer and either writes it: then
/// the later call waits on the device for the earlier. Dropping a stream lets its work finish.
///
/// If a driver refuses to take a Vulkan stream's work, that work is lost. The stream then gives that error
/// for good, and so does each use of a buffer that the work was to write. Other streams and buffers go on.
pub struct Stream {
    pub(crate) device: Device,
    pub(crate) lane: Arc<Lane>,
    /// Made at its first call of a function. It is locked before the lane.
    pub(crate) bench: Mutex<Option<Box<Workbench>>>,
}

impl Device {
    /// A new stream.
    pub fn stream(&self) -> Result<Stream> {
        Stream::new(self, || self.driver().create_queue())
    }
}

impl Stream {
    pub(crate) fn new(device: &Device, create: impl FnOnce() -> Result<Box<dyn Queue>>) -> Result<Self> {
        Ok(Self {
            lane: device.tracker().open_lane(create)?,
            device: device.clone(),
            bench: Mutex::default(),
        })
    }

    /// The device that it runs on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Enqueues a copy between dense buffers of one type and length that do not overlap.
    pub fn copy(&self, from: &Buffer, to: &Buffer) -> Result<()> {
        check_copy(&self.device, from, to)?;
        self.enqueue([(from, false), (to, true)], |queue| queue.copy(from.span, to.span))
    }

    /// Enqueues setting every byte of a dense buffer to `byte`.
    pub fn fill(&self, buffer: &Buffer, byte: u8) -> Result<()> {
        check_fill(&self.device, buffer)?;
        self.enqueue([(buffer, true)], |queue| queue.fill(buffer.span, byte))
    }

    /// Orders the stream after all work on `buffer`, as if it were about to write it. This is for
    /// work that someone else then enqueues on the stream's raw handle.
    pub fn claim(&self, buffer: &Buffer) -> Result<()> {
        self.device.require_same(buffer.device(), "the buffer")?;
        self.enqueue([(buffer, true)], |_| Ok(()))
    }

    fn enqueue<const N: usize>(
        &self,
        buffers: [(&Buffer, bool); N],
        work: impl FnOnce(&mut dyn Queue) -> Result<()>,
    ) -> Result<()> {
        if buffers.iter().any(|(buffer, _)| buffer.is_empty()) {
            return Ok(());
        }
        let uses = buffers.map(|(buffer, writes)| Use { usage: &buffer.resource.usage, writes });
        let mut guard = self.lane.lock();
        if guard.is_capturing()? {
            guard = self.device.tracker().settle(guard, uses.into_iter())?;
            for (buffer, _) in buffers {
                guard.queue()?.retain_in_capture(buffer.resource.keep.clone())?;
            }
        } else {
            guard = self.device.tracker().stamp(guard, uses.into_iter())?;
        }
        work(guard.queue()?)
    }

    /// Hands the enqueued work to the device without waiting for it. Vulkan streams otherwise
    /// gather some launches first.
    pub fn flush(&self) -> Result<()> {
        self.lane.lock().queue()?.flush()
    }

    /// Waits for the enqueued work, and reports any failure of it.
    pub fn synchronize(&self) -> Result<()> {
        let mut guard = self.lane.lock();
        guard.refuse_in_capture("wait for")?;
        let (sequence, end) = (guard.sequence(), guard.queue()?.end()?);
        drop(guard);
        end.wait()?;
        self.lane.retire(sequence);
        self.device.tracker().collect();
        Ok(())
    }
}

pub(crate) fn check_copy(device: &Device, from: &Buffer, to: &Buffer) -> Result<()> {
    from.layout.require_dense("copy from")?;
    to.layout.require_dense("copy to")?;
    to.layout.require_writable()?;
    if (from.dtype(), from.len()) != (to.dtype(), to.len()) {
        return Err(Error::invalid(format!("cannot copy {} to {}", from.layout, to.layout)));
    }
    if from.device() == to.device() && from.span.overlaps(to.span) {
        return Err(Error::invalid("cannot copy between views that overlap"));
    }
    [from, to].iter().try_for_each(|buffer| device.require_same(buffer.device(), "the buffer"))
}

pub(crate) fn check_fill(device: &Device, buffer: &Buffer) -> Result<()> {
    buffer.layout.require_dense("fill")?;
    buffer.layout.require_writable()?;
    device.require_same(buffer.device(), "the buffer")
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.device.tracker().close_lane(&self.lane);
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream({} on {})", self.lane.id, self.device)
    }
}
