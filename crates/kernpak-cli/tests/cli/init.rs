//! `kpk init`.

use crate::sandbox::Sandbox;

#[test]
fn a_started_manifest_runs_as_the_bare_code_does() {
    let sandbox = Sandbox::new();
    let next = "then run: kpk pack kernpak.toml -o kernpak.kpk";
    assert_eq!(sandbox.kpk("init data/ramp.spv data/saxpy.wgsl").succeeds().notes(next).stdout, "");
    assert_eq!(sandbox.kpk("pack kernpak.toml -o kernpak.kpk").succeeds().stderr, "");
    for (bare, kernel, call) in [
        ("ramp.spv main", "ramp", "zeros:i32:7 10 --grid 1"),
        ("ramp.spv main", "ramp", "zeros:i32:7 start=10 --grid 1 --block 5"),
        ("ramp.spv main", "ramp", "zeros:i32:7 10 --grid 1 --spec 0=3 --spec STEP=-2"),
        ("saxpy.wgsl single", "single", "x.npy y.npy 2 4 --grid 1"),
    ] {
        let expected = sandbox.kpk(&format!("run data/{bare} {call}")).succeeds().prints("] = [").stdout;
        assert_eq!(sandbox.kpk(&format!("run kernpak.kpk {kernel} {call}")).succeeds().stdout, expected);
    }
    sandbox.kpk("run kernpak.kpk ramp zeros:i32:7 10").fails(1, "add --grid");
}

#[test]
fn the_examples_complete_a_simple_contract() {
    let sandbox = Sandbox::new();
    let text = sandbox.kpk("init data/saxpy.wgsl -o -").succeeds().notes("kpk pack kernpak.toml").stdout;
    assert!(!sandbox.path("kernpak.toml").exists() && !sandbox.path("-").exists());
    sandbox.write("ops.toml", text.replace("\nparams", "\n## params").replace("\n# ", "\n"));
    sandbox.kpk("run ops.toml single x.npy y.npy 2 4").succeeds().prints("[12.0, 24.0, 36.0, 48.0]");
}

#[test]
fn nothing_is_replaced_without_force_and_an_input_never_is() {
    let sandbox = Sandbox::new();
    sandbox.write("conf/ops.toml", "mine");
    sandbox.kpk("init data/ramp.spv -o conf/ops.toml").fails(1, "conf/ops.toml exists; add --force");
    sandbox.kpk("init x.npy -o conf/ops.toml --force").fails(1, "neither compiler output nor a source");
    assert_eq!(sandbox.read("conf/ops.toml"), b"mine");
    sandbox.kpk("init data/ramp.spv -o conf/ops.toml --force").succeeds().notes("kpk pack conf/ops.toml");
    assert!(String::from_utf8(sandbox.read("conf/ops.toml")).unwrap().contains("\"../data/ramp.spv\""));

    sandbox.write("ramp.spv", sandbox.read("data/ramp.spv"));
    sandbox.kpk("init ramp.spv -o ./ramp.spv --force").fails(2, "is an input");
}

#[test]
fn wrong_input_says_what_to_do() {
    let sandbox = Sandbox::with_ops();
    for (line, status, cause) in [
        ("", 2, "<FILE>"),
        ("ops.kpk", 1, "`kpk extract`"),
        ("data/ops.toml", 1, "a manifest already"),
        ("missing.spv", 1, "cannot read missing.spv"),
        ("samples/nvcc/link_main.ptx", 1, "needs a link"),
        ("data/ramp.spv -o data", 2, "is a folder"),
        ("data/ramp.spv -o nowhere/k.toml", 1, "cannot write into nowhere"),
    ] {
        sandbox.kpk(&format!("init {line}")).fails(status, cause);
    }
    assert!(!sandbox.path("kernpak.toml").exists());
}
