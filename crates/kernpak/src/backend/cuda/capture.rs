//! Keeps what a captured graph uses alive for as long as the graph.

use std::collections::HashMap;
use std::ffi::c_void;
use std::ptr;
use std::sync::{Arc, Mutex, Weak};

use super::api::{Api, Handle, call};
use crate::backend::{Keep, released};
use crate::{Error, Result, lock};

const CAPTURE_ACTIVE: i32 = 1;
const NO_DESTRUCTOR_SYNC: u32 = 1;
const MOVE_TO_GRAPH: u32 = 1;

/// What one graph uses, by address so that each is held once.
type Held = Mutex<HashMap<usize, Keep>>;

/// A user object's destructor may not call the driver.
extern "C" fn on_graph_destroyed(held: *mut c_void) {
    // SAFETY: this is the pointer from `Arc::into_raw` in `attach`, and the driver calls this once.
    released::leave(unsafe { Arc::from_raw(held.cast::<Held>()) });
}

/// A stream's link to the graph that it last captured into.
#[derive(Default)]
pub(super) struct Capture {
    id: u64,
    held: Weak<Held>,
}

impl Capture {
    /// `stream` is alive, and its context current.
    pub fn retain(&mut self, api: &Api, stream: Handle, keep: Keep) -> Result<()> {
        let (id, graph) = active(api, stream)?;
        let held = match self.held.upgrade().filter(|_| self.id == id) {
            Some(held) => held,
            None => attach(api, graph)?,
        };
        lock(&held).insert(Arc::as_ptr(&keep).cast::<()>() as usize, keep);
        *self = Self { id, held: Arc::downgrade(&held) };
        Ok(())
    }
}

/// The id and graph of the capture on `stream`, which is alive and whose context is current.
pub(super) fn active(api: &Api, stream: Handle) -> Result<(u64, Handle)> {
    let (mut status, mut id, mut graph) = (0, 0, Handle::NULL);
    // SAFETY: the three places are valid, and the dependency outputs may be null.
    unsafe {
        call!(
            api,
            cuStreamGetCaptureInfo(
                stream,
                &mut status,
                &mut id,
                &mut graph,
                ptr::null_mut(),
                ptr::null_mut()
            )
        )
    }?;
    if status != CAPTURE_ACTIVE {
        return Err(Error::invalid("the stream's graph capture has been invalidated by an earlier call"));
    }
    Ok((id, graph))
}

fn attach(api: &Api, graph: Handle) -> Result<Arc<Held>> {
    let held = Arc::<Held>::default();
    let (mut object, pointer) = (Handle::NULL, Arc::into_raw(Arc::clone(&held)).cast_mut().cast());
    // SAFETY: the object takes over `pointer` and the graph the object; each failure undoes its step.
    unsafe {
        call!(api, cuUserObjectCreate(&mut object, pointer, on_graph_destroyed, 1, NO_DESTRUCTOR_SYNC))
            .inspect_err(|_| on_graph_destroyed(pointer))?;
        call!(api, cuGraphRetainUserObject(graph, object, 1, MOVE_TO_GRAPH))
            .inspect_err(|_| drop(call!(api, cuUserObjectRelease(object, 1))))?;
    }
    Ok(held)
}
