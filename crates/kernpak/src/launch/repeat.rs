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
use crate::hash::mix;
use crate::layout::Axes;

/// Kernels share a row only past this many.
const ROWS: usize = 64;
/// A row keeps this many forms at first sight. After that it keeps only those that come back, so
/// that sizes which never repeat cost no memory and push out none that do.
const KEPT_AT_ONCE: usize = 8;
/// Room for all the shapes that a model gives one kernel.
const CALLS_IN_A_ROW: usize = UNKEPT as usize;
/// The position of a form that has been seen but not kept.
const UNKEPT: u8 = u8::MAX;
const BUCKETS: usize = 1024;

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
    /// The call that followed it last time.
    next: usize,
}

impl Repeat {
    #[inline(never)]
    fn serves(
        &mut self,
        subject: &Subject,
        args: &[Arg<'_>],
        given: Option<&Geometry>,
        registers: &mut Registers,
    ) -> bool {
        self.subject == subject.id && self.adapt(subject, args, given, registers, |_, _| true)
    }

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
    /// Picks the call to be replaced.
    victim: u64,
}

pub(super) struct Repeats {
    rows: [Row; ROWS],
    /// The forms that were met lately, newest first: part of each digest, over its position in its row.
    index: Box<[[u32; 4]; BUCKETS]>,
}

impl Default for Repeats {
    fn default() -> Self {
        Self { rows: std::array::from_fn(|_| Row::default()), index: bytemuck::zeroed_box() }
    }
}

/// What a stream knows of a call's form.
pub(super) enum Lookup {
    /// The call at this position has it, and now has the new values.
    Kept(usize),
    /// It should be kept under this digest.
    Welcome(u64),
    New,
}

fn bucket_and_tag(digest: u64) -> (usize, u32) {
    ((digest >> 54) as usize % BUCKETS, (digest >> 22) as u32 & !0xff)
}

impl Repeats {
    #[inline]
    pub fn row(&mut self, subject: &Subject) -> &mut Row {
        &mut self.rows[subject.id as usize % ROWS]
    }

    #[inline]
    pub fn find(
        &mut self,
        subject: &Subject,
        args: &[Arg<'_>],
        given: Option<&Geometry>,
        registers: &mut Registers,
    ) -> Lookup {
        let digest = subject.digest(args, given);
        let ((bucket, tag), calls) =
            (bucket_and_tag(digest), &mut self.rows[subject.id as usize % ROWS].calls);
        let mut is_welcome = calls.len() < KEPT_AT_ONCE;
        for entry in self.index[bucket].into_iter().filter(|entry| entry & !0xff == tag) {
            let position = usize::from(entry as u8);
            if calls.get_mut(position).is_some_and(|repeat| repeat.serves(subject, args, given, registers)) {
                return Lookup::Kept(position);
            }
            is_welcome = true;
        }
        if is_welcome {
            return Lookup::Welcome(digest);
        }
        self.note(digest, UNKEPT);
        Lookup::New
    }

    /// Takes back a first sight of this form, for a call that is about to be looked up again.
    #[cold]
    pub fn unsee(&mut self, subject: &Subject, args: &[Arg<'_>], given: Option<&Geometry>) {
        let (bucket, tag) = bucket_and_tag(subject.digest(args, given));
        if let Some(entry) = self.index[bucket].iter_mut().find(|entry| **entry == tag | u32::from(UNKEPT)) {
            *entry = 0;
        }
    }

    fn note(&mut self, digest: u64, position: u8) {
        let (bucket, tag) = bucket_and_tag(digest);
        let [first, second, third, _] = self.index[bucket];
        match self.index[bucket].iter_mut().find(|entry| **entry == tag | u32::from(UNKEPT)) {
            Some(entry) => *entry = tag | u32::from(position),
            None => self.index[bucket] = [tag | u32::from(position), first, second, third],
        }
    }

    /// Keeps `prepared`, which `registers` describe, and leaves an old one's memory in its place.
    /// `blanks` are the patterns of its variant.
    #[inline(never)]
    pub fn keep(
        &mut self,
        (subject, digest): (&Subject, u64),
        blanks: &[Pattern],
        (args, given): (&[Arg<'_>], Option<&Geometry>),
        registers: &mut Registers,
        prepared: &mut Prepared,
    ) -> usize {
        let row = self.row(subject);
        // Replacing in order would lose every form of a round that is a little too long.
        row.victim = mix(row.victim, digest);
        let position = if row.calls.len() < CALLS_IN_A_ROW {
            row.calls.len()
        } else {
            (row.victim >> 32) as usize % CALLS_IN_A_ROW
        };
        if position == row.calls.len() {
            row.calls.push(Repeat::default());
        }
        let repeat = &mut row.calls[position];
        std::mem::swap(&mut repeat.prepared, prepared);
        (repeat.subject, repeat.given, repeat.next) = (subject.id, given.copied(), position);
        repeat.prepared.views.clear();
        repeat.patterns.clear();
        repeat.patterns.extend_from_slice(&blanks[..args.len()]);
        for (pattern, arg) in repeat.patterns.iter_mut().zip(args) {
            pattern.learn(arg, subject, &mut repeat.prepared.views, registers);
        }
        self.note(digest, position as u8);
        position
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

    /// The call that was taken last.
    #[inline]
    pub fn last_taken(&mut self) -> &mut Prepared {
        &mut self.calls[self.previous].prepared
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
