//! What a guard of a new release comes to for the calls that an old release took.

use kernpak_package::{DType, Expr, Kernel, Number, Term};

/// A part of a guard that is the same for all those calls.
enum Known {
    Number(Number),
    /// A string or a type.
    Word(String),
    /// An optional buffer, and whether it is given.
    Buffer(bool),
}

/// Callers of `old` give every buffer that it requires, and leave out the parameters that `new` has added.
/// `None` if that does not decide the guard.
pub(super) fn holds(guard: &Expr, new: &Kernel, old: &Kernel) -> Option<bool> {
    match value(guard, &|name| argument(name, new, old))? {
        Known::Number(Number::Bool(holds)) => Some(holds),
        _ => None,
    }
}

fn argument(name: &str, new: &Kernel, old: &Kernel) -> Option<Known> {
    let [param, before] = [new, old].map(|kernel| kernel.params.iter().find(|param| param.name == name));
    let param =
        param.filter(|param| param.is_optional() && before.is_none_or(|before| !before.is_optional()))?;
    match &param.default {
        None => Some(Known::Buffer(before.is_some())),
        Some(default) if before.is_none() => value(default, &|_| None),
        Some(_) => None,
    }
}

fn value(expr: &Expr, lookup: &dyn Fn(&str) -> Option<Known>) -> Option<Known> {
    let known = |term: Term<'_, Known>| match term {
        Term::Literal(number) => Some(Known::Number(number)),
        Term::Text(text) => Some(Known::Word(text.into())),
        Term::Name(name) => {
            lookup(name).or_else(|| Some(Known::Word(name.parse::<DType>().ok()?.to_string())))
        }
        Term::Apply(operator, operands) => apply(operator, &operands).map(Known::Number),
        _ => None,
    };
    expr.fold(|term| known(term).ok_or(())).ok()
}

fn apply(operator: &str, operands: &[Known]) -> Option<Number> {
    const NAMES: [&str; 3] = ["a", "b", "c"];
    let text = match (operator, operands) {
        ("present", [Known::Buffer(is_given)]) => return Some(Number::Bool(*is_given)),
        ("==" | "!=", [Known::Word(a), Known::Word(b)]) => {
            return Some(Number::Bool((a == b) == (operator == "==")));
        }
        _ if operator.starts_with(char::is_alphabetic) => {
            format!("{operator}({})", NAMES.get(..operands.len())?.join(", "))
        }
        (_, [_]) => format!("{operator}a"),
        (_, [_, _]) => format!("a {operator} b"),
        _ => "a ? b : c".into(),
    };
    let number = |(name, operand): (&'static str, &Known)| match operand {
        Known::Number(number) => Some((name, *number)),
        _ => None,
    };
    let values = NAMES.into_iter().zip(operands).map(number).collect::<Option<Vec<_>>>()?;
    text.parse::<Expr>().ok()?.evaluate(&values).ok()
}
