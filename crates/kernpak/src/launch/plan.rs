//! A kernel on one device: the launch path.

use std::sync::Arc;

use kernpak_package::plan::{Input, Scope, VariantPlan};
use kernpak_package::{Choice, Kernel};

use super::call::Call;
use super::candidate::{Built, Candidate};
use super::misfit::Stop;
use super::signature::Signature;
use super::{Arg, Frame, Geometry, scratch};
use crate::backend::{Dispatch, Touch};
use crate::module::Site;
use crate::order::{LaneGuard, LaneState, Stamp, Use};
use crate::{Device, DeviceInfo, Error, Result, Stream};

pub(crate) struct Plan {
    pub device: Device,
    signature: Signature,
    candidates: Box<[Candidate]>,
    scope: Scope,
    /// What the contract lacks for a launch to be safe.
    gap: Option<String>,
    kernel: Arc<Kernel>,
    site: Arc<Site>,
}

/// Fails, with every reason, unless some variant suits the device.
pub(crate) fn require_fit(kernel: &Kernel, choice: &Choice, info: &DeviceInfo) -> Result<()> {
    if choice.verdicts.iter().any(|verdict| verdict.outcome.is_ok()) {
        return Ok(());
    }
    Err(Error::NoVariant {
        kernel: kernel.name.clone(),
        device: info.profile.to_string(),
        rejected: choice.to_string(),
    })
}

impl Plan {
    pub fn new(kernel: &Arc<Kernel>, site: &Arc<Site>) -> Result<Self> {
        let info = site.device.info();
        let choice = Choice::new(kernel, &info.profile)?;
        require_fit(kernel, &choice, info)?;
        let labels: Vec<String> = choice.ambiguous(kernel).into_iter().map(String::from).collect();
        if !labels.is_empty() {
            return Err(Error::AmbiguousVariant { kernel: kernel.name.clone(), labels });
        }
        let scope = Scope::new(kernel, Some(&info.profile))?;
        let fitting = choice
            .verdicts
            .into_iter()
            .filter_map(|verdict| Some((verdict.position?, verdict.outcome.ok()?)));
        let mut candidates = Vec::new();
        for images in fitting.collect::<Vec<_>>().chunk_by(|a, b| a.0.0 == b.0.0) {
            let index = images[0].0.0;
            let images = images.iter().map(|((_, position), fit)| (*position, fit.clone())).collect();
            candidates.push(Candidate::new(index, VariantPlan::new(kernel, index, &scope)?, images));
        }
        let gap = find_gap(kernel, &scope, &candidates);
        let (kernel, site) = (Arc::clone(kernel), Arc::clone(site));
        Ok(Self {
            device: site.device.clone(),
            signature: Signature::new(&scope),
            scope,
            candidates: candidates.into(),
            gap,
            kernel,
            site,
        })
    }

    pub fn preload(&self) -> Result<()> {
        let mut refusals = Vec::new();
        for candidate in &self.candidates {
            if let Err(reason) = candidate.build(&self.kernel, &self.site)? {
                refusals.push(self.row(candidate, reason));
            }
        }
        if refusals.len() < self.candidates.len() {
            return Ok(());
        }
        let device = self.device.info().profile.to_string();
        Err(Error::NoVariant { kernel: self.kernel.name.clone(), device, rejected: refusals.join("\n") })
    }

