//! A stream: an immediate command list, with a barrier wherever its commands conflict.

use std::collections::VecDeque;
use std::ptr;
use std::sync::Arc;

use super::api::{Handle, call};
use super::context::Context;
use super::driver::allocate_host;
use super::event::{Slot, ZeEvent};
use super::kernel::ZeFunction;
use super::list::List;
use super::replay::Replay;
use super::types::*;
use crate::Result;
use crate::backend::hazards::{Barrier, Hazards};
use crate::backend::{
    Dispatch, Function, HostMemory, Marker, Queue, Recording, Span, Touch, Wait, downcast, insist,
};

/// A device need not reach ordinary host memory, so transfers go through two pieces of this size in turn.
const PIECE_BYTES: usize = 2 << 20;
/// How many events a queue waits for before it marks its place, so that it can let go of them.
const MOST_AWAITED: usize = 32;

type Awaited = Vec<Arc<dyn Marker>>;

pub(super) struct ZeQueue {
    pub context: Arc<Context>,
    pub list: Handle,
    owned: bool,
    hazards: Hazards,
    /// The events that it has waited for since its last mark, or whose timestamp it may have written.
    awaited: Awaited,
    /// Its marks that are not known to be reached, oldest first, each with the waits before it.
    marks: VecDeque<(Arc<ZeEvent>, Awaited)>,
    staging: Option<HostMemory>,
    /// For the wait as it is dropped, when there may be no memory left for an event.
    last: ZeEvent,
}

impl ZeQueue {
    pub fn create(context: &Arc<Context>) -> Result<Self> {
        let (ordinal, mut list) = (context.hardware.queue_group, Handle::NULL);
        let desc = QueueDesc { ordinal, mode: COMMAND_QUEUE_MODE_ASYNCHRONOUS, ..Default::default() };
        let last = ZeEvent::new(context)?;
        // SAFETY: `list` is a valid place to write.
        unsafe {
            call!(
                context.api,
                zeCommandListCreateImmediate(context.handle, context.hardware.device, &desc, &mut list)
            )
        }?;
        Ok(Self::new(context, list, true, last))
    }

    pub fn new(context: &Arc<Context>, list: Handle, owned: bool, last: ZeEvent) -> Self {
        let (context, hazards) = (Arc::clone(context), Hazards::new());
        Self {
            context,
            list,
            owned,
            hazards,
            awaited: Vec::new(),
            marks: VecDeque::new(),
            staging: None,
            last,
        }
    }

    /// Orders the next command, which uses `touched` or else anything, after those that it conflicts with.
    #[inline]
    pub fn order(&mut self, touched: Option<&[Touch]>) -> Result<()> {
        // There is only one kind of barrier, so transfers need not be told apart.
        if self.hazards.add(touched, false) == Barrier::None {
            return Ok(());
        }
        // What the history has just forgotten is still unordered if this fails.
        self.commands().barrier(Handle::NULL).inspect_err(|_| _ = self.hazards.add(None, false))
    }

    #[inline]
    pub fn commands(&self) -> List<'_> {
        List(&self.context, self.list)
    }

    pub fn signal(&mut self, timed: bool) -> Result<Arc<ZeEvent>> {
        while self.marks.pop_front_if(|(event, _)| matches!(event.is_reached(), Ok(true))).is_some() {}
        let marker = Arc::new(ZeEvent::new(&self.context)?);
        let Slot { event, timestamp } = marker.slot;
        if timed {
            self.commands().barrier(Handle::NULL)?;
            // SAFETY: the slot's memory is the context's, and `marks` keeps the slot until it is written.
            unsafe {
                call!(
                    self.context.api,
                    zeCommandListAppendWriteGlobalTimestamp(
                        self.list,
                        timestamp,
                        Handle::NULL,
                        0,
                        ptr::null()
                    )
                )
            }?;
        }
        // After a timestamp, this also keeps later work from starting before it is taken.
        let signalled = self.commands().barrier(event);
        signalled.inspect_err(|_| self.awaited.push(Arc::clone(&marker) as _))?;
        self.hazards.clear();
        self.marks.push_back((Arc::clone(&marker), std::mem::take(&mut self.awaited)));
        Ok(marker)
    }

    /// Runs `transfer` with the staging memory.
    fn staged(&mut self, transfer: impl FnOnce(&mut Self, &mut HostMemory) -> Result<()>) -> Result<()> {
        let mut staging =
            self.staging.take().map_or_else(|| allocate_host(&self.context, 2 * PIECE_BYTES), Ok)?;
        let outcome = transfer(self, &mut staging);
        self.staging = Some(staging);
        outcome
    }
}

