//! Events.

use super::Driver;
use super::stream::{Action, Clock, Work};
use crate::code::{Answer, CAPTURED_EVENT, INVALID_HANDLE, NOT_READY, STREAM_CAPTURE_ISOLATION, require};

const DISABLE_TIMING: u32 = 2;

#[derive(Clone)]
pub(super) struct Event {
    pub context: u64,
    timed: bool,
    point: Option<Point>,
}

/// Where an event was last recorded.
#[derive(Clone)]
struct Point {
    stream: u64,
    position: u64,
    clock: Clock,
    tick: u64,
    graph: Option<u64>,
}

impl Driver {
    pub fn create_event(&mut self, flags: u32) -> Answer<u64> {
        let (context, handle) = (self.current()?, self.new_handle());
        self.events.insert(handle, Event { context, timed: flags & DISABLE_TIMING == 0, point: None });
        Ok(handle)
    }

    fn event(&mut self, handle: u64) -> Answer<Event> {
        self.require_live(self.events.contains_key(&handle), "event")?;
        Ok(self.events[&handle].clone())
    }

    pub fn destroy_event(&mut self, handle: u64) -> Answer {
        self.event(handle)?;
        self.events.remove(&handle);
        Ok(())
    }

    pub fn record_event(&mut self, handle: u64, stream: u64) -> Answer {
        let (event, key, tick) = (self.event(handle)?, self.current_stream(stream)?, self.ticks);
        let stream = self.stream(key);
        require(stream.context == event.context, INVALID_HANDLE)?;
        let (position, clock) = (stream.enqueued(), stream.clock.clone());
        let point = Point { stream: key, position, clock, tick, graph: stream.capture };
        self.events.insert(handle, Event { point: Some(point), ..event });
        Ok(())
    }

    pub fn wait_for_event(&mut self, stream: u64, event: u64) -> Answer {
        let (key, event) = (self.current_stream(stream)?, self.event(event)?);
        let Some(point) = event.point else { return Ok(()) };
        match (self.stream(key).capture, point.graph) {
            (None, None) => {}
            (Some(ours), theirs) if theirs != Some(ours) => {
                return self.forbid(vec![ours]).or(Err(STREAM_CAPTURE_ISOLATION));
            }
            (_, graph) => return self.wait_in_capture(graph.unwrap_or(0), key, point.stream),
        }
        for (other, position) in point.clock {
            let known = self.stream(key).clock.entry(other).or_default();
            *known = position.max(*known);
        }
        let wait = Action::Wait { stream: point.stream, position: point.position };
        self.enqueue(key, Work::new(wait, Vec::new()))
    }

    /// The event's point, for a call that lets the host see it.
    fn observe(&mut self, handle: u64) -> Answer<Option<Point>> {
        let point = self.event(handle)?.point;
        if let Some(graph) = point.as_ref().and_then(|point| point.graph) {
            let _ = self.forbid(vec![graph]);
            return Err(CAPTURED_EVENT);
        }
        self.heed_captures()?;
        Ok(point)
    }

    pub fn query_event(&mut self, handle: u64) -> Answer {
        let point = self.observe(handle)?;
        require(point.is_none_or(|point| self.streams[&point.stream].completed >= point.position), NOT_READY)
    }

    pub fn synchronize_event(&mut self, handle: u64) -> Answer {
        if let Some(point) = self.observe(handle)? {
            self.complete(point.stream, point.position);
        }
        Ok(())
    }

    /// Each piece of work that was enqueued between the two counts as a millisecond.
    pub fn elapsed(&mut self, start: u64, end: u64) -> Answer<f32> {
        let mut tick = |handle| {
            self.query_event(handle)?;
            let event = self.event(handle)?;
            event.point.filter(|_| event.timed).map(|point| point.tick as f32).ok_or(INVALID_HANDLE)
        };
        Ok(tick(end)? - tick(start)?)
    }
}
