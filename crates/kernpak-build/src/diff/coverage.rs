//! Changes to the devices and types that something runs with.

use std::collections::{BTreeMap, BTreeSet};

use kernpak_package::plan::{BodyPlan, Formula, Setting};
use kernpak_package::{Action, Choice, Code, ContractError, Kernel, Profile};

use super::{Notes, old_calls};
use crate::Error;

/// A kernel, and all those of its package.
type Release<'a> = (&'a Kernel, &'a BTreeMap<String, Kernel>);

/// The guards that a call must meet to get one case of a variant.
type Guards = BTreeSet<String>;

/// For each way to set the type variables that a device has code for, as in `T = f16`, the guards of each case.
type Reach = BTreeMap<String, BTreeSet<Guards>>;

/// Whether it breaks, and the words before and after the devices that it holds on.
type Finding = (bool, &'static str, String);

pub(super) fn compare(
    [old, new]: [Release<'_>; 2],
    devices: &[Profile],
    notes: &mut Notes,
) -> Result<(), Error> {
    // Types can be matched up only between kernels with the same variables.
    let by_type = old.0.body.is_none() && new.0.body.is_none() && old.0.types.keys().eq(new.0.types.keys());
    let mut findings = Vec::new();
    for device in devices {
        let reach = |release| reach(release, old.0, device).map_err(kernpak_package::Error::from);
        let (before, after) = (reach(old)?, reach(new)?);
        let found = match presence(!before.is_empty(), !after.is_empty()) {
            Some(finding) => vec![finding],
            None if by_type => compare_types(&before, &after),
            None => Vec::new(),
        };
        findings.extend(found.into_iter().map(|finding| (finding, device)));
    }
    report(findings, notes);
    Ok(())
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
    let finding = |types: &String| {
        let with = if types.is_empty() { String::new() } else { format!(" with {types}") };
        let (Some(old), Some(new)) = (before.get(types), after.get(types)) else {
            let (breaks, verb, _) = presence(before.contains_key(types), after.contains_key(types))?;
            return Some((breaks, verb, with));
        };
        // Guards are compared as text, so calls are known to be taken only by a case that asks for no more.
        let lost = old.iter().find(|old| !new.iter().any(|new| new.is_subset(old)))?;
        let when = Vec::from_iter(lost.iter().map(String::as_str)).join(" and ");
        Some(if when.is_empty() {
            (true, "no longer has a variant without guards", with)
        } else {
            (true, "may no longer run", format!("{with} when {when}"))
        })
    };
    BTreeSet::from_iter(before.keys().chain(after.keys())).into_iter().filter_map(finding).collect()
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

/// For the calls that `old` takes.
fn reach((kernel, all): Release<'_>, old: &Kernel, device: &Profile) -> Result<Reach, ContractError> {
    let mut reach = Reach::new();
    if kernel.body.is_some() {
        reach.extend(has_kernels(kernel, all, device)?.then(Default::default));
        return Ok(reach);
    }
    let (_, scope, cases) = Choice::with_plans(kernel, device)?;
    for plan in cases.iter().map(|case| &case.plan) {
        let (types, values) = plan.settings.split_at(scope.types.variables.len());
        let open = plan.guards[plan.settings.len()..]
            .iter()
            .filter(|guard| guard.program.as_constant().is_none())
            .filter(|guard| scope.require.iter().all(|met| met.program != guard.program));
        let fixed = values.iter().map(|own| {
            let (name, value) = (&own.name, &own.value);
            let guard = format!("{name} == {value}");
            (guard.parse().ok().and_then(|guard| old_calls::holds(&guard, kernel, old)), format!("`{guard}`"))
        });
        let open = open.map(|own| (old_calls::holds(&own.source, kernel, old), spell(own)));
        let guards = Vec::from_iter(fixed.chain(open));
        if guards.iter().any(|(holds, _)| *holds == Some(false)) {
            continue;
        }
        let guards = guards.into_iter().filter(|(holds, _)| holds.is_none()).map(|(_, text)| text).collect();
        reach.entry(Setting::describe(types)).or_default().insert(guards);
    }
    Ok(reach)
}

fn spell(Formula { source, lets, .. }: &Formula) -> String {
    lets.iter().fold(format!("`{source}`"), |text, (name, value)| format!("{text} ({name} = {value})"))
}

/// Whether the device has a variant for each launch that every call of a function reaches.
fn has_kernels(
    function: &Kernel,
    all: &BTreeMap<String, Kernel>,
    device: &Profile,
) -> Result<bool, ContractError> {
    let Some(body) = &function.body else { return Ok(true) };
    for (step, plan) in body.steps.iter().zip(&BodyPlan::new(function, body, Some(device))?.steps) {
        let is_reached =
            plan.guards.iter().all(|guard| guard.program.as_constant().is_some_and(|own| own != 0));
        let (Action::Launch(launch), true) = (&step.action, is_reached) else { continue };
        let Some(kernel) = all.get(&launch.kernel) else { return Ok(false) };
        let verdicts = Choice::new(kernel, device)?.verdicts;
        let mut fitting = verdicts.iter().filter(|verdict| verdict.outcome.is_ok());
        if !fitting.any(|verdict| launch.variant.as_ref().is_none_or(|label| *label == verdict.label)) {
            return Ok(false);
        }
    }
    Ok(true)
}
