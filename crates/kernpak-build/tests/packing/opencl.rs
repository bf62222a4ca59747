//! Level Zero's inputs: Kernel SPIR-V, zebins, ocloc's archives and OpenCL C.

use kernpak_build::Cache;
use kernpak_package::Place;

use crate::extract::round_trip;
use crate::libraries::libraries;
use crate::*;

const COMPILERS: [&str; 2] = ["clang", "ocloc"];

fn stocked() -> Folder {
    let folder = Folder::new();
    folder.copy(&sample("intel"), "");
    folder
}

#[test]
fn bare_machine_code_comes_before_spirv() {
    let folder = stocked();
    let inputs = ["saxpy.spv", "saxpy.tgllp.zebin", "saxpy.dg2.noir.zebin"];
    let kernel = folder.pack(&inputs).kernel("saxpy").unwrap();
    assert_eq!(join(kernel.variants.iter().map(images)), "dg2 zebin, tgllp zebin, spirv64 spirv");
    round_trip(&folder, &inputs);
    round_trip(
        &folder,
        &["saxpy.fat.ar", "import.spv", "export.spv", "local.spv", "spec.spv", "struct.dg2.zebin"],
    );
}

#[test]
fn targets_pick_from_an_archive() {
    let folder = stocked();
    let kernel = folder.kernel("file = 'saxpy.fat.ar'\ntargets = ['spirv64', 'dg2']");
    assert_eq!(images(&kernel.variants[0]), "dg2 zebin, spirv64 spirv");
    assert!(
        folder
            .fault("file = 'saxpy.fat.ar'\ntargets = 'pvc'")
            .starts_with("3:12: saxpy.fat.ar has no image for pvc; it has ")
    );
}

#[test]
fn integers_take_either_sign_and_local_memory_takes_a_size() {
    let folder = stocked();
    for ty in ["u32", "i32"] {
        let kernel = folder.kernel(&format!(
            "file = 'local.spv'\nparams = ['sums: out {ty}[groups]', 'x: in {ty}[n]']\nargs = ['sums', 'x', '4 * block.x']\nthreads = ['n']"
        ));
        assert_eq!(kernel.variants[0].slots[2].place, Place::Local);
        round_trip(&folder, &["k.toml"]);
    }
}

#[test]
fn sources_are_built_for_each_target_and_rebuilt_with_their_headers() {
    for compiler in COMPILERS {
        let (folder, cache) = (Folder::new(), Folder::new());
        let source = "#include \"width.h\"\n#warning mind this\n\
                      __attribute__((reqd_work_group_size(WIDTH, ROWS, DEPTH))) kernel void k(global uint *x, short n) { *x = n; }";
        folder.write("k.cl", source).write("my headers/width.h", "#define WIDTH 8\n").manifest(&format!(
            "file = 'k.cl'\ncompiler = '{compiler}'\ntargets = ['spirv64', 'dg2']\ninclude = 'my headers'\n\
             defines.ROWS = '(1 + 1)'\noptions = ['-DDEPTH=1', '-cl-intel-greater-than-4GB-buffer-required']"
        ));
        let pack = || {
            let mut packer = Packer::new();
            packer
                .cache(Cache::at(cache.path("cache")))
                .add(folder.path("k.toml"))
                .unwrap_or_else(|error| panic!("{error}"));
            assert!(packer.warnings()[0].contains("k.cl:2:2: warning: mind this"), "{:?}", packer.warnings());
            (packer.to_package().unwrap().kernel("k").unwrap(), packer.compilations().reused)
        };
        let (kernel, _) = pack();
        assert_eq!(
            [images(&kernel.variants[0]), join(&kernel.params)],
            ["spirv64 spirv, dg2 zebin", "x: u32*, n: i16"]
        );
        assert_eq!(kernel.variants[0].code[1].entry.block, Some([8, 2, 1]));
        assert_eq!(pack(), (kernel.clone(), 2));
        let elsewhere = Folder::new();
        assert_eq!(
            elsewhere.copy(&folder.path(""), "deep").pack(&["deep/k.toml"]).kernel("k").unwrap(),
            kernel
        );
        folder.edit("my headers/width.h", "8", "16");
        assert_eq!(widths(&pack().0), [16]);
        let error = folder.edit("k.cl", "= n", "= m").error(&["k.toml"]);
        assert!(
            error.starts_with(&format!("{compiler} could not compile k.cl:"))
                && error.contains("identifier 'm'"),
            "{error}"
        );
    }
}

