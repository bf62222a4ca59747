//! Comparing two releases.

use crate::prune::devices;
use crate::*;

/// The changes between two forms of the kernel `k`, each with `!` before it if it breaks.
#[track_caller]
fn changes(old: &str, new: &str, targets: &str) -> String {
    let folder = Folder::new();
    folder.write("80.ptx", ptx("sm_80", "k", "")).write("90.ptx", ptx("sm_90", "k", ""));
    let [old, new] = [old, new].map(|keys| folder.manifest(&format!("args = []\n{keys}")).pack(&["k.toml"]));
    let changes = kernpak_build::diff(&old, &new, &devices(targets)).unwrap();
    join(changes.iter().map(|change| format!("{}{}", if change.breaks { "!" } else { "" }, change.detail)))
}

#[test]
fn a_signature_breaks_unless_it_takes_every_old_call() {
    for (old, new, expected) in [
        ("'a: i32'", "'a: i32'", ""),
        ("'a: i32'", "'a: i32', 'b: i32 = 1'", "also takes `b: i32 = 1`"),
        ("'a: i32'", "'a: i32', 'b: i32'", "!also takes `b: i32`"),
        ("'a: i32', 'b: i32 = 1'", "'a: i32'", "!no longer takes `b: i32 = 1`"),
        ("'a: i32'", "'a: i32 = 2'", "takes `a: i32 = 2` in place of `a: i32`"),
        ("'a: i32 = 1'", "'a: i32 = 2'", "!takes `a: i32 = 2` in place of `a: i32 = 1`"),
        ("'a: i32'", "'b: i32'", "!takes `b: i32` in place of `a: i32`"),
        ("'a: i32'", "'a: i32', 'x: in f32[4]?'", "also takes `x: in f32[4]?`"),
        ("'x: in f32[n]'", "'x: in f16[n]'", "!takes `x: in f16[n]` in place of `x: in f32[n]`"),
    ] {
        let [old, new] = [old, new].map(|params| format!("file = '80.ptx'\nparams = [{params}]"));
        assert_eq!(changes(&old, &new, ""), expected);
    }
    let plain = "file = '80.ptx'\nparams = ['n: i32']";
    let strict = format!("{plain}\nrequire = 'n > 0'");
    assert_eq!(changes(plain, &strict, "a100"), "!now requires `n > 0`");
    assert_eq!(changes(&strict, plain, "a100"), "no longer requires `n > 0`");
    assert_eq!(
        changes(plain, &format!("{plain}\nblock = 8"), ""),
        "has other code or is launched differently"
    );
}

