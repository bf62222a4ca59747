//! The `args` key: what it says, and which slot each value goes to.

use std::collections::HashSet;

use kernpak_package::{Binding, Slot, Type};

use super::binding::{Given, KINDS, Reader, Written};
use super::code::Found;
use super::document::{Located, Node, Position};
use super::names::Names;
use crate::error::hint;
use crate::{Error, signature};

pub(super) type Bindings<'a> = Vec<Written<'a>>;
type Named<'a> = (Located<'a, String>, Located<'a, Given<'a>>);

pub(super) enum Args<'a> {
    InOrder(Bindings<'a>),
    ByName(Vec<Named<'a>>),
}

impl<'a> Args<'a> {
    pub fn read(node: Node<'a>, reader: Reader<'_>) -> Result<Self, Error> {
        if !node.value().is_table() {
            return Ok(Self::InOrder(reader.node(node)?.into_list()));
        }
        let mut named = Vec::new();
        let mut pending: Vec<_> = node.entries()?.into_iter().rev().map(|e| (e.key.to_string(), e)).collect();
        while let Some((name, node)) = pending.pop() {
            // To TOML, the slot `size.x` is a table `size` with a key `x`.
            let members = if node.value().is_table() { node.entries()? } else { Vec::new() };
            if members.is_empty() || members.iter().any(|member| KINDS.contains(&member.key)) {
                named.push((Located { value: name, at: node.key_at }, node.locate(reader.node(node)?)));
            } else {
                pending.extend(members.into_iter().rev().map(|m| (format!("{name}.{}", m.key), m)));
            }
        }
        Ok(Self::ByName(named))
    }
}

/// The two sides that `args` joins.
pub(super) struct Matcher<'a, 'b> {
    pub names: Names<'b>,
    /// Those that a manifest binds, which leaves out Triton's hidden ones.
    pub slots: &'b [Slot],
    /// The code of every build of the variant's matrix.
    pub family: &'b [Found],
    /// Where to report a binding that nobody wrote.
    pub at: Position<'a>,
}

impl<'a> Matcher<'a, '_> {
    /// A binding for each slot, as `args` says.
    pub fn explicit(&self, args: &Located<'a, Args<'a>>) -> Result<Bindings<'a>, Error> {
        let named = match &args.value {
            Args::InOrder(bindings) => return Ok(bindings.clone()),
            Args::ByName(named) => named,
        };
        let Some(names) = self.slot_names() else {
            let slots = signature::describe(self.slots);
            return Err(args.at.error(format_args!(
                "the binary does not give each slot a name of its own, so `args` must be a list for {slots}"
            )));
        };
        let mut bound = vec![None; names.len()];
        for entry in named {
            for (index, value) in self.spread(entry, &names)? {
                if bound[index].replace(value.clone()).is_some() {
                    return Err(entry.0.at.error(format_args!("the slot `{}` is given twice", names[index])));
                }
            }
        }
        let complete = |(slot, value): (&&str, Option<Written<'a>>)| {
            value.or_else(|| self.namesake(slot)).ok_or_else(|| {
                args.at.error(format_args!(
                    "`args` has no value for the slot `{slot}`, and no parameter has that name"
                ))
            })
        };
        names.iter().zip(bound).map(complete).collect()
    }

    /// The slots that one entry fills, each with its value. There are none if it is for other builds.
    fn spread<'n>(
        &self,
        (Located { value: name, at }, given): &'n Named<'a>,
        names: &[&str],
    ) -> Result<Vec<(usize, &'n Written<'a>)>, Error> {
        let own = names.iter().position(|slot| slot == name);
        let elements: Vec<_> = (0..names.len()).filter(|index| is_element(names[*index], name)).collect();
        let problem = match (&given.value, own, elements.len()) {
            (_, None, 0) => return self.check_in_family(name, *at, names).map(|()| Vec::new()),
            (Given::One(value), Some(index), _) => return Ok(vec![(index, value)]),
            (Given::Several(values), _, count) if count > 0 && values.len() == count => {
                return Ok(elements.into_iter().zip(values).collect());
            }
            (Given::One(_), None, count) => {
                format!("this is one value, but `{name}` has {count} elements; give a list")
            }
            (Given::Several(_), Some(index), 0) => {
                let ty = &self.slots[index].ty;
                let is_opaque = matches!(ty, Type::Struct(_) | Type::Unknown(_));
                let advice = if is_opaque { "; declare its fields with `{ struct = [...] }`" } else { "" };
                format!("this is a list, but the slot `{name}` is one {ty}{advice}")
            }
            (Given::Several(values), _, count) => {
                format!("this is a list of {}, but `{name}` has {count} elements", values.len())
            }
        };
        Err(given.at.error(problem))
    }

    fn check_in_family(&self, name: &str, at: Position<'_>, names: &[&str]) -> Result<(), Error> {
        let slots = self.family.iter().flat_map(|found| &found.routine.slots[..found.visible()]);
        if slots.flat_map(|slot| &slot.name).any(|slot| slot == name || is_element(slot, name)) {
            return Ok(());
        }
        let mut known: Vec<_> = names.iter().map(|slot| slot.split('[').next().unwrap_or(slot)).collect();
        known.dedup();
        let known = if name.contains('[') { names } else { &known };
        Err(at.error(format_args!("the binary has no slot `{name}`{}", hint(name, "it has", known))))
    }

    /// Each slot's namesake, if all have one.
    pub fn by_name(&self) -> Option<Bindings<'a>> {
        self.slot_names()?.into_iter().map(|name| self.namesake(name)).collect()
    }

    /// The parameters in order, but for selectors.
    pub fn in_order(&self) -> Result<Bindings<'a>, Error> {
        let passed: Vec<_> = self.passed().collect();
        if passed.len() != self.slots.len() {
            let besides =
                if passed.len() < self.names.kernel.params.len() { " besides selectors" } else { "" };
            return Err(self.at.error(format_args!(
                "the kernel has {} parameters{besides}, but the binary has {} slots: {}; say what goes in each with `args`",
                passed.len(),
                self.slots.len(),
                signature::describe(self.slots)
            )));
        }
        Ok(passed.into_iter().filter_map(|name| self.namesake(name)).collect())
    }

    /// A slot that is named after one thing but, taken in order, gets another.
    pub fn crossed(&self) -> Option<(&str, &str)> {
        let pairs = self.slots.iter().zip(self.passed());
        let mut pairs = pairs.filter_map(|(slot, param)| Some((slot.name.as_deref()?, param)));
        pairs.find(|(slot, param)| slot != param && self.names.has(slot))
    }

    /// A warning for the first name in a list that misses its own slot and lands in another name's.
    pub fn swapped(&self, bindings: &[Written<'_>]) -> Option<String> {
        let has_slot = |name| self.slots.iter().any(|slot| slot.name.as_deref() == Some(name));
        let mut swapped = self.slots.iter().zip(bindings).filter_map(|(slot, written)| {
            let name = match &written.binding {
                Binding::Value(expr) => expr.as_name()?,
                Binding::Raw(name) => name,
                _ => return None,
            };
            let slot = slot.name.as_deref().filter(|slot| *slot != name && self.names.has(slot))?;
            has_slot(name).then_some((name, slot, written.at))
        });
        let (name, slot, at) = swapped.next()?;
        let more = match swapped.count() {
            0 => String::new(),
            count => format!(" (and likewise {count} more)"),
        };
        Some(at.warning(format_args!(
            "`{name}` goes in the slot `{slot}`, though another slot is called `{name}`{more}; \
             if that is meant, give `args` by name"
        )))
    }

    /// A named slot that nothing in the contract is called after.
    pub fn stranger(&self) -> Option<&str> {
        self.slot_names()?.into_iter().find(|name| !self.names.has(name))
    }

    fn passed(&self) -> impl Iterator<Item = &str> {
        let params = self.names.kernel.params.iter();
        params.filter(|param| !matches!(param.ty, Type::Selector(_))).map(|param| param.name.as_str())
    }

    fn slot_names(&self) -> Option<Vec<&str>> {
        let mut seen = HashSet::new();
        self.slots.iter().map(|slot| slot.name.as_deref().filter(|name| seen.insert(*name))).collect()
    }

    fn namesake(&self, name: &str) -> Option<Written<'a>> {
        let binding = signature::pass(name).filter(|_| self.names.has(name))?;
        Some(Written::new(binding, self.at.fixed()))
    }
}

/// Whether `slot` is in the array, the vector or the matrix called `name`.
fn is_element(slot: &str, name: &str) -> bool {
    slot.strip_prefix(name)
        .is_some_and(|rest| rest.starts_with('[') || [".x", ".y", ".z", ".w"].contains(&rest))
}
