//! Types, shapes, defaults and overlap.

use super::*;

fn idle() -> Vec<Variant> {
    vec![variant("v", &["sm_90"])]
}

#[test]
fn every_kind_of_parameter_fits_in_one_signature() {
    let params = [
        "x: in T[..., cols]",
        "w: in T[cols]?",
        "b: in T[..., cols] broadcast",
        "s: in f32[...other, n] strides[..., 1]",
        "q: in q4[m, k / 32]",
        "k: i32",
        "alpha: T = 1",
        "scale: f32 = alpha / sqrt(cols)",
        "causal: const bool = false",
        "act: 'none' | 'relu' = 'none'",
        "T: type = f32",
    ];
    assert_eq!(family(&params, idle()).validate(), Ok(()));
}

#[test]
fn an_opaque_type_is_aligned_as_its_size_allows() {
    assert_eq!([1, 18, 20, 24, 144, 256].map(|bytes| Opaque::new(bytes).align), [1, 2, 4, 8, 16, 16]);
}

#[test]
fn a_bad_type_is_named() {
    let one_of = |names: &[&str]| TypeDef::OneOf(parsed(names));
    let opaque = |bytes, align| {
        let mut opaque = Opaque::new(bytes);
        opaque.align = align;
        TypeDef::Opaque(opaque)
    };
    for (name, definition, message) in [
        ("U", one_of(&[]), "`U` lists no types"),
        ("U", one_of(&["f32", "float32"]), "`U` lists f32 twice"),
        ("U", one_of(&["f33"]), "unknown type `f33`; did you mean `f32`?"),
        ("U", one_of(&["T"]), "`U` lists `T`, which is not a plain or an opaque type"),
        (
            "U",
            one_of(&["q4", "u8"]),
            "a byte array does not tell which type `U` is; add the parameter `U: type`",
        ),
        (
            "V",
            one_of(&["f32"]),
            "no buffer has the type `V`, so a call cannot set it; add the parameter `V: type`",
        ),
        ("f32", opaque(4, 4), "`f32` cannot name a new type"),
        ("inout", opaque(4, 4), "`inout` cannot name a new type"),
        ("U", opaque(0, 1), "`U` has 0 bytes, but must have 1 to 1048576"),
        ("U", opaque(18, 4), "`U` is aligned to 4, but that must be a power of two that divides 18"),
        ("U", opaque(18, 0), "`U` is aligned to 0, but that must be a power of two that divides 18"),
    ] {
        let mut kernel = family(&["x: in T[n]", "u: in U[n]"], idle());
        kernel.types.insert(name.into(), definition);
        assert_eq!(fault(&kernel), (Part::Type(1), message.into()));
    }
}

#[test]
fn a_bad_parameter_is_named() {
    for (param, message) in [
        ("T: i32", "`T` is a type; to let a call set it, write `T: type`"),
        ("U: type", "list the types that `U` can be, as in `types = { U = [\"f16\", \"f32\"] }`"),
        ("a: q4", "`a` is a scalar, so `q4` must be a variable over plain types"),
        ("y: in q5[n]", "unknown type `q5`; did you mean `q4`?"),
        ("y: out f32[n] broadcast", "`y` is broadcast, so it must be `in`"),
        (
            "y: in f32[n] strides[1] broadcast",
            "`y` is broadcast, so it has any strides; read them with `stride(y, -1)`",
        ),
        ("y: in f32[...a, n] broadcast", "`...a` must also be in a buffer that is not optional or broadcast"),
        ("y: in f32[m] broadcast", "unknown name `m`; the signature has T, n, q4, x, y"),
        ("y: in f32[2 * m]", "unknown name `m`; the signature has T, n, q4, x, y"),
        ("y: in f32[n / 2.0]", "`n / 2.0` is a float, but an integer is needed here"),
        ("y: in f32[n] = 0", "`y` is in f32[n], which cannot have a default"),
        ("a: u8 = 300", "`a` cannot be 300"),
        ("a: i32 = 0.5", "`0.5` is a float, but an integer is needed here"),
        ("a: i32 = a + 1", "a default cannot use `a`, which has none yet"),
        ("a: i32 = grid.x", "`grid.x` is not known yet here; only `args` and `shared` can use it"),
        ("a: T = f16", "`a` cannot be f16"),
        ("T: type = f64", "`T` cannot be f64"),
        (
            "act: 'relu' | 'gelu' = 'rel'",
            "`'rel'` is not a string that a selector takes; did you mean `relu`?",
        ),
    ] {
        assert_eq!(fault(&family(&["x: in T[n]", param], idle())), (Part::Param(1), message.into()));
    }
}