/// Where the piece at `index` lies in the whole transfer, and in the staging memory.
fn place(index: usize) -> (u64, usize) {
    ((index * PIECE_BYTES) as u64, index % 2 * PIECE_BYTES)
}

impl Drop for ZeQueue {
    fn drop(&mut self) {
        // A list and its events must outlive their work.
        if insist(|| self.commands().barrier(self.last.slot.event)) {
            insist(|| self.last.wait());
        }
        if self.owned {
            // SAFETY: we own it, and it is idle.
            let _ = unsafe { call!(self.context.api, zeCommandListDestroy(self.list)) };
        }
    }
}

impl Queue for ZeQueue {
    fn places_barriers(&self) -> bool {
        true
    }

    fn launch(&mut self, function: &dyn Function, dispatch: &Dispatch) -> Result<()> {
        // SAFETY: the function is of this queue's device, whose images make no other kind.
        let function = unsafe { &*ptr::from_ref(function).cast::<ZeFunction>() };
        function.launch(self.list, dispatch, || {
            self.order((!dispatch.touches_anything).then_some(&dispatch.touched))
        })
    }

    fn copy(&mut self, from: Span, to: Span) -> Result<()> {
        self.order(Some(&[Touch { span: from, writes: false }, Touch { span: to, writes: true }]))?;
        self.commands().copy(from, to)
    }

    fn fill(&mut self, span: Span, byte: u8) -> Result<()> {
        self.order(Some(&[Touch { span, writes: true }]))?;
        self.commands().fill(span, byte)
    }

    fn replay(&mut self, recording: &dyn Recording) -> Result<()> {
        downcast::<Replay>(recording)?.run(self)
    }

    fn write(&mut self, to: Span, bytes: &[u8]) -> Result<()> {
        self.staged(|queue, staging| {
            let mut in_flight: [Option<Arc<ZeEvent>>; 2] = [None, None];
            for (index, piece) in bytes.chunks(PIECE_BYTES).enumerate() {
                let ((skipped, staged), length) = (place(index), piece.len() as u64);
                in_flight[index % 2].take().map_or(Ok(()), |copied| copied.wait())?;
                staging.bytes_mut()[staged..][..piece.len()].copy_from_slice(piece);
                queue.copy(staging.span.part(staged as u64, length), to.part(skipped, length))?;
                in_flight[index % 2] = Some(queue.signal(false)?);
            }
            in_flight.iter().flatten().try_for_each(|copied| copied.wait())
        })
    }

    fn read(&mut self, from: Span, bytes: &mut [u8]) -> Result<()> {
        self.staged(|queue, staging| {
            let collect = |(copied, staged, piece): (Arc<ZeEvent>, usize, &mut [u8])| {
                copied.wait().map(|()| piece.copy_from_slice(&staging.bytes()[staged..][..piece.len()]))
            };
            let mut in_flight = None;
            for (index, piece) in bytes.chunks_mut(PIECE_BYTES).enumerate() {
                let ((skipped, staged), length) = (place(index), piece.len() as u64);
                queue.copy(from.part(skipped, length), staging.span.part(staged as u64, length))?;
                in_flight.replace((queue.signal(false)?, staged, piece)).map_or(Ok(()), collect)?;
            }
            in_flight.map_or(Ok(()), collect)
        })
    }

    fn mark(&mut self, timed: bool) -> Result<Arc<dyn Marker>> {
        Ok(self.signal(timed)?)
    }

    fn wait(&mut self, marker: &Arc<dyn Marker>) -> Result<()> {
        if self.awaited.len() >= MOST_AWAITED {
            self.signal(false)?;
        }
        let event = downcast::<ZeEvent>(&**marker)?.slot.event;
        // SAFETY: `awaited` keeps the event signalled and alive until the list has passed this wait.
        unsafe { call!(self.context.api, zeCommandListAppendWaitOnEvents(self.list, 1, &event)) }?;
        self.awaited.push(Arc::clone(marker));
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}
