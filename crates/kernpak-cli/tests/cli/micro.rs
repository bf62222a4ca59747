//! `kpk micro`, with a host that is compiled by hand.

use std::process::Command;

use crate::sandbox::Sandbox;

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(
        "add.comp",
        "#version 450\n#include \"kernpak/micro.h\"\nmicro_function { t.x[0] += micro_step; }\n",
    );
    sandbox.write(
        "add.toml",
        "[protocol.add]\nargs = [{ name = 't', direction = 'inout', type = 'f32', shape = ['subgroup_size'] }]
        [micro.add]\nprotocol = 'add'\nprovider = 'us'\nfile = 'add.comp'\nsubgroup_size = 4\nmatrix.N = [1, 2]\nsettings.step = '{N}'",
    );
    sandbox.kpk("pack add.toml -o add.kpk").succeeds().prints("0 kernels and 2 microkernels");
    sandbox
}

#[test]
fn the_list_shows_what_fits_and_why_the_rest_does_not() {
    let sandbox = sandbox();
    let listed = sandbox
        .kpk("micro list add.kpk --where step>1 --with --type t=f32 --provider us --device vulkan")
        .succeeds();
    listed
        .prints("microkernel add-2: add v1, vulkan1.2 spirv")
        .prints("add-1 (vulkan1.2 spirv) fails `step>1`: step is 1");
    sandbox
        .kpk("micro list add.kpk --target sm_90")
        .fails(1, "no microkernel fits")
        .prints("is for the vulkan back end");
    let rows = sandbox.kpk("micro list add.kpk --json --name add-2").json()["microkernels"].take();
    assert_eq!(
        (&rows[0]["settings"]["step"], &rows[0]["args"][0]["tile"]["elements"]),
        (&2.into(), &4.into())
    );
    assert_eq!(rows[1]["rejected"], "is not `add-2`");
    sandbox
        .kpk(&format!("micro list add.kpk --name {}", rows[1]["id"].as_str().unwrap()))
        .succeeds()
        .prints("microkernel add-1");
    assert_eq!(sandbox.kpk("inspect add.kpk --json").json()["microkernels"][1], rows[0]);
    sandbox.kpk("inspect add.kpk").succeeds().prints("args        t: inout tile f32[4]");
    sandbox.kpk("verify add.kpk").succeeds();
}

#[test]
fn a_host_runs_only_once_it_is_fused() {
    let sandbox = sandbox();
    sandbox
        .kpk("micro shim add.kpk --where step==2 --as add -o kernpak/shim.h")
        .succeeds()
        .notes("for add-2");
    sandbox.write(
        "host.comp",
        "#version 450\n#extension GL_GOOGLE_include_directive : require\n#include \"kernpak/shim.h\"
        layout(local_size_x = add_subgroup_size) in; layout(binding = 0) buffer X { float x[]; };
        void main() { add_t_type t; t.x[0] = x[add_lane]; add(t); add(t); x[add_lane] = t.x[0]; }",
    );
    let mut glslang = Command::new("glslangValidator");
    glslang
        .args(["--quiet", "--target-env", "vulkan1.2", "host.comp", "-o", "host.spv"])
        .current_dir(sandbox.path(""));
    assert!(glslang.status().unwrap().success());
    sandbox.write_floats("x.npy", &[1.0, 2.0, 3.0, 4.0]);
    sandbox.write_floats("y.npy", &[5.0, 6.0, 7.0, 8.0]);
    let run = |file| sandbox.kpk(&format!("run {file} main x.npy --grid 1 --device vulkan --expect 0=y.npy"));
    run("host.spv").fails(1, "kernpak_micro_add_v1_");
    sandbox
        .kpk("micro fuse host.spv add.kpk --name add-1 -o fused.spv")
        .fails(1, "add-1 (vulkan1.2 spirv) has other settings");
    sandbox.kpk("micro fuse host.spv add.kpk -o host.spv").fails(2, "would be lost");
    sandbox.kpk("micro fuse host.spv add.kpk -o fused.spv").succeeds().prints("fused add-2 into fused.spv");
    run("fused.spv").succeeds();
    sandbox.kpk("micro fuse fused.spv add.kpk -o again.spv").fails(1, "the host has no marker");
    sandbox.kpk("micro shim add.kpk --for-provider").succeeds().prints("#define micro_function");
}
