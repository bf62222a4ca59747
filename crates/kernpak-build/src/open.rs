//! Opens any input as a package.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use kernpak_package::{Compression, Package};

use crate::input::Input;
use crate::{Error, Packer, extract};

/// With more, [`open`] packs into a temporary file.
const MOST_BYTES_IN_MEMORY: u64 = 16 << 20;

/// Opens a `.kpk` file lazily, or anything else that [`Packer::add`] takes as if it had been packed.
pub fn open(path: impl AsRef<Path>) -> Result<Package, Error> {
    Ok(open_with_warnings(path)?.0)
}

/// Like [`open`], and also gives what [`Packer::warnings`] would.
pub fn open_with_warnings(path: impl AsRef<Path>) -> Result<(Package, Vec<String>), Error> {
    Opened::new(path.as_ref()).map(|opened| (opened.package, opened.warnings))
}

/// An input as a package, with the files that it was made from.
#[allow(missing_docs)]
pub struct Opened {
    pub package: Package,
    pub warnings: Vec<String>,
    files: Vec<PathBuf>,
}

impl Opened {
    /// Takes what [`open`] does.
    pub fn new(path: &Path) -> Result<Self, Error> {
        if let Input::Package = Input::of(path)? {
            return Ok(Self {
                package: Package::open(path)?,
                warnings: Vec::new(),
                files: vec![path.into()],
            });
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
        Ok(Self {
            package,
            warnings: packer.warnings().into(),
            files: packer.files().map(Into::into).collect(),
        })
    }

    /// The package, unless writing one of `outputs` would replace a file that it was made from.
    pub fn sparing(&self, outputs: impl IntoIterator<Item: AsRef<Path>>) -> Result<Package, Error> {
        spare(&self.files, outputs).map(|()| self.package.clone())
    }

    /// Like [`extract`](crate::extract), but it replaces none of those files.
    pub fn extract(&self, folder: &Path) -> Result<Vec<PathBuf>, Error> {
        extract::extract_if(&self.package, folder, |paths| spare(&self.files, paths))
    }
}

/// Fails if writing one of `outputs` would replace one of `inputs`.
pub fn spare(
    inputs: impl IntoIterator<Item: AsRef<Path>>,
    outputs: impl IntoIterator<Item: AsRef<Path>>,
) -> Result<(), Error> {
    let inputs: HashSet<_> = inputs.into_iter().flat_map(fs::canonicalize).collect();
    let is_input =
        |output: &Path| output.is_file() && fs::canonicalize(output).is_ok_and(|real| inputs.contains(&real));
    match outputs.into_iter().find(|output| is_input(output.as_ref())) {
        Some(output) => Err(Error::OutputIsInput { path: output.as_ref().into() }),
        None => Ok(()),
    }
}
