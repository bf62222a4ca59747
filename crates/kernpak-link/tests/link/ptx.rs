use kernpak_link::specialize_ptx;

use crate::{fixture, text, tool};

fn module(declarations: &str, body: &str) -> String {
    format!(
        ".version 8.0\n.target sm_75\n.address_size 64\n{declarations}\n.entry k() {{\n\
         .reg .pred %p<2>; .reg .b16 %rs<3>; .reg .b32 %r<3>; .reg .b64 %rd<4>; .reg .f32 %f<2>;\n{body}\nret; }}"
    )
}

const WIDE: &str = ".const .align 8 .u64 kernpak_constant_1_C = 0x1122334455fe80ff;";

/// Bodies before and after folding. `C` stands for the constant.
const FORMS: [(&str, &str); 10] = [
    ("ld.const.s8 %rd1, [C];", "mov.b64 %rd1, 0xffffffffffffffff;"),
    ("ld.const.u8 %rs1, [C+1];", "mov.b16 %rs1, 0x80;"),
    ("ld.const.s16 %r1, [C];", "mov.b32 %r1, 0xffff80ff;"),
    ("ld.const.b32 %f1, [C+4];", "mov.f32 %f1, 0f11223344;"),
    (
        "L: @!%p1 ld.const.v2.u32 {%r1, %r2}, [C];",
        "L: @!%p1 mov.b32 %r1, 0x55fe80ff; @!%p1 mov.b32 %r2, 0x11223344;",
    ),
    (
        "{ .reg .b64 t; ld.const.s8 t, [C]; } { .reg .b16 t; ld.const.s8 t, [C]; }",
        "{ .reg .b64 t; mov.b64 t, 0xffffffffffffffff; } { .reg .b16 t; mov.b16 t, 0xffff; }",
    ),
    ("cvta.const.u64 %rd1, C; ld.u8 %rs1, [%rd1+7];", "cvta.const.u64 %rd1, C; mov.b16 %rs1, 0x11;"),
    // The rest must stay.
    ("mov.u64 %rd1, C; @%p1 add.u64 %rd1, %rd1, 4; ld.const.u32 %r1, [%rd1];", ""),
    ("ld.const.u32 %r1, [C+8];", ""),
    ("// ld.const.u32 %r1, [C];", ""),
];

fn form(body: &str) -> String {
    module(WIDE, &body.replace('C', "kernpak_constant_1_C"))
}

#[test]
fn each_form_of_load_folds_or_stays() {
    for (before, after) in FORMS {
        let folded = text(specialize_ptx(form(before).as_bytes(), &[]).unwrap());
        assert_eq!(folded, form(if after.is_empty() { before } else { after }));
    }
}

/// Whether the kernel, without the functions beside it, loads more than its parameters.
fn reads_memory(ptx: &str) -> bool {
    let kernel = ptx.lines().skip_while(|line| !line.contains(".entry"));
    kernel
        .take_while(|&line| line != "}")
        .any(|line| line.trim().starts_with("ld.") && !line.contains("ld.param"))
}

#[test]
fn values_reach_loads_and_initializers() {
    let values = [(1, 1), (1, -2_i64 as u64), (2, 2.5_f32.to_bits().into()), (4, 7), (99, 1)];
    let ptx = text(specialize_ptx(&fixture("cuda/spec.ptx"), &values).unwrap());
    for piece in
        ["1_C1 = 0xfffffffe;", "2_C2 = 0f40200000;", "3_C3 = 9;", "4_C4 = 0x1;", ", 0f40200000;", ", 0x9;"]
    {
        assert!(ptx.contains(piece), "no `{piece}` in {ptx}");
    }
    assert!(!reads_memory(&ptx), "{ptx}");
}

#[test]
fn every_type_folds_at_its_default_in_release_and_debug_builds() {
    for name in ["cuda/types.ptx", "cuda/types.debug.ptx"] {
        let ptx = text(specialize_ptx(&fixture(name), &[]).unwrap());
        assert!(reads_memory(&text(fixture(name))) && !reads_memory(&ptx), "{ptx}");
        for piece in [", 0xc8;", "ee6b2800;", ", 0xfffffffffffffff7;", ", 0dBFD0000000000000;"] {
            assert!(ptx.contains(piece), "no `{piece}` in {ptx}");
        }
    }
}

