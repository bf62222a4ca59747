//! `run --expect` and `--tolerance`.

use crate::sandbox::{Outcome, Sandbox};

fn compare(sandbox: &Sandbox, flags: &str) -> Outcome {
    sandbox.kpk(&format!("run ops.kpk keep found.npy --expect x=expected.npy {flags}"))
}

#[test]
fn a_difference_is_counted_and_located() {
    let sandbox = Sandbox::with_ops();
    for (name, values) in
        [("found.npy", [1_f32, 2.1, 3.0, 4.0, 9.0, 6.5]), ("expected.npy", [1.0, 2.0, 3.0, 4.0, 5.0, 6.0])]
    {
        sandbox.write_npy(name, "<f4", "2, 3", values.into_iter().flat_map(f32::to_le_bytes));
    }
    let outcome = compare(&sandbox, "--save x=out.npy").fails(1, "`x` differs from expected.npy");
    assert_eq!(
        outcome.stdout,
        "x differs from expected.npy: 3 of 6 elements, tolerance 1e-5\n  first at [0, 1]: found 2.1, expected 2.0\n  \
         worst at [1, 1]: found 9.0, expected 5.0\n"
    );
    sandbox.kpk("run ops.kpk keep out.npy --expect x=found.npy").succeeds();
}

#[test]
fn the_tolerance_is_absolute_and_relative_to_what_is_expected() {
    let sandbox = Sandbox::with_ops();
    let (nan, inf) = (f32::NAN, f32::INFINITY);
    for (found, expected, flags, matches) in [
        (1.000_01, 1.0, "", true),
        (1.000_1, 1.0, "", false),
        (1.000_01, 1.0, "--tolerance 0", false),
        (-0.0, 0.0, "--tolerance 0", true),
        (0.5, 0.0, "--tolerance 0.5", true),
        (150.5, 100.0, "--tolerance 0.5", true),
        (151.0, 100.0, "--tolerance 0.5", false),
        (100.0, 151.0, "--tolerance 0.5", true),
        (nan, nan, "", true),
        (nan, 1.0, "--tolerance 1e9", false),
        (1.0, nan, "--tolerance 1e9", false),
        (inf, inf, "", true),
        (-inf, inf, "", false),
        (1.0, inf, "", false),
    ] {
        sandbox.write_floats("found.npy", &[found]);
        sandbox.write_floats("expected.npy", &[expected]);
        let outcome = compare(&sandbox, flags);
        assert_eq!(outcome.status, Some(if matches { 0 } else { 1 }), "{found} and {expected}: {outcome}");
    }
}

#[test]
fn integers_keep_all_their_bits() {
    let sandbox = Sandbox::with_ops();
    sandbox.write_npy("found.npy", "<u8", "1,", u64::MAX.to_le_bytes());
    sandbox.write_npy("expected.npy", "<u8", "1,", (u64::MAX - 1).to_le_bytes());
    compare(&sandbox, "")
        .fails(1, "differs")
        .prints("found 18446744073709551615, expected 18446744073709551614");
    compare(&sandbox, "--tolerance 1e-20").fails(1, "differs");
    compare(&sandbox, "--tolerance 1e-19").succeeds();
    sandbox.write_npy("expected.npy", "<i8", "1,", (-1_i64).to_le_bytes());
    compare(&sandbox, "").fails(1, "differs").prints("compared exactly");
    sandbox.write_npy("expected.npy", "<f8", "1,", (u64::MAX as f64).to_le_bytes());
    compare(&sandbox, "").fails(1, "differs");
}

#[test]
fn shapes_must_agree_but_types_need_not() {
    let sandbox = Sandbox::with_ops();
    let run =
        |found, expected| sandbox.kpk(&format!("run ops.kpk keep {found} --expect x=arrays/{expected}.npy"));
    run("arrays/f2.npy", "f8").succeeds().prints("x matches arrays/f8.npy: 4 elements, tolerance 2e-3");
    run("arrays/f8.npy", "f4").succeeds().prints("tolerance 1e-5");
    run("arrays/f8.npy", "u1").succeeds().prints("tolerance 1e-12");
    run("zeros:f32:2x2", "f4").fails(1, "differs").prints("it is f32[2, 2], but expected f32[4]");
    run("zeros:f32:0", "empty").fails(1, "differs");
}

#[test]
fn every_expectation_is_reported() {
    (Sandbox::with_ops().kpk("run ops.kpk saxpy 2 x.npy y.npy --expect y=y.npy --expect 1=x.npy"))
        .fails(1, "`y` differs from y.npy")
        .prints("y differs from y.npy: 4 of 4 elements")
        .prints("x matches x.npy");
}
