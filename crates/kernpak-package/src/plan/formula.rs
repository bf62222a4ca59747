//! A compiled expression that remembers its text.

use crate::expr::{Expr, Program};
use crate::text::distinct;

/// A compiled expression, with its text for errors.
#[derive(Debug, Clone)]
#[allow(missing_docs)]
pub struct Formula {
    pub program: Program,
    pub source: Expr,
    /// The `let` values that it uses, at any depth.
    pub lets: Box<[(String, Expr)]>,
}

impl Formula {
    /// A formula that gives `value`.
    pub fn constant(value: u32) -> Self {
        Self { program: Program::constant(value.into()), source: value.into(), lets: Box::default() }
    }

    /// The names that it and its `let` values use, each once.
    pub fn names(&self) -> Vec<&str> {
        let exprs = [&self.source].into_iter().chain(self.lets.iter().map(|(_, expr)| expr));
        distinct(exprs.flat_map(Expr::names))
    }

    /// Its text in backticks, with its `let` values, since the variants of a matrix may differ only in those.
    pub fn spelled(&self) -> String {
        let lets = Vec::from_iter(self.lets.iter().map(|(name, value)| format!("{name} = {value}")));
        let lets = if lets.is_empty() { String::new() } else { format!(" ({})", lets.join(", ")) };
        format!("`{}`{lets}", self.source)
    }

    /// Whether only a call can decide its value.
    pub fn is_open(&self) -> bool {
        self.program.as_constant().is_none()
    }

    /// Whether it is a condition that no call can meet.
    pub fn is_false(&self) -> bool {
        self.program.as_constant() == Some(0)
    }
}
