//! Zebins and ocloc's archives.

use kernpak_image::{Kind, read, sniff};
use kernpak_package::{Effects, Format};

use crate::{assert_contains, error, fixture, image, images, intel, kernel, only, types};

/// `bytes` with the first `old` overwritten by `new`, which is as long.
fn edited(mut bytes: Vec<u8>, old: &str, new: &str) -> Vec<u8> {
    let at = bytes.windows(old.len()).position(|text| text == old.as_bytes()).unwrap();
    bytes[at..][..old.len()].copy_from_slice(new.as_bytes());
    bytes
}

#[test]
fn a_zebin_agrees_with_the_spirv_inside_it() {
    for name in ["saxpy", "reqd", "local", "spec", "global", "struct"] {
        for product in ["tgllp", "dg2"] {
            let [source, zebin] =
                [format!("{name}.spv"), format!("{name}.{product}.zebin")].map(|name| image(&intel(&name)));
            assert_eq!((zebin.format, zebin.target.to_string()), (Format::Zebin, product.into()));
            assert_eq!((zebin.imports, zebin.exports), (source.imports, source.exports), "{name}");
            let (native, source) = (only(zebin.entries), only(source.entries));
            assert_eq!((native.slots, native.effects), (source.slots, source.effects), "{name}");
            assert_eq!((native.entry.name, native.entry.block), (source.entry.name, source.entry.block));
            assert!(native.entry.spec_constants.is_empty() && native.entry.needs.isa.is_none());
        }
    }
}

#[test]
fn without_spirv_the_declared_types_give_slots_that_unify_with_it() {
    let zebin = image(&fixture("opencl/arguments.noir.zebin"));
    for source in
        ["arguments.spv", "arguments.typed.spv"].map(|name| image(&fixture(&format!("opencl/{name}"))))
    {
        assert_eq!(zebin.refused, source.refused);
        for source in &source.entries {
            let native = kernel(&zebin, &source.entry.name);
            assert_eq!(native.slots.len(), source.slots.len());
            for (native, source) in native.slots.iter().zip(&source.slots) {
                assert_eq!((&native.name, native.place), (&source.name, source.place));
                assert!(native.ty.unify(&source.ty).is_some(), "{native:?} and {source:?}");
            }
        }
    }
    assert_eq!(types(&only(image(&intel("saxpy.dg2.noir.zebin")).entries)), "f32*, in f32*, f32, integer[4]");
    let tiled = &kernel(&zebin, "tiled").entry;
    assert_eq!(
        (tiled.block, tiled.subgroup_size, tiled.needs.shared_bytes),
        (Some([32, 2, 1]), Some(16), 256)
    );
}

#[test]
fn a_value_of_no_declared_size_is_refused_but_pointers_need_none() {
    let undeclared = |bytes| image(&edited(bytes, "kernels_misc_info", "kernels_misc_none"));
    let refused = only(undeclared(intel("saxpy.dg2.noir.zebin")).refused);
    assert_contains(&refused.reason, "its parameter 2 is of no known size");
    assert_eq!(types(&only(undeclared(fixture("opencl/import.zebin")).entries)), "void*");
    assert_eq!(types(&only(undeclared(intel("struct.dg2.zebin")).entries)), "inout void*, struct[24]");
}

#[test]
fn imports_and_exports_are_found() {
    let [import, export] = ["import", "export"].map(|name| image(&fixture(&format!("opencl/{name}.zebin"))));
    assert_eq!([import.imports, export.exports], [["triple"], ["triple"]]);
    assert_eq!((only(import.entries).effects, export.entries.len()), (Effects::Any, 0));
}

#[test]
fn an_archive_is_one_compilation_of_zebins_and_spirv() {
    let bytes = intel("saxpy.fat.ar");
    assert_eq!(
        [sniff(&bytes), sniff(&intel("saxpy.dg2.zebin"))],
        [Some(Kind::OclocArchive), Some(Kind::Zebin)]
    );
    let images = images(&bytes);
    assert_eq!(
        images.iter().map(|image| image.target.to_string()).collect::<Vec<_>>(),
        ["tgllp", "dg2", "spirv64"]
    );
    assert!(images[2].bytes == intel("saxpy.spv"));
    assert!(images.iter().all(|member| image(&member.bytes) == *member));
}

#[test]
fn the_older_container_is_named_and_left_to_the_driver() {
    let bytes = fixture("opencl/older.bin");
    assert_eq!(sniff(&bytes), Some(Kind::Host));
    assert_contains(
        &error(&bytes),
        "found Intel's older container, wanted a zebin, which `ocloc --format zebin` writes",
    );
    let archive = only(read(&fixture("opencl/older.ar")).unwrap());
    assert_eq!(
        archive.skipped,
        ["`64.12.0.0` (Intel's older container)", "`64.12.10.0` (Intel's older container)"]
    );
    assert_eq!(only(archive.images).format, Format::Spirv);
}

#[test]
fn errors_name_the_fault() {
    for (old, new, part) in [
        ("'1.20'", "'2.20'", "found version 2.20, wanted 1.x"),
        (".ze_info", ".ze_none", "no `.ze_info` section"),
        ("[ 8, 4, 2 ]", "[ 8, 4, 2  ", "in `.ze_info`"),
        ("required_work_group_size: [ 8", "required_work_group_size: [ 0", "the work-group size [0, 4, 2]"),
        (".text.reqd", ".text.none", "wanted a section with its code"),
        ("IntelGT", "Someone", "no product family"),
    ] {
        assert_contains(&error(&edited(intel("reqd.dg2.zebin"), old, new)), part);
    }
}
