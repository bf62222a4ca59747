//! The flags of `run` that shape a launch.

use crate::sandbox::Sandbox;

#[test]
fn guards_choose_the_variant_unless_one_is_named() {
    let sandbox = Sandbox::with_ops();
    let run = |rest| sandbox.kpk(&format!("run ops.kpk saxpy 2 {rest}"));
    run("x.npy y.npy").succeeds().notes("ran variant `pairs` of `saxpy` on vulkan:0 (");
    run("zeros:f32:3 zeros:f32:3").succeeds().notes("`single`");
    run("zeros:f32:0 zeros:f32:0").succeeds().prints("y: f32[0] = []");
    run("x.npy y.npy --variant single").succeeds().notes("`single`");
    run("zeros:f32:3 zeros:f32:3 --variant pairs").fails(1, "needs `n % 2 == 0`");
    run("x.npy y.npy --variant pair").fails(1, "did you mean `pairs`?");
    run("x.npy y.npy --variant cuda").fails(1, "cuda is unavailable");
    run("x.npy y.npy --variant cuda --device vulkan").fails(1, "is for the cuda back end");
}

#[test]
fn a_bare_shader_takes_its_geometry_and_constants_from_flags() {
    let sandbox = Sandbox::new();
    let run = |flags| sandbox.kpk(&format!("run data/ramp.spv main zeros:i32:7 10 {flags}"));
    run("--grid 1").succeeds().prints("values: i32[7] = [10, 11, 12, 13, 0, 0, 0]");
    run("--grid 2,1,1").succeeds().prints("[10, 11, 12, 13, 14, 15, 16]");
    run("--grid 0").succeeds().prints("[0, 0, 0, 0, 0, 0, 0]");
    run("--grid 1 --block 5").succeeds().prints("[10, 11, 12, 13, 14, 0, 0]");
    run("--grid 1 --spec 0=3 --spec STEP=-2").succeeds().prints("[10, 8, 6, 0, 0, 0, 0]");
    let bare = run("").fails(1, "add --grid X[,Y,Z]");
    assert!(!bare.stderr.contains("--block"), "the shader has one: {bare}");
    run("--grid 1 --spec STPE=2").fails(1, "did you mean `STEP`?");
    run("--grid 1 --spec STEP=0.5").fails(1, "cannot be 0.5");
    run("--grid 1 --block 4,2").fails(1, "compiled for [4, 1, 1]");
    run("--grid 1 --block 1000000").fails(1, "1000000 threads");
    run("--grid 1 --shared 64").fails(1, "shared memory");
}

#[test]
fn a_grid_flag_wins_over_the_contract() {
    let sandbox = Sandbox::with_ops();
    sandbox.write_floats("ones.npy", &[1.0; 101]);
    let run = |flags| sandbox.kpk(&format!("run ops.kpk saxpy 2 ones.npy zeros:f32:101 {flags}")).succeeds();
    run("").prints("..., 2.0, 2.0, 2.0, 2.0]");
    run("--grid 1").prints("[2.0, 2.0, 2.0, 2.0, ..., 0.0, 0.0, 0.0, 0.0]");
}

#[test]
fn separate_builds_for_one_target_must_be_named() {
    let sandbox = Sandbox::new();
    let source = String::from_utf8(sandbox.read("data/saxpy.wgsl")).unwrap();
    sandbox.write("add.wgsl", &source);
    sandbox.write("subtract.wgsl", source.replace("+=", "-="));
    sandbox.kpk("pack add.wgsl subtract.wgsl -o both.kpk").succeeds();
    let run = |flags| sandbox.kpk(&format!("run both.kpk single x.npy y.npy 1 4 --grid 1 {flags}"));
    run("").fails(1, "add.wgsl, subtract.wgsl").notes("add --variant LABEL");
    run("--variant add.wgsl").succeeds().prints("[11.0, ");
    run("--variant subtract.wgsl").succeeds().prints("[9.0, ");
}

#[test]
fn timing_applies_the_kernel_once_to_what_is_kept() {
    let sandbox = Sandbox::with_ops();
    sandbox.write_floats("once.npy", &[12.0, 24.0, 36.0, 48.0]);
    let line = "run ops.kpk saxpy 2 x.npy y.npy --time --expect y=once.npy --save y=out.npy";
    let outcome = sandbox.kpk(line).succeeds().prints(" ms on the device (median of ");
    let milliseconds: f64 = outcome.stdout.split(' ').nth(1).unwrap().parse().unwrap();
    assert!(milliseconds.is_finite() && milliseconds >= 0.0);
    sandbox.kpk("run ops.kpk keep out.npy --expect x=once.npy --tolerance 0").succeeds();
    sandbox.kpk("run ops.kpk saxpy 2 zeros:f32:0 zeros:f32:0 --time").succeeds().prints("time: ");
}

#[test]
fn a_specialization_constant_takes_every_value_of_its_type() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "mask.comp",
        "#version 450\n#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
        layout(local_size_x = 1) in; layout(constant_id = 0) const uint64_t MASK = 0ul;
        layout(binding = 0) buffer Y { uint64_t y[]; }; void main() { y[0] = MASK; }",
    );
    let line = format!("run mask.comp main zeros:u64:1 --grid 1 --spec MASK={}", u64::MAX);
    sandbox.kpk(&line).succeeds().prints(&format!("[{}]", u64::MAX));
}
