//! What each command makes of a function.

use serde_json::{Value, json};

use crate::sandbox::{CUDA_LIBRARY, LEVEL_ZERO_LIBRARY, Sandbox};

/// It holds `f.kpk`, with the kernels of `ops.kpk`, the function `blend` and whatever `more` declares.
pub fn with_functions(more: &str) -> Sandbox {
    let sandbox = Sandbox::with_ops();
    sandbox.write_floats("w.npy", &[100.0, 200.0, 300.0, 400.0]);
    sandbox.write("f.toml", [sandbox.read("data/functions.toml"), more.into()].concat());
    sandbox.kpk("pack f.toml ops.kpk -o f.kpk").succeeds();
    sandbox
}

/// Functions whose steps need CUDA always, in some calls, and only on a CUDA device.
const NEEDING_CUDA: &str = r#"
[function.always]
params = ["x: in f32[4]", "y: inout f32[4]"]
steps = [{ fill = "y" }, { launch = "saxpy", variant = "cuda", args = [1, "x", "y"] }]
test = { args = ["w.npy", "w.npy"], expect = { y = "w.npy" } }

[function.sometimes]
params = ["x: in f32[4]", "y: inout f32[4]", "a: f32"]
steps = [{ launch = "saxpy", variant = "cuda", args = ["a", "x", "y"], when = "a != 0" }]
test = [
    { args = ["w.npy", "w.npy", 0], expect = { y = "w.npy" } },
    { args = ["w.npy", "zeros:f32:4", 1], expect = { y = "w.npy" } },
]

[function.suited]
types = { T = ["f16", "f32"] }
params = ["x: in T[4]", "y: inout T[4]"]
steps = [
    { launch = "saxpy", variant = "cuda", args = [1, "x", "y"], when = "device.compute_capability > 0" },
    { launch = "saxpy", args = [1, "x", "y"] },
]
test = { args = ["zeros:f16:4", "zeros:f16:4"], expect = { y = "w.npy" } }
"#;

#[test]
fn a_function_is_counted_verified_and_shown() {
    let sandbox = with_functions("");
    sandbox.kpk("verify f.kpk").succeeds().prints("ok, 3 kernels, 1 function and 1 constant");
    sandbox.kpk("inspect f.kpk").succeeds().prints("3 kernels, 1 function, ").prints(
        "function blend(a: f32, x: in f32[4], y: out f32[4], b: f32 = 1, again: bool = false)
  workspace   left: f32[4]
  workspace   right: f32[4]
  constant    w = layers.0.w
  step 1      fill left with 0
  step 2      fill right with 0
  step 3      saxpy(a, x, left), variant pairs
  step 4      saxpy(b, w, right), variant single
  step 5      copy left to y
  step 6      saxpy(1, right as [4] from 0, y)
  step 7      saxpy(1, x, y), when again
  test only w expects y: f32[4]\n",
    );
    let report = sandbox.kpk("inspect f.kpk --json").json();
    let (body, kernel) = (&report["kernels"][0]["body"], &report["kernels"][1]);
    assert_eq!((kernel.get("body"), &body["constants"]), (Some(&Value::Null), &json!({"w": "layers.0.w"})));
    assert_eq!(
        (&body["workspace"][1]["name"], &body["steps"][6]["guards"]),
        (&json!("right"), &json!(["again"]))
    );
    assert_eq!(
        body["steps"][5]["args"][1],
        json!({"kind": "view", "value": "right", "shape": ["4"], "strides": null, "offset": "0"})
    );
    sandbox.kpk("init f.kpk").fails(1, "`kpk extract`");
}

#[test]
fn a_function_runs_like_a_kernel() {
    let sandbox = with_functions("");
    let run = |rest: &str| sandbox.kpk(&format!("run f.kpk blend 2 x.npy zeros:f32:4 {rest}"));
    run("--time").succeeds().notes("ran function `blend` on vulkan").prints("[102.0, 204.0, 306.0, 408.0]");
    run("-1 again=true").succeeds().prints("[-97.0, -194.0, -291.0, -388.0]");
    run("--explain").succeeds().notes("7 saxpy  skipped, since its guard is false");
    for flag in ["--grid 1", "--block 1", "--variant single", "--spec N=1"] {
        run(flag).fails(1, "`blend` is a function");
    }
    sandbox
        .kpk("run f.kpk blend 2 zeros:f32:5 y.npy")
        .fails(1, "argument `x` of `blend`")
        .notes("signature: ");
}

#[test]
fn check_names_the_step_that_a_target_cannot_run() {
    let sandbox = with_functions(NEEDING_CUDA);
    sandbox
        .kpk("check f.kpk --target vulkan1.2")
        .fails(1, "error: step 2 (`saxpy`) of `always` cannot run on vulkan1.2\n")
        .prints("  function always cannot run\n    step 2 (`saxpy`)  its variant `cuda` does not run here\n")
        .prints("  function blend has a kernel for each step\n")
        .prints("  function sometimes runs unless a call reaches one of these\n    step 1 (`saxpy`) when `a != 0`")
        .prints("  function suited has a kernel for each step\n")
        .notes("warning: step 1 (`saxpy`) of `sometimes` cannot run on vulkan1.2 when `a != 0`")
        .notes("warning: on vulkan1.2, no variant of `suited` takes T = f16");
    let sandbox = with_functions("[function.idle]\nparams = ['y: out f32[4]']\nsteps = []");
    sandbox.kpk("check f.kpk --target vulkan1.2").succeeds().notes("no step writes the output `y`");
}

