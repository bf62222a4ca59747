//! Tells kinds of input apart, and finds them in folders.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use kernpak_image::Kind;
use kernpak_package::Package;

use crate::compile::Language;
use crate::loader::canonical;
use crate::{Error, manifest, text, triton, tvm};

/// PTX may open with long comments.
const START_BYTES: u64 = 64 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Input {
    Folder,
    Package,
    Compiled(Kind),
    Source(Language),
    /// The JSON file of a Triton cache folder.
    Triton,
    /// A loose module or a parameter file. TVM's libraries are among the host files and archives.
    Tvm,
    Archive,
    Manifest,
    Unknown,
}

impl Input {
    pub fn of(path: &Path) -> Result<Self, Error> {
        let failed = Error::io("read", path);
        let metadata = fs::metadata(path).map_err(&failed)?;
        if metadata.is_dir() {
            return Ok(Self::Folder);
        }
        // Telling the kind would use up the start of a pipe.
        if !metadata.is_file() {
            return Err(Error::input(path, "found a pipe or a device, wanted a file or a folder"));
        }
        let mut start = Vec::new();
        File::open(path).and_then(|file| file.take(START_BYTES).read_to_end(&mut start)).map_err(failed)?;
        let start = text::unmarked(&start);
        Ok(if Package::recognizes(&start) {
            Self::Package
        } else if tvm::files::recognizes(path, &start) {
            Self::Tvm
        } else if let Some(kind) = kernpak_image::sniff(&start) {
            Self::Compiled(kind)
        } else if tvm::Library::is_archive(&start) {
            Self::Archive
        } else if let Some(language) = Language::of(path) {
            Self::Source(language)
        } else if triton::recognizes(path, &start) {
            Self::Triton
        } else if manifest::recognizes(path, &start) {
            Self::Manifest
        } else {
            Self::Unknown
        })
    }

    pub fn may_be_tvms(self) -> bool {
        matches!(self, Self::Tvm | Self::Archive | Self::Compiled(Kind::Host))
    }

    /// Whether [`Loader::read`](crate::loader::Loader::read) takes it.
    pub fn is_compiler_output(self) -> bool {
        matches!(self, Self::Tvm | Self::Archive | Self::Compiled(_))
    }
}

/// Refuses a file that is over the `limit` for its kind, `what`, before it is read.
pub(crate) fn check_size(path: &Path, limit: u64, what: &str) -> Result<(), Error> {
    match fs::metadata(path).map_err(Error::io("read", path))?.len() {
        bytes if bytes > limit => {
            Err(Error::input(path, format_args!("it has {bytes} bytes, but the limit for {what} is {limit}")))
        }
        _ => Ok(()),
    }
}

/// The file of the same name as `path` with that extension, which may be in upper case.
pub(crate) fn beside(path: &Path, extension: &str) -> PathBuf {
    let [usual, upper] =
        [extension, &extension.to_uppercase()].map(|extension| path.with_extension(extension));
    if !usual.exists() && upper.exists() { upper } else { usual }
}

/// Every file under `folder` with its kind, sorted, leaving out the images of Triton kernels.
pub(crate) fn walk(folder: &Path) -> Result<Vec<(PathBuf, Input)>, Error> {
    let (mut files, mut pending, mut seen) = (Vec::new(), vec![folder.to_path_buf()], HashSet::new());
    while let Some(folder) = pending.pop() {
        // Symbolic links can form a loop.
        if !seen.insert(canonical(&folder)?) {
            continue;
        }
        for path in children(&folder).map_err(Error::io("read", &folder))? {
            if path.is_dir() {
                pending.push(path);
            } else if path.is_file() {
                let input = Input::of(&path)?;
                files.push((path, input));
            }
        }
    }
    let kernels = files.iter().filter(|(_, input)| *input == Input::Triton);
    let claimed: HashSet<_> = kernels.flat_map(|(path, _)| triton::image_paths(path)).collect();
    files.retain(|(path, _)| !claimed.contains(path));
    files.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(files)
}

/// The paths in `folder`, sorted.
pub(crate) fn children(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut paths: Vec<_> =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<_>>()?;
    paths.sort();
    Ok(paths)
}
