//! Calls that a stream has prepared, kept so that one of the same form need not be worked out again.
//!
//! Two calls have the same form if their buffers have the same layouts, and their addresses and
//! scalars agree in every bit that the contract reads. Each check and each expression then has the
//! same outcome, so it is enough to compare the arguments and put their values in place.

use kernpak_package::plan::{Input, Registers, Scope};
use kernpak_package::{DType, Number, Scalar};

use super::fill::{Destination, store};
use super::signature::{bind_any, value_register};
use super::{Arg, Geometry};
use crate::backend::Dispatch;
use crate::layout::Key;
use crate::{Buffer, Device};

/// Kernels share a row only past this many. A row has room for the shapes in a model's layer.
const ROWS: usize = 64;
const CALLS_IN_A_ROW: usize = 8;

/// What tells one kernel's calls apart, on one device.
pub(super) struct Subject {
    /// No other subject ever has it, and it is not 0.
    pub id: u64,
    pub device: Device,
    /// For each parameter, the bits of its address or value that can change a call's form.
    pub masks: Box<[u64]>,
    pub scope: Scope,
}

impl Subject {
    /// Equal for calls of one form, and seldom for others.
    fn digest(&self, args: &[Arg<'_>]) -> u64 {
        args.iter().zip(&self.masks).fold(self.id, |digest, (arg, mask)| {
            let part = match arg {
                Arg::Buffer(buffer) => buffer.key.digest() ^ (buffer.address & mask).rotate_left(32),
                Arg::Scalar(Scalar { number: Number::Int(value), .. }) => *value as u64 & mask,
                _ => 0,
            };
            (digest.rotate_left(23) ^ part).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        })
    }
}

/// A launch that is ready but for its scratch.
#[derive(Default)]
pub(super) struct Prepared {
    pub dispatch: Dispatch,
    pub scratch_bytes: Vec<u64>,
    /// The position of its variant among the plan's candidates.
    pub candidate: usize,
}

/// What an argument must be for a prepared launch to serve it, and where its value goes.
struct Pattern {
    kind: Kind,
    /// Where the value goes, counted in values of its size; out of range if nowhere.
    cell: usize,
    /// The bits of its address or value that the contract reads, and what they were.
    mask: u64,
    bits: u64,
}

/// The usual arguments have kinds of their own, which need no call and no look at the signature.
#[repr(u8)]
enum Kind {
    Buffer { writes: bool, is_descriptor: bool, key: Key },
    F32,
    Integer32 { least: i64, greatest: i64 },
    Other { param: usize, destination: Destination },
}

impl Pattern {
    fn new(
        param: usize,
        subject: &Subject,
        arg: &Arg<'_>,
        destination: Destination,
        registers: &Registers,
    ) -> Self {
        let input = &subject.scope.inputs[param];
        let cell = |size: usize| match destination {
            Destination::Nowhere => Some(usize::MAX),
            Destination::Storage { position, .. } => Some(position),
            Destination::Bytes { offset, bytes } => {
                (bytes == size && offset % size == 0).then_some(offset / size)
            }
        };
        let usual = match (arg, *input) {
            (Arg::Buffer(buffer), _) => {
                let is_descriptor = matches!(destination, Destination::Storage { .. });
                cell(8).map(|cell| {
                    (Kind::Buffer { writes: input.may_write(), is_descriptor, key: buffer.key }, cell)
                })
            }
            (
                Arg::Scalar(Scalar { number: Number::Float(value), .. }),
                Input::Scalar { dtype: DType::F32, .. },
            ) if value.is_finite() => cell(4).map(|cell| (Kind::F32, cell)),
            (Arg::Scalar(Scalar { number: Number::Int(_), .. }), Input::Scalar { dtype, .. })
                if !dtype.is_float() =>
            {
                cell(4)
                    .map(|cell| (Kind::Integer32 { least: dtype.range().0, greatest: dtype.range().1 }, cell))
            }
            _ => None,
        };
        let (kind, cell) = usual.unwrap_or((Kind::Other { param, destination }, 0));
        let bits = value_register(input).map_or(0, |register| registers.get(register) as u64);
        Self { kind, cell, mask: subject.masks[param], bits }
    }

