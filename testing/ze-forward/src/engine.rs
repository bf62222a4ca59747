//! The thread that stands for a hardware queue.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;
use std::{ptr, thread};

use crate::context::Context;
use crate::event::{FOREVER, Flag};
use crate::handles::Usage;
use crate::kernel::Launch;
use crate::settings::SETTINGS;
use crate::status::{NOT_READY, OUT_OF_HOST_MEMORY, Result};
use crate::{device, lock, opencl};

/// The most submissions taken at once, which bounds how much work OpenCL holds at exit.
const BATCH: usize = 64;
/// How long a reordering engine lets commands gather, so that it has some to reorder.
const GATHER: Duration = Duration::from_micros(200);

pub enum Action {
    Barrier,
    Reset(Arc<Flag>),
    Timestamp { to: usize },
    Copy { to: usize, from: usize, size: usize },
    Fill { to: usize, pattern: Box<[u8]>, size: usize },
    Launch(Launch),
}

pub struct Command {
    pub action: Action,
    pub waits: Vec<Arc<Flag>>,
    pub signal: Option<Arc<Flag>>,
    /// What must exist until the command ends, besides `waits`.
    pub uses: Vec<Arc<Usage>>,
}

impl Command {
    pub fn new(
        action: Action,
        waits: Vec<Arc<Flag>>,
        signal: Option<Arc<Flag>>,
        mut uses: Vec<Arc<Usage>>,
    ) -> Arc<Self> {
        uses.extend(signal.iter().map(|flag| flag.usage.clone()));
        Arc::new(Self { action, waits, signal, uses })
    }

    fn usages(&self) -> impl Iterator<Item = &Arc<Usage>> {
        self.uses.iter().chain(self.waits.iter().map(|flag| &flag.usage))
    }

    /// Whether it runs after all earlier commands and before all later ones.
    fn is_barrier(&self) -> bool {
        matches!(self.action, Action::Barrier | Action::Reset(_) | Action::Timestamp { .. })
    }
}

#[derive(Default)]
struct Progress {
    unfinished: Mutex<usize>,
    idle: Condvar,
}

pub struct Engine {
    context: Arc<Context>,
    commands: Sender<Vec<Arc<Command>>>,
    progress: Arc<Progress>,
    synchronous: bool,
}

impl Engine {
    pub fn start(context: Arc<Context>, synchronous: bool) -> Result<Self> {
        let (commands, inbox) = mpsc::channel();
        let progress = Arc::<Progress>::default();
        let (queue, launched) = (opencl::Queue::default(), Vec::new());
        let worker = Worker { context: context.clone(), progress: progress.clone(), queue, launched };
        let thread = thread::Builder::new().name("ze-forward".into()).stack_size(16 << 20);
        thread.spawn(move || worker.serve(&inbox)).map_err(|error| OUT_OF_HOST_MEMORY.because(error))?;
        Ok(Self { context, commands, progress, synchronous })
    }

    pub fn submit(&self, commands: Vec<Arc<Command>>) -> Result {
        self.context.status()?;
        let usages = || commands.iter().flat_map(|command| command.usages());
        usages().try_for_each(|usage| usage.check_alive())?;
        usages().for_each(|usage| usage.acquire());
        *lock(&self.progress.unfinished) += commands.len();
        self.commands.send(commands).map_err(|_| crate::status::DEVICE_LOST)?;
        if self.synchronous { self.synchronize(FOREVER) } else { Ok(()) }
    }

    pub fn synchronize(&self, nanoseconds: u64) -> Result {
        let Progress { unfinished, idle } = &*self.progress;
        let waited =
            idle.wait_timeout_while(lock(unfinished), Duration::from_nanos(nanoseconds), |left| *left > 0);
        let left = *waited.unwrap_or_else(PoisonError::into_inner).0;
        self.context.status()?;
        if left == 0 { Ok(()) } else { Err(NOT_READY) }
    }

