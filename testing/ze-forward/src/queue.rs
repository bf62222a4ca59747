//! Command queues and fences.

use std::sync::Arc;

use crate::abi::{CommandQueueDesc, FenceDesc};
use crate::context::Context;
use crate::device::{self, Device, QUEUE_GROUPS, QUEUES_PER_GROUP};
use crate::engine::{Action, Command, Engine};
use crate::event::Flag;
use crate::handles::Handle;
use crate::list::List;
use crate::pointers::{In, Out};
use crate::status::{Result, require};

/// Where commands run. A list runs only on a queue of the same place.
pub struct Place {
    pub context: Arc<Context>,
    pub device: usize,
    pub group: u32,
}

impl Place {
    pub fn new(context: Handle<Context>, device: Handle<Device>, group: u32) -> Result<Self> {
        let context = context.get()?;
        require!(group < QUEUE_GROUPS, INVALID_ARGUMENT, "queue group {group} of {QUEUE_GROUPS}");
        Ok(Self { device: context.member(device)?, context, group })
    }

    /// The place and the engine of a queue or an immediate list.
    pub fn with_engine(
        context: Handle<Context>,
        device: Handle<Device>,
        desc: In<CommandQueueDesc>,
    ) -> Result<(Self, Engine)> {
        const SYNCHRONOUS: u32 = 1;
        let &CommandQueueDesc { ordinal, index, flags, mode, priority, .. } = desc.descriptor()?;
        require!(
            flags <= 1 && mode <= 2 && priority <= 2,
            INVALID_ENUMERATION,
            "unknown flags, mode or priority"
        );
        require!(index < QUEUES_PER_GROUP, INVALID_ARGUMENT, "queue {index} of {QUEUES_PER_GROUP}");
        let place = Self::new(context, device, ordinal)?;
        let engine = Engine::start(place.context.clone(), mode == SYNCHRONOUS)?;
        Ok((place, engine))
    }
}

pub struct Queue {
    place: Place,
    engine: Engine,
}

pub struct Fence {
    queue: Arc<Queue>,
    flag: Arc<Flag>,
}

pub extern "C" fn create(
    context: Handle<Context>,
    device: Handle<Device>,
    desc: In<CommandQueueDesc>,
    out: Out<Handle<Queue>>,
) -> Result {
    let (place, engine) = Place::with_engine(context, device, desc)?;
    out.create(Queue { place, engine })
}

pub extern "C" fn destroy(queue: Handle<Queue>) -> Result {
    queue.destroy(|queue| queue.engine.check_idle("zeCommandQueueDestroy"))
}

pub extern "C" fn execute(
    queue: Handle<Queue>,
    count: u32,
    lists: In<Handle<List>>,
    fence: Handle<Fence>,
) -> Result {
    let queue = queue.get()?;
    require!(count > 0, INVALID_SIZE, "there are no lists");
    let signal = fence.optional()?.map(|fence| {
        require!(Arc::ptr_eq(&fence.queue, &queue), INVALID_SYNCHRONIZATION_OBJECT, "another queue's fence");
        require!(fence.flag.wait(0).is_err(), INVALID_SYNCHRONIZATION_OBJECT, "the fence was not reset");
        Ok(fence.flag.clone())
    });
    let mut commands = Vec::new();
    // SAFETY: `count` is the length of `lists`.
    for list in unsafe { lists.slice(count as usize) }? {
        list.get()?.replay(&queue.place, &mut commands)?;
    }
    if let Some(flag) = signal.transpose()? {
        commands.push(Command::new(Action::Barrier, Vec::new(), Some(flag), Vec::new()));
    }
    queue.engine.submit(commands)
}

pub extern "C" fn synchronize(queue: Handle<Queue>, timeout: u64) -> Result {
    queue.get()?.engine.synchronize(timeout)
}

pub extern "C" fn create_fence(queue: Handle<Queue>, desc: In<FenceDesc>, out: Out<Handle<Fence>>) -> Result {
    const SIGNALED: u32 = 1;
    let (flags, flag) = (desc.descriptor()?.flags, Arc::<Flag>::default());
    require!(flags <= SIGNALED, INVALID_ENUMERATION, "fence flags {flags:#x}");
    if flags == SIGNALED {
        flag.set(device::ticks());
    }
    out.create(Fence { queue: queue.get()?, flag })
}

pub extern "C" fn destroy_fence(fence: Handle<Fence>) -> Result {
    fence.destroy(|fence| fence.flag.usage.retire(&fence.queue.place.context, "zeFenceDestroy"))
}

pub extern "C" fn wait_for_fence(fence: Handle<Fence>, timeout: u64) -> Result {
    let fence = fence.get()?;
    fence.flag.synchronize(&fence.queue.place.context, timeout)
}

pub extern "C" fn query_fence(fence: Handle<Fence>) -> Result {
    wait_for_fence(fence, 0)
}

pub extern "C" fn reset_fence(fence: Handle<Fence>) -> Result {
    fence.get()?.flag.clear();
    Ok(())
}
