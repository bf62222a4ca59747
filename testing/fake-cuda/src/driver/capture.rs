//! Graph capture, graphs and the user objects that they hold.

use std::collections::BTreeSet;
use std::ffi::c_void;

use super::stream::Work;
use super::{Driver, thread_id};
use crate::CaptureMode;
use crate::code::{
    Answer, CAPTURED_EVENT, INVALID_VALUE, STREAM_CAPTURE_INVALIDATED, STREAM_CAPTURE_UNSUPPORTED, require,
};

const NO_DESTRUCTOR_SYNC: u32 = 1;
const MOVE_REFERENCES: u32 = 1;

pub(crate) type Destructor = extern "C" fn(*mut c_void);

#[derive(Default)]
pub(super) struct Graph {
    pub work: Vec<Work>,
    /// There while it is being captured.
    capture: Option<Capture>,
    /// A user object for each reference that it holds.
    objects: Vec<u64>,
    destroyed: bool,
}

struct Capture {
    origin: u64,
    mode: CaptureMode,
    thread: Option<u64>,
    /// The other streams whose work the origin has not waited for.
    unjoined: BTreeSet<u64>,
    invalidated_by: Option<&'static str>,
}

pub(super) struct UserObject {
    destructor: Destructor,
    data: usize,
    references: u32,
}

impl UserObject {
    pub fn destroy(self) {
        (self.destructor)(self.data as *mut c_void);
    }
}

impl Driver {
    pub fn begin_capture(&mut self, stream: u64, mode: CaptureMode, thread: Option<u64>) {
        let Ok(origin) = self.find_stream(stream) else { return };
        let capture = Capture { origin, mode, thread, unjoined: BTreeSet::new(), invalidated_by: None };
        let graph = self.new_handle();
        self.graphs.insert(graph, Graph { capture: Some(capture), ..Graph::default() });
        if self.stream(origin).capture.replace(graph).is_some() {
            self.violate("the stream is already being captured");
        }
    }

    pub fn end_capture(&mut self, stream: u64) -> Result<u64, String> {
        let handle = self.streams.get(&stream).and_then(|stream| stream.capture).unwrap_or(0);
        let graph = self.graphs.get_mut(&handle).ok_or("the stream is not being captured")?;
        let capture =
            graph.capture.take_if(|capture| capture.origin == stream).ok_or("it began elsewhere")?;
        for stream in self.streams.values_mut() {
            stream.capture.take_if(|graph| *graph == handle);
        }
        let problem = match capture.invalidated_by {
            Some(call) => format!("invalidated by {call}"),
            None if capture.unjoined.is_empty() => return Ok(handle),
            None => "a stream was not joined".into(),
        };
        graph.destroyed = true;
        Err(problem)
    }

    fn capture_of(&mut self, graph: u64) -> Option<&mut Capture> {
        self.graphs.get_mut(&graph)?.capture.as_mut()
    }

    /// The `CUstreamCaptureStatus`, and the graph, which is also the capture's id.
    pub fn capture_info(&mut self, stream: u64) -> Answer<(i32, u64)> {
        let key = self.any_stream(stream)?;
        let graph = self.stream(key).capture.unwrap_or(0);
        let status =
            self.capture_of(graph).map_or(0, |capture| 1 + i32::from(capture.invalidated_by.is_some()));
        Ok((status, graph))
    }

    pub(super) fn capture(&mut self, graph: u64, stream: u64, work: Work) -> Answer {
        self.extend_capture(graph, stream)?;
        self.graphs.entry(graph).or_default().work.push(work);
        Ok(())
    }

    /// Waiting for a captured event draws a stream into the capture, or joins the event's stream.
    pub(super) fn wait_in_capture(&mut self, graph: u64, stream: u64, awaited: u64) -> Answer {
        self.extend_capture(graph, stream)?.unjoined.remove(&awaited);
        self.stream(stream).capture = Some(graph);
        Ok(())
    }

    fn extend_capture(&mut self, graph: u64, stream: u64) -> Answer<&mut Capture> {
        let capture = self.capture_of(graph).ok_or(CAPTURED_EVENT)?;
        require(capture.invalidated_by.is_none(), STREAM_CAPTURE_INVALIDATED)?;
        capture.unjoined.extend((stream != capture.origin).then_some(stream));
        Ok(capture)
    }

