//! A queue, with its work numbered.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use super::lock::{Guard, Lock};
use super::pool::Loss;
use super::usage::Stamp;
use crate::backend::{Marker, Queue};
use crate::launch::Frame;
use crate::{Error, Result};

/// Outlives its stream, and is given to a new one when its work has retired.
pub(crate) struct Lane {
    pub id: u16,
    /// All work up to this number is known to be done.
    retired: AtomicU64,
    state: Lock<LaneState>,
}

#[derive(Default)]
pub(crate) struct LaneState {
    /// `None` once the stream is gone.
    pub queue: Option<Box<dyn Queue>>,
    /// Whether someone else has the raw handle, and so could have begun a graph capture.
    pub may_capture: bool,
    /// What the queue says of itself, kept here to spare each launch the call.
    pub places_barriers: bool,
    pub frame: Frame,
    /// Lives as long as the graph, if any, that was being captured when the stream was dropped.
    pub(super) last_graph: Weak<()>,
    /// A lane that has one is never given out again, since stamps that name it must keep their meaning.
    pub(super) loss: Option<Loss>,
    /// The number of the latest work.
    sequence: u64,
    /// Markers not known to be reached, oldest first, each with the last work that it covers.
    markers: VecDeque<(u64, Arc<dyn Marker>)>,
    /// For each other lane, how much of its work this one has already waited for.
    waited: Vec<u64>,
}

impl Lane {
    pub fn new(id: u16) -> Self {
        Self { id, retired: AtomicU64::new(0), state: Lock::default() }
    }

    #[inline]
    pub fn lock(&self) -> LaneGuard<'_> {
        LaneGuard { lane: self, state: self.state.lock() }
    }

    pub(super) fn try_lock(&self) -> Option<LaneGuard<'_>> {
        self.state.try_lock().map(|state| LaneGuard { lane: self, state })
    }

    pub fn has_retired(&self, sequence: u64) -> bool {
        self.retired.load(Ordering::Acquire) >= sequence
    }

    pub fn retire(&self, sequence: u64) {
        self.retired.fetch_max(sequence, Ordering::AcqRel);
    }
}

pub(crate) struct LaneGuard<'a> {
    pub lane: &'a Lane,
    state: Guard<'a, LaneState>,
}

impl LaneState {
    #[inline]
    pub fn queue(&mut self) -> Result<&mut dyn Queue> {
        Ok(self.queue_and_frame()?.0)
    }

    #[inline]
    pub fn queue_and_frame(&mut self) -> Result<(&mut dyn Queue, &mut Frame)> {
        let queue = self.queue.as_deref_mut().ok_or_else(closed)?;
        Ok((queue, &mut self.frame))
    }

    #[inline]
    pub fn is_capturing(&mut self) -> Result<bool> {
        match &mut self.queue {
            Some(queue) if self.may_capture => queue.is_capturing(),
            _ => Ok(false),
        }
    }

    /// False on a failure too, which asking again with [`is_capturing`](Self::is_capturing) reports.
    #[inline(never)]
    pub fn is_surely_not_capturing(&mut self) -> bool {
        matches!(self.is_capturing(), Ok(false))
    }

    /// Refuses what would break a capture, before the driver sees it.
    pub fn refuse_in_capture(&mut self, action: &str) -> Result<()> {
        if self.is_capturing()? {
            return Err(Error::invalid(format!(
                "cannot {action} a stream that is being captured into a graph"
            )));
        }
        Ok(())
    }

    pub fn sequence(&self) -> u64 {
        self.sequence
    }

    pub fn has_waited(&self, lane: u16, sequence: u64) -> bool {
        self.waited.get(usize::from(lane)).is_some_and(|waited| *waited >= sequence)
    }

    /// Makes later work wait for `marker`, which covers the work of `lane` up to `sequence`.
    pub fn wait_for(&mut self, marker: &Arc<dyn Marker>, lane: u16, sequence: u64) -> Result<()> {
        self.queue()?.wait(marker)?;
        // The wait is work too: the lane must not pass to a new stream before it is over.
        self.sequence += 1;
        let lane = usize::from(lane);
        if self.waited.len() <= lane {
            self.waited.resize(lane + 1, 0);
        }
        self.waited[lane] = self.waited[lane].max(sequence);
        Ok(())
    }
}

impl LaneGuard<'_> {
    /// Numbers the work that is about to be enqueued.
    #[inline]
    pub fn next_stamp(&mut self) -> Stamp {
        self.sequence += 1;
        Stamp::new(self.lane.id, self.sequence)
    }

    pub fn is_idle(&self) -> bool {
        self.lane.has_retired(self.sequence)
    }

    /// The last work that is known to have been submitted.
    pub(super) fn marked(&self) -> u64 {
        self.markers.back().map_or(0, |(covered, _)| *covered).max(self.lane.retired.load(Ordering::Acquire))
    }

    /// The earliest marker that covers `sequence`, with all that it covers. There is none if one
    /// would have to be recorded while the stream is being captured, or after it is gone.
    pub fn marker(&mut self, sequence: u64) -> Result<Option<(u64, Arc<dyn Marker>)>> {
        if let Some(found) =
            self.markers.get(self.markers.partition_point(|(covered, _)| *covered < sequence))
        {
            return Ok(Some(found.clone()));
        }
        if self.queue.is_none() || self.is_capturing()? {
            return Ok(None);
        }
        self.poll()?;
        let found = (self.sequence, self.queue()?.mark(false)?);
        // The stream's owner may have begun a capture meanwhile, which a look at this marker would break.
        if self.is_capturing()? {
            return Ok(None);
        }
        self.markers.push_back(found.clone());
        Ok(Some(found))
    }

    /// Learns what has retired, without waiting.
    pub fn poll(&mut self) -> Result<()> {
        while let Some((covered, marker)) = self.markers.front() {
            if !self.lane.has_retired(*covered) && !marker.is_reached()? {
                break;
            }
            self.lane.retire(*covered);
            self.markers.pop_front();
        }
        Ok(())
    }

    /// Whether the work up to `sequence` is done, without waiting. It is an error if that cannot be told.
    pub fn has_finished(&mut self, sequence: u64) -> Result<bool> {
        if !self.lane.has_retired(sequence) {
            self.marker(sequence)?.ok_or_else(captured)?;
            self.poll()?;
        }
        Ok(self.lane.has_retired(sequence))
    }

    /// Waits for the work up to `sequence` with the lock released, and says whether it could.
    pub fn finish(mut self, sequence: u64) -> Result<bool> {
        let lane = self.lane;
        if !lane.has_retired(sequence) {
            let Some((covered, marker)) = self.marker(sequence)? else { return Ok(false) };
            drop(self);
            marker.wait()?;
            lane.retire(covered);
        }
        Ok(true)
    }
}

impl Deref for LaneGuard<'_> {
    type Target = LaneState;

    #[inline]
    fn deref(&self) -> &LaneState {
        &self.state
    }
}

impl DerefMut for LaneGuard<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut LaneState {
        &mut self.state
    }
}

#[cold]
fn closed() -> Error {
    Error::invalid("the stream is closed")
}

#[cold]
pub(super) fn captured() -> Error {
    Error::invalid("cannot wait for a stream that is being captured into a graph")
}
