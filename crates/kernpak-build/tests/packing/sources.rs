//! The real compilers.

use crate::*;

#[test]
fn cuda_defaults_to_ptx_and_finds_its_headers() {
    let folder = Folder::stocked();
    let kernel = folder.pack(&["saxpy4.cu"]).kernel("halve").unwrap();
    assert_eq!(
        (join(&kernel.params), images(&kernel.variants[0])),
        ("arg0: f16*".into(), "sm_75 ptx".into())
    );
    let both = folder.kernel("file = 'saxpy4.cu'\nentry = 'halve'\ntargets = ['sm_90a', 'compute_80']");
    assert_eq!(images(&both.variants[0]), "sm_90a cubin, sm_80 ptx");
}

#[test]
fn cuda_headers_of_one_name_are_not_confused() {
    let folder = Folder::new();
    for (side, ty) in [("a", "float"), ("b", "short")] {
        folder.write(&format!("{side}/all.h"), "#include \"type.h\"\n");
        folder.write(&format!("{side}/type.h"), format!("typedef {ty} {side};\n"));
    }
    folder.write("k.cu", "#include \"a/all.h\"\n#include \"b/all.h\"\n__global__ void k(a*, b) {}\n");
    assert_eq!(join(&folder.pack(&["k.cu"]).kernel("k").unwrap().params), "arg0: f32*, arg1: i16");
}

/// The rest of each message is the compiler's, and changes with its version.
#[test]
fn a_compilers_errors_keep_their_file_and_line() {
    let folder = Folder::stocked();
    let cases = [
        ("saxpy4.cu", "n / 4", "saxpy4.cu(6)"),
        ("saxpy.comp", "i < n", "saxpy.comp:10:"),
        ("total.wgsl", "settings.scale", "total.wgsl:12:"),
        ("pair.slang", "id.x < n", "pair.slang"),
    ];
    for (file, old, place) in cases {
        match folder.edit(file, old, "undeclared").try_pack(&[file]) {
            Err(Error::Compile { log, .. }) => {
                assert!(log.contains(place) && log.contains("undeclared"), "{log}")
            }
            Err(error) => panic!("{error}"),
            Ok(_) => panic!("{file} compiled"),
        }
    }
}

#[test]
fn a_compilers_warnings_are_kept() {
    let folder = Folder::new();
    let warnings = folder.write("k.cu", "__global__ void k() { int idle; }\n").warnings(&["k.cu"]);
    assert_eq!(warnings.len(), 1);
    assert!(warnings[0].starts_with("k.cu: the compiler said:\nk.cu(1): warning"), "{warnings:?}");
}

#[test]
fn glsl_takes_includes_targets_and_constants() {
    let folder = Folder::stocked();
    let kernel =
        folder.kernel("file = 'saxpy.comp'\ntargets = ['vulkan1.0', 'vulkan1.3']\nspec = { BIAS = 0.5 }");
    assert_eq!(join(&kernel.params), "x: in f32*, y: inout f32*, a: f32, n: u32");
    let variant = &kernel.variants[0];
    assert_eq!(images(variant), "vulkan1.0 spirv, vulkan1.3 spirv");
    assert_eq!(variant.code[0].entry.block, Some([64, 1, 1]));
    assert_eq!(format!("{:?}", variant.spec), "{3: `0.5`}");
    assert_eq!(folder.warnings(&["k.toml"]), [""; 0]);
}

#[test]
fn a_shader_that_needs_an_image_is_refused_with_the_reason() {
    let folder = Folder::new();
    let source = "#version 450\nlayout(binding = 0, r32f) uniform image2D picture;\n\
                  void main() { imageStore(picture, ivec2(0), vec4(0)); }\n";
    folder.write("draw.glsl", source);
    let reason = "it uses `picture` (set 0, binding 0), which is an image, not a buffer";
    assert_eq!(folder.fault("file = 'draw.glsl'"), format!("2:9: `main` in draw.glsl cannot run: {reason}"));
    let bare = format!("draw.glsl: it has no kernel that can be packed:\n  `main` cannot run: {reason}");
    assert_eq!(folder.error(&["draw.glsl"]), bare);
}

#[test]
fn wgsl_has_immediates_halves_and_subgroups() {
    let kernel = Folder::stocked().pack(&["total.wgsl"]).kernel("total").unwrap();
    assert_eq!(join(&kernel.params), "x: in f16*, totals: inout f32*, scale: f32, size_x: u32, size_y: u32");
    let entry = &kernel.variants[0].code[0].entry;
    assert_eq!(entry.block, Some([64, 1, 1]));
    assert!(["Float16", "GroupNonUniformArithmetic"].iter().all(|name| entry.needs.features.contains(*name)));
}

