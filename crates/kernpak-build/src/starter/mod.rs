//! A first manifest for bare compiler output. The kernels are those that packing would form (`bare`),
//! under readable names (`names`), pointing at the user's files (`files`), written out (`layout`) with
//! examples for what is unknown (`examples`).

mod examples;
mod files;
mod layout;
mod names;
mod variant;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::compile::Workshop;
use crate::input::Input;
use crate::loader::{Loader, Progress};
use crate::{Error, bare};
use files::Files;

/// What [`starter`] gives.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Starter {
    /// The manifest.
    pub text: String,
    /// The names of its kernels, in its order.
    pub kernels: Vec<String>,
    /// What was passed over and why, and what compilers said.
    pub warnings: Vec<String>,
    /// The files that were read.
    #[doc(hidden)]
    pub files: Vec<PathBuf>,
}

/// A commented manifest for `inputs`, with paths relative to `folder`, which must exist. No file is
/// written.
///
/// The inputs are compiler output (files or folders) and source files. The manifest packs as it is.
/// Its keys say only what the code establishes; shapes, the grid and guards are examples in comments.
pub fn starter(
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
    folder: impl AsRef<Path>,
) -> Result<Starter, Error> {
    let (mut workshop, mut quiet) = (Workshop::default(), |_: Progress<'_>| {});
    let mut loader = Loader::new(&mut workshop, &mut quiet);
    let (mut candidates, mut pending) = (Vec::new(), Vec::new());
    for path in inputs {
        let (found, waiting) = bare::find(&mut loader, path.as_ref(), bare_input(path.as_ref())?)?;
        candidates.extend(found);
        pending.push(waiting);
    }
    let linked = bare::resolve(&pending, &loader.images)?;
    candidates.extend(linked.candidates);
    loader.warnings.extend(linked.warnings);
    let files = Files::new(&mut loader, &candidates, folder.as_ref())?;
    let mut sections: Vec<_> =
        files.libraries.values().map(|(name, file)| layout::library(name, file)).collect();
    let (mut kernels, mut refusal) = (Vec::new(), None);
    for named in names::kernels(&candidates)? {
        let (kernel, origins) = (&named.formed.kernel, &named.formed.origins);
        kernel.validate().map_err(|error| Error::input(&origins[0].path, error))?;
        let (sources, gaps) = files.sources(&named.formed);
        for (path, problem) in &gaps {
            loader.warn(path, problem);
            refusal.get_or_insert_with(|| Error::input(path, problem));
        }
        if sources.is_empty() {
            sections.push(layout::left_out(&kernel.name));
        } else {
            sections.push(layout::kernel(&named, &sources));
            kernels.push(kernel.name.clone());
        }
    }
    if kernels.is_empty() {
        return Err(refusal.unwrap_or(Error::Empty));
    }
    let (mut warnings, mut seen) = (loader.warnings, HashSet::new());
    warnings.retain(|warning| seen.insert(warning.clone()));
    let files = workshop.watched.paths().map(Into::into).collect();
    Ok(Starter { text: format!("{}\n{}", layout::HEADER, sections.join("\n")), kernels, warnings, files })
}

fn bare_input(path: &Path) -> Result<Input, Error> {
    let problem = match Input::of(path)? {
        Input::Package => "this is a package; `kpk extract` writes out its images and its manifest",
        Input::Manifest => "this is a manifest already; name compiler output or source files",
        Input::Unknown => "this is neither compiler output nor a source file",
        input => return Ok(input),
    };
    Err(Error::input(path, problem))
}
