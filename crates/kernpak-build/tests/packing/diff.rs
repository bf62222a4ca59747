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
