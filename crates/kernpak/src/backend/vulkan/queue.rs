//! A Vulkan stream: records work into command buffers and submits them in order.

use std::collections::VecDeque;
use std::sync::Arc;

use ash::vk::{self, PipelineStageFlags as Stage};

use super::bindings::Bindings;
use super::gpu::Gpu;
use super::hazards::Hazards;
use super::pipeline::Pipeline;
use super::recorder::Recorder;
use super::replay::Replay;
use super::staging::Staging;
use super::timeline::{Point, Timeline, Timestamp};
use super::{exit, failed};
use crate::backend::{Dispatch, Function, Marker, Queue, Recording, Span, Touch, downcast, insist};
use crate::{Result, lock};

/// Enough to make a submission's cost small, while the device starts on work that the host has finished.
const COMMANDS_IN_A_SUBMISSION: u32 = 512;
/// Past this, the host waits for the device rather than record ever more.
const MOST_IN_FLIGHT: usize = 32;

pub(super) struct VulkanQueue {
    pub gpu: Arc<Gpu>,
    pub timeline: Arc<Timeline>,
    submitted: u64,
    open: Option<Recorder>,
    commands: u32,
    /// Whether the open recorder may write memory that the host will read.
    has_copies: bool,
    /// Oldest first.
    in_flight: VecDeque<Recorder>,
    /// What the open recorder must wait for.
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
    fn recorder(&mut self) -> Result<&mut Recorder> {
        let recorder = match self.open {
            Some(ref mut recorder) => return Ok(recorder),
            None => self.next_recorder()?,
        };
        Ok(self.open.insert(recorder))
    }

    fn next_recorder(&mut self) -> Result<Recorder> {
        self.require_intact()?;
        if self.in_flight.len() == MOST_IN_FLIGHT {
            self.timeline.wait(self.in_flight[0].value)?;
        }
        let reached = if self.in_flight.is_empty() { 0 } else { self.timeline.reached()? };
        let finished = self.in_flight.pop_front_if(|recorder| recorder.value <= reached);
        let mut recorder = finished.map_or_else(|| Recorder::new(&self.gpu), Ok)?;
        recorder.begin(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT)?;
        self.bindings.forget();
        Ok(recorder)
    }

    fn require_intact(&self) -> Result<()> {
        exit::refuse_if_begun(crate::Backend::Vulkan)?;
        self.lost.map_or(Ok(()), |(call, result)| Err(failed(call)(result)))
    }

    /// The recorder, ready for one more command that uses `touched`, or else anything.
    #[inline]
    fn prepare(&mut self, touched: Option<&[Touch]>, is_transfer: bool) -> Result<&mut Recorder> {
        if self.commands >= COMMANDS_IN_A_SUBMISSION {
            self.submit()?;
        }
        self.recorder()?;
        self.commands += 1;
        let barrier = self.hazards.add(touched, is_transfer);
        let recorder = self.recorder()?;
        recorder.order(barrier);
        Ok(recorder)
    }

    /// Submits the open recorder, and gives the timeline value that all work so far will reach.
    pub fn submit(&mut self) -> Result<u64> {
        self.require_intact()?;
        let Some(mut recorder) = self.open.take() else { return Ok(self.submitted) };
        if std::mem::take(&mut self.has_copies) {
            recorder.show_to_host();
        }
        // SAFETY: it is being recorded.
        let ended = unsafe { self.gpu.device.end_command_buffer(recorder.commands) };
        self.lost = ended.err().map(|result| ("vkEndCommandBuffer", result));
        recorder.value = self.send(recorder.commands)?;
        self.commands = 0;
        self.in_flight.push_back(recorder);
        Ok(self.submitted)
    }

    /// Submits a complete command buffer after the pending waits, and gives the value that it signals.
    fn send(&mut self, commands: vk::CommandBuffer) -> Result<u64> {
        self.require_intact()?;
        let (commands, signals, values) = ([commands], [self.timeline.handle], [self.submitted + 1]);
        let mut timeline = vk::TimelineSemaphoreSubmitInfo::default()
            .wait_semaphore_values(&self.waits.1)
            .signal_semaphore_values(&values);
        let info = vk::SubmitInfo::default()
            .wait_semaphores(&self.waits.0)
            .wait_dst_stage_mask(&self.waits.2)
            .command_buffers(&commands)
            .signal_semaphores(&signals)
            .push_next(&mut timeline);
        // SAFETY: the lock gives us the queue alone, and each value waited for has been submitted.
        let sent =
            unsafe { self.gpu.device.queue_submit(*lock(&self.gpu.queue), &[info], vk::Fence::null()) };
        self.lost = sent.err().map(|result| ("vkQueueSubmit", result));
        self.require_intact()?;
        self.waits.0.clear();
        self.waits.1.clear();
        self.waits.2.clear();
        self.submitted += 1;
        Ok(self.submitted)
    }
}

impl Drop for VulkanQueue {
    fn drop(&mut self) {
        // The recorders must outlive their work. Work that is lost takes its waits for other streams with
        // it, and the layer above counts on those.
        match self.submit() {
            Ok(last) => insist(|| self.timeline.wait(last)),
            Err(_) => insist(|| self.gpu.wait_idle()),
        };
    }
}

impl Queue for VulkanQueue {
    fn places_barriers(&self) -> bool {
        true
    }

    fn launch(&mut self, function: &dyn Function, dispatch: &Dispatch) -> Result<()> {
        // SAFETY: the function is of this queue's device, whose images make no other kind.
        let pipeline = unsafe { &*std::ptr::from_ref(function).cast::<Pipeline>() };
        self.prepare((!dispatch.touches_anything).then_some(&dispatch.touched), false)?;
        if let Some(recorder) = &mut self.open {
            self.bindings
                .bind(&self.gpu, recorder, pipeline, dispatch)
                .inspect_err(|_| self.bindings.forget())?;
            recorder.dispatch(dispatch.grid);
        }
        Ok(())
    }

    fn copy(&mut self, from: Span, to: Span) -> Result<()> {
        let touched = [Touch { span: from, writes: false }, Touch { span: to, writes: true }];
        self.prepare(Some(&touched), true)?.copy(from, to);
        self.has_copies = true;
        Ok(())
    }

    fn fill(&mut self, span: Span, byte: u8) -> Result<()> {
        self.prepare(Some(&[Touch { span, writes: true }]), true)?.fill(span, byte)
    }

    fn replay(&mut self, recording: &dyn Recording) -> Result<()> {
        let Replay(recorder) = downcast(recording)?;
        if let Some(long_ago) = self.submit()?.checked_sub(MOST_IN_FLIGHT as u64) {
            self.timeline.wait(long_ago)?;
        }
        self.send(recorder.commands)?;
        self.hazards.add(None, true);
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
            let commands = self.recorder()?.commands;
            let recorded = timestamp.insert(Arc::new(Timestamp::record(&self.gpu, commands)?));
            self.recorder()?.keep.push(Arc::clone(recorded) as _);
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
        self.recorder()?;
        self.waits.0.push(point.timeline.handle);
        self.waits.1.push(point.value);
        self.waits.2.push(Stage::ALL_COMMANDS);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.submit().map(|_| ())
    }
}
