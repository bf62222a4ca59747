//! What a manifest's keys mean.

use std::sync::mpsc;

use kernpak_package::{Effects, Grid, ImageId};

use crate::*;

pub const SAXPY: &str = r#"name = "ops"
version = "1.0.0"

[kernel.saxpy]
params = ["a: f32", "x: in f32[n]", "y: inout f32[n]"]   # n is bound by the shapes
args = ["a", "x", "y", "n"]       # the binary's slots, in order; each an expression
threads = ["n"]                   # or grid = [...], in work-groups

[[kernel.saxpy.variant]]          # the first that fits wins; a variant overrides the kernel's keys
file = "saxpy4.cu"
entry = "saxpy4"
targets = ["sm_80", "sm_90"]
when = "n % 4 == 0 && aligned(x, 16) && aligned(y, 16)"
block = [256]
threads = ["n / 4"]

[[kernel.saxpy.variant]]
file = "saxpy.fatbin"
block = [256]

[[kernel.saxpy.variant]]
file = "saxpy.comp"               # Vulkan slots are buffers first, then block members
args = ["x", "y", "a", "n"]
"#;

/// The keys of a kernel that uses every kind of binding and launch setting, over `wide.ptx`.
pub const WIDE: &str = r#"file = "wide.ptx"
aliases = ["other \"name\""]
params = ["x: in f16[m, n]"]
args = [
  { tensor_map = "x", tile = [8, "64"], swizzle = 128, l2_promotion = 64, fill_nan = true },
  { raw = "x" }, { scratch = "4 * grid.x", zeroed = true }, "null", -1_000, 2.5e-1, true, "0x10",
]
when = ["m > 0", "n % 8 == 0"]
grid = ["m", 2]
block = 32
shared = "4 * n"
cluster = [2]
cooperative = true
dependent = true
subgroup_size = 32
effects = "any"
distinct = true
"#;

pub fn stocked() -> Folder {
    let folder = Folder::stocked();
    let params = ".param .align 64 .b8 map[128], .param .u64 x, .param .u64 s, .param .u64 p, .param .u32 i, \
                  .param .f32 f, .param .u8 b, .param .u32 h";
    folder.write("wide.ptx", ptx("sm_90", "wide", params));
    folder.write("ops.toml", SAXPY).copy(&sample("nvcc/kernels.size.fatbin"), "saxpy.fatbin");
    folder
}

fn grid(variant: &Variant) -> String {
    match &variant.grid {
        Some(Grid::Threads(axes)) => format!("threads {}", join(axes)),
        Some(Grid::Groups(axes)) => format!("groups {}", join(axes)),
        _ => "none".into(),
    }
}

#[test]
fn variants_inherit_and_override_the_kernels_keys() {
    let package = stocked().pack(&["ops.toml"]);
    assert_eq!((package.name(), package.version()), (Some("ops"), Some("1.0.0")));
    let kernel = package.kernel("saxpy").unwrap();
    assert_eq!(join(&kernel.params), "a: f32, x: in f32[n], y: inout f32[n]");
    assert_eq!(labels(&kernel), "saxpy4, saxpy.fatbin, saxpy.comp");
    let shown = kernel
        .variants
        .iter()
        .map(|v| format!("{} | {} | {} | {}", images(v), args(v), grid(v), join(&v.when)));
    assert_eq!(
        shown.collect::<Vec<_>>(),
        [
            "sm_80 cubin, sm_90 cubin | a, x, y, n | threads n / 4 | n % 4 == 0 && aligned(x, 16) && aligned(y, 16)",
            "sm_80 cubin, sm_90 cubin, sm_100 cubin, sm_75 ptx | a, x, y, n | threads n | ",
            "vulkan1.2 spirv | x, y, a, n | threads n | ",
        ]
    );
}

#[test]
fn the_bytes_depend_on_no_folder_and_no_line_ending() {
    let windows = format!("\u{feff}{}", SAXPY.replace('\n', "\r\n"));
    let there = stocked().write("ops.toml", windows).bytes(&["ops.toml"]);
    assert_eq!(ImageId::of(&there), ImageId::of(&stocked().bytes(&["ops.toml"])));
}

#[test]
fn every_kind_of_binding_and_setting_is_stored() {
    let kernel = stocked().kernel(WIDE);
    assert_eq!(kernel.aliases, ["other \"name\""]);
    let v = &kernel.variants[0];
    assert_eq!(
        args(v),
        "TensorMap(TensorMap { buffer: \"x\", tile: [`8`, `64`], swizzle: 128, l2_promotion: 64, fill_nan: true }), \
         Raw(\"x\"), Scratch(Scratch { bytes: `4 * grid.x`, zeroed: true }), Null, -1000, 2.5e-1, true, 0x10"
    );
    assert_eq!(
        format!("{:?}", (&v.when, &v.grid, &v.block, &v.shared, &v.cluster, v.subgroup_size)),
        "([`m > 0`, `n % 8 == 0`], Some(Groups([`m`, `2`])), Some([`32`]), Some(`4 * n`), Some([`2`]), Some(32))"
    );
    assert_eq!((v.cooperative, v.dependent, v.distinct, v.effects), (true, true, true, Effects::Any));
}

