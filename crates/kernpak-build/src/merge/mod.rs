//! Joins the kernels and microkernels that several inputs give under one name, whatever the inputs' order.

mod kernel;
mod order;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use kernpak_package::micro::Microkernel;
use kernpak_package::{ContractError, Kernel};

pub(crate) use self::kernel::merit;
use crate::Error;

/// A record and the input that gave it.
type Given<T> = (T, PathBuf);

/// Each different record that has been given for each name.
#[derive(Default)]
pub(crate) struct Namesakes {
    kernels: BTreeMap<String, Vec<Given<Kernel>>>,
    microkernels: BTreeMap<String, Vec<Given<Microkernel>>>,
}

/// Why the records at two positions in a list of namesakes cannot be one.
struct Conflict {
    between: [usize; 2],
    cause: String,
}

impl Namesakes {
    pub fn add(&mut self, kernels: Vec<Kernel>, microkernels: Vec<Microkernel>, path: &Path) {
        for kernel in kernels {
            add_if_new(self.kernels.entry(kernel.name.clone()).or_default(), kernel, path);
        }
        for microkernel in microkernels {
            add_if_new(self.microkernels.entry(microkernel.name.clone()).or_default(), microkernel, path);
        }
    }

    /// Fails if any of these would conflict with the kernels of its name.
    pub fn admit(&self, kernels: &[Kernel], path: &Path) -> Result<(), Error> {
        let mut conflicts = Vec::new();
        for (kernel, known) in kernels.iter().filter_map(|own| Some((own, self.kernels.get(&own.name)?))) {
            let mut all = known.clone();
            add_if_new(&mut all, kernel.clone(), path);
            join("kernel", &kernel.name, &all, kernel::join, &mut conflicts);
        }
        require_none(conflicts)
    }

    /// One for each name. The error has every conflict: those found elsewhere, the kernels' and the microkernels'.
    pub fn kernels(&self, other_conflicts: &[String]) -> Result<BTreeMap<String, Given<Kernel>>, Error> {
        let mut conflicts = other_conflicts.to_vec();
        let kernels = (self.kernels.iter())
            .map(|(name, all)| (name.clone(), join("kernel", name, all, kernel::join, &mut conflicts)))
            .collect();
        self.microkernels(&mut conflicts);
        require_none(conflicts).map(|()| kernels)
    }

    /// What a merged kernel warns of and none of its parts does, in one line for each kernel.
    pub fn warnings(&self) -> Vec<String> {
        let subject = |warning: &ContractError| (warning.variant.clone().map(|own| own.1), warning.part);
        let line = |(name, all): (&String, &Vec<Given<Kernel>>)| {
            let mut conflicts = Vec::new();
            let (joined, _) = join("kernel", name, all, kernel::join, &mut conflicts);
            let mut warnings =
                conflicts.is_empty().then(|| joined.warnings()).filter(|own| !own.is_empty())?;
            let known =
                Vec::from_iter(all.iter().flat_map(|(own, _)| own.warnings()).map(|own| subject(&own)));
            warnings.retain(|warning| !known.contains(&subject(warning)));
            let (first, rest) = warnings.split_first()?;
            let more =
                if rest.is_empty() { String::new() } else { format!(" (and likewise {} more)", rest.len()) };
            Some(format!("once merged, {first}{more}"))
        };
        self.kernels.iter().filter(|(_, all)| all.len() > 1).filter_map(line).collect()
    }

    /// One for each name.
    pub fn microkernels(&self, conflicts: &mut Vec<String>) -> Vec<Microkernel> {
        let all = self.microkernels.iter();
        all.map(|(name, all)| join("microkernel", name, all, join_microkernels, conflicts).0).collect()
    }
}

fn require_none(conflicts: Vec<String>) -> Result<(), Error> {
    if conflicts.is_empty() { Ok(()) } else { Err(Error::Conflicts { conflicts }) }
}

fn add_if_new<T: PartialEq>(known: &mut Vec<Given<T>>, record: T, path: &Path) {
    if known.iter().all(|(own, _)| *own != record) {
        known.push((record, path.into()));
    }
}

/// `all` is not empty. The result means nothing if it adds to `conflicts`.
fn join<T: Clone>(
    kind: &str,
    name: &str,
    all: &[Given<T>],
    join: fn(&[&T], &mut Vec<Conflict>) -> T,
    conflicts: &mut Vec<String>,
) -> Given<T> {
    if let [only] = all {
        return only.clone();
    }
    let mut found = Vec::new();
    let joined = join(&Vec::from_iter(all.iter().map(|(record, _)| record)), &mut found);
    conflicts.extend(found.into_iter().map(|Conflict { between, cause }| {
        let [first, second] = between.map(|position| all[position].1.display());
        format!("{first} and {second} each have a different {kind} called `{name}`: {cause}")
    }));
    (joined, all[0].1.clone())
}

fn join_microkernels(all: &[&Microkernel], conflicts: &mut Vec<Conflict>) -> Microkernel {
    let without_code = |microkernel: &Microkernel| {
        let mut bare = microkernel.clone();
        bare.code.clear();
        bare
    };
    let mut joined = without_code(all[0]);
    if let Some(position) = all.iter().position(|other| without_code(other) != joined) {
        let cause = "they differ in interface, provider or requirements".into();
        conflicts.push(Conflict { between: [0, position], cause });
        return joined;
    }
    let lists = Vec::from_iter(all.iter().map(|own| &own.code[..]).enumerate());
    joined.code = kernel::join_code("its code", &lists, conflicts);
    if let (Err(error), true) = (joined.validate(), conflicts.is_empty()) {
        conflicts.push(Conflict { between: [0, 1], cause: error.message });
    }
    joined
}
