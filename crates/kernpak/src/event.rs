//! Events: points in a stream's work, to wait for and to time.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::backend::Marker;
use crate::order::Lane;
use crate::{Device, Error, Result, Stream};

/// The end of the work that a stream had when the event was recorded.
#[derive(Clone)]
pub struct Event {
    pub(crate) marker: Arc<dyn Marker>,
    lane: Arc<Lane>,
    /// The work that it covers. One that was recorded into a graph covers none.
    sequence: Option<u64>,
    timed: bool,
    device: Device,
}

impl Stream {
    /// An event after the work so far.
    pub fn record(&self) -> Result<Event> {
        self.record_event(false)
    }

    /// An event that also notes the device's clock, for [`Event::since`].
    pub fn record_timed(&self) -> Result<Event> {
        self.record_event(true)
    }

    fn record_event(&self, timed: bool) -> Result<Event> {
        let mut guard = self.lane.lock();
        let sequence = if guard.is_capturing()? { None } else { Some(guard.sequence()) };
        let marker = guard.queue()?.mark(timed)?;
        Ok(Event { marker, lane: Arc::clone(&self.lane), sequence, timed, device: self.device.clone() })
    }

    /// Makes later work on this stream wait for `event`. The host waits only if the event is of
    /// another device.
    pub fn wait(&self, event: &Event) -> Result<()> {
        if event.device != self.device {
            return event.synchronize();
        }
        let mut guard = self.lane.lock();
        match event.sequence {
            Some(_) if guard.is_capturing()? => {
                // A graph cannot wait for work outside it.
                drop(guard);
                event.synchronize()
            }
            Some(sequence) => guard.wait_for(&event.marker, event.lane.id, sequence),
            None => {
                // Waiting for a captured event draws this stream into the capture.
                guard.may_capture = true;
                guard.queue()?.wait(&event.marker)
            }
        }
    }
}

impl Event {
    /// An event that someone else signals, so it covers no work of any stream.
    pub(crate) fn foreign(device: &Device, marker: Arc<dyn Marker>) -> Self {
        Self { marker, lane: Arc::new(Lane::new(0)), sequence: Some(0), timed: false, device: device.clone() }
    }

    /// Whether the work before it has finished.
    pub fn is_done(&self) -> Result<bool> {
        let sequence = self.uncaptured()?;
        let done = self.marker.is_reached()?;
        if done {
            self.lane.retire(sequence);
        }
        Ok(done)
    }

    /// Waits for the work before it.
    pub fn synchronize(&self) -> Result<()> {
        let sequence = self.uncaptured()?;
        self.marker.wait()?;
        self.lane.retire(sequence);
        Ok(())
    }

    /// The device time from `earlier` to this event, after waiting for both.
    pub fn since(&self, earlier: &Self) -> Result<Duration> {
        if !self.timed || !earlier.timed {
            return Err(Error::invalid("only events from `record_timed` can be timed"));
        }
        if self.device != earlier.device {
            return Err(Error::invalid(format!(
                "the events are of {} and of {}",
                self.device, earlier.device
            )));
        }
        earlier.synchronize()?;
        self.synchronize()?;
        self.marker.since(&*earlier.marker)?.ok_or_else(|| Error::invalid("the earlier event came later"))
    }

    fn uncaptured(&self) -> Result<u64> {
        self.sequence.ok_or_else(|| {
            Error::invalid("the event was recorded into a graph, so the host cannot observe it")
        })
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Event(on {})", self.device)
    }
}
