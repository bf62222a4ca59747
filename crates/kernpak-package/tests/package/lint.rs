//! What `Kernel::warnings` points out, and what it must leave alone.

use kernpak_package::{DType, SpecConstant, Version};

use super::*;

const PARAMS: [&str; 5] =
    ["x: in T[n]", "w: in T[n]?", "m: i32", "causal: const bool", "act: 'none' | 'relu'"];
const SHADOWED: &str = "it can never be chosen: `a` comes first and takes every call that it would";

#[track_caller]
fn warnings(kernel: &Kernel) -> Vec<String> {
    kernel.validate().unwrap();
    kernel.warnings().into_iter().map(|warning| warning.message).collect()
}

/// Whether the second of two variants for `target` is found dead, once `edit` has changed them.
#[track_caller]
fn is_shadowed(target: &str, edit: impl Fn(&mut Variant, &mut Variant)) -> bool {
    let (mut first, mut second) = (variant("a", &[target]), variant("b", &[target]));
    edit(&mut first, &mut second);
    let found = warnings(&family(&PARAMS, vec![first, second]));
    assert!(found.is_empty() || found == [SHADOWED], "{found:?}");
    !found.is_empty()
}

#[test]
fn a_variant_behind_a_wider_guard_is_dead() {
    for (wide, narrow) in [
        ("true", "n % 4 == 0"),
        ("n <= 4096", "n <= 256"),
        ("n < 10", "9 > n"),
        ("n > 0", "n == 64"),
        ("n % 4 == 0", "n % 16 == 0"),
        ("n % 4 == 0", "n == 64"),
        ("aligned(x, 4)", "aligned(x, 16)"),
        ("n * m > 8", "causal && n * m > 8"),
        ("act != 'none'", "act == 'relu' && m > 0"),
        ("n > 1", "n > 1 && T == f16"),
        ("device.compute_capability >= 80", "device.compute_capability >= 90"),
    ] {
        let in_order =
            |a: &str, b: &str| is_shadowed("sm_90", |x, y| (x.when, y.when) = (parsed(&[a]), parsed(&[b])));
        assert!(in_order(wide, narrow), "{wide}, then {narrow}");
        assert!(!in_order(narrow, wide), "{narrow}, then {wide}");
    }
}

#[test]
fn guards_that_only_look_alike_hide_nothing() {
    for (first, second) in [
        ("n <= 256", "m <= 256"),
        ("n % 3 == 0", "n % 4 == 0"),
        ("n % 4 == 0", "n == 6"),
        ("causal", "!causal"),
        ("present(w)", "!present(w)"),
        ("T == f16", "T == f32"),
        ("device.max_threads >= 80", "device.compute_capability >= 80"),
        ("n <= device.max_threads", "n <= device.shared_bytes"),
    ] {
        let edit =
            |a: &mut Variant, b: &mut Variant| (a.when, b.when) = (parsed(&[first]), parsed(&[second]));
        assert!(!is_shadowed("sm_90", edit), "{first}, then {second}");
    }
    assert!(!is_shadowed("sm_90", |a, b| {
        (a.when, b.when) = (parsed(&["n <= most"]), parsed(&["n <= most"]));
        (a.lets, b.lets) = (lets(&[("most", "8")]), lets(&[("most", "64")]));
    }));
}

#[test]
fn a_fallback_for_other_devices_is_alive() {
    for (first, second, is_dead) in [
        ("sm_90", "sm_80", false),
        ("sm_86", "sm_80", false),
        ("sm_80", "sm_90", false),
        ("sm_90a", "sm_90", false),
        ("sm_80", "compute_80", false),
        ("compute_80", "compute_75", false),
        ("vulkan1.3", "vulkan1.1", false),
        ("compute_75", "vulkan", false),
        ("sm_80", "sm_86", true),
        ("compute_75", "sm_90a", true),
        ("vulkan1.1", "vulkan1.3", true),
    ] {
        assert_eq!(is_shadowed(first, |_, b| b.code = vec![code(second)]), is_dead, "{first}, then {second}");
    }
    assert!(!is_shadowed("sm_90", |_, b| b.code.push(code("sm_80"))));
}

