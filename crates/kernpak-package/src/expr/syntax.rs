//! Expression text to a tree. Precedence is Rust's, with C's `?:` below everything.

use std::ops::Range;

use crate::model::{Number, parse_number};
use crate::text::{SyntaxError, quoted};

/// Bounds the recursion of everything that walks a tree.
const MAX_DEPTH: u32 = 200;

#[derive(Debug, Clone)]
pub(super) struct Node {
    pub kind: Kind,
    pub span: Range<usize>,
    depth: u32,
}

#[derive(Debug, Clone)]
pub(super) enum Kind {
    Literal(Number),
    Text(String),
    Name(String),
    Unary(&'static str, Box<Node>),
    Binary(&'static str, Box<[Node; 2]>),
    Conditional(Box<[Node; 3]>),
    Call(String, Vec<Node>),
}

impl Node {
    pub fn leaf(kind: Kind, span: Range<usize>) -> Self {
        Self { kind, span, depth: 0 }
    }

    pub fn children(&self) -> &[Self] {
        match &self.kind {
            Kind::Literal(_) | Kind::Text(_) | Kind::Name(_) => &[],
            Kind::Unary(_, operand) => std::slice::from_ref(operand),
            Kind::Binary(_, operands) => &operands[..],
            Kind::Conditional(parts) => &parts[..],
            Kind::Call(_, arguments) => arguments,
        }
    }
}

const COMPARISON: u8 = 3;

/// Longer operators come before their prefixes.
const BINARY: [(&str, u8); 18] = [
    ("||", 1),
    ("&&", 2),
    ("<<", 7),
    (">>", 7),
    ("==", COMPARISON),
    ("!=", COMPARISON),
    ("<=", COMPARISON),
    (">=", COMPARISON),
    ("<", COMPARISON),
    (">", COMPARISON),
    ("|", 4),
    ("^", 5),
    ("&", 6),
    ("+", 8),
    ("-", 8),
    ("*", 9),
    ("/", 9),
    ("%", 9),
];

/// Parses the longest expression that `text` starts with.
pub(super) fn parse_prefix(text: &str) -> Result<Node, SyntaxError> {
    Parser { text, at: 0, end: 0, nesting: 0 }.conditional()
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    /// Where the last token ended; `at` may be past blanks after it.
    end: usize,
    nesting: u32,
}

impl<'a> Parser<'a> {
    fn rest(&mut self) -> &'a str {
        let rest = self.text[self.at..].trim_start();
        self.at = self.text.len() - rest.len();
        rest
    }

    fn take(&mut self, length: usize) -> &'a str {
        self.at += length;
        self.end = self.at;
        &self.text[self.at - length..self.at]
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest().starts_with(token) && !self.take(token.len()).is_empty()
    }

    fn expect(&mut self, token: &str) -> Result<(), SyntaxError> {
        if self.eat(token) { Ok(()) } else { Err(self.unexpected(&format!("`{token}`"))) }
    }

    fn unexpected(&mut self, wanted: &str) -> SyntaxError {
        let found =
            self.rest().chars().next().map_or("the end".into(), |c| format!("`{}`", c.escape_debug()));
        SyntaxError::new(self.at, format!("expected {wanted}, found {found}"))
    }

    fn node(&self, kind: Kind, start: usize) -> Result<Node, SyntaxError> {
        let mut node = Node::leaf(kind, start..self.end);
        node.depth = 1 + node.children().iter().map(|child| child.depth).max().unwrap_or(0);
        if node.depth > MAX_DEPTH { Err(too_deep(start)) } else { Ok(node) }
    }

    fn nested(&mut self, parse: fn(&mut Self) -> Result<Node, SyntaxError>) -> Result<Node, SyntaxError> {
        // Parentheses add no node, and each costs the parser several frames.
        if self.nesting == MAX_DEPTH / 4 {
            return Err(too_deep(self.at));
        }
        self.nesting += 1;
        let node = parse(self);
        self.nesting -= 1;
        node
    }

    fn conditional(&mut self) -> Result<Node, SyntaxError> {
        let condition = self.binary(1)?;
        if !self.eat("?") {
            return Ok(condition);
        }
        let then = self.nested(Self::conditional)?;
        self.expect(":")?;
        let otherwise = self.nested(Self::conditional)?;
        let start = condition.span.start;
        self.node(Kind::Conditional(Box::new([condition, then, otherwise])), start)
    }

    fn binary(&mut self, loosest: u8) -> Result<Node, SyntaxError> {
        let mut left = self.unary()?;
        let mut compared = false;
        loop {
            let rest = self.rest();
            let next = BINARY.iter().find(|(token, _)| rest.starts_with(token));
            let Some(&(token, level)) = next.filter(|(_, level)| *level >= loosest) else {
                return Ok(left);
            };
            if level == COMPARISON && compared {
                return Err(SyntaxError::new(self.at, "comparisons do not chain; join them with `&&`"));
            }
            compared = level == COMPARISON;
            self.take(token.len());
            let (start, right) = (left.span.start, self.binary(level + 1)?);
            left = self.node(Kind::Binary(token, Box::new([left, right])), start)?;
        }
    }

    fn unary(&mut self) -> Result<Node, SyntaxError> {
        let rest = self.rest();
        let start = self.at;
        if let Some(token) = ["-", "!", "~"].into_iter().find(|token| self.eat(token)) {
            let operand = self.nested(Self::unary)?;
            self.node(Kind::Unary(token, Box::new(operand)), start)
        } else if self.eat("(") {
            let inner = self.nested(Self::conditional)?;
            self.expect(")")?;
            Ok(Node { span: start..self.end, ..inner })
        } else if rest.starts_with(['\'', '"']) {
            let text = quoted(rest).map_err(|error| error.shifted(start))?;
            self.take(text.len() + 2);
            self.node(Kind::Text(text.into()), start)
        } else if rest.starts_with(|c: char| c.is_ascii_digit()) {
            self.number()
        } else if rest.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
            self.name_or_call()
        } else {
            Err(self.unexpected("a number, a name or `(`"))
        }
    }

    fn word(&mut self) -> &'a str {
        let rest = &self.text[self.at..];
        self.take(
            rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '.').unwrap_or(rest.len()),
        )
    }

    fn number(&mut self) -> Result<Node, SyntaxError> {
        let start = self.at;
        let head = self.word();
        if head.ends_with(['e', 'E'])
            && !head.starts_with("0x")
            && self.text[self.at..].starts_with(['-', '+'])
        {
            self.take(1);
            self.word();
        }
        let text = &self.text[start..self.end];
        match parse_number(&text.replace('_', "")) {
            Some(Number::Large(_)) | None => {
                Err(SyntaxError::new(start, format!("`{text}` is not a number that fits 64 signed bits")))
            }
            Some(number) => self.node(Kind::Literal(number), start),
        }
    }

    fn name_or_call(&mut self) -> Result<Node, SyntaxError> {
        let start = self.at;
        let name = self.word();
        if let Ok(value) = name.parse() {
            return self.node(Kind::Literal(Number::Bool(value)), start);
        }
        if !self.eat("(") {
            return self.node(Kind::Name(name.into()), start);
        }
        let mut arguments = vec![self.nested(Self::conditional)?];
        while self.eat(",") {
            arguments.push(self.nested(Self::conditional)?);
        }
        self.expect(")")?;
        self.node(Kind::Call(name.into(), arguments), start)
    }
}

fn too_deep(offset: usize) -> SyntaxError {
    SyntaxError::new(offset, "the expression is nested too deeply")
}
