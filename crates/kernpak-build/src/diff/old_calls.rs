//! What a guard comes to for the calls that an old release took, or that a step makes.

use kernpak_package::{DType, Expr, Kernel, Launch, Number, Operand, Term, Type};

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
    holds_with(guard, new, old, None)
}

/// The same, for those in which a type variable has that type.
pub(super) fn holds_with(
    guard: &Expr,
    new: &Kernel,
    old: &Kernel,
    typed: Option<&(String, String)>,
) -> Option<bool> {
    truth(guard, &|name| match typed {
        Some((variable, set)) if variable == name => Some(Known::Word(set.clone())),
        _ => argument(name, new, old),
    })
}

/// For a guard of `callee`, as far as the arguments that a step of `function` writes out decide it.
pub(super) fn holds_in_step(
    guard: &Expr,
    launch: &Launch,
    callee: &Kernel,
    function: &Kernel,
) -> Option<bool> {
    truth(guard, &|name| {
        let (position, param) = callee.params.iter().enumerate().find(|(_, param)| param.name == name)?;
        let is_buffer = matches!(param.ty, Type::Buffer(_));
        match launch.args.get(position).unwrap_or(&Operand::Default) {
            Operand::None | Operand::Default if is_buffer => Some(Known::Buffer(false)),
            Operand::Default => value(param.default.as_ref()?, &|_| None),
            Operand::Value(expr) if is_buffer => {
                let mut optional = function.params.iter().filter(|own| own.is_optional());
                optional.all(|own| expr.as_name() != Some(&own.name)).then_some(Known::Buffer(true))
            }
            Operand::Value(expr) => value(expr, &|_| None),
            Operand::View(_) => Some(Known::Buffer(true)),
            _ => None,
        }
    })
}

fn truth(guard: &Expr, lookup: &dyn Fn(&str) -> Option<Known>) -> Option<bool> {
    match value(guard, lookup)? {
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