    /// Whether the pattern takes `arg`, whose value is then in place.
    #[inline(always)]
    fn place(
        &self,
        arg: &Arg<'_>,
        subject: &Subject,
        dispatch: &mut Dispatch,
        registers: &mut Registers,
        claim: &impl Fn(&Buffer, bool) -> bool,
    ) -> bool {
        let agrees = |bits: u64| (bits ^ self.bits) & self.mask == 0;
        let word = match (&self.kind, arg) {
            (Kind::Buffer { writes, is_descriptor, key }, Arg::Buffer(buffer)) => {
                if *is_descriptor {
                    dispatch.storage[self.cell] = buffer.span;
                } else if let Some(cell) = dispatch.bytes.as_chunks_mut().0.get_mut(self.cell) {
                    *cell = buffer.address.to_le_bytes();
                }
                return buffer.key == *key
                    && agrees(buffer.address)
                    && *buffer.device() == subject.device
                    && claim(buffer, *writes);
            }
            (Kind::F32, Arg::Scalar(Scalar { number: Number::Float(value), .. }))
                if value.abs() <= f32::MAX.into() =>
            {
                (*value as f32).to_bits().into()
            }
            (Kind::Integer32 { least, greatest }, Arg::Scalar(Scalar { number: Number::Int(value), .. }))
                if (least..=greatest).contains(&value) =>
            {
                *value as u64
            }
            _ => return self.place_unusual(arg, subject, dispatch, registers),
        };
        if let Some(cell) = dispatch.bytes.as_chunks_mut().0.get_mut(self.cell) {
            *cell = (word as u32).to_le_bytes();
        }
        agrees(word)
    }

    #[inline(never)]
    fn place_unusual(
        &self,
        arg: &Arg<'_>,
        subject: &Subject,
        dispatch: &mut Dispatch,
        registers: &mut Registers,
    ) -> bool {
        let Kind::Other { param, destination } = self.kind else { return false };
        let input = &subject.scope.inputs[param];
        if matches!(arg, Arg::Buffer(_)) || !bind_any(input, arg, &subject.device, registers) {
            return false;
        }
        let bits = value_register(input).map(|register| registers.get(register) as u64);
        match (destination, bits, arg) {
            (Destination::Bytes { offset, bytes }, Some(bits), _) => {
                store(&mut dispatch.bytes[offset..offset + bytes], bits)
            }
            (Destination::Bytes { offset, bytes }, _, Arg::Bytes(given)) => {
                dispatch.bytes[offset..offset + bytes].copy_from_slice(given)
            }
            _ => {}
        }
        bits.is_none_or(|bits| (bits ^ self.bits) & self.mask == 0)
    }
}

#[derive(Default)]
pub(super) struct Repeat {
    /// The id of its subject; 0 if it is not to be used again.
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
            if !pattern.place(arg, subject, &mut self.prepared.dispatch, registers, &claim) {
                return false;
            }
        }
        true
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
    /// `routes` says where each argument goes; without them it serves only once.
    pub fn keep(
        &mut self,
        subject: &Subject,
        routes: Option<&[Destination]>,
        (args, given): (&[Arg<'_>], Option<&Geometry>),
        registers: &Registers,
        prepared: &mut Prepared,
    ) -> usize {
        let position = self.oldest;
        if position == self.calls.len() {
            self.calls.push(Repeat::default());
        }
        self.oldest = (position + 1) % CALLS_IN_A_ROW;
        let repeat = &mut self.calls[position];
        std::mem::swap(&mut repeat.prepared, prepared);
        (repeat.subject, repeat.digest) = (routes.map_or(0, |_| subject.id), subject.digest(args));
        (repeat.given, repeat.next) = (given.copied(), position);
        let patterns = args.iter().zip(routes.unwrap_or_default()).enumerate();
        repeat.patterns.clear();
        repeat.patterns.extend(
            patterns.map(|(param, (arg, route))| Pattern::new(param, subject, arg, *route, registers)),
        );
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
