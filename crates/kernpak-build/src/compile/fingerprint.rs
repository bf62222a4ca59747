//! Sums up the files that a compilation read, and those that it might have read in their place.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, Metadata};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::{Job, folder_of, headers};

pub(super) struct Fingerprint {
    pub hash: [u8; 32],
    /// No file changed later than this.
    pub changed: SystemTime,
}

impl Fingerprint {
    /// `None` if one of `files` cannot be read.
    ///
    /// A compiler lists the headers that it found, but not the places where it looked first. So any file
    /// in the user's folders that ends like the path of one of them counts too, as does any that
    /// `__has_include` asks for.
    pub fn of(job: &Job, files: &[PathBuf]) -> Option<Self> {
        let mut roots = job.search_path().ok()?;
        roots.extend(roots.clone().iter().filter_map(|root| fs::canonicalize(root).ok()));
        let mut folders: BTreeSet<_> = roots.iter().map(PathBuf::as_path).collect();
        let (mut hasher, mut changed, mut names) = (blake3::Hasher::new(), UNIX_EPOCH, BTreeSet::new());
        for file in files {
            let bytes = fs::read(file).ok()?;
            hasher.update(blake3::hash(&bytes).as_bytes());
            // This comes after the read, so that it shows any change up to then.
            changed = changed.max(last_change(file)?);
            names.extend(
                file.ancestors().skip(1).filter_map(|start| file.strip_prefix(start).ok().map(PathBuf::from)),
            );
            if roots.iter().any(|root| file.starts_with(root)) {
                folders.insert(folder_of(file));
                names.extend(asked_for(&String::from_utf8_lossy(&bytes)));
            }
        }
        for rival in folders.into_iter().flat_map(|folder| present(folder, &names)) {
            hasher.update(rival.as_os_str().as_encoded_bytes()).update(&[0]);
            changed = changed.max(last_change(&rival)?);
        }
        Some(Self { hash: hasher.finalize().into(), changed })
    }
}

fn asked_for(text: &str) -> impl Iterator<Item = PathBuf> {
    let operands = text.split("__has_include").skip(1).map(|rest| rest.trim_start_matches([' ', '\t', '(']));
    operands.filter_map(headers::quoted).map(PathBuf::from)
}

/// The files in `folder` that have one of `names`. One listing rules out nearly all.
fn present(folder: &Path, names: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let listed: HashSet<_> = entries.map(|entry| entry.file_name().to_ascii_lowercase()).collect();
    let may_exist = |name: &&PathBuf| match name.components().next() {
        Some(Component::Normal(first)) => listed.contains(&first.to_ascii_lowercase()),
        _ => true,
    };
    names.iter().filter(may_exist).map(|name| folder.join(name)).filter(|path| path.is_file()).collect()
}

/// When the file, or the link that names it, last changed.
fn last_change(path: &Path) -> Option<SystemTime> {
    let time = change_time(&fs::metadata(path).ok()?)?.max(change_time(&fs::symlink_metadata(path).ok()?)?);
    // Some file systems round down to one or two seconds.
    let is_coarse = time.duration_since(UNIX_EPOCH).ok()?.subsec_nanos() == 0;
    time.checked_add(Duration::from_secs(if is_coarse { 2 } else { 0 }))
}

/// Unlike the time of modification, this one moves when an old file is renamed or copied into place.
#[cfg(unix)]
fn change_time(metadata: &Metadata) -> Option<SystemTime> {
    use std::os::unix::fs::MetadataExt;
    let seconds = Duration::from_secs(metadata.ctime().try_into().ok()?);
    UNIX_EPOCH.checked_add(seconds + Duration::from_nanos(metadata.ctime_nsec().try_into().ok()?))
}

#[cfg(not(unix))]
fn change_time(metadata: &Metadata) -> Option<SystemTime> {
    metadata.modified().ok()
}
