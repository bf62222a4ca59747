//! Type variables, selectors, defaults and optional buffers, in `run`, `check` and `inspect`.

use serde_json::json;

use crate::sandbox::Sandbox;

/// Also holds `f.kpk`, from `data/families.toml`, and `m.npy` with a 2 x 3 matrix.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.kpk("pack data/families.toml -o f.kpk").succeeds();
    sandbox.write_npy("m.npy", "<f4", "2, 3", (1..=6_u8).flat_map(|value| f32::from(value).to_le_bytes()));
    sandbox
}

#[test]
fn parameters_are_left_out_by_position_or_by_name() {
    let sandbox = sandbox();
    let run = |args| sandbox.kpk(&format!("run f.kpk affine {args}"));
    for (args, result) in [
        ("x.npy y.npy zeros:f32:4", "[11.0, 22.0, 33.0, 44.0]"),
        ("x.npy y=zeros:f32:4", "[1.0, 2.0, 3.0, 4.0]"),
        ("x.npy none zeros:f32:4 -1 none", "[-1.0, -2.0, -3.0, -4.0]"),
        ("x.npy _ zeros:f32:4 _ relu", "[1.0, 2.0, 3.0, 4.0]"),
        ("act=relu x.npy x.npy zeros:f32:4 -2", "[0.0, 0.0, 0.0, 0.0]"),
        ("x.npy bias=none zeros:f32:4 -2 act='relu'", "[0.0, 0.0, 0.0, 0.0]"),
    ] {
        run(args).succeeds().prints(result);
    }
    run("x.npy zeros:f32:4").fails(1, "missing an argument for `y`; to leave out `bias`, put _ in its place");
    run("x.npy _ _").fails(1, "`y` of `affine` is left out, but has no default");
    run("x.npy _ y.npy 1 none 1").fails(1, "takes at most 5 arguments, but was given 6");
    run("x.npy _ y.npy act=rleu").fails(1, "did you mean `relu`?");
    run("x.npy _ y.npy relu").fails(2, "it was given for `alpha: T = 1`");
    run("x.npy _ y.npy --save bias=b.npy").fails(1, "argument `bias` is left out");
}

#[test]
fn scalars_and_zeros_take_the_type_of_the_call() {
    let sandbox = sandbox();
    sandbox.write_npy("i.npy", "<i4", "2,", [1_i32, -2].into_iter().flat_map(i32::to_le_bytes));
    let run = |args| sandbox.kpk(&format!("run f.kpk affine {args}"));
    run("i.npy _ zeros:T:2 -0x10 --save y=out.npy").succeeds().notes("`i32-1`");
    sandbox.kpk("run f.kpk affine out.npy _ zeros:T:2").succeeds().prints("y: i32[2] = [-16, 32]");
    run("zeros:T:4 x.npy zeros:T:4 0.5").succeeds().prints("y: f32[4] = [1.0, 2.0, 3.0, 4.0]");
    run("i.npy _ zeros:T:2 0.5").fails(1, "is the float 0.5, but the signature says i32");
    run("zeros:T:2 _ zeros:T:2").fails(1, "no other argument sets T").notes("T = f16 | f32 | i32 | f64");
    run("i.npy _ zeros:f32:2").fails(1, "where T is i32 in this call");
}

#[test]
fn opaque_types_are_bytes() {
    let sandbox = sandbox();
    sandbox.write_npy("q.npy", "|u1", "1, 2, 18", 0..36);
    let run = |args| sandbox.kpk(&format!("run f.kpk blocks {args}"));
    run("q.npy --expect q=q.npy").succeeds().notes("`small`");
    run("zeros:q4_0:8x4").succeeds().prints("q: u8[8, 72]");
    run("zeros:Q:8x4 q8_0 acc=f32 zeros:Q:8x4").succeeds().prints("copy: u8[8, 136]").notes("`q8`");
    run("zeros:Q:1x1 Q=q8_0 fast=true").succeeds().notes("`q8`");
    run("q.npy Q=q8_0").fails(1, "whole q8_0 blocks of 34 bytes");
    run("q.npy Q=q5").fails(1, "must be q4_0 or q8_0");
    run("q.npy acc=f16").fails(1, "no variant of `blocks` takes this call");
    run("zeros:q4_1:8x4").fails(2, "did you mean `q4_0`?");
    run("zeros:q4_0:1x9999999999999999999").fails(1, "too large");
}

