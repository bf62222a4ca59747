//! Microkernels and their hosts in a manifest.

use crate::extract::round_trip;
use crate::*;

/// With the conformance suite's sources, and `k.toml` for those of that extension.
pub fn mix(extension: &str, keys: &str) -> Folder {
    let folder = Folder::new();
    folder.copy(Path::new("../../testing/conformance/kernels/micro"), "");
    let manifest = fs::read_to_string(folder.path("mix.toml")).unwrap();
    folder.write("k.toml", manifest.replace("EXT", extension) + keys);
    folder
}

pub fn variant(folder: &Folder) -> Variant {
    folder.pack(&["k.toml"]).kernel("mix").unwrap().variants.remove(0)
}

#[test]
fn every_compiler_takes_the_shims_and_the_package_extracts_to_the_same() {
    let cuda = cuda_compilers().into_iter().map(|compiler| ("cu", compiler));
    for (extension, compiler) in cuda.chain([("comp", "glslang")]) {
        packs_with(extension, compiler);
    }
}

pub fn packs_with(extension: &str, compiler: &str) {
    let folder = mix(extension, &format!("compiler = '{compiler}'"));
    folder.edit(
        "k.toml",
        "matrix.SHIFT",
        &format!("compiler = '{compiler}'\nprovider = '{{{{us}}}}'\nmatrix.SHIFT"),
    );
    let (package, variant) = (folder.pack(&["k.toml"]), variant(&folder));
    assert_eq!(package.microkernel_names().unwrap(), ["mix-100", "mix-200"]);
    assert_eq!(package.microkernel("mix-200").unwrap().provider.unwrap(), "{us}");
    assert_eq!((variant.libraries.len(), join(variant.lets.keys())), (0, "first_subgroup_size".into()));
    assert!(kernpak_link::micro::markers(&package.image(variant.code[0].image).unwrap()).unwrap().is_empty());
    round_trip(&folder, &["k.toml"]);
}

#[test]
fn a_host_picks_from_other_packages_and_takes_just_the_fused_code() {
    let folder = mix("comp", "");
    let manifest = fs::read_to_string(folder.path("k.toml")).unwrap();
    let (micro, host) = manifest.split_at(manifest.find("[kernel.mix]").unwrap());
    folder.write("micro.kpk", folder.write("micro.toml", micro).bytes(&["micro.toml"]));
    let package = folder.write("host.toml", format!("catalog = 'micro.kpk'\n{host}")).pack(&["host.toml"]);
    assert_eq!(package.kernel("mix").unwrap().variants, [variant(&folder)]);
    assert!(package.microkernel_names().unwrap().is_empty());
    assert_eq!(folder.bytes(&["host.toml", "micro.kpk", "micro.toml"]), folder.bytes(&["k.toml"]));
    folder.edit("mix.h", "0.5f", "0.25f");
    let conflict = "micro.kpk and micro.toml each have a different microkernel called `mix-100`: \
        its code has another vulkan1.2 spirv in each";
    assert!(folder.error(&["micro.kpk", "micro.toml"]).contains(conflict));
}

#[test]
fn fusing_at_load_keeps_an_image_for_each_target_and_so_does_lto() {
    let folder = mix("cu", "targets = 'sm_75'\nfuse = 'load'");
    folder.edit("k.toml", "matrix.SHIFT", "targets = ['sm_75', 'compute_80', 'lto_80']\nmatrix.SHIFT");
    let libraries = |variant: Variant| {
        let images = |code: &[kernpak_package::Code]| {
            join(code.iter().map(|code| format!("{} {}", code.target, code.format)))
        };
        join(variant.libraries.iter().map(|library| format!("{}: {}", library.name, images(&library.code))))
    };
    assert_eq!(libraries(variant(&folder)), "first: sm_80 ptx, sm_75 ptx, second: sm_80 ptx, sm_75 ptx");
    round_trip(&folder, &["k.toml"]);

    // The host that was kept is fused while packing too, but cannot be packed as it is.
    let package = folder.pack(&["k.toml"]);
    folder.write("host.ptx", package.image(variant(&folder).code[0].image).unwrap());
    assert!(folder.error(&["host.ptx"]).contains("kernpak_micro_mix_v3_"));
    assert!(
        folder
            .write("bare.toml", "kernel.mix.file = 'host.ptx'")
            .error(&["bare.toml"])
            .contains("is a host that has not been fused")
    );
    folder.edit("k.toml", "targets = 'sm_75'\nfuse = 'load'", "targets = 'lto_80'");
    assert_eq!(libraries(variant(&folder)), "first: sm_80 ltoir, second: sm_80 ltoir");
    folder.edit("k.toml", "targets = 'lto_80'", "").edit("k.toml", "host.cu", "host.ptx");
    assert_eq!((images(&variant(&folder)), libraries(variant(&folder))), ("sm_75 ptx".into(), String::new()));
}

