//! Takes a package apart, to be packed again or extracted.

use std::path::Path;

use kernpak_package::micro::Microkernel;
use kernpak_package::{Kernel, Package, Variant};

use crate::Error;
use crate::data::Data;
use crate::loader::Loader;
use crate::packer::Contents;
use crate::store::Store;

/// Every kernel of `package`. Their images go into `store`.
pub(crate) fn kernels(package: &Package, store: &mut Store) -> Result<Vec<Kernel>, Error> {
    let kernels = package.all_kernels()?;
    store.copy(package, kernels.iter().flat_map(|kernel| &kernel.variants).flat_map(Variant::images))?;
    Ok(kernels)
}

/// The same for its microkernels.
pub(crate) fn microkernels(package: &Package, store: &mut Store) -> Result<Vec<Microkernel>, Error> {
    let all = package.all_microkernels()?;
    store.copy(package, all.iter().flat_map(|microkernel| &microkernel.code).map(|code| code.image))?;
    Ok(all)
}

pub(crate) fn load(loader: &mut Loader<'_>, path: &Path) -> Result<Contents, Error> {
    loader.announce(path);
    let package = Package::open(path)?;
    crate::prune::check_record_kinds(&package).map_err(|error| Error::input(path, error))?;
    let kernels = kernels(&package, &mut loader.images)?;
    loader.tvm.extend(package.tvm()?.cloned());
    Ok(Contents {
        name: package.name().map(Into::into),
        version: package.version().map(Into::into),
        data: Data::read(&package, &kernels)?,
        kernels,
        microkernels: microkernels(&package, &mut loader.images)?,
        is_package: true,
        ..Contents::default()
    })
}
