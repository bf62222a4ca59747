//! The signature that a kernel has when only its binary describes it.

use std::collections::HashSet;

use kernpak_package::{Binding, Expr, Param, Slot, is_identifier};

use crate::label::numbered;

/// All that two lists of slots establish, or `None` if they cannot be one signature.
///
/// Names count: two Triton builds that dropped different arguments can have the same types.
pub(crate) fn unify(ours: &[Slot], theirs: &[Slot]) -> Option<Vec<Slot>> {
    let both = |(ours, theirs): (&Slot, &Slot)| {
        if ours.name.is_some() && theirs.name.is_some() && ours.name != theirs.name {
            return None;
        }
        let name = ours.name.as_ref().or(theirs.name.as_ref()).cloned();
        Some(Slot::new(name, ours.ty.unify(&theirs.ty)?, ours.place))
    };
    (ours.len() == theirs.len()).then(|| ours.iter().zip(theirs).map(both).collect())?
}

/// A parameter for each slot, under a name that expressions can use.
pub(crate) fn params(slots: &[Slot]) -> Vec<Param> {
    let mut taken = HashSet::new();
    let param = |(index, slot): (usize, &Slot)| {
        let name = slot.name.as_deref().and_then(identifier).unwrap_or_else(|| format!("arg{index}"));
        Param::new(numbered(&name, "_", |name| taken.insert(name.to_string())), slot.ty.clone())
    };
    slots.iter().enumerate().map(param).collect()
}

/// `size.x` gives `size_x`, and `dims[2]` gives `dims_2`.
pub(crate) fn identifier(name: &str) -> Option<String> {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    let name = words.collect::<Vec<_>>().join("_");
    (!name.is_empty()).then(|| if is_identifier(&name) { name } else { format!("_{name}") })
}

/// The binding that passes a parameter or a shape symbol as it is.
pub(crate) fn pass(name: &str) -> Option<Binding> {
    name.parse::<Expr>().ok().map(Binding::Value)
}

/// Bindings that pass the parameters in order.
pub(crate) fn in_order(params: &[Param]) -> Vec<Binding> {
    params.iter().filter_map(|param| pass(&param.name)).collect()
}

/// A slot as errors and the manifest's `slots` key write it.
pub(crate) fn slot_text(slot: &Slot) -> String {
    slot.name.as_ref().map_or_else(|| slot.ty.to_string(), |name| format!("{name}: {}", slot.ty))
}

/// `(x: f32*, i32)`.
pub(crate) fn describe(slots: &[Slot]) -> String {
    format!("({})", slots.iter().map(slot_text).collect::<Vec<_>>().join(", "))
}

#[cfg(test)]
mod tests {
    use kernpak_package::{Place, Type};

    use super::*;

    #[test]
    fn slot_names_become_unique_identifiers() {
        let names =
            [Some("size.x"), Some("size_x"), None, Some("dims[2]"), Some("true"), Some("0"), Some("é")];
        let slots = names.map(|name| Slot::new(name.map(Into::into), Type::Unknown(4), Place::Parameter));
        let names: Vec<_> = params(&slots).into_iter().map(|param| param.name).collect();
        assert_eq!(names, ["size_x", "size_x_2", "arg2", "dims_2", "_true", "_0", "arg6"]);
    }
}
