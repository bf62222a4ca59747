//! Bindings for arrays, vectors and structs.

use crate::families::stocked;
use crate::*;

pub const SHADER: &str = "#version 450
layout(local_size_x = 1) in;
layout(binding = 0) buffer X { float x[]; };
layout(push_constant) uniform P {
    uint ne[3]; uint nb[3]; uvec2 size; uint rows; uint cols;
#if EXTRA
    uint extra[2];
#endif
};
void main() { x[ne[0] + nb[0] + size.x + rows] = cols; }
";

pub const ARRAYS: &str = r#"file = "arrays.comp"
params = ["x: inout f32[..., rows, cols]", "y: in f32[m, n]"]
args = { ne = "shape(x, 3)", nb = "strides(x, 3)", size = "shape(y)" }
"#;

pub const STRUCT: &str = r#"file = "struct.ptx"
params = ["x: in f32[..., n]", "mask: in u8[n]?", "scale: f32"]
args = ["x", { struct = [
  "shape: i32[4] = shape(x, 4)",
  "step: i64[2] = [stride(x, -1), 1]",
  "scale: f32",
  "mask: void* = mask",
  ["work: f32*", { scratch = "4 * n" }],
  ["spare: f32*[2]", ["null", { raw = "mask" }]],
  { struct = ["a: u8 = n == 1", "b: f64 = 2"], align = 16 },
] }]
"#;

/// The manifest of `ARRAYS`, with other `args` on line 4.
fn arrays(args: &str) -> String {
    format!("{}args = {args}", &ARRAYS[..ARRAYS.find("args").unwrap()])
}

#[test]
fn shapes_and_strides_fill_arrays_and_vectors() {
    let folder = stocked();
    let expected = "x, dim(x, -3), dim(x, -2), dim(x, -1), stride(x, -3), stride(x, -2), stride(x, -1), \
                    dim(y, -2), dim(y, -1), rows, cols";
    let in_order = arrays("['x', 'shape(x, 3)', 'strides(x, 3)', ['shape(y)'], 'rows', 'cols']");
    for keys in [ARRAYS, &in_order] {
        let variant = folder.kernel(keys).variants.remove(0);
        assert_eq!((&*args(&variant), &*join(&variant.when)), (expected, "rank(x) <= 3"));
    }
    let mixed = arrays("{ ne = [1, 'shape(y)'], nb = '[1, min(m, n), 3]', size = { x = 4, y = 5 } }");
    let variant = folder.kernel(&mixed).variants.remove(0);
    assert_eq!(args(&variant), "x, 1, dim(y, -2), dim(y, -1), 1, min(m, n), 3, 4, 5, rows, cols");
    assert_eq!(variant.when, []);
}

#[test]
fn a_list_must_match_its_slots() {
    let folder = stocked();
    for (args, expected) in [
        ("{ ne = [1, 2] }", "4:15: this is a list of 2, but `ne` has 3 elements"),
        ("{ size = 1 }", "4:17: this is one value, but `size` has 2 elements; give a list"),
        ("{ rows = [1, 2] }", "4:17: this is a list, but the slot `rows` is one u32"),
        ("{ ne = [1, 2, 3], 'ne[0]' = 1 }", "4:26: the slot `ne[0]` is given twice"),
        ("{ nee = [1, 2, 3] }", "4:10: the binary has no slot `nee`; did you mean `ne`?"),
        ("{ ne = 'shape(x)' }", "4:16: `x` can have any rank, so give a count, as in `shape(x, 4)`"),
        ("{ ne = 'shape(z, 3)' }", "4:22: `z` is not a buffer with a shape; the kernel has `x`, `y`"),
        (
            "{ ne = 'shape(y, 1)' }",
            "4:25: the count is `1`, but must be a number from 2 to 8, to hold every axis of `y`",
        ),
        ("{ ne = 'strides()' }", "4:16: `strides` takes a buffer and a count, as in `strides(x, 4)`"),
        ("{ ne = '[1, 2 +, 3]' }", "4:23: expected a number, a name or `(`, found the end"),
        (
            "{ ne = '[1, 1 + colz, 3]', nb = [1, 1, 1], size = [1, 1] }",
            "4:24: variant `arrays` of kernel `k`: unknown name `colz`; did you mean `cols`?",
        ),
    ] {
        assert_eq!(folder.fault(&arrays(args)), expected);
    }
}

