//! Follows the `#include` lines of a source, for when its compiler will not list what it read.
//!
//! Conditions are not evaluated, so this finds every header that might be included.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::PathBuf;

use super::{Job, folder_of};
use crate::Error;

pub(super) struct Headers {
    /// The source and its headers, as full paths.
    pub files: Vec<PathBuf>,
    /// Whether no macro hides a name in the user's own files.
    pub is_complete: bool,
    /// The user's headers by the names that include them, if names and files pair off.
    ///
    /// NVRTC cannot be run in another folder, and a header that it finds on disk puts its full path in
    /// `__FILE__`, and so in the image of any kernel that asserts. One that is handed over in memory is
    /// known by the name that includes it.
    pub texts: Option<BTreeMap<String, String>>,
}

impl Headers {
    /// `system` is searched after the job's own folders.
    pub fn find(job: &Job, system: &[PathBuf]) -> Result<Self, Error> {
        let (local, source) = (job.search_path()?, job.folder()?.join(job.name()));
        let (mut files, mut seen) = (vec![source.clone()], HashSet::new());
        let (mut names, mut texts) = (BTreeMap::<String, PathBuf>::new(), BTreeMap::new());
        let (mut is_complete, mut pairs_off) = (true, true);
        let mut pending = vec![(crate::text::read(&source)?, source, true)];
        while let Some((text, includer, is_own)) = pending.pop() {
            for operand in text.lines().filter_map(include) {
                let Some(name) = quoted(operand) else {
                    is_complete &= !is_own;
                    continue;
                };
                let beside = operand.starts_with('"').then(|| (folder_of(&includer).join(name), is_own));
                let searched = [(&local[..], true), (system, false)]
                    .into_iter()
                    .flat_map(|(folders, own)| folders.iter().map(move |folder| (folder.join(name), own)));
                let found = beside.into_iter().chain(searched).find(|(path, _)| path.is_file());
                let Some((path, is_own)) = found else { continue };
                let file = fs::canonicalize(&path).map_err(Error::io("read", &path))?;
                let is_new = seen.insert(file.clone());
                if is_own {
                    pairs_off &=
                        names.insert(name.into(), file.clone()).map_or(is_new, |known| known == file);
                }
                if !files.contains(&path) {
                    files.push(path.clone());
                }
                if is_new {
                    // One that cannot be read is for the compiler to report, if it is needed at all.
                    let text =
                        crate::text::read(&path).inspect_err(|_| is_complete = false).unwrap_or_default();
                    texts.extend(is_own.then(|| (name.to_string(), text.clone())));
                    pending.push((text, path, is_own));
                }
            }
        }
        Ok(Self { files, is_complete, texts: (is_complete && pairs_off).then_some(texts) })
    }
}

/// What follows `#include` in a line, where a comment may end first.
fn include(line: &str) -> Option<&str> {
    let mut starts = [line].into_iter().chain(line.split_once("*/").map(|(_, rest)| rest));
    starts.find_map(|line| {
        Some(line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include")?.trim_start())
    })
}

/// The name in the `"name"` or `<name>` that starts `operand`.
pub(super) fn quoted(operand: &str) -> Option<&str> {
    operand.strip_prefix(['"', '<'])?.split(['"', '>']).next()
}
