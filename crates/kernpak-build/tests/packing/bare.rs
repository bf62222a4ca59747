//! Compiler output and packages, with no manifest.

use kernpak_package::{Effects, ImageId};

use crate::*;

#[test]
fn each_entry_point_is_a_kernel_over_its_slots() {
    let package = kernpak_build::open(sample("nvcc/kernels.size.fatbin")).unwrap();
    assert_eq!(package.kernel_names().unwrap()[2..], ["blur", "reverse", "saxpy"]);
    let kernel = package.kernel("demo::affine<float>").unwrap();
    assert_eq!(kernel.name, "_ZN4demo6affineIfEEvPT_6Affinex");
    assert_eq!(join(&kernel.params), "arg0: f32*, arg1: struct[24], arg2: i64");
    assert_eq!(labels(&kernel), "kernels.size.fatbin");
    let variant = &kernel.variants[0];
    assert_eq!(images(variant), "sm_80 cubin, sm_90 cubin, sm_100 cubin, sm_75 ptx");
    assert_eq!(args(variant), "arg0, arg1, arg2");
    assert_eq!((&variant.grid, variant.effects), (&None, Effects::Any));
}

#[test]
fn builds_for_other_targets_are_variants_with_the_closest_cubin_first() {
    let folder = Folder::stocked();
    let mut files = ["kernels.ptx", "kernels.sm_80.cubin", "kernels.sm_90.cubin"];
    let package = folder.pack(&files);
    let kernel = package.kernel("saxpy").unwrap();
    assert_eq!(labels(&kernel), "kernels.sm_90.cubin, kernels.sm_80.cubin, kernels.ptx");
    assert_eq!(join(&kernel.params), "arg0: f32, arg1: integer[8], arg2: integer[8], arg3: integer[4]");
    let id = kernel.variants[2].code[0].image;
    assert_eq!(package.image(id).unwrap(), fs::read(sample("nvcc/kernels.ptx")).unwrap());
    let bytes = folder.bytes(&files);
    files.reverse();
    assert_eq!(ImageId::of(&folder.bytes(&files)), ImageId::of(&bytes));
}

#[test]
fn builds_for_one_target_are_kept_apart() {
    let folder = Folder::new();
    for (file, target) in [("a/k.ptx", "sm_80"), ("b/k.ptx", "sm_80"), ("new.ptx", "sm_90")] {
        folder.write(file, format!("// {file}\n{}", ptx(target, "k", "")));
    }
    for files in [&["a", "b/k.ptx", "new.ptx", "b/../a/k.ptx"][..], &["new.ptx", "b", "a"], &[""]] {
        let kernel = folder.pack(files).kernel("k").unwrap();
        assert_eq!(labels(&kernel), "new.ptx, a/k.ptx (distinct), b/k.ptx (distinct)");
    }
}

#[test]
fn namesakes_with_other_signatures_are_other_kernels() {
    let folder = Folder::new();
    folder.write("float.ptx", ptx("sm_80", "k", ".param .f32 a"));
    folder.write("int.ptx", ptx("sm_80", "k", ".param .u32 a"));
    let package = folder.pack(&["int.ptx", "float.ptx"]);
    assert_eq!(package.kernel_names().unwrap(), ["k@float.ptx", "k@int.ptx"]);
    let kernel = package.kernel_with_variant("k", "int.ptx").unwrap();
    assert_eq!((join(&kernel.params), labels(&kernel)), ("arg0: integer[4]".into(), "int.ptx".into()));
}

#[test]
fn kinds_are_told_by_content() {
    let folder = Folder::new();
    folder.copy(&sample("nvcc/kernels.sm_80.cubin"), "code.cu");
    folder.write("contract", "# Ours.\n[kernel.blur]\nfile = 'code.cu'\n");
    folder.packer(&["contract"]).write(folder.path("out.ptx")).unwrap();
    let package = kernpak_build::open(folder.path("out.ptx")).unwrap();
    assert_eq!(images(&package.kernel("blur").unwrap().variants[0]), "sm_80 cubin");
    assert_eq!(folder.bytes(&["out.ptx"]), folder.bytes(&["contract"]));
}

