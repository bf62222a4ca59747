//! What the calls of a kernel must meet on one device.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use kernpak_package::plan::{Setting, Usable};
use kernpak_package::{Backend, Choice, Expr, Fit, Kernel, Profile, Variant};

use crate::Error;

/// Shaders declare these, but no device that the runtime takes is without them.
const UNIVERSAL_FEATURES: [&str; 3] =
    ["DeviceGroup", "GroupNonUniform", "SPV_KHR_storage_buffer_storage_class"];

/// Something that one way to launch needs.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Demand {
    /// Of the arguments, as it is spelled.
    Guard(String),
    /// A size that the contract leaves open.
    Grid,
    Block,
    Label,
    /// What a target's profile only assumes.
    Device(String),
}

impl fmt::Display for Demand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Guard(text) | Self::Device(text) => text,
            Self::Grid => "a grid from the caller",
            Self::Block => "a block from the caller",
            Self::Label => "a variant's name from the caller",
        })
    }
}

/// All that one image of one case needs.
pub(super) type Demands = BTreeSet<Demand>;

/// A call that meets any of these gets a variant.
pub(super) type Ways = BTreeSet<Demands>;

pub(super) fn all_of<'a>(demands: impl IntoIterator<Item = &'a Demand>) -> String {
    Vec::from_iter(demands.into_iter().map(Demand::to_string)).join(" and ")
}

/// One of `old` whose calls `new` may not take. Guards are compared as text, so calls are known to be taken
/// only by a way that asks for no more.
pub(super) fn lost<'a>(old: &'a Ways, new: &Ways) -> Option<&'a Demands> {
    old.iter().find(|old| !new.iter().any(|new| new.is_subset(old)))
}

#[derive(Default)]
pub(super) struct Reach {
    /// For each way to set the type variables that the device has code for, as in `T = f16`.
    pub by_types: BTreeMap<String, Ways>,
    /// The guards that every call must meet.
    pub required: Demands,
    /// Each type variable and type of it with no code.
    pub uncovered: Vec<(String, String)>,
    /// The labels of which a launch must name one.
    pub ambiguous: Vec<String>,
    /// The public names of the first variant's globals, since that is the one that look-ups go to.
    pub globals: BTreeSet<String>,
}

impl Reach {
    /// For the calls of which `holds` tells, as far as it can, whether they meet a guard.
    pub fn new(
        kernel: &Kernel,
        device: &Profile,
        holds: &dyn Fn(&Expr) -> Option<bool>,
    ) -> Result<Self, Error> {
        let (choice, scope, cases) =
            Choice::with_plans(kernel, device).map_err(kernpak_package::Error::from)?;
        let required = scope.require.iter().filter(|own| own.is_open() && holds(&own.source) != Some(true));
        let globals = cases.first().into_iter().flat_map(|case| &kernel.variants[case.variant].globals);
        let mut reach = Self {
            by_types: BTreeMap::new(),
            required: required.map(|own| Demand::Guard(own.spelled())).collect(),
            ambiguous: choice.ambiguous(kernel).into_iter().map(String::from).collect(),
            uncovered: choice.uncovered,
            globals: globals.filter(|(name, symbol)| name != symbol).map(|(name, _)| name.clone()).collect(),
        };
        for case @ Usable { plan, images, .. } in &cases {
            let (types, values) = plan.settings.split_at(scope.types.variables.len());
            let fixed = values.iter().map(|Setting { name, value, .. }| {
                let guard = format!("{name} == {value}");
                (guard.parse().ok().and_then(|guard| holds(&guard)), format!("`{guard}`"))
            });
            let open = plan.open_guards(&scope).map(|own| (holds(&own.source), own.spelled()));
            let guards = Vec::from_iter(fixed.chain(open));
            if guards.iter().any(|(holds, _)| *holds == Some(false)) {
                continue;
            }
            let guards = guards.into_iter().filter(|(holds, _)| holds.is_none());
            let mut shared = Demands::from_iter(guards.map(|(_, text)| Demand::Guard(text)));
            shared.extend(plan.grid.is_none().then_some(Demand::Grid));
            shared.extend((!reach.ambiguous.is_empty()).then_some(Demand::Label));
            let ways = reach.by_types.entry(Setting::describe(types)).or_default();
            for (image, fit) in images {
                let mut demands = of_device(&kernel.variants[case.variant], *image, fit, device);
                let has_block = plan.block.is_some() || fit.block.is_some() || plan.grid_in_threads;
                demands.extend((!has_block).then_some(Demand::Block).into_iter().chain(shared.clone()));
                ways.insert(demands);
            }
        }
        Ok(reach)
    }

    /// Those for any types.
    pub fn ways(&self) -> Ways {
        self.by_types.values().flatten().cloned().collect()
    }
}

/// What an image needs that some devices of a target lack. A real device has been held to it already.
fn of_device(variant: &Variant, image: usize, fit: &Fit, device: &Profile) -> Demands {
    if device.name.is_some() || device.target.backend() == Backend::Cuda {
        return Demands::new();
    }
    let code = &variant.code[image];
    let libraries = variant.libraries.iter().zip(&fit.libraries).map(|(library, own)| &library.code[*own]);
    let features = libraries.chain([code]).flat_map(|code| &code.entry.needs.features);
    let features = features.filter(|name| !UNIVERSAL_FEATURES.contains(&name.as_str()));
    let subgroups = fit.subgroup_size.map(|size| format!("subgroups of {size}"));
    features.map(|name| format!("the feature {name}")).chain(subgroups).map(Demand::Device).collect()
}
