//! The suite's kernels. Paths are relative, since the test binary is copied to other machines.

use std::path::Path;
use std::sync::LazyLock;

use kernpak::{Device, Kernel, Module, Package};
use kernpak_build::{Compression, Packer};

use crate::Outcome;

const FOLDER: &str = "kernels";

/// The `rounds` that keep a kernel busy for many times as long as a launch takes.
pub const SLOW: u32 = 50_000;

/// The package of all the manifests in `kernels/`.
pub fn suite() -> &'static Package {
    static SUITE: LazyLock<Outcome<Package>> = LazyLock::new(|| {
        let mut packer = Packer::new();
        for manifest in ["portable.toml", "vulkan.toml", "cuda.toml", "level-zero.toml"] {
            packer.add(Path::new(FOLDER).join(manifest))?;
        }
        Ok(packer.compression(Compression::None).to_package()?)
    });
    SUITE.as_ref().unwrap_or_else(|error| panic!("cannot pack the kernels from this folder: {error}"))
}

/// The kernels that every back end has, and the function `chain` of them.
pub fn with_chain() -> Outcome<Package> {
    let read = |name| std::fs::read_to_string(Path::new(FOLDER).join(name));
    let texts = read("portable.toml").and_then(|kernels| Ok(kernels + &read("chain.toml")?));
    pack(&texts.map_err(|error| format!("cannot read `{FOLDER}` in this folder: {error}"))?)
}

/// Packs a manifest whose files are in `kernels/`.
pub fn pack(manifest: &str) -> Outcome<Package> {
    Ok(Packer::new()
        .compression(Compression::None)
        .add_manifest(manifest, Path::new(FOLDER))?
        .to_package()?)
}

/// Loads a package of the suite's code.
pub fn load(device: &Device, package: &Package) -> kernpak::Result<Module> {
    // SAFETY: the suite's kernels keep their contracts.
    unsafe { device.load(package) }
}

/// A kernel of [`suite`], in a module of its own, so that nothing of it is built yet.
pub fn kernel(device: &Device, name: &str) -> kernpak::Result<Kernel> {
    load(device, suite())?.kernel(name)
}

/// What the kernel `step` makes of `start`, when it is launched in turn with each of `adds`.
pub fn stepped(start: u32, adds: impl IntoIterator<Item = u32>) -> u32 {
    adds.into_iter().fold(start, |value, add| value.wrapping_mul(3).wrapping_add(add))
}
