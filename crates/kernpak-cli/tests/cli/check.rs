//! `check`.

use crate::sandbox::Sandbox;

#[test]
fn the_closest_image_runs_and_each_other_has_a_reason() {
    let outcome =
        Sandbox::new().kpk("check samples/nvcc/kernels.size.fatbin --target sm_86,sm_120").succeeds();
    let (ampere, blackwell) = outcome.stdout.split_once("\n\n").unwrap();
    assert!(ampere.starts_with("sm_86, assuming a driver that is new enough\n"), "{ampere}");
    assert!(ampere.contains("sm_80 cubin   runs\n"), "{ampere}");
    assert!(ampere.contains("sm_90 cubin   passed over: runs only on compute capability 9.0"), "{ampere}");
    assert!(ampere.contains("sm_75 ptx     passed over: sm_80 cubin comes first"), "{ampere}");
    assert!(blackwell.contains("sm_75 ptx     runs\n"), "{blackwell}");
}

#[test]
fn guards_leave_later_variants_possible() {
    let sandbox = Sandbox::with_ops();
    (sandbox.kpk("check ops.kpk --target vulkan1.2").succeeds())
        .prints("vulkan1.2, assuming every optional feature")
        .prints("saxpy gets pairs, or else single\n")
        .prints("runs when `n % 2 == 0`\n")
        .prints("runs otherwise\n")
        .prints("saxpy passes over 1 variant for the cuda back end\n");
    let images = |flags| {
        let outcome = sandbox.kpk(&format!("check ops.kpk --target vulkan1.2{flags}")).succeeds();
        outcome.stdout.matches("passed over: is for the cuda back end").count()
    };
    assert!(images("") == 0 && images(" --all") > 1);
    let guarded = sandbox.kpk("check samples/triton/softmax --target sm_90");
    guarded.succeeds().prints("gets softmax if its guards hold\n");
    sandbox.write(
        "twice.toml",
        "kernel.main.variant = [{ file = 'data/ramp.spv', label = 'a' }, { file = 'data/ramp.spv', label = 'b' }]",
    );
    sandbox
        .kpk("check twice.toml --target vulkan")
        .succeeds()
        .prints("main gets a\n")
        .prints("passed over: a comes first");
}

#[test]
fn a_kernel_with_no_variant_fails_after_all_are_shown() {
    let sandbox = Sandbox::with_ops();
    let outcome = sandbox.kpk("check ops.kpk --target sm_90 --target vulkan");
    let outcome = outcome
        .fails(1, "no variant of `keep` runs on sm_90")
        .prints("saxpy gets cuda")
        .prints("keep gets keep");
    assert!(!outcome.stderr.contains("saxpy"));
    (sandbox.kpk("check samples/nvcc/kernels.ptx --target sm_90 --driver 12.4"))
        .fails(1, "no variant of `blur` runs on sm_90 with a CUDA 12.4 driver")
        .prints("is PTX 9.0, which needs a CUDA 13.0 driver; this one is 12.4");
}

#[test]
fn variants_that_must_be_named_are_noted() {
    (Sandbox::new().kpk("check samples/triton --target sm_90").succeeds())
        .prints("softmax needs a launch to name one of softmax, softmax_triton_3.9")
        .prints("runs if named when `aligned(out, 16)` and `aligned(x, 16)`");
}

#[test]
fn a_drivers_own_number_is_not_taken_for_a_cuda_version() {
    for driver in ["550", "550.54", "550.54.15"] {
        let line = format!("check samples/nvcc/kernels.ptx --target sm_80 --driver {driver}");
        Sandbox::new().kpk(&line).fails(2, "wanted a CUDA version such as 12.4");
    }
}

#[test]
fn a_guard_that_the_kernel_requires_always_holds() {
    let sandbox = Sandbox::new();
    let keys = "file = 'data/keep.wgsl'\nparams = ['n: i32']\nargs = []\nrequire = 'n <= 4'\nwhen = 'n <= 4'";
    sandbox.write("k.toml", format!("[kernel.k]\n{keys}"));
    sandbox.kpk("check k.toml --target vulkan").succeeds().prints("k gets keep\n").prints("  runs\n");
}