#[test]
fn guards_on_a_new_option_are_judged_for_calls_that_leave_it_out() {
    let breaks = |params: &str, keys: &str| {
        let new = format!("file = '80.ptx'\nparams = [{params}]\n{keys}");
        changes("file = '80.ptx'\nparams = ['x: in f32[4]']", &new, "a100").contains("!no longer")
    };
    let with_act = r#"'x: in f32[4]', "act: 'none' | 'relu' = 'none'""#;
    assert!(!breaks(with_act, r#"when = "act == 'none'""#) && breaks(with_act, r#"when = "act == 'relu'""#));
    let with_bias = "'x: in f32[4]', 'bias: in f32[4]?'";
    assert!(!breaks(with_bias, "when = '!present(bias)'") && breaks(with_bias, "when = 'present(bias)'"));
    let with_scale = "'x: in f32[4]', 'scale: f32 = 1', 'tile: const i32 = 4 * 4'";
    assert!(
        !breaks(with_scale, "when = 'scale == 1.0 && tile >= 16'")
            && breaks(with_scale, "when = 'tile > 16'")
    );
    assert!(
        !breaks(with_act, "spec_over.act = [\"'none'\"]") && breaks(with_act, "spec_over.act = [\"'relu'\"]")
    );
    let optional = "'x: in f32[4]?'";
    assert!(!breaks(optional, "when = 'present(x)'") && breaks(optional, "when = '!present(x)'"));
}

#[test]
fn coverage_is_compared_by_target_type_and_guard() {
    let (wide, narrow) = ("params = []\nfile = '80.ptx'", "params = []\nfile = '90.ptx'");
    assert_eq!(changes(wide, narrow, ""), "!no longer runs on sm_80, sm_86, sm_87, sm_89");
    assert_eq!(changes(narrow, wide, "l4 h100"), "now runs on sm_89");
    assert_eq!(changes(wide, narrow, "h100"), "has other code or is launched differently");

    let family = |when: &str| {
        format!("file = '80.ptx'\ntypes.T = ['f16', 'f32']\nparams = ['x: in T[n]']\nwhen = '{when}'")
    };
    let (all, even) = (family("true"), family("n % 2 == 0"));
    let some = family("T == f32 || device.compute_capability >= 90");
    assert_eq!(changes(&all, &some, "a100 h100"), "!no longer runs on sm_80 with T = f16");
    assert!(
        changes(&all, &even, "a100").starts_with("!no longer has a variant without guards on sm_80 with T")
    );
    assert!(changes(&even, &family("n % 4 == 0"), "a100").starts_with("!may no longer run on sm_80"));
    assert!(!changes(&even, &all, "a100").contains('!'));
}

#[test]
fn a_dimension_that_was_free_must_stay_so() {
    let kernel = |access: &str, more: &str, keys: &str| {
        format!("file = '80.ptx'\nparams = ['x: in f32[n]', 'y: {access} f32[m]'{more}]\n{keys}")
    };
    let (free, bound) = (kernel("in", "", ""), kernel("in", "", "let.m = '2 * n'"));
    assert_eq!(changes(&free, &bound, "a100"), "!has `m = 2 * n`, which was free");
    assert_eq!(changes(&bound, &free, "a100"), "no longer has `m = 2 * n`");
    assert_eq!(
        changes(&kernel("out", "", "let.m = '2 * n'"), &kernel("out", "", ""), "a100"),
        "!no longer has `m = 2 * n`"
    );
    assert_eq!(
        changes(&free, &kernel("in", ", 'm: i32 = 4'", ""), "a100"),
        "also takes `m: i32 = 4`, !takes `m` as a parameter, which was free"
    );
    assert!(!changes(&free, &kernel("in", "", "let.other = '2 * n'"), "a100").contains('!'));
}

#[test]
fn a_launch_may_ask_no_more_of_its_caller() {
    let changes = |old: &str, new: &str| {
        let [old, new] = [old, new].map(|keys| format!("params = []\nfile = '80.ptx'\n{keys}"));
        changes(&old, &new, "a100")
    };
    let (sized, same) = ("grid = 1\nblock = 1", "has other code or is launched differently");
    assert_eq!(changes(sized, "block = 1"), "!no longer runs on sm_80 without a grid from the caller");
    assert_eq!(changes("block = 1", ""), "!no longer runs on sm_80 without a block from the caller");
    assert_eq!((changes("", sized), changes(sized, "threads = 1")), (same.into(), same.into()));

    let named = |a: &str| format!("{sized}\ndistinct = true\nvariant = [{{ {a} }}, {{ label = 'b' }}]");
    let (a, c) = (named("label = 'a'"), named("label = 'c'"));
    assert_eq!(changes(sized, &a), "!no longer runs on sm_80 without a variant's name from the caller");
    assert_eq!(changes(&a, &c), "!no longer runs on sm_80 as `a`");
    assert_eq!(changes(&a, &a.replace("distinct = true", "")), same);

    let global = |name: &str| format!("globals.{name} = '_Z1c'");
    assert_eq!(changes(&global("count"), &global("total")), "!loses a global on sm_80: `count`");
    assert_eq!(changes("", &global("count")), same);
}

#[test]
fn a_target_is_not_taken_to_have_a_feature_that_was_not_needed_before() {
    let folder = Folder::new();
    for ty in ["float", "double"] {
        let main = format!("void main() {{ x[0] = float({ty}(x[0]) / x[1] + x[2]); }}");
        let head = "#version 450\nlayout(local_size_x = 1) in;\nlayout(binding = 0) buffer B { float x[]; };";
        folder.write(&format!("{ty}.comp"), format!("{head}\n{main}"));
    }
    let breaks = |old: &str, new: &str| {
        let [old, new] = [old, new].map(|keys| folder.manifest(keys).pack(&["k.toml"]));
        let changes = kernpak_build::diff(&old, &new, &devices("vulkan1.2")).unwrap();
        join(changes.iter().filter(|change| change.breaks).map(|change| &change.detail))
    };
    let (plain, wide) = ("file = 'float.comp'", "file = 'double.comp'");
    assert_eq!(breaks(plain, wide), "no longer runs on vulkan1.2 without the feature Float64");
    assert_eq!(
        breaks(plain, &format!("{plain}\nsubgroup_size = 32")),
        "no longer runs on vulkan1.2 without subgroups of 32"
    );
    assert_eq!(breaks(wide, plain), "");
    assert_eq!(breaks(plain, &format!("variant = [{{ {wide} }}, {{ {plain} }}]")), "");
}

#[test]
fn a_function_is_compared_by_type_and_by_guard() {
    let folder = Folder::new();
    folder.write("80.ptx", ptx("sm_80", "k", "")).write("90.ptx", ptx("sm_90", "k", ""));
    let signature = "types.T = ['f32', 'f16']\nparams = ['x: in T[n]', 'flag: bool = true']";
    let kernels = [
        ("both", "80", "true"),
        ("single", "80", "T == f32"),
        ("hopper", "90", "true"),
        ("even", "80", "n % 2 == 0"),
        ("flagged", "80", "flag"),
    ]
    .map(|(name, file, when)| {
        format!(
            "[kernel.{name}]\n{signature}\nargs = []\nfile = '{file}.ptx'\nthreads = 1\nwhen = '{when}'\n"
        )
    });
    let changes = |old: &[(&str, &str)], new: &[(&str, &str)]| {
        let [old, new] = [old, new].map(|steps| {
            let step = |(name, when): &(&str, &str)| {
                format!("{{ launch = '{name}', args = ['x'], when = '{when}' }}")
            };
            let function = format!("[function.f]\n{signature}\nsteps = [{}]", join(steps.iter().map(step)));
            folder.write("k.toml", kernels.concat() + &function).pack(&["k.toml"])
        });
        let changes = kernpak_build::diff(&old, &new, &devices("a100")).unwrap();
        let changes = changes.iter().filter(|change| change.aspect == "coverage");
        join(changes.map(|change| format!("{}{}", if change.breaks { "!" } else { "" }, change.detail)))
    };
    let both = [("both", "true")];
    for (step, expected) in [
        (("hopper", "true"), "!no longer runs on sm_80"),
        (("hopper", "device.compute_capability < 90"), "!no longer runs on sm_80"),
        (("hopper", "device.compute_capability >= 90"), ""),
        (("hopper", "flag"), "!no longer runs on sm_80 when `flag`"),
        (("single", "true"), "!no longer runs on sm_80 with T = f16"),
        (("single", "flag"), "!no longer runs on sm_80 with T = f16 when `flag`"),
        (("single", "T == f32"), ""),
        (("even", "true"), "!may no longer run on sm_80, since `even` needs `n % 2 == 0`"),
        (("even", "n % 2 == 0"), ""),
        (("flagged", "true"), ""),
    ] {
        assert_eq!(changes(&both, &[step]), expected, "{step:?}");
        assert_eq!(changes(&[step], &[step, both[0]]), "", "{step:?}");
    }
    assert_eq!(changes(&[("single", "true")], &both), "now runs on sm_80 with T = f16");
    assert_eq!(
        changes(&[("hopper", "flag")], &[("hopper", "flag && n > 1")]),
        "now runs on sm_80 when `flag`"
    );
}
