//! Compiled expressions against a plain evaluator over 128-bit integers.

use proptest::prelude::*;

use super::machine::Operand;
use super::*;

/// `a`, `b` and `c` are integers. `k` is the same as `c`, but known while compiling.
struct Abc(i64);

impl Names for Abc {
    fn lookup(&self, name: &str) -> Result<Symbol<'_>, String> {
        let operand = match name {
            "k" => Operand::constant(self.0),
            _ => Operand::register(Register(1).plus("abc".find(name).ok_or("unknown")?)),
        };
        Ok(Symbol::Value(Value::new(operand, Sort::Int)))
    }

    fn text(&self, _: &str) -> Result<i64, String> {
        Err("is not a choice".into())
    }

    fn spend(&self, _: &Expr) -> Result<(), String> {
        Ok(())
    }

    fn first_free(&self) -> Register {
        Register(4)
    }
}

fn run(text: &str, values: [i64; 3]) -> Result<i64, Fault> {
    let Typed { program, sort, .. } = compile(&text.parse().unwrap(), &Abc(values[2]), None).unwrap();
    let mut registers = Registers::default();
    for (index, value) in values.into_iter().enumerate() {
        registers.set(Register(1).plus(index), value);
    }
    let result = program.run(&mut registers);
    if sort == Sort::Bool {
        let condition = Condition::new(&program);
        let outcome =
            condition.value.run(&mut registers).map(|value| condition.accepts(value & condition.mask));
        assert_eq!(outcome.map(i64::from), result, "{text}");
        assert!(condition.as_test().is_none_or(|test| Ok(test.holds(&registers)) == outcome), "{text}");
    }
    result
}

fn plain(node: &Node, values: [i64; 3]) -> Option<i128> {
    let part = |index: usize| plain(&node.children()[index], values);
    let value = match &node.kind {
        Kind::Literal(Number::Int(value)) => (*value).into(),
        Kind::Literal(_) | Kind::Text(_) => unreachable!(),
        Kind::Name(name) => values["abc".find(name.as_str()).unwrap_or(2)].into(),
        Kind::Unary("-", _) => -part(0)?,
        Kind::Unary("~", _) => !part(0)?,
        Kind::Unary(..) => 1 - part(0)?,
        Kind::Conditional(_) => part(if part(0)? == 1 { 1 } else { 2 })?,
        Kind::Binary("&&", _) => (part(0)? == 1 && part(1)? == 1).into(),
        Kind::Binary("||", _) => (part(0)? == 1 || part(1)? == 1).into(),
        Kind::Binary(operator, _) => plain_binary(operator, part(0)?, part(1)?)?,
        Kind::Call(name, _) => match name.as_str() {
            "next_pow2" => part(0).map(|value| (0..).map(|bit| 1 << bit).find(|power| *power >= value))??,
            "log2" => part(0).map(|value| (0..64).rfind(|bit| 1 << bit <= value))??,
            "u8" => part(0).filter(|value| (0..256).contains(value))?,
            name => plain_binary(name, part(0)?, part(1)?)?,
        },
    };
    i64::try_from(value).ok().map(i128::from)
}

fn plain_binary(operator: &str, a: i128, b: i128) -> Option<i128> {
    Some(match operator {
        "+" => a + b,
        "-" => a - b,
        "*" => a * b,
        "/" => a.checked_div(b)?,
        "%" => a.checked_rem(b)?,
        "&" => a & b,
        "|" => a | b,
        "^" => a ^ b,
        "<<" => (0..64).contains(&b).then(|| a << b)?,
        ">>" => (0..64).contains(&b).then(|| a >> b)?,
        "==" => (a == b).into(),
        "!=" => (a != b).into(),
        "<" => (a < b).into(),
        "<=" => (a <= b).into(),
        ">" => (a > b).into(),
        ">=" => (a >= b).into(),
        "min" => a.min(b),
        "max" => a.max(b),
        "cdiv" => -(-a * b.signum()).checked_div_euclid(b.abs())?,
        "aligned" => (a.checked_rem(b)? == 0).into(),
        _ => unreachable!(),
    })
}

