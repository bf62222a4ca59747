//! What `check` warns of.

use std::collections::BTreeMap;

use anyhow::Result;
use kernpak_package::{Kernel, Package, Profile};

use crate::text;

/// A matrix repeats one mistake in each of its variants.
const MOST_FOR_A_KERNEL: usize = 4;

/// The kernel's own warnings, but for those that reading the input has `said` already.
pub fn of_contract(package: &Package, kernel: &Kernel, said: &[String], all: bool) -> Result<Vec<String>> {
    let mut warnings =
        text::strings([kernel.warnings(), kernel.step_warnings(&package.check_steps(kernel)?)].concat());
    warnings.retain(|warning| !said.iter().any(|said| said.contains(warning)));
    if !all && warnings.len() > MOST_FOR_A_KERNEL + 1 {
        let rest = warnings.drain(MOST_FOR_A_KERNEL..).count();
        let kind = if kernel.body.is_some() { "function" } else { "kernel" };
        warnings.push(format!("{kind} `{}` has {rest} more warnings, which --all shows", kernel.name));
    }
    Ok(warnings)
}

/// For each kernel and list of its types, the targets that have no variant for them.
#[derive(Default)]
pub struct Gaps(BTreeMap<(String, String), Vec<String>>);

impl Gaps {
    pub fn add(&mut self, kernel: &Kernel, device: &Profile, uncovered: &[(String, String)]) {
        let variables = uncovered
            .chunk_by(|a, b| a.0 == b.0)
            .map(|types| format!("{} = {}", types[0].0, text::one_of(types.iter().map(|(_, name)| name))));
        let types = text::strings(variables).join(", or ");
        if !types.is_empty() {
            let device = device.name.clone().unwrap_or_else(|| device.target.to_string());
            self.0.entry((kernel.name.clone(), types)).or_default().push(device);
        }
    }

    /// One for all the kernels that lack the same types on the same targets.
    pub fn warnings(&self) -> Vec<String> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for ((kernel, types), targets) in &self.0 {
            groups.entry((text::list(targets), types)).or_default().push(format!("`{kernel}`"));
        }
        let warning = |((targets, types), kernels)| {
            format!("on {targets}, no variant of {} takes {types}", text::list(kernels))
        };
        groups.into_iter().map(warning).collect()
    }
}
