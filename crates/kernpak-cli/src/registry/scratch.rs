//! Files with no name, which vanish however the process ends.

use std::fs::File;
use std::io::Seek;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use kernpak_package::PackageBuilder;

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
}
