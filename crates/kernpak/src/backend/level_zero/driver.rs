//! One Level Zero device: its memory, and the way to its queues.

use std::ptr::NonNull;
use std::sync::Arc;

use kernpak_package::{Format, Target};

use super::context::{Allocation, Context, Side};
use super::queue::ZeQueue;
use super::replay::Replay;
use crate::backend::{Command, Dialect, Driver, HostMemory, Memory, Queue, Recording};
use crate::batch::Dependencies;
use crate::{Error, Result};

pub(super) struct ZeDriver(pub Arc<Context>);

impl Driver for ZeDriver {
    fn dialect(&self) -> &'static Dialect {
        &Dialect {
            cache_kind: "level-zero",
            program: (Format::Spirv, Some(Target::Spirv64)),
            has_dynamic_shared: false,
            has_signless_integers: true,
            has_opaque_binaries: true,
            links_dynamically: true,
        }
    }

    fn identity(&self) -> (usize, u64) {
        (self.0.handle.0 as usize, self.0.hardware.device.0 as u64)
    }

    fn allocate(&self, bytes: u64) -> Result<Memory> {
        let allocation = Allocation::new(&self.0, Side::Device, bytes)?;
        Ok(Memory { span: allocation.span, address: Some(allocation.span.start), keep: Arc::new(allocation) })
    }

    fn allocate_host(&self, bytes: usize) -> Result<HostMemory> {
        allocate_host(&self.0, bytes)
    }

    fn create_queue(&self) -> Result<Box<dyn Queue>> {
        Ok(Box::new(ZeQueue::create(&self.0)?))
    }

    /// The API has no such wait. It is asked for only for a queue that is gone, and ours wait as they go.
    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    fn record(
        &self,
        commands: &[&Command],
        dependencies: &Dependencies,
    ) -> Result<Option<Box<dyn Recording>>> {
        Ok(Some(Box::new(Replay::new(commands, dependencies))))
    }
}

pub(super) fn allocate_host(context: &Arc<Context>, bytes: usize) -> Result<HostMemory> {
    let allocation = Allocation::new(context, Side::Host, bytes as u64)?;
    let start = NonNull::new(allocation.span.start as *mut u8);
    let start = start.ok_or_else(|| Error::unsupported("zeMemAllocHost gave no memory"))?;
    // SAFETY: the driver has just given us these bytes, and the allocation frees them.
    Ok(unsafe { HostMemory::zeroed(start, allocation.span, Arc::new(allocation)) })
}
