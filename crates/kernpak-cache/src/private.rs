//! Entries hold code that will run, so nobody else may write them.
//!
//! Where there are no Unix modes, files inherit the access rules of their folder.

use std::fs::{DirBuilder, File, Metadata, OpenOptions};
use std::io;
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

/// Makes `path` and its missing parents, for this user alone.
pub fn create_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    builder.mode(0o700);
    builder.recursive(true).create(path)
}

/// Options that make files for this user alone.
pub fn options() -> OpenOptions {
    let mut options = File::options();
    options.write(true);
    #[cfg(unix)]
    options.mode(0o600);
    options
}

/// Root is trusted too, so that a system image can bring a warm cache.
#[cfg(unix)]
pub fn check(metadata: &Metadata) -> io::Result<()> {
    let (owner, user, mode) = (metadata.uid(), rustix::process::geteuid().as_raw(), metadata.mode() & 0o777);
    let problem = if owner != user && owner != 0 {
        format!("it belongs to user {owner}, not to user {user}")
    } else if mode & 0o022 != 0 {
        format!("other users can write to it (its mode is {mode:o}, wanted 700)")
    } else {
        return Ok(());
    };
    Err(io::Error::new(io::ErrorKind::PermissionDenied, problem))
}

#[cfg(not(unix))]
pub fn check(_: &Metadata) -> io::Result<()> {
    Ok(())
}
