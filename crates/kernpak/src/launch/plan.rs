//! A kernel on one device: the launch path.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use kernpak_package::plan::{Fill, Input, Scope, VariantPlan};
use kernpak_package::{Choice, Kernel};

use super::call::Call;
use super::candidate::{Built, Candidate};
use super::misfit::Stop;
use super::repeat::{Prepared, Subject};
use super::signature::Signature;
use super::{Arg, Frame, Geometry, scratch};
use crate::backend::{Queue, Touch};
use crate::module::Site;
use crate::order::{LaneGuard, LaneState, Stamp, Use};
use crate::{Buffer, Device, DeviceInfo, Error, Result, Stream};

pub(crate) struct Plan {
    subject: Subject,
    signature: Signature,
    candidates: Box<[Candidate]>,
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
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let gap = find_gap(kernel, &scope, &candidates);
        let (kernel, site) = (Arc::clone(kernel), Arc::clone(site));
        let masks =
            (0..scope.inputs.len()).map(|param| bits_read(param, &scope, &candidates, info)).collect();
        let signature = Signature::new(&scope);
        let subject = Subject {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            device: site.device.clone(),
            masks,
            scope,
        };
        Ok(Self { subject, signature, candidates: candidates.into(), gap, kernel, site })
    }

    #[inline]
    pub fn device(&self) -> &Device {
        &self.subject.device
    }

    pub fn preload(&self) -> Result<()> {
        let mut refusals = Vec::new();
        for candidate in &self.candidates {
            if let Err(reason) = candidate.build(&self.kernel, &self.subject.scope, &self.site)? {
                refusals.push(self.row(candidate, reason));
            }
        }
        if refusals.len() < self.candidates.len() {
            return Ok(());
        }
        let device = self.device().info().profile.to_string();
        Err(Error::NoVariant { kernel: self.kernel.name.clone(), device, rejected: refusals.join("\n") })
    }

    pub fn variant_for(&self, stream: &Stream, given: &Geometry, args: &[Arg<'_>]) -> Result<usize> {
        let (call, frame) = (self.call(args), &mut stream.lane.lock().frame);
        self.bind(&call, frame)?;
        Ok(self.candidates[self.choose(&call, Some(given), frame)?.0].index)
    }

    /// `given` is there exactly when the caller has vouched for the launch.
    ///
    /// A driver call leaves little of our code in the processor's cache, so time here goes by size:
    /// all that a steady run of launches does not need is out of line.
    #[inline(always)]
    pub fn launch(&self, stream: &Stream, given: Option<&Geometry>, args: &[Arg<'_>]) -> Result<()> {
        let mut guard = stream.lane.lock();
        if !guard.may_capture || guard.is_surely_not_capturing() {
            let (stamp, subject) = (guard.next_stamp(), &self.subject);
            let LaneState { queue, frame, places_barriers, .. } = &mut *guard;
            let Frame { repeats, registers, scratch, .. } = frame;
            let expected = repeats.row(subject).take_expected(|repeat| {
                let claim = |buffer: &Buffer, writes| buffer.resource.usage.try_stamp(stamp, writes);
                (repeat.subject == subject.id && repeat.adapt(subject, args, given, registers, claim))
                    .then_some(())?;
                self.candidates
                    .get(repeat.prepared.candidate)?
                    .built()
                    .filter(|built| built.resource.usage.try_stamp(stamp, false))
            });
            if let (Some((prepared, built)), Some(queue)) = (expected, queue) {
                if *places_barriers || !prepared.scratch_bytes.is_empty() {
                    self.add_memory(args, built, Some(stamp), (scratch, &mut **queue), prepared)?;
                }
                return queue.launch(&*built.function, &prepared.dispatch);
            }
        }
        self.launch_with_care(guard, given, args)
    }

    /// A launch of an unexpected form, or one that must wait for another stream, or go into a graph.
    #[inline(never)]
    fn launch_with_care(
        &self,
        mut guard: LaneGuard<'_>,
        given: Option<&Geometry>,
        args: &[Arg<'_>],
    ) -> Result<()> {
        let (call, tracker, mut settled) = (self.call(args), self.device().tracker(), false);
        // Goes round again after the stream has been unlocked.
        let (position, built, stamp) = loop {
            let Some((position, built)) = self.prepare(&call, given, &mut guard.frame)? else {
                return Ok(());
            };
            let buffers =
                call.buffers().map(|(buffer, writes)| Use { usage: &buffer.resource.usage, writes });
            let uses = buffers.chain([Use { usage: &built.resource.usage, writes: false }]);
            if !guard.is_capturing()? {
                let stamp = guard.next_stamp();
                if uses.clone().all(|used| used.usage.try_stamp(stamp, used.writes)) {
                    break (position, built, Some(stamp));
                }
                guard = tracker.acquire(guard, uses)?;
            } else if settled {
                retain_in_capture(&call, built, &mut guard)?;
                break (position, built, None);
            } else {
                (guard, settled) = (tracker.settle(guard, uses)?, true);
            }
        };
        let (queue, Frame { repeats, scratch, .. }) = guard.queue_and_frame()?;
        let prepared = repeats.row(&self.subject).take(position);
        self.add_memory(args, built, stamp, (scratch, queue), prepared)?;
        queue.launch(&*built.function, &prepared.dispatch)
    }

    /// Finds the call among the stream's repeats or adds it to them, unless its grid is empty.
    fn prepare(
        &self,
        call: &Call<'_>,
        given: Option<&Geometry>,
        frame: &mut Frame,
    ) -> Result<Option<(usize, &Built)>> {
        if let (None, Some(gap)) = (given, &self.gap) {
            return Err(self.unsafe_to_launch(gap));
        }
        let (subject, row) = (&self.subject, frame.repeats.row(&self.subject));
        if let Some(position) = row.find(subject, call.args, given, &mut frame.registers)
            && let Some(built) = self.candidates[row.candidate(position)].built()
        {
            return Ok(Some((position, built)));
        }
        self.bind(call, frame)?;
        let (candidate, Some(built)) = self.choose(call, given, frame)? else { return Ok(None) };
        let Frame { repeats, registers, draft, .. } = frame;
        draft.candidate = candidate;
        Ok(Some((
            repeats.row(subject).keep(subject, built.routes.as_deref(), (call.args, given), registers, draft),
            built,
        )))
    }

    #[inline]
    fn call<'a>(&'a self, args: &'a [Arg<'a>]) -> Call<'a> {
        Call { kernel: &self.kernel, scope: &self.subject.scope, device: self.device(), args }
    }

    fn bind(&self, call: &Call<'_>, frame: &mut Frame) -> Result<()> {
        let suits = self.signature.bind(call.args, self.device(), &mut frame.registers);
        if suits { Ok(()) } else { Err(call.refusal(&mut frame.registers)) }
    }

    /// The candidate that takes the call. It has nothing to run if the grid is empty.
    #[inline]
    fn choose(
        &self,
        call: &Call<'_>,
        given: Option<&Geometry>,
        frame: &mut Frame,
    ) -> Result<(usize, Option<&Built>)> {
        for (index, candidate) in self.candidates.iter().enumerate() {
            match candidate.prepare(call, given, &self.site, frame) {
                Ok(built) => return Ok((index, Some(built))),
                Err(Stop::Empty) => return Ok((index, None)),
                Err(Stop::Misfit(_)) => {}
                Err(Stop::Expression(formula, problem)) => {
                    return Err(problem.into_error(formula, call, &frame.registers));
                }
                Err(Stop::Error(error)) => return Err(*error),
            }
        }
        Err(self.no_variant(call, given, frame))
    }

    /// Lists what the launch touches, and lends it scratch as the work with that stamp or else for a capture.
    #[inline(never)]
    fn add_memory(
        &self,
        args: &[Arg<'_>],
        built: &Built,
        stamp: Option<Stamp>,
        (ring, queue): (&mut Option<scratch::Ring>, &mut dyn Queue),
        prepared: &mut Prepared,
    ) -> Result<()> {
        prepared.dispatch.touched.clear();
        for (buffer, writes) in self.call(args).buffers() {
            prepared.dispatch.touched.push(Touch { span: buffer.span, writes });
        }
        let reuses_scratch = !prepared.scratch_bytes.is_empty()
            && scratch::lend(self.device(), &built.slots, stamp, ring, prepared, queue)?;
        prepared.dispatch.dependent = built.dependent && !reuses_scratch;
        Ok(())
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

/// The bits of a parameter's address or value that anything but a plain copy depends on.
fn bits_read(param: usize, scope: &Scope, candidates: &[Candidate], info: &DeviceInfo) -> u64 {
    let plans = || candidates.iter().map(|candidate| &candidate.plan);
    let read = |register| {
        let shapes = scope.constraints.iter().map(|constraint| &constraint.expected);
        let formulas = plans().flat_map(VariantPlan::formulas).chain(shapes);
        formulas.fold(0, |bits, formula| bits | formula.program.bits_read(register))
    };
    let is_mapped = |fill: &Fill| matches!(*fill, Fill::TensorMap { param: mapped, .. } if mapped == param);
    match scope.inputs[param] {
        Input::Buffer { .. } if plans().flat_map(|plan| &plan.fills).any(is_mapped) => u64::MAX,
        Input::Buffer { address, .. } if plans().any(|plan| !plan.layout.descriptors.is_empty()) => {
            read(address) | (info.profile.limits.storage_alignment - 1)
        }
        Input::Buffer { address: register, .. } | Input::Scalar { value: register, .. } => read(register),
        Input::Word { .. } | Input::Bytes { .. } => 0,
    }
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
