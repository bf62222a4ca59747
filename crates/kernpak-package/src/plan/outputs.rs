//! The types and shapes of outputs, as the rest of a signature gives them.

use std::collections::BTreeMap;

use super::names::{Context, Stage};
use super::{Checked, Formula, Input, Scope, Wanted, fail};
use crate::contract::Part;
use crate::expr::{BufferRegisters, Expr, Sort};
use crate::model::{BufferType, Kernel, MAX_RANK, Param, Type};
use crate::profile::Profile;

/// A signature without some of its outputs, and what those must then be.
#[derive(Debug)]
pub struct Inference {
    /// The other parameters, with what they need of the kernel's contract.
    pub rest: Kernel,
    /// That, compiled.
    pub scope: Scope,
    /// One for each output that was left out.
    pub outputs: Vec<OutputShape>,
}

/// An output, in terms of the other arguments.
#[derive(Debug)]
pub struct OutputShape {
    /// Never [`Wanted::Any`].
    pub element: Wanted,
    /// The buffer that has its `...`.
    pub leading: Option<BufferRegisters>,
    /// The dimensions that it lists.
    pub dimensions: Vec<Formula>,
}

impl Kernel {
    /// The positions of the [outputs](Param::is_output) whose types and shapes the other arguments
    /// give, even if a call leaves them all out.
    #[doc(hidden)]
    pub fn inferred_outputs(&self) -> Vec<usize> {
        let mut inferred = Vec::new();
        // From the end, since it is the last arguments that a call leaves out.
        for (index, _) in self.params.iter().enumerate().rev().filter(|(_, param)| param.is_output()) {
            inferred.insert(0, index);
            if Inference::new(self, &inferred, None).is_err() {
                inferred.remove(0);
            }
        }
        inferred
    }
}

impl Inference {
    /// Fails, with the reason, unless the other parameters give those at the positions `left_out`.
    pub fn new(kernel: &Kernel, left_out: &[usize], device: Option<&Profile>) -> Checked<Self> {
        let kept = kernel.params.iter().enumerate().filter(|(index, _)| !left_out.contains(index));
        let mut rest = Kernel::new(&kernel.name, kept.map(|(_, param)| param.clone()).collect());
        rest.types = kernel.types.clone();
        rest.lets = lets_of_signature(kernel);
        let scope = Scope::new(&rest, device)?;
        let outputs = left_out.iter().map(|index| OutputShape::new(&kernel.params[*index], &rest, &scope));
        Ok(Self { outputs: outputs.collect::<Checked<_>>()?, rest, scope })
    }
}

impl OutputShape {
    pub(super) fn new(param: &Param, rest: &Kernel, scope: &Scope) -> Checked<Self> {
        let Type::Buffer(BufferType { element: Some(element), shape: Some(shape), leading, .. }) = &param.ty
        else {
            return fail(Part::Whole, "the signature gives no type and shape");
        };
        if shape.len() > MAX_RANK {
            return fail(Part::Whole, format!("it has more than {MAX_RANK} dimensions"));
        }
        let owns_leading = |(other, input): (&Param, &Input)| match (&other.ty, input) {
            (Type::Buffer(ty), Input::Buffer(input)) if ty.leading == *leading => {
                Some(input.registers).filter(|_| !ty.optional && !ty.broadcast)
            }
            _ => None,
        };
        let owner = rest.params.iter().zip(&scope.inputs).find_map(owns_leading);
        if let (Some(name), None) = (leading, owner) {
            return fail(Part::Whole, format!("no other argument gives `...{name}`"));
        }
        let dimension = |expr: &Expr| match expr.as_name() {
            Some(name) if !scope.declares(name) && !name.contains('.') => {
                fail(Part::Whole, format!("no other argument gives `{name}`"))
            }
            _ => Context::new(scope).formula(expr, Stage::Arguments, Sort::Int, Part::Whole),
        };
        Ok(Self {
            element: scope.types.resolve(&element.to_string()).or_else(|why| fail(Part::Whole, why))?,
            leading: leading.as_ref().and(owner),
            dimensions: shape.iter().map(dimension).collect::<Checked<_>>()?,
        })
    }
}

/// The `let` values that shapes, strides and defaults use. The others may well speak of an output.
fn lets_of_signature(kernel: &Kernel) -> BTreeMap<String, Expr> {
    let mut pending = Vec::new();
    for param in &kernel.params {
        pending.extend(&param.default);
        if let Type::Buffer(buffer) = &param.ty {
            pending.extend(buffer.shape.iter().chain(&buffer.strides).flatten());
        }
    }
    let mut used = BTreeMap::new();
    while let Some(expr) = pending.pop() {
        for (name, value) in expr.names().into_iter().filter_map(|name| kernel.lets.get_key_value(name)) {
            if used.insert(name.clone(), value.clone()).is_none() {
                pending.push(value);
            }
        }
    }
    used
}
