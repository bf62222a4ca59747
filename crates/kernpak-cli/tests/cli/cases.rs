//! `kpk test`, and what the other commands say of test cases and constants.

use std::fs;

use serde_json::json;

use crate::sandbox::{CUDA_LIBRARY, LEVEL_ZERO_LIBRARY, Sandbox, VULKAN_LIBRARY};

/// Writes `t.toml`: the manifest `base` from `data/`, and then `more`.
fn with_cases(sandbox: Sandbox, base: &str, more: &str) -> Sandbox {
    let text = String::from_utf8(sandbox.read(&format!("data/{base}"))).unwrap();
    sandbox.write("t.toml", text.replace("file = \"", "file = \"data/") + more);
    sandbox.write_floats("sum.npy", &[12.0, 24.0, 36.0, 48.0]);
    sandbox
}

const SAXPY: &str = "[[kernel.saxpy.test]]\nargs = [2, 'x.npy', 'y.npy']\nexpect.y = 'sum.npy'\n";

#[test]
fn the_cases_of_the_example_pass_on_every_vulkan_variant() {
    let sandbox = Sandbox::new();
    let manifest = fs::canonicalize("../../examples/ops/kernpak.toml").unwrap();
    assert!(sandbox.command("pack -o ops.kpk").arg(manifest).output().unwrap().status.success());
    sandbox.kpk("test ops.kpk saxpy saxpy").succeeds().prints(
        "ok       saxpy: a multiple of four (vulkan-wide)\nok       saxpy: an odd length (vulkan)\n\
         2 passed, 0 failed, 0 skipped\n",
    );
    sandbox
        .kpk("test ops.kpk --all-variants --device vulkan")
        .succeeds()
        .prints("\n5 passed, 0 failed, 0 skipped\n");
    sandbox.kpk("test ops.kpk mandelbrot").fails(1, "ops.kpk has no test cases for `mandelbrot`");
    sandbox.kpk("test ops.kpk saxpi").fails(1, "did you mean `saxpy`?");
    sandbox.kpk("test ops.kpk --device cuda").fails(1, "cuda is unavailable");
    sandbox.kpk("test data/ops.toml").fails(1, "has no test cases");
}

#[test]
fn a_failure_shows_where_values_differ_and_the_other_cases_still_run() {
    let wrong = "[[kernel.saxpy.test]]\nname = 'off'\nargs = [2, 'x.npy', 'y.npy']\n\
                 expect.y = 'off.npy'\ntolerance = 0.01\n";
    let refused = SAXPY.replace("'x.npy'", "'zeros:f32:3'");
    let sandbox = with_cases(Sandbox::new(), "ops.toml", &format!("{wrong}{refused}{SAXPY}"));
    sandbox.write_floats("off.npy", &[12.1, 25.0, 36.0, 58.0]);
    sandbox
        .kpk("test t.toml")
        .fails(1, "2 tests failed")
        .prints("FAILED   saxpy: off (pairs)\n           y differs: 2 of 4 elements, tolerance 1e-2\n")
        .prints("first at [1]: found 24.0, expected 25.0")
        .prints("worst at [3]: found 48.0, expected 58.0")
        .prints("FAILED   saxpy #2\n           argument `y` of `saxpy`")
        .prints("ok       saxpy #3 (pairs)\n1 passed, 2 failed, 0 skipped\n");
    sandbox.kpk("test t.toml --tolerance 0.5").fails(1, "1 test failed").prints("ok       saxpy: off");
}

#[test]
fn all_variants_finds_a_fault_that_an_earlier_variant_hides() {
    let broken = "[[kernel.saxpy.variant]]\nlabel = 'short'\nfile = 'data/saxpy.wgsl'\n\
                  entry = 'single'\ngrid = [0]\n[[kernel.saxpy.variant]]\nlabel = 'long'\n\
                  file = 'data/saxpy.wgsl'\nentry = 'single'\nwhen = 'n > 9'\n";
    let sandbox = with_cases(Sandbox::new(), "ops.toml", &format!("{broken}{SAXPY}"));
    sandbox.kpk("test t.toml").succeeds();
    sandbox
        .kpk("test t.toml --all-variants")
        .fails(1, "1 test failed")
        .prints("ok       saxpy #1 (pairs)\nok       saxpy #1 (single)\nFAILED   saxpy #1 (short)\n")
        .prints("untested saxpy (long)\n           needs `n > 9` (n is 4)\n2 passed, 1 failed, 0 skipped; 1 variant untested\n");
}

#[test]
fn a_case_that_the_device_cannot_run_is_reported_and_is_no_pass() {
    let cuda = "[kernel.gpu]\nfile = 'samples/nvcc/kernels.ptx'\nentry = 'saxpy'\n\
                test = { args = ['f32:2', 'x.npy', 'y.npy', 'i32:4'], \
                expect.arg2 = 'sum.npy', grid = 1, block = 4 }\n";
    let cases = format!("{SAXPY}{SAXPY}variant = 'cuda'\n{cuda}");
    let sandbox = with_cases(Sandbox::new(), "ops.toml", &cases);
    for flags in ["", "--device vulkan"] {
        sandbox
            .kpk(&format!("test t.toml {flags}"))
            .succeeds()
            .prints("skipped  gpu #1\n")
            .prints("skipped  saxpy #2\n           variant `cuda` does not run on this device\n")
            .prints("1 passed, 0 failed, 2 skipped");
        sandbox.kpk(&format!("test t.toml gpu {flags}")).fails(1, "no test ran");
    }
    let bare =
        with_cases(Sandbox::hiding(&[CUDA_LIBRARY, LEVEL_ZERO_LIBRARY, VULKAN_LIBRARY]), "ops.toml", SAXPY);
    bare.kpk("test t.toml").fails(1, "no test ran").prints("no usable device");
}