#[test]
fn a_host_must_have_whole_subgroups() {
    let with = |block: &str| {
        let folder = mix("cu", "");
        folder.edit("k.toml", "block = [\"first_subgroup_size\"]", block);
        folder
    };
    for (block, problem) in [
        ("block = [16]", "but the block has 16 along x"),
        ("block = [32, 'first_subgroup_size']", "but the block has first_subgroup_size along y"),
        ("", "so give a `block`"),
    ] {
        let message = with(block).error(&["k.toml"]);
        assert!(message.contains(&format!("whole subgroups of 32 along x alone, {problem}")), "{message}");
    }
    assert_eq!(join(variant(&with("block = [64, 1]")).when), "");
    let computed = with("block = ['device.max_block.x / 2']");
    assert_eq!(join(variant(&computed).when), "(device.max_block.x / 2) % 32 == 0");
    round_trip(&computed, &["k.toml"]);
}

#[test]
fn a_host_keeps_its_target_if_a_microkernel_runs_there() {
    let folder = mix("cu", "");
    folder.edit("k.toml", "matrix.SHIFT", "targets = ['compute_75', 'compute_90']\nmatrix.SHIFT");
    assert_eq!(images(&variant(&folder)), "sm_75 ptx");
}

#[test]
fn two_microkernels_of_one_interface_cannot_share_a_host() {
    for target in ["compute_80", "lto_80"] {
        let folder = mix("cu", &format!("targets = '{target}'"));
        folder.edit("mix.h", "micro_shift", "SHIFT").edit(
            "k.toml",
            "where = \"shift > 100\"",
            "name = 'mix-200'",
        );
        folder.edit(
            "k.toml",
            "settings.shift = \"{SHIFT}\"",
            &format!("settings.shift = 1\ntargets = '{target}'\ndefines.SHIFT = '{{SHIFT}}'"),
        );
        let message = folder.error(&["k.toml"]);
        assert!(message.contains("`mix-100` and `mix-200` have one interface"), "{message}");
    }
}

#[test]
fn each_fault_is_named_where_it_is_written() {
    for (file, old, new, problem) in [
        (
            "k.toml",
            "protocol = \"mix\"\n",
            "protocol = 'mux'\n",
            "k.toml:18:13: there is no protocol `mux`; did you mean `mix`?",
        ),
        ("k.toml", "settings.shift", "settings.shaft", "mix v3 also needs the settings `shift`"),
        (
            "k.toml",
            "settings.shift = \"{SHIFT}\"",
            "settings = { shift = 'a', a = 'shift' }",
            "defined in a circle",
        ),
        ("k.toml", "types = { table = \"f32\" }", "", "mix v3 leaves the type of `table` to the microkernel"),
        (
            "k.toml",
            "types = { table = \"f32\" }",
            "types = { table = 'f32', by = 'i32' }",
            "mix v3 has in scalar i8, not `by: i32`",
        ),
        (
            "k.toml",
            "tiles.t.block = [8, 2, 1]",
            "tiles.small.holds = 'lane'",
            "in the tile `small`, the layout is not the one that mix v3 fixes",
        ),
        ("k.toml", "tiles.t.block = [8, 2, 1]", "tiles.by.block = 1", "mix v3 has no tile `by`"),
        (
            "k.toml",
            "tiles.t.block = [8, 2, 1]",
            "clobbers = { offset = 0, bytes = 32 }",
            "only machine code has register locations",
        ),
        (
            "k.toml",
            "\"inout\"",
            "'both'",
            "`direction` cannot be `both`; the choices are `in`, `out`, `inout`",
        ),
        (
            "k.toml",
            "name = \"by\",",
            "name = 'by', direction = 'out',",
            "`by` is a scalar, and so can only go in",
        ),
        ("k.toml", "name = \"by\",", "name = 'b*/',", "`b*/` cannot name an argument"),
        (
            "k.toml",
            "shift > 100",
            "shift > 200",
            "for `second`, no microkernel fits\n  mix-100 (vulkan1.2 spirv) fails `shift > 200`: shift is 100\n",
        ),
        ("k.toml", "grid = [1]", "fuse = 'load'", "only CUDA fuses at load"),
        ("host.h", "CALL(second, 2)", "", "cannot fuse host.comp: the host has no marker for `mix-200`"),
        ("host.comp", "= first_subgroup_size", "= 48", "needs whole subgroups of 32"),
        (
            "mix.comp",
            "micro_function {",
            "int me = micro_lane;\nmicro_function { base += me;",
            "the initializer of the global `me` would not run",
        ),
        (
            "mix.comp",
            "micro_function {",
            "micro_function { base += gl_WorkGroupSize.x;",
            "cannot_know_gl_WorkGroupSize",
        ),
        ("k.toml", "options = [", "options = ['lane', ", "the shim would give `micro_lane` two meanings"),
        (
            "k.toml",
            "settings.shift",
            "settings.t_values = 1\nsettings.shift",
            "`micro_t_values` two meanings",
        ),
    ] {
        let message = mix("comp", "").edit(file, old, new).error(&["k.toml"]);
        assert!(message.contains(problem), "{message}");
    }
}
