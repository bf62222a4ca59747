//! Build matrices and their placeholders.

use crate::*;

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("k.comp", SHADER).write("k.ptx", ptx("sm_80", "k", ".param .u32 n"));
    folder
}

#[test]
fn the_first_key_changes_slowest_and_inherited_keys_are_filled_in() {
    let kernel = folder().kernel(
        "file = 'k.comp'\nparams = 'n: u32'\nargs = []\nwhen = 'n <= {WIDTH}'\n[[kernel.k.variant]]\n\
         matrix = { T = ['f16', 'f32'], WIDTH = [256, 32] }\ndefines = { 'ELEM_{T}' = 1, W = '{WIDTH}' }",
    );
    assert_eq!(labels(&kernel), "k-f16-256, k-f16-32, k-f32-256, k-f32-32");
    assert_eq!(widths(&kernel), [256, 32, 256, 32]);
    assert_eq!(join(kernel.variants[2..].iter().map(|variant| &variant.when[0])), "n <= 256, n <= 32");
}

#[test]
fn a_table_sets_names_together_and_labels_suit_a_shell() {
    let folder = folder();
    let labels = |matrix: &str| labels(&folder.kernel(&format!("file = 'k.ptx'\n{matrix}")));
    let pairs = "matrix.elem = [{ T = 'f16', C = '__half' }, { C = 'float', T = 'f32' }]";
    assert_eq!(labels(&format!("{pairs}\nlabel = '{{C}}:{{T}}'")), "__half:f16, float:f32");
    assert_eq!(labels("matrix.tile = [{ M = 8, N = 1, K = 2 }, { M = 8, N = 2, K = 2 }]"), "k-8-1, k-8-2");
    assert_eq!(
        labels("matrix.V = ['pair<int, int>', 1.0, true, 0x10]"),
        "k-pair_int_int, k-1.0, k-true, k-16"
    );
    assert_eq!(labels("matrix.V = 1\nlabel = '{{V}} {V} { V } {1} {} {{V}'"), "{V} 1 { V } {1} {} {1");
    assert_eq!(labels("matrix.V = [1, 2]\nvariant = [{}, { matrix = {} }]"), "k-1, k-2, k");
}

#[test]
fn a_lone_placeholder_is_a_number_a_boolean_or_a_string() {
    let kernel = folder().kernel(
        "file = 'k.ptx'\nmatrix = { S = 32, C = [true, false] }\nsubgroup_size = '{S}'\n\
         cooperative = \"{C}\"\nblock = ['{S}']\nlabel = '{C}'",
    );
    let settings: Vec<_> = kernel.variants.iter().map(|v| (v.subgroup_size, v.cooperative)).collect();
    assert_eq!(settings, [(Some(32), true), (Some(32), false)]);
    assert_eq!(labels(&kernel), "true, false");
}

#[test]
fn a_bad_matrix_is_refused_where_it_is_written() {
    let many = format!("[{}]", join(0..100));
    let cases = [
        (
            "matrix.WIDTH = 1\nwhen = 'arg0 < {WIDHT}'",
            "4:16: the matrix does not set `WIDHT`; did you mean `WIDTH`?",
        ),
        ("label = '{T}'", "3:10: this variant has no `matrix` to set `T`; for the braces, write `{{T}}`"),
        ("matrix.T = []", "3:12: `T` has no values, so nothing would be built"),
        ("matrix.T = [1, 2, 1]", "3:19: `T` has this value twice"),
        ("matrix.T = [[1]]", "3:13: `T` takes a string, a number or a boolean, not a list"),
        ("matrix.T = nan", "3:12: `T` takes a finite number, not nan"),
        ("matrix.a-b = 1", "3:8: `a-b` cannot be a name in a matrix; use letters, digits and `_`"),
        ("matrix = { T = 1, e = { T = 2 } }", "3:25: the matrix sets `T` twice"),
        (
            "matrix.e = [{ A = 1, B = 2 }, { A = 2 }]",
            "3:31: this value sets `A`, but the first one sets `A`, `B`",
        ),
        ("matrix.T = 'A'\nspec = { A = 1, '{T}' = 2 }", "4:17: the matrix makes two keys called `A`"),
        ("matrix.T = [1, 2]\nlabel = 'x'", "4:10: two variants are labelled `x` (with T = 2)"),
        (
            "matrix.T = [1, 'x']\nsubgroup_size = '{T}'",
            "4:17: `subgroup_size` takes an integer, not a string (with T = x)",
        ),
        (
            &format!("matrix = {{ A = {many}, B = {many} }}"),
            "3:1: this matrix has 100 x 100 combinations, but the limit is 4096",
        ),
    ];
    let folder = folder();
    for (keys, fault) in cases {
        assert_eq!(folder.fault(&format!("file = 'k.ptx'\n{keys}")), fault);
    }
}

#[test]
fn a_compilers_error_names_the_combination() {
    let fault = folder().fault("file = 'k.comp'\nmatrix = { A = 1, W = [8, 'wide'] }\ndefines.W = '{W}'");
    assert_eq!(fault, "glslang could not compile k.comp (with A = 1, W = wide):");
}

#[test]
fn spec_may_name_a_constant_that_only_some_builds_have() {
    let folder = Folder::new();
    let source =
        "#version 450\n#if BIASED\nlayout(constant_id = 3) const int BIAS = 0;\n#endif\nvoid main() {}\n";
    folder.write("k.comp", source);
    let keys = |values, name| {
        format!("file = 'k.comp'\nmatrix.B = {values}\ndefines.BIASED = '{{B}}'\nspec.{name} = 5")
    };
    for name in ["BIAS", "3"] {
        let kernel = folder.kernel(&keys("[false, true]", name));
        assert_eq!(join(kernel.variants.iter().map(|variant| format!("{:?}", variant.spec))), "{}, {3: `5`}");
    }
    let fault = folder.fault(&keys("[false]", "BIAS"));
    assert_eq!(fault, "5:6: the code has no specialization constant `BIAS` (with B = false)");

    folder.write("fixed.wgsl", "@compute @workgroup_size(2) fn k() {}");
    folder.write("open.wgsl", "override W: u32; @compute @workgroup_size(W) fn k() {}");
    let keys = "file = '{F}.wgsl'\nmatrix.F = ['fixed', 'open']\nspec.W = 8";
    assert_eq!(widths(&folder.kernel(keys)), [2, 8]);
    assert!(folder.fault(&format!("{keys}\nspec.V = 1")).contains("no specialization constant `V`"));
}

#[test]
fn an_error_gives_its_types_and_its_combination_in_one_list() {
    let folder = Folder::new();
    folder.write("k.ptx", ptx("sm_80", "k", ".param .f32 a"));
    let fault = folder.fault(
        "file = 'k.ptx'\ntypes = { T = ['f16', 'f32'], U = ['i8'] }\nparams = ['a: T', 'x: in T[n]', 'y: in U[n]']\n\
         args = ['a']\nmatrix = { W = 4, T = ['f16'] }",
    );
    assert!(fault.ends_with(" (with T = f16, U = i8, W = 4)"), "{fault}");
    assert_eq!(fault.matches("with ").count(), 1, "{fault}");
}
