//! Types, selectors, `let`, `spec_over`, and the guards and warnings that go with them.

use crate::*;

const RMSNORM: &str = r#"
[kernel.rmsnorm]
types = { T = ["f16", "f32"] }
params = ["x: in T[..., cols]", "w: in T[cols]?", "y: out T[..., cols]", "eps: f32 = 1e-6"]
let = { rows = "numel(x) / cols" }
grid = ["rows"]

[[kernel.rmsnorm.variant]]
file = "rmsnorm.comp"
matrix = { T = ["f16", "f32"], WIDTH = [256, 4096] }    # a build for each combination; T binds the type variable
defines = { "ELEM_{T}" = "1", WIDTH = "{WIDTH}" }
when = "cols <= {WIDTH}"
args = { x = "x", w = "w", y = "y", cols = "cols", eps = "eps", has_w = "present(w)" }    # slots by name
"#;

const RMSNORM_SHADER: &str = "#version 450
#ifdef ELEM_f16
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#define ELEM float16_t
#else
#define ELEM float
#endif
layout(local_size_x = 1) in;
layout(constant_id = 0) const uint COLS = WIDTH;
layout(binding = 0) readonly buffer X { ELEM x[]; };
layout(binding = 1) readonly buffer W { ELEM w[]; };
layout(binding = 2) writeonly buffer Y { ELEM y[]; };
layout(push_constant) uniform P { uint cols; float eps; uint has_w; };
void main() {
    uint row = gl_WorkGroupID.x * cols;
    float sum = 0;
    for (uint i = 0; i < min(cols, COLS); i++) sum += float(x[row + i]) * float(x[row + i]);
    for (uint i = 0; i < min(cols, COLS); i++)
        y[row + i] = ELEM(float(x[row + i]) * inversesqrt(sum / cols + eps) * (has_w != 0 ? float(w[i]) : 1));
}
";

pub const EVERY_KEY: &str = r#"
types = { T = "f32", q4 = { bytes = 18 }, odd = { bytes = 6, align = 1 }, Q = ["q4", "odd"] }
params = [
  "x: in T[..., cols]", "w: in Q[m]? strides[1]", "y: out T[..., cols]", "eps: f32 = 1 / sqrt(cols)",
  "act: 'none' | 'relu' = 'none'", "Q: type = q4",
]
let = { has_w = "present(w)", rows = "numel(x) / cols / tile" }
require = "cols > 0"
in_place = { y = "x" }
may_overlap = { y = ["w", "y"] }
grid = "rows"

[[kernel.k.variant]]
file = "rmsnorm.comp"
defines.WIDTH = 1
let = { tile = 1 }
spec = { COLS = "cols" }
spec_over = { cols = "1..=3", has_w = [false, true], act = ["'none'", "'relu'"], m = [0, "4..6"] }
"#;

pub fn stocked() -> Folder {
    let folder = Folder::new();
    folder.write("rmsnorm.toml", RMSNORM).write("rmsnorm.comp", RMSNORM_SHADER);
    folder.write("empty.ptx", ptx("sm_80", "k", "")).write("arrays.comp", lists::SHADER);
    folder.write("struct.ptx", ptx("sm_80", "k", ".param .u64 x, .param .align 16 .b8 p[96]"));
    folder
}

fn guards(kernel: &Kernel) -> Vec<String> {
    kernel.variants.iter().map(|variant| join(&variant.when)).collect()
}

#[test]
fn a_matrix_over_a_type_variable_guards_each_build() {
    let folder = stocked();
    let kernel = folder.pack(&["rmsnorm.toml"]).kernel("rmsnorm").unwrap();
    assert_eq!(
        guards(&kernel),
        [
            "T == f16, cols <= 256",
            "T == f16, cols <= 4096",
            "T == f32, cols <= 256",
            "T == f32, cols <= 4096"
        ]
    );
    assert_eq!(args(&kernel.variants[0]), "x, w, y, cols, eps, present(w)");
    assert_eq!(folder.warnings(&["rmsnorm.toml"]), [""; 0]);
}

#[test]
fn every_key_reaches_the_kernel() {
    let kernel = stocked().kernel(EVERY_KEY);
    let variant = &kernel.variants[0];
    assert_eq!(
        format!("{:?}", kernel.types),
        "{\"Q\": OneOf([Named(\"q4\"), Named(\"odd\")]), \"T\": OneOf([Plain(F32)]), \
         \"odd\": Opaque(Opaque { bytes: 6, align: 1 }), \"q4\": Opaque(Opaque { bytes: 18, align: 2 })}"
    );
    assert_eq!(
        format!("{:?}", (&kernel.require, &kernel.in_place, &kernel.may_overlap, &variant.lets)),
        r#"([`cols > 0`], {"y": ["x"]}, {"y": ["w", "y"]}, {"tile": `1`})"#
    );
    assert_eq!(
        format!("{:?}", variant.spec_over),
        r#"{"act": [`'none'`, `'relu'`], "cols": [`1`, `2`, `3`], "has_w": [`false`, `true`], "m": [`0`, `4`, `5`]}"#
    );
    assert_eq!(args(variant), "x, w, y, cols, eps, has_w");
}

#[test]
fn a_matrix_name_in_the_signature_becomes_a_guard() {
    let keys = r#"
        file = "empty.ptx"
        params = ["x: in f32[n] strides[s]", "act: 'a' | 'b'", "on: const bool", "k: i32", "e: f32"]
        let.own = "n"
        args = []
        when = "k == -1"
        matrix = { n = "1 << 4", s = 2, act = ["a", "b"], on = 1, k = -1, e = 0.1, x = 1, own = 1, other = 1 }
    "#;
    let expected = |act| format!("n == (1 << 4), s == 2, act == '{act}', on == true, e == f32(0.1), k == -1");
    assert_eq!(guards(&stocked().kernel(keys)), ["a", "b"].map(expected));
}

