use std::io::Write;

use kernpak_link::{Error, link_spirv};

use crate::{fixture, text, tool};

fn spv(name: &str) -> Vec<u8> {
    fixture(&format!("spirv/{name}.spv"))
}

/// A fixture with each edit made once in its disassembly, assembled for SPIR-V 1.`minor`.
fn edited(name: &str, minor: u32, edits: &[(&str, &str)]) -> Vec<u8> {
    let mut source = match name {
        "use_triple" => text(fixture("spirv/use_triple.spvasm")),
        _ => disassemble(&spv(name)),
    };
    for (old, new) in edits {
        assert!(source.contains(old), "no `{old}` in {source}");
        source = source.replacen(old, new, 1);
    }
    tool(&format!("spirv-as --target-env spv1.{minor} in -o out"), source.as_bytes())
}

fn main_with(edits: &[(&str, &str)]) -> Vec<u8> {
    edited("use_triple", 0, edits)
}

fn disassemble(module: &[u8]) -> String {
    text(tool("spirv-dis --no-indent in", module))
}

/// The disassembly of a link that is valid in `environment`.
fn linked(environment: &str, modules: &[&[u8]]) -> String {
    let module = link_spirv(modules).unwrap();
    tool(&format!("spirv-val --target-env {environment} in"), &module);
    assert_eq!(link_spirv(modules).unwrap(), module);
    disassemble(&module)
}

#[track_caller]
fn refused(modules: &[&[u8]], message: &str) {
    let error = link_spirv(modules).unwrap_err().to_string();
    assert!(error.contains(message), "{error}");
}

#[track_caller]
fn assert_counts(code: &str, counts: &[(&str, usize)]) {
    for &(piece, count) in counts {
        assert_eq!(code.matches(piece).count(), count, "`{piece}` in {code}");
    }
}

fn opcodes(code: &str) -> Vec<&str> {
    let mut opcodes: Vec<_> = code.split_whitespace().filter(|word| word.starts_with("Op")).collect();
    opcodes.retain(|op| !["OpName", "OpSource", "OpModuleProcessed", "OpExtInstImport"].contains(op));
    opcodes.sort_unstable();
    opcodes
}

#[test]
fn a_kernel_and_its_library_link_in_any_order_as_spirv_link_does() {
    let (main, library) = (spv("use_triple"), spv("triple"));
    let mut copy = tempfile::NamedTempFile::new().unwrap();
    copy.write_all(&library).unwrap();
    let reference = disassemble(&tool(&format!("spirv-link in {} -o out", copy.path().display()), &main));
    for modules in [[&main[..], &library], [&library, &main]] {
        let code = linked("vulkan1.0", &modules);
        assert_counts(&code, &[("Linkage", 0), ("OpIMul", 1)]);
        assert_eq!(opcodes(&code), opcodes(&reference));
    }
}

#[test]
fn either_byte_order_gives_the_same_module() {
    let mut swapped = spv("triple");
    swapped.chunks_mut(4).for_each(<[u8]>::reverse);
    let main = spv("use_triple");
    assert_eq!(link_spirv(&[&main, &swapped]).unwrap(), link_spirv(&[&main, &spv("triple")]).unwrap());
}

#[test]
fn a_newer_library_raises_the_version_and_fills_the_interface() {
    let code = linked("vulkan1.2", &[&spv("use_triple"), &spv("rich")]);
    let entry = code.lines().find(|line| line.starts_with("OpEntryPoint")).unwrap();
    // The function, two built-ins, two buffers, a shared and a private variable.
    assert_counts(entry, &[("%", 7)]);
    assert_counts(&code, &[("Version: 1.5", 1), ("BufferBlock", 0), ("BuiltIn GlobalInvocationId", 1)]);
    assert_counts(&code, &[("Float64", 0), ("unused", 0), ("\"seen\"", 1), ("SpecId 5", 1)]);
}

#[test]
fn debug_information_is_dropped_and_old_interfaces_list_only_inputs() {
    let code = linked("vulkan1.0", &[&spv("use_triple"), &spv("rich.debug")]);
    let entry = code.lines().find(|line| line.starts_with("OpEntryPoint")).unwrap();
    assert_counts(entry, &[("%", 3)]);
    assert_counts(&code, &[("Debug", 0), ("OpString", 0), ("OpLine", 0), ("non_semantic", 0)]);
}

