//! A function on one device: checks a call, and turns it into work for each step.

mod operands;
mod workspace;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use kernpak_package::plan::{BodyPlan, Registers, StepPlan};
use kernpak_package::{self as package, Action, Array};

use self::operands::{Constant, Operands};
use self::workspace::Workspace;
use crate::batch::{Record, Sequence, Work};
use crate::launch::{self, Call, Frame, Plan, Signature};
use crate::site::Site;
use crate::{Arg, Device, Error, Geometry, Kernel, Result, Stream, lock};

/// What a stream or a batch needs to work out calls. It only ever grows.
#[derive(Default)]
pub(crate) struct Workbench {
    /// For launches.
    pub frame: Frame,
    /// For a function's own names, which outlast each of its launches.
    registers: Option<Registers>,
    workspace: Workspace,
    /// The capture that `workspace` is for, with the one that other calls use.
    set_aside: Option<(u64, Workspace)>,
}

impl Workbench {
    /// A graph may be replayed at any time, so the calls in each capture share a workspace of their own.
    fn follow_capture(&mut self, capture: Option<u64>) {
        if let Some((_, usual)) = self.set_aside.take_if(|(id, _)| Some(*id) != capture) {
            self.workspace = usual;
        }
        if let (Some(id), None) = (capture, &self.set_aside) {
            self.set_aside = Some((id, std::mem::take(&mut self.workspace)));
        }
    }
}

/// When one step of a function ran.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct StepTime {
    /// Its position among the function's steps.
    pub step: usize,
    /// The device's time from the start of the call.
    pub start: Duration,
    /// The device's time for it.
    pub duration: Duration,
}

pub(crate) struct FunctionPlan {
    model: Arc<package::Kernel>,
    plan: BodyPlan,
    signature: Signature,
    /// For each step that is a launch, its kernel or why this device has none.
    callees: Vec<Option<Result<Kernel>>>,
    constants: Vec<Constant>,
    /// What the contract lacks for a call to be safe.
    pub gap: Option<String>,
    /// The work of each stream's last call, by its lane, with what the driver has made of that.
    sequences: Mutex<Vec<(u16, Sequence)>>,
    site: Arc<Site>,
}

impl FunctionPlan {
    /// `callee` gives the kernel that a step names. One that the device cannot run is an error only when it is needed.
    pub fn new(
        model: &Arc<package::Kernel>,
        body: &package::Body,
        constants: &[Array],
        callee: impl Fn(&package::Launch) -> Result<Kernel>,
        site: &Arc<Site>,
    ) -> Result<Self> {
        let device = &site.builder.device;
        let plan = BodyPlan::new(model, body, Some(&device.info().profile))?;
        let callees = body.steps.iter().zip(&plan.steps).enumerate().map(|(index, (step, compiled))| {
            let Action::Launch(launch) = &step.action else { return Ok(None) };
            let always_runs = compiled.guards.iter().all(|guard| guard.program.as_constant() == Some(1));
            match callee(launch).and_then(|kernel| kernel.plan_on(device).map(drop).map(|()| kernel)) {
                Err(error) if always_runs || error.may_pass() => Err(in_step(model, index, error)),
                found => Ok(Some(found)),
            }
        });
        Ok(Self {
            callees: callees.collect::<Result<_>>()?,
            signature: Signature::new(model, &plan.scope),
            gap: launch::gap_in_signature(model, &plan.scope),
            model: Arc::clone(model),
            plan,
            constants: constants.iter().map(Constant::new).collect(),
            sequences: Mutex::default(),
            site: Arc::clone(site),
        })
    }

    pub fn device(&self) -> &Device {
        &self.site.builder.device
    }

    /// The plans of the kernels that it may launch.
    pub fn plans(&self) -> impl Iterator<Item = &Plan> {
        self.callees.iter().flatten().flatten().flat_map(|kernel| kernel.plan_on(self.device()))
    }

    pub fn load_constants(&self) -> Result<()> {
        self.constants.iter().try_for_each(|constant| constant.on(&self.site).map(drop))
    }

