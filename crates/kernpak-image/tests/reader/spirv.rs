//! What is read from valid SPIR-V.

use kernpak_image::{EntryPoint, specialize};
use kernpak_package::{DType, Effects, Place, SpecConstant, Version};

use crate::{fixture, image, kernel, only, types};

pub fn module(name: &str) -> Vec<u8> {
    fixture(&format!("spirv/{name}.spv"))
}

fn main_of(name: &str) -> EntryPoint {
    only(image(&module(name)).entries)
}

fn slots(kernel: &EntryPoint) -> Vec<String> {
    let slots = kernel.slots.iter().map(|slot| {
        let place = match slot.place {
            Place::Storage { set, binding, min_bytes } => format!("storage {set}.{binding} min {min_bytes}"),
            Place::Uniform { set, binding, offset } => format!("uniform {set}.{binding}+{offset}"),
            Place::Push { offset } => format!("push {offset}"),
            other => format!("{other:?}"),
        };
        format!("{}: {} @ {place}", slot.name.as_deref().unwrap_or("_"), slot.ty)
    });
    slots.collect()
}

#[test]
fn slots_are_buffers_then_uniform_members_then_push_constants() {
    let main = main_of("blocks");
    let expected = [
        "x: in f32* @ storage 0.0 min 0",
        "w: in f32* @ storage 0.1 min 0",
        "words: inout void* @ storage 0.2 min 0",
        "spare: in i32* @ storage 0.3 min 64",
        "Counted: inout void* @ storage 0.4 min 4",
        "result: out f32* @ storage 1.1 min 0",
        "size.x: i32 @ uniform 1.0+0",
        "size.y: i32 @ uniform 1.0+4",
        "size.z: i32 @ uniform 1.0+8",
        "dims[0]: u32 @ uniform 1.0+16",
        "dims[1]: u32 @ uniform 1.0+32",
        "light.at.x: f32 @ uniform 1.0+48",
        "light.at.y: f32 @ uniform 1.0+52",
        "light.power: f32 @ uniform 1.0+56",
        "turn[0].x: f32 @ uniform 1.0+64",
        "turn[1].x: f32 @ uniform 1.0+68",
        "turn[0].y: f32 @ uniform 1.0+80",
        "turn[1].y: f32 @ uniform 1.0+84",
        "table: struct[320] @ uniform 1.0+96",
        "shape.n: u32 @ uniform 1.0+416",
        "scale: f32 @ push 16",
        "push.n: u32 @ push 20",
    ];
    assert_eq!(slots(&main), expected);
    assert_eq!((main.writes, main.effects), (vec![2, 4, 5], Effects::Arguments));
    assert_eq!((main.entry.block, main.entry.needs.shared_bytes), (Some([8, 4, 1]), 160));
    assert!(main.entry.needs.features.is_empty());
}

#[test]
fn version_debug_information_and_byte_order_change_no_slot() {
    let plain = main_of("blocks");
    assert_eq!(main_of("blocks.debug").slots, plain.slots);

    let stripped = main_of("blocks.stripped");
    let mut unnamed = plain.slots.clone();
    unnamed.iter_mut().for_each(|slot| slot.name = None);
    assert_eq!((stripped.slots, stripped.entry.block), (unnamed, plain.entry.block));

    let swapped: Vec<u8> = module("blocks").chunks(4).flat_map(|word| word.iter().rev().copied()).collect();
    assert_eq!(image(&swapped).entries, [plain]);
    assert_eq!(image(&swapped).bytes, swapped);
    assert_eq!(specialize(&swapped, "main", &[]), specialize(&module("blocks"), "main", &[]));
}

#[test]
fn the_target_is_the_first_vulkan_that_takes_the_version() {
    for (minor, vulkan) in (0..).zip(["1.0", "1.1", "1.1", "1.1", "1.2", "1.2", "1.3"]) {
        let mut bytes = module("blocks");
        bytes[5] = minor;
        let image = image(&bytes);
        assert_eq!(image.target.to_string(), format!("vulkan{vulkan}"));
        assert_eq!(image.entries[0].entry.needs.isa, Some(Version::new(1, minor.into())));
    }
}

#[test]
fn each_of_several_entry_points_has_what_it_uses() {
    let image = image(&module("entries"));
    let (scale, count) = (kernel(&image, "scale"), kernel(&image, "count"));
    let expected = [
        "input: in f32* @ storage 0.0 min 0",
        "output: inout f32* @ storage 0.1 min 0",
        "gain: f32 @ uniform 1.0+0",
        "size.x: u32 @ uniform 1.0+8",
        "size.y: u32 @ uniform 1.0+12",
    ];
    assert_eq!(slots(scale), expected);
    assert_eq!(
        slots(count),
        [
            "output: in f32* @ storage 0.1 min 0",
            "total: inout u32* @ storage 0.2 min 4",
            "step: u32 @ uniform 1.1+0"
        ]
    );
    assert_eq!((scale.entry.block, scale.entry.needs.shared_bytes), (Some([64, 1, 1]), 256));
    assert_eq!((count.entry.block, count.entry.needs.shared_bytes), (Some([2, 3, 4]), 0));
    let refused = only(image.refused);
    assert_eq!((&*refused.name, &*refused.reason), ("shade", "its stage is Fragment, not compute"));
}

