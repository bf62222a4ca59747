//! Calls that a stream has prepared, kept so that one of the same form need not be worked out again.
//!
//! Two calls have the same form if their buffers have the same layouts, and their addresses and
//! scalars agree in every bit that the contract reads. Each check and each expression then has the
//! same outcome, so it is enough to compare the arguments and put their values in place.

use kernpak_package::plan::Registers;

use super::pattern::Pattern;
use super::signature::are_apart;
use super::subject::Subject;
use super::{Arg, Geometry};
use crate::Buffer;
use crate::backend::Dispatch;
use crate::layout::Axes;

/// Kernels share a row only past this many. A row has room for the shapes in a model's layer.
const ROWS: usize = 64;
const CALLS_IN_A_ROW: usize = 8;

/// A launch that is ready but for its scratch.
#[derive(Default)]
pub(super) struct Prepared {
    pub dispatch: Dispatch,
    pub scratch_bytes: Vec<u64>,
    /// The position of its variant among the plan's candidates.
    pub candidate: usize,
    /// The axes of the buffers whose keys do not spell them out, by parameter.
    pub views: Vec<(u16, Axes)>,
}

#[derive(Default)]
pub(super) struct Repeat {
    /// The id of its subject.
    pub subject: u64,
    patterns: Vec<Pattern>,
    pub prepared: Prepared,
    given: Option<Geometry>,
    digest: u64,
    /// The call that followed it last time.
    next: usize,
}

impl Repeat {
    /// Whether the call has this form and `claim` accepts each buffer, given whether it is written.
    /// It may give up half way, since every value is put in place again before any launch.
    #[inline(always)]
    pub fn adapt(
        &mut self,
        subject: &Subject,
        args: &[Arg<'_>],
        given: Option<&Geometry>,
        registers: &mut Registers,
        claim: impl Fn(&Buffer, bool) -> bool,
    ) -> bool {
        if self.patterns.len() != args.len() || self.given.as_ref() != given {
            return false;
        }
        for (pattern, arg) in self.patterns.iter().zip(args) {
            if !pattern.place(arg, subject, &mut self.prepared, registers, &claim) {
                return false;
            }
        }
        subject.scope.apart.iter().all(|pair| are_apart(pair, args))
    }
}

#[derive(Default)]
pub(super) struct Row {
    calls: Vec<Repeat>,
    /// The call that is expected now, and the one that led to expect it.
    expected: usize,
    previous: usize,
    /// The call to be replaced next.
    oldest: usize,
}

pub(super) struct Repeats([Row; ROWS]);

impl Default for Repeats {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Row::default()))
    }
}

impl Repeats {
    #[inline]
    pub fn row(&mut self, subject: &Subject) -> &mut Row {
        &mut self.0[subject.id as usize % ROWS]
    }
}

impl Row {
    /// The likeliest call, if `serves` accepts it. Calls come round in order, so that is the one
    /// that followed the last call the time before.
    #[inline(always)]
    pub fn take_expected<T>(
        &mut self,
        serves: impl FnOnce(&mut Repeat) -> Option<T>,
    ) -> Option<(&mut Prepared, T)> {
        let repeat = self.calls.get_mut(self.expected)?;
        let found = serves(repeat)?;
        (self.previous, self.expected) = (self.expected, repeat.next);
        Some((&mut repeat.prepared, found))
    }

    /// The position of a call of this form, which now has these values.
    pub fn find(
        &mut self,
        subject: &Subject,
        args: &[Arg<'_>],
        given: Option<&Geometry>,
        registers: &mut Registers,
    ) -> Option<usize> {
        let digest = subject.digest(args);
        self.calls.iter_mut().position(|repeat| {
            (repeat.digest, repeat.subject) == (digest, subject.id)
                && repeat.adapt(subject, args, given, registers, |_, _| true)
        })
    }

    /// Keeps `prepared`, which `registers` describe, and leaves an old one's memory in its place.
    /// `blanks` are the patterns of its variant.
    pub fn keep(
        &mut self,
        subject: &Subject,
        blanks: &[Pattern],
        (args, given): (&[Arg<'_>], Option<&Geometry>),
        registers: &mut Registers,
        prepared: &mut Prepared,
    ) -> usize {
        let position = self.oldest;
        if position == self.calls.len() {
            self.calls.push(Repeat::default());
        }
        self.oldest = (position + 1) % CALLS_IN_A_ROW;
        let repeat = &mut self.calls[position];
        std::mem::swap(&mut repeat.prepared, prepared);
        (repeat.subject, repeat.digest) = (subject.id, subject.digest(args));
        (repeat.given, repeat.next) = (given.copied(), position);
        repeat.prepared.views.clear();
        repeat.patterns.clear();
        repeat.patterns.extend_from_slice(&blanks[..args.len()]);
        for (pattern, arg) in repeat.patterns.iter_mut().zip(args) {
            pattern.learn(arg, subject, &mut repeat.prepared.views, registers);
        }
        position
    }

    pub fn candidate(&self, position: usize) -> usize {
        self.calls[position].prepared.candidate
    }

    /// The call at `position`, which is about to be launched.
    pub fn take(&mut self, position: usize) -> &mut Prepared {
        self.calls[self.previous].next = position;
        (self.previous, self.expected) = (position, self.calls[position].next);
        &mut self.calls[position].prepared
    }
}
