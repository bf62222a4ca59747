//! All that is fixed about one kernel's calls on one device.

use std::sync::atomic::{AtomicU64, Ordering};

use kernpak_package::plan::{Fill, Input, Scope, VariantPlan, Wanted};
use kernpak_package::{Number, Scalar};

use super::candidate::Candidate;
use super::{Arg, Geometry};
use crate::Device;
use crate::hash::mix;

pub(super) struct Subject {
    /// No other subject ever has it, and it is not 0.
    pub id: u64,
    pub device: Device,
    /// For each parameter, the bits of its address or value that can change a call's form.
    pub masks: Box<[u64]>,
    pub scope: Scope,
    /// In the order that a call tries them.
    pub candidates: Box<[Candidate]>,
}

impl Subject {
    pub fn new(device: &Device, scope: Scope, candidates: Box<[Candidate]>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        let mut subject = Self { id, device: device.clone(), masks: Box::default(), scope, candidates };
        subject.masks = (0..subject.scope.inputs.len()).map(|param| subject.bits_read(param)).collect();
        subject
    }

    /// Equal for calls of one form, and seldom for others.
    #[inline]
    pub fn digest(&self, args: &[Arg<'_>], given: Option<&Geometry>) -> u64 {
        let start = mix(self.id, given.map_or(0, Geometry::digest));
        args.iter().zip(&self.masks).fold(start, |digest, (arg, mask)| match arg {
            Arg::Buffer(buffer) => mix(digest, buffer.key.digest() ^ (buffer.address & mask).rotate_left(32)),
            Arg::Scalar(Scalar { number: Number::Int(value), .. }) => mix(digest, *value as u64 & mask),
            Arg::Scalar(Scalar { number: Number::Float(value), .. }) => mix(digest, value.to_bits() & mask),
            Arg::Scalar(Scalar { number: Number::Bool(value), .. }) => mix(digest, (*value).into()),
            Arg::Scalar(Scalar { number: Number::Large(value), .. }) => mix(digest, value & mask),
            Arg::Text(text) => text.bytes().map(u64::from).fold(digest, mix),
            Arg::Type(dtype) => mix(digest, *dtype as u64),
            _ => mix(digest, u64::MAX - u64::from(matches!(arg, Arg::Default))),
        })
    }

    /// The bits of a parameter's address or value that anything but a plain copy depends on.
    fn bits_read(&self, param: usize) -> u64 {
        let plans = || self.candidates.iter().map(|candidate| &candidate.plan);
        let read = |register| {
            let formulas = plans().flat_map(VariantPlan::formulas).chain(self.scope.formulas());
            formulas.fold(0, |bits, formula| bits | formula.program.bits_read(register))
        };
        let is_mapped =
            |fill: &Fill| matches!(*fill, Fill::TensorMap { param: mapped, .. } if mapped == param);
        match self.scope.inputs[param] {
            Input::Buffer(_)
                if plans().flat_map(|plan| &plan.fills).any(|filling| is_mapped(&filling.fill)) =>
            {
                u64::MAX
            }
            Input::Buffer(buffer) => {
                let has_descriptors = plans().any(|plan| !plan.layout.descriptors.is_empty());
                let descriptor =
                    if has_descriptors { self.device.info().profile.limits.storage_alignment } else { 1 };
                read(buffer.registers.address) | (descriptor - 1) | (self.block_alignment(buffer.element) - 1)
            }
            // It also decides how byte arrays are counted.
            Input::Type { .. } => u64::MAX,
            input => input.register().map_or(0, read),
        }
    }

    fn block_alignment(&self, wanted: Wanted) -> u64 {
        let elements = self.scope.types.listed(&wanted);
        elements
            .iter()
            .flat_map(|element| element.as_opaque())
            .map(|block| block.align.into())
            .max()
            .unwrap_or(1)
    }
}
