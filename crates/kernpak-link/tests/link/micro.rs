//! Scanning and splicing PTX, and linking SPIR-V through a shim. The conformance suite checks the results on devices.

use kernpak_link::micro::{
    Direction, Form, Fragment, Interface, Language, Microkernel, Parameter, Protocol, Source, fuse, markers,
    provider_shim, scan, shim,
};
use kernpak_package::DType;

use crate::{text, tool};

/// `bump(t: inout tile f32[64], by: i32)`.
fn interface(step: i64) -> Interface {
    let (mut protocol, mut tile) =
        (Protocol::new("bump", 1), Parameter::new("t", Direction::InOut, Form::Tile, Some(DType::F32)));
    tile.shape.push("64".parse().unwrap());
    protocol.params = vec![tile, Parameter::new("by", Direction::In, Form::Scalar, Some(DType::I32))];
    Interface::new(protocol, [].into(), &[].into(), [("step".into(), step)].into(), 32).unwrap()
}

const MICRO: &str = ".version 8.0\n.target sm_80\n.address_size 64
.file 1 \"micro.cu\"
.const .b32 table[2] = {1, 2};
.global .b32 unused;
.extern .shared .align 16 .b8 dynamic[];
.func helper() { ret; }
.visible .func (.param .align 4 .b8 out[8]) bump(.param .b32 t0, .param .b32 t1, .param .b32 by) {
  .reg .pred %p<2>; .reg .f32 %f<3>; .reg .b32 %r<3>; .reg .b64 %rd<2>;
  .shared .align 4 .b8 staged[128];
  .loc 1 2 3
  ld.param.f32 %f1, [t0]; ld.param.f32 %f2, [t1]; ld.param.s32 %rd1, [by];
  st.param.v2.f32 [out+0], {%f1, %f2};
  setp.lt.s64 %p1, %rd1, 0;
  @%p1 ret;
$L__BB0_1:
  ld.const.b32 %r1, [table+4]; st.shared.b32 [staged], %r1; st.shared.b32 [dynamic], %r1;
  bar.sync 2; bar.warp.sync -1;
  call helper;
  @%p1 bra $L__BB0_1;
  st.param.f32 [out+4], 0f3F800000;
  ret;
}";

fn host(calls: &[(&str, &Interface)]) -> String {
    let (mut imports, mut body) = (std::collections::BTreeSet::new(), String::new());
    for (guard, interface) in calls {
        let symbol = interface.symbol();
        imports.insert(format!(".extern .func (.param .align 4 .b8 r[8]) {symbol}(.param .b32 a, .param .b32 b, .param .b32 c);\n"));
        body += &format!(
            "{{ .param .b32 p0; .param .b32 p1; .param .b32 p2; .param .align 4 .b8 r[8];
  st.param.f32 [p0+0], %f1; st.param.f32 [p1], %f2; st.param.b32 [p2], -1;
  {guard} call.uni (r), {symbol}, (p0, p1, p2);
  ld.param.v2.f32 {{%f1, %f2}}, [r]; }}\n"
        );
    }
    format!(
        ".version 7.0\n.target sm_75\n.address_size 64\n{}.extern .shared .align 16 .b8 dynamic[];\n.global .b32 table;
.entry k() {{ .reg .pred %p<2>; .reg .f32 %f<3>;\n$L__BB0_1:\n{body}ret; }}",
        String::from_iter(imports)
    )
}

fn scanned(interface: Interface, bytes: &[u8], entry: Option<&str>) -> Result<Microkernel, String> {
    let mut microkernel = Microkernel::new(format!("step{}", interface.settings["step"]), interface);
    scan(&mut microkernel, Source::Image { bytes, entry })
        .map(|()| microkernel)
        .map_err(|error| error.to_string())
}

fn fused(host: &[u8], parts: &[(&Microkernel, &[u8])]) -> Result<Vec<u8>, String> {
    let fragments: Vec<_> =
        parts.iter().map(|(microkernel, image)| Fragment::new(microkernel, image).unwrap()).collect();
    fuse(host, &fragments).map_err(|error| error.to_string())
}

fn bump(step: i64) -> Microkernel {
    scanned(interface(step), MICRO.as_bytes(), Some("bump")).unwrap()
}

