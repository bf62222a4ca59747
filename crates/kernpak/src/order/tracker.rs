//! One device's lanes: passes rights between them, and releases what they are done with.

use std::sync::{Arc, Mutex};

use super::deferred::Deferred;
use super::lane::captured;
use super::usage::Stamp;
use super::{Lane, LaneGuard, Usage};
use crate::backend::{Driver, Keep, insist, released};
use crate::{Error, Result, lock};

/// A resource that some work is about to use.
#[derive(Clone, Copy)]
pub(crate) struct Use<'a> {
    pub usage: &'a Usage,
    pub writes: bool,
}

pub(crate) struct Tracker {
    deferred: Deferred,
    /// Lane `n` is at position `n - 1`.
    pub(super) lanes: Mutex<Vec<Arc<Lane>>>,
    /// Lanes whose stream is gone.
    pub(super) closed: Mutex<Vec<Arc<Lane>>>,
    handover: Mutex<()>,
    pub driver: Box<dyn Driver>,
}

impl Tracker {
    pub fn new(driver: Box<dyn Driver>) -> Self {
        let (deferred, lanes, closed, handover) = Default::default();
        Self { deferred, lanes, closed, handover, driver }
    }

    fn lane(&self, id: u16) -> Arc<Lane> {
        Arc::clone(&lock(&self.lanes)[usize::from(id) - 1])
    }

