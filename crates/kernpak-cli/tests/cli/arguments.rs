//! How `run` reads its ARGs.

use crate::sandbox::Sandbox;

const SIGNATURE: &str = "signature: saxpy(a: f32, x: in f32[n], y: inout f32[n])";
const RESULT: &str = "y: f32[4] = [12.0, 24.0, 36.0, 48.0]\n";

#[test]
fn names_positions_and_flags_mix() {
    let sandbox = Sandbox::with_ops();
    for line in [
        "run ops.kpk saxpy 2 x.npy y.npy",
        "run ops.kpk saxpy y=y.npy a=2.0 x=x.npy",
        "run ops.kpk saxpy x=x.npy f32:2 y.npy",
        "run --device vulkan ops.kpk saxpy 2 --variant single x.npy --grid=1 y.npy --tolerance 0",
        "run ops.kpk saxpy -- 2 x.npy y.npy",
    ] {
        assert_eq!(sandbox.kpk(line).succeeds().stdout, RESULT);
    }
}

#[test]
fn negative_numbers_are_not_flags() {
    let sandbox = Sandbox::with_ops();
    for (a, first) in [
        ("-3", "7.0"),
        ("-2.5e-1", "9.75"),
        ("-.5", "9.5"),
        ("-inf", "-inf"),
        ("-0x10", "-6.0"),
        ("i8:-0x10", "-6.0"),
        ("a=-3", "7.0"),
        ("f32:-3", "7.0"),
    ] {
        let outcome = sandbox.kpk(&format!("run ops.kpk saxpy {a} x.npy y.npy --variant single"));
        outcome.succeeds().prints(&format!("= [{first}, ")).notes("`single`");
    }
    sandbox.kpk("run ops.kpk saxpy -- -3 x.npy y.npy").succeeds().prints("= [7.0, ");
}

#[test]
fn paths_may_hold_equals_signs_and_colons() {
    let sandbox = Sandbox::with_ops();
    for path in ["lr=3.npy", "step=1/x.npy", "12:30.npy", "zeros:x.npy", "f32:x", "./y=1.npy"] {
        sandbox.write(path, sandbox.read("x.npy"));
        sandbox.kpk(&format!("run ops.kpk saxpy 2 {path} y.npy")).succeeds().prints(RESULT);
        let saved = format!("{path}.saved");
        sandbox.kpk(&format!("run ops.kpk saxpy 2 x={path} y.npy --save x={saved}")).succeeds();
        sandbox.kpk(&format!("run ops.kpk keep x.npy --expect x={saved}")).succeeds();
    }
    sandbox.write("a=b:c.safetensors", sandbox.read("arrays/small.safetensors"));
    sandbox.kpk("run ops.kpk keep a=b:c.safetensors:w.bf16").succeeds().prints("bf16[2]");
}

#[test]
fn zeros_structs_booleans_and_none() {
    let sandbox = Sandbox::with_ops();
    sandbox.write("pair.bin", [0; 8]);
    sandbox.write("short.bin", [0; 7]);
    let run = |args| sandbox.kpk(&format!("run ops.kpk loose {args}"));
    assert_eq!(run("zeros:u8:1x2 none true @pair.bin").succeeds().stdout, "x: u8[1, 2] = [0, 0]\n");
    run("zeros:f16: zeros:f32:0 false pair=@pair.bin")
        .succeeds()
        .prints("x: f16[] = [0.0]\ny: f32[0] = []\n");
    run("none none true @short.bin").fails(1, "`pair` of `loose` is a struct of 7 bytes");
    run("none none true @gone.bin").fails(1, "cannot read gone.bin");
    run("none none true @pair.bin --save y=out.npy").fails(1, "argument `y` is not a buffer");
}

#[test]
fn arguments_that_do_not_suit_the_kernel_show_its_signature() {
    let sandbox = Sandbox::with_ops();
    for (args, cause) in [
        ("2 x.npy", "missing an argument for `y`"),
        ("x=x.npy", "missing an argument for `a`, `y`"),
        ("2 x.npy y.npy 4", "takes 3 arguments, but was given 4"),
        ("2 x=x.npy x=y.npy", "argument `x` is given twice"),
        ("2 x.npy yy=y.npy", "has no parameter `yy`; did you mean `y`?"),
        ("2 arrays/f8.npy y.npy", "argument `x` of `saxpy` is f64[4], but the signature says f32[n]"),
        ("2 x.npy zeros:f32:5", "argument `y` of `saxpy` is f32[5]"),
        ("x.npy 2 y.npy", "argument `a` of `saxpy` is f32[4]"),
        ("2 none y.npy", "argument `x` of `saxpy` is none"),
        ("2 x.npy y.npy --save 3=out.npy", "--save: `saxpy` has no parameter `3`"),
        ("2 x.npy y.npy --expect a=x.npy", "--expect: argument `a` is not a buffer"),
    ] {
        let outcome = sandbox.kpk(&format!("run ops.kpk saxpy {args}")).fails(1, cause).notes(SIGNATURE);
        assert!(outcome.stderr.starts_with("error: ") && outcome.stdout.is_empty(), "{outcome}");
    }
    sandbox.kpk("run ops.kpk saxyp").fails(1, "did you mean `saxpy`?");
    sandbox.kpk("run samples/nvcc/kernels.ptx affine").fails(1, "demo::affine<__half>");
    sandbox.kpk("run data/ramp.spv main zeros:i32:4 3000000000 --grid 1").fails(1, "does not fit i32");
}

#[test]
fn a_word_of_no_known_form_is_wrong_usage() {
    let sandbox = Sandbox::with_ops();
    for (word, cause) in [
        ("2.5x", "wanted a number"),
        ("-1e999", "`-1e999`: wanted a number"),
        ("x=", "wanted a number"),
        ("f33:1", "did you mean `f32`?"),
        ("u8:300", "`300` does not fit u8"),
        ("zeros:f32", "as in zeros:f32:8x200"),
        ("zeros:f32:8x", "`8x` is not a shape"),
        ("zeros:float:8", "unknown type `float`"),
    ] {
        sandbox.kpk(&format!("run ops.kpk keep {word}")).fails(2, cause);
    }
}

#[test]
fn impossible_zeros_are_errors() {
    let sandbox = Sandbox::with_ops();
    for shape in ["4000000000x4000000000", "1000000x1000000x1000", "1x1x1x1x1x1x1x1x1"] {
        sandbox.kpk(&format!("run ops.kpk keep zeros:f32:{shape}")).fails(1, "cannot put argument `x` on ");
    }
}
