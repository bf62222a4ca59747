//! What can go wrong while packing.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

/// Why something could not be packed, opened or extracted.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    #[error("cannot {action} {}: {cause}", path.display())]
    #[non_exhaustive]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    /// A package could not be read or written.
    #[error(transparent)]
    Package(#[from] kernpak_package::Error),
    /// Device code could not be read.
    #[error("{}: {cause}", path.display())]
    #[non_exhaustive]
    Image { path: PathBuf, cause: kernpak_image::Error },
    /// One of TVM's files could not be read.
    #[error("{}: {cause}", path.display())]
    #[non_exhaustive]
    Tvm { path: PathBuf, cause: kernpak_tvm::Error },
    /// The parts of an input contradict each other, or code inside it could not be read.
    #[error("{}: {problem}", path.display())]
    #[non_exhaustive]
    Damaged { path: PathBuf, problem: String },
    /// TVM could not use what was to be exported.
    #[error("cannot export to TVM: {problem}")]
    #[non_exhaustive]
    Export { problem: String },
    /// An input was read, but cannot be packed.
    #[error("{}: {problem}", path.display())]
    #[non_exhaustive]
    Input { path: PathBuf, problem: String },
    /// A manifest is malformed or disagrees with its binaries. Lines and columns count from 1, and
    /// `excerpt` is the line with a caret under it.
    #[error("{}:{line}:{column}: {message}\n{excerpt}", path.display())]
    #[non_exhaustive]
    Manifest { path: PathBuf, line: usize, column: usize, message: String, excerpt: String },
    /// The compiler for a source file is missing or does not start.
    #[error("cannot compile {}: {problem}", path.display())]
    #[non_exhaustive]
    NoCompiler { path: PathBuf, problem: String },
    /// A compiler refused a source file. `log` is what it said. `combination` is empty, or names
    /// the build of a matrix, as in ` (with T = f16)`.
    #[error("{compiler} could not compile {}{combination}:\n{log}", path.display())]
    #[non_exhaustive]
    Compile { path: PathBuf, compiler: &'static str, combination: String, log: String },
    /// Two inputs define different kernels under one name.
    #[error("{} and {} each have a different kernel called `{name}`", first.display(), second.display())]
    #[non_exhaustive]
    Clash { name: String, first: PathBuf, second: PathBuf },
    /// Inputs give things of one name that cannot be merged. Each line names two inputs and the cause.
    #[error("{}", all_of(conflicts))]
    #[non_exhaustive]
    Conflicts { conflicts: Vec<String> },
    /// A package cannot be pruned or copied.
    #[error("{problem}")]
    #[non_exhaustive]
    Prune { problem: String },
    /// Writing would replace a file that was read.
    #[error("{} is an input, and would be lost; give the output another name", path.display())]
    #[non_exhaustive]
    OutputIsInput { path: PathBuf },
    #[error("there are no kernels to pack")]
    Empty,
}

impl Error {
    pub(crate) fn io(action: &'static str, path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.into(), cause }
    }

    pub(crate) fn tvm(path: &Path) -> impl Fn(kernpak_tvm::Error) -> Self {
        move |cause| Self::Tvm { path: path.into(), cause }
    }

    pub(crate) fn compile(path: &Path, compiler: &'static str, log: String) -> Self {
        Self::Compile { path: path.into(), compiler, combination: String::new(), log }
    }

    pub(crate) fn input(path: &Path, problem: impl Display) -> Self {
        Self::Input { path: path.into(), problem: problem.to_string() }
    }
}

fn all_of(conflicts: &[String]) -> String {
    match conflicts {
        [only] => only.clone(),
        _ => format!("the inputs have {} conflicts:\n  {}", conflicts.len(), conflicts.join("\n  ")),
    }
}

/// Names in backquotes, cut short when there are too many to read.
pub(crate) fn list<S: Display>(names: impl IntoIterator<Item = S>) -> String {
    const MOST: usize = 12;
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(MOST).map(|name| format!("`{name}`")).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// The near name if there is one, and otherwise all that are known, after `intro`.
pub(crate) fn hint<S: AsRef<str> + Display>(wrong: &str, intro: &str, known: &[S]) -> String {
    match kernpak_package::did_you_mean(wrong, known) {
        near if near.is_empty() && !known.is_empty() => format!("; {intro} {}", list(known)),
        near => near,
    }
}
