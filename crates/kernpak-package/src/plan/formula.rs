//! A compiled expression that remembers its text.

use crate::expr::{Expr, Program};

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
        let mut names = self.source.names();
        for name in self.lets.iter().flat_map(|(_, expr)| expr.names()) {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        names
    }

    /// Whether it is a condition that no call can meet.
    pub fn is_false(&self) -> bool {
        self.program.as_constant() == Some(0)
    }
}
