//! Opens any input as a package.

use std::path::Path;

use kernpak_package::{Compression, Package};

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
    open_sparing(path.as_ref(), None)
}

/// The same, but it fails if any file that it reads is `output`.
pub fn open_sparing(path: &Path, output: Option<&Path>) -> Result<(Package, Vec<String>), Error> {
    output.iter().try_for_each(|output| spare([path], output))?;
    if let Input::Package = Input::of(path)? {
        return Ok((Package::open(path)?, Vec::new()));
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
    output.iter().try_for_each(|output| spare(packer.files(), output))?;
    Ok((package, packer.warnings().into()))
}

/// Fails if writing `output` would replace one of `inputs`.
pub fn spare<'a>(inputs: impl IntoIterator<Item = &'a Path>, output: &Path) -> Result<(), Error> {
    let Ok(real) = output.canonicalize() else { return Ok(()) };
    match real.is_file()
        && inputs.into_iter().any(|input| input.canonicalize().is_ok_and(|input| input == real))
    {
        true => Err(Error::OutputIsInput { path: output.into() }),
        false => Ok(()),
    }
}
