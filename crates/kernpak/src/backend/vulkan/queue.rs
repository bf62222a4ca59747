//! A Vulkan stream: records work into batches and submits them in order.

use std::collections::VecDeque;
use std::sync::Arc;

use ash::vk::{self, AccessFlags as Access, Handle, PipelineStageFlags as Stage};

use super::batch::Batch;
use super::bindings::Bindings;
use super::gpu::Gpu;
use super::hazards::{Barrier, Hazards};
use super::pipeline::Pipeline;
use super::staging::Staging;
use super::timeline::{Point, Timeline, Timestamp};
use super::{exit, failed};
use crate::backend::{Dispatch, Function, Marker, Queue, Span, Touch, downcast};
use crate::{Result, lock};

/// Enough to make a submission's cost small, while the device starts on work that the host has finished.
const COMMANDS_IN_A_BATCH: u32 = 512;
/// Past this, the host waits for the device rather than record ever more.
const MOST_IN_FLIGHT: usize = 32;

const SHADERS: (Stage, Access) =
    (Stage::COMPUTE_SHADER, Access::from_raw(Access::SHADER_READ.as_raw() | Access::SHADER_WRITE.as_raw()));
const SHADERS_AND_TRANSFERS: (Stage, Access) = (
    Stage::from_raw(SHADERS.0.as_raw() | Stage::TRANSFER.as_raw()),
    Access::from_raw(SHADERS.1.as_raw() | Access::TRANSFER_READ.as_raw() | Access::TRANSFER_WRITE.as_raw()),
);

pub(super) struct VulkanQueue {
    pub gpu: Arc<Gpu>,
    pub timeline: Arc<Timeline>,
    submitted: u64,
    open: Option<Batch>,
    commands: u32,
    /// Whether the open batch may write memory that the host will read.
    has_copies: bool,
    /// Oldest first.
    in_flight: VecDeque<Batch>,
    /// What the open batch must wait for.
    waits: (Vec<vk::Semaphore>, Vec<u64>, Vec<Stage>),
    hazards: Hazards,
    bindings: Bindings,
    staging: Staging,
    /// A failed submission loses its work, so nothing after it can be trusted.
    lost: Option<(&'static str, vk::Result)>,
}

// SAFETY: its only pointers are working memory, which is rewritten before each use.
unsafe impl Send for VulkanQueue {}

impl VulkanQueue {
    pub fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        let timeline = Arc::new(Timeline::new(gpu)?);
        Ok(Self {
            gpu: Arc::clone(gpu),
            submitted: timeline.reached()?,
            timeline,
            open: None,
            commands: 0,
            has_copies: false,
            in_flight: VecDeque::with_capacity(MOST_IN_FLIGHT),
            waits: Default::default(),
            hazards: Hazards::new(),
            bindings: Bindings::default(),
            staging: Staging::default(),
            lost: None,
        })
    }

    #[inline]
    fn batch(&mut self) -> Result<&mut Batch> {
        let batch = match self.open {
            Some(ref mut batch) => return Ok(batch),
            None => self.next_batch()?,
        };
        Ok(self.open.insert(batch))
    }

    fn next_batch(&mut self) -> Result<Batch> {
        self.require_intact()?;
        if self.in_flight.len() == MOST_IN_FLIGHT {
            self.timeline.wait(self.in_flight[0].value)?;
        }
        let reached = if self.in_flight.is_empty() { 0 } else { self.timeline.reached()? };
        let finished = self.in_flight.pop_front_if(|batch| batch.value <= reached);
        let mut batch = finished.map_or_else(|| Batch::new(&self.gpu), Ok)?;
        batch.begin()?;
        self.bindings.forget();
        Ok(batch)
    }

    fn require_intact(&self) -> Result<()> {
        exit::refuse_if_begun(crate::Backend::Vulkan)?;
        self.lost.map_or(Ok(()), |(call, result)| Err(failed(call)(result)))
    }

    /// The command buffer, ready for one more command that uses `touched`, or else anything.
    #[inline]
    fn prepare(&mut self, touched: Option<&[Touch]>, is_transfer: bool) -> Result<vk::CommandBuffer> {
        if self.commands >= COMMANDS_IN_A_BATCH {
            self.submit()?;
        }
        let commands = self.batch()?.commands;
        self.commands += 1;
        match self.hazards.add(touched, is_transfer) {
            Barrier::None => {}
            Barrier::Compute => self.barrier(commands, SHADERS, SHADERS),
            Barrier::Full => self.barrier(commands, SHADERS_AND_TRANSFERS, SHADERS_AND_TRANSFERS),
        }
        Ok(commands)
    }

    #[inline]
    fn barrier(
        &self,
        commands: vk::CommandBuffer,
        (earlier, done): (Stage, Access),
        (stages, access): (Stage, Access),
    ) {
        let writes = done & (Access::SHADER_WRITE | Access::TRANSFER_WRITE);
        let barrier = vk::MemoryBarrier::default().src_access_mask(writes).dst_access_mask(access);
        // SAFETY: `commands` is being recorded, on a queue that has these stages.
        unsafe {
            self.gpu.device.cmd_pipeline_barrier(
                commands,
                earlier,
                stages,
                vk::DependencyFlags::empty(),
                &[barrier],
                &[],
                &[],
            )
        };
    }

