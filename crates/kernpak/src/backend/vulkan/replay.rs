//! Commands as a command buffer that is kept, with one barrier for each level of dependencies.

use std::sync::Arc;

use ash::vk;

use super::bindings::Bindings;
use super::gpu::Gpu;
use super::hazards::Barrier;
use super::pipeline::Pipeline;
use super::recorder::Recorder;
use crate::Result;
use crate::backend::{Command, Recording, downcast};
use crate::batch::Dependencies;

pub(super) struct Replay(pub Recorder);

impl Recording for Replay {}

impl Replay {
    pub fn new(gpu: &Arc<Gpu>, commands: &[&Command], dependencies: &Dependencies) -> Result<Self> {
        let (mut recorder, mut bindings) = (Recorder::new(gpu)?, Bindings::default());
        // It may be submitted again while it is still running.
        recorder.begin(vk::CommandBufferUsageFlags::SIMULTANEOUS_USE)?;
        let has_transfers = commands.iter().any(|command| !matches!(command, Command::Launch(..)));
        // The first barrier is for whatever the stream did before.
        let mut barrier = Barrier::Full;
        for level in dependencies.levels() {
            recorder.order(barrier);
            barrier = if has_transfers { Barrier::Full } else { Barrier::Compute };
            for position in level {
                match *commands[position] {
                    Command::Launch(ref function, ref dispatch) => {
                        bindings.bind(gpu, &mut recorder, downcast::<Pipeline>(&**function)?, dispatch)?;
                        recorder.dispatch(dispatch.grid);
                    }
                    Command::Copy { from, to } => recorder.copy(from, to),
                    Command::Fill { span, byte } => recorder.fill(span, byte)?,
                }
            }
        }
        // SAFETY: it is being recorded.
        gpu.call("vkEndCommandBuffer", |device| unsafe { device.end_command_buffer(recorder.commands) })?;
        Ok(Self(recorder))
    }
}
