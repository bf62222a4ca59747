//! Files with no name, which vanish however the process ends.

use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use kernpak_package::{PackageBuilder, write_atomically_with};

/// A folder to make them in.
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn temporary() -> Self {
        Self(std::env::temp_dir())
    }

    /// Where `output` will be, since that has room for a package and the temporary folder may be memory.
    pub fn beside(output: &Path) -> Self {
        match output.parent().filter(|folder| !folder.as_os_str().is_empty()) {
            _ if output.metadata().is_ok_and(|old| !old.is_file()) => Self::temporary(),
            folder => Self(folder.unwrap_or(Path::new(".")).into()),
        }
    }

    pub fn file(&self) -> Result<File> {
        tempfile::tempfile_in(&self.0).with_context(|| format!("cannot write in {}", self.0.display()))
    }

    /// A file that holds the package, from its start.
    pub fn write(&self, builder: &PackageBuilder) -> Result<File> {
        let mut file = self.file()?;
        builder.write_into(&mut file, &self.0)?;
        file.rewind()?;
        Ok(file)
    }

    /// Writes the package to `output`. No name leads to it until it is whole.
    pub fn publish(&self, builder: &PackageBuilder, output: &Path) -> Result<()> {
        #[cfg(target_os = "linux")]
        if self.publish_by_link(builder, output)? {
            return Ok(());
        }
        // A copy takes far less time than compressing, so there is little in which to be interrupted.
        let mut whole = self.write(builder)?;
        write_atomically_with(output, |file| {
            io::copy(&mut whole, file).map(drop).with_context(|| format!("cannot write {}", output.display()))
        })
    }

    /// False if the file system or the output does not allow it.
    #[cfg(target_os = "linux")]
    fn publish_by_link(&self, builder: &PackageBuilder, output: &Path) -> Result<bool> {
        use std::os::fd::AsRawFd;

        use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat, open};

        let old = output.symlink_metadata().ok();
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        let Ok(mut file) = open(&self.0, flags, Mode::from_raw_mode(0o666)).map(File::from) else {
            return Ok(false);
        };
        let handle = format!("/proc/self/fd/{}", file.as_raw_fd());
        if old.as_ref().is_some_and(|old| !old.is_file()) || !Path::new(&handle).exists() {
            return Ok(false);
        }
        builder.write_into(&mut file, output)?;
        let unwritable = || format!("cannot write {}", output.display());
        old.map_or(Ok(()), |old| file.set_permissions(old.permissions())).with_context(unwritable)?;
        file.sync_all().with_context(unwritable)?;
        // A link cannot replace a file, but a rename can.
        let link = |path: &Path| Ok(linkat(CWD, &handle, CWD, path, AtFlags::SYMLINK_FOLLOW)?);
        let Ok(named) = tempfile::Builder::new().prefix(".kpk-").make_in(&self.0, link) else {
            return Ok(false);
        };
        named.persist(output).map_err(|failed| failed.error).with_context(unwritable)?;
        Ok(true)
    }
}