#[test]
fn a_let_with_a_placeholder_goes_to_the_builds_that_set_it() {
    let keys = r#"
        file = "empty.ptx"
        let = { tile = "2 * {W}", area = "tile * tile" }
        shared = "area"
        variant = [{ matrix.W = [8, 4] }, { matrix.W = 1, let.tile = 3 }, { let.tile = 1 }]
    "#;
    let kernel = stocked().kernel(keys);
    assert_eq!(join(kernel.lets.keys()), "area");
    assert_eq!(join(kernel.variants.iter().map(|variant| &variant.lets["tile"])), "2 * 8, 2 * 4, 3, 1");
}

#[test]
fn slots_without_names_take_the_parameters_but_for_selectors() {
    let folder = Folder::new();
    folder.write("k.ptx", ptx("sm_80", "k", ".param .u64 a, .param .f32 b"));
    let keys = |last| format!("file = 'k.ptx'\nparams = ['x: f32*', 'BLOCK: const i32', {last}]");
    assert_eq!(args(&folder.kernel(&keys("'a: f32'")).variants[0]), "x, a");
    assert!(folder.fault(&keys("")).starts_with("1:9: the kernel has 1 parameters besides selectors, but"));
}

#[test]
fn errors_point_at_the_key_that_is_at_fault() {
    let folder = stocked();
    let start =
        "file = 'empty.ptx'\nargs = []\nparams = ['x: in T[n]', 'y: out f32[n]']\ntypes.T = ['f16', 'f32']\n";
    for (keys, expected) in [
        ("types.A = ['f33']", "6:7: kernel `k`: unknown type `f33`; did you mean `f32`?"),
        (
            "types.q = { bytes = 6, align = 4 }",
            "6:7: kernel `k`: `q` is aligned to 4, but that must be a power of two that divides 6",
        ),
        ("types.q = { align = 4 }", "6:11: an opaque type needs its size, as in `{ bytes = 18 }`"),
        ("types.q = { byte = 4 }", "6:13: unknown key `byte` in an opaque type; did you mean `bytes`?"),
        ("let = { z = 'n + nn', a = 1 }", "6:18: kernel `k`: unknown name `nn`; did you mean `n`?"),
        ("let.a = '2 * {W}'", "6:14: this variant has no `matrix` to set `W`; for the braces, write `{{W}}`"),
        (
            "variant = [{ let = { z = 'n + nn', a = 1 } }]",
            "6:31: variant `empty` of kernel `k`: unknown name `nn`; did you mean `n`?",
        ),
        ("require = ['n > 0', 'n > 1 && nn']", "6:31: kernel `k`: unknown name `nn`; did you mean `n`?"),
        (
            "in_place = { y = 'xx', x = 'y' }",
            "6:14: kernel `k`: `xx` is not a buffer with a shape; did you mean `x`?",
        ),
        ("may_overlap.n = 'x'", "6:13: kernel `k`: `n` is not a buffer with a shape"),
        (
            "variant = [{ require = 'n > 0' }]",
            "6:14: `require` belongs to the kernel; move it above the variants",
        ),
        (
            "spec_over = { nn = 1, n = 1 }",
            "6:15: variant `empty` of kernel `k`: unknown name `nn`; did you mean `n`?",
        ),
        ("spec_over.n = '1..n'", "6:16: `1..n` is not a range of integers, such as `1..=8`"),
        ("spec_over.n = '8..=1'", "6:16: `8..=1` has 0 values, but must have 1 to 16384"),
        (
            "spec_over.n = '0..9999999999'",
            "6:16: `0..9999999999` has 9999999999 values, but must have 1 to 16384",
        ),
        (
            "spec_over.n = ['0..16000', '0..16000']\nmatrix.A = [1, 2, 3, 4, 5, 6, 7, 8, 9]",
            "6:17: `spec_over` lists more than 262144 values, over all the kernel's builds (with A = 9)",
        ),
        (
            "matrix.T = ['f16', 'f33']",
            "6:21: variant `empty-f33` of kernel `k`: unknown name `f33`; the signature has T, n, x, y",
        ),
    ] {
        assert_eq!(folder.fault(&format!("{start}{keys}")), expected);
    }
    assert_eq!(
        folder.fault("file = 'empty.ptx'\ntypes.Elem = 'f32'\nparams = 'x: in Elm[n]'"),
        "4:17: unknown type `Elm`; did you mean `Elem`?"
    );
}

#[test]
fn a_matrix_warns_once_of_each_thing() {
    let folder = stocked();
    folder.edit("rmsnorm.toml", "256, 4096", "4096, 256").edit("rmsnorm.toml", "\"present(w)\"", "1");
    assert_eq!(
        folder.warnings(&["rmsnorm.toml"]),
        [
            "rmsnorm.toml:13:24: variant `rmsnorm-f16-4096` of kernel `rmsnorm`: nothing tells the shader when `w` \
             is absent; pass `present(w)` to it, or guard it with that (and likewise 3 more of its matrix)",
            "rmsnorm.toml:8:1: variant `rmsnorm-f16-256` of kernel `rmsnorm`: it can never be chosen: \
             `rmsnorm-f16-4096` comes first and takes every call that it would (and likewise 1 more of its matrix)",
        ]
    );
}
