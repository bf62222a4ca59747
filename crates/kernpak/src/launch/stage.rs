//! A launch that is checked and filled in, for a batch to keep instead of a stream to run.

use std::sync::Arc;

use kernpak_package::plan::{BufferInput, Input};

use super::fill::{Destination, ScratchSlot};
use super::repeat::Prepared;
use super::{Arg, Frame, Geometry, Plan};
use crate::backend::{Dispatch, Function, Span, Touch};
use crate::{Buffer, Result};

/// It is complete but for its scratch, and for what it touches until that is listed.
pub(crate) struct Staged<'a> {
    pub function: &'a Arc<dyn Function>,
    pub dispatch: &'a mut Dispatch,
    plan: &'a Plan,
    args: &'a [Arg<'a>],
    scratch_slots: &'a [ScratchSlot],
    scratch_bytes: &'a [u64],
}

/// Memory that a launch wants to borrow.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Scratch {
    pub destination: Destination,
    pub bytes: u64,
    zeroed: bool,
}

impl Scratch {
    pub fn needs_fill(self) -> bool {
        self.zeroed && self.bytes > 0
    }
}

impl<'a> Staged<'a> {
    #[inline]
    pub fn has_scratch(&self) -> bool {
        !self.scratch_bytes.is_empty()
    }

    /// Whether it touches just its buffers, and has as many as a call of its kernel that had `before`.
    #[inline]
    pub fn is_plain(&self, before: usize) -> bool {
        // Where a contract has gaps, a pointer may be null and a word may be a number.
        !self.has_scratch()
            && self.plan.optional_buffers.is_empty()
            && (self.plan.gap.is_none() || self.buffers().count() == before)
    }

    #[inline(always)]
    pub fn buffers(&self) -> impl Iterator<Item = (&'a Buffer, Touch)> {
        self.plan.inputs().iter().zip(self.args).filter_map(|(input, arg)| match *arg {
            Arg::Buffer(buffer) => {
                Some((buffer, Touch { span: reach(input, buffer), writes: input.may_write() }))
            }
            _ => None,
        })
    }

    pub fn list_touches(&mut self) {
        self.plan.list_touches(self.args, &mut self.dispatch.touched, reach);
    }

    pub fn scratch(&self) -> impl Iterator<Item = Scratch> + use<'a> {
        let slots = self.scratch_slots.iter().zip(self.scratch_bytes);
        slots.map(|(&ScratchSlot { destination, zeroed }, &bytes)| Scratch { destination, bytes, zeroed })
    }
}

#[inline]
fn has_extent(input: &Input) -> bool {
    matches!(input, Input::Buffer(BufferInput { registers, .. }) if registers.listed.is_some())
}

impl Plan {
    #[inline]
    pub fn inputs(&self) -> &[Input] {
        &self.subject.scope.inputs
    }

    /// Whether neither the signature nor the allocation says how far some buffer reaches.
    #[inline(never)]
    fn reaches_anywhere(&self, args: &[Arg<'_>]) -> bool {
        self.inputs().iter().zip(args).any(|(input, arg)| {
            matches!(arg, Arg::Buffer(buffer) if !has_extent(input) && buffer.resource.extent.is_none())
        })
    }

    /// There is nothing to keep if the grid is empty.
    #[inline(always)]
    pub fn stage<'a>(
        &'a self,
        frame: &'a mut Frame,
        given: Option<&Geometry>,
        args: &'a [Arg<'a>],
    ) -> Result<Option<Staged<'a>>> {
        if self.required.is_pending() {
            self.load_constants()?;
        }
        let subject = &self.subject;
        let Frame { repeats, registers, .. } = frame;
        let row = repeats.row(subject);
        let expected = row.take_expected(|repeat| {
            (repeat.subject == subject.id && repeat.adapt(subject, args, given, registers, |_, _| true))
                .then_some(())?;
            subject.candidates.get(repeat.prepared.candidate)?.built()
        });
        let (prepared, built) = match expected.map(|(_, built)| built) {
            Some(built) => (frame.repeats.row(subject).last_taken(), built),
            None => match self.prepare(&self.call(args), given, frame)? {
                Some((Some(position), built)) => (frame.repeats.row(subject).take(position), built),
                Some((None, built)) => (&mut frame.draft, built),
                None => return Ok(None),
            },
        };
        let Prepared { dispatch, scratch_bytes, candidate, .. } = prepared;
        if self.kernel.variants[subject.candidates[*candidate].index].cooperative {
            require_resident(&*built.function, dispatch)?;
        }
        dispatch.touches_anything =
            built.touches_anything || self.gap.is_some() && self.reaches_anywhere(args);
        // What comes before it in a recording is not always what was written before it.
        dispatch.dependent = false;
        Ok(Some(Staged {
            function: &built.function,
            dispatch,
            plan: self,
            args,
            scratch_slots: &built.slots.scratch,
            scratch_bytes,
        }))
    }
}

/// Work is moved past its neighbours in a batch, so a buffer of unknown extent counts for all its memory.
#[inline]
fn reach(input: &Input, buffer: &Buffer) -> Span {
    if has_extent(input) { buffer.span } else { buffer.resource.extent.unwrap_or(buffer.span) }
}

/// A driver would refuse too large a grid only at the submission, and need not check a patch at all.
#[inline(never)]
fn require_resident(function: &dyn Function, dispatch: &Dispatch) -> Result<()> {
    crate::backend::require_resident(
        dispatch.grid,
        function.resident_groups(dispatch.block, dispatch.shared_bytes)?,
    )
}
