//! `pack`, `verify` and `extract`, and damaged files.

use crate::sandbox::Sandbox;

#[test]
fn a_package_survives_extracting_and_packing_again() {
    let sandbox = Sandbox::new();
    let packed =
        sandbox.kpk("pack data/ops.toml -o ops.kpk").succeeds().prints("packed 3 kernels into ops.kpk (");
    assert_eq!(packed.stdout.lines().count(), 1);
    sandbox.kpk("verify ops.kpk").succeeds().prints("ops.kpk: ok, 3 kernels");
    let listed = sandbox.kpk("extract ops.kpk -o new/folder").succeeds().stdout;
    assert!(listed.lines().all(|path| sandbox.path(path).is_file()));
    assert_eq!(listed.lines().last(), Some("new/folder/kernpak.toml"));
    sandbox.kpk("pack new/folder/kernpak.toml -o again.kpk").succeeds();
    assert_eq!(sandbox.read("again.kpk"), sandbox.read("ops.kpk"));
}

#[test]
fn inputs_of_several_kinds_merge_and_come_back_unchanged() {
    let sandbox = Sandbox::with_ops();
    let inputs = "ops.kpk data/ramp.spv samples/triton/softmax/cache";
    sandbox.kpk(&format!("pack {inputs} -o ops.kpk")).succeeds().prints("5 kernels");
    let listed = sandbox.kpk("extract ops.kpk -o out").succeeds().stdout;
    for original in ["data/ramp.spv", "samples/triton/softmax/cache/softmax.cubin"] {
        assert!(listed.lines().any(|path| sandbox.read(path) == sandbox.read(original)), "{original}");
    }
}

#[test]
fn what_is_passed_over_is_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.write("build/ramp.spv", sandbox.read("data/ramp.spv"));
    sandbox.write("build/link_main.cubin", sandbox.read("samples/nvcc/link_main.cubin"));
    sandbox
        .kpk("pack build -o ops.kpk")
        .succeeds()
        .prints("1 kernel ")
        .notes("warning: ")
        .notes("link_main.cubin");
}

#[test]
fn a_failed_pack_leaves_the_output_as_it_was() {
    let sandbox = Sandbox::new();
    sandbox.write("old.kpk", "precious");
    sandbox.write("typo.toml", "[kernel.main]\nfile = \"data/ramp.spv\"\nblokc = [4]\n");
    sandbox.write("broken.wgsl", "@compute fn main( {");
    sandbox.write("cut.spv", &sandbox.read("data/ramp.spv")[..101]);
    for (input, cause) in [
        ("typo.toml", "typo.toml:3:1: unknown key `blokc`"),
        ("broken.wgsl", "could not compile broken.wgsl"),
        ("cut.spv", "cut.spv"),
        ("missing.cubin", "cannot read missing.cubin"),
    ] {
        assert_eq!(sandbox.kpk(&format!("pack data/ramp.spv {input} -o old.kpk")).fails(1, cause).stdout, "");
        sandbox.kpk(&format!("pack {input} -o new.kpk")).fails(1, cause);
    }
    assert_eq!(sandbox.read("old.kpk"), b"precious");
    assert!(!sandbox.path("new.kpk").exists());
    sandbox.kpk("pack data/ramp.spv -o nowhere/ops.kpk").fails(1, "cannot write nowhere/ops.kpk");
    sandbox.kpk("extract data/ramp.spv -o old.kpk").fails(1, "old.kpk");
}

#[test]
fn verify_finds_damage_anywhere() {
    let sandbox = Sandbox::with_ops();
    let intact = sandbox.read("ops.kpk");
    for position in (0..intact.len()).step_by(intact.len() / 40).chain([intact.len() - 1]) {
        let mut bytes = intact.clone();
        bytes[position] ^= 1;
        sandbox.write("bad.kpk", bytes);
        sandbox.kpk("verify bad.kpk").fails(1, "bad.kpk");
    }
}

#[test]
fn every_command_names_a_file_that_it_cannot_read() {
    let sandbox = Sandbox::with_ops();
    let intact = sandbox.read("ops.kpk");
    sandbox.write("cut.kpk", &intact[..intact.len() / 2]);
    sandbox.write("empty.kpk", "");
    sandbox.write("noise.kpk", (0..=255).collect::<Vec<u8>>());
    for file in ["cut.kpk", "empty.kpk", "noise.kpk", "missing.kpk"] {
        for line in [
            "inspect FILE",
            "verify FILE",
            "check FILE --target sm_90",
            "extract FILE -o out",
            "pack FILE -o out",
            "run FILE keep x.npy --save x=out",
        ] {
            sandbox.kpk(&line.replace("FILE", file)).fails(1, file);
            assert!(!sandbox.path("out").exists());
        }
    }
}

#[test]
fn an_input_is_not_replaced_by_its_package() {
    let sandbox = Sandbox::new();
    sandbox.write("ramp.spv", sandbox.read("data/ramp.spv"));
    sandbox.kpk("pack ramp.spv -o ./ramp.spv").fails(2, "./ramp.spv is an input, and would be lost");
    assert_eq!(sandbox.read("ramp.spv"), sandbox.read("data/ramp.spv"));
}

#[test]
fn no_command_writes_over_a_file_that_a_manifest_names() {
    let sandbox = Sandbox::new();
    let (manifest, shader) = ("# Mine.\n[kernel.main]\nfile = 'ramp.spv'\n", sandbox.read("data/ramp.spv"));
    sandbox.write("own/kernpak.toml", manifest);
    sandbox.write("own/ramp.spv", &shader);
    sandbox.write("own/arrays.toml", "constant = { c = '../x.npy', d = 'c.npy' }");
    sandbox.write("own/c.npy", sandbox.read("y.npy"));
    sandbox.write("devices.json", sandbox.kpk("devices --json").stdout);
    for file in ["softmax.json", "softmax.ttir", "softmax.ptx"] {
        sandbox
            .write(&format!("triton/{file}"), sandbox.read(&format!("samples/triton/softmax/cache/{file}")));
    }
    for line in [
        "pack own/kernpak.toml -o own/ramp.spv",
        "pack own -o own/ramp.spv",
        "prune own/kernpak.toml --target vulkan -o own/ramp.spv",
        "bindgen own/kernpak.toml --lang c -o own/ramp.spv",
        "micro shim own/kernpak.toml -o own/ramp.spv",
        "extract own/kernpak.toml -o own",
        "extract own/arrays.toml -o own",
        "run own/kernpak.toml main zeros:f32:4 --trace own/ramp.spv",
        "run own/kernpak.toml main zeros:f32:4 --save 0=own/ramp.spv",
        "run data/ops.toml saxpy 2 x.npy y.npy --save y=own/c.npy --expect y=own/c.npy",
        "init own -o own/ramp.spv --force",
        "pack triton -o triton/softmax.json",
        "prune own/kernpak.toml --target devices.json -o devices.json",
    ] {
        sandbox.kpk(line).fails(2, "is an input, and would be lost");
    }
    assert_eq!((sandbox.read("own/kernpak.toml"), sandbox.read("own/ramp.spv")), (manifest.into(), shader));
}