    /// Nothing is enqueued unless every step passes its checks.
    pub fn launch(&self, stream: &Stream, given: Option<&Geometry>, args: &[Arg<'_>]) -> Result<()> {
        self.with_sequence(stream, given, args, |sequence| sequence.submit(stream, Record::WhenSteady))
    }

    pub fn time_steps(&self, stream: &Stream, given: &Geometry, args: &[Arg<'_>]) -> Result<Vec<StepTime>> {
        let mut ends = Vec::new();
        let start = self.with_sequence(stream, Some(given), args, |sequence| {
            let start = stream.record_timed()?;
            sequence.submit_apart(stream, |step| stream.record_timed().map(|end| ends.push((step, end))))?;
            Ok(start)
        })?;
        let mut last = Duration::ZERO;
        let time = |(step, end): (usize, crate::Event)| {
            let start = std::mem::replace(&mut last, end.since(&start)?);
            Ok(StepTime { step, start, duration: last.saturating_sub(start) })
        };
        ends.into_iter().map(time).collect()
    }

    /// What becomes of each step.
    pub fn explain(
        &self,
        stream: &Stream,
        given: &Geometry,
        args: &[Arg<'_>],
    ) -> Result<Vec<(String, String)>> {
        let mut rows = Vec::new();
        self.expand(lock(&stream.bench).get_or_insert_default(), Some(given), args, |index, work, _| {
            let outcome = match work {
                Work::Nothing => "skipped, since its guard is false".into(),
                Work::Launch(plan, given, args) => {
                    plan.explain(stream, given.unwrap_or(&Geometry::new()), args)?.to_string()
                }
                Work::Copy { to: buffer, .. } | Work::Fill(buffer, _) => format!("writes {}", buffer.layout),
            };
            rows.push((format!("{} {}", index + 1, self.action(index).name()), outcome));
            Ok(())
        })?;
        Ok(rows)
    }

    fn with_sequence<T>(
        &self,
        stream: &Stream,
        given: Option<&Geometry>,
        args: &[Arg<'_>],
        submit: impl FnOnce(&mut Sequence) -> Result<T>,
    ) -> Result<T> {
        let (mut bench, lane) = (lock(&stream.bench), stream.lane.id);
        let bench = bench.get_or_insert_default();
        let mut guard = stream.lane.lock();
        let capture = guard.is_capturing()?.then(|| guard.queue()?.capture_id()).transpose()?;
        drop(guard);
        bench.follow_capture(capture);
        let mut sequence = {
            let mut sequences = lock(&self.sequences);
            let own = sequences.iter().position(|(known, _)| *known == lane);
            own.map_or_else(|| Sequence::new(self.device()), |position| sequences.swap_remove(position).1)
        };
        sequence.resize(self.plan.steps.len());
        let expanded = self.expand(bench, given, args, |index, work, frame| sequence.set(index, work, frame));
        let result = expanded.and_then(|()| submit(&mut sequence));
        sequence.release_buffers();
        lock(&self.sequences).push((lane, sequence));
        result
    }

    /// Checks a call, and gives `take` each step's position and work. `given` says that the caller vouches for it.
    pub fn expand(
        &self,
        Workbench { frame, registers, workspace, .. }: &mut Workbench,
        given: Option<&Geometry>,
        args: &[Arg<'_>],
        mut take: impl FnMut(usize, Work<'_>, &mut Frame) -> Result<()>,
    ) -> Result<()> {
        let (call, registers) = (
            Call { kernel: &self.model, scope: &self.plan.scope, device: self.device(), args },
            registers.get_or_insert_default(),
        );
        match (given, &self.gap) {
            (None, Some(gap)) => return Err(launch::unsafe_to_launch(&self.model, gap)),
            (Some(given), _) if *given != Geometry::new() => {
                return Err(Error::invalid(format!(
                    "`{}` is a function, so a call cannot give it sizes",
                    self.model.name
                )));
            }
            _ => self.signature.check(&call, registers)?,
        }
        let workspace = workspace.lay_out(&self.plan.workspace, &call, registers)?;
        let mut operands =
            Operands { call, registers, workspace, constants: &self.constants, site: &self.site };
        for (index, step) in self.plan.steps.iter().enumerate() {
            let taken = self.step(index, step, &mut operands, |work| take(index, work, frame));
            taken.map_err(|error| in_step(&self.model, index, error))?;
        }
        Ok(())
    }

    fn action(&self, index: usize) -> &Action {
        action(&self.model, index)
    }

    fn step<'a>(
        &self,
        index: usize,
        step: &'a StepPlan,
        operands: &mut Operands<'a>,
        take: impl FnOnce(Work<'_>) -> Result<()>,
    ) -> Result<()> {
        if !operands.meets(&step.guards)? {
            return take(Work::Nothing);
        }
        let geometry = operands.geometry(step)?;
        operands.with_args(&step.operands, |args| match (self.action(index), &self.callees[index], args) {
            (_, Some(Err(why)), _) => Err(why.again()),
            (_, Some(Ok(kernel)), _) => {
                let plan = kernel.plan_on(self.device())?;
                // The function is part of the contract that its package is trusted to keep.
                let given =
                    Some(&geometry).filter(|geometry| plan.gap.is_some() || **geometry != Geometry::new());
                take(Work::Launch(plan, given, args))
            }
            (Action::Fill { byte, .. }, _, [Arg::Buffer(buffer)]) => take(Work::Fill(buffer, *byte)),
            (Action::Copy { .. }, _, [Arg::Buffer(from), Arg::Buffer(to)]) => take(Work::Copy { from, to }),
            _ => Err(Error::invalid("its buffer is absent, and no `when` skips it")),
        })
    }
}

fn action(function: &package::Kernel, index: usize) -> &Action {
    &function.body.as_ref().map_or(&[][..], |body| &body.steps)[index].action
}

#[cold]
fn in_step(function: &package::Kernel, step: usize, cause: Error) -> Error {
    Error::Step {
        function: function.name.clone(),
        step,
        name: action(function, step).name().into(),
        cause: cause.into(),
    }
}
