//! Files as people really save them, and names as they spell them. `arrays` has the layouts of `.npy`.

use std::fs;

use crate::sandbox::Sandbox;

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(unit).collect()
}

type Form = (&'static str, fn(&str) -> Vec<u8>);

const FORMS: [Form; 6] = [
    ("a byte-order mark", |text| format!("\u{feff}{text}").into()),
    ("CRLF", |text| text.replace('\n', "\r\n").into()),
    ("a mark and CRLF", |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into()),
    ("no last newline", |text| text.trim_end().into()),
    ("UTF-16", |text| utf16(text, u16::to_le_bytes)),
    ("big-endian UTF-16", |text| utf16(text, u16::to_be_bytes)),
];

/// Saves `text` as `name` in each form, and requires that `result` is what it is for the clean file.
#[track_caller]
fn assert_alike<T: PartialEq>(sandbox: &Sandbox, name: &str, text: &str, result: impl Fn() -> T) {
    sandbox.write(name, text);
    let clean = result();
    for (form, save) in FORMS {
        sandbox.write(name, save(text));
        assert!(result() == clean, "{name} with {form}");
    }
    sandbox.write(name, text);
}

fn packed(sandbox: &Sandbox, input: &str) -> Vec<u8> {
    sandbox.kpk(&format!("pack {input} -o out.kpk --fast")).succeeds();
    sandbox.read("out.kpk")
}

fn text(sandbox: &Sandbox, name: &str) -> String {
    String::from_utf8(sandbox.read(name)).unwrap()
}

const MANIFEST: &str = r#"# Für später
[kernel.saxpy]
types = { T = ["f32"] }
params = ["a: f32", "x: in T[n]", """
y: inout
f32[n]"""]
args = ["a", "x", "y", "i32(n)"]
when = "T == f32"
file = "samples/nvcc/kernels.size.fatbin"
targets = ["sm_90"]
threads = ["n"]
block = [256]
"#;

#[test]
fn a_manifest_packs_alike_however_it_is_saved() {
    let sandbox = Sandbox::new();
    assert_alike(&sandbox, "ops.toml", MANIFEST, || packed(&sandbox, "ops.toml"));
    assert_alike(&sandbox, "manifest", MANIFEST, || packed(&sandbox, "manifest"));
    sandbox.write("ops.toml", b"[kernel.k]\n# F\xfcr\n");
    sandbox.kpk("pack ops.toml -o out.kpk").fails(1, "line 2 is not UTF-8");
}

#[test]
fn types_and_targets_may_be_spelled_as_other_tools_do() {
    let sandbox = Sandbox::new();
    sandbox.write("ops.toml", MANIFEST);
    let clean = packed(&sandbox, "ops.toml");
    let check = |target: &str| sandbox.kpk(&format!("check out.kpk --target {target}")).succeeds().stdout;
    let checked = check("sm_90");
    for (dtype, target) in [("float32", "sm90"), ("fp32", "9.0"), ("F32", "SM_90"), ("Float32", "Sm90")] {
        // An expression is stored as it was written.
        let manifest = MANIFEST.replace("f32", dtype).replace("sm_90", target);
        sandbox.write("ops.toml", manifest.replace(&format!("T == {dtype}"), "T == f32"));
        assert!(packed(&sandbox, "ops.toml") == clean, "{dtype} and {target}");
        sandbox.write("ops.toml", manifest);
        packed(&sandbox, "ops.toml");
        assert_eq!(check(target).replace(dtype, "f32"), checked);
        let line = format!("run data/ops.toml saxpy {dtype}:2 x.npy zeros:{dtype}:4 --device Vulkan");
        sandbox.kpk(&line).succeeds().prints("f32[4] = [2.0, 4.0, 6.0, 8.0]");
    }
    sandbox.write("ops.toml", MANIFEST.replace("a: f32", "a: float"));
    sandbox.kpk("pack ops.toml -o out.kpk").fails(1, "unknown type `float`; write `f32` or `f64`");
    sandbox.write("ops.toml", MANIFEST.replace("\"sm_90\"", "9.0"));
    assert!(packed(&sandbox, "ops.toml") == clean);
}

#[test]
fn paths_may_have_spaces_and_accents_and_a_manifest_packs_from_any_folder() {
    let sandbox = Sandbox::new();
    let manifest = |file: &str| format!("[kernel.main]\nlabel = 'only'\nfile = '{file}'\n");
    for (folder, file, header) in
        [("plain", "k.comp", "one.h"), ("mes noyaux é/卷积", "Größe 1.COMP", "à b/un é.h")]
    {
        let source = format!(
            "#version 450\n#include \"{header}\"\nlayout(local_size_x = ONE) in;\nvoid main() {{}}\n"
        );
        sandbox.write(&format!("{folder}/src/{file}"), source);
        sandbox.write(&format!("{folder}/src/{header}"), "#define ONE 1\n");
        sandbox.write(&format!("{folder}/conf/ops.toml"), manifest(&format!("../src/{file}")));
    }
    let (clean, folder) = (packed(&sandbox, "plain/conf/ops.toml"), sandbox.path("mes noyaux é/卷积"));
    let (full, output) = (folder.join("conf/ops.toml"), sandbox.path("été 1.kpk"));
    let places = [
        (folder.join("conf"), "ops.toml".into()),
        (folder.join("src"), "../conf/ops.toml".into()),
        ("/".into(), full),
    ];
    for (from, path) in places {
        let mut command = sandbox.command("pack --fast -o");
        Sandbox::outcome("pack", command.arg(&output).arg::<std::path::PathBuf>(path).current_dir(from))
            .succeeds();
        assert!(fs::read(&output).unwrap() == clean);
    }
    // The cache has followed the header.
    sandbox.write("mes noyaux é/卷积/src/à b/un é.h", "#define ONE 2\n");
    let mut command = sandbox.command("pack --fast -o other.kpk");
    Sandbox::outcome("pack", command.arg(folder.join("conf/ops.toml"))).succeeds().prints("1 compiled");
}

const HEADER: &str = "#define TWO \\\n 2\n";

fn assert_source_alike(name: &str, source: &str) {
    let sandbox = Sandbox::new();
    sandbox.write("lib/two.h", HEADER);
    let name = format!("src/{name}");
    assert_alike(&sandbox, &name, source, || packed(&sandbox, &name));
    if source.contains("two.h") {
        assert_alike(&sandbox, "lib/two.h", HEADER, || packed(&sandbox, &name));
        let clean = packed(&sandbox, &name);
        sandbox.write("lib/two.h", [b"// F\xfcr\n", HEADER.as_bytes()].concat());
        assert!(packed(&sandbox, &name) == clean);
        sandbox.write("lib/two.h", "\u{feff}#define TWO undeclared_name\n");
        let refused = sandbox.kpk(&format!("pack {name} -o out.kpk"));
        refused.fails(1, &format!("could not compile {name}:")).notes("undeclared_name");
    }
}

#[test]
fn shaders_compile_alike_however_they_and_their_headers_are_saved() {
    let glsl = "layout(local_size_x = 1) in;\nlayout(binding = 0) buffer X { float x[]; };\nvoid main() { x[0] = TWO; }\n";
    assert_source_alike("k.comp", &format!("#version 450\n#include \"../lib/two.h\"\n{glsl}"));
    assert_source_alike("k.comp", &format!("#version 450\n{HEADER}{glsl}"));
    assert_source_alike("k.wgsl", &text(&Sandbox::new(), "data/saxpy.wgsl"));
    let slang = "RWStructuredBuffer<float> x;\n[shader(\"compute\")] [numthreads(1, 1, 1)] void k() { x[0] = TWO; }\n";
    assert_source_alike("k.slang", &format!("#include \"../lib/two.h\"\n{slang}"));
}

#[test]
fn so_does_cuda() {
    assert_source_alike(
        "k.cu",
        "#include \"../lib/two.h\"\nextern \"C\" __global__ void k(float *x) { *x = TWO; }\n",
    );
}

mod opencl {
    #[test]
    fn sources() {
        super::assert_source_alike(
            "k.cl",
            "#include \"../lib/two.h\"\nkernel void k(global float *x) { *x = TWO; }\n",
        );
    }
}

/// The signatures and slots, which do not depend on the bytes of an image.
fn contracts(sandbox: &Sandbox, input: &str) -> Vec<String> {
    let report = sandbox.kpk(&format!("inspect {input} --json")).json();
    let kernels = report["kernels"].as_array().unwrap().iter();
    let parts = |kernel: &serde_json::Value| {
        let variant = &kernel["variants"][0];
        format!(
            "{} {} {} {} {}",
            kernel["name"], kernel["params"], variant["target"], variant["args"], variant["block"]
        )
    };
    kernels.map(parts).collect()
}

#[test]
fn ptx_gives_the_same_kernels_however_it_is_saved() {
    let sandbox = Sandbox::new();
    let ptx = text(&sandbox, "samples/nvcc/kernels.ptx");
    assert_alike(&sandbox, "k.ptx", &ptx, || contracts(&sandbox, "k.ptx"));
    let clean = contracts(&sandbox, "k.ptx");
    sandbox.write("k.ptx", format!("// Für später\n{}", ptx.replace(".target sm_75", ".target SM75")));
    assert_eq!(contracts(&sandbox, "k.ptx"), clean);
    sandbox.write("k.ptx", ptx.replace(".param .u64", ".param .U64"));
    sandbox.kpk("inspect k.ptx").fails(1, "found `.U64` on line 20, wanted lower case");
}

#[test]
fn so_do_the_files_of_triton_and_tvm() {
    let sandbox = Sandbox::new();
    let triton = ["json", "ttir", "ptx"].map(|kind| format!("triton/softmax/cache/softmax.{kind}"));
    let tvm = ["ptx", "tvm_meta.json"].map(|kind| format!("tvm/v0.17/saxpy_cuda.{kind}"));
    for (input, files) in [("triton", &triton[..]), (&tvm[0], &tvm)] {
        files.iter().for_each(|file| sandbox.write(file, sandbox.read(&format!("samples/{file}"))));
        for file in files {
            assert_alike(&sandbox, file, &text(&sandbox, file), || contracts(&sandbox, input));
        }
    }
    for (file, upper) in triton.iter().zip(["JSON", "TTIR", "PTX"]) {
        sandbox.write(&format!("upper/softmax.{upper}"), sandbox.read(file));
    }
    assert_eq!(contracts(&sandbox, "upper"), contracts(&sandbox, "triton"));
    sandbox.write("S.PTX", sandbox.read(&tvm[0]));
    sandbox.write("S.TVM_META.JSON", sandbox.read(&tvm[1]));
    assert_eq!(contracts(&sandbox, "S.PTX"), contracts(&sandbox, &tvm[0]));
    // Its images must not be packed as if they had no contract.
    for damaged in [String::new(), format!("// softmax\n{}", text(&sandbox, &triton[0]))] {
        sandbox.write(&triton[0], damaged);
        sandbox.kpk("pack triton -o out.kpk").fails(1, "softmax.json: cannot read this Triton metadata");
    }
}

#[test]
fn saved_devices_are_read_as_any_shell_writes_them() {
    let sandbox = Sandbox::with_ops();
    let devices = sandbox.kpk("devices --json").succeeds().stdout;
    assert_alike(&sandbox, "here.JSON", &devices, || {
        sandbox.kpk("check ops.kpk --target here.JSON").succeeds().stdout
    });
}

#[test]
fn spirv_runs_alike_in_either_byte_order_with_or_without_names() {
    let sandbox = Sandbox::new();
    let named = fs::read("../../examples/ops/images/saxpy.spv").unwrap();
    let words = Vec::from_iter(named.as_chunks().0.iter().copied().map(u32::from_le_bytes));
    let (mut stripped, mut rest) = (words[..5].to_vec(), &words[5..]);
    while let Some(first) = rest.first() {
        let instruction = rest.split_off(..(first >> 16) as usize).unwrap();
        // From OpSourceContinued to OpLine.
        stripped.extend(instruction.iter().filter(|_| !(2..=8).contains(&(first & 0xffff))));
    }
    assert!(stripped.len() < words.len());
    let manifest = |args: &str| {
        format!(
            "[kernel.k]\nfile = 'k.spv'\nparams = ['a: f32', 'x: in f32[n]', 'y: inout f32[n]']\nthreads = 'n'\nargs = {args}"
        )
    };
    sandbox.write("k.toml", manifest("['x', 'y', 'a', 'n']"));
    for module in [words, stripped] {
        for order in [u32::to_le_bytes, u32::to_be_bytes] {
            sandbox.write("k.spv", Vec::from_iter(module.iter().copied().flat_map(order)));
            for line in ["run k.toml k 2 x.npy y.npy", "run k.spv main x.npy y.npy 2 4 --grid 1"] {
                sandbox.kpk(line).succeeds().prints("[12.0, 24.0, 36.0, 48.0]");
            }
        }
    }
    sandbox.write("k.toml", manifest("{ x = 'x', y = 'y', a = 'a', n = 'n' }"));
    sandbox.kpk("pack k.toml -o out.kpk").fails(1, "name");
}
