//! `defines`, `include`, `options`, `compiler` and template instances.

use crate::*;

#[test]
fn cuda_takes_defines_includes_and_options_from_any_folder() {
    for compiler in cuda_compilers() {
        let pack = || {
            let folder = Folder::new();
            folder.copy(Path::new("tests/sources/include"), "lib").write(
                "src/k.cpp",
                "#include <index.cuh>\ntemplate <class A, class B> struct Second { using type = B; };\n\
                 static_assert(ON == 1 && HALF == 0.5 && sizeof(TEXT) == 7 && TWICE(EXTRA) == 6, \"\");\n\
                 __global__ void k(T *x) { x[thread_index()] = 0; }\n",
            );
            let kernel = folder.kernel(&format!(
                "file = 'src/k.cpp'\ncompiler = '{compiler}'\ninclude = 'lib'\noptions = '-DEXTRA=3'\n\
                 defines = {{ ON = true, HALF = 0.5, TEXT = '\"$a, `b\"', 'TWICE(x)' = '(2 * x)', \
                 T = 'Second<int, short>::type' }}"
            ));
            assert_eq!(join(&kernel.params), "arg0: i16*", "{compiler}");
            folder.bytes(&["k.toml"])
        };
        assert!(pack() == pack(), "{compiler}");
    }
}

#[test]
fn cuda_defines_keep_line_numbers_and_ndebug_reaches_assert() {
    let folder = Folder::stocked();
    folder
        .write("k.cu", "#include \"include/check.cuh\"\n__global__ void k(T *x) { int idle; check(*x); }\n");
    for compiler in cuda_compilers() {
        let asserts = |more: &str| {
            let keys =
                format!("file = 'k.cu'\ncompiler = '{compiler}'\ndefines = {{ T = 'int', {more} = 1 }}");
            let packer = folder.manifest(&keys).packer(&["k.toml"]);
            assert!(packer.warnings()[0].contains("k.cu(2): warning"), "{:?}", packer.warnings());
            String::from_utf8_lossy(&packer.to_bytes().unwrap()).contains("__assertfail")
        };
        assert_eq!([asserts("N"), asserts("NDEBUG")], [true, false], "{compiler}");
    }
}

#[test]
fn shaders_take_defines_includes_and_options_from_any_folder() {
    let pack = || {
        let folder = Folder::new();
        folder.write("lib/width.h", "#define W (A * B)\n");
        folder.write("src/k.txt", SHADER.replace("layout", "#include \"width.h\"\nlayout"));
        let hlsl = "#include \"width.h\"\n[shader(\"compute\")] [numthreads(W, 1, 1)] void k() {}\n";
        folder.write("src/k.hlsl", hlsl).write("src/k.inc", hlsl);
        let kernel = folder.kernel(
            "include = ['lib']\ndefines.A = 4\ncompiler = 'slang'\nvariant = [\
             { file = 'src/k.txt', compiler = 'glslang', options = ['-DB=2', '-g'] },\
             { file = 'src/k.hlsl', options = '-DB=3' }, { file = 'src/k.inc', options = '-DB=4' }]",
        );
        assert_eq!(widths(&kernel), [8, 12, 16]);
        folder.bytes(&["k.toml"])
    };
    assert!(pack() == pack());
}

#[test]
fn keys_that_cannot_apply_are_refused_unless_compiled_code_inherits_them() {
    let folder = Folder::stocked();
    folder.write("k.ptx", ptx("sm_80", "k", "")).write("k.cpp", "");
    assert_eq!(labels(&folder.kernel("defines.A = 1\ncompiler = 'nvcc'\nvariant.file = 'k.ptx'")), "k");
    assert_eq!(
        labels(&folder.kernel("defines.A = 1\nvariant = { file = 'total.wgsl', defines = {} }")),
        "total"
    );
    let cases = [
        (
            "file = 'k.ptx'\noptions = '-O3'",
            "3:1: `options` is for source files, but k.ptx is already compiled",
        ),
        (
            "file = 'total.wgsl'\ndefines.A = 1",
            "3:1: naga, which compiles WGSL, takes no `defines`; set an `override` with `spec`",
        ),
        (
            "include = '.'\nvariant.file = 'total.wgsl'",
            "2:1: naga, which compiles WGSL, takes no `include`; give its variant `include = []`",
        ),
        ("file = 'k.cpp'\ndefines.A = 1", "2:9: the extension of k.cpp implies no compiler; set `compiler`"),
        ("file = 'k.cpp'\ncompiler = 'nvrct'", "3:13: unknown compiler `nvrct`; did you mean `nvrtc`?"),
        ("file = 'saxpy.comp'\ninclude = 'none'", "3:12: there is no folder none"),
        ("file = 'saxpy.comp'\ndefines.1A = 1", "3:9: `1A` cannot be the name of a macro"),
        ("file = 'saxpy.comp'\ndefines.A = \"\\n\"", "3:13: `A` takes one line of text, but has '\\n'"),
    ];
    for (keys, fault) in cases {
        assert_eq!(folder.fault(keys), fault);
    }
}

const TEMPLATES: &str = "#include <cuda_fp16.h>
namespace ops {
template <class T, unsigned N, bool MASKED = true> __global__ void fill(T *x) { x[N] = x[MASKED]; }
template __global__ void fill<float, 8>(float *);
template <class T> __global__ void clear(T *x) { *x = 0; }
template __global__ void clear(float *);
}
template <class T> __global__ void only(T *x) { x[1] = x[0]; }
namespace { template <class T> __global__ void hidden(T *x) { x[1] = x[0]; } }
";

#[test]
fn an_entry_instantiates_a_template_however_it_is_spelled() {
    let folder = Folder::new();
    folder.write("k.cu", TEMPLATES);
    let cases = [
        ("ops::fill<half, 2 * 128>", "_ZN3ops4fillI6__halfLj256ELb1EEEvPT_"),
        ("ops::fill<float, 8, true>", "_ZN3ops4fillIfLj8ELb1EEEvPT_"),
        ("clear<float>", "_ZN3ops5clearIfEEvPT_"),
        ("only<unsigned>", "_Z4onlyIjEvPT_"),
        ("hidden<short>", "6hiddenIsEEvPT_"),
    ];
    for compiler in cuda_compilers() {
        for (entry, symbol) in cases {
            let keys = format!("file = 'k.cu'\ncompiler = '{compiler}'\ntargets = ['sm_80', 'compute_80']");
            let variant = folder.kernel(&format!("{keys}\nentry = '{entry}'")).variants.remove(0);
            assert_eq!(images(&variant), "sm_80 cubin, sm_80 ptx");
            assert!(variant.code.iter().all(|code| code.entry.name.ends_with(symbol)), "{compiler}: {entry}");
            assert_eq!(variant.effects, kernpak_package::Effects::Arguments);
            assert!(!variant.code[0].entry.name.contains(&format!("_{}6hidden", std::process::id())));
            assert_eq!(folder.warnings(&["k.toml"]), [""; 0]);
        }
    }
}

#[test]
fn a_bad_template_argument_shows_the_compilers_error() {
    let folder = Folder::new();
    folder.write("k.cu", TEMPLATES);
    for compiler in cuda_compilers() {
        let keys =
            format!("file = 'k.cu'\ncompiler = '{compiler}'\nmatrix.T = 'flaot'\nentry = 'only<{{T}}>'");
        let error = folder.manifest(&keys).error(&["k.toml"]);
        assert!(error.contains("(with T = flaot):") && error.contains("\"flaot\" is undefined"), "{error}");
        assert_eq!(folder.error(&["k.toml"]), error);
    }
}