#[test]
fn the_kernel_dialect_keeps_its_built_in_imports() {
    let code = linked("opencl2.2", &[&spv("import"), &spv("export")]);
    assert_counts(&code, &[("LinkageAttributes", 1), ("GlobalInvocationId\" Import", 1), ("OpIMul", 1)]);
    refused(&[&spv("import"), &spv("triple")], "Physical64 OpenCL and Logical GLSL450");
}

#[test]
fn a_library_alone_stays_one_and_a_finished_module_is_unchanged() {
    let library = link_spirv(&[&spv("rich")]).unwrap();
    assert_counts(&linked("spv1.5", &[&library]), &[("Export", 3), ("OpTypeForwardPointer", 1)]);
    let whole = link_spirv(&[&spv("use_triple"), &library]).unwrap();
    assert_eq!(link_spirv(&[&whole]).unwrap(), whole);
    assert_eq!(link_spirv(&[]), Err(Error::NoModules));
}

#[test]
fn missing_repeated_and_mistyped_symbols_are_named() {
    let (main, library) = (spv("use_triple"), spv("triple"));
    assert_eq!(link_spirv(&[&main]), Err(Error::Unresolved { symbols: vec!["triple".into()] }));
    refused(&[&main, &library, &spv("rich")], "`triple` is defined twice, in modules 1 and 2");
    refused(
        &[&main_with(&[("\"triple\"", "\"unused\"")]), &spv("rich")],
        "module 0 imports `unused` as fn(i32) -> i32, but module 1 exports it as fn(f64) -> f64",
    );
    refused(&[&main, &main, &library], "modules 0 and 1 clash: both have an entry point `use_triple`");
}

#[test]
fn an_import_that_nothing_reaches_needs_no_export() {
    let main = main_with(&[("OpFunctionCall %int %triple %i", "OpCopyObject %int %i")]);
    assert_counts(&linked("vulkan1.0", &[&main]), &[("Linkage", 0), ("OpFunctionEnd", 1)]);
}

#[test]
fn a_definition_that_may_repeat_yields_to_an_export() {
    let once = edited("triple", 0, &[("Export", "LinkOnceODR"), ("OpIMul", "OpISub")]);
    let main = spv("use_triple");
    assert_counts(&linked("vulkan1.0", &[&main, &once, &once]), &[("OpISub", 1)]);
    assert_counts(&linked("vulkan1.0", &[&main, &once, &spv("triple")]), &[("OpISub", 0), ("OpIMul", 1)]);
}

#[test]
fn variables_link() {
    let main = main_with(&[
        ("OpDecorate %gid", "OpDecorate %last LinkageAttributes \"last\" Import\nOpDecorate %gid"),
        ("%gid = ", "%private = OpTypePointer Private %int\n%last = OpVariable %private Private\n%gid = "),
        ("OpStore", "OpStore %last %sum\nOpStore"),
    ]);
    refused(&[&main, &spv("rich")], "unresolved symbol: no module exports `last`");
    let library = edited(
        "rich",
        5,
        &[("OpDecorate", "OpDecorate %last LinkageAttributes \"last\" Export\nOpDecorate")],
    );
    assert_counts(
        &linked("vulkan1.2", &[&main, &library]),
        &[("OpVariable %_ptr_Private", 1), ("OpStore %last", 2)],
    );
}

#[test]
fn circular_types_match_only_with_the_same_layout() {
    let caller = |offset| {
        main_with(&[
            (
                "OpMemoryModel Logical",
                "OpCapability PhysicalStorageBufferAddresses\nOpMemoryModel PhysicalStorageBuffer64",
            ),
            ("\"triple\"", "\"second\""),
            ("OpDecorate %gid", &format!("OpMemberDecorate %node 1 Offset {offset}\nOpDecorate %gid")),
            ("OpDecorate %gid", "OpMemberDecorate %node 0 Offset 0\nOpDecorate %node Block\nOpDecorate %gid"),
            (
                "%unary = OpTypeFunction %int %int",
                "OpTypeForwardPointer %link PhysicalStorageBuffer\n%node = OpTypeStruct %link %int\n\
                 %link = OpTypePointer PhysicalStorageBuffer %node\n%unary = OpTypeFunction %int %link\n\
                 %head = OpUndef %link",
            ),
            ("OpFunctionParameter %int", "OpFunctionParameter %link"),
            ("%triple %i", "%triple %head"),
        ])
    };
    assert_counts(&linked("vulkan1.2", &[&caller(8), &spv("rich")]), &[("OpTypeForwardPointer", 1)]);
    refused(&[&caller(12), &spv("rich")], "imports `second` as fn(*PhysicalStorageBuffer {");
}