#[test]
fn wgsl_overrides_are_fixed_by_spec() {
    let folder = Folder::stocked();
    let kernel = folder.kernel("file = 'total.wgsl'\nvariant = [{ spec.WIDTH = 32 }, { spec.7 = '128' }]");
    let blocks: Vec<_> = kernel.variants.iter().map(|variant| variant.code[0].entry.block.unwrap()).collect();
    assert_eq!(blocks, [[32, 1, 1], [128, 1, 1]]);

    let fault = |spec| folder.fault(&format!("file = 'total.wgsl'\n{spec}"));
    assert_eq!(
        fault("spec.WIDTH = 'device.subgroup_size'"),
        "3:15: a WGSL override is fixed when packing, so it takes a number, not `device.subgroup_size`"
    );
    assert_eq!(
        fault("spec.WIDHT = 1"),
        "2:9: total.wgsl: `spec` sets `WIDHT`, but there is no such override; did you mean `WIDTH`?"
    );
    assert_eq!(
        fault("spec.WIDTH = 1.5"),
        "2:9: total.wgsl: `spec` sets `WIDTH` to 1.5, but that override is not a float"
    );
    folder.edit("total.wgsl", "@id(7) override WIDTH: u32 = 64", "override WIDTH: u32");
    assert_eq!(
        fault(""),
        "2:9: total.wgsl: the override `WIDTH` has no default; set it in a manifest's `spec`"
    );
}

#[test]
fn slang_keeps_its_entry_point_names() {
    let package = Folder::stocked().pack(&["pair.slang"]);
    assert_eq!(package.kernel_names().unwrap(), ["scale", "zero"]);
    let scale = package.kernel("scale").unwrap();
    assert_eq!(join(&scale.params), "x: in f32*, y: inout f32*, by: f32, n: u32");
    assert_eq!(images(&scale.variants[0]), "vulkan1.2 spirv");
}

#[test]
fn a_buffer_of_padded_items_gets_a_warning() {
    let folder = Folder::new();
    let warnings = |layout: &str, member: &str| {
        let source = format!(
            "#version 450\nlayout({layout}, binding = 0) buffer X {{ {member}; }};\nvoid main() {{}}\n"
        );
        folder.write("k.comp", source).warnings(&["k.comp"]).concat()
    };
    for (layout, member, bytes) in
        [("std140", "float x[]", 4), ("std430", "vec3 x[]", 12), ("std140", "vec2 x[][3]", 8)]
    {
        let start = format!("k.comp: in `main`, the items of `x` have {bytes} bytes but lie 16 apart");
        let found = warnings(layout, member);
        assert!(found.starts_with(&start), "{member}: {found}");
    }
    for member in ["float x[]", "vec4 x[]", "float x[][3]", "mat2 x[]", "vec3 x", "vec3 x[2]; uint n"] {
        assert_eq!(warnings("std430", member), "", "{member}");
    }
}

#[test]
fn cuda_built_as_cubins_alone_still_tells_floats_from_integers() {
    let folder = Folder::new();
    folder.write("k.cu", "extern \"C\" __global__ void k(float a, float *y, int n) { y[n] = a; }\n");
    let keys = "file = 'k.cu'\ntargets = 'sm_80'\nparams = ['a: f32', 'y: out f32[n]']\nargs = ";
    assert_eq!(images(&folder.kernel(&format!("{keys}['a', 'y', 'n']")).variants[0]), "sm_80 cubin");
    let fault = folder.fault(&format!("{keys}['n', 'y', 'a']"));
    assert!(fault.contains("`n` is an integer, but the binary's slot 0 takes f32"), "{fault}");
}

#[test]
fn an_output_in_a_slot_that_is_only_read_gets_a_warning() {
    let folder = Folder::new();
    folder.write("k.cu", "__global__ void k(const float *x, float *y) { *y = *x; }\n");
    let warnings = |y: &str, args: &str| {
        let keys = format!("file = 'k.cu'\nparams = ['x: in f32[1]', 'y: {y} f32[1]']\nargs = {args}");
        folder.write("k.toml", format!("[kernel.k]\n{keys}")).warnings(&["k.toml"]).concat()
    };
    assert_eq!(warnings("out", "['x', 'y']"), "");
    assert_eq!(warnings("inout", "['y', 'y']"), "");
    let crossed = warnings("out", "['y', 'x']");
    let message = "k.toml:4:10: `y` is an output, but it goes in slot 0, which the code only reads";
    assert!(crossed.starts_with(message), "{crossed}");
}