#[test]
fn a_case_is_skipped_only_if_it_reaches_a_step_that_the_device_lacks() {
    let wrong = "[function.wrong]\nparams = ['y: out f32[4]']\nsteps = { fill = 'y' }\n\
                 test = { args = ['w.npy'], expect = { y = 'w.npy' } }";
    with_functions(&format!("{NEEDING_CUDA}{wrong}"))
        .kpk("test f.kpk --device vulkan --all-variants")
        .fails(1, "1 test failed")
        .prints("skipped  always #1\n           step 2 (`saxpy`): its variant `cuda` does not run here\n")
        .prints("ok       blend: only w\nok       sometimes #1\nskipped  sometimes #2\n")
        .prints("skipped  suited #1\n           no variant for T = f16")
        .prints("FAILED   wrong #1\n           y differs");
}

#[test]
fn the_best_device_for_a_function_meets_its_guards_on_the_device() {
    let function = |name: &str, when: &str| {
        let step = format!("{{ launch = 'saxpy', variant = 'cuda', args = [1, 'y', 'y'], when = '{when}' }}");
        format!("[function.{name}]\nparams = ['y: inout f32[4]']\nsteps = [{step}]\n")
    };
    let functions =
        [("reached", "device.compute_capability == 0"), ("skipped", "device.compute_capability > 0")];
    let packed = with_functions(&functions.map(|(name, when)| function(name, when)).concat());
    let sandbox = Sandbox::hiding(&[CUDA_LIBRARY, LEVEL_ZERO_LIBRARY]);
    sandbox.write("f.kpk", packed.read("f.kpk"));
    sandbox.kpk("run f.kpk skipped zeros:f32:4").succeeds();
    sandbox
        .kpk("run f.kpk reached zeros:f32:4")
        .fails(1, "no usable device")
        .notes("no variant of `saxpy` runs on");
}

#[test]
fn the_graph_has_no_edge_that_others_imply() {
    let sandbox = with_functions("");
    let graph = sandbox.kpk("inspect f.kpk --dot blend").succeeds();
    let edges: Vec<_> = graph.stdout.lines().filter(|line| line.contains("->")).map(str::trim).collect();
    let expected =
        [(1, 3, "left"), (2, 4, "right"), (3, 5, "left"), (4, 6, "right"), (5, 6, "y"), (6, 7, "y")];
    assert_eq!(
        edges,
        expected.map(|(from, to, buffer)| format!("f0_{from} -> f0_{to} [label=\"{buffer}\"];"))
    );
    graph.prints(r#"f0_7 [label="7. saxpy(1, x, y)\nwhen again", style=dashed];"#);
    sandbox.kpk("inspect f.kpk --dot saxpy").fails(1, "`saxpy` is a kernel");
    sandbox.kpk("inspect ops.kpk --dot").fails(1, "no functions");
    sandbox.kpk("inspect f.kpk --dot --json").fails(2, "--json");
}

#[test]
fn names_in_a_graph_stay_within_their_labels() {
    let sandbox = with_functions("[function.'\"]; a -> b; &lt; \\N\\']\nparams = []\nsteps = []");
    sandbox
        .kpk("inspect f.kpk --dot")
        .succeeds()
        .prints(r#"label="\"]; a -> b; &amp;lt; \\N\\";"#)
        .prints("f1_7");
}

#[test]
fn a_trace_has_the_phases_of_the_host_and_the_steps_that_ran() {
    let sandbox = with_functions("");
    let names = |category: &str| {
        let trace: Value = serde_json::from_slice(&sandbox.read("t.json")).unwrap();
        let events = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["cat"] == category);
        let name = |event: &Value| {
            assert!(
                event["ph"] == "X" && event["ts"].is_f64() && event["dur"].as_f64() >= Some(0.0),
                "{event}"
            );
            event["name"].as_str().unwrap().to_owned()
        };
        events.map(name).collect::<Vec<_>>().join(", ")
    };
    sandbox
        .kpk("run f.kpk blend 2 x.npy y.npy --trace t.json")
        .succeeds()
        .prints("[102.0, 204.0, 306.0, 408.0]");
    assert_eq!(names("host"), "open, read arguments, open device, load, upload, build, launch, download");
    assert_eq!(names("device"), "fill, fill, saxpy, saxpy, copy, saxpy");
    // It is launched once, and a difference does not lose the trace.
    sandbox
        .kpk("run f.kpk saxpy 2 x.npy y.npy --trace t.json --expect y=x.npy")
        .fails(1, "differs")
        .prints("found 12.0");
    assert_eq!(names("device"), "saxpy");

    let run = |rest: &str| sandbox.kpk(&format!("run f.kpk saxpy 2 x=x.npy y.npy {rest}"));
    for taken in ["./f.kpk", "x.npy", "y.npy", "out.npy --save y=out.npy", "w.npy --expect y=w.npy"] {
        run(&format!("--trace {taken}")).fails(2, "another name");
    }
    run("--trace no/t.json").fails(1, "cannot write no/t.json");
}

#[test]
fn the_example_passes_its_own_cases() {
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink(std::fs::canonicalize("../../examples/mlp").unwrap(), sandbox.path("mlp"))
        .unwrap();
    assert_eq!(sandbox.kpk("pack mlp/kernpak.toml -o mlp.kpk").succeeds().stderr, "");
    assert_eq!(sandbox.kpk("check mlp.kpk --target sm_80,sm_90,vulkan1.2").succeeds().stderr, "");
    sandbox.kpk("test mlp.kpk").succeeds().prints("2 passed, 0 failed, 0 skipped");
}
