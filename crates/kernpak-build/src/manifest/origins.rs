//! Where each part of a contract was written, so that what its checks find can point there.

use std::collections::BTreeMap;

use kernpak_package::{Binding, ContractError, Expr, Part};

use super::binding::Written;
use super::document::{Located, Position, values};
use super::spec::{Exprs, Keyed};

/// The places of the parts of a kernel's signature, or of one variant.
pub(super) struct Origins<'a> {
    whole: Position<'a>,
    /// The last entry for a part counts.
    parts: Vec<(Part, Position<'a>)>,
}

impl<'a> Origins<'a> {
    pub fn new(whole: Position<'a>) -> Self {
        Self { whole: whole.fixed(), parts: Vec::new() }
    }

    pub fn blame(&self, error: &ContractError) -> Position<'a> {
        self.place(error.part).plus(error.offset)
    }

    pub fn place(&self, part: Part) -> Position<'a> {
        self.parts.iter().rfind(|(known, _)| *known == part).map_or(self.whole, |(_, at)| *at)
    }

    pub fn add(&mut self, part: Part, at: Position<'a>) {
        self.parts.push((part, at));
    }

    pub fn one<T: Clone>(&mut self, part: Part, item: Option<&Located<'a, T>>) -> Option<T> {
        self.parts.extend(item.map(|item| (part, item.at)));
        item.map(|item| item.value.clone())
    }

    pub fn list<T: Clone>(&mut self, part: fn(usize) -> Part, items: &[Located<'a, T>]) -> Vec<T> {
        self.parts.extend(items.iter().enumerate().map(|(index, item)| (part(index), item.at)));
        values(items)
    }

    pub fn table<T: Clone>(&mut self, part: fn(usize) -> Part, table: &Keyed<'a, T>) -> BTreeMap<String, T> {
        self.parts.extend(table.values().enumerate().map(|(index, item)| (part(index), item.at)));
        table.iter().map(|(key, item)| (key.clone(), item.value.clone())).collect()
    }

    /// An axis that is left out is blamed on the list.
    pub fn axes(
        &mut self,
        part: fn(usize) -> Part,
        axes: Option<&Located<'a, Exprs<'a>>>,
    ) -> Option<Vec<Expr>> {
        let Located { value: axes, at } = axes?;
        self.parts.extend((axes.len()..3).map(|axis| (part(axis), at.fixed())));
        Some(self.list(part, axes))
    }

    pub fn bindings(&mut self, bindings: &[Written<'a>]) -> Vec<Binding> {
        for (slot, Written { at, fields, .. }) in bindings.iter().enumerate() {
            self.add(Part::Arg(slot), *at);
            self.parts.extend(fields.iter().enumerate().map(|(index, at)| (Part::Field(slot, index), *at)));
        }
        bindings.iter().map(|written| written.binding.clone()).collect()
    }
}
