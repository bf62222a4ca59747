//! Packages whose kernels need a link or constants when they are loaded.

use std::path::Path;

use kernpak::{Backend, Context, Geometry, Module};
use kernpak_build::Packer;
use kernpak_conformance::Outcome;

use crate::rig::{Rig, on_each_backend};

fn load(context: &Context, manifest: &str) -> Outcome<Module> {
    let package = Packer::new().add_manifest(manifest, Path::new("programs"))?.to_package()?;
    // SAFETY: the code is the suite's own.
    Ok(unsafe { context.load(&package) }?)
}

/// A module with `use_triple`, which needs a library, and `constants`, which is built for three counts.
pub fn linked_module(rig: &Rig, context: &Context) -> Outcome<Module> {
    let [importer, exporter, constants] = ["importer", "exporter", "constants"].map(|name| rig.file(name));
    let manifest = format!(
        r#"
        library.math.file = "{exporter}"

        [kernel.use_triple]
        params = ["result: out i32[n]"]
        require = "n % 64 == 0"
        file = "{importer}"
        link = "math"
        args = ["result"]
        threads = ["n"]

        [kernel.constants]
        params = ["result: out i64[4]", "count: const i32 = 2"]
        file = "{constants}"
        args = ["result"]
        spec = {{ 1 = "count * 100", 4 = true }}
        spec_over = {{ count = "1..=3" }}
        threads = [1]
        "#
    );
    load(context, &manifest)
}

#[test]
fn a_library_is_linked_and_constants_are_folded_at_load() {
    on_each_backend(|rig| {
        let module = linked_module(rig, &rig.context)?;
        module.preload()?;
        for device in rig.context.devices() {
            rig.expect_tripled(device, &module.kernel("use_triple")?)?;
            let (result, stream) = (device.upload(&[0_i64; 4])?, device.stream()?);
            for count in [3, 1, 2, 3] {
                module.kernel("constants")?.launch(&stream, (&result, count))?;
                assert!(!rig.computes || result.read::<i64>()? == [count * 100, 15, 9, 1]);
            }
        }
        Ok(())
    });
}

#[test]
fn a_manifests_metadata_is_enforced() {
    on_each_backend(|rig| {
        let globals = if rig.backend == Backend::Vulkan { "" } else { r#"globals.hits = "counter""# };
        let manifest =
            format!("[kernel.sizes]\nfile = \"{}\"\nrequired_block = [4, 2]\n{globals}", rig.file("basic"));
        let kernel = load(&rig.alone(), &manifest)?.kernel("sizes")?;
        rig.expect(rig.first(), &kernel, Geometry::new().threads([8, 2]), &[40201_i32; 16])?;
        assert!(
            rig.refusal(&kernel, Geometry::new().grid([1]).block([2]))?.contains("was built for [4, 2, 1]")
        );
        assert!(globals.is_empty() || kernel.global(rig.first(), "hits")?.byte_len() == 4);
        Ok(())
    });
}
