//! Expressions outside a contract: for tools that evaluate or translate one themselves.

use super::syntax::{Kind, Node};
use super::{Element, Expr, Names, Register, Registers, Sort, Symbol, Value, compile};
use crate::model::Number;
use crate::text::{SyntaxError, did_you_mean};

/// One node of an expression, with what has been made of its operands.
#[derive(Debug)]
#[non_exhaustive]
pub enum Term<'a, T> {
    /// A number, `true` or `false`.
    Literal(Number),
    /// A string, without its quotes.
    Text(&'a str),
    /// A name.
    Name(&'a str),
    /// An operator such as `-` or `?:`, or a function, with its operands.
    Apply(&'a str, Vec<T>),
}

impl Expr {
    /// Makes something of each node, from the leaves up.
    #[doc(hidden)]
    pub fn fold<T, E>(&self, mut make: impl FnMut(Term<'_, T>) -> Result<T, E>) -> Result<T, E> {
        fold(&self.root, &mut make)
    }

    /// Its value, where it uses no names but these.
    pub fn evaluate(&self, values: &[(&str, Number)]) -> Result<Number, SyntaxError> {
        let compiled = compile(self, &Constants(values), None)?;
        let fail = |problem: &dyn std::fmt::Display| SyntaxError::new(0, format!("`{self}` {problem}"));
        let value = compiled.program.run(&mut Registers::default()).map_err(|fault| fail(&fault))?;
        compiled.sort.number(value).ok_or_else(|| fail(&format_args!("is {}, not a number", compiled.sort)))
    }
}

fn fold<T, E>(node: &Node, make: &mut impl FnMut(Term<'_, T>) -> Result<T, E>) -> Result<T, E> {
    let operands = node.children().iter().map(|child| fold(child, make)).collect::<Result<_, _>>()?;
    make(match &node.kind {
        Kind::Literal(number) => Term::Literal(*number),
        Kind::Text(text) => Term::Text(text),
        Kind::Name(name) => Term::Name(name),
        Kind::Unary(operator, _) | Kind::Binary(operator, _) => Term::Apply(operator, operands),
        Kind::Conditional(_) => Term::Apply("?:", operands),
        Kind::Call(name, _) => Term::Apply(name, operands),
    })
}

struct Constants<'a>(&'a [(&'a str, Number)]);

impl Names for Constants<'_> {
    fn lookup(&self, name: &str) -> Result<Symbol<'_>, String> {
        let given = self.0.iter().find(|(known, _)| *known == name).map(|(_, value)| *value);
        let (bits, sort) = match given.or((name == "inf").then_some(Number::Float(f64::INFINITY))) {
            Some(Number::Bool(value)) => (value.into(), Sort::Bool),
            Some(Number::Int(value)) => (value, Sort::Int),
            Some(Number::Large(value)) => (value as i64, Sort::Int),
            Some(Number::Float(value)) => (value.to_bits() as i64, Sort::Float),
            None => {
                let hint = || did_you_mean(name, self.0.iter().map(|(known, _)| known));
                let dtype = name.parse().map_err(|_| format!("unknown name `{name}`{}", hint()))?;
                (Element::plain(dtype).0, Sort::Type)
            }
        };
        Ok(Symbol::Value(Value::constant(bits, sort)))
    }

    fn text(&self, text: &str) -> Result<i64, String> {
        Err(format!("nothing here can be the string '{text}'"))
    }

    fn spend(&self, _: &Expr) -> Result<(), String> {
        Ok(())
    }

    fn first_free(&self) -> Register {
        Register(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn evaluate(text: &str) -> Result<Number, String> {
        let values = [("n", Number::Int(1000)), ("scale", Number::Float(0.5)), ("on", Number::Bool(true))];
        text.parse::<Expr>().unwrap().evaluate(&values).map_err(|error| error.to_string())
    }

    #[test]
    fn plain_names_are_enough_to_evaluate() {
        assert_eq!(evaluate("cdiv(n, 256) * sizeof(f16)"), Ok(Number::Int(8)));
        assert_eq!(evaluate("on ? n * scale : 0"), Ok(Number::Float(500.0)));
        assert_eq!(evaluate("next_pow2(n) == 1024"), Ok(Number::Bool(true)));
        assert!(evaluate("n / (n - 1000)").unwrap_err().contains("by zero"));
        assert!(evaluate("scael").unwrap_err().contains("did you mean `scale`"));
        assert!(evaluate("f16").unwrap_err().contains("is a type, not a number"));
    }

    #[test]
    fn folding_sees_each_node_after_its_operands() {
        let expr: Expr = "a ? -b : max(1, c + 2.5) == 'x'".parse().unwrap();
        let text = expr.fold(|term: Term<'_, String>| {
            Ok::<_, ()>(match term {
                Term::Literal(number) => number.to_string(),
                Term::Text(text) | Term::Name(text) => text.into(),
                Term::Apply(operator, operands) => format!("({operator} {})", operands.join(" ")),
            })
        });
        assert_eq!(text.unwrap(), "(?: a (- b) (== (max 1 (+ c 2.5)) x))");
    }
}
