//! Gathers the headers that lie beside a source file.
//!
//! NVRTC cannot be run in another folder, and a header that it finds on disk puts its full path in
//! `__FILE__`, and so in the image of any kernel that asserts. One that is handed over in memory is
//! known by the name that includes it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::{folder_of, read_source};

/// Each local header that `source` reaches, by the name that includes it. `None` if names and files
/// do not pair off, or a macro hides a name: then only the preprocessor can tell which is which.
pub(super) fn gather(path: &Path, source: &str) -> Option<BTreeMap<String, String>> {
    let (mut files, mut texts) = (BTreeMap::<String, PathBuf>::new(), BTreeMap::new());
    let mut pending = vec![(path.to_path_buf(), source.to_string())];
    while let Some((includer, text)) = pending.pop() {
        for operand in text.lines().filter_map(include) {
            let name = operand.strip_prefix(['"', '<'])?.split(['"', '>']).next()?;
            let folders = [folder_of(&includer), folder_of(path)];
            let mut paths = folders[usize::from(operand.starts_with('<'))..].iter().map(|f| f.join(name));
            let Some(found) = paths.find(|path| path.is_file()) else { continue };
            let file = fs::canonicalize(&found).ok()?;
            match files.get(name) {
                Some(known) if *known == file => {}
                None if !files.values().any(|known| *known == file) => {
                    let text = read_source(&found).ok()?;
                    files.insert(name.into(), file);
                    texts.insert(name.into(), text.clone());
                    pending.push((found, text));
                }
                _ => return None,
            }
        }
    }
    Some(texts)
}

fn include(line: &str) -> Option<&str> {
    Some(line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include")?.trim_start())
}