#[test]
fn a_fallback_that_asks_for_less_is_alive() {
    type Demand = fn(&mut Variant);
    let demands: [(&str, Demand); 7] = [
        ("vulkan", |v| v.code[0].entry.needs.features = ["Float16".into()].into()),
        ("vulkan", |v| v.code[0].entry.needs.shared_bytes = 48 << 10),
        ("vulkan", |v| v.code[0].entry.block = Some([1024, 1, 1])),
        ("vulkan", |v| v.subgroup_size = Some(32)),
        ("compute_80", |v| v.code[0].entry.needs.driver = Some(Version::new(13, 0))),
        ("sm_80", |v| v.shared = Some(expr("128 * 1024"))),
        ("sm_80", |v| v.shared = Some(expr("4 * n"))),
    ];
    for (index, (target, demand)) in demands.into_iter().enumerate() {
        assert!(!is_shadowed(target, |first, _| demand(first)), "{index} first");
        assert!(is_shadowed(target, |_, second| demand(second)), "{index} second");
        assert!(
            is_shadowed(target, |first, second| [first, second].into_iter().for_each(demand)),
            "{index} both"
        );
    }
    assert!(!is_shadowed("sm_90", |a, _| a.cooperative = true));
    assert!(!is_shadowed("sm_90", |a, _| a.cluster = Some(parsed(&["2"]))));
    assert!(!is_shadowed("sm_90", |a, b| (a.distinct, b.distinct) = (true, true)));
}

#[test]
fn a_smaller_tile_is_alive_however_its_shared_memory_is_written() {
    assert!(!is_shadowed("sm_80", |a, b| {
        (a.shared, b.shared) = (Some(expr("tile * 1024")), Some(expr("tile * 1024")));
        (a.lets, b.lets) = (lets(&[("tile", "128")]), lets(&[("tile", "32")]));
    }));
    assert!(!is_shadowed("sm_80", |a, b| {
        (a.shared, b.shared) = (Some(expr("96 * 1024")), Some(expr("96 * 1024")));
        a.code[0].entry.needs.shared_bytes = 8 << 10;
    }));
    assert!(!is_shadowed("vulkan", |a, b| {
        for (variant, tile) in [(a, "128"), (b, "32")] {
            variant.code[0].entry.spec_constants.push(SpecConstant::new(0, None, DType::U32));
            variant.spec.insert(0, expr(tile));
        }
    }));
}

#[test]
fn several_variants_can_hide_one_between_them() {
    let variants = vec![
        guarded(variant("half", &["sm_90"]), &["T == f16"]),
        guarded(variant("single", &["sm_90"]), &["T == f32"]),
        variant("any", &["sm_90"]),
    ];
    let found = family(&PARAMS, variants).warnings();
    assert_eq!(
        found.iter().map(ToString::to_string).collect::<Vec<_>>(),
        [
            "variant `any` of kernel `k`: it can never be chosen: `half`, `single` come first and take every call that it would"
        ]
    );
}

#[test]
fn guards_that_no_call_meets_are_pointed_out() {
    let impossible = "it can never be chosen: no call meets all its guards and the kernel's `require`";
    for (guard, expected) in [
        ("T == f64", &["it can never be chosen: `T == f64` holds for none of its calls"][..]),
        ("n > 8 && n < 4", &[impossible]),
        ("m < 0", &[impossible]),
        ("n > 8 && n < 10 && m == 1", &[]),
    ] {
        let mut kernel = family(&PARAMS, vec![guarded(variant("a", &["sm_90"]), &[guard])]);
        kernel.require = parsed(&["m > 0"]);
        assert_eq!(warnings(&kernel), expected, "{guard}");
    }
}

#[test]
fn a_shader_must_be_told_that_a_buffer_is_absent() {
    let found = |flag, guards| {
        let mut shader = guarded(binding(&[("w", "void*"), (flag, "u32")]), guards);
        shader.code = vec![code("vulkan")];
        shader.slots[0].place = Place::Storage { set: 0, binding: 0, min_bytes: 0 };
        shader.slots[1].place = Place::Push { offset: 0 };
        warnings(&family(&PARAMS, vec![shader]))
    };
    assert_eq!(
        found("n", &[]),
        ["nothing tells the shader when `w` is absent; pass `present(w)` to it, or guard it with that"]
    );
    assert_eq!(
        [found("present(w)", &[]), found("numel(w)", &[]), found("n", &["present(w)"])].concat(),
        [""; 0]
    );
    // CUDA code sees a null pointer.
    assert_eq!(warnings(&family(&PARAMS, vec![binding(&[("w", "void*")])])), [""; 0]);
}

#[test]
fn a_large_matrix_is_searched_to_its_end() {
    let build = |index: usize| {
        let (m, n) = (format!("m == {}", index / 50 % 40), format!("n == {}", index % 50));
        guarded(variant(&format!("v{index}"), &["sm_90"]), &[&m, &n])
    };
    let found = warnings(&family(&PARAMS, (0..=2000).map(build).collect()));
    assert_eq!(found, [SHADOWED.replace("`a`", "`v0`")]);
}

#[test]
fn thousands_of_guards_are_left_in_doubt() {
    let guards: Vec<_> = (0..5000).map(|bound| expr(&format!("n != {bound}"))).collect();
    assert!(!is_shadowed("sm_90", |_, second| second.when.clone_from(&guards)));
}
