//! Batches: work that is written once and submitted any number of times.

mod dependencies;
mod entry;
mod recorded;
mod schedule;
mod sequence;
mod work;

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};

pub(crate) use dependencies::Dependencies;
pub(crate) use schedule::Edges;
pub(crate) use sequence::{Record, Sequence};
pub(crate) use work::Work;

use crate::function::Workbench;
use crate::kernel::Callee;
use crate::{Arg, Args, Buffer, Device, Error, Geometry, Kernel, Result, Stream};

/// Launches, copies and fills that are kept, and submitted together any number of times.
///
/// The results are those of running the steps in order, but steps that use different bytes run side
/// by side. A batch keeps its buffers and code alive, and can be changed or dropped while it runs.
///
/// ```no_run
/// # fn run(saxpy: &kernpak::Kernel, stream: &kernpak::Stream, x: &kernpak::Buffer, y: &kernpak::Buffer) -> kernpak::Result<()> {
/// let mut batch = stream.device().batch();
/// batch.fill(y, 0)?;
/// let step = batch.launch(saxpy, (1.0_f32, x, y))?;
/// batch.submit(stream)?;
/// batch.update(step, (2.0_f32, x, y))?;
/// batch.submit(stream)?;
/// # Ok(())
/// # }
/// ```
pub struct Batch {
    id: u64,
    sequence: Sequence,
    steps: Vec<Written>,
    bench: Workbench,
}

/// One step of a [`Batch`], for updating it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Step {
    batch: u64,
    index: usize,
}

impl Step {
    /// Its position in its batch, from 0.
    pub fn index(self) -> usize {
        self.index
    }
}

struct Written {
    /// None for a copy or a fill.
    kernel: Option<Kernel>,
    /// The position of its first entry. A function has one for each of its steps.
    start: usize,
}

impl Device {
    /// An empty batch, for any of its streams.
    pub fn batch(&self) -> Batch {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Batch { id, sequence: Sequence::new(self), steps: Vec::new(), bench: Workbench::default() }
    }
}

/// Each of these checks its arguments as a stream would, and changes nothing if it fails.
impl Batch {
    /// Adds a call of a kernel or a function, as for [`Kernel::launch`].
    pub fn launch(&mut self, kernel: &Kernel, args: impl Args) -> Result<Step> {
        args.with(|args| self.add(Some(kernel), |batch, step| batch.call(step, None, args)))
    }

    /// Adds a call as for [`Kernel::launch_unchecked`].
    ///
    /// # Safety
    /// As for that, at every submission.
    #[allow(unsafe_code)]
    pub unsafe fn launch_unchecked(
        &mut self,
        kernel: &Kernel,
        geometry: &Geometry,
        args: impl Args,
    ) -> Result<Step> {
        args.with(|args| self.add(Some(kernel), |batch, step| batch.call(step, Some(geometry), args)))
    }

    /// Adds a copy, as for [`Stream::copy`].
    pub fn copy(&mut self, from: &Buffer, to: &Buffer) -> Result<Step> {
        self.add(None, |batch, step| batch.update_copy(step, from, to))
    }

    /// Adds a fill, as for [`Stream::fill`].
    pub fn fill(&mut self, buffer: &Buffer, byte: u8) -> Result<Step> {
        self.add(None, |batch, step| batch.update_fill(step, buffer, byte))
    }

    /// Gives a call other arguments from the next submission on. They may have other shapes, and get another variant.
    #[inline]
    pub fn update(&mut self, step: Step, args: impl Args) -> Result<()> {
        args.with(|args| self.call(step, None, args))
    }

    /// The same, with a geometry as for [`launch_unchecked`](Self::launch_unchecked).
    ///
    /// # Safety
    /// As for that.
    #[allow(unsafe_code)]
    pub unsafe fn update_unchecked(
        &mut self,
        step: Step,
        geometry: &Geometry,
        args: impl Args,
    ) -> Result<()> {
        args.with(|args| self.call(step, Some(geometry), args))
    }

    /// Makes a copy or a fill this copy.
    pub fn update_copy(&mut self, step: Step, from: &Buffer, to: &Buffer) -> Result<()> {
        self.transfer(step, Work::Copy { from, to })
    }

    /// Makes a copy or a fill this fill.
    pub fn update_fill(&mut self, step: Step, buffer: &Buffer, byte: u8) -> Result<()> {
        self.transfer(step, Work::Fill(buffer, byte))
    }
}

impl Batch {
    /// Enqueues all its steps. If the stream is being captured, they go into that graph.
    pub fn submit(&mut self, stream: &Stream) -> Result<()> {
        stream.device.require_same(self.device(), "the batch")?;
        self.sequence.submit(stream, Record::AtOnce)
    }

    /// The device that it is for.
    pub fn device(&self) -> &Device {
        self.sequence.device()
    }

    /// How many steps it has.
    pub fn len(&self) -> usize {
        self.steps.len()
    }

    /// Whether it has no steps.
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// The step at that position.
    pub fn step(&self, index: usize) -> Option<Step> {
        (index < self.len()).then_some(Step { batch: self.id, index })
    }

    fn add(
        &mut self,
        kernel: Option<&Kernel>,
        set: impl FnOnce(&mut Self, Step) -> Result<()>,
    ) -> Result<Step> {
        let (step, start) = (Step { batch: self.id, index: self.len() }, self.sequence.len());
        let body = kernel.and_then(|kernel| kernel.contract().body.as_ref());
        self.sequence.resize(start + body.map_or(1, |body| body.steps.len()));
        self.steps.push(Written { kernel: kernel.cloned(), start });
        set(self, step).map(|()| step).inspect_err(|_| {
            self.steps.pop();
            self.sequence.resize(start);
        })
    }

    fn call(&mut self, step: Step, given: Option<&Geometry>, args: &[Arg<'_>]) -> Result<()> {
        let Self { sequence, bench, steps, id } = self;
        let Written { kernel: Some(kernel), start } = find(steps, *id, step)? else {
            return Err(Error::invalid(format!(
                "step {} is a copy or a fill, so it has no arguments",
                step.index
            )));
        };
        match kernel.callee(sequence.device(), "batch")? {
            Callee::Kernel(plan) => sequence.set(*start, Work::Launch(plan, given, args), &mut bench.frame),
            Callee::Function(function) => {
                let device = function.device();
                function.expand(bench, given, args, |_, work, frame| work.check(device, frame))?;
                function
                    .expand(bench, given, args, |index, work, frame| sequence.set(start + index, work, frame))
            }
        }
    }

    fn transfer(&mut self, step: Step, work: Work<'_>) -> Result<()> {
        match find(&self.steps, self.id, step)? {
            Written { kernel: None, start } => self.sequence.set(*start, work, &mut self.bench.frame),
            Written { kernel: Some(kernel), .. } => Err(Error::invalid(format!(
                "step {} calls `{}`, so it is not a copy or a fill",
                step.index,
                kernel.name()
            ))),
        }
    }
}

#[inline]
fn find(steps: &[Written], batch: u64, step: Step) -> Result<&Written> {
    steps
        .get(step.index)
        .filter(|_| step.batch == batch)
        .ok_or_else(|| Error::invalid("the step is of another batch"))
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Batch({} steps on {})", self.len(), self.device())
    }
}