#[test]
fn code_that_needs_a_link_is_an_error_alone_and_a_warning_in_a_folder() {
    let folder = Folder::new();
    for file in ["link_main.cubin", "link_lib.lto.fatbin", "kernels.cu", "README.md"] {
        folder.copy(&sample("nvcc").join(file), &format!("in/{file}"));
    }
    let link = "in/link_main.cubin: the sm_90 cubin needs a link: nothing defines `_Z8activatef`";
    let lto = "in/link_lib.lto.fatbin: the sm_90 ltoir cannot be read, so it needs a manifest";
    assert_eq!(folder.error(&["in/link_main.cubin"]), link);
    assert_eq!(folder.error(&["in"]), format!("in: it has no kernel that can be packed:\n  {lto}\n  {link}"));
    folder.copy(&sample("nvcc/libkernels.so"), "in/deep/er/lib.so");
    assert_eq!(folder.warnings(&["in"]), [lto, link]);
    assert_eq!(labels(&folder.pack(&["in"]).kernel("blur").unwrap()), "lib.so");
}

#[cfg(unix)]
#[test]
fn a_loop_of_links_and_a_host_program_are_passed_over() {
    let folder = Folder::new();
    folder.write("in/k.ptx", ptx("sm_80", "k", "")).copy(Path::new("/bin/sh"), "in/sh");
    std::os::unix::fs::symlink(folder.path("in"), folder.path("in/again")).unwrap();
    assert_eq!(labels(&folder.pack(&["in"]).kernel("k").unwrap()), "k.ptx");
    assert_eq!(folder.warnings(&["in"]), [""; 0]);
}

#[test]
fn unusable_inputs_are_named() {
    let folder = Folder::new();
    folder
        .write("in/notes.txt", "hello")
        .write("none.ptx", ".version 8.0\n.target sm_80\n.address_size 64\n");
    assert_eq!(folder.error(&["in"]), "in: this folder holds no compiler output with a kernel in it");
    assert_eq!(folder.error(&["none.ptx"]), "none.ptx: it has no entry points");
    assert_eq!(folder.error(&["gone"]), "cannot read gone: No such file or directory (os error 2)");
    assert_eq!(
        folder.error(&["in/notes.txt"]),
        "in/notes.txt: this is not a package, a manifest, compiler output (SPIR-V, PTX, cubin, fatbin, zebin, host \
         library, Triton cache, TVM module) or a source file (.cu, .cl, .comp, .glsl, .wgsl, .slang)"
    );
    assert_eq!(folder.error(&[]), "there are no kernels to pack");
    folder.write("in/cut.fatbin", &fs::read(sample("nvcc/kernels.size.fatbin")).unwrap()[..100]);
    assert!(
        matches!(folder.try_pack(&["in"]), Err(Error::Image { path, .. }) if path.ends_with("cut.fatbin"))
    );
}

#[test]
fn packages_merge_unless_a_name_means_two_things() {
    let folder = Folder::new();
    folder.write("k.ptx", ptx("sm_80", "k", ""));
    folder
        .write("a.toml", "name = 'a'\nkernel.k.file = 'k.ptx'")
        .write("b.toml", "name = 'b'\nkernel.j.file = 'k.ptx'");
    folder.packer(&["a.toml"]).write(folder.path("a.kpk")).unwrap();
    assert_eq!(folder.pack(&["a.kpk", "a.toml"]).name(), Some("a"));

    let both = folder.pack(&["a.kpk", "b.toml"]);
    assert_eq!((both.name(), join(both.kernel_names().unwrap())), (None, "j, k".into()));
    let warning = "the inputs differ in name or version, so the package has neither";
    assert_eq!(folder.warnings(&["a.kpk", "b.toml"]), [warning]);
    assert_eq!(folder.error(&["k.ptx", "a.kpk"]), "a.kpk and k.ptx each have a different kernel called `k`");

    let mut packer = folder.packer(&["a.kpk"]);
    let clashing = "kernel.i.file = 'k.ptx'\nkernel.k = { file = 'k.ptx', block = 2 }";
    let error = packer.add_manifest(clashing, &folder.path("")).unwrap_err();
    assert_eq!(
        folder.relative(error),
        "a.kpk and <manifest> each have a different kernel called `k`: variant `k` differs in `block`"
    );
    assert_eq!(packer.to_bytes().unwrap(), fs::read(folder.path("a.kpk")).unwrap());
}
