//! What a link needs to know: exports, the needs of a whole image, and LTO-IR.

use kernpak_package::{Format, Version};

use crate::{fixture, image, images, sample};

#[test]
fn a_cuda_library_exports_what_its_caller_imports() {
    for extension in ["cubin", "ptx"] {
        let [main, library] = ["main", "lib"].map(|name| image(&sample(&format!("link_{name}.{extension}"))));
        assert_eq!([main.imports, library.exports], [["_Z8activatef"]; 2]);
        assert!(main.exports.is_empty() && library.entries.is_empty());
        assert_eq!(library.whole.needs.driver, Some(Version::new(13, 0)));
        assert_eq!(library.relocatable, extension == "cubin");
    }
    assert_eq!(image(&sample("link_lib.ptx")).whole.needs.isa, Some(Version::new(9, 0)));
    assert!(!image(&sample("kernels.sm_90.cubin")).relocatable);
}

#[test]
fn variables_are_exported_and_kernels_are_not() {
    let mut images = images(&fixture("cuda/lto.fatbin"));
    images.retain(|image| image.format != Format::LtoIr);
    assert_eq!(images.len(), 2);
    for image in images {
        assert_eq!(image.exports, ["_Z5shapef", "bias"], "{}", image.format);
    }
}

#[test]
fn lto_ir_reads_back_from_a_fatbin_of_its_own() {
    let mut images = images(&fixture("cuda/lto.fatbin"));
    images.retain(|image| image.format == Format::LtoIr);
    let targets: Vec<_> = images.iter().map(|image| image.target.to_string()).collect();
    assert_eq!(targets, ["sm_80", "sm_90a", "sm_100f"]);
    for member in images {
        assert!(member.entries.is_empty() && member.relocatable);
        assert_eq!(member.whole.needs.driver, Some(Version::new(12, 0)));
        assert!(image(&member.bytes) == member);
    }
    let alone = sample("link_lib.lto.fatbin");
    assert!(image(&alone).bytes == alone);
    assert_eq!(image(&alone).whole.needs.driver, Some(Version::new(13, 0)));
}

#[test]
fn a_vulkan_library_needs_no_entry_point() {
    let library = image(&fixture("spirv/export.spv"));
    assert_eq!((library.entries.len(), library.exports), (0, vec!["scaled".to_owned()]));
    assert_eq!(Vec::from_iter(library.whole.needs.features), ["Float64"]);
    assert_eq!(library.whole.spec_constants.iter().map(|constant| constant.id).collect::<Vec<_>>(), [5]);
}