#[test]
fn slang_output_reads_as_its_source() {
    let blend = main_of("mixed");
    let slots = slots(&blend);
    let expected = [
        "source: in f32* @ storage 0.0 min 0",
        "bins: inout u32* @ storage 0.1 min 0",
        "weights[0]: f32 @ uniform 0.2+0",
        "weights[1]: f32 @ uniform 0.2+16",
        "turn[0].x: f32 @ uniform 0.2+32",
    ];
    assert_eq!(slots[..5], expected);
    assert_eq!(slots[10..], ["x: in f32* @ push 0", "y: inout f32* @ push 8", "n: u32 @ push 16"]);
    assert_eq!((blend.writes, blend.effects), (vec![1, 11], Effects::Arguments));
}

#[test]
fn device_addresses_are_traced_through_locals_calls_and_arithmetic() {
    let main = main_of("addresses");
    let expected = [
        "x: in f32* @ push 0",
        "y: inout f32* @ push 8",
        "words: inout u32* @ push 16",
        "sink: out i32* @ push 24",
        "pair[0]: f32* @ push 32",
        "pair[1]: f32* @ push 40",
        "table: in void* @ push 48",
    ];
    assert_eq!(slots(&main), expected);
    assert_eq!((main.writes, main.effects), (vec![1, 2, 3], Effects::Arguments));
}

#[test]
fn an_address_loaded_from_memory_may_point_anywhere() {
    let main = main_of("addresses.chase");
    assert_eq!(types(&main), "f32*, inout f32*, inout u32*, out i32*, f32*, f32*, in void*");
    assert_eq!(main.effects, Effects::Any);
}

#[test]
fn a_store_to_one_of_two_buffers_proves_nothing_of_either() {
    let main = main_of("unusual");
    assert_eq!(
        slots(&main),
        ["_: u32* @ storage 3.0 min 4", "_: u32* @ storage 3.1 min 4", "_: in u32* @ storage 3.2 min 4"]
    );
    assert_eq!(main.writes, []);
}

#[test]
fn features_include_those_that_no_capability_names() {
    let expected = "AtomicFloat32AddEXT AtomicFloat32MinMaxEXT Float16 Float64 GroupNonUniform \
        GroupNonUniformArithmetic Int64 Int64Atomics SPV_EXT_shader_atomic_float_add \
        SPV_EXT_shader_atomic_float_min_max StorageBuffer16BitAccess VulkanMemoryModel maintenance4 \
        scalarBlockLayout shaderBufferFloat32AtomicAdd shaderBufferInt64Atomics \
        shaderSharedFloat32AtomicMinMax shaderSharedFloat64Atomics shaderSubgroupExtendedTypes \
        shaderZeroInitializeWorkgroupMemory";
    assert_eq!(Vec::from_iter(main_of("features").entry.needs.features).join(" "), expected);
}

#[test]
fn resources_other_than_buffers_are_refused_by_name() {
    for (name, reason) in [
        ("picture", "it uses `canvas` (set 1, binding 2), which is an image, not a buffer"),
        (
            "picture.array",
            "it uses `banks` (set 0, binding 5), which is an array of descriptors, not a single buffer",
        ),
    ] {
        let image = image(&module(name));
        assert_eq!(image.entries, []);
        assert_eq!(only(image.refused).reason, reason);
    }
}

#[test]
fn needs_leave_out_what_constants_size() {
    let main = main_of("constants");
    assert_eq!(slots(&main), ["Data: inout void* @ storage 0.0 min 4", "taps: struct[16] @ push 0"]);
    assert_eq!((main.entry.block, main.entry.block_ids), (Some([64, 2, 1]), [Some(0), None, None]));
    assert_eq!(main.entry.needs.shared_bytes, 12);
    let named = |id, name: &str, dtype| SpecConstant::new(id, Some(name.into()), dtype);
    let expected = [
        SpecConstant::new(0, None, DType::U32),
        named(3, "ROWS", DType::I32),
        named(4, "PAD", DType::Bool),
        named(7, "GAIN", DType::F32),
    ];
    assert_eq!(main.entry.spec_constants, expected);
}

#[test]
fn specializing_gives_the_final_sizes() {
    let sizes = |name, constants: &[(u32, u64)]| {
        let specialized = specialize(&module(name), "main", constants).unwrap();
        assert!(specialized.words.iter().flat_map(|word| word.to_le_bytes()).eq(module(name)));
        (specialized.block, specialized.shared_bytes)
    };
    assert_eq!(sizes("constants", &[]), ([64, 2, 1], 64 * 4 * 4 + 12));
    assert_eq!(sizes("constants", &[(0, 32), (3, 5), (4, 1), (99, 1)]), ([32, 2, 1], 32 * 9 * 4 + 12));
    assert_eq!(sizes("unusual", &[(9, 16)]), ([16, 32, 1], 0));
}

#[test]
fn specializing_refuses_what_no_driver_should_see() {
    let error = |name, entry, constants: &[(u32, u64)]| {
        specialize(&module(name), entry, constants).unwrap_err().to_string()
    };
    assert_eq!(
        error("constants", "main", &[(0, 0)]),
        "cannot specialize `main`: its work-group size in x is 0 or undefined"
    );
    assert_eq!(
        error("constants", "main", &[(3, u64::from(-1_i32 as u32)), (4, 1)]),
        "cannot specialize `main`: the array length `ROWS` is -1, and must be at least 1"
    );
    assert_eq!(
        error("entries", "shade", &[]),
        "the module has no compute entry point `shade`; it has [scale, count]"
    );
    assert_eq!(
        error("import", "main", &[]),
        "cannot specialize `main`: the module imports `helper`, so it needs a link first"
    );
    assert_eq!(image(&module("import")).imports, ["helper"]);
}
