//! What the packer reads from a folder: manifests and Triton's cache.

use std::fs;
use std::num::NonZeroUsize;

use kernpak_build::{Compression, Error, Package, Packer, Progress};

use super::accepted;
use crate::{parts, scratch, seeds};

/// A manifest, among compiled code and arrays.
pub fn manifest(input: &[u8]) -> bool {
    packed_manifest(input).is_some()
}

/// Every `/` becomes `%`, in the names of the files too, so no path leaves the scratch folder. That holds no
/// source, and only the key `compiler` could make one of another file.
pub fn packed_manifest(input: &[u8]) -> Option<Package> {
    let text = String::from_utf8_lossy(input).replace('/', "%");
    if ["compiler", "\\u", "\\U", "\\x"].iter().any(|word| text.contains(word)) {
        return None;
    }
    // One level down, so that `..` is within it too.
    let folder = scratch::folder("manifest/files", seeds::copy_manifest_files);
    pack(|packer| packer.add_manifest(&text, &folder))
}

/// The `.json`, `.ttir`, `.ptx` and optional `.source` files of one kernel.
pub fn triton(input: &[u8]) -> bool {
    let (folder, parts) = (scratch::folder("triton", |_| {}), parts::split(input));
    for (position, extension) in seeds::TRITON_FILES.iter().enumerate() {
        let path = folder.join("kernel").with_extension(extension);
        match parts.get(position) {
            Some(part) => fs::write(path, part).unwrap(),
            None => _ = fs::remove_file(path),
        }
    }
    // TVM's files may hold source.
    let is_tvm = |part: &&[u8]| kernpak_tvm::Library::is_archive(part) || part.starts_with(b"\x7fELF");
    !parts.iter().any(is_tvm) && pack(|packer| packer.add(&folder)).is_some()
}

/// What the packer accepts must give a package that a reader accepts.
pub fn pack(add: impl FnOnce(&mut Packer) -> Result<&mut Packer, Error>) -> Option<Package> {
    let mut packer = Packer::new();
    packer.compression(Compression::None).jobs(NonZeroUsize::MIN);
    packer.on_progress(|event| assert!(!matches!(event, Progress::Compiling { .. }), "{event}"));
    let package =
        Package::from_bytes(accepted(add(&mut packer).and_then(|packer| packer.to_bytes()))?).unwrap();
    package.verify().unwrap();
    for name in package.kernel_names().unwrap() {
        super::package::use_kernel(&package, &package.kernel(&name).unwrap());
    }
    Some(package)
}
