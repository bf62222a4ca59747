//! The expression language of guards, bindings, shapes and geometry.

mod compile;
mod condition;
mod functions;
mod machine;
mod outside;
mod symbol;
mod syntax;
mod tape;
#[cfg(test)]
mod tests;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use crate::model::Number;
use crate::text::{SyntaxError, distinct, stored_as_text};
pub(crate) use compile::{Typed, compile};
pub use condition::{Condition, Test};
pub use machine::{Fault, Program, Register, Registers};
pub use outside::Term;
pub use symbol::{BufferRegisters, Element, Sort};
pub(crate) use symbol::{Names, Symbol, Value};
use syntax::{Kind, Node};
pub use tape::Tape;

/// A parsed expression, such as `n % 4 == 0 && aligned(x, 16)`. It displays as it was written.
#[derive(Clone)]
pub struct Expr {
    /// The text that the spans of `root` index, which may be longer than the expression.
    source: Arc<str>,
    root: Arc<Node>,
}

impl Expr {
    /// Parses the expression that `text` starts with, and says how many bytes it took.
    pub(crate) fn parse_prefix(text: &str) -> Result<(Self, usize), SyntaxError> {
        let root = syntax::parse_prefix(text)?;
        let end = root.span.end;
        Ok((Self { source: text[..end].into(), root: Arc::new(root) }, end))
    }

    /// The text.
    pub fn as_str(&self) -> &str {
        &self.source[self.root.span.clone()]
    }

    /// The name, if the expression is nothing else.
    #[doc(hidden)]
    pub fn as_name(&self) -> Option<&str> {
        match &self.root.kind {
            Kind::Name(name) => Some(name),
            _ => None,
        }
    }

    /// Where it first uses `name`, in bytes from the start of the text that it was parsed from.
    pub(crate) fn offset_of(&self, name: &str) -> Option<usize> {
        self.named_nodes().into_iter().find(|(known, _)| *known == name).map(|(_, offset)| offset)
    }

    /// The integer, if the expression is nothing else.
    #[doc(hidden)]
    pub fn as_int(&self) -> Option<i64> {
        match self.root.kind {
            Kind::Literal(Number::Int(value)) => Some(value),
            _ => None,
        }
    }

    /// The names that it uses, each once, in order.
    #[doc(hidden)]
    pub fn names(&self) -> Vec<&str> {
        distinct(self.named_nodes().into_iter().map(|(name, _)| name))
    }

    fn named_nodes(&self) -> Vec<(&str, usize)> {
        let (mut found, mut pending) = (Vec::new(), vec![&*self.root]);
        while let Some(node) = pending.pop() {
            match &node.kind {
                Kind::Name(name) => found.push((name.as_str(), node.span.start)),
                _ => pending.extend(node.children().iter().rev()),
            }
        }
        found
    }

    /// The parts that a top-level `&&` joins, so that an error can name the one that failed.
    #[doc(hidden)]
    pub fn conjuncts(&self) -> Vec<Self> {
        let (mut parts, mut pending) = (Vec::new(), vec![&*self.root]);
        while let Some(node) = pending.pop() {
            match &node.kind {
                Kind::Binary("&&", sides) => pending.extend(sides.iter().rev()),
                _ => parts.push(Self { source: Arc::clone(&self.source), root: Arc::new(node.clone()) }),
            }
        }
        parts
    }
}

impl From<u32> for Expr {
    fn from(value: u32) -> Self {
        let source: Arc<str> = value.to_string().into();
        let root = Node::leaf(Kind::Literal(Number::Int(value.into())), 0..source.len());
        Self { source, root: Arc::new(root) }
    }
}

impl FromStr for Expr {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let (expr, end) = Self::parse_prefix(text)?;
        match text[end..].trim_start() {
            "" => Ok(expr),
            rest => {
                let hint = match rest.split([' ', '(']).next() {
                    _ if rest.starts_with('=') => "; to compare, write `==`",
                    Some("and") => "; write `&&`",
                    Some("or") => "; write `||`",
                    _ if rest.starts_with(',') => "; give each expression its own string, in a list",
                    _ => "",
                };
                Err(SyntaxError::new(text.len() - rest.len(), format!("unexpected `{rest}`{hint}")))
            }
        }
    }
}

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{self}`")
    }
}

stored_as_text!(Expr);
