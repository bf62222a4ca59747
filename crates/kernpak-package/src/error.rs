//! What can go wrong with a package.

use std::io;
use std::path::PathBuf;

use crate::contract::ContractError;

/// A package that cannot be read or written. `origin` is its path, or says that it is in memory.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    #[error("cannot {action} {}: {cause}", path.display())]
    #[non_exhaustive]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("{origin} is not a kernpak package")]
    #[non_exhaustive]
    NotAPackage { origin: String },
    #[error("{origin} is damaged: {problem}")]
    #[non_exhaustive]
    Damaged { origin: String, problem: String },
    /// A later release wrote it, with something that this one must not skip.
    #[error("{origin} needs {needs}, which this release of kernpak lacks")]
    #[non_exhaustive]
    Unsupported { origin: String, needs: String },
    #[error("{origin} has no kernel `{name}`{hint}")]
    #[non_exhaustive]
    NoKernel { origin: String, name: String, hint: String },
    #[error("{origin} has no constant `{name}`{hint}")]
    #[non_exhaustive]
    NoConstant { origin: String, name: String, hint: String },
    #[error("{origin} has no microkernel `{name}`{hint}")]
    #[non_exhaustive]
    NoMicrokernel { origin: String, name: String, hint: String },
    /// Each candidate is a kernel's name, then its fullest alias if it has one.
    #[error("`{name}` could be any of these kernels:\n  {}", candidates.join("\n  "))]
    #[non_exhaustive]
    Ambiguous { name: String, candidates: Vec<String> },
    #[error(transparent)]
    Contract(#[from] ContractError),
    /// The builder was given something that cannot go in a package.
    #[error("cannot pack: {problem}")]
    #[non_exhaustive]
    Unpackable { problem: String },
}
