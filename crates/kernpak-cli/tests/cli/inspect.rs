//! `inspect`.

use serde_json::json;

use crate::sandbox::Sandbox;

#[test]
fn text_shows_the_contract() {
    let sandbox = Sandbox::with_ops();
    (sandbox.kpk("inspect ops.kpk").succeeds())
        .prints("ops 1.2.3: 3 kernels, 6 images of ")
        .prints("\nsaxpy(a: f32, x: in f32[n], y: inout f32[n])\n  variant pairs\n")
        .prints(
            "when     n % 2 == 0\n    launch   threads [n / 2], block [64, 1, 1]\n    args     x, y, a, n\n",
        )
        .prints("needs PTX 9.0, a CUDA 13.0 driver");
    (sandbox.kpk("inspect samples/nvcc/libkernels.so").succeeds())
        .prints("also called demo::affine<float>(float*, Affine, long long)")
        .prints("grid from the caller, block from the caller (at most 256 threads)");
    sandbox.kpk("inspect data/ramp.spv").succeeds().prints("spec     0: u32, STEP (1): i32");
    sandbox
        .kpk("inspect samples/triton/tma_scratch")
        .succeeds()
        .prints("global_scratch = scratch(256 * grid.x");
}

#[test]
fn json_has_a_row_for_each_image() {
    let sandbox = Sandbox::with_ops();
    let report = sandbox.kpk("inspect ops.kpk --json").json();
    assert_eq!([&report["name"], &report["version"]], ["ops", "1.2.3"]);
    assert_eq!(report["bytes"], sandbox.read("ops.kpk").len());
    let saxpy = &report["kernels"][2];
    assert_eq!(saxpy["name"], "saxpy");
    assert_eq!(saxpy["params"][0]["kind"], "scalar");
    assert_eq!(
        saxpy["params"][2],
        json!({"name": "y", "type": "inout f32[n]", "kind": "buffer", "dtype": "f32", "access": "inout",
               "shape": ["n"], "strides": null, "open_rank": false, "broadcast": false, "bytes": null,
               "declared_type": null, "optional": false, "default": null, "selector": null, "choices": null})
    );
    let rows = saxpy["variants"].as_array().unwrap();
    let targets: Vec<_> = rows.iter().map(|row| &row["target"]).collect();
    assert_eq!(targets, ["vulkan1.2", "vulkan1.2", "sm_80", "sm_90", "sm_100", "sm_75"]);
    assert_eq!(rows[0]["guards"], json!(["n % 2 == 0"]));
    assert_eq!(rows[0]["geometry"]["threads"], json!(["n / 2"]));
    assert_eq!(
        rows[0]["args"][2],
        json!({"slot": "a", "type": "f32", "value": "a", "local": false, "struct": null})
    );
    let cubin = &rows[3];
    let keys = ["label", "format", "backend", "entry"];
    assert_eq!(keys.map(|key| &cubin[key]), ["cuda", "cubin", "cuda", "saxpy"]);
    assert_eq!(cubin["needs"]["driver"], "13.0");
    assert_eq!(cubin["image"].as_str().unwrap().len(), 64);
}

#[test]
fn json_leaves_null_what_a_bare_binary_does_not_say() {
    let sandbox = Sandbox::new();
    let report = sandbox.kpk("inspect samples/nvcc/kernels.sm_90.cubin --json").json();
    assert!(report["name"].is_null());
    assert!(report["kernels"][1]["aliases"].as_array().unwrap().contains(&json!("demo::affine<float>")));
    let saxpy = &report["kernels"][4];
    assert_eq!(
        saxpy["params"][0],
        json!({"name": "arg0", "type": "unknown[4]", "kind": "unknown", "dtype": null, "access": null,
               "shape": null, "strides": null, "open_rank": null, "broadcast": null, "bytes": 4,
               "declared_type": null, "optional": false, "default": null, "selector": null, "choices": null})
    );
    assert!(saxpy["variants"][0]["geometry"]["grid"].is_null());
    assert_eq!(saxpy["variants"][0]["bytes"], sandbox.read("samples/nvcc/kernels.sm_90.cubin").len());
}

#[test]
fn control_characters_are_spelled_out() {
    let sandbox = Sandbox::new();
    let manifest = r#"
        name = "a\u001b[2J\nb\u009b\u007f"
        kernel.main = { file = "data/ramp.spv", when = "start >\r\n0" }"#;
    sandbox.write("odd.toml", manifest);
    sandbox.kpk("inspect odd.toml").succeeds().prints(r"a\u{1b}[2J\nb\u{9b}\u{7f}: ").prints(r"start >\r\n0");
    assert_eq!(sandbox.kpk("inspect odd.toml --json").json()["name"], "a\u{1b}[2J\nb\u{9b}\u{7f}");
    sandbox.kpk("check odd.toml --target vulkan").succeeds().prints(r"start >\r\n0");
    sandbox.kpk("run odd.toml \u{1b}[2J").fails(1, r"\u{1b}[2J");
}
