//! The `args` key: what it says, and which slot each value goes to.

use std::collections::HashSet;

use kernpak_package::{Binding, Expr, Param, Scratch, Slot, TensorMap, Type};

use super::document::{Located, Node, Position, values};
use crate::error::hint;
use crate::{Error, signature};

const KINDS: [&str; 3] = ["raw", "scratch", "tensor_map"];

pub(super) type Bindings<'a> = Vec<Located<'a, Binding>>;

pub(super) enum Args<'a> {
    InOrder(Bindings<'a>),
    ByName(Vec<(Located<'a, String>, Located<'a, Binding>)>),
}

impl<'a> Args<'a> {
    pub fn read(node: Node<'a>) -> Result<Self, Error> {
        if !node.value().is_table() {
            return Ok(Self::InOrder(node.each(binding)?));
        }
        let mut named = Vec::new();
        let mut pending: Vec<_> = node.entries()?.into_iter().rev().map(|e| (e.key.to_string(), e)).collect();
        while let Some((name, node)) = pending.pop() {
            // To TOML, the slot `size.x` is a table `size` with a key `x`.
            match node.entries() {
                Ok(members) if !members.is_empty() && !members.iter().any(|m| KINDS.contains(&m.key)) => {
                    pending.extend(members.into_iter().rev().map(|m| (format!("{name}.{}", m.key), m)));
                }
                _ => named.push((Located { value: name, at: node.key_at }, binding(node)?)),
            }
        }
        Ok(Self::ByName(named))
    }
}

fn binding(node: Node<'_>) -> Result<Located<'_, Binding>, Error> {
    if node.value().as_str().map(str::trim) == Some("null") {
        return Ok(node.locate(Binding::Null));
    }
    let Ok(entries) = node.entries() else { return Ok(node.expr()?.map(Binding::Value)) };
    let flag =
        |node: Option<Node<'_>>| Ok::<_, Error>(node.map(Node::flag).transpose()?.is_some_and(|f| f.value));
    let Some(&kind) = entries.iter().find(|entry| KINDS.contains(&entry.key)) else {
        node.table("a binding", &KINDS)?;
        return Err(node.at().error("a binding needs one of `raw`, `scratch` and `tensor_map`"));
    };
    match kind.key {
        "raw" => {
            node.table("a raw binding", &["raw"])?;
            Ok(kind.text()?.map(|name| Binding::Raw(name.into())))
        }
        "scratch" => {
            let zeroed = flag(node.table("scratch", &["scratch", "zeroed"])?.get("zeroed"))?;
            Ok(kind.expr()?.map(|bytes| {
                let mut scratch = Scratch::new(bytes);
                scratch.zeroed = zeroed;
                Binding::Scratch(scratch)
            }))
        }
        _ => {
            let keys =
                node.table("a tensor map", &["tensor_map", "tile", "swizzle", "l2_promotion", "fill_nan"])?;
            let mut map = TensorMap::new(kind.string()?, values(&keys.list("tile", Node::expr)?));
            map.swizzle = keys.read("swizzle", Node::integer)?.unwrap_or(0);
            map.l2_promotion = keys.read("l2_promotion", Node::integer)?.unwrap_or(0);
            map.fill_nan = flag(keys.get("fill_nan"))?;
            Ok(node.locate(Binding::TensorMap(map)))
        }
    }
}

/// The two sides that `args` joins.
pub(super) struct Matcher<'a, 'b> {
    pub params: &'b [Param],
    /// Those that a manifest binds, which leaves out Triton's hidden ones.
    pub slots: &'b [Slot],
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
        if let Some((name, _)) = named.iter().find(|(name, _)| !names.contains(&name.value.as_str())) {
            let hint = hint(&name.value, "it has", &names);
            return Err(name.at.error(format_args!("the binary has no slot `{}`{hint}", name.value)));
        }
        let bind = |slot: &&str| match named.iter().find(|(name, _)| name.value == *slot) {
            Some((_, binding)) => Ok(binding.clone()),
            None => self.namesake(slot).ok_or_else(|| {
                args.at.error(format_args!(
                    "`args` has no value for the slot `{slot}`, and no parameter has that name"
                ))
            }),
        };
        names.iter().map(bind).collect()
    }

    /// Each slot's namesake, if all have one.
    pub fn by_name(&self) -> Option<Bindings<'a>> {
        self.slot_names()?.into_iter().map(|name| self.namesake(name)).collect()
    }

    /// The parameters in order.
    pub fn in_order(&self) -> Result<Bindings<'a>, Error> {
        if self.params.len() != self.slots.len() {
            return Err(self.at.error(format_args!(
                "the kernel has {} parameters, but the binary has {} slots: {}; say what goes in each with `args`",
                self.params.len(),
                self.slots.len(),
                signature::describe(self.slots)
            )));
        }
        Ok(signature::in_order(self.params).into_iter().map(|value| Located { value, at: self.at }).collect())
    }

    /// A slot that is named after one thing but, taken in order, gets another.
    pub fn crossed(&self) -> Option<(&str, &str)> {
        let pairs = self.slots.iter().zip(self.params);
        let mut pairs = pairs.filter_map(|(slot, param)| Some((slot.name.as_deref()?, param.name.as_str())));
        pairs.find(|(slot, param)| slot != param && self.namesake(slot).is_some())
    }

    /// A named slot that no parameter or shape symbol is called after.
    pub fn stranger(&self) -> Option<&str> {
        self.slot_names()?.into_iter().find(|name| self.namesake(name).is_none())
    }

    fn slot_names(&self) -> Option<Vec<&str>> {
        let mut seen = HashSet::new();
        self.slots.iter().map(|slot| slot.name.as_deref().filter(|name| seen.insert(*name))).collect()
    }

    fn namesake(&self, name: &str) -> Option<Located<'a, Binding>> {
        let defines = |param: &Param| match &param.ty {
            _ if param.name == name => true,
            Type::Buffer(buffer) => buffer
                .shape
                .iter()
                .chain(&buffer.strides)
                .flatten()
                .filter_map(Expr::as_name)
                .any(|n| n == name),
            _ => false,
        };
        let value = signature::pass(name).filter(|_| self.params.iter().any(defines))?;
        Some(Located { value, at: self.at })
    }
}
