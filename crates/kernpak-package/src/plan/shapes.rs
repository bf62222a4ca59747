//! Which dimensions give symbols their values, and what the others must equal.

use std::collections::HashMap;

use super::names::{Context, Stage};
use super::{BufferInput, Checked, Formula, Input, Scope, fail};
use crate::contract::{ContractError, Part};
use crate::expr::{BufferRegisters, Expr, Register, Sort};
use crate::model::{BufferType, Kernel, Type};
use crate::text::is_identifier;

/// What the shapes in a signature ask of a call.
#[derive(Debug, Default)]
pub struct Shapes {
    /// Symbols that only optional buffers give. Each takes the greatest of its sources, since those
    /// of an absent buffer are 0.
    pub merged: Vec<(Register, Vec<Register>)>,
    /// For the dimensions that `...` stands for.
    pub leading: Vec<Leading>,
    /// For the dimensions and strides that are listed.
    pub constraints: Vec<Constraint>,
}

/// A dimension or a stride that must equal something else in the call.
#[derive(Debug, Clone)]
pub struct Constraint {
    /// The buffer's position among the parameters.
    pub param: usize,
    /// Its registers. Nothing is asked of a buffer that is absent.
    pub buffer: BufferRegisters,
    /// What the argument has.
    pub found: Register,
    /// What the signature says.
    pub expected: Formula,
    /// When it may differ.
    pub excuse: Excuse,
}

/// When a dimension or a stride may differ from what the signature says.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Excuse {
    /// Never.
    None,
    /// If it is 1, and so is broadcast.
    Stretched,
    /// If the dimension in this register has at most one element, so that its stride means nothing.
    Unused(Register),
}

/// A buffer whose `...` must be that of another.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)]
pub struct Leading {
    pub param: usize,
    pub buffer: BufferInput,
    pub owner: usize,
    pub owner_registers: BufferRegisters,
}

/// A dimension or a stride as the signature writes it.
struct Item<'a> {
    param: usize,
    buffer: BufferRegisters,
    found: Register,
    expr: &'a Expr,
    excuse: Excuse,
}

fn buffers<'a>(kernel: &'a Kernel, inputs: &[Input]) -> Vec<(usize, &'a BufferType, BufferInput)> {
    let pairs = kernel.params.iter().zip(inputs).enumerate();
    let buffers = pairs.filter_map(|(index, (param, input))| match (&param.ty, input) {
        (Type::Buffer(buffer), Input::Buffer(input)) => Some((index, buffer, *input)),
        _ => None,
    });
    buffers.collect()
}

fn items<'a>(kernel: &'a Kernel, inputs: &[Input]) -> Vec<Item<'a>> {
    let mut items = Vec::new();
    for (param, ty, BufferInput { registers: buffer, broadcast, .. }) in buffers(kernel, inputs) {
        let from_end = |exprs: &'a Option<Vec<Expr>>| {
            let exprs = exprs.as_deref().unwrap_or_default();
            (1..=exprs.len()).rev().zip(exprs)
        };
        let excuse = if broadcast { Excuse::Stretched } else { Excuse::None };
        for (axis, expr) in from_end(&ty.shape) {
            items.push(Item { param, buffer, found: buffer.size(axis), expr, excuse });
        }
        for (axis, expr) in from_end(&ty.strides) {
            let excuse = Excuse::Unused(buffer.size(axis));
            items.push(Item { param, buffer, found: buffer.stride(axis), expr, excuse });
        }
    }
    items
}

impl Scope {
    /// A shape may use a symbol that a later parameter binds, so all are bound before any is compiled.
    pub(super) fn compile_shapes(&mut self, kernel: &Kernel) -> Checked {
        let mut items = items(kernel, &self.inputs);
        items.retain(|item| item.buffer.optional || !self.binds(item, item.found));
        let mut sources = HashMap::<_, Vec<_>>::new();
        for item in items.iter().filter(|item| item.excuse != Excuse::Stretched) {
            sources.entry(item.expr.as_name()).or_default().push(item.found);
        }
        for item in items.iter().filter(|item| item.buffer.optional) {
            if self.binds(item, self.free) {
                let symbol = self.allocate(1).or_else(|problem| fail(Part::Param(item.param), problem))?;
                self.shapes.merged.push((symbol, sources.remove(&item.expr.as_name()).unwrap_or_default()));
            }
        }
        for Item { param, buffer, found, expr, excuse } in items {
            let expected = Context::new(self).formula(expr, Stage::Arguments, Sort::Int, Part::Param(param));
            // The offset would count from the dimension, not from the parameter's text.
            let expected = expected.map_err(|error| ContractError { offset: 0, ..error })?;
            self.shapes.constraints.push(Constraint { param, buffer, found, expected, excuse });
        }
        self.shapes.leading = leading(kernel, &self.inputs)?;
        Ok(())
    }

    /// Makes `item` a symbol with the value in `register`, if it is a name that nothing has yet.
    fn binds(&mut self, item: &Item<'_>, register: Register) -> bool {
        let name = item.expr.as_name().filter(|name| is_identifier(name) && !self.declares(name));
        let name = name.filter(|_| item.excuse != Excuse::Stretched);
        name.map(|name| self.add_symbol(name, register)).is_some()
    }
}

fn leading(kernel: &Kernel, inputs: &[Input]) -> Checked<Vec<Leading>> {
    let buffers = buffers(kernel, inputs);
    let mut checks = Vec::new();
    for &(param, ty, buffer) in &buffers {
        let Some(name) = &ty.leading else { continue };
        let sharing = || buffers.iter().filter(|(_, other, _)| other.leading == ty.leading);
        match sharing().find(|(_, other, _)| !other.optional && !other.broadcast) {
            Some((owner, ..)) if *owner == param => {}
            Some(&(owner, _, input)) => {
                checks.push(Leading { param, buffer, owner, owner_registers: input.registers });
            }
            None if sharing().count() == 1 && !ty.broadcast => {}
            None => {
                let problem =
                    format!("`...{name}` must also be in a buffer that is not optional or broadcast");
                return fail(Part::Param(param), problem);
            }
        }
    }
    Ok(checks)
}
