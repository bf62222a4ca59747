//! Code that imports, and the libraries that export to it.

use kernpak_package::Effects;

use crate::extract::round_trip;
use crate::*;

fn stocked() -> Folder {
    let folder = Folder::stocked();
    folder.copy(Path::new("../kernpak-link/tests/fixtures/spirv"), "vulkan");
    folder
}

/// Each library of the variant, with its images.
pub fn libraries(variant: &Variant) -> String {
    join(variant.libraries.iter().map(|library| {
        format!(
            "{} ({})",
            library.name,
            join(library.code.iter().map(|code| format!("{} {}", code.target, code.format)))
        )
    }))
}

/// PTX with no kernel, whose one function calls `import`.
fn library_ptx(export: &str, import: Option<&str>) -> String {
    let (declaration, call) = import
        .map(|name| (format!(".extern .func {name}();\n"), format!("call {name};")))
        .unwrap_or_default();
    format!(
        ".version 8.0\n.target sm_80\n.address_size 64\n{declaration}.visible .func {export}() {{ {call} ret; }}\n"
    )
}

#[test]
fn a_variant_takes_the_table_of_its_own_back_end() {
    let folder = stocked();
    let kernel = folder.kernel(
        "params = ['x: inout i32[n]']\nlink = 'math'\n\
         variant = [{ file = ['link_main.cubin', 'link_main.ptx'], args = [{ raw = 'x' }, 'n'] }, \
                    { file = 'vulkan/use_triple.spv', args = 'x' }]\n\
         [[library.math]]\nfile = ['link_lib.cubin', 'link_lib.ptx']\n[[library.math]]\nfile = 'vulkan/triple.spv'",
    );
    let [cuda, vulkan] = &kernel.variants[..] else { panic!("{kernel:?}") };
    assert_eq!(libraries(cuda), "math (sm_90 cubin, sm_80 ptx)");
    assert_eq!(libraries(vulkan), "math (vulkan1.0 spirv)");
    assert_eq!([cuda.effects, vulkan.effects], [Effects::Any, Effects::Arguments]);
    let stored = folder.pack(&["k.toml"]).image(vulkan.code[0].image).unwrap();
    assert_eq!(stored, fs::read(folder.path("vulkan/use_triple.spv")).unwrap());
    assert!(round_trip(&folder, &["k.toml"]).contains(&"math.sm_80.ptx".into()));
}

#[test]
fn every_import_must_be_exported() {
    let folder = stocked();
    folder
        .write("outer.ptx", library_ptx("_Z8activatef", Some("inner")))
        .write("inner.ptx", library_ptx("inner", None));
    let tables = "[library.outer]\nfile = 'outer.ptx'\n[library.inner]\nfile = 'inner.ptx'\n[library.shader]\nfile = 'vulkan/triple.spv'";
    let fault = |link| folder.fault(&format!("file = 'link_main.ptx'\nlink = {link}\n{tables}"));
    assert_eq!(fault("[]"), "2:9: the sm_80 ptx needs a link: nothing defines `_Z8activatef`");
    assert_eq!(
        fault("'inner'"),
        "3:9: the sm_80 ptx imports `_Z8activatef`, which is not exported by `inner`"
    );
    assert_eq!(
        fault("'outer'"),
        "3:9: the library `outer` imports `inner`, which is not exported by `outer`"
    );
    assert_eq!(fault("'outre'"), "3:9: there is no `[library.outre]`; did you mean `outer`?");
    assert_eq!(
        fault("'shader'"),
        "3:9: the library `shader` has no code for cuda, which this variant is for"
    );
    assert_eq!(fault("['outer', 'outer']"), "3:19: `link` has `outer` twice");
    let kernel = folder.kernel(&format!("file = 'link_main.ptx'\nlink = ['outer', 'inner']\n{tables}"));
    assert_eq!(libraries(&kernel.variants[0]), "outer (sm_80 ptx), inner (sm_80 ptx)");
    assert_eq!(
        folder.warnings(&["k.toml"]),
        ["k.toml:8:10: no variant has `shader` in its `link`, so it is left out"]
    );
    let bare = folder.pack(&["inner.ptx", "link_main.ptx", "outer.ptx"]).kernel("apply").unwrap();
    assert_eq!(libraries(&bare.variants[0]), "outer (sm_80 ptx), inner (sm_80 ptx)");
}