    /// Submits the open batch, and gives the timeline value that all work so far will reach.
    pub fn submit(&mut self) -> Result<u64> {
        self.require_intact()?;
        let Some(mut batch) = self.open.take() else { return Ok(self.submitted) };
        if std::mem::take(&mut self.has_copies) {
            self.barrier(batch.commands, SHADERS_AND_TRANSFERS, (Stage::HOST, Access::HOST_READ));
        }
        batch.value = self.submitted + 1;
        let (commands, signals, values) = ([batch.commands], [self.timeline.handle], [batch.value]);
        let mut timeline = vk::TimelineSemaphoreSubmitInfo::default()
            .wait_semaphore_values(&self.waits.1)
            .signal_semaphore_values(&values);
        let info = vk::SubmitInfo::default()
            .wait_semaphores(&self.waits.0)
            .wait_dst_stage_mask(&self.waits.2)
            .command_buffers(&commands)
            .signal_semaphores(&signals)
            .push_next(&mut timeline);
        let device = &self.gpu.device;
        // SAFETY: the lock gives us the queue alone, and each value waited for has been submitted.
        self.lost = unsafe {
            device
                .end_command_buffer(batch.commands)
                .map_err(|result| ("vkEndCommandBuffer", result))
                .and_then(|()| {
                    device
                        .queue_submit(*lock(&self.gpu.queue), &[info], vk::Fence::null())
                        .map_err(|result| ("vkQueueSubmit", result))
                })
        }
        .err();
        self.require_intact()?;
        self.waits.0.clear();
        self.waits.1.clear();
        self.waits.2.clear();
        (self.submitted, self.commands) = (batch.value, 0);
        self.in_flight.push_back(batch);
        Ok(self.submitted)
    }
}

impl Drop for VulkanQueue {
    fn drop(&mut self) {
        // The batches must outlive their work. If either call fails, that work is not running.
        let _ = self.submit();
        let _ = self.timeline.wait(self.submitted);
    }
}

impl Queue for VulkanQueue {
    fn places_barriers(&self) -> bool {
        true
    }

    fn launch(&mut self, function: &dyn Function, dispatch: &Dispatch) -> Result<()> {
        // SAFETY: the function is of this queue's device, whose images make no other kind.
        let pipeline = unsafe { &*std::ptr::from_ref(function).cast::<Pipeline>() };
        let commands = self.prepare((!dispatch.touches_anything).then_some(&dispatch.touched), false)?;
        if let Some(batch) = &mut self.open {
            self.bindings
                .bind(&self.gpu, batch, pipeline, dispatch)
                .inspect_err(|_| self.bindings.forget())?;
        }
        let [x, y, z] = dispatch.grid;
        // SAFETY: all that the pipeline uses is bound, and the grid is within the device's limits.
        unsafe { self.gpu.device.cmd_dispatch(commands, x, y, z) };
        Ok(())
    }

    fn copy(&mut self, from: Span, to: Span) -> Result<()> {
        let commands = self
            .prepare(Some(&[Touch { span: from, writes: false }, Touch { span: to, writes: true }]), true)?;
        self.has_copies = true;
        record_copy(&self.gpu, commands, from, to);
        Ok(())
    }

    fn fill(&mut self, span: Span, byte: u8) -> Result<()> {
        let commands = self.prepare(Some(&[Touch { span, writes: true }]), true)?;
        // Vulkan fills whole words, so the bytes at either end are copied.
        let head = (span.start.wrapping_neg() % 4).min(span.bytes);
        let words = span.part(head, (span.bytes - head) / 4 * 4);
        for edge in [span.part(0, head), span.part(head + words.bytes, (span.bytes - head) % 4)] {
            if edge.bytes > 0 {
                let pattern = self.batch()?.stage(&[byte; 4])?;
                record_copy(&self.gpu, commands, pattern, edge);
            }
        }
        if words.bytes > 0 {
            let (buffer, word) = (vk::Buffer::from_raw(span.handle), u32::from_ne_bytes([byte; 4]));
            // SAFETY: the range is aligned, and within a buffer that outlives the work.
            unsafe { self.gpu.device.cmd_fill_buffer(commands, buffer, words.start, words.bytes, word) };
        }
        Ok(())
    }

    fn write(&mut self, to: Span, bytes: &[u8]) -> Result<()> {
        let mut staging = std::mem::take(&mut self.staging);
        let result = staging.write(self, to, bytes);
        self.staging = staging;
        result
    }

    fn read(&mut self, from: Span, bytes: &mut [u8]) -> Result<()> {
        let mut staging = std::mem::take(&mut self.staging);
        let result = staging.read(self, from, bytes);
        self.staging = staging;
        result
    }

    fn mark(&mut self, timed: bool) -> Result<Arc<dyn Marker>> {
        let mut timestamp = None;
        if timed {
            let commands = self.batch()?.commands;
            let recorded = timestamp.insert(Arc::new(Timestamp::record(&self.gpu, commands)?));
            self.batch()?.keep.push(Arc::clone(recorded) as _);
        }
        Ok(Arc::new(Point { value: self.submit()?, timeline: Arc::clone(&self.timeline), timestamp }))
    }

    fn wait(&mut self, marker: &Arc<dyn Marker>) -> Result<()> {
        let point = downcast::<Point>(&**marker)?;
        // A wait holds up its whole submission, so the work before it goes first.
        if self.commands > 0 {
            self.submit()?;
        }
        // Even a wait alone needs a submission.
        self.batch()?;
        self.waits.0.push(point.timeline.handle);
        self.waits.1.push(point.value);
        self.waits.2.push(Stage::ALL_COMMANDS);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.submit().map(|_| ())
    }
}

/// Copies as many bytes as `to` has.
fn record_copy(gpu: &Gpu, commands: vk::CommandBuffer, from: Span, to: Span) {
    let region = vk::BufferCopy { src_offset: from.start, dst_offset: to.start, size: to.bytes };
    // SAFETY: `commands` is being recorded; the ranges are apart, and within buffers that outlive the work.
    unsafe {
        gpu.device.cmd_copy_buffer(
            commands,
            vk::Buffer::from_raw(from.handle),
            vk::Buffer::from_raw(to.handle),
            &[region],
        )
    };
}
