//! Finds, among all the bare inputs, the libraries of the compilations that need a link.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Candidate, by_symbol};
use crate::Error;
use crate::link::{self, Library};
use crate::routine::{Routine, Stored};
use crate::store::Store;

/// One compilation in a file.
#[derive(Debug, Clone)]
pub(crate) struct Part {
    /// As the user named it.
    pub path: PathBuf,
    /// The file, and the position of the compilation in it.
    pub identity: (PathBuf, usize),
    pub labels: Vec<String>,
    pub images: Vec<Stored>,
    /// Whether its file holds no other, so that a manifest can name it.
    pub is_whole_file: bool,
}

impl Part {
    pub fn needs_link(&self) -> bool {
        self.images.iter().any(|stored| !stored.image.imports.is_empty() && !stored.image.entries.is_empty())
    }

    /// Its entry points. With no libraries, images that import something are left out.
    pub fn candidates(&self, linked: &[&Self], store: &Store) -> Result<Vec<Candidate>, String> {
        let libraries: Vec<_> = linked.iter().map(|part| part.library()).collect();
        let images =
            self.images.iter().filter(|stored| !linked.is_empty() || stored.image.imports.is_empty());
        let candidates = by_symbol(images).into_values().map(|points| {
            let mut routine = Routine::linked(&points, &libraries, store)?;
            routine.add_lto_ir(self.images.iter().filter(|stored| !stored.is_readable()));
            Ok(Candidate {
                path: self.path.clone(),
                identity: self.identity.clone(),
                labels: self.labels.clone(),
                aliases: points[0].1.aliases.clone(),
                routine,
                triton: None,
                library_files: linked
                    .iter()
                    .map(|part| part.is_whole_file.then(|| part.path.clone()))
                    .collect(),
            })
        });
        candidates.collect()
    }

    fn library(&self) -> Library {
        let name =
            self.identity.0.file_stem().unwrap_or_default().to_string_lossy().replace(char::is_control, "_");
        Library { name, images: self.images.clone(), witnesses: Vec::new() }
    }

    /// How well it suits `user` as a library, by its closest image for each of the user's.
    fn likeness(&self, user: &Self) -> Option<usize> {
        let closest = |own: &Stored| {
            let partners = self.images.iter().filter(|stored| stored.links_with(own));
            let alike = |stored: &Stored| {
                2 * usize::from(stored.image.format == own.image.format)
                    + usize::from(stored.image.target == own.image.target)
            };
            partners.map(alike).max()
        };
        user.images.iter().map(closest).sum()
    }
}

/// What one input holds that only the other inputs can settle.
#[derive(Debug, Default)]
pub(crate) struct Pending {
    pub path: PathBuf,
    /// Those that import or export something.
    pub parts: Vec<Part>,
    /// Whether the user named something larger than these images, so that one can be passed over.
    pub among_others: bool,
    /// Why the input is an error if none of its parts is used. `None` if it has kernels besides.
    pub if_unused: Option<String>,
    /// Its files that cannot be used, each with the reason.
    pub passed_over: Vec<(PathBuf, String)>,
}

/// The kernels that linking gives.
#[derive(Default)]
pub(crate) struct Resolved {
    pub candidates: Vec<Candidate>,
    pub warnings: Vec<String>,
}

pub(crate) fn resolve(inputs: &[Pending], store: &Store) -> Result<Resolved, Error> {
    let mut all: Vec<_> = inputs.iter().flat_map(|input| &input.parts).collect();
    all.sort_by_key(|part| (&part.identity, &part.labels));
    let (mut resolved, mut used, mut problems) = (Resolved::default(), BTreeSet::new(), Vec::new());
    for (index, input) in inputs.iter().enumerate() {
        for part in input.parts.iter().filter(|part| part.needs_link()) {
            let linked = libraries(part, &all).and_then(|found| Ok((part.candidates(&found, store)?, found)));
            let (candidates, found) = match linked {
                Ok(linked) => linked,
                Err(problem) if !input.among_others => return Err(Error::input(&part.path, problem)),
                Err(problem) => {
                    problems.push((index, part.path.as_path(), problem));
                    (part.candidates(&[], store).unwrap_or_default(), Vec::new())
                }
            };
            let parts = found.into_iter().chain((!candidates.is_empty()).then_some(part));
            used.extend(parts.flat_map(|part| &part.images).map(|stored| stored.id));
            resolved.candidates.extend(candidates);
        }
    }
    for (index, Pending { path, parts, if_unused, passed_over, .. }) in inputs.iter().enumerate() {
        let mut images = parts.iter().flat_map(|part| &part.images);
        if let Some(problem) = if_unused.as_ref().filter(|_| !images.any(|stored| used.contains(&stored.id)))
        {
            let own: Vec<_> = problems
                .iter()
                .filter(|found| found.0 == index)
                .map(|(_, file, why)| (*file, &**why))
                .collect();
            let earlier = passed_over.iter().map(|(file, why)| (&**file, &**why));
            return Err(Error::input(
                path,
                if own.is_empty() { problem.clone() } else { no_kernel(path, earlier.chain(own)) },
            ));
        }
    }
    resolved
        .warnings
        .extend(problems.iter().map(|(_, file, problem)| format!("{}: {problem}", file.display())));
    Ok(resolved)
}

/// The error for the input at `path`, from why each of its files was passed over.
pub(super) fn no_kernel<'a>(path: &Path, reasons: impl IntoIterator<Item = (&'a Path, &'a str)>) -> String {
    let lines = reasons.into_iter().map(|(file, reason)| {
        if file == path { format!("\n  {reason}") } else { format!("\n  {}: {reason}", file.display()) }
    });
    format!("it has no kernel that can be packed:{}", lines.collect::<String>())
}

/// The parts that export what `user` imports, and what they import in turn.
fn libraries<'a>(user: &Part, all: &[&'a Part]) -> Result<Vec<&'a Part>, String> {
    let mut found = Vec::<&Part>::new();
    loop {
        let images = user.images.iter().chain(found.iter().flat_map(|part| &part.images));
        let next =
            link::unresolved(images).into_iter().find_map(|symbol| exporter(symbol, user, all).transpose());
        match next.transpose()? {
            Some(part) => found.push(part),
            None => break,
        }
    }
    let libraries: Vec<_> = found.iter().map(|part| part.library()).collect();
    user.images.iter().try_for_each(|own| link::check(own, &libraries)).map(|()| found)
}

/// A library is often there in several forms, and the one most like `user` wins.
fn exporter<'a>(symbol: &str, user: &Part, all: &[&'a Part]) -> Result<Option<&'a Part>, String> {
    let exporters = all.iter().filter(|part| part.images.iter().any(|stored| stored.exports(symbol)));
    let mut ranked: Vec<_> = exporters.filter_map(|part| Some((part.likeness(user)?, *part))).collect();
    let best = ranked.iter().map(|(likeness, _)| *likeness).max();
    ranked.retain(|(likeness, _)| Some(*likeness) == best);
    let Some((_, first)) = ranked.first() else { return Ok(None) };
    let ids = |part: &Part| part.images.iter().map(|stored| stored.id).collect::<Vec<_>>();
    match ranked.iter().find(|(_, other)| ids(other) != ids(first)) {
        None => Ok(Some(first)),
        Some((_, other)) => Err(format!(
            "it imports `{symbol}`, which both {} and {} export; choose one with a manifest",
            first.path.display(),
            other.path.display()
        )),
    }
}
