//! A copy of a source and its headers in plain UTF-8. Each compiler chokes on some byte-order mark or stray byte.

use std::fs;
use std::path::{Component, Path, PathBuf};

use super::headers::Headers;
use super::{Job, Output, folder_of};
use crate::{Error, text};

/// Runs `compile` on such a copy. `None` if every file is plain already, or no copy can be made.
pub(super) fn compile(
    job: &Job,
    compile: impl FnOnce(&Job) -> Result<Output, Error>,
) -> Option<Result<Output, Error>> {
    let Headers { files, is_complete, .. } = Headers::find(job, &[]).ok()?;
    let texts = files.iter().map(|file| text::read(file).ok()).collect::<Option<Vec<_>>>()?;
    if files.iter().zip(&texts).all(|(file, text)| fs::read(file).is_ok_and(|bytes| bytes == text.as_bytes()))
    {
        return None;
    }
    let root = tempfile::tempdir().ok()?;
    let copy_of = |path: &Path| root.path().join(rootless(path));
    for (file, text) in files.iter().zip(texts) {
        let copy = copy_of(file);
        fs::create_dir_all(folder_of(&copy)).and_then(|()| fs::write(copy, text)).ok()?;
    }
    // A header that a macro names was not copied, and is found where it is.
    let originals = job.search_path().ok()?;
    let include = originals.iter().map(|folder| copy_of(folder)).chain(originals.iter().cloned()).collect();
    Some(match compile(&Job { path: copy_of(files.first()?), include, ..job.clone() }) {
        Ok(output) => {
            let original = |file: PathBuf| {
                file.strip_prefix(&root).map_or(file.clone(), |rest| Path::new("/").join(rest))
            };
            let read =
                output.files.filter(|_| is_complete).map(|read| read.into_iter().map(original).collect());
            Ok(Output { files: read, ..output })
        }
        Err(Error::Compile { compiler, log, .. }) => {
            Err(Error::compile(&job.path, compiler, log.replace(&*root.path().to_string_lossy(), "")))
        }
        Err(error) => Err(error),
    })
}

/// A full path as one within another folder, which it cannot leave.
fn rootless(path: &Path) -> PathBuf {
    let mut within = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => within.push(name),
            Component::ParentDir => _ = within.pop(),
            _ => {}
        }
    }
    within
}