#[test]
fn sources_link_for_each_target() {
    let folder = stocked();
    let keys = |own, theirs| {
        format!(
            "file = 'import.cl'\ntargets = {own}\nlink = 'math'\n[library.math]\nfile = 'export.cl'\ntargets = {theirs}"
        )
    };
    let both = "['spirv64', 'dg2']";
    assert_eq!(libraries(&folder.kernel(&keys(both, both)).variants[0]), "math (spirv64 spirv, dg2 zebin)");
    round_trip(&folder, &["k.toml"]);
    assert_eq!(
        folder.fault(&keys(both, "'spirv64'")),
        "4:9: the library `math` has no image that links with the dg2 zebin; it has spirv64 spirv"
    );
    assert_eq!(
        libraries(&folder.pack(&["import.cl", "export.cl"]).kernel("use_triple").unwrap().variants[0]),
        "export (spirv64 spirv)"
    );
}

#[test]
fn sources_of_tvms_are_kept_and_go_back_as_they_came() {
    let (folder, module) = (Folder::new(), crate::sample("tvm/v0.17/saxpy_opencl.cl"));
    let package = kernpak_build::open(&module).unwrap();
    assert_eq!(images(&package.kernel("saxpy_kernel").unwrap().variants[0]), "spirv64 spirv");
    kernpak_build::tvm::Export::new("0.17".parse().unwrap()).package(&package, folder.path("k.cl")).unwrap();
    for extension in ["cl", "tvm_meta.json"] {
        let [ours, theirs] = [folder.path("k"), module.clone()].map(|path| path.with_extension(extension));
        assert_eq!(std::fs::read(ours).unwrap(), std::fs::read(theirs).unwrap());
    }
}

#[test]
fn sources_that_take_a_quotient_and_its_remainder_compile() {
    let folder = Folder::new();
    let body = "int i = get_global_id(0); y[i / n] = i % n;";
    folder.write("k.cl", format!("kernel void k(global int *y, int n) {{ {body} }}"));
    assert_eq!(join(folder.kernel("file = 'k.cl'").params), "y: inout i32*, n: i32");
}

#[test]
fn sources_take_the_shims_of_microkernels() {
    COMPILERS.into_iter().for_each(|compiler| crate::micro::packs_with("cl", compiler));
}

#[test]
fn sources_that_work_across_a_subgroup_fix_its_size() {
    for call in ["sub_group_reduce_add(1.0f)", "get_sub_group_size()", "get_sub_group_local_id()"] {
        let folder = crate::micro::mix("cl", "");
        folder.edit("mix.cl", "LOOK_UP(at) table[at]", &format!("LOOK_UP(at) {call}"));
        assert!(folder.error(&["k.toml"]).contains("needs subgroups of 32; put the shim's `_attributes`"));
        folder.edit("host.cl", "kernel void", "first_attributes kernel void");
        assert_eq!(crate::micro::variant(&folder).subgroup_size, Some(32), "{call}");
    }
}

#[test]
fn sources_for_a_product_have_machine_code_spliced_in() {
    let folder = Folder::new();
    let package = folder.copy(Path::new("../../examples/micro"), "").pack(&["dg2.toml"]);
    let (matmul, assembly) = (package.kernel("matmul").unwrap(), package.microkernel("assembly").unwrap());
    assert_eq!(join(matmul.variants.iter().map(images)), "dg2 zebin, spirv64 spirv");
    let zebin = package.image(matmul.variants[0].code[0].image).unwrap();
    assert!(String::from_utf8_lossy(&zebin).contains("has_dpas"));
    assert_eq!((assembly.requirements.registers, assembly.clobbers.len()), (80, 2));
    for microkernel in [assembly, package.microkernel("dpas_add").unwrap()] {
        assert!(microkernel.requirements.systolic && microkernel.code[0].entry.subgroup_size == Some(8));
    }
    round_trip(&folder, &["dg2.toml"]);
}
