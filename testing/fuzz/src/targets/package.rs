//! Packages, and the binaries of programs.

use kernpak_build::{Bindings, Language, Selection};
use kernpak_link::micro::{self, Catalog, Query};
use kernpak_package::plan::Interface;
use kernpak_package::{Choice, Compression, Kernel, Package, Profile};

use super::accepted;

/// A file as it is. Few edits get past its hashes.
pub fn file(input: &[u8]) -> bool {
    Interface::unwrap(input).is_some_and(|unwrapped| unwrapped.is_ok()) || package(input.into())
}

/// An [outline](crate::outline) of a package or, after a `b`, what follows the hash in a program's binary.
pub fn rehashed(input: &[u8]) -> bool {
    let [b'b', body @ ..] = input else { return package(crate::outline::write(input)) };
    let binary = [b"\x89KPB\r\n\x1a\n", &blake3::hash(body).as_bytes()[..], body].concat();
    let Ok((interface, native)) = Interface::unwrap(&binary).unwrap() else { return false };
    for routine in &interface.routines {
        accepted(interface.metadata.apply(&mut routine.entry.clone()));
    }
    let again = interface.wrap(native).unwrap();
    assert_eq!(Interface::unwrap(&again).unwrap().unwrap(), (interface, native));
    true
}

fn package(bytes: Vec<u8>) -> bool {
    let Some(package) = accepted(Package::from_bytes(bytes)) else { return false };
    let is_sound = accepted(package.verify()).is_some();
    accepted(package.sizes());
    accepted(package.tvm());
    accepted(package.image_sizes());
    accepted(package.unknown_record_kinds());
    accepted(package.names_by_alias(|_| true));
    for name in accepted(package.kernel_names()).unwrap_or_default() {
        accepted(package.kernel(&name)).inspect(|kernel| use_kernel(&package, kernel));
    }
    for name in accepted(package.constant_names()).unwrap_or_default() {
        accepted(package.constant(&name).and_then(|array| package.array_data(&array)?.to_vec()));
    }
    use_microkernels(&package);
    if let Some(bindings) = accepted(Bindings::new(&package)) {
        for language in [Language::Rust, Language::C, Language::Python] {
            assert!(bindings.generate(language).is_ascii());
        }
    }
    if is_sound {
        copy(&package);
    }
    is_sound
}

fn devices() -> [Profile; 3] {
    ["sm_90a", "vulkan1.3", "dg2"].map(|target| Profile::of_target(target.parse().unwrap(), None))
}

pub fn use_kernel(package: &Package, kernel: &Kernel) {
    use_contract(kernel);
    accepted(package.check_steps(kernel)).map(|uses| kernel.step_warnings(&uses));
    for id in kernel.variants.iter().flat_map(|variant| variant.images()) {
        accepted(package.image(id));
    }
    for case in accepted(package.tests(&kernel.name)).unwrap_or_default() {
        accepted(case.check(kernel));
        for (name, array) in case.arrays() {
            case.view(name).map(|view| view.span(array.byte_len().unwrap_or_default()));
            accepted(package.array_data(array).and_then(|data| data.to_vec()));
        }
    }
}

/// Lints a valid contract, and compiles it for a device of each back end.
pub fn use_contract(kernel: &Kernel) {
    kernel.warnings().iter().for_each(|warning| _ = warning.to_string());
    accepted(kernel.with_launch_values());
    kernel.inferred_outputs();
    for device in devices() {
        accepted(Choice::new(kernel, &device)).map(|choice| choice.ambiguous(kernel).len());
    }
}

fn use_microkernels(package: &Package) {
    for name in accepted(package.microkernel_names()).unwrap_or_default() {
        let Some(microkernel) = accepted(package.microkernel(&name)) else { continue };
        for language in [micro::Language::Cuda, micro::Language::Glsl, micro::Language::OpenCl] {
            accepted(micro::shim(&[("call", &microkernel)], language));
            accepted(micro::provider_shim(&microkernel.interface, language));
        }
    }
    if let Some(catalog) = accepted(Catalog::new().add(package)) {
        accepted(catalog.select(&Query::new()));
    }
}

/// A copy of a sound package is sound, and has the same kernels.
fn copy(package: &Package) {
    accepted(kernpak_build::prune(package, &devices()[..1]));
    let Some(mut builder) = accepted(Selection::whole(package).and_then(|all| all.builder())) else { return };
    builder.compression(Compression::None).threads(std::num::NonZeroUsize::MIN);
    let Some(bytes) = accepted(builder.to_bytes()) else { return };
    let copy = Package::from_bytes(bytes).unwrap();
    copy.verify().unwrap();
    assert_eq!(copy.kernel_names().unwrap(), package.kernel_names().unwrap());
    accepted(kernpak_build::diff(package, &copy, &[]));
}