#[test]
fn dense_files_suit_strided_and_broadcast_parameters() {
    let sandbox = sandbox();
    sandbox.write_floats("row.npy", &[10.0, 20.0, 30.0]);
    sandbox.write_npy("column.npy", "<f4", "2, 1", [10.0, 20.0].into_iter().flat_map(f32::to_le_bytes));
    let add = |bias| sandbox.kpk(&format!("run f.kpk affine m.npy {bias} zeros:T:2x3")).succeeds();
    add("row.npy").prints("[11.0, 22.0, 33.0, 14.0, 25.0, 36.0]");
    add("column.npy").prints("[11.0, 12.0, 13.0, 24.0, 25.0, 26.0]");
    for kernel in ["copy", "from_columns"] {
        sandbox.kpk(&format!("run f.kpk {kernel} m.npy zeros:f32:2x3 --expect y=m.npy --time")).succeeds();
    }
}

#[test]
fn explain_goes_to_stderr_whether_or_not_a_variant_takes_the_call() {
    let sandbox = sandbox();
    let outcome = sandbox.kpk("run f.kpk affine m.npy _ zeros:T:2x3 --explain").succeeds();
    let outcome =
        outcome.notes("needs `cols % tile == 0`").notes("f32-1  chosen").notes("ran variant `f32-1`");
    assert_eq!(outcome.stdout, "y: f32[2, 3] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]\n");
    let outcome = sandbox.kpk("run f.kpk affine zeros:f16:4 _ zeros:T:4 --explain").fails(1, "no variant of");
    assert!(outcome.stderr.starts_with("`affine` on "), "{outcome}");
    assert_eq!(outcome.stderr.matches("f32-4").count(), 1, "{outcome}");
}

#[test]
fn check_follows_each_type_and_warns_of_those_without_a_variant() {
    let outcome = sandbox().kpk("check f.kpk --target vulkan1.2,vulkan1.3").succeeds();
    assert_eq!(
        outcome.stderr,
        "warning: on vulkan1.2, vulkan1.3, no variant of `affine` takes T = f16 | f64\n\
         warning: on vulkan1.2, vulkan1.3, no variant of `blocks` takes acc = f16\n"
    );
    outcome
        .prints("affine with T = i32 gets i32-4, or else i32-1\n")
        .prints("runs when `cols % tile == 0` (tile = 4)\n")
        .prints("affine has no variant for other types\n")
        .prints("blocks with Q = q4_0, acc = f32 gets small if its guards hold\n")
        .prints("runs when m = 1..=8 and `!fast` and `!present(copy)`\n");
}

#[test]
fn check_cuts_a_large_matrix_short_and_shows_the_contracts_warnings() {
    let sandbox = Sandbox::new();
    let steps = Vec::from_iter((1..=100).rev().chain(101..=200));
    sandbox.write(
        "many.toml",
        format!(
            "[kernel.k]\nparams = ['n: i32']\ngrid = [1]\nargs = []\n[[kernel.k.variant]]\nfile = 'data/keep.wgsl'\n\
             matrix = {{ STEP = {steps:?} }}\nwhen = '{{STEP}} == 1 || n == {{STEP}}'"
        ),
    );
    sandbox.kpk("pack many.toml -o many.kpk").succeeds();
    let outcome = sandbox.kpk("check many.kpk --target vulkan1.2,sm_90").fails(1, "runs on sm_90");
    assert!(outcome.stdout.lines().count() < 24 && outcome.stderr.lines().count() < 8, "{outcome}");
    outcome
        .prints("k gets the first of 100 variants whose guards hold\n")
        .prints("keep-101 and 99 more")
        .prints("k passes over 200 variants for the vulkan back end")
        .notes("warning: variant `keep-101` of kernel `k`: it can never be chosen");
    let all = sandbox.kpk("check many.kpk --target vulkan1.2 --all").succeeds();
    assert_eq!([all.stdout.lines().count(), all.stderr.lines().count()], [202, 100]);
    let once = sandbox.kpk("check many.toml --target vulkan1.2 --all").succeeds();
    assert_eq!(once.stderr.matches("`keep-101` of").count(), 1, "{once}");
}

