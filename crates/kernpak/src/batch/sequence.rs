//! Work that is kept, with what the driver has made of it. Batches and functions both run on this.

use std::sync::Arc;

use super::Work;
use super::entry::{Change, Entry, Held};
use super::recorded::{Recorded, commands};
use crate::backend::{Command, Function};
use crate::launch::{Frame, SCRATCH_ALIGNMENT};
use crate::order::{LaneGuard, Resource, Use};
use crate::{Buffer, DType, Device, Result, Stream};

/// Past this, launches share scratch and so run in turn.
const PLENTY_OF_SCRATCH: u64 = 64 << 20;
/// A recording costs about as much as running its work this many times one by one.
const REPLAYS_THAT_PAY: u32 = 8;
/// And about as much as pieces save in this many submissions that patch most entries.
const OVERHAULS_THAT_PAY: u32 = 16;

/// When to have the driver record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Record {
    AtOnce,
    /// Once submissions have shown that a recording would be used again.
    WhenSteady,
}

pub(crate) struct Sequence {
    device: Device,
    entries: Vec<Entry>,
    /// The most that has changed since the last submission.
    change: Change,
    /// The positions of the entries that are stale.
    stale: Vec<usize>,
    /// Keeps the commands' code while they run.
    code: Option<Resource>,
    recorded: Option<Recorded>,
    scratch: Option<Buffer>,
    /// Whether some scratch has no place in that.
    lacks_scratch: bool,
    /// The entries' buffers, each once, if none has changed since the last submission but one.
    distinct: Option<Vec<Held>>,
    /// How many submissions in a row one recording could have served, and how many earn one.
    steady: u32,
    patience: u32,
    /// How many submissions have patched most of the recording's entries.
    overhauls: u32,
}

