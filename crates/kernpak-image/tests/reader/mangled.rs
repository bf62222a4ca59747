//! What C++ names add to PTX and cubins.

use kernpak_package::Effects;

use crate::{fixture, image, images, kernel, only, sample, types};

#[test]
fn names_give_types_that_agree_between_cubin_and_ptx() {
    let [cubin, ptx] = &images(&fixture("cuda/names.fatbin"))[..] else { panic!("wanted two images") };
    for (name, expected) in [
        ("scalars", "bool, i8, u16, u32, i64, u64, f32, f64"),
        ("small", "f16, in bf16*, f8e4m3*, in f8e5m2*, f16*"),
        ("pointers", "in f32*, u64*, in void*, void*, i32*, f32*"),
        ("nested", "in f64*, f64*, struct[8]"),
        ("pack<>(int)", "i32"),
        ("pack<float, int const*>", "i32, f32, in i32*"),
    ] {
        assert_eq!(types(kernel(cubin, name)), expected);
        assert_eq!(types(kernel(ptx, name)), expected);
    }
    // A name cannot tell an enum from a small class.
    assert_eq!(types(kernel(cubin, "values")), "unknown[4], unknown[8], struct[4], struct[8], struct[16]");
    assert_eq!(types(kernel(ptx, "values")), "integer[4], struct[8], struct[4], struct[8], struct[16]");
    assert_eq!(types(kernel(cubin, "spread")), "unknown[8], unknown[8]");
    for ours in &cubin.entries {
        let theirs = &kernel(ptx, &ours.entry.name).slots;
        assert_eq!(ours.slots.len(), theirs.len());
        assert!(
            ours.slots.iter().zip(theirs).all(|(a, b)| a.ty.unify(&b.ty).is_some()),
            "{}",
            ours.entry.name
        );
    }
}

#[test]
fn pointers_in_memory_are_effects_but_indices_and_strings_are_not() {
    let [cubin, ptx] = &images(&fixture("cuda/names.fatbin"))[..] else { panic!("wanted two images") };
    let effects = |image, names: [&str; 2]| names.map(|name| kernel(image, name).effects);
    assert_eq!(effects(ptx, ["table", "view"]), [Effects::Any; 2]);
    assert_eq!(effects(ptx, ["gather", "chatty"]), [Effects::Arguments; 2]);
    assert_eq!(effects(cubin, ["table", "chatty"]), [Effects::Any, Effects::Arguments]);
}

#[test]
fn aliases_run_from_fullest_to_shortest() {
    let image = image(&sample("kernels.sm_80.cubin"));
    let affine = kernel(&image, "_ZN4demo6affineIfEEvPT_6Affinex");
    let expected = [
        "demo::affine<float>(float*, Affine, long long)",
        "demo::affine<float>",
        "demo::affine",
        "affine<float>",
        "affine",
    ];
    assert_eq!(affine.aliases, expected);
    assert_eq!(types(affine), "f32*, struct[24], i64");
    assert!(kernel(&image, "saxpy").aliases.is_empty());
}

fn with_name(symbol: &str) -> kernpak_image::EntryPoint {
    let text = format!(".version 8.0 .target sm_80 .entry {symbol}(.param .b32 a, .param .b32 b) {{}}");
    only(image(text.as_bytes()).entries)
}

#[test]
fn a_name_that_disagrees_with_the_binary_refines_nothing() {
    assert_eq!(types(&with_name("_Z1kfi")), "f32, i32");
    assert_eq!(types(&with_name("_Z1kfd")), "unknown[4], unknown[4]");
    assert_eq!(types(&with_name("_Z1kf")), "unknown[4], unknown[4]");
}

#[test]
fn names_of_runaway_depth_or_length_are_left_mangled() {
    for (start, level) in [("", "P"), ("", "1aI"), ("", "PF"), ("", "A1_"), ("IX", "ng"), ("I", "L_Z1aI")] {
        assert!(with_name(&format!("_Z1k{start}{}f", level.repeat(5000))).aliases.is_empty(), "{level}");
    }
    assert_eq!(with_name(&format!("_Z1k{}i{}", "1aI".repeat(30), "E".repeat(30))).aliases[1], "k");
    // Each parameter is a template of two of the one before.
    let doubling: String =
        "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars().map(|id| format!("S_IS{id}_S{id}_E")).collect();
    assert!(with_name(&format!("_Z1k1aIiE{doubling}")).aliases.is_empty());
}