#[test]
fn grid_and_threads_replace_each_other_and_labels_stay_unique() {
    let kernel = stocked().kernel(
        "file = 'kernels.ptx'\nentry = 'blur'\nthreads = 64\nblock = 32\n\
         variant = [{ grid = 2 }, {}, { label = 'kernels' }, { file = 'kernels.sm_80.cubin' }]",
    );
    assert_eq!(join(kernel.variants.iter().map(grid)), "groups 2, threads 64, threads 64, threads 64");
    assert_eq!(labels(&kernel), "kernels.ptx, kernels.ptx#2, kernels, kernels.sm_80");
    assert_eq!(join(&kernel.params), "arg0: integer[8], arg1: integer[8], arg2: integer[4]");
}

#[test]
fn slots_are_bound_by_name_where_they_have_names() {
    let folder = stocked();
    let bound = |keys: &str| args(&folder.kernel(&format!("file = 'saxpy.comp'\n{keys}")).variants[0]);
    assert_eq!(bound("params = ['a: f32', 'x: in f32[n]', 'y: inout f32[n]']"), "x, y, a, n");
    assert_eq!(
        bound("params = ['x: in f32[m]', 'y: inout f32[m]']\nargs = { n = 'm', a = 2 }"),
        "x, y, 2, m"
    );
    assert_eq!(bound("params = ['p: in f32*', 'x: f32*', 'b: f32', 'm: u32']"), "p, x, b, m");
    assert_eq!(
        folder.warnings(&["k.toml"]),
        ["k.toml:1:9: without `args` the parameters go in order, which puts `p` in the slot `x`"]
    );
    let members = "file = 'total.wgsl'\nparams = ['x: in f16[n]', 'totals: out f32[n]']\n\
                   args = { size.x = 'n', 'size.y' = 1, scale = 0.5 }";
    assert_eq!(args(&folder.kernel(members).variants[0]), "x, totals, 0.5, n, 1");
}

#[test]
fn an_entry_point_is_found_by_symbol_or_demangled_name() {
    let folder = stocked();
    folder.write(
        "k.toml",
        "[kernel.'affine<float>']\nfile = 'kernels.ptx'\n[kernel.blur]\nfile = 'kernels.ptx'",
    );
    let entry = |kernel: Kernel| kernel.variants[0].code[0].entry.name.clone();
    let package = folder.pack(&["k.toml"]);
    assert_eq!(entry(package.kernel("affine<float>").unwrap()), "_ZN4demo6affineIfEEvPT_6Affinex");
    assert_eq!(entry(package.kernel("blur").unwrap()), "blur");
    let full = "file = 'kernels.ptx'\nentry = 'demo::affine<__half>(__half *,Affine,long long)'";
    assert_eq!(entry(folder.kernel(full)), "_ZN4demo6affineI6__halfEEvPT_6Affinex");
}

#[test]
fn targets_select_images_and_files_join_their_slots() {
    let folder = stocked();
    let variant = |keys: &str| folder.kernel(&format!("entry = 'saxpy'\n{keys}")).variants.remove(0);
    let selected = variant("file = 'libkernels.so'\ntargets = ['compute_75', '9.0']");
    assert_eq!(images(&selected), "sm_90 cubin, sm_75 ptx");
    let types = |variant: Variant| join(variant.slots.iter().map(|slot| &slot.ty));
    assert_eq!(
        types(variant("file = 'kernels.sm_80.cubin'")),
        "unknown[4], unknown[8], unknown[8], unknown[4]"
    );
    assert_eq!(
        types(variant("file = ['kernels.sm_80.cubin', 'kernels.ptx']")),
        "f32, integer[8], integer[8], integer[4]"
    );
    let declared = variant("file = 'kernels.ptx'\nslots = ['f32', 'x: in f32*', 'y: f32*', 'n: i32']");
    assert_eq!(
        (args(&declared), types(declared)),
        ("arg0, x, y, n".into(), "f32, in f32*, f32*, i32".into())
    );
}

#[test]
fn effects_follow_the_image_unless_they_are_set() {
    let folder = stocked();
    let effects = |keys: &str| folder.kernel(&format!("file = 'kernels.ptx'\n{keys}")).variants[0].effects;
    assert_eq!(effects("entry = 'reverse'"), Effects::Arguments);
    assert_eq!(effects("entry = 'saxpy'"), Effects::Any);
    assert_eq!(effects("entry = 'saxpy'\neffects = 'arguments'"), Effects::Arguments);
}

#[test]
fn each_file_is_read_or_compiled_once() {
    let folder = stocked();
    let text = "[kernel.blur]\nvariant = [{ file = 'kernels.ptx' }, { file = 'triton/../kernels.ptx' }]\n\
                [kernel.a]\nfile = 'total.wgsl'\ntargets = ['vulkan1.1', 'vulkan1.3']\n\
                [kernel.b]\nfile = 'total.wgsl'\ntargets = 'vulkan1.1'";
    let (sender, steps) = mpsc::channel();
    let mut packer = Packer::new();
    packer.jobs(1.try_into().unwrap()).on_progress(move |step| sender.send(step.to_string()).unwrap());
    packer.add_manifest(text, &folder.path("")).unwrap();
    assert_eq!(
        steps.try_iter().map(|step| folder.relative(step)).collect::<Vec<_>>(),
        [
            "compiling total.wgsl for vulkan1.1 with naga",
            "compiled total.wgsl",
            "compiling total.wgsl for vulkan1.3 with naga",
            "compiled total.wgsl",
            "reading kernels.ptx",
        ]
    );
}
