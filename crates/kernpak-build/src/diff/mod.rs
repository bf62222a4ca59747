//! What changed between two releases of a package, and whether it breaks callers.

mod coverage;
mod old_calls;
mod reach;
mod signature;
mod steps;

use std::collections::{BTreeMap, BTreeSet};

use kernpak_package::micro::Microkernel;
use kernpak_package::{Array, Backend, Code, Kernel, Package, Portability, Profile, Sm, Target};

use crate::{Error, gpus, prune};

/// One difference between two packages.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// `kernel`, `function`, `constant` or `microkernel`.
    pub kind: &'static str,
    /// Its name.
    pub name: String,
    /// `added`, `removed`, `signature`, `coverage` or `contents`.
    pub aspect: &'static str,
    /// What happened to it, as in "no longer runs on sm_80".
    pub detail: String,
    /// Whether something that worked with the old package can fail, or mean something else, with the new.
    pub breaks: bool,
}

/// Compares two packages. None of their code is read.
///
/// Coverage is compared on `devices`. With none, it is compared on every target that either package has code
/// for and, since PTX and cubins reach beyond their own, on those of the well-known GPUs.
pub fn diff(old: &Package, new: &Package, devices: &[Profile]) -> Result<Vec<Change>, Error> {
    let packages = [old, new];
    let (old, new) = (Records::read(old)?, Records::read(new)?);
    let devices = if devices.is_empty() { usual_devices([&old, &new]) } else { devices.to_vec() };
    let mut changes = Vec::new();
    let kind = |kernel: &Kernel| if kernel.body.is_some() { "function" } else { "kernel" };
    compare(&old.kernels, &new.kernels, kind, &mut changes, |before, after, notes| {
        // A function's coverage follows that of its kernels, so it can change by itself.
        let is_same = |name: &str| old.kernels.get(name) == new.kernels.get(name);
        let mut steps = before.body.iter().flat_map(|body| &body.steps);
        if before != after || !steps.all(|step| is_same(step.action.name())) {
            signature::compare(before, after, notes);
            coverage::compare([(before, packages[0]), (after, packages[1])], &devices, notes)?;
        }
        if notes.0.is_empty() && before != after {
            notes.add("contents", false, "has other code or is launched differently");
        }
        Ok(())
    })?;
    compare(
        &old.constants,
        &new.constants,
        |_| "constant",
        &mut changes,
        |before, after, notes| {
            if (before.dtype, &before.shape) != (after.dtype, &after.shape) {
                notes.add("signature", true, format!("was {before} and is {after}"));
            } else if before != after {
                notes.add("contents", false, "has other values");
            }
            Ok(())
        },
    )?;
    compare(
        &old.microkernels,
        &new.microkernels,
        |_| "microkernel",
        &mut changes,
        |before, after, notes| {
            if before.interface != after.interface {
                notes.add("signature", true, "has another interface");
            }
            coverage::compare_code(&before.code, &after.code, &devices, notes);
            if notes.0.is_empty() && before != after {
                notes.add("contents", false, "has other code or requirements");
            }
            Ok(())
        },
    )?;
    Ok(changes)
}

struct Records {
    kernels: BTreeMap<String, Kernel>,
    constants: BTreeMap<String, Array>,
    microkernels: BTreeMap<String, Microkernel>,
}

impl Records {
    fn read(package: &Package) -> Result<Self, kernpak_package::Error> {
        let constants = package.constant_names()?.into_iter();
        Ok(Self {
            kernels: package.all_kernels()?.into_iter().map(|own| (own.name.clone(), own)).collect(),
            constants: (constants.map(|name| package.constant(&name).map(|own| (name, own))))
                .collect::<Result<_, _>>()?,
            microkernels: package
                .all_microkernels()?
                .into_iter()
                .map(|own| (own.name.clone(), own))
                .collect(),
        })
    }

    fn code(&self) -> impl Iterator<Item = &Code> {
        prune::all_code(self.kernels.values(), self.microkernels.values())
    }
}

fn usual_devices(packages: [&Records; 2]) -> Vec<Profile> {
    let device = |code: &Code| match code.target {
        Target::Cuda(sm) => Target::Cuda(Sm { portability: Portability::Forward, ..sm }),
        target => target,
    };
    let mut targets = BTreeSet::from_iter(packages.into_iter().flat_map(Records::code).map(device));
    if targets.iter().any(|target| target.backend() == Backend::Cuda) {
        targets.extend(gpus::architectures());
    }
    targets.into_iter().map(|target| Profile::of_target(target, None)).collect()
}

/// The changes to one thing: each aspect, whether it breaks, and the detail.
#[derive(Default)]
struct Notes(Vec<(&'static str, bool, String)>);

impl Notes {
    fn add(&mut self, aspect: &'static str, breaks: bool, detail: impl Into<String>) {
        self.0.push((aspect, breaks, detail.into()));
    }
}

fn compare<T>(
    old: &BTreeMap<String, T>,
    new: &BTreeMap<String, T>,
    kind: impl Fn(&T) -> &'static str,
    changes: &mut Vec<Change>,
    both: impl Fn(&T, &T, &mut Notes) -> Result<(), Error>,
) -> Result<(), Error> {
    for (name, latest) in BTreeMap::from_iter(old.iter().chain(new)) {
        let mut notes = Notes::default();
        match (old.get(name), new.get(name)) {
            (Some(before), Some(after)) => both(before, after, &mut notes)?,
            (Some(_), None) => notes.add("removed", true, "is removed"),
            (None, _) => notes.add("added", false, "is added"),
        }
        let change = |(aspect, breaks, detail)| Change {
            kind: kind(latest),
            name: name.clone(),
            aspect,
            detail,
            breaks,
        };
        changes.extend(notes.0.into_iter().map(change));
    }
    Ok(())
}
