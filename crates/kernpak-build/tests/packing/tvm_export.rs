//! Exports to TVM, read back. `scripts/test-peers` has TVM itself read them.

use kernpak_build::tvm::{Code, Era, Export, Exported, Library, Module};
use kernpak_package::{Backend, Place};

use crate::*;

fn export(version: &str) -> Export {
    Export::new(version.parse().unwrap())
}

impl Folder {
    /// Exports the kernel `k` with those keys to `out.so`.
    fn exported(&self, keys: &str, export: &Export) -> Result<Exported, String> {
        let package = self.manifest(keys).pack(&["k.toml"]);
        export.package(&package, self.path("out.so")).map_err(|error| error.to_string())
    }

    fn library(&self, name: &str) -> (Library, Era) {
        Library::read(&fs::read(self.path(name)).unwrap()).unwrap().unwrap()
    }
}

#[test]
fn every_library_is_rewritten_with_the_same_modules() {
    let (folder, mut count) = (Folder::new(), 0);
    for version in ["0.17", "0.22", "0.25", "0.27"] {
        let files =
            fs::read_dir(sample(&format!("tvm/v{version}"))).unwrap().map(|entry| entry.unwrap().path());
        for path in files.filter(|path| path.extension().unwrap() == "so") {
            let exported = export(version).file(&path, folder.path("out.so")).unwrap();
            assert!(
                exported.warnings[0]
                    .ends_with("its host code is not carried over, so only kernels can be called")
            );
            assert_eq!(Some(folder.library("out.so")), Library::read(&fs::read(path).unwrap()).unwrap());
            count += 1;
        }
    }
    assert_eq!(count, 45);
}

#[test]
fn another_release_gets_weights_in_place_of_an_executor() {
    let folder = Folder::new();
    export("0.27").file(sample("tvm/v0.17/scale_bias_graph_cuda.so"), folder.path("out.so")).unwrap();
    assert_eq!(
        join(folder.library("out.so").0.modules().iter().map(Module::kind)),
        "const_loader, _lib, cuda"
    );

    let original = sample("tvm/v0.25/scale_bias_consts_vulkan.so");
    export("0.25").package(&kernpak_build::open(&original).unwrap(), folder.path("out.tar")).unwrap();
    assert_eq!(Some(folder.library("out.tar")), Library::read(&fs::read(original).unwrap()).unwrap());

    export("0.17").file(sample("tvm/v0.27/saxpy_cuda_source.so"), folder.path("out.ptx")).unwrap();
    assert_eq!(
        fs::read(folder.path("out.tvm_meta.json")).unwrap(),
        fs::read(sample("tvm/v0.17/saxpy_cuda.tvm_meta.json")).unwrap()
    );
}

#[test]
fn a_refusal_says_what_the_input_could_not_give() {
    let (folder, model) = (Folder::new(), sample("tvm/v0.27/scale_bias_vm_cuda.so"));
    let refusal = export("0.27").file(model, folder.path("w.params")).unwrap_err().to_string();
    assert!(refusal.contains("has no constants\n") && refusal.contains("and any weights in it"), "{refusal}");
}

#[test]
fn a_cuda_kernel_is_called_by_its_slots_with_tags_for_its_sizes() {
    let folder = Folder::new();
    folder.write("k.ptx", ptx("sm_90", "k", ".param .u64 x, .param .u32 n, .param .u64 s, .param .u64 big"));
    let keys = "file = 'k.ptx'\nparams = ['x: in f32[m, n]', 'big: u64']\nargs = ['x', 'n', { scratch = 'n' }, 'big']\n\
                let = { tiles = 'cdiv(n, 8)' }\ngrid = ['tiles', 'm']\nblock = 32\ncluster = 2\nshared = '4 * n'\n\
                dependent = true\nwhen = 'n > 1'";
    assert_eq!(
        folder.exported(keys, &export("0.27")).unwrap().calls,
        [
            "k(x: handle, n: int32, { scratch = \"n\" }: handle, big: int64, blockIdx.x = tiles, blockIdx.y = m, \
          threadIdx.x = 32, clusterCtaIdx.x = 2, use_dyn_shared_memory = 4 * n)\n  let tiles = cdiv(n, 8)\n  when n > 1"
        ]
    );
    assert_eq!(
        join(folder.pack(&["out.so"]).kernel("k").unwrap().launch_tags),
        "blockIdx.x, blockIdx.y, threadIdx.x, clusterCtaIdx.x, use_programtic_dependent_launch, use_dyn_shared_memory"
    );
    let refusal = folder.exported(keys, &export("0.24")).unwrap_err();
    assert!(
        refusal.ends_with("it needs the launch tag `clusterCtaIdx.x`, which TVM 0.24 does not have"),
        "{refusal}"
    );
    folder.exported(&keys.replace("cluster = 2", ""), &export("0.17")).unwrap();
    assert!(!folder.pack(&["out.so"]).kernel("k").unwrap().variants[0].dependent);
}

