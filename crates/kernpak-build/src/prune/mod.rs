//! Some or all of a package, on its way into another.

mod usage;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use kernpak_package::micro::Microkernel;
use kernpak_package::plan::Coverage;
use kernpak_package::{Action, Code, Kernel, Launch, Package, PackageBuilder, Profile, Target, Variant};

use self::usage::Usage;
use crate::Error;
use crate::data::Data;
use crate::error::list;

/// Keeps what any of `devices` would use of `package`. None of its code is read, so it may be a
/// [`Portion::Records`](kernpak_package::Portion::Records).
///
/// A profile with no name stands for every device of its target, so all that any of those may need is kept.
/// It is an error if there is code and none of it runs on them.
pub fn prune(package: &Package, devices: &[Profile]) -> Result<Selection, Error> {
    let mut selection = Selection::whole(package)?;
    let had_code = selection.code().next().is_some();
    let has_kernels = selection.keep_kernels(devices)?;
    selection.microkernels.retain_mut(|microkernel| {
        // A host chooses among these by format, so none that runs can stand in for another.
        microkernel.code.retain(|code| devices.iter().any(|device| device.runs(code.format, code.target)));
        if microkernel.code.is_empty() {
            selection.dropped.push(Dropped { kind: "microkernel", name: microkernel.name.clone() });
        }
        !microkernel.code.is_empty()
    });
    if had_code && !has_kernels && selection.microkernels.is_empty() {
        let (devices, targets) = (list(devices), list(Selection::whole(package)?.targets()));
        return Err(Error::Prune {
            problem: format!("no code runs on {devices}; the package has {targets}"),
        });
    }
    Ok(selection)
}

/// The records to copy from a package.
#[derive(Debug)]
pub struct Selection {
    package: Package,
    kernels: Vec<Kernel>,
    microkernels: Vec<Microkernel>,
    dropped: Vec<Dropped>,
}

/// Something that [`prune`] leaves out, since it has no code for the devices.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dropped {
    /// `kernel`, `function` or `microkernel`.
    pub kind: &'static str,
    /// Its name.
    pub name: String,
}

impl Selection {
    /// All of `package`. It is an error if a later release wrote records or variants that a copy would lack.
    #[doc(hidden)]
    pub fn whole(package: &Package) -> Result<Self, Error> {
        let kernels = package.all_kernels()?;
        if let Some((kernel, variant)) =
            kernels.iter().find_map(|own| Some((&own.name, own.foreign.first()?)))
        {
            return Err(lost(format!(
                "variant `{}` of `{kernel}` needs `{}`",
                variant.label, variant.feature
            )));
        }
        check_record_kinds(package)?;
        let microkernels = package.all_microkernels()?;
        Ok(Self { package: package.clone(), kernels, microkernels, dropped: Vec::new() })
    }

    /// What has no code left.
    pub fn dropped(&self) -> &[Dropped] {
        &self.dropped
    }

    /// The targets of the code that is kept.
    pub fn targets(&self) -> BTreeSet<Target> {
        self.code().map(|code| code.target).collect()
    }

    /// A builder that holds the selection. Images and arrays stay in the package until it writes.
    pub fn builder(&self) -> Result<PackageBuilder, Error> {
        self.builder_with_code(&BTreeMap::new())
    }

    /// The same, but the code for each of these targets comes from a [portion](kernpak_package::Portion::Code).
    #[doc(hidden)]
    pub fn builder_with_code(&self, portions: &BTreeMap<Target, Package>) -> Result<PackageBuilder, Error> {
        let (package, mut builder) = (&self.package, PackageBuilder::new());
        package.name().iter().for_each(|name| _ = builder.name(*name));
        package.version().iter().for_each(|version| _ = builder.version(*version));
        package.tvm()?.iter().for_each(|tvm| _ = builder.tvm((*tvm).clone()));
        let code = self.code().map(|code| (code.image, portions.get(&code.target).unwrap_or(package)));
        let sources = self.variants().filter_map(|variant| Some((variant.source?, package)));
        let mut seen = HashSet::new();
        for (id, home) in code.chain(sources).filter(|(id, _)| seen.insert(*id)) {
            builder.add_image_data(home.image_data(id)?);
        }
        for microkernel in &self.microkernels {
            builder.add_microkernel(microkernel.clone())?;
        }
        let mut data = Data::read(package, &self.kernels)?;
        for kernel in &self.kernels {
            builder.add_kernel(kernel.clone())?;
            let cases = data.tests.remove(&kernel.name).unwrap_or_default();
            for case in cases.into_iter().filter(|case| has_variant(kernel, case.variant.as_deref())) {
                builder.add_test(&kernel.name, case)?;
            }
        }
        data.bytes.into_values().for_each(|bytes| _ = builder.add_array_data(bytes));
        for (name, array) in data.constants {
            builder.add_constant(name, array)?;
        }
        Ok(builder)
    }

