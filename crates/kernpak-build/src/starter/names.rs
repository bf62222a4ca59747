//! Gives kernels names that a person would type, and that are identifiers in any language.

use std::collections::HashSet;
use std::path::Path;

use kernpak_package::Format;

use crate::Error;
use crate::bare::{self, Candidate, Formed};
use crate::compile::Language;
use crate::label::{choose, numbered};
use kernpak_package::to_identifier;

/// A kernel under its final name.
pub(super) struct Named<'a> {
    pub formed: Formed<'a>,
    /// An earlier kernel that would have had the same name, but takes other slots.
    pub namesake: Option<String>,
}

/// The kernels of `candidates`, sorted by name.
pub(super) fn kernels(candidates: &[Candidate]) -> Result<Vec<Named<'_>>, Error> {
    let symbols: HashSet<_> = candidates.iter().map(|c| (&c.identity.0, c.symbol())).collect();
    let groups = bare::form(candidates, |candidate| {
        let is_main = candidate.symbol() == "main" && candidate.routine.code[0].format == Format::Spirv;
        // Another entry point in the same file has the better claim to its own name.
        let stem =
            stem(&candidate.path).filter(|stem| is_main && !symbols.contains(&(&candidate.identity.0, stem)));
        stem.unwrap_or_else(|| candidate.symbol().into())
    })?;
    let choices: Vec<_> = groups.iter().map(|group| choices(&group[0])).collect();
    let mut named: Vec<_> =
        choose(&choices, HashSet::new()).iter().map(|name| word(name)).zip(groups).collect();
    named.sort_by(|a, b| a.0.cmp(&b.0));
    let plain: HashSet<_> = named.iter().map(|(name, _)| name.clone()).collect();
    let (mut kernels, mut taken) = (Vec::new(), HashSet::new());
    for (name, mut group) in named {
        group.sort_by_key(|formed| usize::MAX - formed.origins.len());
        let has_leader = group.get(1).is_none_or(|next| next.origins.len() < group[0].origins.len());
        let mut first = None;
        for mut formed in group {
            let wanted = match word(&formed.label) {
                _ if has_leader && first.is_none() => name.clone(),
                label if label.starts_with(&name) => label,
                _ => word(&format!("{name}_{}", formed.label)),
            };
            let claim = |new: &str| (new == name || !plain.contains(new)) && taken.insert(new.to_string());
            formed.kernel.name = numbered(&wanted, "_", claim);
            let namesake = first.clone();
            first.get_or_insert_with(|| formed.kernel.name.clone());
            kernels.push(Named { formed, namesake });
        }
    }
    Ok(kernels)
}

/// `blur.spv` and `blur.comp.spv` both give `blur`.
fn stem(path: &Path) -> Option<String> {
    let stem = Path::new(path.file_stem()?);
    let stem = if Language::of(stem).is_some() { stem.file_stem()? } else { stem.as_os_str() };
    to_identifier(&stem.to_string_lossy())
}

/// `affine`, `affine_float`, `demo_affine` and so on.
fn choices(formed: &Formed<'_>) -> Vec<String> {
    match &formed.kernel.aliases[..] {
        [] => vec![word(&formed.kernel.name)],
        aliases => aliases.iter().rev().map(|alias| word(&alias.replace("__", ""))).collect(),
    }
}

fn word(text: &str) -> String {
    to_identifier(text).unwrap_or_else(|| "kernel".into())
}
