//! An expression with no usable value stops the launch and is named, wherever it is written.

use crate::*;

const LARGE: i64 = 1 << 62;
const PARAMS: &str = "params = ['a: i64', 'b: i64']";

#[test]
fn in_a_let() {
    let keys = format!("{PARAMS}\nlet = {{ ratio = 'twice / b', twice = '2 * a' }}\nargs = ['ratio + 1']");
    probe("u32", &keys, |k| {
        let lets = "ratio is `twice / b`; twice is `2 * a`";
        assert_eq!(k.slots((6, 4)), [4]);
        assert_eq!(
            k.refusal((6, 0)),
            format!(
                "cannot launch `k`: `ratio + 1` divides by zero ({lets}; argument `b` is 0; argument `a` is 6)"
            )
        );
        assert_eq!(
            k.refusal((LARGE, 1)),
            format!(
                "cannot launch `k`: `ratio + 1` overflows 64 bits ({lets}; argument `b` is 1; argument `a` is {LARGE})"
            )
        );
        assert_eq!(
            k.refusal((1 << 30, 1)),
            "cannot launch `k`: `ratio + 1` is 2147483649, which does not fit its slot's i32"
        );
    });
}

#[test]
fn in_a_requirement() {
    probe("", &format!("{PARAMS}\nrequire = 'u8(2 * a / b) > 0'\nargs = []"), |k| {
        k.launch((1, 1));
        for (a, b, fault) in [
            (1, 0, "divides by zero"),
            (LARGE, 1, "overflows 64 bits"),
            (128, 1, "gives a value that does not fit u8"),
        ] {
            assert_eq!(
                k.refusal((a, b)),
                format!(
                    "cannot launch `k`: `u8(2 * a / b) > 0` {fault} (argument `a` is {a}; argument `b` is {b})"
                )
            );
        }
    });
}

#[test]
fn in_a_default() {
    probe("u8", "params = ['a: i64', 'b: i64', 'c: u8 = 2 * a / b']\nargs = ['c']", |k| {
        let default = "is left out, and its default `2 * a / b`";
        assert_eq!(k.slots((127, 1)), [254]);
        assert_eq!(k.slots((1, 0, 7)), [7], "a default that is not needed is not worked out");
        for (a, b, fault) in [(1, 0, "divides by zero"), (LARGE, 1, "overflows 64 bits")] {
            assert_eq!(
                k.problem("c", (a, b)),
                format!("{default} {fault} (argument `a` is {a}; argument `b` is {b})")
            );
        }
        assert_eq!(k.problem("c", (128, 1)), format!("{default} is 256, which does not fit u8"));
    });
}

#[test]
fn in_a_default_of_variable_type() {
    let keys =
        "types = { T = ['f16', 'f32'] }\nparams = ['x: in T[n]', 'c: T = 1000.0 * n']\nargs = ['f32(c)']";
    probe("f32", keys, |k| {
        assert_eq!(k.slots((&k.floats(&[100]),)), [bits(1e5)]);
        assert_eq!(
            k.problem("c", (&k.buffer(DType::F16, &[100]),)),
            "is left out, and its default `1000.0 * n` is 100000.0, which does not fit f16"
        );
    });
}

#[test]
fn in_a_field() {
    let keys = "params = ['a: i64', 'b: i64', 'x: in u8[...]']
        args = [{ struct = ['b: i8', { struct = ['ratio: u16 = 2 * a / b'] }, 'shape: u8[2] = shape(x, 2)'] }]";
    probe("b8[6]", keys, |k| {
        let x = k.buffer(DType::U8, &[255]);
        assert_eq!(k.launch((129, 1, &x)).params, [[1, 0, 2, 1, 1, 255]]);
        for (a, b, problem) in [
            (1, 0, "`2 * a / b` divides by zero (argument `a` is 1; argument `b` is 0)".into()),
            (LARGE, 1, format!("`2 * a / b` overflows 64 bits (argument `a` is {LARGE}; argument `b` is 1)")),
            (-1, 1, "`2 * a / b` is -2, which does not fit its slot's u16".into()),
            (1, 128, "`b` is 128, which does not fit its slot's i8".into()),
        ] {
            assert_eq!(k.refusal((a, b, &x)), format!("cannot launch `k`: {problem}"));
        }
        assert_eq!(
            k.refusal((1, 1, &k.buffer(DType::U8, &[256]))),
            "cannot launch `k`: `dim(x, -1)` is 256, which does not fit its slot's u8"
        );
    });
}

#[test]
fn in_a_shape() {
    probe("u64", "params = ['a: i64', 'b: i64', 'x: in f32[u8(2 * a / b)]']\nargs = ['x']", |k| {
        let x = k.floats(&[3]);
        k.launch((3, 2, &x));
        for (a, b, fault) in [
            (1, 0, "divides by zero"),
            (LARGE, 1, "overflows 64 bits"),
            (128, 1, "gives a value that does not fit u8"),
        ] {
            assert_eq!(
                k.problem("x", (a, b, &x)),
                format!(
                    "is f32[3], but the signature says f32[u8(2 * a / b)], where `u8(2 * a / b)` {fault}"
                )
            );
        }
    });
}

#[test]
fn in_a_guard_unless_another_is_false() {
    let variants = "variant = [{ label = 'first', when = ['a / b > 1', 'a > 0'] }, { label = 'second' }]";
    probe("", &format!("{PARAMS}\nargs = []\n{variants}"), |k| {
        assert_eq!(k.variant((0, 0)), "second");
        assert_eq!(
            k.refusal((1, 0)),
            "cannot launch `k`: `a / b > 1` divides by zero (argument `a` is 1; argument `b` is 0)"
        );
    });
}