/// A host, and its microkernel with that one's image.
pub fn spliceable() -> (Vec<u8>, Microkernel, Vec<u8>) {
    (host(&[("", &interface(1)), ("@%p1", &interface(1))]).into(), bump(1), MICRO.into())
}

#[test]
fn scanning_finds_what_the_code_shows() {
    let found = bump(1).requirements;
    assert_eq!((found.registers, found.barriers, found.systolic), (2, 3, false));
    let with = |old, new| scanned(interface(1), MICRO.replace(old, new).as_bytes(), Some("bump"));
    assert!(
        with("call helper;", "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {a, b}, {c}, {d}, {a, b};")
            .unwrap()
            .requirements
            .systolic
    );
    assert_eq!(with("{ ret; }", "{ barrier.sync %r1; ret; }").unwrap().requirements.barriers, 16);
    for (old, new, problem) in [
        (
            ".b32 by)",
            ".b64 by)",
            "`bump` takes and gives 4 values of 24 bytes in all, but its arguments make 4 values of 20 bytes in all",
        ),
        (
            "ld.param.s32 %rd1, [by]",
            "mov.u64 %rd1, by",
            "cannot keep its arguments in registers, because of `mov.u64 %rd1 , by`",
        ),
        ("[out+4]", "[out+8]", "cannot keep its arguments in registers"),
        ("call helper", "call bump", "calls itself"),
        (" bump(", " other(", "does not define the function `bump`"),
    ] {
        let message = with(old, new).unwrap_err();
        assert!(message.contains(problem), "{message}");
    }
}

#[test]
fn every_call_of_every_microkernel_is_replaced() {
    let (one, two) = (bump(1), bump(2));
    let host = host(&[("", &one.interface), ("@!%p1", &two.interface), ("", &one.interface)]);
    assert_eq!(markers(host.as_bytes()).unwrap().len(), 2);
    let ptx = text(fused(host.as_bytes(), &[(&two, MICRO.as_bytes()), (&one, MICRO.as_bytes())]).unwrap());
    let (count, own) = (|part: &str| ptx.matches(part).count(), one.interface.symbol());
    assert!(
        ptx.starts_with(".version 8.0\n.target sm_80\n") && markers(ptx.as_bytes()).unwrap().is_empty(),
        "{ptx}"
    );
    assert_eq!([".param", ".loc", "unused", "@%p1 bra $kernpak_end;"].map(count), [0, 0, 0, 1], "{ptx}");
    // An early return skips the rest of its own copy, and the host keeps its own names.
    assert_eq!(
        ["@%micro_p1 bra $kernpak_end;", "$kernpak_end:", "\n$L__BB0_1:", ".b32 table;"].map(count),
        [3, 3, 1, 1]
    );
    // Both of its calls share one variable, and all share the dynamic one.
    assert_eq!(
        [&*format!("{own}$staged[128]"), &format!("[{own}$staged]"), "dynamic[]"].map(count),
        [1, 2, 1]
    );
    assert_eq!(
        [&*format!(".func {own}$helper"), &format!("call {own}$helper"), "cvt.s64.s32"].map(count),
        [1, 2, 3]
    );
    assert_eq!(
        kernpak_image::read(ptx.as_bytes()).unwrap()[0].images[0].entries[0].entry.needs.shared_bytes,
        256
    );
}

/// The text of `host` with `micro` spliced in.
fn spliced(host: &str, micro: &str) -> Result<String, String> {
    let microkernel = scanned(interface(1), micro.as_bytes(), Some("bump"))?;
    fused(host.as_bytes(), &[(&microkernel, micro.as_bytes())]).map(text)
}

#[test]
fn ptx_that_no_compiler_writes_is_spliced_too() {
    let (plain, own) = (host(&[("", &interface(1))]), interface(1).symbol());
    for (old, new, wanted) in [
        (
            "table[2] = {1, 2}",
            "first[2] = {1, 2}, table[2]",
            format!("{own}$first[2] = {{1, 2}}, {own}$table[2]"),
        ),
        ("staged[128]", "first[4], staged[128]", format!("{own}$first[4], {own}$staged[128]")),
        ("[out+4]", "[out+0x4]", "mov.b32 %kernpak_r_1, 0f3F800000".into()),
        ("call helper;", ".reg .b32 %pm; mov.u32 %pm, %pm0;", "mov.u32 %micro_pm, %pm0;".into()),
        ("call helper;", ".reg .b32 %pm<2>; mov.u32 %pm1, %pm2;", "mov.u32 %micro_pm1, %pm2;".into()),
    ] {
        let ptx = spliced(&plain, &MICRO.replace(old, new)).unwrap();
        assert!(ptx.contains(&wanted), "{ptx}");
    }
}

