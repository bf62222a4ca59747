//! Picks among the microkernels of some packages.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::{MicroError, Microkernel, fault, listed};
use crate::choice::{check_features, check_target};
use crate::{Backend, Code, DType, Error, Expr, Format, Number, Package, Profile};

/// What a microkernel must be. Whatever is left unset, any will do.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Query {
    /// Its name, or its [id](Microkernel::id).
    pub name: Option<String>,
    /// Its provider.
    pub provider: Option<String>,
    /// The name of its protocol.
    pub protocol: Option<String>,
    /// The version of that.
    pub version: Option<u32>,
    /// All the options that it has on.
    pub options: Option<BTreeSet<String>>,
    /// The types of arguments, by name.
    pub types: BTreeMap<String, DType>,
    /// Conditions on its settings and `subgroup_size`.
    pub constraints: Vec<Expr>,
    /// The [symbol](super::Interface::symbol) that a compiled host calls.
    pub symbol: Option<String>,
    /// The back end that its code is for.
    pub backend: Option<Backend>,
    /// The kind of its code.
    pub format: Option<Format>,
    /// What it must run on.
    pub device: Option<Profile>,
}

/// Microkernels, each with the package that has its code.
#[derive(Debug, Clone, Default)]
pub struct Catalog {
    entries: Vec<(Microkernel, Package)>,
}

/// One image of a microkernel in a catalog.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Candidate<'a> {
    /// The microkernel.
    pub microkernel: &'a Microkernel,
    /// The image.
    pub code: &'a Code,
    /// The package that has its bytes.
    pub package: &'a Package,
}

/// A candidate that is passed over.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Rejection<'a> {
    /// The candidate.
    pub candidate: Candidate<'a>,
    /// The first thing that it fails, as in "needs compute capability 8.0 or later".
    pub reason: String,
}

impl Catalog {
    /// An empty one.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds every microkernel of `package`, apart from those that need a later release. None of their code is read.
    pub fn add(&mut self, package: &Package) -> Result<&mut Self, Error> {
        let mut added = Vec::new();
        for name in package.microkernel_names()? {
            match package.microkernel(&name) {
                Err(Error::Unsupported { .. }) => {}
                found => added.push((found?, package.clone())),
            }
        }
        self.entries.append(&mut added);
        Ok(self)
    }

    /// Those that meet `query`, best first, and the rest with their reasons.
    ///
    /// Machine code comes first, then code that is systolic, then the newest target. After that the packages
    /// keep the order in which they were added, and their microkernels that of their names.
    pub fn judge(&self, query: &Query) -> (Vec<Candidate<'_>>, Vec<Rejection<'_>>) {
        let (mut fitting, mut rejected) = (Vec::new(), Vec::new());
        for (microkernel, package) in &self.entries {
            let outcome = query.check_interface(microkernel);
            for code in &microkernel.code {
                let candidate = Candidate { microkernel, code, package };
                match outcome.clone().and_then(|()| query.check_code(code)) {
                    Ok(()) => fitting.push(candidate),
                    Err(reason) => rejected.push(Rejection { candidate, reason }),
                }
            }
        }
        fitting.sort_by_key(|Candidate { microkernel, code, .. }| {
            Reverse((code.format.is_native(), microkernel.requirements.systolic, code.target))
        });
        (fitting, rejected)
    }

    /// The best that meets `query`. The error gives each rejection.
    pub fn select(&self, query: &Query) -> Result<Candidate<'_>, MicroError> {
        let (fitting, rejected) = self.judge(query);
        fitting.first().copied().ok_or_else(|| {
            let device = query.device.as_ref().map(|device| format!(" on {device}")).unwrap_or_default();
            let rows: String = rejected.iter().map(|rejection| format!("\n  {rejection}")).collect();
            fault(format!(
                "no microkernel fits{device}{}",
                if rows.is_empty() { ": there are none" } else { &rows }
            ))
        })
    }
}

impl Candidate<'_> {
    /// The image's bytes.
    pub fn image(&self) -> Result<Vec<u8>, Error> {
        self.package.image(self.code.image)
    }
}

impl Query {
    /// One that any microkernel meets.
    pub fn new() -> Self {
        Self::default()
    }

    fn check_interface(&self, microkernel: &Microkernel) -> Result<(), String> {
        let Microkernel { name, provider, interface, .. } = microkernel;
        let protocol = &interface.protocol;
        if let Some(wanted) =
            self.name.as_ref().filter(|wanted| *wanted != name && **wanted != microkernel.id())
        {
            return Err(format!("is not `{wanted}`"));
        }
        if let Some(wanted) = self.provider.as_ref().filter(|_| self.provider != *provider) {
            return Err(format!("is not from `{wanted}`"));
        }
        if self.protocol.as_ref().is_some_and(|wanted| *wanted != protocol.name)
            || self.version.is_some_and(|wanted| wanted != protocol.version)
        {
            return Err(format!("is of another protocol, {protocol}"));
        }
        if let Some(wanted) = self.options.as_ref().filter(|wanted| **wanted != interface.options) {
            return Err(format!("has the options {}, not {}", listed(&interface.options), listed(wanted)));
        }
        for (name, wanted) in &self.types {
            match interface.args.iter().find(|argument| argument.name == *name) {
                Some(argument) if argument.dtype == *wanted => {}
                Some(argument) => return Err(format!("has {} for `{name}`, not {wanted}", argument.dtype)),
                None => return Err(format!("has no argument `{name}`")),
            }
        }
        for constraint in self.constraints.iter().flat_map(Expr::conjuncts) {
            match interface.evaluate(&constraint).map_err(|error| error.message)? {
                Number::Bool(true) => {}
                Number::Bool(false) => {
                    let value = |name| Some(format!(", {name} is {}", interface.settings.get(name)?));
                    let values: String = constraint.names().into_iter().filter_map(value).collect();
                    return Err(format!("fails `{constraint}`{}", values.replacen(',', ":", 1)));
                }
                other => return Err(format!("gives {other} for `{constraint}`, not a boolean")),
            }
        }
        self.symbol.as_ref().and_then(|symbol| interface.difference(symbol)).map_or(Ok(()), Err)
    }

    fn check_code(&self, code: &Code) -> Result<(), String> {
        if self.backend.is_some_and(|backend| backend != code.target.backend()) {
            return Err(format!("is for the {} back end", code.target.backend()));
        }
        if let Some(device) = &self.device {
            check_target(code, device).and_then(|()| check_features(code, device))?;
            if let Some(size) = code.entry.subgroup_size.filter(|size| !device.subgroup_sizes.contains(size))
            {
                return Err(format!("needs subgroups of {size}, which the device lacks"));
            }
            let (needed, available) = (code.entry.needs.shared_bytes, device.limits.shared_bytes);
            if needed > available {
                return Err(format!("needs {needed} bytes of shared memory; the device has {available}"));
            }
        }
        self.format
            .filter(|wanted| *wanted != code.format)
            .map_or(Ok(()), |wanted| Err(format!("is not {wanted}")))
    }
}

impl fmt::Display for Rejection<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Candidate { microkernel, code, .. } = self.candidate;
        write!(f, "{} ({} {}) {}", microkernel.name, code.target, code.format, self.reason)
    }
}
