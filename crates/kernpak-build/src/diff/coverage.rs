//! Changes to the devices and types that something runs with.

use std::collections::{BTreeMap, BTreeSet};

use kernpak_package::{Code, Kernel, Package, Profile};

use super::reach::{self, Demand, Demands, Reach, Ways};
use super::steps::{self, Limits};
use super::{Notes, old_calls};
use crate::Error;

/// A kernel or a function, and its package.
type Release<'a> = (&'a Kernel, &'a Package);

/// Whether it breaks, and the words before and after the devices that it holds on.
pub(super) type Finding = (bool, &'static str, String);

pub(super) fn compare(
    releases: [Release<'_>; 2],
    devices: &[Profile],
    notes: &mut Notes,
) -> Result<(), Error> {
    let mut findings = Vec::new();
    for device in devices {
        findings.extend(compare_on(releases, device)?.into_iter().map(|finding| (finding, device)));
    }
    report(findings, notes);
    Ok(())
}

fn compare_on(
    releases @ [(old, _), (new, _)]: [Release<'_>; 2],
    device: &Profile,
) -> Result<BTreeSet<Finding>, Error> {
    let [before, after] = releases.map(|release| examine(release, old, device));
    let ((before, old_limits), (after, new_limits)) = (before?, after?);
    let (ran, runs) = (!before.by_types.is_empty(), !after.by_types.is_empty());
    if !(ran && runs) {
        return Ok(presence(ran, runs).into_iter().collect());
    }
    // Types can be matched up only between kernels with the same variables.
    let by_type = old.body.is_none() && new.body.is_none() && old.types.keys().eq(new.types.keys());
    let compare = |before: &Reach, after: &Reach| match by_type {
        true => compare_types(before, after),
        false => Vec::from_iter(compare_ways(&before.ways(), &after.ways(), String::new())),
    };
    let mut findings = BTreeSet::new();
    if !by_type {
        findings.extend(steps::compare([&old_limits, &new_limits], [old, new]));
    }
    if before.ambiguous.is_empty() {
        findings.extend(compare(&before, &after));
    }
    for label in &before.ambiguous {
        let [before, after] = [old, new].map(|kernel| {
            let mut named = kernel.clone();
            named.variants.retain(|variant| variant.label == *label);
            Reach::new(&named, device, &|guard| old_calls::holds(guard, kernel, old))
        });
        let (before, after) = (before?, after?);
        let gone = presence(!before.by_types.is_empty(), !after.by_types.is_empty());
        let found = gone.map_or_else(|| compare(&before, &after), |gone| vec![gone]).into_iter();
        findings.extend(found.map(|(breaks, verb, rest)| (breaks, verb, format!(" as `{label}`{rest}"))));
    }
    let is_size = |demand: &Demand| matches!(demand, Demand::Grid | Demand::Block);
    if new.body.is_some() && before.ways().iter().flatten().any(is_size) {
        findings.insert((true, "no longer runs", " with sizes from the caller".into()));
    }
    let globals = before.globals.difference(&after.globals);
    findings.extend(globals.map(|name| (true, "loses a global", format!(": `{name}`"))));
    Ok(findings)
}

/// For the calls that `old` takes.
fn examine((kernel, package): Release<'_>, old: &Kernel, device: &Profile) -> Result<(Reach, Limits), Error> {
    let Some(body) = &kernel.body else {
        let reach = Reach::new(kernel, device, &|guard| old_calls::holds(guard, kernel, old))?;
        let limits = Limits::of_kernel(kernel, &reach);
        return Ok((reach, limits));
    };
    let limits = Limits::of_function(package, kernel, body, device)?;
    let by_types = limits.iter().map(|_| (String::new(), [Demands::new()].into())).collect();
    Ok((Reach { by_types, ..Reach::default() }, limits.unwrap_or_default()))
}

pub(super) fn compare_code(old: &[Code], new: &[Code], devices: &[Profile], notes: &mut Notes) {
    let finding = |device: &Profile| {
        let runs = |code: &[Code]| code.iter().any(|code| device.runs(code.format, code.target));
        presence(runs(old), runs(new))
    };
    report(devices.iter().filter_map(|device| Some((finding(device)?, device))).collect(), notes);
}

fn presence(ran: bool, runs: bool) -> Option<Finding> {
    (ran != runs).then(|| (ran, if ran { "no longer runs" } else { "now runs" }, String::new()))
}

fn compare_types(before: &Reach, after: &Reach) -> Vec<Finding> {
    let (before, after) = (&before.by_types, &after.by_types);
    let finding = |types: &String| {
        let with = if types.is_empty() { String::new() } else { format!(" with {types}") };
        let (Some(old), Some(new)) = (before.get(types), after.get(types)) else {
            let (breaks, verb, _) = presence(before.contains_key(types), after.contains_key(types))?;
            return Some((breaks, verb, with));
        };
        compare_ways(old, new, with)
    };
    BTreeSet::from_iter(before.keys().chain(after.keys())).into_iter().filter_map(finding).collect()
}

fn compare_ways(old: &Ways, new: &Ways, with: String) -> Option<Finding> {
    let lost = reach::lost(old, new)?;
    let is_guard = |demand: &&Demand| matches!(demand, Demand::Guard(_));
    let extras = new.iter().map(|way| Vec::from_iter(way.difference(lost)));
    let extra = extras.filter(|extra| !extra.iter().any(is_guard)).min_by_key(Vec::len);
    let guards = reach::all_of(lost.iter().filter(is_guard));
    let when = if guards.is_empty() { guards } else { format!(" when {guards}") };
    Some(match extra {
        Some(extra) => (true, "no longer runs", format!("{with}{when} without {}", reach::all_of(extra))),
        None if when.is_empty() => (true, "no longer has a variant without guards", with),
        None => (true, "may no longer run", with + &when),
    })
}

fn report(findings: Vec<(Finding, &Profile)>, notes: &mut Notes) {
    let mut devices = BTreeMap::<_, Vec<_>>::new();
    for (finding, device) in findings {
        devices.entry(finding).or_default().push(device.to_string());
    }
    for ((breaks, verb, rest), devices) in devices.into_iter().rev() {
        notes.add("coverage", breaks, format!("{verb} on {}{rest}", devices.join(", ")));
    }
}
