//! Opens any input as a package.

use std::path::Path;

use kernpak_package::{Compression, Package};

use crate::cargo::Watched;
use crate::input::Input;
use crate::{Error, Packer};

/// With more, [`open`] packs into a temporary file.
const MOST_BYTES_IN_MEMORY: u64 = 16 << 20;

/// Opens a `.kpk` file lazily, or anything else that [`Packer::add`] takes as if it had been packed.
pub fn open(path: impl AsRef<Path>) -> Result<Package, Error> {
    Ok(open_with_warnings(path)?.0)
}

/// Like [`open`], and also gives what [`Packer::warnings`] would.
pub fn open_with_warnings(path: impl AsRef<Path>) -> Result<(Package, Vec<String>), Error> {
    open_watching(path.as_ref()).map(|(package, warnings, _)| (package, warnings))
}

/// The same, with the files that were packed.
pub(crate) fn open_watching(path: &Path) -> Result<(Package, Vec<String>, Watched), Error> {
    if let Input::Package = Input::of(path)? {
        return Ok((Package::open(path)?, Vec::new(), Watched::default()));
    }
    let mut packer = Packer::new();
    let builder = packer.compression(Compression::None).add(path)?.builder()?;
    let package = if packer.byte_len() <= MOST_BYTES_IN_MEMORY {
        Package::from_named_bytes(builder.to_bytes()?, path.display().to_string())?
    } else {
        let folder = std::env::temp_dir();
        let mut file = tempfile::tempfile_in(&folder).map_err(Error::io("write in", &folder))?;
        builder.write_into(&mut file, folder)?;
        Package::from_file(file, path)?
    };
    let (warnings, watched) = packer.into_reports();
    Ok((package, warnings, watched))
}
