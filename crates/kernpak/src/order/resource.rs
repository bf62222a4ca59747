//! Something of the driver's that enqueued work may be using.

use std::sync::Arc;

use super::Usage;
use crate::Device;
use crate::backend::Keep;

/// Memory or code, which is released once it is dropped and the work that uses it has retired.
pub(crate) struct Resource {
    pub usage: Usage,
    pub keep: Keep,
    pub device: Device,
}

impl Resource {
    pub fn new(device: &Device, keep: Keep) -> Self {
        Self { usage: Usage::default(), keep, device: device.clone() }
    }
}

impl Drop for Resource {
    fn drop(&mut self) {
        self.device.tracker().release_later(&self.usage, Arc::clone(&self.keep));
    }
}