#[test]
fn the_reader_lists_constants_with_their_types() {
    let compilations = kernpak_image::read(&fixture("cuda/types.ptx")).unwrap();
    let entry = &compilations[0].images[0].entries[0];
    let listed = entry.entry.spec_constants.iter();
    let listed: Vec<_> =
        listed.map(|c| format!("{} {} {}", c.id, c.name.as_ref().unwrap(), c.dtype)).collect();
    assert_eq!(
        listed.join(", "),
        "0 SLOW bool, 1 I8 i8, 2 U8 u8, 3 I16 i16, 4 U16 u16, 5 I32 i32, 6 U32 u32, 7 I64 i64, 8 U64 u64, \
         9 F32 f32, 10 F64 f64, 11 UNUSED i32"
    );
    assert_eq!(entry.effects, kernpak_package::Effects::Arguments);
}

#[test]
fn an_external_constant_folds_only_when_set() {
    let ptx =
        module(".extern .const .u32 kernpak_constant_1_C;", "ld.const.u32 %r1, [kernpak_constant_1_C];");
    assert_eq!(text(specialize_ptx(ptx.as_bytes(), &[]).unwrap()), ptx);
    let wanted = module(".extern .const .u32 kernpak_constant_1_C;", "mov.b32 %r1, 0x5;");
    assert_eq!(text(specialize_ptx(ptx.as_bytes(), &[(1, 5)]).unwrap()), wanted);
}

#[test]
fn bad_values_and_declarations_are_named() {
    for (declaration, message) in [
        (".const .u8 kernpak_constant_1_C;", "constant 1 (`C`) is i8, which cannot hold the bits 0x100"),
        (".const .b8 kernpak_constant_1_C[4];", "`kernpak_constant_1_C` of another type"),
        (".const .u32 kernpak_constant_C;", "with a decimal id"),
        (".const .u64 kernpak_constant_1_C = generic(x);", "wanted one number"),
        (".const .u32 kernpak_constant_1_A, kernpak_constant_1_B;", "one constant for each id"),
    ] {
        let error = specialize_ptx(module(declaration, "").as_bytes(), &[(1, 256)]).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn machine_code_has_no_constant_load_and_no_dead_branch() {
    let is_missing = |name: &&str| std::process::Command::new(name).arg("--version").output().is_err();
    if let Some(name) = ["ptxas", "cuobjdump", "nvdisasm"].into_iter().find(is_missing) {
        // This goes past the test runner's capture.
        let line = format!("skipped the machine code of folded constants, since there is no {name}\n");
        return std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes()).unwrap();
    }
    let sass = |ptx: &[u8]| text(tool("cuobjdump -sass in", &tool("ptxas -arch=sm_80 in -o out", ptx)));
    for name in ["cuda/types.ptx", "cuda/types.debug.ptx"] {
        // Bank 3 holds a module's constants, and the branch holds the only atomic.
        let facts = |ptx: &[u8]| {
            let code = sass(ptx);
            let kernel = code.split("Function : ").find(|code| code.starts_with("types")).unwrap();
            (kernel.contains("c[0x3]"), ["RED.", "ATOM", "CALL"].iter().any(|op| kernel.contains(op)))
        };
        let ptx = fixture(name);
        assert!(facts(&ptx).1 && (facts(&ptx).0 || name.contains("debug")), "{name}");
        assert_eq!(facts(&specialize_ptx(&ptx, &[(1, 5), (10, 1 << 62)]).unwrap()), (false, false), "{name}");
        assert_eq!(facts(&specialize_ptx(&ptx, &[(0, 1)]).unwrap()), (false, true), "{name}");
    }
    for (body, _) in FORMS {
        assert!(sass(&specialize_ptx(form(body).as_bytes(), &[(1, u64::MAX)]).unwrap()).contains("EXIT"));
    }
}