#[test]
fn a_target_picks_the_image() {
    let folder = Folder::stocked();
    let chosen = |file: &str, target: Option<&str>| {
        let mut export = export("0.27");
        target.iter().for_each(|target| _ = export.target(target.parse().unwrap()));
        let keys = format!("file = {file}\nentry = 'saxpy'\nslots = ['f32', 'f32*', 'f32*', 'i32']");
        let exported = folder.exported(&keys, &export);
        exported.map_or_else(
            |error| error,
            |_| images(&folder.pack(&["out.so"]).kernel("saxpy").unwrap().variants[0]),
        )
    };
    let (fatbin, cubins) = ("'kernels.speed.fatbin'", "['kernels.sm_80.cubin', 'kernels.sm_90.cubin']");
    assert!(chosen(fatbin, None).ends_with(" ptx"));
    assert_eq!(
        [chosen(fatbin, Some("sm_86")), chosen(cubins, Some("sm_90"))],
        ["sm_80 cubin", "sm_90 cubin"]
    );
    assert!(chosen(cubins, None).ends_with("it has `sm_80 cubin`, `sm_90 cubin`; give a target"));
    assert!(chosen(cubins, Some("sm_75")).contains("none of its images will do"));
}

#[test]
fn a_shaders_inputs_move_to_where_tvm_puts_them() {
    let folder = Folder::new();
    let places = |declarations: &str, sum: &str, version: &str| {
        let buffer = "layout(set = 1, binding = 5) buffer B { float y[]; };";
        folder.write(
            "k.comp",
            format!("#version 450\n{buffer}\n{declarations}\nvoid main() {{ y[0] = {sum}; }}\n"),
        );
        folder.exported("file = 'k.comp'", &export(version))?;
        let slots = folder.pack(&["out.so"]).kernel("k").unwrap().variants.remove(0).slots;
        assert!(matches!(slots[0].place, Place::Storage { set: 0, binding: 0, .. }));
        Ok::<_, String>(slots[1..].iter().map(|slot| slot.place).collect::<Vec<_>>())
    };
    let (push, uniform) = ("layout(push_constant) uniform P", "layout(set = 0, binding = 0) uniform U");
    let (pushed, flat) = (|offset| Place::Push { offset }, "{ float a; int b; };");
    assert_eq!(places(&format!("{push} {flat}"), "a + b", "0.27").unwrap(), [0, 8].map(pushed));
    assert_eq!(places(&format!("{push} {flat}"), "a + b", "0.7").unwrap(), [0, 4].map(pushed));
    let in_buffer = [0, 8].map(|offset| Place::Uniform { set: 0, binding: 1, offset });
    assert_eq!(places(&format!("{uniform} {flat}"), "a + b", "0.17").unwrap(), in_buffer);
    let Module::Device(module) = &folder.library("out.so").0.modules()[1].clone() else { panic!() };
    assert!(matches!(&module.code, Code::Vulkan(shaders) if shaders[0].uses_uniform_buffer));

    let refusals = [
        (format!("{push} {{ vec2 a; }};"), "a.y", "0.27", "which its vectors, arrays or structs rule out"),
        (format!("{push} {{ float a[17]; }};"), "a[16]", "0.27", "more than 128 bytes, at 8 for each"),
        (format!("{push} {{ float a; }}; {uniform} {{ float b; }};"), "a + b", "0.27", "TVM fills one"),
        (format!("{uniform} {flat}"), "a + b", "0.7", "a uniform block, which TVM 0.7 cannot fill"),
        (format!("{push} {{ double a; }};"), "float(a)", "0.7", "is of a width that TVM 0.7 cannot pass"),
    ];
    for (declarations, sum, version, cause) in refusals {
        let refusal = places(&declarations, sum, version).unwrap_err();
        assert!(refusal.ends_with(cause), "{refusal}");
    }
}