#[test]
fn what_both_sides_declare_suits_both() {
    let plain = host(&[("", &interface(1))]);
    for (theirs, kept) in [(4, 16), (1024, 1024)] {
        let ptx = spliced(&plain, &MICRO.replace(".align 16", &format!(".align {theirs}"))).unwrap();
        assert!(
            ptx.contains(&format!(".align {kept} .b8 dynamic[]")) && ptx.matches("dynamic[]").count() == 1
        );
    }
    let micro = MICRO
        .replace("table[2] = {1, 2}", "kernpak_constant_1_N = 7")
        .replace("table+4", "kernpak_constant_1_N");
    let with =
        |value| plain.replace(".global .b32 table", &format!(".const .b32 kernpak_constant_1_N = {value}"));
    assert_eq!(spliced(&with(7), &micro).unwrap().matches("_N = 7").count(), 1);
    assert!(spliced(&with(5), &micro).unwrap_err().contains("different types or defaults"));
}

#[test]
fn the_copies_of_a_microkernel_have_a_limit() {
    let (interface, padded) = (interface(1), format!("/*{}*/ call helper;", " ".repeat(1 << 20)));
    let message =
        spliced(&host(&[("", &interface); 300]), &MICRO.replace("call helper;", &padded)).unwrap_err();
    assert!(message.ends_with("pass the limit of 268435456 bytes of copies"), "{message}");
}

#[test]
fn declared_requirements_bind_the_host() {
    let plain = host(&[("", &interface(1))]);
    for (host, registers, barriers, problem) in [
        (plain.replace("k()", "k() .maxnreg 24"), 25, 0, "25 registers, but the host may have only 24"),
        (plain.clone(), 256, 0, "256 registers, but the host may have only 255"),
        (plain.clone(), 0, 17, "17 barriers, but the host may have only 16"),
    ] {
        let mut microkernel = bump(1);
        (microkernel.requirements.registers, microkernel.requirements.barriers) = (registers, barriers);
        let message = fused(host.as_bytes(), &[(&microkernel, MICRO.as_bytes())]).unwrap_err();
        assert_eq!(message, format!("microkernel `step1` needs {problem}"));
    }
}

#[test]
fn code_for_another_interface_is_told_apart_from_code_with_no_shim() {
    let other = MICRO.replace("bump", &interface(2).symbol());
    assert!(
        scanned(interface(1), other.as_bytes(), None).unwrap_err().ends_with("this one has other settings")
    );
    assert!(scanned(interface(1), MICRO.as_bytes(), None).unwrap_err().ends_with("as the `entry`"));
    let message = scanned(interface(2), &linkable("").2, None).unwrap_err();
    assert!(message.ends_with("this one has other settings"), "{message}");
}

#[test]
fn a_host_that_does_not_suit_is_refused_with_the_cause() {
    let (one, two) = (bump(1), bump(2));
    let (plain, symbol) = (host(&[("", &one.interface)]), one.interface.symbol());
    let mut other = interface(1);
    other.protocol.name = "lump".into();
    let refusal = |host: &str, microkernels: &[&Microkernel]| {
        let parts: Vec<_> = microkernels.iter().map(|microkernel| (*microkernel, MICRO.as_bytes())).collect();
        fused(host.as_bytes(), &parts).unwrap_err()
    };
    for (host, given, problem) in [
        (host(&[]), &[&one][..], "the host has no marker"),
        (plain.clone(), &[&two], ", it has other settings"),
        (host(&[("", &other)]), &[&one], ", it is of another protocol, bump v1"),
        (plain.clone(), &[], "for which no microkernel is given"),
        (plain.replace("(p0, p1, p2)", "(p0, p1)"), &[&one], "with other arguments than it takes"),
        (plain.replace("ret;", &format!("mov.u64 %rd, {symbol}; ret;")), &[&one], "must only call"),
        (plain.replace("st.param.b32 [p2], -1", "mov.u64 %rd, p2"), &[&one], "must only call"),
        (
            plain.replace("sm_75", "sm_75a"),
            &[&one],
            "no device runs both the host's sm_75a and the microkernel's sm_80",
        ),
        (
            plain.replace("k()", "k() .reqntid 48"),
            &[&one],
            "needs whole subgroups of 32 along x alone, but `k` has a block of [48, 1, 1]",
        ),
    ] {
        let message = refusal(&host, given);
        assert!(message.contains(problem), "{message}");
    }
    assert!(Fragment::new(&one, b"other").is_err());
}

