//! Contexts, and each thread's stack of them.

use super::Driver;
use super::stream::Stream;
use crate::code::{Answer, INVALID_CONTEXT, require};

pub(super) struct Context {
    device: usize,
    pub references: usize,
}

/// A primary context keeps its handle while it is inactive.
fn primary(device: usize) -> u64 {
    0x1000 + 0x10 * device as u64
}

impl Driver {
    pub fn retain_primary(&mut self, device: usize) -> u64 {
        self.retain_context(primary(device), device)
    }

    pub fn create_context(&mut self, device: usize) -> u64 {
        let handle = self.new_handle();
        self.retain_context(handle, device)
    }

    fn retain_context(&mut self, handle: u64, device: usize) -> u64 {
        self.contexts.entry(handle).or_insert(Context { device, references: 0 }).references += 1;
        // The default stream is filed under its context's handle.
        self.streams.entry(handle).or_insert_with(|| Stream::new(handle));
        handle
    }

    pub fn primary_is_active(&self, device: usize) -> bool {
        self.contexts.contains_key(&primary(device))
    }

    pub fn release_primary(&mut self, device: usize) -> Answer {
        self.release_context(primary(device))
    }

    pub fn destroy_context(&mut self, handle: u64) -> Answer {
        require(handle != primary(self.device_of(handle)?), INVALID_CONTEXT)?;
        self.thread().contexts.pop_if(|current| *current == handle);
        self.release_context(handle)
    }

    fn release_context(&mut self, handle: u64) -> Answer {
        self.device_of(handle)?;
        self.contexts.entry(handle).and_modify(|context| context.references -= 1);
        self.contexts.retain(|_, context| context.references > 0);
        let mut owners = (self.memory.allocations.values().map(|memory| memory.context))
            .chain(self.created_streams().map(|stream| stream.context))
            .chain(self.events.values().map(|event| event.context))
            .chain(self.modules.values().map(|module| module.context));
        let is_in_use = owners.any(|owner| owner == handle);
        drop(owners);
        if is_in_use && !self.contexts.contains_key(&handle) {
            self.violate("the context is not empty");
        }
        Ok(())
    }

    pub(super) fn device_of(&mut self, context: u64) -> Answer<usize> {
        self.require_live(self.contexts.contains_key(&context), "context").or(Err(INVALID_CONTEXT))?;
        Ok(self.contexts[&context].device)
    }

    pub fn push_context(&mut self, context: u64) -> Answer {
        self.device_of(context)?;
        self.thread().contexts.push(context);
        Ok(())
    }

    pub fn pop_context(&mut self) -> Answer<u64> {
        self.thread().contexts.pop().ok_or(INVALID_CONTEXT)
    }

    pub fn context_stack(&mut self) -> Vec<u64> {
        self.thread().contexts.clone()
    }

    pub(super) fn current(&mut self) -> Answer<u64> {
        let current = self.thread().contexts.last().copied();
        current.filter(|context| self.contexts.contains_key(context)).ok_or(INVALID_CONTEXT)
    }

    pub(super) fn require_current(&mut self, context: u64) -> Answer {
        require(self.current()? == context, INVALID_CONTEXT)
    }

    pub fn current_device(&mut self) -> Answer<usize> {
        let context = self.current()?;
        self.device_of(context)
    }

    /// It would wait for any stream that is being captured, so no mode allows it then.
    pub fn synchronize_context(&mut self) -> Answer {
        let context = self.current()?;
        let streams = self.streams.values().filter(|stream| stream.context == context);
        self.forbid(streams.filter_map(|stream| stream.capture).collect())?;
        self.complete_where(|stream| stream.context == context);
        Ok(())
    }
}