#[test]
fn a_kernel_that_tvm_cannot_call_stops_the_export_and_a_variant_is_left_out() {
    let folder = Folder::stocked();
    folder
        .write("s.ptx", ptx("sm_80", "k", ".param .align 4 .b8 pair[8]"))
        .write("h.ptx", ptx("sm_80", "k", ".param .u16 h"));
    folder.write("w.comp", "#version 450\nlayout(local_size_x_id = 0) in;\nvoid main() {}\n");
    let refusals = [
        ("file = 's.ptx'", "is a struct, which TVM cannot pass"),
        ("file = 'h.ptx'\nslots = ['i16']", "is of a width that TVM 0.27 cannot pass"),
        ("file = 'kernels.sm_90.cubin'\nentry = 'saxpy'", "has no known type; give `slots` in a manifest"),
        (
            "file = 'w.comp'\nblock = 64",
            "it specializes its work-group size, which TVM's runtime has no way to do",
        ),
        (
            "file = 'link_main.ptx'\nlink = 'm'\n[library.m]\nfile = 'link_lib.ptx'",
            "it links a library, which TVM's runtime has no way to do",
        ),
    ];
    for (keys, cause) in refusals {
        let refusal = folder.exported(keys, &export("0.27")).unwrap_err();
        assert!(
            refusal.starts_with("cannot export to TVM: it cannot call `k`") && refusal.ends_with(cause),
            "{refusal}"
        );
        assert!(!folder.path("out.so").exists());
    }

    folder
        .write("a.ptx", ptx("sm_80", "k", ".param .u32 n"))
        .write("b.ptx", ptx("sm_90", "k", ".param .u32 n"));
    let keys = "params = 'n: i32'\ngrid = 1\nblock = 1\nvariant = [{ file = 'a.ptx', when = 'n > 8' }, { file = 'b.ptx' }]\n\
                [function.f]\nparams = []\nsteps = [{ launch = 'k', args = [1] }]";
    assert_eq!(
        folder.exported(keys, &export("0.27")).unwrap().warnings,
        [
            "`f` is a function, which in TVM would be host code, so it is left out",
            "left out variant `a` of `k`: variant `b` of `k` has its name, `k`"
        ]
    );
    assert!(
        folder.exported(keys, export("0.27").kernel("k").variant("a")).unwrap().calls[0]
            .ends_with("when n > 8")
    );
    assert!(folder.exported(keys, export("0.27").kernel("f")).unwrap_err().ends_with("name its kernels"));
    assert!(
        folder
            .exported(keys, export("0.27").kernel("k").backend(Backend::Vulkan))
            .unwrap_err()
            .ends_with("`k` has no vulkan variant")
    );
}

#[test]
fn a_buffer_keeps_its_layout() {
    let folder = Folder::new();
    let exported = |members: &str, buffer: &str, place: &str| {
        let shader = format!(
            "struct P {{ {members} }}\nstruct Q {{ {members} }}\nstruct B {{ p: P, rest: array<f32> }}\n\
             @group(0) @binding(0) var<storage, read_write> y: {buffer};\n@group(0) @binding(1) var<uniform> p: P;\n\
             @compute @workgroup_size(1) fn k() {{ {place}.b = p.b; }}"
        );
        folder.write("k.wgsl", shader).exported("file = 'k.wgsl'", &export("0.27"))
    };
    for (buffer, place) in [("array<P>", "y[0]"), ("B", "y.p")] {
        let refusal = exported("a: f32, b: f32", buffer, place).unwrap_err();
        assert!(
            refusal.ends_with("a buffer holds their struct too; give them one of their own"),
            "{refusal}"
        );
        exported("a: f32, @align(8) b: f32", buffer, place).unwrap();
    }
    exported("a: f32, b: f32", "array<Q>", "y[0]").unwrap();
}

#[test]
fn a_kernels_own_tags_gain_what_its_contract_needs() {
    let folder = Folder::new();
    folder.write("k.ptx", ptx("sm_90", "k", ".param .u32 n"));
    let keys = "file = 'k.ptx'\nparams = 'n: i32'\nlaunch_tags = ['threadIdx.x', 'blockIdx.x']\n\
                grid = [2, 1, 'n']\nblock = 32\nshared = 64\ncooperative = true";
    assert_eq!(
        folder.exported(keys, &export("0.27")).unwrap().calls,
        ["k(n: int32, threadIdx.x = 32, blockIdx.x = 2, blockIdx.z = n, use_dyn_shared_memory = 64)"]
    );
    assert!(folder.pack(&["out.so"]).kernel("k").unwrap().variants[0].cooperative);
}

