//! A variant as the cases that its type variables and `spec_over` stand for.

use kernpak_package::plan::Setting;
use kernpak_package::{Choice, DType, Profile, SpecConstant};

use super::*;

fn settings(kernel: &Kernel) -> Vec<String> {
    cases_of(kernel).iter().map(|case| Setting::describe(&case.settings)).collect()
}

/// A shader whose constant 0 is `constant`, built for those values.
fn specialized(constant: &str, over: &[(&str, &[&str])]) -> Kernel {
    let mut shader = variant("v", &["vulkan"]);
    shader.code[0].entry.spec_constants.push(SpecConstant::new(0, None, DType::U32));
    shader.spec.insert(0, expr(constant));
    shader.spec_over = over.iter().map(|(name, values)| (name.to_string(), parsed(values))).collect();
    let mut kernel = family(&["x: in T[n]", "act: 'none' | 'relu'", "scale: f32", "small: u8"], vec![shader]);
    kernel.lets = lets(&[("even", "n % 2 == 0")]);
    kernel
}

#[test]
fn a_variant_must_suit_every_type_that_its_guards_allow() {
    let with = |guards: &[&str]| {
        family(&["x: in T[n]", "a: T"], vec![guarded(binding(&[("x", "f16*"), ("a", "f16")]), guards)])
    };
    let message = "with T = f32, `x` is T[n], but the binary's slot 0 takes a buffer of f16; guard it with \
                   `T == f16`, or if the code means to reinterpret it, bind `{ raw = \"x\" }`";
    assert_eq!(fault(&with(&[])), (Part::Arg(0), message.into()));
    assert_eq!(fault(&with(&["T == f16 || n == 0"])).1, message);
    for guard in ["T == f16", "n > 0 && T != f32", "sizeof(T) == 2"] {
        assert_eq!(settings(&with(&[guard])), ["T = f16"]);
    }
    let untyped = family(&["x: in T[n]", "a: T"], vec![binding(&[("x", "void*"), ("f32(a)", "f32")])]);
    assert_eq!(settings(&untyped), ["T = f16", "T = f32"]);
}

#[test]
fn require_rules_out_combinations_of_types() {
    let mut kernel = family(&["x: in T[n]", "y: out U[n]"], vec![variant("v", &["sm_90"])]);
    kernel.types.insert("U".into(), TypeDef::OneOf(parsed(&["f16", "f32", "q4"])));
    kernel.require = parsed(&["sizeof(U) > sizeof(T)"]);
    assert_eq!(settings(&kernel), ["T = f16, U = f32", "T = f16, U = q4", "T = f32, U = q4"]);
}

#[test]
fn selectors_are_compared_and_not_passed() {
    let with = |value| family(&["x: in T[n]", "act: 'none' | 'relu'"], vec![binding(&[(value, "i32")])]);
    assert_eq!(with("act == 'relu'").validate(), Ok(()));
    for (value, message) in [
        ("act", "`act` is a string, but the binary's slot 0 takes i32; compare it to get a number"),
        ("T", "`T` is a type, but the binary's slot 0 takes i32; compare it to get a number"),
        ("act == relu", "unknown name `relu`; a string goes in quotes, as in `'relu'`"),
    ] {
        assert_eq!(fault(&with(value)).1, format!("with T = f16, {message}"));
    }
}

#[test]
fn a_variant_without_a_slot_for_a_buffer_takes_only_calls_without_it() {
    let guards = |variant| guards_of(&cases_of(&kernel("k", &["w: in f32[n]?"], vec![variant]))[0]);
    assert_eq!(guards(binding(&[])), "!present(w)");
    assert_eq!(guards(binding(&[("w", "f32*")])), "");
    assert_eq!(guards(guarded(binding(&[]), &["!present(w) || n == 0"])), "!present(w) || n == 0");
}

#[test]
fn each_value_of_spec_over_is_a_case_with_its_own_constant() {
    let mut kernel = specialized(
        "n * sizeof(T) + (act == 'relu' ? 100 : 0)",
        &[("n", &["1", "2", "3"]), ("act", &["'none'", "'relu'"])],
    );
    kernel.variants[0].when = parsed(&["T == f32", "n != 2"]);
    let case = |case: &VariantPlan| (Setting::describe(&case.settings), case.spec[0].2.program.as_constant());
    assert_eq!(
        cases_of(&kernel).iter().map(case).collect::<Vec<_>>(),
        [
            ("T = f32, act = 'none', n = 1".into(), Some(4)),
            ("T = f32, act = 'none', n = 3".into(), Some(12)),
            ("T = f32, act = 'relu', n = 1".into(), Some(104)),
            ("T = f32, act = 'relu', n = 3".into(), Some(112)),
        ]
    );
    let kernel = specialized("u32(even)", &[("even", &["true"])]);
    assert_eq!(guards_of(&cases_of(&kernel)[0]), "T == f16, even == true");
}

#[test]
fn a_float_in_spec_over_is_rounded_as_its_argument_is() {
    let kernel = specialized("u32(scale == f32(0.1))", &[("scale", &["0.1"])]);
    let case = cases_of(&kernel).remove(0);
    assert_eq!(guards_of(&case), "T == f16, scale == f32(0.1)");
    assert_eq!(case.spec[0].2.program.as_constant(), Some(1));
}