#[test]
fn one_binding_is_shared_only_if_it_is_declared_alike() {
    let library = spv("rich.clash");
    refused(&[&spv("use_triple"), &library], "as set 0, binding 0");
    let main = main_with(&[("OpName %out \"out\"", "OpMemberName %block 0 \"seen\"")]);
    assert_counts(&linked("vulkan1.2", &[&main, &library]), &[("Binding", 1)]);
}

#[test]
fn a_constant_id_has_one_type_and_default() {
    let main = |default| {
        main_with(&[
            ("OpDecorate %gid", "OpDecorate %one SpecId 5\nOpDecorate %gid"),
            ("OpConstant %int 1", default),
        ])
    };
    assert_counts(&linked("vulkan1.2", &[&main("OpSpecConstant %int 3"), &spv("rich")]), &[("SpecId", 1)]);
    refused(&[&main("OpSpecConstant %int 4"), &spv("rich")], "constant 5 defaults to i32 0x4 and to i32 0x3");
}

#[test]
fn a_work_group_size_constant_never_sizes_another_kernel() {
    let sized = |kind: &str| {
        let size = format!(
            "%n = Op{kind} %uint 64\n%u1 = OpConstant %uint 1\n%size = Op{kind}Composite %uint3 %n %u1 %u1"
        );
        main_with(&[
            ("\"use_triple\"", "\"sized\""),
            ("OpDecorate %gid", "OpDecorate %size BuiltIn WorkgroupSize\nOpDecorate %gid"),
            ("%gid = ", &(size + "\n%gid = ")),
        ])
    };
    let (other, library) = (spv("use_triple"), spv("triple"));
    assert_counts(&linked("vulkan1.0", &[&library, &sized("SpecConstant")]), &[("BuiltIn WorkgroupSize", 1)]);
    assert_counts(&linked("vulkan1.0", &[&sized("Constant"), &other, &library]), &[("WorkgroupSize", 0)]);
    refused(&[&sized("SpecConstant"), &other, &library], "of `sized` would also size `use_triple`");
}

#[test]
fn literals_survive_among_ids() {
    let main = main_with(&[
        ("OpCapability Linkage", "OpCapability Linkage\nOpCapability Int64"),
        (
            "OpMemberDecorate %block 0 Offset 0",
            "OpDecorate %g Offset 0\n%g = OpDecorationGroup\nOpGroupMemberDecorate %g %block 0",
        ),
        (
            "%gid = ",
            "%long = OpTypeInt 64 0\n%big = OpConstant %long 9\n%two = OpSpecConstantOp %int IAdd %one %one\n%gid = ",
        ),
        ("%tripled %one", "%tripled %two"),
        (
            "OpStore %at %sum",
            "OpStore %at %sum Volatile|Aligned 4\nOpSelectionMerge %end None\nOpSwitch %big %end 4294967299 %end\n%end = OpLabel",
        ),
    ]);
    let code = linked("vulkan1.0", &[&spv("triple"), &main]);
    assert_counts(
        &code,
        &[("Volatile|Aligned 4", 1), (" 4294967299 ", 1), ("IAdd %int_1 %int_1", 1), ("0 Offset 0", 1)],
    );
}

#[test]
fn what_cannot_be_linked_is_refused() {
    let (main, mut unknown) = (spv("use_triple"), spv("triple"));
    let end = unknown.len();
    unknown.extend(0x0001_fff0_u32.to_le_bytes());
    refused(&[&main, &unknown], &format!("cannot link opcode 65520 at byte {end} of module 1"));
    refused(&[&main, b"text"], "in module 1: malformed SPIR-V");
    let circular = edited("triple", 0, &[("OpIMul %int %int_3", "OpFunctionCall %int %triple_i1_")]);
    refused(&[&main, &circular], "the linked module is not valid");
}
