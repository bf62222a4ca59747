//! Changes to how a kernel is called.

use std::collections::{BTreeMap, BTreeSet};

use kernpak_package::{Access, Expr, Kernel, Param, Selector, Type, TypeDef};

use super::Notes;

pub(super) fn compare(old: &Kernel, new: &Kernel, notes: &mut Notes) {
    let mut note = |breaks, detail: String| notes.add("signature", breaks, detail);
    for position in 0..old.params.len().max(new.params.len()) {
        match (old.params.get(position), new.params.get(position)) {
            (Some(before), Some(after)) if before != after => {
                note(!takes_all(after, before), format!("takes `{after}` in place of `{before}`"));
            }
            (Some(before), None) => note(true, format!("no longer takes `{before}`")),
            (None, Some(after)) => note(!after.is_optional(), format!("also takes `{after}`")),
            _ => {}
        }
    }
    for (name, before) in &old.types {
        match (before, new.types.get(name)) {
            (TypeDef::OneOf(before), Some(TypeDef::OneOf(after))) => {
                for (ours, theirs, breaks, verb) in
                    [(before, after, true, "no longer"), (after, before, false, "also")]
                {
                    let only = ours.iter().filter(|choice| !theirs.contains(choice));
                    only.for_each(|choice| note(breaks, format!("{verb} takes {name} = {choice}")));
                }
            }
            (_, Some(after)) if after != before => note(true, format!("defines the type {name} differently")),
            // If it is gone, so is whatever used it.
            _ => {}
        }
    }
    for name in names_in_signature(old) {
        let [was_param, is_param] = [old, new].map(|own| own.params.iter().find(|param| param.name == name));
        match (old.lets.get(name), new.lets.get(name)) {
            (Some(before), Some(after)) if before != after => {
                note(true, format!("has `{name} = {after}` in place of `{before}`"));
            }
            (None, Some(after)) => note(true, format!("has `{name} = {after}`, which was free")),
            (None, None) if was_param.is_none() && is_param.is_some() => {
                note(true, format!("takes `{name}` as a parameter, which was free"));
            }
            (Some(before), None) if names_in_signature(new).contains(name) => {
                // Callers that leave an output to be made need something to tell its shape.
                let is_known = new.params.iter().any(|param| is_input_with(param, name));
                note(is_param.is_some() || !is_known, format!("no longer has `{name} = {before}`"));
            }
            _ => {}
        }
    }
    let mut sets = |[before, after]: [BTreeSet<String>; 2], gain_breaks: bool, [gain, loss]: [&str; 2]| {
        after.difference(&before).for_each(|item| note(gain_breaks, format!("{gain} {item}")));
        before.difference(&after).for_each(|item| note(!gain_breaks, format!("{loss} {item}")));
    };
    let both = [old, new];
    let conditions = |kernel: &Kernel| quoted(kernel.require.iter().flat_map(Expr::conjuncts));
    sets(both.map(conditions), true, ["now requires", "no longer requires"]);
    sets(both.map(|kernel| quoted(&kernel.aliases)), false, ["is also called", "is no longer called"]);
    sets(both.map(sharing), false, ["now lets", "no longer lets"]);
    if old.launch_tags != new.launch_tags {
        note(true, "has other launch tags".into());
    }
}

/// Whether `new` takes every argument that `old` does, with the same meaning.
fn takes_all(new: &Param, old: &Param) -> bool {
    let is_wider = match (&old.ty, &new.ty) {
        (Type::Buffer(old), Type::Buffer(new)) => {
            let mut widened = old.clone();
            widened.optional |= new.optional;
            widened.broadcast |= new.broadcast;
            widened == *new
        }
        // A caller may hold a choice by its position.
        (Type::Selector(Selector::Text(old)), Type::Selector(Selector::Text(new))) => new.starts_with(old),
        (old, new) => old == new,
    };
    is_wider && old.name == new.name && (old.default.is_none() || old.default == new.default)
}

fn is_input_with(param: &Param, dimension: &str) -> bool {
    let Type::Buffer(buffer) = &param.ty else { return false };
    let mut sizes = buffer.shape.iter().chain(&buffer.strides).flatten();
    buffer.access != Access::Out && sizes.any(|size| size.as_name() == Some(dimension))
}

/// The names that shapes, defaults and requirements depend on. Other `let` values only shape the launch.
fn names_in_signature(kernel: &Kernel) -> BTreeSet<&str> {
    let mut waiting = Vec::from_iter(&kernel.require);
    for param in &kernel.params {
        waiting.extend(&param.default);
        if let Type::Buffer(buffer) = &param.ty {
            waiting.extend(buffer.shape.iter().chain(&buffer.strides).flatten());
        }
    }
    let mut used = BTreeSet::new();
    while let Some(expr) = waiting.pop() {
        let new = expr.names().into_iter().filter(|name| used.insert(*name));
        waiting.extend(new.filter_map(|name| kernel.lets.get(name)));
    }
    used
}

/// The ways in which its buffers may share memory. Buffers that may overlap may also be the same.
fn sharing(kernel: &Kernel) -> BTreeSet<String> {
    let pairs = |table: &BTreeMap<String, Vec<String>>, how: &str| {
        let pairs = table.iter().flat_map(|(a, others)| others.iter().map(move |b| (a.min(b), a.max(b))));
        Vec::from_iter(pairs.map(|(a, b)| format!("`{a}` and `{b}` {how}")))
    };
    let same = [&kernel.in_place, &kernel.may_overlap].map(|table| pairs(table, "be the same"));
    same.into_iter().flatten().chain(pairs(&kernel.may_overlap, "overlap")).collect()
}

fn quoted(items: impl IntoIterator<Item: std::fmt::Display>) -> BTreeSet<String> {
    items.into_iter().map(|item| format!("`{item}`")).collect()
}