    pub fn variant_for(&self, stream: &Stream, given: &Geometry, args: &[Arg<'_>]) -> Result<usize> {
        let (call, frame) = (self.call(args), &mut stream.lane.lock().frame);
        self.bind(&call, frame)?;
        Ok(self.choose(&call, Some(given), frame)?.0.index)
    }

    /// The safe launch.
    ///
    /// A driver call leaves little of our code in the processor's cache, so time here goes by size.
    /// This is the steady case alone, with no messages to build; at the first thing out of the
    /// ordinary it leaves the whole call to [`launch_fully`](Self::launch_fully).
    #[inline(always)]
    pub fn launch(&self, stream: &Stream, args: &[Arg<'_>]) -> Result<()> {
        let mut guard = stream.lane.lock();
        if let Some(built) = self.prepare_steadily(args, &mut guard)
            && let LaneState { queue: Some(queue), frame, .. } = &mut *guard
        {
            return queue.launch(&*built.function, &dispatch(built, built.dependent, frame));
        }
        self.launch_fully(guard, None, args)
    }

    #[inline(always)]
    fn prepare_steadily(&self, args: &[Arg<'_>], lane: &mut LaneGuard<'_>) -> Option<&Built> {
        let registers = &mut lane.frame.registers;
        if self.gap.is_some() || !self.signature.bind(args, &self.device, registers) {
            return None;
        }
        let built = self
            .candidates
            .iter()
            .find(|candidate| candidate.may_fit(registers))?
            .prepare_steadily(registers)?;
        if (built.slots.has_steps() | lane.places_barriers) && !self.fill_steadily(args, built, lane) {
            return None;
        }
        if lane.may_capture && !lane.is_surely_not_capturing() {
            return None;
        }
        let stamp = lane.next_stamp();
        let stamped = self.signature.params.iter().zip(args).all(|(param, arg)| match arg {
            Arg::Buffer(buffer) => buffer.resource.usage.try_stamp(stamp, param.writes),
            _ => true,
        });
        (stamped && built.resource.usage.try_stamp(stamp, false)).then_some(built)
    }

    #[inline(never)]
    fn fill_steadily(&self, args: &[Arg<'_>], built: &Built, lane: &mut LaneState) -> bool {
        let call = self.call(args);
        note_touched(&call, lane);
        built.slots.scratch.is_empty() && built.slots.fill(&call, &mut lane.frame).is_ok()
    }

    pub fn launch_unchecked(&self, stream: &Stream, given: &Geometry, args: &[Arg<'_>]) -> Result<()> {
        self.launch_fully(stream.lane.lock(), Some(given), args)
    }

    /// `given` is there exactly when the caller has vouched for the launch.
    #[inline(never)]
    fn launch_fully(
        &self,
        mut guard: LaneGuard<'_>,
        given: Option<&Geometry>,
        args: &[Arg<'_>],
    ) -> Result<()> {
        if let (None, Some(gap)) = (given, &self.gap) {
            return Err(self.unsafe_to_launch(gap));
        }
        let (call, tracker, mut settled) = (self.call(args), self.device.tracker(), false);
        // Goes round again if the stream had to be unlocked, which a steady run of launches never needs.
        loop {
            self.bind(&call, &mut guard.frame)?;
            let (_, Some(built)) = self.choose(&call, given, &mut guard.frame)? else { return Ok(()) };
            let uses = || {
                let buffers =
                    call.buffers().map(|(buffer, writes)| Use { usage: &buffer.resource.usage, writes });
                buffers.chain([Use { usage: &built.resource.usage, writes: false }])
            };
            let stamp = if guard.is_capturing()? {
                if !settled {
                    (guard, settled) = (tracker.settle(guard, uses())?, true);
                    continue;
                }
                retain_in_capture(&call, built, &mut guard)?;
                None
            } else {
                let stamp = guard.next_stamp();
                if !uses().all(|used| used.usage.try_stamp(stamp, used.writes)) {
                    guard = tracker.acquire(guard, uses())?;
                    continue;
                }
                Some(stamp)
            };
            return self.enqueue(&call, built, stamp, &mut guard);
        }
    }

    #[inline]
    fn call<'a>(&'a self, args: &'a [Arg<'a>]) -> Call<'a> {
        Call { kernel: &self.kernel, scope: &self.scope, device: &self.device, args }
    }

    fn bind(&self, call: &Call<'_>, frame: &mut Frame) -> Result<()> {
        let suits = self.signature.bind(call.args, &self.device, &mut frame.registers);
        if suits { Ok(()) } else { Err(call.refusal(&mut frame.registers)) }
    }

    /// The variant that takes the call. It has nothing to run if the grid is empty.
    #[inline]
    fn choose(
        &self,
        call: &Call<'_>,
        given: Option<&Geometry>,
        frame: &mut Frame,
    ) -> Result<(&Candidate, Option<&Built>)> {
        for candidate in &self.candidates {
            match candidate.prepare(call, given, &self.site, frame) {
                Ok(built) => return Ok((candidate, Some(built))),
                Err(Stop::Empty) => return Ok((candidate, None)),
                Err(Stop::Misfit(_)) => {}
                Err(Stop::Expression(formula, problem)) => {
                    return Err(problem.into_error(formula, call, &frame.registers));
                }
                Err(Stop::Error(error)) => return Err(*error),
            }
        }
        Err(self.no_variant(call, given, frame))
    }

    #[inline]
    fn enqueue(
        &self,
        call: &Call<'_>,
        built: &Built,
        stamp: Option<Stamp>,
        lane: &mut LaneState,
    ) -> Result<()> {
        note_touched(call, lane);
        let ((queue, frame), slots) = (lane.queue_and_frame()?, &built.slots);
        let reuses_scratch =
            !slots.scratch.is_empty() && scratch::lend(&self.device, slots, stamp, frame, queue)?;
        queue.launch(&*built.function, &dispatch(built, built.dependent && !reuses_scratch, frame))
    }

    /// Goes through the variants again, this time for their reasons.
    #[cold]
    fn no_variant(&self, call: &Call<'_>, given: Option<&Geometry>, frame: &mut Frame) -> Error {
        let mut rows = Vec::new();
        for candidate in &self.candidates {
            if let Err(Stop::Misfit(misfit)) = candidate.prepare(call, given, &self.site, frame) {
                rows.push(self.row(candidate, &misfit.describe(call, &mut frame.registers)));
            }
        }
        Error::NoVariantForCall { kernel: self.kernel.name.clone(), rejected: rows.join("\n") }
    }

    fn row(&self, candidate: &Candidate, reason: &str) -> String {
        let label = |candidate: &Candidate| &self.kernel.variants[candidate.index].label;
        let width = self.candidates.iter().map(|candidate| label(candidate).len()).max().unwrap_or(0).min(80);
        format!("  {:width$}  {reason}", label(candidate))
    }

    #[cold]
    fn unsafe_to_launch(&self, gap: &str) -> Error {
        let name = &self.kernel.name;
        Error::invalid(format!(
            "the contract of `{name}` does not give {gap}; complete it, or use `launch_unchecked`"
        ))
    }
}

#[inline]
fn note_touched(call: &Call<'_>, lane: &mut LaneState) {
    lane.frame.touched.clear();
    if lane.places_barriers {
        for (buffer, writes) in call.buffers() {
            lane.frame.touched.push(Touch { span: buffer.span, writes });
        }
    }
}

#[inline(always)]
fn dispatch<'a>(built: &Built, dependent: bool, frame: &'a Frame) -> Dispatch<'a> {
    Dispatch { start: built.slots.start, dependent, touches_anything: built.touches_anything, frame }
}

#[cold]
fn retain_in_capture(call: &Call<'_>, built: &Built, lane: &mut LaneState) -> Result<()> {
    let mut resources = call.buffers().map(|(buffer, _)| &*buffer.resource).chain([&built.resource]);
    resources.try_for_each(|resource| lane.queue()?.retain_in_capture(resource.keep.clone()))
}

fn find_gap(kernel: &Kernel, scope: &Scope, candidates: &[Candidate]) -> Option<String> {
    let param = kernel.params.iter().zip(&scope.inputs).find_map(|(param, input)| match input {
        Input::Buffer { rank: None, .. } | Input::Buffer { element: None, .. } => {
            Some(format!("the size of `{}`", param.name))
        }
        Input::Word { bytes: 8, .. } => Some(format!("the type of `{}`", param.name)),
        _ => None,
    });
    param
        .or_else(|| candidates.iter().any(|candidate| candidate.plan.grid.is_none()).then(|| "a grid".into()))
}