    /// Fails the call in hand and invalidates these captures, if there are any.
    pub(super) fn forbid(&mut self, graphs: Vec<u64>) -> Answer {
        let call = self.caller();
        for graph in &graphs {
            if let Some(capture) = self.capture_of(*graph) {
                capture.invalidated_by.get_or_insert(call);
            }
        }
        require(graphs.is_empty(), STREAM_CAPTURE_UNSUPPORTED)
    }

    pub(super) fn forbid_in_capture_of(&mut self, stream: u64) -> Answer {
        self.forbid(self.streams[&stream].capture.into_iter().collect())
    }

    /// For calls that a graph would not replay, which only a relaxed thread or capture allows.
    pub(super) fn heed_captures(&mut self) -> Answer {
        let mode = self.thread().mode;
        let forbids = |capture: &Capture| match (mode, capture.mode) {
            (CaptureMode::Relaxed, _) | (_, CaptureMode::Relaxed) => false,
            (CaptureMode::Global, CaptureMode::Global) => true,
            _ => capture.thread == Some(thread_id()),
        };
        let graphs = self.graphs.iter().filter(|(_, graph)| graph.capture.as_ref().is_some_and(forbids));
        self.forbid(graphs.map(|(handle, _)| *handle).collect())
    }

    pub fn exchange_mode(&mut self, mode: &mut i32) -> Answer {
        let modes = [CaptureMode::Global, CaptureMode::ThreadLocal, CaptureMode::Relaxed];
        let new = modes.into_iter().find(|known| *known as i32 == *mode).ok_or(INVALID_VALUE)?;
        *mode = std::mem::replace(&mut self.thread().mode, new) as i32;
        Ok(())
    }

    fn graph(&mut self, handle: u64) -> Answer<&mut Graph> {
        self.require_live(self.graphs.get(&handle).is_some_and(|graph| !graph.destroyed), "graph")?;
        Ok(self.graphs.entry(handle).or_default())
    }

    pub fn launch_graph(&mut self, graph: u64, stream: u64) -> Answer {
        let stream = self.find_stream(stream)?;
        let work = self.graph(graph)?.work.clone();
        work.into_iter().try_for_each(|work| self.enqueue(stream, Work { graph: Some(graph), ..work }))
    }

    pub fn destroy_graph(&mut self, graph: u64) -> Answer {
        self.graph(graph).map(|graph| graph.destroyed = true)
    }

    pub fn create_object(
        &mut self,
        destructor: Destructor,
        data: usize,
        references: u32,
        flags: u32,
    ) -> Answer<u64> {
        require(references > 0 && flags == NO_DESTRUCTOR_SYNC, INVALID_VALUE)?;
        let handle = self.new_handle();
        self.objects.insert(handle, UserObject { destructor, data, references });
        Ok(handle)
    }

    fn references(&mut self, object: u64) -> Answer<&mut u32> {
        self.require_live(self.objects.contains_key(&object), "user object")?;
        self.objects.get_mut(&object).map(|object| &mut object.references).ok_or(INVALID_VALUE)
    }

    pub fn release_object(&mut self, object: u64, count: u32) -> Answer {
        let references = self.references(object)?;
        *references = references.checked_sub(count).ok_or(INVALID_VALUE)?;
        Ok(())
    }

    pub fn retain_object(&mut self, graph: u64, object: u64, count: u32, flags: u32) -> Answer {
        self.graph(graph)?;
        *self.references(object)? += if flags == MOVE_REFERENCES { 0 } else { count };
        self.graph(graph)?.objects.extend((0..count).map(|_| object));
        Ok(())
    }

    /// Ends the destroyed graphs that no longer run, and gives the objects that nothing refers to.
    pub(super) fn take_dead_objects(&mut self) -> Vec<UserObject> {
        let runs = |handle| self.pending().any(|work| work.graph == Some(handle));
        let ended = self.graphs.iter().filter(|(handle, graph)| graph.destroyed && !runs(**handle));
        for handle in ended.map(|(handle, _)| *handle).collect::<Vec<_>>() {
            for object in self.graphs.remove(&handle).unwrap_or_default().objects {
                let _ = self.release_object(object, 1);
            }
        }
        self.objects.extract_if(.., |_, object| object.references == 0).map(|(_, object)| object).collect()
    }
}
