//! Extracting a package, and packing it again.

use kernpak_build::extract;

use crate::*;

/// The names of the files that were written.
#[track_caller]
pub fn round_trip(folder: &Folder, inputs: &[&str]) -> Vec<String> {
    // Packed once, since not all that nvcc makes is the same twice.
    let (out, packed) = (Folder::new(), folder.bytes(inputs));
    let files = extract(&Package::from_bytes(packed.clone()).unwrap(), out.path("new")).unwrap();
    assert!(out.bytes(&["new/kernpak.toml"]) == packed, "{inputs:?} changed");
    assert_eq!(fs::read_dir(out.path("new")).unwrap().count(), files.len());
    files.iter().map(|file| file.strip_prefix(out.path("new")).unwrap().display().to_string()).collect()
}

#[test]
fn the_manifest_packs_to_the_same_bytes() {
    let folder = manifest::stocked();
    folder.write("wide.toml", format!("[kernel.k]\n{}", manifest::WIDE));
    folder.write("add.toml", format!("[kernel.add]\n{}", triton::ADD));
    folder.write("spec.toml", "[kernel.k]\nfile = 'saxpy.comp'\nspec.BIAS = -1.5");
    folder.write("effects.toml", "[kernel.saxpy]\nfile = 'kernels.ptx'\neffects = 'arguments'");
    for input in ["triton", "wide.toml", "add.toml", "spec.toml", "effects.toml"] {
        round_trip(&folder, &[input]);
    }
    round_trip(&folder, &["libkernels.so", "kernels.ptx", "kernels.sm_80.cubin", "total.wgsl", "pair.slang"]);
    assert_eq!(
        join(round_trip(&folder, &["ops.toml"])),
        "saxpy4.sm_80.cubin, saxpy4.sm_90.cubin, saxpy.sm_80.cubin, saxpy.sm_90.cubin, saxpy.sm_100.cubin, \
         saxpy.sm_75.ptx, saxpy.vulkan1.2.spv, kernpak.toml"
    );
}

#[test]
fn families_lists_and_structs_pack_to_the_same_bytes() {
    let folder = families::stocked();
    let braces = "file = 'empty.ptx'\nparams = [\"s: '{a}' | '{{b}}'\"]\nlet.is_a = \"s == '{{a}}'\"\n\
                  label = '{{x}}{'\nwhen = \"s == '{{{b}}}'\"";
    round_trip(&folder, &["rmsnorm.toml"]);
    for keys in [families::EVERY_KEY, lists::ARRAYS, lists::STRUCT, braces] {
        round_trip(folder.manifest(keys), &["k.toml"]);
    }
}

#[test]
fn images_come_out_unchanged_beside_a_readable_manifest() {
    let folder = Folder::new();
    let files = extract(&kernpak_build::open(sample("triton/softmax")).unwrap(), folder.path("")).unwrap();
    assert_eq!(fs::read(&files[0]).unwrap(), fs::read(sample("triton/softmax/cache/softmax.cubin")).unwrap());
    assert_eq!(fs::read(&files[1]).unwrap(), fs::read(sample("triton/softmax/cache/softmax.ptx")).unwrap());
    assert_eq!(
        fs::read_to_string(&files[2]).unwrap(),
        r#"[kernel.softmax]
params = ["out: f32*", "x: f32*", "stride: i32", "cols: i32"]

[[kernel.softmax.variant]]
label = "softmax"
file = ["softmax.sm_90a.cubin", "softmax.sm_90a.ptx"]
entry = "softmax"
slots = ["out: f32*", "x: f32*", "stride: i32", "cols: i32", "global_scratch: void*", "profile_scratch: void*"]
args = ["out", "x", "stride", "cols", "null", "null"]
when = ["aligned(out, 16)", "aligned(x, 16)"]
block = [128]
shared = 16
effects = "any"
distinct = true
"#
    );
    assert_eq!(
        folder.warnings(&[""]),
        ["kernpak.toml: a manifest is used only when it is named as an input"]
    );
}

#[test]
fn names_neither_escape_nor_collide() {
    let (folder, mut text) = (Folder::new(), String::new());
    for (number, name) in ["../up", "/root", "K", "k", &"x".repeat(300)].into_iter().enumerate() {
        folder.write(&format!("{number}.ptx"), ptx("sm_80", &format!("k{number}"), ""));
        text += &format!("[kernel.'{name}']\nfile = '{number}.ptx'\nlabel = 'v/..'\n");
    }
    assert_eq!(
        join(round_trip(folder.write("k.toml", text), &["k.toml"])),
        format!(
            "___up_v_.sm_80.ptx, _root_v_.sm_80.ptx, K_v_.sm_80.ptx, k_v_-2.sm_80.ptx, {}.sm_80.ptx, kernpak.toml",
            "x".repeat(80)
        )
    );
}

#[cfg(unix)]
#[test]
fn nothing_is_written_through_a_link_or_from_a_damaged_package() {
    let folder = Folder::new();
    folder.write("k.ptx", ptx("sm_80", "k", "")).write("precious", "mine").write("out/kernpak.toml", "old");
    std::os::unix::fs::symlink(folder.path("precious"), folder.path("out/k.sm_80.ptx")).unwrap();
    let error = extract(&folder.pack(&["k.ptx"]), folder.path("out")).unwrap_err();
    assert_eq!(
        folder.relative(error),
        "out/k.sm_80.ptx: this is a link or a folder, so it will not be replaced"
    );
    assert_eq!(fs::read(folder.path("precious")).unwrap(), b"mine");

    fs::remove_file(folder.path("out/k.sm_80.ptx")).unwrap();
    let mut bytes = folder.bytes(&["k.ptx"]);
    let image = bytes.windows(8).position(|window| window == b".version").unwrap();
    bytes[image] ^= 1;
    let error = extract(&Package::from_bytes(bytes).unwrap(), folder.path("out")).unwrap_err();
    assert!(matches!(error, Error::Package(kernpak_package::Error::Damaged { .. })), "{error}");
    assert_eq!(fs::read(folder.path("out/kernpak.toml")).unwrap(), b"old");
    assert_eq!(fs::read_dir(folder.path("out")).unwrap().count(), 1);
}