#[test]
fn inspect_shows_the_whole_contract() {
    let sandbox = sandbox();
    (sandbox.kpk("inspect f.kpk").succeeds())
        .prints("  type        T = f16 | f32 | i32 | f64\n  let         count = numel(x)\n")
        .prints("  require     rank(x) <= 2\n  in_place    y with x\n")
        .prints("q4_0 = 18 bytes aligned to 2\n")
        .prints("may_overlap copy with q\n")
        .prints("let      tile = 4\n")
        .prints("spec     over m = 1..=8\n");
    let report = sandbox.kpk("inspect f.kpk --json").json();
    let [affine, blocks] = [0, 1].map(|index| &report["kernels"][index]);
    for (found, wanted) in [
        (
            &affine["params"][1],
            json!({"dtype": null, "declared_type": "T", "optional": true, "broadcast": true}),
        ),
        (&affine["params"][0], json!({"shape": ["...", "cols"], "open_rank": true, "optional": false})),
        (
            &affine["params"][3],
            json!({"kind": "scalar", "declared_type": "T", "default": "1", "bytes": null}),
        ),
        (
            &affine["params"][4],
            json!({"kind": "selector", "selector": "string", "choices": ["none", "relu"]}),
        ),
        (
            affine,
            json!({"let": {"count": "numel(x)"}, "require": ["rank(x) <= 2"], "in_place": {"y": ["x"]}}),
        ),
        (&affine["variants"][0], json!({"let": {"tile": "4"}, "spec_over": {"act": ["'none'", "'relu'"]}})),
        (&blocks["params"][1], json!({"selector": "type", "choices": ["q4_0", "q8_0"], "default": "q4_0"})),
        (&blocks["params"][4], json!({"selector": "number", "dtype": "bool"})),
        (&blocks["types"][2], json!({"name": "q4_0", "kind": "opaque", "bytes": 18, "align": 2})),
        (blocks, json!({"may_overlap": {"copy": ["q"]}})),
    ] {
        wanted.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&found[key], value, "{key}"));
    }
}

#[test]
fn inspect_lists_a_structs_members() {
    let sandbox = Sandbox::new();
    let manifest = r#"
        [kernel.affine]
        file = "samples/nvcc/kernels.sm_90.cubin"
        entry = "demo::affine<float>"
        params = ["x: inout f32[n]", "scale: f32"]
        args = ["x", { struct = ["scale: f32", "size: i32[3] = [n, 1, 1]", { struct = ["last: f64 = 2"] }] }, "n"]"#;
    sandbox.write("struct.toml", manifest);
    (sandbox.kpk("inspect struct.toml").succeeds()).prints(
        "x, {...}, n\n    struct   scale: f32 = scale\n             size: i32[3] = [n, 1, 1]\n             {last: f64 = 2}\n",
    );
    let report = sandbox.kpk("inspect struct.toml --json").json();
    let members = &report["kernels"][0]["variants"][0]["args"][1]["struct"]["members"];
    assert_eq!(members[1], json!({"name": "size", "type": "i32", "values": ["n", "1", "1"], "struct": null}));
    assert_eq!(members[2]["struct"]["members"][0]["name"], "last");
}