#[test]
fn views_and_shared_memory_reach_the_kernel() {
    let cases = "
        [[kernel.copy.test]]
        name = 'transposed, into gaps'
        args.x = { data = 'x.npy', shape = [2, 2], strides = [1, 2] }
        args.y = { data = 'zeros:f32:80', shape = [2, 2], strides = [1, 5], offset = 64 }
        expect.y = { data = 'x.npy', shape = [2, 2], strides = [1, 2] }
        [[kernel.copy.test]]
        name = 'laid out for the signature'
        args = [{ data = 'x.npy', shape = [2, 2] }, 'zeros:f32:2x2']
        expect.y = { data = 'x.npy', shape = [2, 2] }
        [[kernel.affine.test]]
        name = 'in place'
        args = { x = 'x.npy', y = { same_as = 'x' }, alpha = 12 }
        expect = { x = 'sum.npy', y = 'sum.npy' }
        [[kernel.affine.test]]
        name = 'half'
        args = { x = 'zeros:f16:4', y = 'zeros:T:4' }
        expect.y = 'x.npy'
    ";
    with_cases(Sandbox::new(), "families.toml", cases)
        .kpk("test t.toml")
        .succeeds()
        .prints("skipped  affine: half\n           no variant for T = f16 runs on this device\n")
        .prints("3 passed, 0 failed, 1 skipped");
    // A bare pointer has no strides, and so takes the memory that the view spans.
    let pointer = "[[kernel.keep.test]]\nargs.x = { data = 'x.npy', shape = [2], strides = [3] }\n\
                   expect.x = 'ends.npy'";
    let sandbox = with_cases(Sandbox::new(), "ops.toml", pointer);
    sandbox.write_floats("ends.npy", &[1.0, 4.0]);
    sandbox.kpk("test t.toml").succeeds();
}

#[test]
fn inspect_shows_cases_and_constants() {
    let constants = "[constant]\n'l.0' = 'arrays/small.safetensors:w.bf16'\nrows = 'arrays/cube.npy'\n\
                     columns = 'arrays/cube.fortran.npy'\nswapped = 'arrays/cube.big.npy'\nx = 'x.npy'";
    let sandbox = with_cases(Sandbox::new(), "ops.toml", &format!("{SAXPY}{constants}"));
    sandbox.kpk("pack t.toml -o t.kpk").succeeds().prints("packed 3 kernels and 5 constants into t.kpk");
    sandbox.kpk("verify t.kpk").succeeds().prints("ok, 3 kernels and 5 constants");
    sandbox
        .kpk("inspect t.kpk")
        .succeeds()
        .prints("  test #1 expects y: f32[4]\n\n5 constants\n")
        .prints("  l.0      bf16[");
    let report = sandbox.kpk("inspect t.kpk --json").json();
    let [columns, _, rows, swapped, x] = &report["constants"].as_array().unwrap()[..] else {
        panic!("{report}")
    };
    assert_eq!([&columns["data"], &swapped["data"]], [&rows["data"]; 2]);
    assert_eq!(
        [&x["name"], &x["dtype"], &x["shape"], &x["bytes"]],
        [&json!("x"), &json!("f32"), &json!([4]), &json!(16)]
    );
    assert_eq!(report["kernels"][2]["tests"][0]["args"], json!(["a", "x", "y"]));
    assert_eq!(report["kernels"][0]["tests"], json!([]));
}

#[test]
fn an_array_larger_than_the_memory_allowed_is_packed_verified_and_extracted() {
    const BYTES: u64 = 48 << 20;
    let sandbox = Sandbox::new();
    sandbox.write_npy("w.npy", "|u1", &format!("{BYTES},"), []);
    let file = fs::File::options().append(true).open(sandbox.path("w.npy")).unwrap();
    file.set_len(file.metadata().unwrap().len() + BYTES).unwrap();
    sandbox.write("w.toml", "constant.w = 'w.npy'");
    for line in [
        "pack w.toml -o w.kpk",
        "pack w.kpk -o w.kpk",
        "verify w.kpk",
        "verify w.toml",
        "extract w.kpk -o out",
    ] {
        let kpk = sandbox.command(line);
        let mut limited = std::process::Command::new("sh");
        limited.args(["-c", &format!("ulimit -d {} && exec \"$@\"", BYTES >> 10), "sh"]);
        limited.arg(kpk.get_program()).args(kpk.get_args()).current_dir(sandbox.path(""));
        let output =
            limited.envs(kpk.get_envs().filter_map(|(key, value)| Some((key, value?)))).output().unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
    }
    assert!(fs::metadata(sandbox.path("out/w.npy")).unwrap().len() > BYTES);
}
