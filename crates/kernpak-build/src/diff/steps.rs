//! Changes to the calls that a function's steps take on one device.

use std::collections::BTreeSet;

use kernpak_package::plan::{Coverage, Formula};
use kernpak_package::{Action, Body, Expr, Grid, Kernel, Package, Profile, TypeDef};

use super::coverage::Finding;
use super::old_calls;
use super::reach::{self, Demand, Demands, Reach, Ways};
use crate::Error;

/// A type variable, and a type of it.
type Typed = (String, String);

/// The calls that fail although the device runs others. A kernel counts as a function of one step.
#[derive(Default)]
pub(super) struct Limits {
    gaps: Vec<Gap>,
    launches: Vec<Launched>,
}

/// No call that meets those guards, and has that type if there is one, can run.
struct Gap {
    guards: Vec<Formula>,
    typed: Option<Typed>,
}

/// A step whose kernel takes only some calls.
struct Launched {
    guards: Vec<Formula>,
    kernel: String,
    ways: Ways,
}

impl Limits {
    pub fn of_kernel(kernel: &Kernel, reach: &Reach) -> Self {
        let gap = |typed: &Typed| Gap { guards: Vec::new(), typed: Some(typed.clone()) };
        let launched =
            |ways: &Ways| Launched { guards: Vec::new(), kernel: kernel.name.clone(), ways: ways.clone() };
        Self {
            gaps: reach.uncovered.iter().map(gap).collect(),
            launches: reach.by_types.values().map(launched).collect(),
        }
    }

    /// `None` if the device cannot run it at all.
    pub fn of_function(
        package: &Package,
        function: &Kernel,
        body: &Body,
        device: &Profile,
    ) -> Result<Option<Self>, Error> {
        let coverage = Coverage::new(package, function, body, device)?;
        if coverage.obstacle().is_some() {
            return Ok(None);
        }
        let gaps = coverage.lacking.into_iter().map(|lack| Gap { guards: lack.guards, typed: None });
        let mut limits = Self { gaps: gaps.collect(), launches: Vec::new() };
        let required = Vec::from_iter(function.require.iter().flat_map(Expr::conjuncts));
        for step in coverage.served {
            let gap = |typed| Gap { guards: step.guards.clone(), typed: Some(typed) };
            limits.gaps.extend(step.uncovered.into_iter().map(gap));
            let Action::Launch(launch) = &body.steps[step.step].action else { continue };
            let callee = package.callee(launch)?;
            let holds = |guard: &Expr| {
                let mut met = step.guards.iter().map(|own| &own.source).chain(&required);
                let is_met = || met.any(|own| own == guard).then_some(true);
                old_calls::holds_in_step(guard, launch, &callee, function).or_else(is_met)
            };
            let reach = Reach::new(&callee, device, &holds)?;
            let is_open = |demand: &&Demand| match demand {
                Demand::Grid => launch.grid.is_none(),
                Demand::Block => launch.block.is_none() && !matches!(launch.grid, Some(Grid::Threads(_))),
                _ => true,
            };
            for types in &step.types {
                let ways = reach.by_types.get(types).into_iter().flatten();
                let ways =
                    ways.map(|way| way.iter().filter(is_open).chain(&reach.required).cloned().collect());
                let (ways, kernel) = (Ways::from_iter(ways), launch.kernel.clone());
                if !ways.contains(&Demands::new()) {
                    limits.launches.push(Launched { guards: step.guards.clone(), kernel, ways });
                }
            }
        }
        Ok(Some(limits))
    }
}

pub(super) fn compare([before, after]: [&Limits; 2], [old, new]: [&Kernel; 2]) -> BTreeSet<Finding> {
    let calls = Calls { old, new };
    let mut findings = BTreeSet::new();
    for (ours, theirs, breaks, verb) in
        [(after, before, true, "no longer runs"), (before, after, false, "now runs")]
    {
        for gap in ours.gaps.iter().filter(|gap| !calls.is_within(gap, &theirs.gaps)) {
            let with = gap.typed.as_ref().map(|(variable, name)| format!(" with {variable} = {name}"));
            let when = when(&calls.left(&gap.guards, gap.typed.as_ref()).unwrap_or_default());
            findings.insert((breaks, verb, with.unwrap_or_default() + &when));
        }
    }
    for step in after.launches.iter().filter(|_| new.body.is_some()) {
        let Some(guards) = calls.left(&step.guards, None) else { continue };
        let asked_as_much = |earlier: &Launched| {
            calls.left(&earlier.guards, None).is_some_and(|own| own.is_subset(&guards))
                && reach::lost(&earlier.ways, &step.ways).is_none()
        };
        let failed = Gap { guards: step.guards.clone(), typed: None };
        if !before.launches.iter().any(asked_as_much) && !calls.is_within(&failed, &before.gaps) {
            let least = step.ways.iter().min_by_key(|way| way.len());
            let needs = least.map_or("other arguments".into(), reach::all_of);
            let rest = format!("{}, since `{}` needs {needs}", when(&guards), step.kernel);
            findings.insert((true, "may no longer run", rest));
        }
    }
    findings
}

fn when(guards: &Demands) -> String {
    if guards.is_empty() { String::new() } else { format!(" when {}", reach::all_of(guards)) }
}

/// The calls that both releases' signatures take.
struct Calls<'a> {
    old: &'a Kernel,
    new: &'a Kernel,
}

impl Calls<'_> {
    /// The guards that stay open for those with that type. `None` if none of them meets the guards.
    fn left(&self, guards: &[Formula], typed: Option<&Typed>) -> Option<Demands> {
        let mut left = Demands::new();
        for guard in guards {
            match old_calls::holds_with(&guard.source, self.new, self.old, typed) {
                Some(false) => return None,
                Some(true) => {}
                None => _ = left.insert(Demand::Guard(guard.spelled())),
            }
        }
        Some(left)
    }

    /// Whether each that falls into `gap` is known to fall into one of `others`.
    fn is_within(&self, gap: &Gap, others: &[Gap]) -> bool {
        let is_within = |typed: Option<&Typed>| {
            let Some(guards) = self.left(&gap.guards, typed) else { return true };
            let mut others =
                others.iter().filter(|other| other.typed.is_none() || other.typed.as_ref() == typed);
            others.any(|other| self.left(&other.guards, typed).is_some_and(|own| own.is_subset(&guards)))
        };
        let is_within_for = |variable: &String| self.types(variable).all(|typed| is_within(Some(&typed)));
        match &gap.typed {
            Some(typed) => self.types(&typed.0).all(|own| own != *typed) || is_within(Some(typed)),
            None => {
                let mut variables = self.old.types.keys().filter(|own| self.types(own).next().is_some());
                is_within(None) || variables.any(is_within_for)
            }
        }
    }

    fn types<'a>(&'a self, variable: &'a String) -> impl Iterator<Item = Typed> + 'a {
        let [old, new] = [self.old, self.new].map(|kernel| match kernel.types.get(variable) {
            Some(TypeDef::OneOf(choices)) => &choices[..],
            _ => &[],
        });
        old.iter().filter(|own| new.contains(own)).map(|own| (variable.clone(), own.to_string()))
    }
}
