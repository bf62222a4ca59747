//! The PTX scanner.

use kernpak_package::{Effects, Version};

use crate::{error, image, kernel, only, sample, types};

const HEAD: &str = ".version 8.0\n.target sm_90a, debug\n.address_size 64\n";

pub const UNUSUAL: &str = "\u{feff}/* .entry no() {} */ // .version 1.0\r
.version 8.6\r
.target sm_100f\r
.address_size 64\r
.file 1 \"a // {.cu\", 0, 0\r
.extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);
.extern .func later();
.extern .func missing() .noreturn;
.extern .shared .align 16 .b8 dynamic[];
.shared .align 16 .v4 .f32 common[2][0x10], idle[64];
.func later() { st.shared::cta.u32 [common], 0; ret; }
.visible .entry all(.param .f64 a, .param .b32 b, .param .s16 c, .param .u64 .ptr.global.align 16 d,
                    .param .align 4 .b8 e[12], .param .u64 .ptr .shared f)
.reqntid 32, 2 .reqnctapercluster 4 .pragma \"nounroll\";
{
  .loc 1 2 3
  .shared .u16 own[5];
  .shared .u16 unused[500];
L0: @!%p1 ld.shared.u16 %rs1, [own+2];
  mov.u32 %r1, dynamic;
  { call later; }
}
.entry bare .maxntid 8, 4, 2 { ret; }
.entry textured(.param .texref picture) { ret; }
.section .debug_str { .b8 0 }
\0\0";

#[test]
fn nvcc_output_gives_kernels_and_widths() {
    let image = image(&sample("kernels.ptx"));
    assert_eq!((image.target.to_string(), image.entries.len()), ("sm_75".into(), 5));
    let saxpy = kernel(&image, "saxpy");
    assert_eq!(types(saxpy), "f32, integer[8], integer[8], integer[4]");
    assert_eq!((saxpy.entry.max_threads, saxpy.entry.needs.isa), (Some(256), Some(Version::new(9, 0))));
    // `saxpy` counts its launches in a global; `blur` only reads constants.
    assert_eq!((saxpy.effects, kernel(&image, "blur").effects), (Effects::Any, Effects::Arguments));
    assert_eq!(kernel(&image, "reverse").entry.needs.shared_bytes, 0);
}

#[test]
fn unusual_but_valid_text_is_read() {
    let image = image(UNUSUAL.as_bytes());
    assert_eq!((image.target.to_string(), &image.bytes[..]), ("sm_100f".into(), UNUSUAL.as_bytes()));
    assert_eq!(image.imports, ["missing"]);
    let (all, bare) = (kernel(&image, "all"), kernel(&image, "bare"));
    assert_eq!(types(all), "f64, unknown[4], integer[2], void*, struct[12], integer[8]");
    assert_eq!((all.entry.block, all.entry.cluster), (Some([32, 2, 1]), Some([4, 1, 1])));
    assert_eq!(all.entry.needs.shared_bytes, 512 + 10);
    assert_eq!((bare.entry.max_threads, bare.entry.needs.shared_bytes, bare.slots.len()), (Some(64), 0, 0));
    assert_eq!(only(image.refused).reason, "its parameter `picture` is a texture, sampler or surface");
}

#[test]
fn each_version_needs_its_driver() {
    let pairs = [
        ("6.3", "10.0"),
        ("7.8", "11.8"),
        ("8.5", "12.5"),
        ("8.6", "12.7"),
        ("8.8", "12.9"),
        ("9.4", "13.4"),
    ];
    for (isa, driver) in pairs {
        let text = format!(".version {isa} .target sm_70 .entry k {{}}");
        assert_eq!(only(image(text.as_bytes()).entries).entry.needs.driver, driver.parse().ok());
    }
}

#[test]
fn errors_give_the_line() {
    for (body, message) in [
        (".entry k() {\n ret;", "at byte 70: found the end of the text on line 5, wanted `}`"),
        (".entry k(.param .q32 a) {}", "at byte 73: found `a` on line 4, wanted a type such as `.u32`"),
        (".entry k() .reqntid 0 {}", "at byte 72: found `0` on line 4, wanted a size of at least 1"),
        (".entry k {}\n.entry k {}", "at byte 73: found a second definition of `k` on line 5, wanted one"),
        ("/* open", "at byte 52: found a comment that never ends on line 4, wanted `*/`"),
        ("ret;", "at byte 52: found `ret` on line 4, wanted a directive such as `.entry`"),
    ] {
        assert_eq!(error(format!("{HEAD}{body}").as_bytes()), format!("malformed PTX {message}"));
    }
    assert_eq!(
        error(HEAD.replace("64", "32").as_bytes()),
        "unsupported PTX: found 32-bit addresses, wanted 64-bit ones"
    );
}

#[test]
fn a_global_that_is_only_ever_loaded_is_a_constant() {
    let effects = |rest: &str| {
        let reader = "mov.u64 %rd1, g; cvta.global.u64 %rd2, %rd1; add.s64 %rd3, %rd2, %rd9; ld.u32 %r1, [%rd3]; \
                      add.s64 %rd4, %rd8, %rd9; st.global.u32 [%rd4], %r1;";
        kernel(&image(format!("{HEAD}.entry k {{ {reader} }} .global .u32 g[2] {rest}").as_bytes()), "k")
            .effects
    };
    assert_eq!(effects("= {1, 2}; .entry other { ld.global.u32 %r1, [g+4]; }"), Effects::Arguments);
    assert_eq!(effects(";"), Effects::Any);
    assert_eq!(effects("= {generic(h), 0};"), Effects::Any);
    for other in [
        ".entry other { st.global.u32 [g+4], 0; }",
        ".entry other { L: @%p1 red.add.u32 [%rd2], 1; mov.u64 %rd1, g; sub.s64 %rd2, %rd1, -4; bra L; }",
        ".entry other { mov.u64 %rd1, g; st.param.b64 [param0], %rd1; }",
        ".entry other { mov.u64 %rd1, g; mov.b64 {%r1, %r2}, %rd1; st.u32 [%rd2], %r2; }",
        ".entry other { mov.u64 %v.x, g; st.v2.u64 [%rd2], %v; }",
        ".func (.reg .u64 out) other() { mov.u64 out, g; ret; }",
        ".const .u64 pointer = generic(g);",
    ] {
        assert_eq!(effects(&format!("= {{1, 2}}; {other}")), Effects::Any, "{other}");
    }
}

#[test]
fn what_the_assembler_would_refuse_is_made_plain() {
    let saved = "\u{feff}// Für\r\n.version 8.0\r\n.target debug, SM90a\r\n.file 1 \"é.cu\"\r\n";
    let plain = "// F??r\r\n.version 8.0\r\n.target debug, sm_90a\r\n.file 1 \"??.cu\"\r\n";
    assert_eq!(kernpak_image::internals::plain_ptx(saved.as_bytes()), plain.as_bytes());
}
