//! However many variants there are, a call gets the first whose guards all hold.

use fastrand::Rng;

use crate::*;

/// The arguments `a`, `b` and `c`.
type Call = [i64; 3];

/// An expression, and its value if it has one.
type Term = (&'static str, fn(Call) -> Option<i64>);

type Comparison = (&'static str, fn(&i64, &i64) -> bool);

/// Those that cannot fault come first.
const TERMS: [Term; 10] = [
    ("a", |[a, _, _]| Some(a)),
    ("b", |[_, b, _]| Some(b)),
    ("c", |[_, _, c]| Some(c)),
    ("min(a, c)", |[a, _, c]| Some(a.min(c))),
    ("(b & 12)", |[_, b, _]| Some(b & 12)),
    ("(a > b ? c : b)", |[a, b, c]| Some(if a > b { c } else { b })),
    ("(a + b)", |[a, b, _]| a.checked_add(b)),
    ("(a * c)", |[a, _, c]| a.checked_mul(c)),
    ("(c / b)", |[_, b, c]| c.checked_div(b)),
    ("(100 % a)", |[a, _, _]| 100_i64.checked_rem(a)),
];

struct Guard {
    text: String,
    /// `None` is a fault.
    holds: Box<dyn Fn(Call) -> Option<bool>>,
}

fn number(rng: &mut Rng) -> i64 {
    match rng.u8(..24) {
        0 => rng.choice([i64::MAX, i64::MAX - 1, -i64::MAX, 1 << 32]).unwrap(),
        1 => 0,
        _ => rng.i64(-6..=12),
    }
}

impl Guard {
    fn on(text: String, (_, value): Term, test: impl Fn(i64) -> bool + 'static) -> Self {
        Self { text, holds: Box::new(move |call| value(call).map(&test)) }
    }

    fn equality(term: Term, rng: &mut Rng) -> Self {
        let constant = number(rng);
        Self::on(format!("{} == {constant}", term.0), term, move |value| value == constant)
    }

    fn random(rng: &mut Rng) -> Self {
        let term @ (name, _) = rng.choice(TERMS).unwrap();
        let (constant, divisor) = (number(rng), rng.choice([2, 3, 4, 8]).unwrap());
        let comparisons: [Comparison; _] =
            [("<", i64::lt), ("<=", i64::le), (">", i64::gt), (">=", i64::ge), ("!=", i64::ne)];
        let (sign, compare) = rng.choice(comparisons).unwrap();
        match rng.u8(..10) {
            0..4 => {
                Self::on(format!("{name} {sign} {constant}"), term, move |value| compare(&value, &constant))
            }
            4 => Self::on(format!("{constant} {sign} {name}"), term, move |value| compare(&constant, &value)),
            5 => Self::on(format!("{name} % {divisor} == 0"), term, move |value| value % divisor == 0),
            6 => Self::on(format!("aligned({name}, {divisor})"), term, move |value| value % divisor == 0),
            7 => Self::on(format!("({name} & {constant}) == 0"), term, move |value| value & constant == 0),
            8 => {
                let Self { text, holds } = Self::random(rng);
                Self {
                    text: format!("!({text})"),
                    holds: Box::new(move |call| holds(call).map(|holds| !holds)),
                }
            }
            _ => {
                let (left, right) = (Self::equality(term, rng), Self::random(rng));
                let text = format!("{} || {}", left.text, right.text);
                Self { text, holds: Box::new(move |call| Some((left.holds)(call)? || (right.holds)(call)?)) }
            }
        }
    }
}

/// Two equalities keep a variant narrow, so that calls get far down the list.
fn random_guards(rng: &mut Rng) -> Vec<Guard> {
    let first = rng.usize(..6);
    let mut guards =
        Vec::from([first, (first + rng.usize(1..6)) % 6].map(|term| Guard::equality(TERMS[term], rng)));
    guards.extend((0..rng.usize(..4)).map(|_| Guard::random(rng)));
    rng.shuffle(&mut guards);
    guards
}

/// The first variant with no false guard, and the first of its guards that faults.
fn plain_choice(variants: &[Vec<Guard>], call: Call) -> Option<(usize, Option<&Guard>)> {
    let index =
        variants.iter().position(|guards| guards.iter().all(|guard| (guard.holds)(call) != Some(false)))?;
    Some((index, variants[index].iter().find(|guard| (guard.holds)(call).is_none())))
}

#[test]
fn random_guards_choose_as_a_plain_evaluation_does() {
    let (mut late, mut faulted, mut last) = (0, 0, 0);
    for (seed, count) in [(1, 20), (2, 255), (3, 256), (4, 600)] {
        let mut rng = Rng::with_seed(seed);
        let mut variants: Vec<_> = (0..count).map(|_| random_guards(&mut rng)).collect();
        variants.push(Vec::new());
        let tables = variants.iter().enumerate().map(|(index, guards)| {
            let when: Vec<_> = guards.iter().map(|guard| &guard.text).collect();
            format!("[[kernel.k.variant]]\nlabel = 'v{index}'\nwhen = {when:?}\nargs = [{index}]\n")
        });
        probe(
            "u32",
            &format!("params = ['a: i64', 'b: i64', 'c: i64']\n{}", String::from_iter(tables)),
            |k| {
                for _ in 0..2000 {
                    let call @ [a, b, c] =
                        [(); 3].map(|()| if rng.u8(..60) == 0 { i64::MIN } else { number(&mut rng) });
                    match plain_choice(&variants, call).unwrap() {
                        (index, None) => {
                            assert_eq!(k.slots((a, b, c)), [index as u64], "seed {seed}: {call:?}");
                            late += usize::from((256..count).contains(&index));
                            last += usize::from(index == count);
                        }
                        (_, Some(guard)) => {
                            let (text, start) =
                                (k.refusal((a, b, c)), format!("cannot launch `k`: `{}` ", guard.text));
                            assert!(text.starts_with(&start), "seed {seed}: {call:?}: {text}, not {start}");
                            faulted += 1;
                        }
                    }
                    k.fake.complete();
                }
            },
        );
    }
    assert!(late > 100 && faulted > 50 && last > 100, "{late} {faulted} {last}");
}