#[test]
fn a_bad_spec_over_is_named() {
    for (name, values, message) in [
        ("n + 1", &["1"][..], "`n + 1` is not a name; give it one with `let`"),
        ("scal", &["1"], "unknown name `scal`; did you mean `scale`?"),
        ("T", &["f16"], "`T` is a type, which `spec` can use as it is"),
        ("n", &[], "`n` needs 1 to 16384 values"),
        ("n", &["16", "0x10"], "`n` lists 0x10 twice"),
        ("n", &["true"], "`true` is true or false, but an integer is needed here"),
        ("n", &["device.vendor"], "the values of `n` must be written out, but one is `device.vendor`"),
        ("act", &["'rely'"], "`'rely'` is not a string that a selector takes; did you mean `relu`?"),
        ("small", &["300"], "`small` is u8, so it cannot be 300"),
    ] {
        assert_eq!(fault(&specialized("1", &[(name, values)])), (Part::SpecOver(0), message.into()));
    }
    let message = "with T = f16, `n` changes with each call, but this value is fixed when the code is built; \
                   `spec_over` can list the values to build for";
    assert_eq!(fault(&specialized("n", &[])), (Part::Spec(0), message.into()));
}

#[test]
fn the_number_of_cases_is_bounded() {
    let with = |count: u32| {
        let mut kernel = specialized("n", &[]);
        kernel.variants[0].spec_over.insert("n".into(), (0..count).map(Expr::from).collect());
        kernel
    };
    assert_eq!(cases_of(&with(8192)).len(), 16384);
    let message =
        "the kernel has more than 16384 combinations of types and `spec_over` values, over all its variants";
    assert_eq!(fault(&with(8193)), (Part::Whole, message.into()));
    let mut wide = with(1);
    wide.variants[0].spec_over.extend((0..16).map(|index| (format!("a{index}"), parsed(&["1"]))));
    assert_eq!(fault(&wide).1, "`spec_over` has more than 16 names");
}

#[test]
fn a_device_is_told_which_types_it_has_no_variant_for() {
    let variants = vec![
        guarded(variant("half", &["sm_90"]), &["T == f16"]),
        guarded(variant("single", &["compute_75"]), &["T == f32", "n > 4"]),
    ];
    let kernel = family(&["x: in T[n]"], variants);
    let uncovered = |target: &str| {
        let choice = Choice::new(&kernel, &Profile::of_target(target.parse().unwrap(), None)).unwrap();
        choice
            .uncovered
            .iter()
            .map(|(variable, ty)| format!("{variable} = {ty}"))
            .collect::<Vec<_>>()
            .join(", ")
    };
    assert_eq!(["sm_90", "sm_80", "vulkan"].map(uncovered), ["", "T = f16", "T = f16, T = f32"]);
}

#[test]
fn cases_and_lets_cannot_multiply_without_bound() {
    let with = |count: u32| {
        let mut kernel = specialized("n", &[]);
        let padded = format!("small +{}1", " ".repeat(10_000));
        kernel.lets = lets(&[("one", &padded), ("four", "one + one + one + one")]);
        kernel.variants[0].when = parsed(&["four > 4"]);
        kernel.variants[0].spec_over.insert("n".into(), (0..count).map(Expr::from).collect());
        kernel
    };
    assert_eq!(cases_of(&with(100)).len(), 200);
    let (_, message) = fault(&with(1000));
    assert!(message.contains("the kernel's contract comes to more than 32 MiB"), "{message}");
}

#[test]
fn a_wide_signature_is_checked_without_comparing_every_pair() {
    let strings = |param| (0..1000).map(|index| format!("'{param}_{index}'")).collect::<Vec<_>>().join(" | ");
    let selectors = (0..100).map(|param| format!("s{param}: {}", strings(param)));
    let params: Vec<_> = selectors.chain((0..5000).map(|param| format!("d{param}: i32 = 1"))).collect();
    let params: Vec<_> = params.iter().map(String::as_str).collect();
    let mut kernel = kernel("k", &params, vec![guarded(variant("v", &["sm_90"]), &["s99 == '99_999'"])]);
    assert_eq!(kernel.validate(), Ok(()));
    let names: Vec<_> = (0..100_000).map(|index| format!("z{index}")).collect();
    kernel.lets = lets(&[("least", &format!("min({})", names.join(", ")))]);
    assert!(fault(&kernel).1.starts_with("unknown name `z0`"));
}

#[test]
fn types_that_shaders_lack_travel_as_unsigned_integers() {
    let with = |types: &[&str], slot| {
        let mut kernel = family(&["x: in T[n]"], vec![binding(&[("x", slot)])]);
        kernel.types.insert("T".into(), TypeDef::OneOf(parsed(types)));
        kernel
    };
    assert_eq!(settings(&with(&["bf16", "u16"], "u16*")), ["T = bf16", "T = u16"]);
    assert_eq!(settings(&with(&["bool", "f8e4m3", "f8e5m2"], "u8*")).len(), 3);
    for (dtype, slot) in [("f16", "u16*"), ("bf16", "i16*"), ("bf16", "u8*"), ("u16", "bf16*"), ("i8", "u8*")]
    {
        let (_, message) = fault(&with(&[dtype], slot));
        assert!(message.contains("; if the code means to reinterpret it"), "{message}");
    }
    let (_, message) = fault(&with(&["f16", "bf16"], "u16*"));
    assert!(message.contains("guard it with `T == bf16`, or"), "{message}");
}
