//! The values that `args` can hold: single bindings, and the forms that stand for several.

use kernpak_package::{Binding, Expr, MAX_RANK, Param, Scratch, TensorMap, Type};

use super::document::{Located, Node, Position, values};
use super::spec::Exprs;
use super::structure;
use crate::Error;
use crate::error::hint;

/// The keys that make a table a binding.
pub(super) const KINDS: [&str; 4] = ["raw", "scratch", "tensor_map", "struct"];

/// A binding, and where it was written.
#[derive(Clone)]
pub(super) struct Written<'a> {
    pub binding: Binding,
    pub at: Position<'a>,
    /// For a struct, the place of each value in it.
    pub fields: Vec<Position<'a>>,
    /// What must hold for it to be the value that was meant.
    pub guards: Exprs<'a>,
}

impl<'a> Written<'a> {
    pub fn new(binding: Binding, at: Position<'a>) -> Self {
        Self { binding, at, fields: Vec::new(), guards: Vec::new() }
    }
}

/// What one value of `args` stands for.
pub(super) enum Given<'a> {
    One(Written<'a>),
    /// A list, `shape()` or `strides()`. Lists within lists are flattened.
    Several(Vec<Written<'a>>),
}

impl<'a> Given<'a> {
    fn join(parts: Vec<Self>) -> Self {
        Self::Several(parts.into_iter().flat_map(Self::into_list).collect())
    }

    pub fn into_list(self) -> Vec<Written<'a>> {
        match self {
            Self::One(only) => vec![only],
            Self::Several(all) => all,
        }
    }
}

/// Reads bindings for a kernel with that signature.
#[derive(Clone, Copy)]
pub(super) struct Reader<'s> {
    pub params: &'s [Param],
    pub types: &'s [&'s str],
}