    pub fn check_idle(&self, call: &str) -> Result {
        if *lock(&self.progress.unfinished) == 0 {
            return Ok(());
        }
        self.context.lose(format_args!("{call} was called before its commands had finished"));
        Err(crate::status::HANDLE_OBJECT_IN_USE)
    }
}

struct Worker {
    context: Arc<Context>,
    progress: Arc<Progress>,
    queue: opencl::Queue,
    /// Launches that OpenCL has taken and may not have finished.
    launched: Vec<Arc<Command>>,
}

impl Worker {
    fn serve(mut self, inbox: &Receiver<Vec<Arc<Command>>>) {
        while let Ok(first) = inbox.recv() {
            if SETTINGS.reorder {
                thread::sleep(GATHER);
            }
            let mut batch: Vec<_> =
                [first].into_iter().chain(inbox.try_iter()).take(BATCH).flatten().collect();
            // Commands start in order, so a wait holds back those behind it too.
            for unordered in
                batch.chunk_by_mut(|a, b| !a.is_barrier() && !b.is_barrier() && b.waits.is_empty())
            {
                for flag in &unordered[0].waits {
                    self.settle();
                    while flag.wait(FOREVER).is_err() {}
                    flag.usage.release();
                }
                if SETTINGS.reorder {
                    unordered.reverse();
                }
                unordered.iter().for_each(|command| self.run(command));
            }
            self.settle();
        }
    }

    fn run(&mut self, command: &Arc<Command>) {
        // Launches that nobody observes pile up in OpenCL's queue, which is much the faster way.
        let deferred = matches!(command.action, Action::Launch(_)) && command.signal.is_none();
        if !deferred {
            self.settle();
        }
        let start = device::ticks();
        // A lost device still signals, so that nobody waits for ever.
        if self.context.status().is_ok() {
            self.perform(&command.action);
        }
        if deferred {
            self.launched.push(command.clone());
        } else {
            self.drain_queue();
            self.complete(command, start);
        }
    }

    fn perform(&mut self, action: &Action) {
        match *action {
            Action::Barrier => {}
            Action::Reset(ref flag) => flag.clear(),
            // SAFETY: appending checked the range, and the command's `uses` keep it allocated.
            Action::Timestamp { to } => unsafe { (to as *mut u64).write_unaligned(device::ticks()) },
            // SAFETY: as above, and the ranges are apart. For pageable memory the caller vouches.
            Action::Copy { to, from, size } => unsafe {
                ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, size)
            },
            Action::Fill { to, ref pattern, size } => {
                // SAFETY: as for a timestamp.
                fill(unsafe { std::slice::from_raw_parts_mut(to as *mut u8, size) }, pattern);
            }
            Action::Launch(ref launch) => {
                if let Err(why) = launch.enqueue(&mut self.queue) {
                    self.context.lose(why);
                }
            }
        }
    }

    fn drain_queue(&mut self) {
        if let Err(why) = self.queue.finish() {
            self.context.lose(why);
        }
    }

    fn settle(&mut self) {
        self.drain_queue();
        for command in std::mem::take(&mut self.launched) {
            self.complete(&command, 0);
        }
    }

    fn complete(&self, command: &Command, start: u64) {
        // Under one lock, so that whoever sees the signal finds the engine idle, and the reverse.
        let mut unfinished = lock(&self.progress.unfinished);
        command.uses.iter().for_each(|usage| usage.release());
        if let Some(flag) = &command.signal {
            flag.set(start);
        }
        *unfinished -= 1;
        if *unfinished == 0 {
            self.progress.idle.notify_all();
        }
    }
}

/// Repeats `pattern` by doubling what is written.
fn fill(bytes: &mut [u8], pattern: &[u8]) {
    let mut done = pattern.len().min(bytes.len());
    bytes[..done].copy_from_slice(&pattern[..done]);
    while done < bytes.len() {
        let step = done.min(bytes.len() - done);
        bytes.copy_within(..step, done);
        done += step;
    }
}
