//! Replacing a file all at once.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use super::output::unwritable;
use crate::Error;

/// Writes `bytes` to `path`, which afterwards holds all of them or, on any failure, what it held.
pub fn write_atomically(path: impl AsRef<Path>, bytes: &[u8]) -> Result<(), Error> {
    let path = path.as_ref();
    write_atomically_with(path, |file| file.write_all(bytes).map_err(unwritable(path)))
}

/// Like [`write_atomically`], with whatever `fill` writes. It gets a new file, unless `path` is a device
/// or a pipe.
pub fn write_atomically_with<E: From<Error>>(
    path: &Path,
    fill: impl FnOnce(&mut File) -> Result<(), E>,
) -> Result<(), E> {
    let failed = |cause| E::from(unwritable(path)(cause));
    let old = fs::metadata(path).ok();
    // Renaming over a device or a pipe would destroy it.
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return fill(&mut File::create(path).map_err(failed)?);
    }
    // Through a symbolic link, it is the file at the other end that changes.
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let mut draft = Draft::nameless(&target).map_or_else(|| Draft::named(&target), Ok).map_err(failed)?;
    old.map_or(Ok(()), |old| draft.file.set_permissions(old.permissions())).map_err(failed)?;
    fill(&mut draft.file)?;
    draft.replace(&target).map_err(failed)
}

/// A file beside the one that it will replace. Dropping it removes it.
struct Draft {
    file: File,
    name: Option<PathBuf>,
}

impl Draft {
    fn named(target: &Path) -> io::Result<Self> {
        let (name, file) = with_free_name(target, |name| File::create_new(name))?;
        Ok(Self { file, name: Some(name) })
    }

    /// One that vanishes however the process ends, where the system has such files.
    fn nameless(target: &Path) -> Option<Self> {
        nameless::create(target).map(|file| Self { file, name: None })
    }

    fn replace(mut self, target: &Path) -> io::Result<()> {
        self.file.sync_all()?;
        // A link cannot replace a file, but a rename can.
        if self.name.is_none() {
            self.name = Some(with_free_name(target, |name| nameless::link(&self.file, name))?.0);
        }
        self.name.iter().try_for_each(|name| fs::rename(name, target))?;
        self.name = None;
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // The failure that led here is the one to report.
        let _ = self.name.as_ref().map(fs::remove_file);
    }
}

fn with_free_name<T>(beside: &Path, make: impl Fn(&Path) -> io::Result<T>) -> io::Result<(PathBuf, T)> {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    loop {
        let name = format!(".kpk-{}-{}.tmp", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let name = beside.with_file_name(name);
        match make(&name) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            result => return result.map(|made| (name, made)),
        }
    }
}

#[cfg(target_os = "linux")]
mod nameless {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat, open};

    use super::{File, Path, PathBuf, io};

    pub fn create(beside: &Path) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        let file = File::from(open(beside.with_file_name("."), flags, Mode::from_raw_mode(0o666)).ok()?);
        handle(&file).exists().then_some(file)
    }

    pub fn link(file: &File, name: &Path) -> io::Result<()> {
        Ok(linkat(CWD, handle(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }

    fn handle(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }
}

#[cfg(not(target_os = "linux"))]
mod nameless {
    use super::{File, Path, io};

    pub fn create(_: &Path) -> Option<File> {
        None
    }

    pub fn link(_: &File, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_draft_with_a_name_replaces_its_target_or_leaves_no_trace() {
        let folder = tempfile::tempdir().unwrap();
        let (target, count) = (folder.path().join("a"), || fs::read_dir(&folder).unwrap().count());
        fs::write(&target, "old").unwrap();
        let [mut kept, dropped] = [(); 2].map(|()| Draft::named(&target).unwrap());
        assert_eq!(count(), 3);
        drop(dropped);
        kept.file.write_all(b"new").unwrap();
        assert_eq!(fs::read(&target).unwrap(), b"old");
        kept.replace(&target).unwrap();
        assert_eq!((fs::read(&target).unwrap(), count()), (b"new".into(), 1));
    }
}
