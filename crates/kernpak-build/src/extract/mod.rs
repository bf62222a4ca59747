//! Writes a package back out as its images, its arrays and a manifest.

mod data;
mod micro;
mod names;
mod steps;
mod tvm;
mod writer;

use std::fs;
use std::path::{Path, PathBuf};

use kernpak_package::{Package, write_atomically};

use self::data::DataFiles;
use crate::data::Data;
use crate::store::Store;
use crate::{Error, manifest, unpack};

/// Writes every image and array of `package` into `folder`, unchanged, and then `kernpak.toml`, a manifest
/// that packs to the same package. Gives the paths in that order.
///
/// The folder is made if it is missing. Files of the same names are replaced, each all at once, and
/// only after the whole package has been read.
pub fn extract(package: &Package, folder: impl AsRef<Path>) -> Result<Vec<PathBuf>, Error> {
    extract_if(package, folder.as_ref(), |_| Ok(()))
}

/// Nothing is written unless `allow` accepts the paths.
pub(crate) fn extract_if(
    package: &Package,
    folder: &Path,
    allow: impl FnOnce(&[PathBuf]) -> Result<(), Error>,
) -> Result<Vec<PathBuf>, Error> {
    let mut images = Store::default();
    let kernels = unpack::kernels(package, &mut images)?;
    let data = Data::read(package, &kernels)?;
    let mut arrays = DataFiles::new(&data);
    let microkernels = unpack::microkernels(package, &mut images)?;
    let named = names::name_images(&kernels, &microkernels);
    let text = writer::manifest(package, (&kernels, &microkernels), &named, &images, &mut arrays)?;

    let names = named.iter().map(|(_, name)| name.as_str()).chain(arrays.names());
    let paths: Vec<_> = names.chain([manifest::FILE_NAME]).map(|name| folder.join(name)).collect();
    allow(&paths)?;
    let is_in_the_way = |path: &Path| fs::symlink_metadata(path).is_ok_and(|found| !found.is_file());
    if let Some(path) = paths.iter().find(|path| is_in_the_way(path)) {
        return Err(Error::input(path, "this is a link or a folder, so it will not be replaced"));
    }
    data.bytes.values().flat_map(|data| data.pieces()).try_for_each(|piece| piece.map(drop))?;
    fs::create_dir_all(folder).map_err(Error::io("create", folder))?;
    for (id, name) in &named {
        write_atomically(folder.join(name), &images.read(*id)?)?;
    }
    arrays.write(folder)?;
    write_atomically(folder.join(manifest::FILE_NAME), text.trim_start().as_bytes())?;
    Ok(paths)
}
