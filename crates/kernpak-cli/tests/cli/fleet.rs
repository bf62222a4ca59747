//! `prune`, `diff`, and the ways to name devices.

use serde_json::json;

use crate::sandbox::{CUDA_LIBRARY, LEVEL_ZERO_LIBRARY, Sandbox, VULKAN_LIBRARY};

/// Holds `all.kpk`, which has kernels, a function, a constant and a test.
pub fn with_all() -> Sandbox {
    let sandbox = Sandbox::with_ops();
    sandbox.write("functions.toml", sandbox.read("data/functions.toml"));
    sandbox.write_floats("w.npy", &[1.0, 2.0, 3.0, 4.0]);
    sandbox.kpk("pack ops.kpk functions.toml -o all.kpk").succeeds();
    sandbox
}

#[test]
fn a_pruned_package_runs_and_says_what_it_lacks() {
    let sandbox = with_all();
    let here = sandbox.kpk("prune all.kpk --this-machine -o here.kpk").succeeds();
    assert_eq!(here.prints("with code for vulkan1.2\n").stderr, "");
    sandbox.kpk("test here.kpk").succeeds().prints("only w");
    (sandbox.kpk("prune all.kpk --target t4,a100,h100,b200 -o cuda.kpk").succeeds())
        .prints("with code for sm_75, sm_80, sm_90, sm_100\n")
        .notes("left out 2 kernels with no code for these devices: `keep`, `loose`")
        .notes("left out 1 function with no code for these devices: `blend`");
    sandbox.kpk("pack cuda.kpk here.kpk -o again.kpk").succeeds();
    assert!(!sandbox.kpk("diff all.kpk again.kpk").succeeds().stdout.contains("runs"));

    sandbox.kpk("prune all.kpk --target dg2 -o none.kpk").fails(1, "no code runs on `dg2`; the package has");
    sandbox.kpk("prune all.kpk -o none.kpk").fails(2, "--target");
    sandbox.kpk("prune all.kpk --target h100 -o all.kpk").fails(2, "would be lost");
    assert!(!sandbox.path("none.kpk").exists());
}

#[test]
fn diff_fails_only_on_a_break() {
    let sandbox = with_all();
    sandbox.kpk("diff all.kpk all.kpk").succeeds().prints("no changes");
    sandbox.kpk("diff ops.kpk all.kpk").succeeds().prints("ok     function `blend` is added");
    (sandbox.kpk("diff all.kpk ops.kpk").fails(1, "has 2 breaking changes"))
        .prints("break  function `blend` is removed")
        .prints("break  constant `layers.0.w` is removed");
    sandbox.kpk("prune ops.kpk --target vulkan,h100 -o less.kpk").succeeds();
    assert_eq!(sandbox.kpk("diff ops.kpk less.kpk --target h200 --json").json()["compatible"], true);
    let broken = sandbox.kpk("diff ops.kpk less.kpk --target a100,h200 --json").fails(1, "1 breaking change");
    let lost = json!({
        "kind": "kernel", "name": "saxpy", "aspect": "coverage", "detail": "no longer runs on sm_80", "breaks": true
    });
    let report: serde_json::Value = serde_json::from_str(&broken.stdout).unwrap();
    assert_eq!(report, json!({ "compatible": false, "changes": [lost] }));
}

#[test]
fn check_takes_gpus_and_the_profiles_of_another_machine() {
    let there = Sandbox::with_ops();
    let (mut report, expected) =
        (there.kpk("devices --json").json(), there.kpk("check ops.kpk --this-machine"));
    let here = Sandbox::hiding(&[CUDA_LIBRARY, LEVEL_ZERO_LIBRARY, VULKAN_LIBRARY]);
    here.write("ops.kpk", there.read("ops.kpk"));
    here.write("there.json", report.to_string());
    assert_eq!(here.kpk("check ops.kpk --target there.json").succeeds().stdout, expected.stdout);
    report["devices"][0]["profile"]["limits"]["threads"] = 32.into();
    here.write("small.json", report.to_string());
    here.kpk("check ops.kpk --target small.json")
        .fails(1, "no variant of `saxpy`")
        .prints("the device has 32");

    let gpus = here.kpk("check samples/nvcc/kernels.size.fatbin --target RTX4090,b200").succeeds();
    gpus.prints("sm_89, assuming").prints("sm_100 cubin  runs");
    here.kpk("check ops.kpk --target h10").fails(2, "or a GPU such as");
    here.kpk("check ops.kpk --target gone.json").fails(1, "cannot read gone.json");
    here.kpk("check ops.kpk --this-machine").fails(1, "this machine has no device");
    for (text, cause) in [("{\"devices\": []}", "lists no device"), ("{\"devices\": [{}]}", "`profile`")] {
        here.write("bad.json", text);
        here.kpk("check ops.kpk --target bad.json").fails(1, cause);
    }
}
