//! Joins kernels of one name: their variants by label, and the images of each variant.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use kernpak_package::{Code, Expr, Kernel, Target, Variant};

use super::Conflict;
use super::order::interleave;
use crate::error::list;

/// Each variant of one label, with the position of its kernel.
type Labelled<'a> = BTreeMap<&'a str, Vec<(usize, &'a Variant)>>;

pub(super) fn join(all: &[&Kernel], conflicts: &mut Vec<Conflict>) -> Kernel {
    let mut joined = all[0].clone();
    for (position, other) in all.iter().enumerate() {
        conflicts.extend(difference(all[0], other).map(|cause| Conflict { between: [0, position], cause }));
    }
    if !conflicts.is_empty() {
        return joined;
    }
    let mut labelled = Labelled::new();
    for (position, kernel) in all.iter().enumerate() {
        kernel.variants.iter().for_each(|own| labelled.entry(&own.label).or_default().push((position, own)));
    }
    let mut variants: BTreeMap<_, _> =
        labelled.iter().map(|(label, same)| (*label, join_variants(same, conflicts))).collect();
    find_rivals(&labelled, conflicts);
    let orders = Vec::from_iter(all.iter().map(|own| own.variants.iter().map(|own| &*own.label).collect()));
    match interleave(&orders, |label| rank(&variants[label])) {
        Some(order) => joined.variants = order.iter().filter_map(|label| variants.remove(label)).collect(),
        None => {
            let disagree =
                |[a, b]: &[usize; 2]| interleave(&[*a, *b].map(|own| orders[own].clone()), |_| ()).is_none();
            let between = (0..all.len()).flat_map(|b| (0..b).map(move |a| [a, b])).find(disagree);
            let cause = "they prefer its variants in different orders".into();
            conflicts.push(Conflict { between: between.unwrap_or([0, 1]), cause });
        }
    }
    let mut aliases = Vec::from_iter(all.iter().map(|own| &own.aliases));
    aliases.sort();
    joined.aliases.clear();
    for alias in aliases.into_iter().flatten() {
        joined.aliases.extend((!joined.aliases.contains(alias)).then(|| alias.clone()));
    }
    // The builder refuses these by name, which is better than losing them.
    joined.foreign = all.iter().flat_map(|own| own.foreign.clone()).collect();
    joined
}

/// As among bare images: machine code before what must be compiled, and the newest target first.
pub(crate) fn merit(code: &Code) -> (bool, Target) {
    (code.format.is_native(), code.target)
}

/// Among equals, the one that asks for more goes first, or the other would take all its calls.
fn rank(variant: &Variant) -> impl Ord + Copy + use<> {
    let backend = variant.code.first().map(|code| code.target.backend());
    let guards = variant.when.iter().flat_map(Expr::conjuncts).count() + variant.spec_over.len();
    let needs = variant.code.iter().map(|Code { entry, .. }| {
        entry.needs.features.len() + usize::from(variant.subgroup_size.or(entry.subgroup_size).is_some())
    });
    (backend, Reverse((variant.code.iter().map(merit).max(), guards, needs.max())))
}

/// The keys, as a manifest spells them, whose fields differ.
macro_rules! differing {
    ($a:expr, $b:expr, $($field:ident $key:literal),*) => {
        Vec::from_iter([$(($a.$field != $b.$field, $key)),*].into_iter().filter(|own| own.0).map(|own| own.1))
    };
}

fn difference(a: &Kernel, b: &Kernel) -> Option<String> {
    if a.params != b.params {
        let [a, b] = [a, b].map(|own| Vec::from_iter(own.params.iter().map(ToString::to_string)).join(", "));
        return Some(format!("one takes ({a}) and the other ({b})"));
    }
    let keys = differing!(a, b, types "types", lets "let", require "require", in_place "in_place",
        may_overlap "may_overlap", launch_tags "launch_tags", body "steps");
    (!keys.is_empty()).then(|| format!("they differ in {}", list(keys)))
}

fn without_code(variant: &Variant) -> Variant {
    let mut bare = variant.clone();
    bare.code.clear();
    bare.libraries.iter_mut().for_each(|library| library.code.clear());
    bare
}

fn join_variants(same: &[(usize, &Variant)], conflicts: &mut Vec<Conflict>) -> Variant {
    let (first, mut joined) = (same[0], without_code(same[0].1));
    let name = format!("variant `{}`", joined.label);
    let backend = |variant: &Variant| variant.code.first().map(|code| code.target.backend());
    for (position, variant) in same {
        let other = without_code(variant);
        let cause = if backend(variant) != backend(first.1) {
            format!("{name} is for another back end in each; give one another `label`")
        } else if other != joined {
            let keys = differing!(joined, other, libraries "link", source "source", globals "globals",
                slots "slots", args "args", lets "let", when "when", grid "grid", block "block",
                shared "shared", cluster "cluster", cooperative "cooperative", dependent "dependent",
                spec "spec", spec_over "spec_over", subgroup_size "subgroup_size", effects "effects",
                distinct "distinct");
            format!("{name} differs in {}", list(keys))
        } else {
            continue;
        };
        conflicts.push(Conflict { between: [first.0, *position], cause });
        return first.1.clone();
    }
    let lists = Vec::from_iter(same.iter().map(|(position, own)| (*position, &own.code[..])));
    joined.code = join_code(&name, &lists, conflicts);
    for (index, library) in joined.libraries.iter_mut().enumerate() {
        let lists =
            Vec::from_iter(same.iter().map(|(position, own)| (*position, &own.libraries[index].code[..])));
        library.code = join_code(&format!("the library `{}` of {name}", library.name), &lists, conflicts);
    }
    joined
}

/// The images of one compilation, of which each input has some. Two for one target must come together in some input.
pub(super) fn join_code(what: &str, lists: &[(usize, &[Code])], conflicts: &mut Vec<Conflict>) -> Vec<Code> {
    let mut all = Vec::<(usize, &Code)>::new();
    for (position, code) in
        lists.iter().flat_map(|(position, list)| list.iter().map(|code| (*position, code)))
    {
        if all.iter().any(|(_, known)| *known == code) {
            continue;
        }
        let is_rival = |known: &Code| {
            (known.target, known.format) == (code.target, code.format)
                && !lists.iter().any(|(_, list)| list.contains(known) && list.contains(code))
        };
        if let Some((first, _)) = all.iter().find(|(_, known)| is_rival(known)) {
            let cause = format!("{what} has another {} {} in each", code.target, code.format);
            conflicts.push(Conflict { between: [*first, position], cause });
        }
        all.push((position, code));
    }
    all.sort_by_key(|(_, code)| (code.format, code.target, code.image));
    let place = |code: &Code| all.iter().position(|(_, known)| *known == code);
    let orders = Vec::from_iter(lists.iter().map(|(_, list)| list.iter().filter_map(place).collect()));
    // A device sorts images for itself, so inputs that disagree on their order do not conflict.
    let order = interleave(&orders, |place| place).unwrap_or_else(|| (0..all.len()).collect());
    order.into_iter().map(|place| all[place].1.clone()).collect()
}

/// Two variants that take the same calls on the same devices need an input that puts one first.
fn find_rivals(labelled: &Labelled<'_>, conflicts: &mut Vec<Conflict>) {
    let mut seen = HashMap::<String, Vec<(usize, &Variant)>>::new();
    for &(position, variant) in labelled.values().flatten() {
        let Variant { label, when, lets, spec_over, subgroup_size, .. } = variant;
        let is_rival = |other: &Variant| {
            let meet =
                |(own, _): &(usize, &Variant)| labelled[&*other.label].iter().any(|(its, _)| its == own);
            !(variant.distinct && other.distinct || labelled[&**label].iter().any(meet))
        };
        let mut rival = None;
        for Code { target, format, entry, .. } in &variant.code {
            let demands = (target, format, &entry.needs.features, entry.subgroup_size, subgroup_size);
            let alike = seen.entry(format!("{demands:?} {when:?} {lets:?} {spec_over:?}")).or_default();
            rival = rival.or_else(|| Some((*alike.iter().find(|(_, other)| is_rival(other))?, target)));
            alike.push((position, variant));
        }
        conflicts.extend(rival.map(|((first, other), target)| Conflict {
            between: [first, position],
            cause: format!(
                "nothing says whether {target} should take variant `{}` or `{label}`",
                other.label
            ),
        }));
    }
}