impl Reader<'_> {
    pub fn node<'a>(self, node: Node<'a>) -> Result<Given<'a>, Error> {
        if node.value().is_array() {
            node.each(|item| self.node(item)).map(Given::join)
        } else if node.value().is_table() {
            self.table(node).map(Given::One)
        } else if let Some(text) = node.value().as_str() {
            self.text(node.locate(text))
        } else {
            node.expr().map(|expr| Given::One(Written::new(Binding::Value(expr.value), expr.at)))
        }
    }

    /// One item, or several in brackets.
    pub fn text<'a>(self, text: Located<'a, &str>) -> Result<Given<'a>, Error> {
        match enclosed(&text, "[", "]") {
            Some(items) => {
                items.iter().map(|item| self.item(item)).collect::<Result<_, _>>().map(Given::join)
            }
            None => self.item(&text),
        }
    }

    fn item<'a>(self, text: &Located<'a, &str>) -> Result<Given<'a>, Error> {
        for (list, axis) in [("shape", "dim"), ("strides", "stride")] {
            if let Some(arguments) = after(text, list).and_then(|rest| enclosed(&rest, "(", ")")) {
                return self.axes(list, axis, &arguments, text.at).map(Given::Several);
            }
        }
        let binding = match text.value.trim() {
            "null" => Binding::Null,
            _ => Binding::Value(text.at.parse(text.value)?),
        };
        Ok(Given::One(Written::new(binding, text.at)))
    }

    /// `shape(x, 4)` is `dim(x, -4)` to `dim(x, -1)`, which tell all only if there are no more axes.
    fn axes<'a>(
        self,
        list: &str,
        axis: &str,
        arguments: &[Located<'a, &str>],
        at: Position<'a>,
    ) -> Result<Vec<Written<'a>>, Error> {
        let ([buffer] | [buffer, _]) = arguments else {
            return Err(at.error(format_args!("`{list}` takes a buffer and a count, as in `{list}(x, 4)`")));
        };
        let (name, at) = (buffer.value, at.fixed());
        let (listed, is_open) = self.rank(buffer)?;
        let count = match arguments.get(1) {
            None if is_open => {
                let message =
                    format!("`{name}` can have any rank, so give a count, as in `{list}({name}, 4)`");
                return Err(at.error(message));
            }
            None => listed,
            Some(Located { value, at }) => {
                let least = listed.max(1);
                value.parse().ok().filter(|count| (least..=MAX_RANK).contains(count)).ok_or_else(|| {
                    let wanted =
                        format!("a number from {least} to {MAX_RANK}, to hold every axis of `{name}`");
                    at.error(format_args!("the count is `{value}`, but must be {wanted}"))
                })?
            }
        };
        let mut all = Vec::new();
        for from_end in (1..=count).rev() {
            all.push(Written::new(Binding::Value(at.parse(&format!("{axis}({name}, -{from_end})"))?), at));
        }
        if is_open && count < MAX_RANK {
            all[0].guards.push(Located { value: at.parse(&format!("rank({name}) <= {count}"))?, at });
        }
        Ok(all)
    }

    /// How many dimensions the signature lists for a buffer, and whether it can have more.
    fn rank(self, name: &Located<'_, &str>) -> Result<(usize, bool), Error> {
        let shaped = self.params.iter().filter_map(|param| match &param.ty {
            Type::Buffer(ty) => Some((param.name.as_str(), (ty.shape.as_ref()?.len(), ty.leading.is_some()))),
            _ => None,
        });
        shaped.clone().find(|(known, _)| *known == name.value).map(|(_, rank)| rank).ok_or_else(|| {
            let hint =
                hint(name.value, "the kernel has", &shaped.map(|(known, _)| known).collect::<Vec<_>>());
            name.at.error(format_args!("`{}` is not a buffer with a shape{hint}", name.value))
        })
    }

    fn table<'a>(self, node: Node<'a>) -> Result<Written<'a>, Error> {
        let flag = |node: Option<Node<'_>>| {
            Ok::<_, Error>(node.map(Node::flag).transpose()?.is_some_and(|f| f.value))
        };
        let Some(kind) = node.entries()?.into_iter().find(|entry| KINDS.contains(&entry.key)) else {
            node.table("a binding", &KINDS)?;
            return Err(node
                .at()
                .error("a binding needs one of `raw`, `scratch`, `struct` and `tensor_map`"));
        };
        match kind.key {
            "raw" => {
                node.table("a raw binding", &["raw"])?;
                Ok(Written::new(Binding::Raw(kind.string()?.into()), kind.at()))
            }
            "scratch" => {
                let zeroed = flag(node.table("scratch", &["scratch", "zeroed"])?.get("zeroed"))?;
                let mut scratch = Scratch::new(kind.expr()?.value);
                scratch.zeroed = zeroed;
                Ok(Written::new(Binding::Scratch(scratch), kind.at()))
            }
            "struct" => structure::read(self, node),
            _ => {
                let known = ["tensor_map", "tile", "swizzle", "l2_promotion", "fill_nan"];
                let keys = node.table("a tensor map", &known)?;
                let tile: Vec<Expr> = values(&keys.list("tile", Node::expr)?);
                let mut map = TensorMap::new(kind.string()?, tile);
                map.swizzle = keys.read("swizzle", Node::integer)?.unwrap_or(0);
                map.l2_promotion = keys.read("l2_promotion", Node::integer)?.unwrap_or(0);
                map.fill_nan = flag(keys.get("fill_nan"))?;
                Ok(Written::new(Binding::TensorMap(map), node.at()))
            }
        }
    }
}

/// The bytes of `text` from `start` to `end`, without the spaces around them.
pub(super) fn slice<'a, 't>(text: &Located<'a, &'t str>, start: usize, end: usize) -> Located<'a, &'t str> {
    let value = text.value[start..end].trim_start();
    Located { value: value.trim_end(), at: text.at.plus(end - value.len()) }
}

/// What follows `prefix`, if `text` starts with it.
fn after<'a, 't>(text: &Located<'a, &'t str>, prefix: &str) -> Option<Located<'a, &'t str>> {
    let rest = text.value.trim_start().strip_prefix(prefix)?;
    Some(slice(text, text.value.len() - rest.len(), text.value.len()))
}

/// The items between the commas, if all of `text` is in one pair of those brackets.
fn enclosed<'a, 't>(
    text: &Located<'a, &'t str>,
    open: &str,
    close: &str,
) -> Option<Vec<Located<'a, &'t str>>> {
    let rest = after(text, open)?;
    let inside = rest.value.strip_suffix(close)?;
    let (mut items, mut start, mut depth, mut is_quoted) = (Vec::new(), 0, 0_usize, false);
    for (index, c) in inside.char_indices() {
        match c {
            '\'' | '"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            '(' | '[' => depth += 1,
            ')' | ']' => depth = depth.checked_sub(1)?,
            ',' if depth == 0 => {
                items.push(slice(&rest, start, index));
                start = index + 1;
            }
            _ => {}
        }
    }
    items.extend(Some(slice(&rest, start, inside.len())).filter(|last| !last.value.is_empty()));
    Some(items)
}
