//! Which steps of a function a device can run.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};

use super::Choice;
use super::step::{Callee, Caller};
use crate::model::{Action, Backend, Body, Kernel, Launch};
use crate::plan::{BodyPlan, Formula, KernelPlan};
use crate::{Error, Package, Profile};

/// What becomes of the launches of a function that some call may reach on one device.
#[derive(Debug, Default)]
pub struct Coverage {
    /// Those that no call can make.
    pub lacking: Vec<Lack>,
    /// The others.
    pub served: Vec<Served>,
}

/// A step that the device cannot run.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Lack {
    pub step: usize,
    /// As in "step 2 (`matmul`)".
    pub title: String,
    /// The guards that the device leaves open.
    pub guards: Vec<Formula>,
    pub reason: String,
}

/// A step that the device can run, at least for some types.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Served {
    pub step: usize,
    /// The guards that the device leaves open.
    pub guards: Vec<Formula>,
    /// Each of the function's type variables and types of it that the step cannot take.
    pub uncovered: Vec<(String, String)>,
    /// The ways in which it may set its kernel's type variables, as in `T = f16`.
    pub types: BTreeSet<String>,
}

impl Coverage {
    /// For `function`, whose body that is, with the kernels and constants of `package`.
    pub fn new(package: &Package, function: &Kernel, body: &Body, device: &Profile) -> Result<Self, Error> {
        Self::judge(Caller { package, function, body }, device, true)
    }

    /// The same, but with only the lacks that every device of that description has. A Vulkan or Level Zero
    /// target fixes no limits, so those that its profile assumes rule nothing out.
    pub fn at_best(
        package: &Package,
        function: &Kernel,
        body: &Body,
        device: &Profile,
    ) -> Result<Self, Error> {
        let has_limits = device.name.is_some() || device.target.backend() == Backend::Cuda;
        Self::judge(Caller { package, function, body }, device, has_limits)
    }

    fn judge(caller: Caller<'_>, device: &Profile, has_limits: bool) -> Result<Self, Error> {
        let Caller { package, function, body } = caller;
        package.check_steps(function)?;
        let is_limit = |name: &&str| name.starts_with("device.") && *name != "device.compute_capability";
        let is_open = |guard: &&Formula| guard.is_open() || !has_limits && guard.names().iter().any(is_limit);
        let (mut coverage, mut callees) = (Self::default(), HashMap::new());
        let plan = BodyPlan::new(function, body, Some(device))?;
        for (step, (own, plan)) in body.steps.iter().zip(&plan.steps).enumerate() {
            let Action::Launch(launch) = &own.action else { continue };
            if plan.guards.iter().any(|guard| guard.is_false() && !is_open(&guard)) {
                continue;
            }
            let guards = plan.guards.iter().filter(is_open).cloned().collect();
            let callee = match callees.entry((&launch.kernel, &launch.variant)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(callee(package.callee(launch)?, device, has_limits)?),
            };
            match caller.judge(launch, plan, callee)? {
                Ok((uncovered, types)) => coverage.served.push(Served { step, guards, uncovered, types }),
                Err(reason) => {
                    let title = format!("step {} (`{}`)", step + 1, launch.kernel);
                    coverage.lacking.push(Lack { step, title, guards, reason });
                }
            }
        }
        Ok(coverage)
    }

    /// The first step that every call reaches and none can run.
    pub fn obstacle(&self) -> Option<&Lack> {
        self.lacking.iter().find(|lack| lack.guards.is_empty())
    }

    /// Each of the function's type variables and types of it that a step with no guard cannot take.
    pub fn uncovered(&self) -> Vec<(String, String)> {
        let certain = self.served.iter().filter(|step| step.guards.is_empty());
        BTreeSet::from_iter(certain.flat_map(|step| step.uncovered.iter().cloned())).into_iter().collect()
    }
}

fn callee(kernel: Kernel, device: &Profile, has_limits: bool) -> Result<Callee, Error> {
    if has_limits {
        let (choice, scope, usable) = Choice::with_plans(&kernel, device)?;
        let ambiguous = choice.ambiguous(&kernel).into_iter().map(String::from).collect();
        return Ok(Callee::new(&scope, usable.iter().map(|case| &case.plan), ambiguous, kernel));
    }
    let KernelPlan { scope, variants } = KernelPlan::new(&kernel, None)?;
    let runs = |code: &[crate::Code]| code.iter().any(|code| device.runs(code.format, code.target));
    let fitting = kernel.variants.iter().zip(&variants).filter(|(variant, _)| {
        runs(&variant.code) && variant.libraries.iter().all(|library| runs(&library.code))
    });
    let cases = Vec::from_iter(fitting.flat_map(|(_, cases)| cases.iter().flatten()));
    Ok(Callee::new(&scope, cases, Vec::new(), kernel))
}

impl Package {
    /// The kernel of a step, with only the variants that the step may take.
    #[doc(hidden)]
    pub fn callee(&self, launch: &Launch) -> Result<Kernel, Error> {
        let mut kernel = self.kernel(&launch.kernel)?;
        kernel.variants.retain(|own| launch.variant.as_ref().is_none_or(|label| own.label == *label));
        Ok(kernel)
    }

    /// The [callees](Self::callee) that every call of `function` launches on `device`, or on any. This is
    /// the part of [`Coverage`] that is small enough for the runtime.
    #[doc(hidden)]
    pub fn certain_callees(
        &self,
        function: &Kernel,
        body: &Body,
        device: Option<&Profile>,
    ) -> Result<Vec<Kernel>, Error> {
        let (mut seen, mut kernels) = (Vec::new(), Vec::new());
        for (step, plan) in body.steps.iter().zip(&BodyPlan::new(function, body, device)?.steps) {
            if let Action::Launch(launch) = &step.action
                && plan.guards.iter().all(|guard| !guard.is_open() && !guard.is_false())
                && !seen.contains(&(&launch.kernel, &launch.variant))
            {
                seen.push((&launch.kernel, &launch.variant));
                kernels.push(self.callee(launch)?);
            }
        }
        Ok(kernels)
    }
}