#[test]
fn a_slot_may_be_in_only_some_builds() {
    let folder = stocked();
    let keys = |values| {
        let args = arrays("{ ne = [1, 1, 1], nb = [1, 1, 1], size = [1, 1], extra = ['m', 'n'] }");
        format!("{args}\nmatrix.E = {values}\ndefines.EXTRA = '{{E}}'")
    };
    let kernel = folder.kernel(&keys("[1, 0]"));
    assert_eq!(join(kernel.variants.iter().map(|variant| variant.args.len())), "13, 11");
    assert!(folder.fault(&keys("0")).starts_with("4:57: the binary has no slot `extra`"));
}

#[test]
fn names_that_cross_in_a_list_get_a_warning() {
    let folder = stocked();
    let warnings = |args| folder.manifest(&arrays(args)).warnings(&["k.toml"]);
    assert_eq!(
        warnings("['x', [1, 1, 1], [1, 1, 1], [1, 1], 'cols', 'rows']"),
        [
            "k.toml:4:45: `cols` goes in the slot `rows`, though another slot is called `cols` (and likewise 1 more); \
          if that is meant, give `args` by name"
        ]
    );
    assert_eq!(warnings("['x', [1, 1, 1], [1, 1, 1], ['cols', 'rows'], 'm', 'n']"), [""; 0]);
    assert_eq!(
        warnings("{ ne = [1, 1, 1], nb = [1, 1, 1], size = [1, 1], rows = 'cols', cols = 'rows' }"),
        [""; 0]
    );
}

#[test]
fn a_struct_takes_every_form_of_field() {
    let variant = stocked().kernel(STRUCT).variants.remove(0);
    let Binding::Struct(fields) = &variant.args[1] else { panic!("{:?}", variant.args) };
    assert_eq!(
        format!("{:?}", fields.values()),
        "[Value(`dim(x, -4)`), Value(`dim(x, -3)`), Value(`dim(x, -2)`), Value(`dim(x, -1)`), \
         Value(`stride(x, -1)`), Value(`1`), Value(`scale`), Value(`mask`), \
         Scratch(Scratch { bytes: `4 * n`, zeroed: false }), Null, Raw(\"mask\"), Value(`n == 1`), Value(`2`)]"
    );
    assert_eq!(join(&variant.when), "rank(x) <= 4");
}

#[test]
fn a_fault_in_a_struct_is_found_in_its_field() {
    let folder = stocked();
    for (old, new, expected) in [
        ("i32[4]", "i32[3]", "5:20: this is a list of 4, but the field `shape` takes 3 values"),
        ("i32[4]", "i32[n]", "5:15: an array's length must be a number from 1, but this is `n`"),
        ("i32[4]", "i33[4]", "5:11: unknown type `i33`; did you mean `i32`?"),
        ("-1), 1]", "-1), 1 + nn]", "6:39: unknown name `nn`; did you mean `n`?"),
        ("  \"scale: f32", "  \"scal: f32", "7:4: unknown name `scal`; did you mean `scale`?"),
        ("  \"scale: f32", "  \"scale", "7:4: expected `name: type = value`, as in `rows: i32 = m`"),
        ("4 * n", "4 * nn", "9:35: unknown name `nn`; did you mean `n`?"),
        ("work: f32*", "work: f32* = x", "9:16: this field has a value here and another after it"),
        (
            "f64 = 2",
            "f64 = scale",
            "11:43: `scale` is f32, but the field `b` takes f64; to convert it, write `f64(scale)`",
        ),
        (
            "align = 16",
            "align = 64",
            "4:14: this struct has 192 bytes (shape at 0, step at 16, scale at 32, mask at 40, work at 48, \
             spare at 56, a at 128, b at 136), but the binary's slot 1 takes struct[96]",
        ),
    ] {
        let fault = folder.fault(&STRUCT.replace(old, new));
        assert_eq!(fault.replace("variant `struct` of kernel `k`: ", ""), expected);
    }
}

#[test]
fn an_output_in_a_field_that_is_only_read_gets_a_warning() {
    let folder = Folder::new();
    folder.write("k.ptx", ptx("sm_80", "k", ".param .align 8 .b8 p[16]"));
    let warnings = |second| {
        let fields = format!("['a: in void* = y', {{ struct = 'b: {second} = y' }}]");
        let keys = format!(
            "file = 'k.ptx'\ntypes.T = 'f32'\nparams = 'y: out T[n]'\nargs = [{{ struct = {fields} }}]"
        );
        folder.manifest(&keys).warnings(&["k.toml"])
    };
    assert_eq!(
        warnings("in f32*"),
        ["k.toml:5:9: `y` is an output, but it goes in slot 0, which the code only reads"]
    );
    assert_eq!(warnings("f32*"), [""; 0]);
}