impl Sequence {
    pub fn new(device: &Device) -> Self {
        Self {
            device: device.clone(),
            entries: Vec::new(),
            change: Change::Structure,
            stale: Vec::new(),
            code: None,
            recorded: None,
            scratch: None,
            lacks_scratch: false,
            distinct: None,
            steady: 0,
            patience: 1,
            overhauls: 0,
        }
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Adds entries that do nothing, or drops the last ones.
    pub fn resize(&mut self, count: usize) {
        if count != self.len() {
            self.entries.resize_with(count, Entry::default);
            (self.change, self.distinct) = (Change::Structure, None);
        }
    }

    /// Nothing changes if this fails.
    #[inline]
    pub fn set(&mut self, position: usize, work: Work<'_>, frame: &mut Frame) -> Result<()> {
        let entry = &mut self.entries[position];
        // After a larger change they are worked out again anyway.
        let known = self
            .recorded
            .as_ref()
            .filter(|_| self.change < Change::Memory)
            .map(|recorded| &recorded.dependencies);
        let change = entry.set(work, &self.device, known, frame)?;
        if change > Change::None {
            if !std::mem::replace(&mut entry.is_stale, true) {
                self.stale.push(position);
            }
            self.change = self.change.max(change);
            self.lacks_scratch |= entry.scratch.iter().any(|lent| lent.place.is_none());
        }
        if change >= Change::Buffers {
            self.distinct = None;
        }
        Ok(())
    }

    /// Lets go of the buffers. Every entry must be set again before the next submission.
    pub fn release_buffers(&mut self) {
        self.entries.iter_mut().flat_map(|entry| &mut entry.held).for_each(|held| held.resource = None);
        self.distinct = None;
    }

    pub fn submit(&mut self, stream: &Stream, record: Record) -> Result<()> {
        if stream.lane.lock().is_capturing()? {
            return self.capture(stream);
        }
        let is_reused = self.change < Change::Buffers && record == Record::AtOnce;
        self.settle()?;
        self.follow_changes(record)?;
        if is_reused && self.distinct.is_none() {
            self.distinct = Some(self.distinct_buffers());
        }
        let mut guard = self.stamp(stream)?;
        let queue = guard.queue()?;
        let left = match &mut self.recorded {
            Some(recorded) => recorded.replay(queue, &self.entries, &mut self.stale),
            None => Ok(Some(0)),
        };
        let is_replayed = matches!(left, Ok(None));
        let enqueue = |first| commands(&self.entries[first..]).try_for_each(|command| command.enqueue(queue));
        let outcome = left.and_then(|left| left.map_or(Ok(()), enqueue));
        drop(guard);
        self.clear_stale();
        if !is_replayed {
            self.forget_recording();
        }
        outcome
    }

    /// Runs the entries one at a time, calling `after` with the position of each that has work.
    pub fn submit_apart(
        &mut self,
        stream: &Stream,
        mut after: impl FnMut(usize) -> Result<()>,
    ) -> Result<()> {
        stream.lane.lock().refuse_in_capture("time")?;
        self.settle()?;
        for (position, entry) in
            self.entries.iter().enumerate().filter(|(_, entry)| !entry.commands.is_empty())
        {
            let mut guard = self.stamp(stream)?;
            entry.commands.iter().try_for_each(|command| command.enqueue(guard.queue()?))?;
            drop(guard);
            after(position)?;
        }
        Ok(())
    }

    /// A graph cannot be launched into a capture, so the commands go in one by one. The caller's
    /// graph may run at any time, and so takes the scratch with it.
    #[cold]
    fn capture(&mut self, stream: &Stream) -> Result<()> {
        self.give_up_scratch();
        self.settle()?;
        let mut guard = self.device.tracker().settle(stream.lane.lock(), self.resources().map(as_use))?;
        let queue = guard.queue()?;
        let retained =
            self.resources().try_for_each(|(resource, _)| queue.retain_in_capture(resource.keep.clone()));
        let captured =
            retained.and_then(|()| commands(&self.entries).try_for_each(|command| command.enqueue(queue)));
        drop(guard);
        self.give_up_scratch();
        captured
    }

    fn give_up_scratch(&mut self) {
        self.lacks_scratch |= self.scratch.take().is_some();
    }

    /// Makes the commands ready to be enqueued.
    fn settle(&mut self) -> Result<()> {
        if self.lacks_scratch {
            self.place_scratch()?;
        }
        if self.change == Change::Structure {
            let mut functions: Vec<Arc<dyn Function>> = Vec::new();
            for command in commands(&self.entries) {
                match command {
                    Command::Launch(function, _)
                        if !functions.last().is_some_and(|last| Arc::ptr_eq(last, function)) =>
                    {
                        functions.push(Arc::clone(function));
                    }
                    _ => {}
                }
            }
            self.code = Some(Resource::new(&self.device, Arc::new(functions)));
            self.forget_recording();
        }
        Ok(())
    }

    fn place_scratch(&mut self) -> Result<()> {
        let need = |entry: &Entry| {
            entry.scratch.iter().map(|lent| lent.wanted.bytes.next_multiple_of(SCRATCH_ALIGNMENT)).sum()
        };
        let needs = || self.entries.iter().map(need);
        let (total, largest) = (needs().fold(0, u64::saturating_add), needs().max().unwrap_or(0));
        let wanted = total.min(largest.max(PLENTY_OF_SCRATCH));
        let scratch = match self.scratch.take().filter(|scratch| scratch.span.bytes >= wanted) {
            Some(large_enough) => large_enough,
            None => self.device.empty(DType::U8, &[(wanted + wanted / 4) as usize])?,
        };
        let mut used = 0;
        for (position, entry) in
            self.entries.iter_mut().enumerate().filter(|(_, entry)| !entry.scratch.is_empty())
        {
            if used + need(entry) > scratch.span.bytes {
                used = 0;
            }
            for lent in &mut entry.scratch {
                lent.place = Some((scratch.span.part(used, lent.wanted.bytes), scratch.address + used));
                used += lent.wanted.bytes.next_multiple_of(SCRATCH_ALIGNMENT);
            }
            entry.follow_scratch();
            if !std::mem::replace(&mut entry.is_stale, true) {
                self.stale.push(position);
            }
        }
        (self.scratch, self.lacks_scratch, self.change) =
            (Some(scratch), false, self.change.max(Change::Memory));
        Ok(())
    }

    /// Leaves a recording only if patching the stale entries makes it that of the commands as they are.
    fn follow_changes(&mut self, record: Record) -> Result<()> {
        let change = std::mem::take(&mut self.change);
        let is_steady =
            change == Change::None || change < Change::Structure && self.device.driver().patches_recordings();
        if !is_steady || change == Change::Memory && !self.is_still_ordered(record) {
            self.forget_recording();
        }
        self.steady = if is_steady { self.steady.saturating_add(1) } else { 0 };
        let pieces = self.pieces_to_cut();
        if pieces > 1 || self.recorded.is_none() && (record == Record::AtOnce || self.steady >= self.patience)
        {
            self.recorded = None;
            if commands(&self.entries).nth(usize::from(record == Record::WhenSteady)).is_some() {
                let code = self.code.as_ref().map(|code| code.keep.clone());
                self.recorded = Recorded::new(&self.device, &self.entries, pieces, code)?;
            }
            self.clear_stale();
        }
        Ok(())
    }

    fn is_still_ordered(&mut self, record: Record) -> bool {
        // A function's chain comes from its steps, so other buffers would hardly loosen it. A batch's may.
        self.recorded.as_mut().is_none_or(|recorded| {
            record == Record::WhenSteady && recorded.is_serial() || recorded.follow_memory(&self.entries)
        })
    }

    /// More than one, once, when submissions have shown that the device would wait for the host's patches.
    fn pieces_to_cut(&mut self) -> usize {
        let Some(recorded) = self.recorded.as_ref().filter(|_| 2 * self.stale.len() > self.entries.len())
        else {
            return 1;
        };
        self.overhauls = self.overhauls.saturating_add(1);
        if self.overhauls == OVERHAULS_THAT_PAY { recorded.best_pieces() } else { 1 }
    }

    fn clear_stale(&mut self) {
        for position in self.stale.drain(..) {
            self.entries.get_mut(position).into_iter().for_each(|entry| entry.is_stale = false);
        }
    }

    fn forget_recording(&mut self) {
        if let Some(recorded) = self.recorded.take() {
            self.patience =
                if recorded.replays < REPLAYS_THAT_PAY { self.patience.saturating_mul(2) } else { 1 };
            (self.steady, self.overhauls) = (0, 0);
        }
    }

    fn distinct_buffers(&self) -> Vec<Held> {
        let mut buffers: Vec<_> = self.entries.iter().flat_map(|entry| &entry.held).collect();
        buffers.sort_unstable_by_key(|held| (held.id, !held.writes));
        buffers.dedup_by_key(|held| held.id);
        buffers.into_iter().cloned().collect()
    }

    /// All that a submission uses, each with whether it may be written.
    fn resources(&self) -> impl Iterator<Item = (&Resource, bool)> + Clone {
        let entries = if self.distinct.is_some() { &[] } else { &self.entries[..] };
        let buffers = self.distinct.iter().flatten().chain(entries.iter().flat_map(|entry| &entry.held));
        let buffers = buffers.filter_map(|held| Some((held.resource.as_deref()?, held.writes)));
        buffers
            .chain(self.scratch.iter().map(|scratch| (&*scratch.resource, true)))
            .chain(self.code.iter().map(|code| (code, false)))
    }

    fn stamp<'a>(&self, stream: &'a Stream) -> Result<LaneGuard<'a>> {
        let recording = self.recorded.iter().map(|recorded| (&recorded.resource, false));
        self.device.tracker().stamp(stream.lane.lock(), self.resources().chain(recording).map(as_use))
    }
}

fn as_use((resource, writes): (&Resource, bool)) -> Use<'_> {
    Use { usage: &resource.usage, writes }
}