    /// Stamps `uses` with the lane's next work, first taking any right that it lacks.
    pub fn stamp<'a, 'b>(
        &self,
        mut guard: LaneGuard<'a>,
        uses: impl Iterator<Item = Use<'b>> + Clone,
    ) -> Result<LaneGuard<'a>> {
        loop {
            let stamp = guard.next_stamp();
            if uses.clone().all(|used| used.usage.try_stamp(stamp, used.writes)) {
                return Ok(guard);
            }
            guard = self.acquire(guard, uses.clone())?;
        }
    }

    /// Gives the lane the right to each of `uses`, after any work that conflicts with it.
    ///
    /// The lane is unlocked on the way, so its frame may have changed.
    #[cold]
    pub fn acquire<'a, 'b>(
        &self,
        guard: LaneGuard<'a>,
        uses: impl Iterator<Item = Use<'b>> + Clone,
    ) -> Result<LaneGuard<'a>> {
        let lane = guard.lane;
        drop(guard);
        let conflicts = |Use { usage, writes }: Use<'b>| {
            usage.holders().filter(move |(_, held)| held.lane() != lane.id && (writes || held.may_write()))
        };
        // A lane may be in a long transfer. Waiting for it first keeps other hand-overs moving.
        for (_, held) in uses.clone().flat_map(conflicts) {
            drop(self.lane(held.lane()).lock());
        }
        let _handover = lock(&self.handover);
        let mut guard = lane.lock();
        for used @ Use { usage, writes } in uses {
            let written = || usage.written.get().filter(|written| written.lane() != lane.id);
            if let Some(written) = written()
                && let Some(loss) = &self.lane(written.lane()).lock().loss
                && written.sequence() >= loss.first
            {
                return Err(loss.error());
            }
            for (cell, held) in conflicts(used) {
                let other = self.lane(held.lane());
                let mut other = other.lock();
                // Its last launch may have stamped it since it was read.
                let held = cell.get().unwrap_or(held);
                if writes {
                    self.order(&mut guard, &mut other, held.sequence())?;
                    // Our stamp takes over before theirs goes, so that a failure frees nothing early.
                    usage.grant(guard.next_stamp(), false);
                    cell.clear();
                } else if other.lane.has_retired(held.sequence()) {
                    // An upload, usually. The first cell is the quickest to stamp, so it is freed.
                    cell.clear();
                } else {
                    cell.set(held, false);
                }
            }
            if let Some(written) = written() {
                self.order(&mut guard, &mut self.lane(written.lane()).lock(), written.sequence())?;
            }
            usage.grant(guard.next_stamp(), writes);
        }
        Ok(guard)
    }

    fn order(&self, ours: &mut LaneGuard<'_>, theirs: &mut LaneGuard<'_>, sequence: u64) -> Result<()> {
        if theirs.lane.has_retired(sequence) || ours.has_waited(theirs.lane.id, sequence) {
            return Ok(());
        }
        match theirs.marker(sequence)? {
            Some((covered, marker)) => ours.wait_for(&marker, theirs.lane.id, covered),
            None => self.finish_unmarked(theirs),
        }
    }

    /// Waits for the work of a lane that has no marker after it, which takes the whole device.
    fn finish_unmarked(&self, lane: &LaneGuard<'_>) -> Result<()> {
        released::collect();
        if lane.queue.is_some() || lane.last_graph.strong_count() > 0 {
            return Err(unordered_capture());
        }
        self.driver.synchronize().map(|()| lane.lane.retire(lane.sequence()))
    }

    /// Readies `uses` for work that is captured into a graph instead of run.
    ///
    /// A graph cannot wait for work outside it, so the host does. When and in what order the graph
    /// runs is up to its owner, so it leaves no stamps and keeps what it uses alive by itself.
    #[cold]
    pub fn settle<'a, 'b>(
        &self,
        guard: LaneGuard<'a>,
        uses: impl Iterator<Item = Use<'b>>,
    ) -> Result<LaneGuard<'a>> {
        let lane = guard.lane;
        drop(guard);
        for Use { usage, writes } in uses {
            let readers = usage.holders().map(|(_, held)| held).filter(|_| writes);
            for stamp in readers.chain(usage.written.get()).filter(|stamp| stamp.lane() != lane.id) {
                let other = self.lane(stamp.lane());
                if !other.lock().finish(stamp.sequence())? {
                    return Err(unordered_capture());
                }
            }
        }
        Ok(lane.lock())
    }

    /// Waits until no work uses `usage`.
    pub fn finish(&self, usage: &Usage) -> Result<()> {
        for (lane, sequence) in self.unretired(usage) {
            if !lane.lock().finish(sequence)? {
                return Err(captured());
            }
        }
        Ok(())
    }

    /// Whether no work uses `usage` any more.
    pub fn is_finished(&self, usage: &Usage) -> Result<bool> {
        let mut work = self.unretired(usage).into_iter();
        work.try_fold(true, |all, (lane, sequence)| Ok(lane.lock().has_finished(sequence)? && all))
    }

    /// Whether no lane has work left.
    pub fn is_idle(&self) -> Result<bool> {
        let lanes = lock(&self.lanes).clone();
        lanes.iter().try_fold(true, |all, lane| {
            let mut guard = lane.lock();
            let sequence = guard.sequence();
            Ok(guard.has_finished(sequence)? && all)
        })
    }

    fn unretired(&self, usage: &Usage) -> Vec<(Arc<Lane>, u64)> {
        let work = |(_, stamp): (_, Stamp)| (self.lane(stamp.lane()), stamp.sequence());
        usage.holders().map(work).filter(|(lane, sequence)| !lane.has_retired(*sequence)).collect()
    }

    /// Drops `keep` once the work in `usage` has retired.
    pub fn release_later(&self, usage: &Usage, keep: Keep) {
        for (lane, sequence) in self.unretired(usage) {
            self.deferred.hold(lane, sequence, Arc::clone(&keep));
        }
        self.collect();
    }

    /// Releases what no work uses any more. It never waits, and skips a lane that is busy.
    pub fn collect(&self) {
        released::collect();
        for (lane, first, last) in self.deferred.awaited() {
            if !lane.has_retired(last) {
                let sequence = if lane.has_retired(first) { last } else { first };
                // A failure here is the stream's, and its next call reports it.
                let _ = lane.try_lock().map(|mut lane| lane.marker(sequence).and_then(|_| lane.poll()));
            }
        }
        self.deferred.release();
    }

    /// Waits for the work that holds dropped memory, and says whether there was any.
    pub fn reclaim(&self) -> Result<bool> {
        let awaited = self.deferred.awaited();
        for (lane, _, last) in &awaited {
            // The caller may be in the middle of a launch on this very lane.
            lane.try_lock().map(|lane| lane.finish(*last)).transpose()?;
        }
        self.collect();
        Ok(!awaited.is_empty())
    }

    /// Waits for the work of every lane.
    pub fn synchronize(&self) -> Result<()> {
        let lanes = lock(&self.lanes).clone();
        for lane in lanes {
            let mut guard = lane.lock();
            guard.refuse_in_capture("wait for")?;
            if let Some(loss) = guard.loss.as_mut().filter(|loss| !loss.is_reported) {
                loss.is_reported = true;
                return Err(loss.error());
            }
            let sequence = guard.sequence();
            if !guard.finish(sequence)? {
                self.finish_unmarked(&lane.lock())?;
            }
        }
        self.collect();
        Ok(())
    }
}

impl Drop for Tracker {
    fn drop(&mut self) {
        self.collect();
        let (mut unfinished, mut may_be_capturing) = (false, false);
        let lanes = lock(&self.lanes).clone();
        for lane in lanes {
            let guard = lane.lock();
            let (sequence, has_graph) = (guard.sequence(), guard.last_graph.strong_count() > 0);
            if !guard.finish(sequence).unwrap_or(false) {
                unfinished = true;
                may_be_capturing |= has_graph;
            }
        }
        if may_be_capturing {
            // The one way left to wait would break the capture, so what that work uses is leaked.
            self.collect();
            std::mem::forget(std::mem::take(&mut self.deferred));
        } else if unfinished {
            insist(|| self.driver.synchronize());
        }
    }
}

fn unordered_capture() -> Error {
    Error::invalid(
        "a buffer was last used on a stream that is now being captured; synchronize that stream before the capture",
    )
}
