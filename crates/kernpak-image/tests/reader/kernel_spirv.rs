//! SPIR-V of the Kernel dialect.

use kernpak_image::{Error, Image, specialize};
use kernpak_package::{DType, Effects, Format, Place, Target, Version};

use crate::{assert_contains, error, fixture, image, intel, kernel, only, types};

fn opencl(name: &str) -> Image {
    image(&fixture(&format!("opencl/{name}.spv")))
}

#[test]
fn a_kernel_has_a_named_slot_for_each_parameter() {
    let image = image(&intel("saxpy.spv"));
    assert_eq!((image.format, image.target), (Format::Spirv, Target::Spirv64));
    assert!(image.imports.is_empty() && image.exports.is_empty());
    let saxpy = only(image.entries);
    assert_eq!(types(&saxpy), "inout f32*, in f32*, f32, integer[4]");
    assert_eq!(
        saxpy.slots.iter().flat_map(|slot| slot.name.as_deref()).collect::<Vec<_>>(),
        ["y", "x", "a", "n"]
    );
    assert_eq!((saxpy.writes, saxpy.effects, saxpy.entry.block), (vec![0], Effects::Arguments, None));
    assert_eq!((saxpy.entry.needs.isa, saxpy.entry.needs.features.len()), (Some(Version::new(1, 0)), 0));
}

#[test]
fn integers_have_a_sign_only_if_the_source_types_are_kept() {
    let (bare, typed) = (opencl("arguments"), opencl("arguments.typed"));
    let both = |name| [&bare, &typed].map(|image| types(kernel(image, name)));
    assert_eq!(
        both("scalars"),
        [
            "inout f64*, integer[1], integer[2], integer[4], integer[8], f32, f64, integer[4]",
            "inout f64*, i8, u16, i32, u64, f32, f64, integer[4]"
        ]
    );
    assert_eq!(
        both("pointers"),
        [
            "inout f16*, in void*, in f32*, in void*, inout void*, u32, in void*",
            "inout f16*, in i16*, in f32*, in void*, inout i64*, u32, in void*"
        ]
    );
    assert_eq!(kernel(&bare, "pointers").slots[5].place, Place::Local);
}

#[test]
fn optimization_and_debug_information_change_nothing() {
    for name in ["arguments", "arguments.typed", "arguments.debug"] {
        let image = opencl(name);
        assert_eq!(
            types(kernel(&image, "aggregates")),
            "inout f32*, struct[16], struct[2], struct[32], struct[9], struct[16]"
        );
        let tiled = kernel(&image, "tiled");
        assert_eq!(types(tiled), "inout f32*, in f32*", "{name}");
        assert_eq!((tiled.entry.block, tiled.entry.subgroup_size), (Some([32, 2, 1]), Some(16)));
        let shared = ["tiled", "pointers"].map(|name| kernel(&image, name).entry.needs.shared_bytes);
        assert_eq!(shared, [256, 0], "{name}");
        let reaching = image.entries.iter().filter(|kernel| kernel.effects == Effects::Any);
        assert_eq!(only(reaching.collect()).entry.name, "chase");
        assert_eq!(Vec::from_iter(&image.whole.needs.features), ["Float16", "Float64", "Int64Atomics"]);
        assert_eq!(image.imports, [""; 0]);
        let refused = only(image.refused);
        assert_eq!((&*refused.name, &*refused.reason), ("picture", "its parameter `in` is an image"));
    }
}

#[test]
fn constants_are_listed() {
    let image = image(&intel("spec.spv"));
    let constants: Vec<_> =
        image.whole.spec_constants.iter().map(|constant| (constant.id, constant.dtype)).collect();
    assert_eq!(constants, [(1, DType::I32), (2, DType::F32), (3, DType::I64), (4, DType::Bool)]);
    assert_eq!(image.entries[0].entry.spec_constants, image.whole.spec_constants);
}

#[test]
fn imports_exports_and_globals_are_found() {
    let [import, export, global] = ["import.spv", "export.spv", "global.spv"].map(|name| image(&intel(name)));
    assert_eq!([import.imports, export.exports], [["triple"], ["triple"]]);
    assert!(export.entries.is_empty() && export.whole.needs.isa.is_some());
    assert_eq!(global.exports, ["counter", "table"]);
    assert_eq!([import.entries[0].effects, global.entries[0].effects], [Effects::Any; 2]);
}

#[test]
fn what_other_compilers_emit_is_read() {
    let image = opencl("unusual");
    let (sized, bounded) = (kernel(&image, "sized"), kernel(&image, "bounded"));
    assert_eq!((sized.entry.block, sized.entry.block_ids), (Some([16, 2, 1]), [Some(3), None, None]));
    assert_eq!((sized.entry.needs.shared_bytes, sized.effects), (16, Effects::Arguments));
    assert_eq!((bounded.entry.block, bounded.entry.max_block), (None, Some([64, 4, 1])));
    assert_eq!(types(bounded), "f32*, in f32*, in f32*");
    assert_eq!((image.imports, image.exports), (vec![], vec!["shared".to_owned()]));
}

#[test]
fn narrow_addresses_are_refused() {
    assert_contains(
        &error(&fixture("opencl/narrow.spv")),
        "found 32-bit addresses (Physical32), wanted 64-bit",
    );
}

#[test]
fn it_never_reaches_a_vulkan_driver() {
    assert_eq!(specialize(&intel("saxpy.spv"), "saxpy", &[]), Err(Error::KernelDialect));
}
