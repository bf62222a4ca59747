//! Which of a kernel's images a device can run, and why not the others.

mod function;
mod judge;
mod step;

use std::fmt;

use crate::contract::ContractError;
use crate::model::Kernel;
use crate::plan::{KernelPlan, Scope, VariantPlan};
use crate::profile::Profile;
pub use function::{Coverage, Lack, Served};
use judge::{Judge, preference};
pub(crate) use judge::{check_architecture, check_features, check_target};

/// The verdict on each image of a kernel for one device, in the order that a launch tries them.
///
/// It displays as a table, one image a line.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Choice {
    /// The verdicts.
    pub verdicts: Vec<Verdict>,
    /// Each type variable and type of it for which the device has no variant.
    pub uncovered: Vec<(String, String)>,
}

/// A case of a variant that a device can run.
#[derive(Debug)]
pub struct Usable {
    /// The variant's position in its kernel.
    pub variant: usize,
    /// The case.
    pub plan: VariantPlan,
    /// The images that suit the device, best first, by position in the variant.
    pub images: Vec<(usize, Fit)>,
}

/// Whether one image of one variant suits a device.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Verdict {
    /// The variant's label.
    pub label: String,
    /// The positions of the variant in its kernel and of the code in that variant. A variant that
    /// this release cannot read has none.
    pub position: Option<(usize, usize)>,
    /// The image's target and format, as in `sm_90 cubin`.
    pub image: String,
    /// How it would be built, for the first types and `spec_over` values that it takes, or why it
    /// is passed over.
    pub outcome: Result<Fit, String>,
}

/// What follows from running some code on a device.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Fit {
    /// The work-group size, unless each call decides it.
    pub block: Option<[u32; 3]>,
    /// The specialization constants to set: each id with its value's bits.
    pub constants: Vec<(u32, u64)>,
    /// For each of the variant's libraries, the position of the image to link.
    pub libraries: Vec<usize>,
    /// The subgroup size to ask for.
    pub subgroup_size: Option<u32>,
    /// Whether guards remain that only a call can decide.
    pub guarded: bool,
}

impl Choice {
    /// Judges every image of `kernel` for `device`.
    pub fn new(kernel: &Kernel, device: &Profile) -> Result<Self, ContractError> {
        Ok(Self::with_plans(kernel, device)?.0)
    }

    /// The same, with all that the runtime needs to launch what fits.
    #[doc(hidden)]
    pub fn with_plans(
        kernel: &Kernel,
        device: &Profile,
    ) -> Result<(Self, Scope, Vec<Usable>), ContractError> {
        let KernelPlan { scope, variants } = KernelPlan::new(kernel, Some(device))?;
        let (mut verdicts, mut usable) = (Vec::new(), Vec::new());
        for (index, (variant, cases)) in kernel.variants.iter().zip(variants).enumerate() {
            let bar = cases.as_ref().err().map(|guard| format!("needs `{guard}`"));
            let cases = cases.unwrap_or_default().into_iter();
            let mut cases: Vec<_> =
                cases.map(|plan| Usable { variant: index, plan, images: Vec::new() }).collect();
            let mut images: Vec<_> = variant.code.iter().enumerate().collect();
            crate::sort::by_key(&mut images, |(_, code)| {
                preference(code, !variant.libraries.is_empty(), device)
            });
            for (position, code) in images {
                let outcome = check_target(code, device).and_then(|()| {
                    let outcomes = cases.iter_mut().map(|Usable { plan, images, .. }| {
                        let fit = Judge { scope: &scope, variant, plan, code, device }.fit();
                        fit.inspect(|fit| images.push((position, fit.clone())))
                    });
                    let best =
                        outcomes.reduce(|best, next| if best.is_err() && next.is_ok() { next } else { best });
                    best.unwrap_or_else(|| Err(bar.clone().unwrap_or_default()))
                });
                verdicts.push(Verdict {
                    label: variant.label.clone(),
                    position: Some((index, position)),
                    image: format!("{} {}", code.target, code.format),
                    outcome,
                });
            }
            usable.extend(cases.into_iter().filter(|case| !case.images.is_empty()));
        }
        verdicts.extend(kernel.foreign.iter().map(|variant| Verdict {
            label: variant.label.clone(),
            position: None,
            image: "unknown".into(),
            outcome: Err(format!("needs the feature `{}` of a later kernpak", variant.feature)),
        }));
        Ok((Self { verdicts, uncovered: uncovered(&scope, &usable) }, scope, usable))
    }

    /// The labels between which a launch must choose, because several variants fit and nothing
    /// says that they are interchangeable. Empty if there is no such doubt.
    pub fn ambiguous(&self, kernel: &Kernel) -> Vec<&str> {
        let is_distinct = |verdict: &&Verdict| {
            verdict
                .position
                .and_then(|(index, _)| kernel.variants.get(index))
                .is_some_and(|variant| variant.distinct)
        };
        let fitting = self.verdicts.iter().filter(|verdict| verdict.outcome.is_ok());
        let mut labels: Vec<_> = fitting.filter(is_distinct).map(|verdict| verdict.label.as_str()).collect();
        labels.dedup();
        if labels.len() > 1 { labels } else { Vec::new() }
    }
}

fn uncovered(scope: &Scope, usable: &[Usable]) -> Vec<(String, String)> {
    let mut uncovered = Vec::new();
    for (index, variable) in scope.types.variables.iter().enumerate() {
        let names = variable.choices.iter().map(|choice| scope.types.name_of(*choice));
        let missing = names.filter(|name| usable.iter().all(|case| case.plan.settings[index].value != *name));
        uncovered.extend(missing.map(|name| (variable.name.clone(), name)));
    }
    uncovered
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widest =
            |width: fn(&Verdict) -> usize| self.verdicts.iter().map(width).max().unwrap_or(0).min(80);
        let (labels, images) = (widest(|verdict| verdict.label.len()), widest(|verdict| verdict.image.len()));
        for (row, Verdict { label, image, outcome, .. }) in self.verdicts.iter().enumerate() {
            let outcome = outcome.as_ref().err().map_or("fits", String::as_str);
            write!(f, "{}  {label:labels$}  {image:images$}  {outcome}", if row == 0 { "" } else { "\n" })?;
        }
        Ok(())
    }
}
