//! The signature that a kernel has when only its binary describes it.

use kernpak_package::{Binding, Expr, Param, Slot};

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
