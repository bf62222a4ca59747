//! Commands as a regular command list, with one barrier for each level of dependencies.
//!
//! Version 1.0 of the API runs such a list only on a command queue, so two events tie it to the stream:
//! it waits for one that the stream signals, and signals one that the stream waits for.

use std::sync::{Arc, Mutex};

use super::api::{Code, Handle, call, raw_call};
use super::context::Context;
use super::event::ZeEvent;
use super::kernel::ZeFunction;
use super::list::List;
use super::queue::ZeQueue;
use super::types::*;
use crate::backend::{Command, Marker, Recording, downcast, insist};
use crate::batch::Dependencies;
use crate::{Result, lock};

/// A list may not be executed again until it has finished, so several are recorded. When all are
/// busy the device is well behind, and the host has time to append the commands one by one.
const MOST_LISTS: usize = 3;
/// Running a list takes a submission and three more commands on the stream, so fewer gain nothing.
const FEWEST_COMMANDS: usize = 5;

pub(super) struct Replay {
    /// Before `levels`, so that they go before their kernels.
    lists: Mutex<Vec<Recorded>>,
    most_lists: usize,
    levels: Vec<Vec<Command>>,
}

impl Recording for Replay {}

impl Replay {
    pub fn new(commands: &[&Command], dependencies: &Dependencies) -> Self {
        // Intel's driver may refuse a regular list that mixes cooperative launches with others.
        let is_cooperative = |command: &&Command| {
            matches!(command, Command::Launch(function, _)
                if downcast::<ZeFunction>(&**function).is_ok_and(|function| function.cooperative))
        };
        let suits_a_list = commands.len() >= FEWEST_COMMANDS && !commands.iter().any(is_cooperative);
        let level =
            |positions: Vec<usize>| positions.iter().map(|position| commands[*position].clone()).collect();
        Self {
            lists: Mutex::default(),
            most_lists: if suits_a_list { MOST_LISTS } else { 0 },
            levels: dependencies.levels().into_iter().map(level).collect(),
        }
    }

    pub fn run(&self, stream: &mut ZeQueue) -> Result<()> {
        let mut lists = lock(&self.lists);
        for list in lists.iter_mut() {
            if list.make_ready()? {
                return list.run(stream);
            }
        }
        if lists.len() < self.most_lists {
            return lists.push_mut(Recorded::new(&stream.context, &self.levels)?).run(stream);
        }
        stream.order(None)?;
        stream.commands().levels(&self.levels)
    }
}

/// A regular list, with a command queue that runs nothing else, and so tells when it has finished.
struct Recorded {
    context: Arc<Context>,
    list: Handle,
    queue: Handle,
    start: ZeEvent,
    end: ZeEvent,
    state: State,
}

enum State {
    Ready,
    /// With the stream's mark after its wait for the end.
    Running(Arc<ZeEvent>),
    /// A call failed, so nothing tells when its events could be reset.
    Spoiled,
}

impl Recorded {
    fn new(context: &Arc<Context>, levels: &[Vec<Command>]) -> Result<Self> {
        let (api, device, ordinal) = (&context.api, context.hardware.device, context.hardware.queue_group);
        let mut this = Self {
            context: Arc::clone(context),
            list: Handle::NULL,
            start: ZeEvent::new(context)?,
            end: ZeEvent::new(context)?,
            queue: lock(&context.spare_queues).pop().unwrap_or_default(),
            state: State::Ready,
        };
        if this.queue == Handle::NULL {
            let desc = QueueDesc { ordinal, mode: COMMAND_QUEUE_MODE_ASYNCHRONOUS, ..Default::default() };
            // SAFETY: it is given a valid place to write.
            unsafe { call!(api, zeCommandQueueCreate(context.handle, device, &desc, &mut this.queue)) }?;
        }
        let desc = ListDesc { commandQueueGroupOrdinal: ordinal, ..Default::default() };
        // SAFETY: as above.
        unsafe { call!(api, zeCommandListCreate(context.handle, device, &desc, &mut this.list)) }?;
        let list = List(context, this.list);
        list.barrier_after(this.start.slot.event)?;
        list.levels(levels)?;
        list.barrier(this.end.slot.event)?;
        // SAFETY: no other thread has the list yet.
        unsafe { call!(api, zeCommandListClose(this.list)) }?;
        Ok(this)
    }

    /// Says whether it can be run now. It never waits.
    fn make_ready(&mut self) -> Result<bool> {
        if let State::Running(mark) = &self.state
            && mark.is_reached()?
            && self.has_finished_within(0)?
        {
            for event in [&self.start, &self.end] {
                // SAFETY: both the list and the stream have passed it.
                unsafe { call!(self.context.api, zeEventHostReset(event.slot.event)) }?;
            }
            self.state = State::Ready;
        }
        Ok(matches!(self.state, State::Ready))
    }

    fn has_finished_within(&self, nanoseconds: u64) -> Result<bool> {
        // SAFETY: the queue is ours.
        match unsafe { raw_call!(self.context.api, zeCommandQueueSynchronize(self.queue, nanoseconds)) }? {
            Code::NOT_READY => Ok(false),
            code => code.check("zeCommandQueueSynchronize").map(|()| true),
        }
    }

    fn finish(&self) {
        insist(|| self.has_finished_within(u64::MAX).map(drop));
    }

    /// Each wait is submitted after its signal, since the queue and the stream may share an engine.
    fn run(&mut self, stream: &mut ZeQueue) -> Result<()> {
        self.state = State::Spoiled;
        stream.commands().barrier(self.start.slot.event)?;
        // SAFETY: the list is closed and idle. The layer above keeps all that it uses until the stream has passed it.
        unsafe {
            call!(
                self.context.api,
                zeCommandQueueExecuteCommandLists(self.queue, 1, &self.list, Handle::NULL)
            )
        }?;
        // If the stream cannot wait for the list, the host must, or later work would overtake it.
        let waited = stream.commands().barrier_after(self.end.slot.event);
        waited.inspect_err(|_| self.finish())?;
        self.state = State::Running(stream.signal(false)?);
        Ok(())
    }
}

impl Drop for Recorded {
    fn drop(&mut self) {
        // The stream has passed its end, so this wait is short.
        if !matches!(self.state, State::Ready) {
            self.finish();
        }
        if self.list != Handle::NULL {
            // SAFETY: we own it, and it is idle.
            let _ = unsafe { call!(self.context.api, zeCommandListDestroy(self.list)) };
        }
        lock(&self.context.spare_queues).extend(Some(self.queue).filter(|queue| *queue != Handle::NULL));
    }
}