fn glsl(source: &str, flags: &str) -> Vec<u8> {
    tool(
        &format!("glslangValidator --target-env vulkan1.1 -S comp {flags}in -o out"),
        format!("#version 450\n{source}").as_bytes(),
    )
}

/// A host, and its microkernel with that one's image.
pub fn linkable(flags: &str) -> (Vec<u8>, Microkernel, Vec<u8>) {
    let body = "shared float staged[32];
        micro_function { if (by < 0) return; staged[micro_lane] = t.x[1]; barrier(); t.x[0] += staged[by] + micro_step; }";
    let image = glsl(&(provider_shim(&interface(1), Language::Glsl).unwrap() + body), flags);
    let microkernel = scanned(interface(1), &image, None).unwrap();
    let main = "layout(local_size_x = 32) in; layout(binding = 0) buffer B { float x[]; };
        void main() { f_t_type t = f_t_type(float[2](x[0], x[1])); f(t, 1); g(t, 2); x[f_t_coordinate0(f_lane, 0)] = t.x[0]; }";
    (
        glsl(&(shim(&[("f", &microkernel), ("g", &microkernel)], Language::Glsl).unwrap() + main), flags),
        microkernel,
        image,
    )
}

#[test]
fn a_shader_is_valid_only_once_it_is_fused_with_or_without_its_names() {
    for flags in ["", "-g0 ", "-g "] {
        let (host, microkernel, image) = linkable(flags);
        assert_eq!((microkernel.requirements.barriers, microkernel.code[0].entry.subgroup_size), (1, None));
        assert_eq!(markers(&host).unwrap(), [microkernel.interface.symbol()]);
        let module = fused(&host, &[(&microkernel, &image)]).unwrap();
        tool("spirv-val --target-env vulkan1.1 in", &module);
        let read = kernpak_image::read(&module).unwrap().remove(0).images.remove(0);
        let needs = &read.entries[0].entry.needs;
        assert_eq!(
            (read.entries.len(), read.imports.len(), needs.features.len(), needs.shared_bytes),
            (1, 0, 0, 128)
        );
        assert!(fused(&module, &[(&microkernel, &image)]).unwrap_err().contains("is fused already"));
        let message = fused(&host, &[(&bump(1), MICRO.as_bytes())]).unwrap_err();
        assert_eq!(message, "microkernel `step1` is sm_80 ptx, which does not go in a vulkan1.1 spirv");
    }
}

#[test]
fn a_fused_shader_keeps_the_subgroup_size_that_its_microkernel_needs() {
    let body = "#extension GL_KHR_shader_subgroup_arithmetic : require\nmicro_function { t.x[0] = subgroupAdd(t.x[1]); }";
    let image = glsl(&(provider_shim(&interface(1), Language::Glsl).unwrap() + body), "");
    let module = fused(&linkable("").0, &[(&scanned(interface(1), &image, None).unwrap(), &image)]).unwrap();
    tool("spirv-val --target-env vulkan1.1 in", &module);
    assert_eq!(kernpak_image::read(&module).unwrap()[0].images[0].entries[0].entry.subgroup_size, Some(32));
}

#[test]
fn a_shim_takes_only_names_and_its_own_language() {
    let refusal = |named: &[(&str, &Microkernel)], language| shim(named, language).unwrap_err().to_string();
    assert_eq!(refusal(&[("a\nb", &bump(1))], Language::Cuda), "`a\\nb` cannot be the name of a function");
    assert_eq!(
        refusal(&[("f", &bump(1)), ("f", &bump(2))], Language::Cuda),
        "two microkernels are called `f`"
    );
    assert!(
        refusal(&[("f", &bump(1)), ("f_step", &bump(2))], Language::Cuda).contains("`f_step` two meanings")
    );
    assert!(refusal(&[("f", &bump(1))], Language::Glsl).starts_with("`step1` is for cuda"));
}
