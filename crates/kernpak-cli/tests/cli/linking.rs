//! Libraries, metadata and Level Zero's code, through each command.

use serde_json::json;

use crate::sandbox::Sandbox;

const MANIFEST: &str = "
[library.math]
file = 'samples/intel/export.spv'

[kernel.use_triple]
file = 'samples/intel/import.spv'
link = 'math'
params = 'values: out i32[n]'
threads = 'n'
max_block = [64, 2]
max_threads = 64
globals.total = '_Z5total'

[kernel.group_sum]
file = ['samples/intel/local.dg2.zebin', 'samples/intel/local.spv']
params = ['sums: out u32[groups]', 'x: in u32[n]']
args = ['sums', 'x', '4 * block.x']
grid = 'groups'
required_block = 64
";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("k.toml", MANIFEST);
    sandbox
}

#[test]
fn inspect_shows_libraries_limits_and_globals() {
    let sandbox = sandbox();
    (sandbox.kpk("inspect k.toml").succeeds())
        .prints("2 kernels, 4 images of ")
        .prints("threads [n], block chosen at launch (at most [64, 2, 1] and 64 threads)")
        .prints("global   total = _Z5total")
        .prints("library  math  spirv64 spirv  248 bytes")
        .prints("local(4 * block.x)")
        .prints("image    dg2 zebin");
    let report = sandbox.kpk("inspect k.toml --json").json();
    let [sum, triple] = [0, 1].map(|index| &report["kernels"][index]["variants"][0]);
    assert_eq!([&sum["format"], &sum["backend"]], ["zebin", "level-zero"]);
    assert_eq!(
        [&sum["geometry"]["required_block"], &sum["args"][2]["local"]],
        [&json!([64, 1, 1]), &json!(true)]
    );
    assert_eq!(
        [&triple["geometry"]["max_block"], &triple["globals"]],
        [&json!([64, 2, 1]), &json!({"total": "_Z5total"})]
    );
    assert_eq!([&triple["libraries"][0]["name"], &triple["libraries"][0]["target"]], ["math", "spirv64"]);
}

#[test]
fn check_takes_intel_targets() {
    let sandbox = sandbox();
    (sandbox.kpk("check k.toml --target dg2,tgllp,spirv64").succeeds())
        .prints("dg2, assuming every optional feature and SPIR-V version, 1024 threads in a block")
        .prints("dg2 zebin      runs\n")
        .prints("dg2 zebin      passed over: runs only on dg2");
    sandbox
        .kpk("check samples/intel/saxpy.dg2.noir.zebin --target tgllp")
        .fails(1, "no variant of `saxpy` runs on tgllp");
}

#[test]
fn bare_inputs_link_and_run() {
    let sandbox = Sandbox::new();
    sandbox.kpk("pack samples/nvcc/link_main.ptx -o k.kpk").fails(1, "nothing defines `_Z8activatef`");
    for name in ["triple.spv", "use_triple.spv"] {
        sandbox.write(name, std::fs::read(format!("../kernpak-link/tests/fixtures/spirv/{name}")).unwrap());
    }
    sandbox.kpk("pack use_triple.spv triple.spv -o k.kpk").succeeds();
    sandbox.kpk("run k.kpk use_triple zeros:i32:64 --threads 64").succeeds().prints("[1, 4, 7, 10, ..., ");
    sandbox.kpk("run k.kpk use_triple zeros:i32:64 --threads 64 --grid 1").fails(2, "cannot be used with");
}

#[test]
fn a_size_of_local_memory_is_checked_as_an_expression() {
    let sandbox = Sandbox::new();
    let run = |size| {
        sandbox
            .kpk(&format!("run samples/intel/local.spv group_sum zeros:u32:1 zeros:u32:4 {size} --threads 4"))
    };
    run("4*").fails(2, "invalid argument `4*`");
    run("4*blokc.x").fails(1, "did you mean `block.x`?");
}
