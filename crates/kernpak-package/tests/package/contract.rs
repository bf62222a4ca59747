use kernpak_package::Grid;

use super::*;

const PARAMS: [&str; 5] = ["a: f32", "h: f16", "k: i32", "x: in f32[n]", "s: struct[24]"];

fn verdict(variant: Variant) -> Result<(), String> {
    kernel("k", &PARAMS, vec![variant]).validate().map_err(|error| error.message)
}

#[test]
fn bindings_that_agree_with_their_slots() {
    let pairs = [
        ("a", "f32"),
        ("a", "unknown[4]"),
        ("f32(h)", "f32"),
        ("h", "struct[2]"),
        ("1", "f32"),
        ("1.0 / n", "unknown[8]"),
        ("k", "u8"),
        ("n", "integer[4]"),
        ("i64(k)", "unknown[8]"),
        ("n > 4", "u32"),
        ("grid.x * block.x", "u32"),
        ("x", "integer[8]"),
        ("x", "f32*"),
        ("s", "unknown[24]"),
    ];
    assert_eq!(verdict(binding(&pairs)), Ok(()));
}

#[test]
fn bindings_that_disagree_say_how() {
    let slot = "but the binary's slot 0 takes";
    for (value, ty, message) in [
        ("a", "i32", format!("`a` is f32, {slot} i32")),
        ("a", "unknown[8]", format!("`a` is f32, {slot} 8 bytes")),
        ("a", "integer[4]", format!("`a` is f32, {slot} a 32-bit integer")),
        ("h", "f32", format!("`h` is f16, {slot} f32; to convert it, write `f32(h)`")),
        ("n", "f32", format!("`n` is an integer, {slot} f32; to convert it, write `f32(n)`")),
        ("k", "integer[8]", format!("`k` is i32, {slot} a 64-bit integer or an address")),
        ("n", "f32*", format!("`n` is an integer, {slot} a buffer of f32")),
        ("x", "i64", format!("`x` is f32[n], {slot} i64")),
        (
            "x",
            "f16*",
            format!(
                "`x` is f32[n], {slot} a buffer of f16; if the code means to reinterpret it, bind `{{ raw = \"x\" }}`"
            ),
        ),
        ("x", "inout f32*", "`x` is `in`, but the code writes to slot 0".into()),
        ("s", "struct[16]", format!("`s` is struct[24], {slot} struct[16]")),
        ("300", "u8", "`300` does not fit the binary's slot 0, which takes u8".into()),
        ("1 / 0", "i32", "`1 / 0` divides by zero".into()),
        ("x + 1", "i32", "`x` is a buffer; use `numel(x)` or a shape symbol".into()),
        ("m", "i32", "unknown name `m`; the signature has a, h, k, n, s, x".into()),
    ] {
        assert_eq!(verdict(binding(&[(value, ty)])), Err(message));
    }
}

#[test]
fn geometry_must_agree_with_the_code() {
    let edited = |target, edit: fn(&mut Variant)| {
        let mut variant = variant("v", &[target]);
        variant.code[0].entry.max_threads = Some(256);
        edit(&mut variant);
        verdict(variant).unwrap_err()
    };
    assert_eq!(
        edited("sm_90", |v| v.block = Some(parsed(&["32", "16"]))),
        "block has 512 threads, but the code allows at most 256"
    );
    assert_eq!(
        edited("sm_90", |v| v.grid = Some(Grid::Groups(parsed(&["n"])))),
        "the code does not fix its work-group size, so give one, as in `block = [256]`"
    );
    assert_eq!(
        edited("sm_90", |v| v.when = parsed(&["grid.x > 1"])),
        "`grid.x` is not known yet here; only `args` and `shared` can use it"
    );
    assert_eq!(
        edited("vulkan", |v| v.block = Some(parsed(&["128"]))),
        "block is 128 on axis x, but the code was compiled for [64, 1, 1]"
    );
    assert_eq!(
        edited("vulkan", |v| v.cooperative = true),
        "vulkan has no cooperative launch; set it on the CUDA variants alone"
    );
}

#[test]
fn an_error_says_where_it_is() {
    let mut second = variant("second", &["sm_80"]);
    second.when = parsed(&["n > 0", "n > 4 && kk > 1"]);
    let error = kernel("k", &PARAMS, vec![variant("first", &["sm_80"]), second]).validate().unwrap_err();
    assert_eq!((error.part, error.offset), (Part::When(1), 9));
    assert_eq!(error.to_string(), "variant `second` of kernel `k`: unknown name `kk`; did you mean `k`?");
}

#[test]
fn names_are_unique_and_printable() {
    let message = |name, params, variants| kernel(name, params, variants).validate().unwrap_err().message;
    let one = || variant("v", &["sm_80"]);
    assert_eq!(message("k", &["a: f32", "a: i32"], vec![one()]), "two parameters are called `a`");
    assert_eq!(message("k", &[], vec![one(), one()]), "an earlier variant has the same label");
    assert_eq!(message("k\x1b[2J", &[], vec![one()]), "a name is empty or holds a control character");
    assert_eq!(message("k", &[], vec![]), "it has no variants");
}