#[test]
fn a_shader_with_tags_is_called_by_its_kernels_name() {
    let folder = Folder::new();
    folder.write("k.comp", "#version 450\nvoid main() {}\n");
    let keys = "file = 'k.comp'\nlaunch_tags = 'blockIdx.x'";
    let exported = folder.exported(&format!("{keys}\n[kernel.other]\n{keys}"), &export("0.27"));
    assert_eq!(exported.unwrap().calls, ["k(blockIdx.x)", "other(blockIdx.x)"]);
}

#[test]
fn thousands_of_kernels_share_one_module() {
    let folder = Folder::new();
    let entries: String = (0..3000).map(|index| format!(".visible .entry k{index}() {{ ret; }}\n")).collect();
    folder.write("k.ptx", format!(".version 8.0\n.target sm_90\n.address_size 64\n{entries}"));
    let exported = export("0.27").file(folder.path("k.ptx"), folder.path("out.so")).unwrap();
    assert_eq!((exported.calls.len(), folder.library("out.so").0.modules().len()), (3000, 2));
}

#[test]
fn no_input_is_replaced_and_no_neighbour_changes_its_meaning() {
    let (folder, original) = (Folder::new(), sample("tvm/v0.17/saxpy_cuda.so"));
    folder.copy(&original, "model.so");
    folder.manifest("file = 'model.so'");
    let exported = |input: &str, output: &str| export("0.17").file(folder.path(input), folder.path(output));
    for input in ["model.so", "k.toml", "."] {
        let refusal = exported(input, "model.so").unwrap_err().to_string();
        assert!(
            refusal.ends_with(" is an input, and would be lost; give the output another name"),
            "{refusal}"
        );
    }
    assert_eq!(fs::read(folder.path("model.so")).unwrap(), fs::read(original).unwrap());

    folder.write("own.cl", "").write("mine.cu", "__global__ void mine() {}");
    assert!(exported("model.so", "own.ptx").unwrap_err().to_string().contains("own.cl too; give"));
    exported("model.so", "mine.ptx").unwrap();
    assert!(folder.pack(&["mine.cu"]).kernel("mine").unwrap().launch_tags.is_empty());
    assert!(!folder.path("own.ptx").exists() && !folder.path("own.tvm_meta.json").exists());

    folder.copy(&sample("tvm/v0.17/saxpy_vulkan.so"), "same.so");
    folder.copy(&sample("tvm/v0.17/vadd_vulkan.so"), "other.so");
    exported("model.so", "v1.0.ptx").unwrap();
    assert!(exported("other.so", "v1.0.vulkan").unwrap_err().to_string().contains("v1.0.ptx too; give"));
    exported("same.so", "v1.0.vulkan").unwrap();
}

#[test]
fn a_damaged_module_is_not_passed_on() {
    let folder = Folder::new();
    folder.copy(&sample("tvm/v0.17/saxpy_cuda.tvm_meta.json"), "k.tvm_meta.json");
    let [saxpy, vadd] =
        ["saxpy", "vadd"].map(|name| fs::read(sample(&format!("tvm/v0.17/{name}_cuda.ptx"))).unwrap());
    for (code, cause) in
        [(&saxpy[..700], "malformed PTX at byte 700"), (&vadd[..], "has no such entry point")]
    {
        let input = folder.write("k.ptx", code).path("k.ptx");
        let refusal = export("0.27").file(input, folder.path("out.so")).unwrap_err().to_string();
        assert!(refusal.contains(cause) && !folder.path("out.so").exists(), "{refusal}");
    }
}

#[test]
fn entry_points_that_share_a_shader_come_back_apart() {
    let folder = Folder::new();
    folder.write(
        "k.wgsl",
        "@group(0) @binding(0) var<uniform> a: f32;\n@group(0) @binding(1) var<storage, read_write> y: array<f32>;\n\
         @compute @workgroup_size(1) fn set_a() { y[0] = a; }\n@compute @workgroup_size(1) fn set_1() { y[0] = 1.0; }",
    );
    export("0.27").file(folder.path("k.wgsl"), folder.path("out.so")).unwrap();
    assert_eq!(folder.warnings(&["out.so"]), [""; 0]);
    let args = |name| args(&folder.pack(&["out.so"]).kernel(name).unwrap().variants[0]);
    assert_eq!(["set_a", "set_1"].map(args), ["y, a", "y"]);
}