#[test]
fn a_vulkan_link_is_tried_when_packing() {
    let folder = stocked();
    folder.copy(&folder.path("vulkan/triple.spv"), "again.spv");
    let fault = folder.fault("file = 'vulkan/use_triple.spv'\nlink = ['a', 'b']\n[library]\na.file = 'vulkan/triple.spv'\nb.file = 'again.spv'");
    assert!(
        fault.ends_with(
            "`triple` is defined twice, in modules 1 and 2 (module 0 is the kernel's, 1 is `a`, 2 is `b`)"
        ),
        "{fault}"
    );
    assert_eq!(
        folder.fault("file = 'vulkan/use_triple.spv'\nlink = 'a'\n[library.a]\nfile = 'total.wgsl'"),
        "5:9: total.wgsl: WGSL and Slang cannot export functions, so this cannot be a library"
    );
}

#[test]
fn lto_ir_rides_with_readable_code_or_is_declared() {
    let folder = stocked();
    let library = "link = 'math'\n[library.math]\nfile = 'link_lib.lto.fatbin'";
    let kernel = folder.kernel(&format!("file = ['link_main.lto.fatbin', 'link_main.ptx']\n{library}"));
    assert_eq!(images(&kernel.variants[0]), "sm_80 ptx, sm_90 ltoir");
    assert_eq!(kernel.variants[0].code[1].entry.name, "apply");
    round_trip(&folder, &["k.toml"]);
    assert_eq!(
        folder.fault(&format!("file = 'link_main.lto.fatbin'\nentry = 'apply'\n{library}")),
        "2:9: link_main.lto.fatbin is LTO-IR, which cannot be read; add its PTX or cubin to `file`, or give `entry` and `slots`"
    );
    let kernel = folder.kernel(&format!(
        "file = 'link_main.lto.fatbin'\nentry = 'apply'\nslots = ['x: f32*', 'n: i32']\n{library}"
    ));
    assert_eq!(join(&kernel.params), "x: f32*, n: i32");
    assert_eq!(libraries(&kernel.variants[0]), "math (sm_90 ltoir)");
    round_trip(&folder, &["k.toml"]);
}

#[test]
fn sources_that_link_are_relocatable() {
    let folder = stocked();
    folder
        .edit("link_main.cu", "__global__", "__global__ __launch_bounds__(128)")
        .write("other.cu", "__device__ int other() { return 1; }");
    for compiler in cuda_compilers() {
        let keys = |target, library| {
            let build = format!("compiler = '{compiler}'\ntargets = '{target}'");
            format!(
                "file = 'link_main.cu'\nlink = 'math'\n{build}\n[library.math]\nfile = '{library}'\n{build}"
            )
        };
        for (target, image) in
            [("sm_80", "sm_80 cubin"), ("compute_80", "sm_80 ptx"), ("lto_90", "sm_90 ltoir")]
        {
            let variant = folder.kernel(&keys(target, "link_lib.cu")).variants.remove(0);
            assert_eq!([images(&variant), libraries(&variant)], [image.into(), format!("math ({image})")]);
            assert_eq!((variant.slots.len(), variant.code[0].entry.max_threads), (2, Some(128)));
            round_trip(&folder, &["k.toml"]);
            let fault = folder.fault(&keys(target, "other.cu"));
            assert!(fault.ends_with("imports `_Z8activatef`, which is not exported by `math`"), "{fault}");
        }
    }
    let bare = folder.pack(&["link_main.cu", "link_lib.cu"]).kernel("apply").unwrap();
    assert_eq!(bare.variants[0].libraries[0].name, "link_lib");
}

