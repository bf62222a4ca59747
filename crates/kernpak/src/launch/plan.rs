//! A kernel on one device: the launch path.

use std::sync::Arc;

use kernpak_package::plan::{BufferInput, Input, Scope, Usable, Wanted};
use kernpak_package::{Choice, Kernel};

use super::call::Call;
use super::candidate::{Built, Candidate, Functions, Guards};
use super::misfit::Stop;
use super::repeat::{Lookup, Prepared};
use super::sieve::{self, Sieve};
use super::signature::Signature;
use super::subject::Subject;
use super::tvm::Required;
use super::{Arg, Frame, Geometry, scratch};
use crate::backend::{Queue, Span, Touch};
use crate::order::{LaneGuard, LaneState, Stamp, Use};
use crate::site::Site;
use crate::{Buffer, Device, DeviceInfo, Error, Result, Stream};

pub(crate) struct Plan {
    pub(super) subject: Subject,
    signature: Signature,
    /// One for each run of [`sieve::CAPACITY`] candidates.
    sieves: Box<[Sieve]>,
    /// What the contract lacks for a launch to be safe.
    pub gap: Option<String>,
    pub(super) optional_buffers: Box<[usize]>,
    pub(super) kernel: Arc<Kernel>,
    pub(super) site: Arc<Site>,
    pub(super) required: Required,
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
        let info = site.builder.device.info();
        let (choice, scope, usable) = Choice::with_plans(kernel, &info.profile)?;
        require_fit(kernel, &choice, info)?;
        let labels: Vec<String> = choice.ambiguous(kernel).into_iter().map(String::from).collect();
        if !labels.is_empty() {
            return Err(Error::AmbiguousVariant { kernel: kernel.name.clone(), labels });
        }
        let sieve = |cases: &[Usable]| Sieve::new(cases.iter().map(|case| &case.plan));
        let sieves: Box<[_]> = usable.chunks(sieve::CAPACITY).map(sieve).collect();
        let functions: Vec<_> = kernel.variants.iter().map(|_| Functions::default()).collect();
        let candidate = |(position, case): (usize, Usable)| {
            let functions = Arc::clone(&functions[case.variant]);
            Candidate::new(case, &sieves[position / sieve::CAPACITY], functions)
        };
        let signature = Signature::new(kernel, &scope);
        let is_optional_buffer = |param: &usize| {
            matches!(scope.inputs[*param], Input::Buffer(_)) && kernel.params[*param].is_optional()
        };
        let optional_buffers = (0..scope.inputs.len()).filter(is_optional_buffer).collect();
        let subject = Subject::new(
            &site.builder.device,
            scope,
            usable.into_iter().enumerate().map(candidate).collect(),
        );
        let lacks_grid = subject.candidates.iter().any(|candidate| candidate.plan.grid.is_none());
        let gap = gap_in_signature(kernel, &subject.scope)
            .or_else(|| lacks_grid.then(|| "a grid".into()))
            .or_else(|| kernel.has_launch_values().then(|| "limits for its launch values".into()));
        Ok(Self {
            subject,
            signature,
            sieves,
            gap,
            optional_buffers,
            kernel: Arc::clone(kernel),
            site: Arc::clone(site),
            required: Required::new(site.constants_of(&kernel.name)?.unwrap_or_default()),
        })
    }

    #[inline]
    pub fn device(&self) -> &Device {
        &self.subject.device
    }

    pub fn variant_for(&self, stream: &Stream, given: &Geometry, args: &[Arg<'_>]) -> Result<usize> {
        let (call, frame) = (self.call(args), &mut stream.lane.lock().frame);
        self.bind(&call, frame)?;
        Ok(self.subject.candidates[self.choose(&call, Some(given), frame)?.0].index)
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
                subject
                    .candidates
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
        self.launch_with_care(stream, guard, given, args)
    }

    /// A launch of an unexpected form, or one that must wait for another stream, or go into a graph.
    #[inline(never)]
    fn launch_with_care<'a>(
        &self,
        stream: &'a Stream,
        mut guard: LaneGuard<'a>,
        given: Option<&Geometry>,
        args: &[Arg<'_>],
    ) -> Result<()> {
        if self.required.is_pending() {
            // An upload takes a lane of its own.
            drop(guard);
            self.load_constants()?;
            guard = stream.lane.lock();
        }
        let (call, tracker, mut settled) = (self.call(args), self.device().tracker(), false);
        // Goes round again after the stream has been unlocked.
        let (position, built, stamp) = loop {
            let Some((position, built)) = self.prepare(&call, given, &mut guard.frame)? else {
                return Ok(());
            };
            let buffers =
                call.buffers().map(|(buffer, writes)| Use { usage: &buffer.resource.usage, writes });
            let code = Use { usage: &built.resource.usage, writes: false };
            let uses = || buffers.clone().chain([code]);
            if !guard.is_capturing()? {
                let stamp = guard.next_stamp();
                let claim = |used: Use<'_>| used.usage.try_stamp(stamp, used.writes);
                if buffers.clone().all(claim) && claim(code) {
                    break (position, built, Some(stamp));
                }
                if position.is_none() {
                    guard.frame.repeats.unsee(&self.subject, args, given);
                }
                guard = tracker.acquire(guard, uses())?;
            } else if settled {
                retain_in_capture(&call, built, &mut guard)?;
                break (position, built, None);
            } else {
                (guard, settled) = (tracker.settle(guard, uses())?, true);
            }
        };
        let places_barriers = guard.places_barriers;
        let (queue, Frame { repeats, scratch, draft, .. }) = guard.queue_and_frame()?;
        let prepared = position.map_or(draft, |position| repeats.row(&self.subject).take(position));
        if places_barriers || !prepared.scratch_bytes.is_empty() {
            self.add_memory(args, built, stamp, (scratch, queue), prepared)?;
        }
        queue.launch(&*built.function, &prepared.dispatch)
    }

    /// Gives the call's position among the stream's repeats, or else leaves it in the frame's draft.
    /// There is nothing to give if its grid is empty.
    pub(super) fn prepare(
        &self,
        call: &Call<'_>,
        given: Option<&Geometry>,
        frame: &mut Frame,
    ) -> Result<Option<(Option<usize>, &Built)>> {
        if let (None, Some(gap)) = (given, &self.gap) {
            return Err(unsafe_to_launch(&self.kernel, gap));
        }
        let subject = &self.subject;
        let lookup = frame.repeats.find(subject, call.args, given, &mut frame.registers);
        if let Lookup::Kept(position) = lookup
            && let Some(built) = subject.candidates[frame.repeats.row(subject).candidate(position)].built()
        {
            return Ok(Some((Some(position), built)));
        }
        self.bind(call, frame)?;
        let (candidate, Some(built)) = self.choose(call, given, frame)? else { return Ok(None) };
        let Frame { repeats, registers, draft, .. } = frame;
        draft.candidate = candidate;
        if !self.kernel.launch_tags.is_empty() {
            self.check_tags(candidate, given, &draft.dispatch)?;
        }
        let Lookup::Welcome(digest) = lookup else { return Ok(Some((None, built))) };
        let position = repeats.keep((subject, digest), &built.patterns, (call.args, given), registers, draft);
        Ok(Some((Some(position), built)))
    }

    #[inline]
    pub(super) fn call<'a>(&'a self, args: &'a [Arg<'a>]) -> Call<'a> {
        Call { kernel: &self.kernel, scope: &self.subject.scope, device: self.device(), args }
    }

    pub(super) fn bind(&self, call: &Call<'_>, Frame { registers, .. }: &mut Frame) -> Result<()> {
        self.signature.check(call, registers)
    }

    /// The candidate that takes the call. It has nothing to run if the grid is empty.
    #[inline]
    fn choose(
        &self,
        call: &Call<'_>,
        given: Option<&Geometry>,
        frame: &mut Frame,
    ) -> Result<(usize, Option<&Built>)> {
        for (page, sieve) in self.sieves.iter().enumerate() {
            let (left, faulted) = sieve.sift(&mut frame.registers);
            let guards = if faulted { Guards::All } else { Guards::Unsifted };
            for index in left.map(|position| page * sieve::CAPACITY + position) {
                match self.subject.candidates[index].prepare(call, given, guards, self, frame) {
                    Ok(built) => return Ok((index, Some(built))),
                    Err(Stop::Empty) => return Ok((index, None)),
                    Err(Stop::Misfit(_)) => {}
                    Err(Stop::Expression(formula, problem)) => {
                        return Err(problem.into_error(formula, call, &frame.registers));
                    }
                    Err(Stop::Error(error)) => return Err(*error),
                }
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
        self.list_touches(args, &mut prepared.dispatch.touched, |_, buffer| buffer.span);
        let reuses_scratch = !prepared.scratch_bytes.is_empty()
            && scratch::lend(self.device(), &built.slots, stamp, ring, prepared, queue)?;
        prepared.dispatch.dependent = built.dependent && !reuses_scratch;
        Ok(())
    }

    /// `reach` gives the memory that the code may use through an argument.
    #[inline(always)]
    pub(super) fn list_touches(
        &self,
        args: &[Arg<'_>],
        touched: &mut Vec<Touch>,
        reach: impl Fn(&Input, &Buffer) -> Span,
    ) {
        touched.clear();
        for (input, arg) in self.inputs().iter().zip(args) {
            if let Arg::Buffer(buffer) = arg {
                touched.push(Touch { span: reach(input, buffer), writes: input.may_write() });
            }
        }
        // The dummy that stands in for an absent buffer is what an empty buffer gets.
        for param in
            self.optional_buffers.iter().filter(|param| !matches!(Arg::at(args, **param), Arg::Buffer(_)))
        {
            touched.push(Touch { span: Span::EMPTY, writes: self.inputs()[*param].may_write() });
        }
    }

    pub(super) fn label(&self, candidate: &Candidate) -> String {
        self.kernel.variants[candidate.index].label.clone()
    }
}

#[cold]
pub(crate) fn unsafe_to_launch(kernel: &Kernel, gap: &str) -> Error {
    let name = &kernel.name;
    Error::invalid(format!(
        "the contract of `{name}` does not give {gap}; complete it, or use `launch_unchecked`"
    ))
}

#[cold]
fn retain_in_capture(call: &Call<'_>, built: &Built, lane: &mut LaneState) -> Result<()> {
    let mut resources = call.buffers().map(|(buffer, _)| &*buffer.resource).chain([&built.resource]);
    resources.try_for_each(|resource| lane.queue()?.retain_in_capture(resource.keep.clone()))
}

pub(crate) fn gap_in_signature(kernel: &Kernel, scope: &Scope) -> Option<String> {
    kernel.params.iter().zip(&scope.inputs).find_map(|(param, input)| match input {
        Input::Buffer(BufferInput { element, registers, .. })
            if registers.listed.is_none() || *element == Wanted::Any =>
        {
            Some(format!("the size of `{}`", param.name))
        }
        Input::Word { bytes: 8, .. } => Some(format!("the type of `{}`", param.name)),
        _ => None,
    })
}
