//! Each fault in a manifest, with its line and column.

use crate::manifest::stocked;
use crate::*;

fn check(cases: &[(&str, &str)]) {
    let folder = stocked();
    folder.write("other.ptx", ptx("sm_90", "blur", ".param .u32 n"));
    let wrong = cases
        .iter()
        .map(|(keys, wanted)| (folder.fault(keys), wanted))
        .filter(|(found, wanted)| found != *wanted);
    let wrong: Vec<_> = wrong.map(|(found, wanted)| format!("wanted {wanted}\n found {found}")).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn an_error_shows_its_line_with_a_caret() {
    let folder = Folder::new();
    folder.write("k.toml", "\u{feff}[kernel.k]\r\nfile = 'k.ptx'\r\n\twhen = [ \"é\" ]\r\n");
    assert_eq!(
        folder.error(&["k.toml"]),
        "k.toml:3:12: expected a number, a name or `(`, found `é`\n 3 | \twhen = [ \"é\" ]\n   | \t          ^"
    );
    folder.write("k.toml", "nmae = 'ops'");
    assert_eq!(
        folder.error(&["k.toml"]),
        "k.toml:1:1: unknown key `nmae` in the manifest; did you mean `name`?\n 1 | nmae = 'ops'\n   | ^"
    );
    folder.write("k.toml", "");
    let empty = "k.toml:1:1: the manifest has no kernels; add one, as in `[kernel.saxpy]`\n 1 | \n   | ^";
    assert_eq!(folder.error(&["k.toml"]), empty);
    folder.write("k.toml", b"name = 'a'\n# caf\xe9");
    assert_eq!(folder.error(&["k.toml"]), "k.toml: line 2 is not UTF-8; save the manifest in that encoding");
}

#[test]
fn malformed_keys() {
    check(&[
        ("file = 'a\n", "2:10: invalid literal string, expected `'`"),
        ("file = 'a'\nfile = 'b'", "3:1: duplicate key"),
        ("block = 1", "1:9: there is no code here: give a `file`, as in `file = \"saxpy.cu\"`"),
        ("file = 3", "2:8: `file` takes a string, not an integer"),
        ("[[kernel.k.variant]]\nblokc = 1", "3:1: unknown key `blokc` in a variant; did you mean `block`?"),
        (
            "[[kernel.k.variant]]\nparams = []",
            "3:1: `params` belongs to the kernel; move it above the variants",
        ),
        ("variants = []", "2:1: unknown key `variants` in a kernel; did you mean `variant`?"),
        ("params = ['a: f32',\n  'x: in f33[n]']", "3:10: unknown type `f33`; did you mean `f32`?"),
        ("file = 'a'\nwhen = \"n = 1\"", "3:11: unexpected `= 1`; to compare, write `==`"),
        ("file = 'a'\nwhen = \"n\\t= 1\"", "3:8: unexpected `= 1`; to compare, write `==`"),
        ("file = 'a'\nwhen = '''\n  n > 0\n  n'''", "5:3: unexpected `n`"),
        ("file = 'a'\ngrid = 1\nthreads = 1", "4:1: give `grid` (in work-groups) or `threads`, not both"),
        ("file = 'a'\nblock = [[1]]", "3:10: `block` takes an expression or a number, not a list"),
        ("file = 'a'\nsubgroup_size = -1", "3:17: -1 is out of range for `subgroup_size`"),
        ("file = 'a'\ndistinct = 'yes'", "3:13: `distinct` takes `true` or `false`, not a string"),
        ("file = 'a'\neffects = 'argument'", "3:12: unknown effects `argument`; did you mean `arguments`?"),
        (
            "file = 'a'\ntargets = ['gfx942']",
            "3:13: `gfx942` is not a target such as sm_80, sm_90a, vulkan1.2, spirv64 or dg2",
        ),
        (
            "file = 'a'\nargs = [{ scrach = 1 }]",
            "3:11: unknown key `scrach` in a binding; did you mean `scratch`?",
        ),
        (
            "file = 'a'\nargs = [{ scratch = 1, zero = true }]",
            "3:24: unknown key `zero` in scratch; did you mean `zeroed`?",
        ),
    ]);
}

#[test]
fn code_that_is_missing_or_ambiguous() {
    check(&[
        ("file = 'gone.ptx'", "2:9: cannot read gone.ptx: No such file or directory (os error 2)"),
        ("file = 'include'", "2:9: include: this folder holds no Triton kernel; name a file in it"),
        ("file = 'link_main.ptx'", "2:9: the sm_80 ptx needs a link: nothing defines `_Z8activatef`"),
        ("file = 'link_lib.ptx'", "2:9: link_lib.ptx has no entry points"),
        (
            "file = 'link_lib.lto.fatbin'",
            "2:9: link_lib.lto.fatbin is LTO-IR, which cannot be read; add its PTX or cubin to `file`, or give \
             `entry` and `slots`",
        ),
        (
            "file = 'kernels.ptx'\nentry = 'saxpi'",
            "3:10: kernels.ptx has no entry point `saxpi`; did you mean `saxpy`?",
        ),
        ("file = 'wide.ptx'\nentry = 'main'", "3:10: wide.ptx has no entry point `main`; it has `wide`"),
        (
            "file = 'pair.slang'",
            "2:9: pair.slang has no entry point `k`; set `entry` to one of `scale`, `zero`",
        ),
        (
            "file = 'kernels.ptx'\nentry = 'affine'",
            "3:10: `affine` is ambiguous in kernels.ptx; set `entry` to one of `demo::affine<__half>(__half*, \
             Affine, long long)`, `demo::affine<float>(float*, Affine, long long)`",
        ),
        (
            "file = 'saxpy.fatbin'\nentry = 'blur'\ntargets = ['sm_80', 'compute_90']",
            "4:22: saxpy.fatbin has no image for compute_90; it has sm_80 cubin, sm_90 cubin, sm_100 cubin, sm_75 ptx",
        ),
        ("file = 'saxpy.comp'\ntargets = 'sm_80'", "3:12: saxpy.comp compiles for vulkan, not for sm_80"),
        (
            "file = ['kernels.ptx', 'wide.ptx']\nentry = 'blur'",
            "2:10: the sm_90 ptx has no entry point `blur`",
        ),
        (
            "file = ['kernels.ptx', 'other.ptx']\nentry = 'blur'",
            "2:10: `blur` takes (integer[8], integer[8], integer[4]) in the sm_75 ptx, but (integer[4]) in the sm_90 ptx",
        ),
        (
            "file = ['triton/softmax/cache/softmax.ptx', 'triton/softmax_triton_3.9/cache/softmax.ptx']",
            "2:10: there is more than one sm_90a ptx of `softmax`; give each its own variant",
        ),
    ]);
}

#[test]
fn contracts_that_disagree_with_the_binary() {
    let saxpy =
        |keys| format!("file = 'kernels.ptx'\nentry = 'saxpy'\nparams = ['a: f32', 'x: f32[n]']\n{keys}");
    let bound = |keys| saxpy(format!("args = ['a', 'x', 'x', 'n']\n{keys}"));
    let shader =
        |keys| format!("file = 'saxpy.comp'\nparams = ['a: f32', 'x: in f32[n]', 'y: f32[n]']\n{keys}");
    let slots = "(f32, integer[8], integer[8], integer[4])";
    check(&[
        (
            &saxpy(String::new()),
            &format!(
                "1:9: the kernel has 2 parameters, but the binary has 4 slots: {slots}; say what goes in each with `args`"
            ),
        ),
        (
            &saxpy("args = ['a']".into()),
            &format!(
                "5:8: variant `kernels` of kernel `k`: `args` has 1 values, but the binary has 4 slots: {slots}"
            ),
        ),
        (
            &saxpy("args = { a = 'a' }".into()),
            &format!(
                "5:8: the binary does not give each slot a name of its own, so `args` must be a list for {slots}"
            ),
        ),
        (
            &saxpy("args = ['a', 'x', 'x', 'a']".into()),
            "5:25: variant `kernels` of kernel `k`: `a` is f32, but the binary's slot 3 takes a 32-bit integer",
        ),
        (
            &bound("when = ['n > 0', 'n > 1 && size > 2']"),
            "6:28: variant `kernels` of kernel `k`: unknown name `size`; the signature has a, n, x",
        ),
        (
            &bound("block = [512]"),
            "6:10: variant `kernels` of kernel `k`: block has 512 threads, but the code allows at most 256",
        ),
        (
            &bound("[[kernel.k.variant]]\n[[kernel.k.variant]]\nlabel = 'b'\ngrid = 1"),
            "7:1: variant `b` of kernel `k`: the code does not fix its work-group size, so give one, as in `block = [256]`",
        ),
        (&bound("label = 'a'\nvariant = [{}, {}]"), "6:10: two variants are labelled `a`"),
        (&bound("slots = ['f32']"), "6:9: `slots` has 1 values, but the binary has 4 slots"),
        (
            &bound("slots = ['f32', 'f32', 'u64', 'i32']"),
            "6:18: slot 1 is declared as f32, but the binary takes integer[8]",
        ),
        (&shader("args = { xs = 'x' }"), "4:10: the binary has no slot `xs`; did you mean `x`?"),
        (
            &shader("args = { y = 'x' }"),
            "4:15: variant `saxpy` of kernel `k`: `x` is `in`, but the code writes to slot 1",
        ),
        (
            &shader("spec = { BIASS = 1 }"),
            "4:10: the code has no specialization constant `BIASS`; did you mean `BIAS`?",
        ),
        (
            &shader("spec = { 4 = 1 }"),
            "4:14: variant `saxpy` of kernel `k`: the code has no specialization constant 4",
        ),
        (&shader("spec = { 3 = 1, BIAS = 2 }"), "4:17: specialization constant 3 is set twice"),
        (
            &shader("block = [64, 2]"),
            "4:14: variant `saxpy` of kernel `k`: block is 2 on axis y, but the code was compiled for [64, 1, 1]",
        ),
        (
            "file = 'saxpy.comp'\nparams = ['x: f32*', 'y: f32*']\nargs = { a = 1 }",
            "4:8: `args` has no value for the slot `n`, and no parameter has that name",
        ),
        (
            "file = 'other.ptx'\nparams = ['n: i32', 'n: i32']\nargs = ['n']",
            "3:22: kernel `k`: two parameters are called `n`",
        ),
        (
            "entry = 'blur'\nvariant = [{ file = 'kernels.ptx' }, { file = 'other.ptx' }]",
            "3:38: this variant takes (integer[4]), but an earlier one takes (integer[8], integer[8], integer[4]); \
             give the kernel `params`",
        ),
    ]);
}