fn one_of(options: &'static str) -> impl Strategy<Value = &'static str> + Clone {
    proptest::sample::select(options.split(' ').collect::<Vec<_>>())
}

fn condition(int: BoxedStrategy<String>) -> impl Strategy<Value = String> {
    let simple = prop_oneof![
        (int.clone(), one_of("== != < <= > >="), int.clone())
            .prop_map(|(a, op, b)| format!("({a} {op} {b})")),
        (int.clone(), int.clone()).prop_map(|(a, b)| format!("({a} % {b} == 0)")),
        (int.clone(), int).prop_map(|(a, b)| format!("aligned({a}, {b})")),
    ];
    let joined = (simple.clone(), one_of("&& || &&! ||!"), simple.clone());
    prop_oneof![simple, joined.prop_map(|(a, op, b)| format!("({a} {op} {b})"))]
}

fn integer() -> BoxedStrategy<String> {
    let leaf = one_of("a b c k 0 1 2 3 16 63 4611686018427387904 9223372036854775807").prop_map(String::from);
    let tree = leaf.prop_recursive(3, 24, 3, |int| {
        prop_oneof![
            4 => (int.clone(), one_of("+ - * / % & | ^ << >>"), int.clone())
                .prop_map(|(a, op, b)| format!("({a} {op} {b})")),
            2 => (one_of("min max cdiv"), int.clone(), int.clone()).prop_map(|(f, a, b)| format!("{f}({a}, {b})")),
            2 => (one_of("- ~ next_pow2 log2 u8"), int.clone()).prop_map(|(f, a)| format!("{f}({a})")),
            1 => (condition(int.clone()), int.clone(), int).prop_map(|(c, a, b)| format!("({c} ? {a} : {b})")),
        ]
    });
    tree.boxed()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn compiled_code_agrees_with_the_plain_evaluator(
        text in prop_oneof![integer(), condition(integer())],
        values in proptest::array::uniform3(prop_oneof![4 => -40_i64..70, 1 => any::<i64>(), 1 => Just(i64::MIN)]),
    ) {
        let expected = plain(&text.parse::<Expr>().unwrap().root, values);
        prop_assert_eq!(run(&text, values).ok().map(i128::from), expected);
    }
}

#[test]
fn precedence_is_rusts() {
    assert_eq!(run("1 + 2 * 3 << 1", [0; 3]), Ok(14));
    assert_eq!(run("a & 3 == 0", [8, 0, 0]), Ok(1));
    assert_eq!(run("a > 0 ? 1 : b > 0 ? 2 : 3", [0, 1, 0]), Ok(2));
    assert_eq!(run("10 - 3 - 2", [0; 3]), Ok(5));
}

#[test]
fn floats_mix_with_integers() {
    let float = |text| run(text, [16, 3, 0]).map(|bits| f64::from_bits(bits as u64));
    assert_eq!(float("1 / sqrt(a)"), Ok(0.25));
    assert_eq!(float("b > 2.5 ? -1e-1 * 10 : a"), Ok(-1.0));
    assert_eq!(float("b != 3.0 ? 0.5 : a"), Ok(16.0));
    assert_eq!(float("f16(2049)"), Ok(2048.0));
    assert_eq!(float("1.0 / c"), Err(Fault::DivisionByZero));
}

#[test]
fn mistakes_are_named_and_placed() {
    for (text, offset, message) in [
        ("a +", 3, "expected a number, a name or `(`, found the end"),
        ("a = 1", 2, "unexpected `= 1`; to compare, write `==`"),
        ("a > 1 and b > 1", 6, "unexpected `and b > 1`; write `&&`"),
        ("a > 1 or(b > 1)", 6, "unexpected `or(b > 1)`; write `||`"),
        ("a, b", 1, "unexpected `, b`; give each expression its own string, in a list"),
        ("0 < a < 9", 6, "comparisons do not chain; join them with `&&`"),
        ("a > 1 && b % 2", 9, "`b % 2` is an integer, but true or false is needed here"),
        ("1 + cidv(a, 2)", 4, "unknown function `cidv`; did you mean `cdiv`?"),
        ("min(a)", 0, "`min` takes 2 arguments"),
        ("i32(1.5)", 4, "`1.5` is a float, but an integer is needed here"),
    ] {
        let result = text.parse().and_then(|expr| compile(&expr, &Abc(0), None).map(|_| ()));
        assert_eq!(result, Err(SyntaxError::new(offset, message)));
    }
}

#[test]
fn deep_nesting_is_refused_rather_than_overflowing_the_stack() {
    for text in ["(".repeat(100_000), "-".repeat(100_000), "a+".repeat(100_000) + "a"] {
        assert_eq!(text.parse::<Expr>().unwrap_err().message, "the expression is nested too deeply");
    }
    assert_eq!(run(&("a+".repeat(190) + "a"), [1, 0, 0]), Ok(191));
}