    fn variants(&self) -> impl Iterator<Item = &Variant> {
        self.kernels.iter().flat_map(|kernel| &kernel.variants)
    }

    fn code(&self) -> impl Iterator<Item = &Code> {
        all_code(&self.kernels, &self.microkernels)
    }

    /// Says whether the devices run any of them.
    fn keep_kernels(&mut self, devices: &[Profile]) -> Result<bool, Error> {
        let all = std::mem::take(&mut self.kernels);
        let named: HashSet<_> = (all.iter().flat_map(launches))
            .filter_map(|launch| Some((launch.kernel.as_str(), launch.variant.as_deref()?)))
            .collect();
        let mut usages = BTreeMap::new();
        for kernel in all.iter().filter(|kernel| kernel.body.is_none()) {
            let is_named = |label: &str| named.contains(&(kernel.name.as_str(), label));
            usages.insert(kernel.name.as_str(), Usage::new(kernel, devices, is_named)?);
        }
        let has_code = usages.values().any(|usage| usage.has(None));
        let (mut functions, mut unusable) = (Vec::new(), Vec::new());
        for (function, body) in all.iter().filter_map(|own| Some((own, own.body.as_ref()?))) {
            let mut runs = false;
            for device in devices {
                runs = runs || Coverage::at_best(&self.package, function, body, device)?.obstacle().is_none();
            }
            if runs { &mut functions } else { &mut unusable }.push(function);
        }
        for launch in functions.iter().copied().flat_map(launches) {
            if let Some(usage) = usages.get_mut(launch.kernel.as_str()) {
                usage.keep_at_least(launch.variant.as_deref());
            }
        }
        for (name, usage) in usages {
            match usage.into_kernel() {
                Some(kernel) => self.kernels.push(kernel),
                None => self.dropped.push(Dropped { kind: "kernel", name: name.into() }),
            }
        }
        self.kernels.extend(functions.into_iter().cloned());
        self.dropped.extend(unusable.iter().map(|own| Dropped { kind: "function", name: own.name.clone() }));
        Ok(has_code)
    }
}

/// Fails if `package` has records that a copy of it would lack.
pub(crate) fn check_record_kinds(package: &Package) -> Result<(), Error> {
    let unknown = package.unknown_record_kinds()?;
    if unknown.is_empty() {
        Ok(())
    } else {
        Err(lost(format!("the records under {} are those", list(unknown))))
    }
}

fn lost(what: String) -> Error {
    Error::Prune { problem: format!("{what} of a later kernpak, and would be lost") }
}

pub(crate) fn all_code<'a>(
    kernels: impl IntoIterator<Item = &'a Kernel>,
    microkernels: impl IntoIterator<Item = &'a Microkernel>,
) -> impl Iterator<Item = &'a Code> {
    let code = kernels.into_iter().flat_map(|kernel| &kernel.variants).flat_map(Variant::all_code);
    code.chain(microkernels.into_iter().flat_map(|microkernel| &microkernel.code))
}

fn has_variant(kernel: &Kernel, label: Option<&str>) -> bool {
    label.is_none_or(|label| kernel.variants.iter().any(|variant| variant.label == label))
}

fn launches(function: &Kernel) -> impl Iterator<Item = &Launch> {
    function.body.iter().flat_map(|body| &body.steps).filter_map(|step| match &step.action {
        Action::Launch(launch) => Some(launch),
        _ => None,
    })
}
