//! Gives lanes to streams, and takes them back.

use std::sync::Arc;

use super::usage::MOST_LANES;
use super::{Lane, LaneGuard, Tracker};
use crate::backend::{Queue, insist};
use crate::{DriverCode, Error, Result, lock};

/// Work that a dropped stream failed to submit. What it was to write is not there, so it cannot be used.
pub(super) struct Loss {
    /// The first work that may not have run.
    pub first: u64,
    /// Whether a wait for the whole device has told of it.
    pub is_reported: bool,
    call: &'static str,
    code: DriverCode,
}

impl Loss {
    pub fn error(&self) -> Error {
        Error::Driver { call: self.call, code: self.code.clone() }
    }
}

impl Tracker {
    /// A lane for the queue that `create` makes, which is not called unless there is one.
    pub fn open_lane(&self, create: impl FnOnce() -> Result<Box<dyn Queue>>) -> Result<Arc<Lane>> {
        let lane = self.free_lane()?;
        let queue = create().inspect_err(|_| lock(&self.closed).push(Arc::clone(&lane)))?;
        lane.lock().attach(queue);
        Ok(lane)
    }

    fn free_lane(&self) -> Result<Arc<Lane>> {
        // The list stays in place, or a thread that came meanwhile would add a lane for want of one.
        for position in 0.. {
            let Some(lane) = lock(&self.closed).get(position).cloned() else { break };
            // The lock keeps another thread from taking the lane, using it and closing it in between.
            let Some(mut guard) = lane.try_lock() else { continue };
            if guard.poll().is_ok() && guard.is_idle() && guard.loss.is_none() {
                let mut closed = lock(&self.closed);
                if let Some(position) = closed.iter().position(|other| other.id == lane.id) {
                    return Ok(closed.swap_remove(position));
                }
            }
        }
        let mut lanes = lock(&self.lanes);
        if lanes.len() == MOST_LANES {
            return Err(Error::unsupported(format!("a device can have at most {MOST_LANES} streams")));
        }
        let lane = Arc::new(Lane::new(lanes.len() as u16 + 1));
        lanes.push(Arc::clone(&lane));
        Ok(lane)
    }

    /// Submits the lane's work and lets go of its queue, leaving a marker to wait on.
    pub fn close_lane(&self, lane: &Arc<Lane>) {
        let mut guard = lane.lock();
        let sequence = guard.sequence();
        let is_marked =
            if guard.is_idle() { Ok(true) } else { guard.marker(sequence).map(|found| found.is_some()) };
        if is_marked.as_ref().map_or_else(|_| guard.is_capturing().unwrap_or(false), |is_marked| !is_marked) {
            // It is being captured, so only a wait for the whole device retires this work.
            let token = Arc::new(());
            guard.last_graph = Arc::downgrade(&token);
            let _ = guard.queue().and_then(|queue| queue.retain_in_capture(token));
        } else if is_marked.is_err() {
            if let Err(Error::Driver { call, code }) = guard.queue().and_then(Queue::flush) {
                guard.loss = Some(Loss { first: guard.marked() + 1, is_reported: false, call, code });
            }
            guard.abandon_queue();
        }
        guard.may_capture = false;
        let leftovers = (guard.queue.take(), guard.frame.scratch.take());
        drop(guard);
        drop(leftovers);
        lock(&self.closed).push(Arc::clone(lane));
        self.collect();
    }
}

impl LaneGuard<'_> {
    pub fn attach(&mut self, queue: Box<dyn Queue>) {
        (self.places_barriers, self.queue) = (queue.places_barriers(), Some(queue));
    }

    /// Lets go of a queue that has failed, once none of its work is running.
    pub fn abandon_queue(&mut self) {
        // A queue that can do neither waits for its work as it is dropped, unless the device is lost.
        if let Some(mut queue) = self.queue.take() {
            insist(|| queue.end()?.wait().or_else(|_| queue.mark(false)?.wait()));
        }
        self.lane.retire(self.sequence());
    }
}