#[test]
fn a_default_may_use_any_argument_but_only_an_earlier_default() {
    let verdict = |params| kernel("k", params, idle()).validate().map_err(|error| error.message);
    assert_eq!(verdict(&["a: i32 = b + n", "c: i32 = a", "b: i32", "x: in f32[n]"]), Ok(()));
    assert_eq!(
        verdict(&["a: i32 = b", "b: i32 = 1"]),
        Err("a default cannot use `b`, which has none yet".into())
    );
}

#[test]
fn a_shape_may_use_a_symbol_that_a_later_buffer_binds() {
    let kernel = kernel("k", &["y: out f32[m * n]", "x: in f32[m, n]", "w: in f32[k]?"], idle());
    let scope = KernelPlan::new(&kernel, None).unwrap().scope;
    assert!(["m", "n", "k"].iter().all(|name| scope.symbol(name).is_some()));
    let checked = scope.shapes.constraints.iter().map(|check| (check.param, check.expected.source.as_str()));
    assert_eq!(checked.collect::<Vec<_>>(), [(0, "m * n"), (2, "k")]);
}

#[test]
fn an_axis_must_be_one_that_the_signature_can_name() {
    let params = ["x: in f32[..., n]", "y: in f32[m, n]", "p: f32*", "i: i32"];
    let with = |value| kernel("k", &params, vec![binding(&[(value, "i64")])]);
    for value in ["dim(x, -8)", "stride(x, -2)", "dim(y, 1)", "stride(y, 0)", "rank(x)"] {
        assert_eq!(with(value).validate(), Ok(()));
    }
    for (value, message) in [
        ("dim(x, 0)", "`0` counts from the start of an open shape; count from its end, from -1"),
        ("dim(y, 2)", "`2` is not an axis of that buffer"),
        ("dim(x, -9)", "`-9` is not an axis of that buffer"),
        ("dim(x, i)", "`i` must be the same for every call"),
        ("rank(p)", "`p` has no shape in the signature"),
        ("present(i)", "`i` is not a buffer"),
    ] {
        assert_eq!(fault(&with(value)), (Part::Arg(0), message.into()));
    }
}

#[test]
fn a_written_buffer_is_kept_apart_unless_the_kernel_allows_more() {
    let params = ["x: in f32[n]", "w: in f32[n]", "y: out f32[n] strides[s]", "z: out f32[n]", "p: f32*"];
    let mut kernel = kernel("k", &params, idle());
    let apart = |kernel: &Kernel| {
        let name = |index: u16| &kernel.params[usize::from(index)].name;
        let pairs = KernelPlan::new(kernel, None).unwrap().scope.apart.into_iter();
        let pairs = pairs
            .map(|p| format!("{}{}{}", name(p.written), if p.in_place { "=" } else { "-" }, name(p.other)));
        pairs.collect::<Vec<_>>().join(" ")
    };
    assert_eq!(apart(&kernel), "y-x y-w y-y y-z z-x z-w");
    kernel.in_place.insert("y".into(), parsed(&["x"]));
    kernel.may_overlap.insert("y".into(), parsed(&["y", "w"]));
    kernel.may_overlap.insert("z".into(), parsed(&["y"]));
    assert_eq!(apart(&kernel), "y=x z-x z-w");
    kernel.may_overlap.insert("z".into(), parsed(&["p"]));
    assert_eq!(fault(&kernel), (Part::MayOverlap(1), "`p` is not a buffer with a shape".into()));
}