/// nvJitLink follows both offsets unchecked.
#[test]
fn lto_ir_from_either_compiler_says_where_its_options_are() {
    let folder = stocked();
    for compiler in cuda_compilers() {
        let kernel = folder.kernel(&format!(
            "file = 'saxpy4.cu'\nentry = 'saxpy4'\ntargets = 'lto_90'\ncompiler = '{compiler}'"
        ));
        let fatbin = folder.pack(&["k.toml"]).image(kernel.variants[0].code[0].image).unwrap();
        let field =
            |offset: usize| u32::from_le_bytes(fatbin[16 + offset..][..4].try_into().unwrap()) as usize;
        let (header, place) = (field(4), field(20));
        assert!(place >= 64 && field(place) >= place + 8 && field(place) + field(place + 4) < header);
    }
}

#[test]
fn bare_inputs_find_their_libraries_in_any_order() {
    let folder = stocked();
    let inputs = ["link_main.ptx", "link_main.cubin", "link_lib.cubin", "link_lib.ptx"];
    let kernel = folder.pack(&inputs).kernel("apply").unwrap();
    assert_eq!(join(kernel.variants.iter().map(libraries)), "link_lib (sm_90 cubin), link_lib (sm_80 ptx)");
    assert!(folder.bytes(&inputs) == folder.bytes(&[inputs[3], inputs[2], inputs[1], inputs[0]]));
    round_trip(&folder, &inputs);
    round_trip(&folder, &["vulkan/triple.spv", "vulkan/use_triple.spv"]);

    folder.copy(&folder.path("link_main.ptx"), "in/main.ptx").write("in/k.ptx", ptx("sm_80", "k", ""));
    assert_eq!(folder.warnings(&["in"]).len(), 1);
    assert_eq!(folder.warnings(&["in", "link_lib.ptx"]), [""; 0]);
    assert_eq!(
        folder.error(&["kernels.ptx", "link_lib.ptx"]),
        "link_lib.ptx: it has no entry points, and no other input needs it as a library"
    );
    folder.write("rival.ptx", library_ptx("_Z8activatef", None));
    assert_eq!(
        folder.error(&["link_main.ptx", "rival.ptx", "link_lib.ptx"]),
        "link_main.ptx: it imports `_Z8activatef`, which both link_lib.ptx and rival.ptx export; choose one with a manifest"
    );
}

#[test]
fn a_starting_manifest_names_the_libraries() {
    let folder = stocked();
    let inputs =
        ["link_main.ptx", "link_main.cubin", "link_lib.cubin", "link_lib.ptx"].map(|name| folder.path(name));
    folder.write("k.toml", kernpak_build::starter(inputs, folder.path("")).unwrap().text);
    let kernel = folder.pack(&["k.toml"]).kernel("apply").unwrap();
    assert_eq!(join(kernel.variants.iter().map(libraries)), "link_lib (sm_90 cubin), link_lib_2 (sm_80 ptx)");
}

#[test]
fn cuda_constants_need_ptx() {
    let folder = Folder::new();
    let source = "#include <kernpak/constant.cuh>\nKERNPAK_CONSTANT(3, int, TILE, 16);\n\
                  extern \"C\" __global__ void k(int *x) { *x = TILE; }\n";
    folder.write("k.cu", source);
    for compiler in cuda_compilers() {
        let keys =
            |targets| format!("spec.TILE = 32\nfile = 'k.cu'\ncompiler = '{compiler}'\ntargets = {targets}");
        assert_eq!(folder.kernel(&keys("'compute_80'")).variants[0].spec[&3].as_int(), Some(32));
        assert_eq!(
            folder.manifest(&keys("['sm_90', 'compute_80']")).warnings(&["k.toml"]),
            ["k.toml:2:6: `spec` cannot change compiled code, so this will never run: sm_90 cubin"]
        );
        assert_eq!(
            folder.fault(&keys("'sm_90'")),
            "2:6: `spec` needs PTX, and this variant has none; add a target such as `compute_80`"
        );
    }
}
